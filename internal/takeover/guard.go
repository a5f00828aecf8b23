// Package takeover lets Plumb run beside Argo CD without the two ever acting at once.
package takeover

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/shard"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
)

// A Part is one of Argo CD's controllers, and the part of Plumb that does its work.
type Part string

// The parts.
const (
	Applications  Part = "application-controller"
	Sets          Part = "applicationset-controller"
	Notifications Part = "notifications-controller"
)

var parts = []Part{Applications, Sets, Notifications}

// restartGap bridges the moment in which a StatefulSet that restarts has no Pod.
const restartGap = 2 * time.Second

const nameLabel = "app.kubernetes.io/name"

// partOf returns the controller that a Pod runs, or "". The Helm chart and the operator choose the name's beginning,
// and the chart may replace its end too.
func partOf(labels map[string]string) Part {
	for _, part := range parts {
		if strings.HasSuffix(labels[nameLabel], "-"+string(part)) ||
			labels[argo.PartOfLabel] == "argocd" && labels["app.kubernetes.io/component"] == string(part) {
			return part
		}
	}
	return ""
}

// A Guard holds back each part of Plumb for as long as Argo CD has a Pod for it in the control namespace, and until it
// knows that there is none.
type Guard struct {
	store   *store.Store
	waiting *prometheus.GaugeVec

	mu    sync.Mutex
	turns map[Part]*turn // of the parts that may act
}

// A turn is one unbroken time in which a part may act.
type turn struct {
	ctx   context.Context
	end   context.CancelFunc
	since time.Time // zero if Argo CD has not been seen
}

// NewGuard returns a guard that allows nothing until Run.
func NewGuard(s *store.Store, registry prometheus.Registerer) *Guard {
	g := &Guard{store: s, turns: map[Part]*turn{}, waiting: promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "plumb_standing_by", Help: "1 while Plumb leaves a controller's work to Argo CD, or cannot tell if it must.",
	}, []string{"controller"})}
	for _, part := range parts {
		g.waiting.WithLabelValues(string(part)).Set(1)
	}
	return g
}

// Turn returns a context that ends when a part must stop acting, or nil if it may not act now.
func (g *Guard) Turn(part Part) context.Context {
	if t := g.turn(part); t != nil {
		return t.ctx
	}
	return nil
}

func (g *Guard) turn(part Part) *turn {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.turns[part]
}

// Owns narrows a replica's share to nothing while a part may not act.
func (g *Guard) Owns(part Part, owns func(namespace, name string) bool) func(namespace, name string) bool {
	return func(namespace, name string) bool { return g.turn(part) != nil && owns(namespace, name) }
}

// Claim narrows claims to a part's turns.
func (g *Guard) Claim(part Part, claim shard.ClaimFunc) shard.ClaimFunc {
	return func(ctx context.Context, name store.Name) (context.Context, func(), bool) {
		t := g.turn(part)
		if t == nil {
			return nil, nil, false
		}
		claimed, done, ok := claim(ctx, name)
		if !ok {
			return nil, nil, false
		}
		claimed, cancel := context.WithCancel(shard.NotBefore(claimed, t.since))
		stop := context.AfterFunc(t.ctx, cancel)
		return claimed, func() { stop(); cancel(); done() }, true
	}
}

// Run follows the Pods until ctx ends, and calls changed whenever a part's turn has begun or ended.
func (g *Guard) Run(ctx context.Context, changed func(Part)) {
	var running sync.WaitGroup
	defer running.Wait()
	news := map[Part]chan []string{}
	for _, part := range parts {
		latest := make(chan []string, 1)
		news[part] = latest
		running.Go(func() { g.keep(ctx, part, latest, func() { changed(part) }) })
	}
	g.follow(ctx, func(pods map[string]Part) {
		for part, latest := range news {
			select {
			case <-latest:
			default:
			}
			latest <- slices.DeleteFunc(slices.Sorted(maps.Keys(pods)), func(pod string) bool { return pods[pod] != part })
		}
	})
}

// follow reports Argo CD's Pods at each change. One that is pending counts, since it may start at any moment.
func (g *Guard) follow(ctx context.Context, report func(map[string]Part)) {
	var (
		pods            map[string]Part
		listing, failed bool
	)
	g.store.Client.Follow(ctx, kube.Selection{
		Resource: kube.Pods, Namespace: g.store.Namespace, MetadataOnly: true,
		Labels: nameLabel, Fields: "status.phase!=Succeeded,status.phase!=Failed",
	}, func(event kube.Event) {
		switch event.Type {
		case kube.Listing:
			pods, listing = map[string]Part{}, true
		case kube.Put:
			pods[event.Object.Name] = partOf(event.Object.Labels)
		case kube.Deleted:
			delete(pods, event.Object.Name)
		case kube.Listed, kube.Resumed:
			listing, failed = false, false
		case kube.Failed:
			if !failed {
				slog.Error("cannot tell whether Argo CD is running: Plumb must list and watch the Pods of its namespace, "+
					"and does not begin to act until it has", "namespace", g.store.Namespace, "error", event.Err)
			}
			failed = true
		}
		if !listing && !failed {
			report(pods)
		}
	})
}

// keep begins and ends the turns of one part, given the names of Argo CD's Pods for it.
func (g *Guard) keep(ctx context.Context, part Part, news <-chan []string, changed func()) {
	var (
		seen, present bool
		gone          <-chan time.Time
	)
	for {
		select {
		case <-ctx.Done():
			return
		case pods := <-news:
			switch was := present; {
			case len(pods) > 0 && !was:
				slog.Warn("standing by while Argo CD runs; stop it to let Plumb take over", "controller", part, "pods", pods)
				seen, gone = true, nil
				g.set(part, nil)
				changed()
			case len(pods) == 0 && was:
				gone = time.After(restartGap)
			case !seen && g.turn(part) == nil:
				g.begin(ctx, part, time.Time{})
				changed()
			}
			present = len(pods) > 0
		case <-gone:
			// Argo CD's last writes may still be on their way through the watches.
			if err := g.store.CatchUp(ctx); err != nil || len(news) > 0 {
				slog.Warn("cannot take over yet", "controller", part, "error", err)
				gone = time.After(restartGap)
				continue
			}
			slog.Info("taking over from Argo CD", "controller", part)
			g.begin(ctx, part, time.Now())
			changed()
		}
	}
}

func (g *Guard) begin(ctx context.Context, part Part, since time.Time) {
	t := &turn{since: since}
	t.ctx, t.end = context.WithCancel(ctx)
	g.set(part, t)
}

func (g *Guard) set(part Part, t *turn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if old := g.turns[part]; old != nil {
		old.end()
	}
	if g.turns[part] = t; t == nil {
		g.waiting.WithLabelValues(string(part)).Set(1)
	} else {
		g.waiting.WithLabelValues(string(part)).Set(0)
	}
}
