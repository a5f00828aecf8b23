// Package controller reconciles Applications: it compares, syncs, deletes, and reports in their status.
package controller

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/shard"
	"github.com/plumbcd/plumb/internal/store"
)

// A Controller keeps all the Applications of one installation.
type Controller struct {
	loader  *appstate.Loader
	store   *store.Store
	claim   shard.ClaimFunc
	metrics *metrics
	events  *recorder
	// shadow is set where passes only look on.
	shadow bool

	ctx        context.Context
	running    sync.WaitGroup
	background *backlog
	gates      sync.Map // server → *gate

	mu         sync.Mutex
	trackers   map[store.Name]*tracker
	dependents map[store.Name]map[store.Name]bool
	stopped    bool
}

// Start reconciles Applications until ctx ends. A nil claim takes them all.
func Start(
	ctx context.Context, loader *appstate.Loader, claim shard.ClaimFunc, registry prometheus.Registerer,
) *Controller {
	c := newController(ctx, loader, registry)
	if claim != nil {
		c.claim = claim
	}
	return c.start()
}

// Shadow compares all Applications until ctx ends, and acts on none. Their status shows in the loader's store alone.
func Shadow(ctx context.Context, loader *appstate.Loader, registry prometheus.Registerer) *Controller {
	c := newController(ctx, loader, registry)
	c.shadow = true
	return c.start()
}

func newController(ctx context.Context, loader *appstate.Loader, registry prometheus.Registerer) *Controller {
	c := &Controller{
		loader: loader, store: loader.Store, claim: shard.Alone, ctx: ctx, background: newBacklog(),
		trackers: map[store.Name]*tracker{}, dependents: map[store.Name]map[store.Name]bool{},
		metrics: newMetrics(registry),
	}
	c.events = &recorder{client: c.store.Client, background: c.background}
	return c
}

func (c *Controller) start() *Controller {
	ctx, loader := c.ctx, c.loader
	c.background.run(ctx, &c.running)

	settingsChanged := make(chan struct{}, 1)
	var (
		warned []string
		known  *argo.Installation
	)
	c.store.OnInstallation(func(in *argo.Installation) {
		own := in.Own()
		if reflect.DeepEqual(own, known) {
			return
		}
		known = own
		current := loader.Settings()
		for _, warning := range current.Warnings {
			if !slices.Contains(warned, warning) {
				slog.Warn("a setting is not in force", "setting", warning)
			}
		}
		warned = current.Warnings
		c.Resync()
		select {
		case settingsChanged <- struct{}{}:
		default:
		}
	})
	c.store.Projects.Subscribe(func(old, current *argo.Project) {
		if old == nil || current == nil || !argo.Equal(old.Spec, current.Spec) || !maps.Equal(old.Meta.Labels, current.Meta.Labels) {
			c.Resync() // a global project reaches beyond its own Applications
		}
	})
	c.store.Apps.Subscribe(c.appChanged)
	c.running.Go(func() { c.poll(ctx, settingsChanged) })
	return c
}

// Wait returns when the context has ended and all work has stopped.
func (c *Controller) Wait() {
	<-c.ctx.Done()
	c.mu.Lock()
	c.stopped = true
	c.mu.Unlock()
	c.running.Wait()
}

// Resync looks at every Application again, as when it may have changed hands.
func (c *Controller) Resync() {
	c.mu.Lock()
	trackers := slices.Collect(maps.Values(c.trackers))
	c.mu.Unlock()
	for _, t := range trackers {
		t.wake(work{reload: true})
	}
}

func (c *Controller) appChanged(old, app *argo.Application) {
	name := store.NameOf(&cmp.Or(app, old).Meta)
	switch {
	case app == nil:
		c.wake(name, work{reload: true})
	case old == nil || old.Meta.UID != app.Meta.UID || !bytes.Equal(old.Stored.Spec, app.Stored.Spec),
		old.Operation == nil && app.Operation != nil && !app.Operation.InitiatedBy.Automated:
		c.wake(name, work{reload: true, notBefore: time.Now()})
	default:
		c.wake(name, work{edited: true})
	}
	c.wakeDependents(name)
	if old != nil && (app == nil || len(app.Status.Resources) < len(old.Status.Resources)) {
		c.wakeDependents(anyShrinking)
	}
}

// anyShrinking is what an Application depends on while the objects of others keep it from deleting a Namespace.
var anyShrinking store.Name

// dependOn wakes the pass's Application at the next change of another.
func (p *pass) dependOn(name store.Name) {
	p.c.mu.Lock()
	defer p.c.mu.Unlock()
	if p.c.dependents[name] == nil {
		p.c.dependents[name] = map[store.Name]bool{}
	}
	p.c.dependents[name][p.name] = true
}

func (c *Controller) wakeDependents(name store.Name) {
	c.mu.Lock()
	dependents := c.dependents[name]
	delete(c.dependents, name)
	c.mu.Unlock()
	for dependent := range dependents {
		c.wake(dependent, work{reload: true})
	}
}
