// Package appset keeps the Applications of each ApplicationSet equal to what package generate computes.
package appset

import (
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/util/workqueue"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/internal/shard"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/internal/store"
)

const (
	refreshAnnotation = "argocd.argoproj.io/application-set-refresh"
	// fieldManager is the name under which Argo CD writes sets and their Applications.
	fieldManager = "argocd-applicationset-controller"

	firstRetry, lastRetry = time.Second, 3 * time.Minute
)

// A Controller reconciles ApplicationSets. It is also the prometheus.Collector of their metrics.
type Controller struct {
	// Owns says which sets are this replica's, and nil owns all. Set it before Run, and call Rescan when its answers
	// change.
	Owns func(namespace, name string) bool
	// Claim is held around each pass. Set it with Owns.
	Claim shard.ClaimFunc
	// Shadow makes passes only look on: what they would do shows in the store alone.
	Shadow bool

	store     *store.Store
	sources   *source.Store
	queue     workqueue.TypedRateLimitingInterface[store.Name]
	settings  atomic.Pointer[settings]
	durations *prometheus.HistogramVec

	mu       sync.Mutex
	memories map[store.Name]*memory
	children map[store.Name]map[string]bool // the names of each set's Applications
}

// settings are an Installation with its clusters.
type settings struct {
	*argo.Installation

	clusters *destination.Registry
}

// New returns a controller that has not started. Whoever made sources keeps it configured.
func New(s *store.Store, sources *source.Store) *Controller {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[store.Name](firstRetry, lastRetry)
	return &Controller{
		Claim: shard.Alone,
		store: s, sources: sources, queue: workqueue.NewTypedRateLimitingQueue(limiter), durations: newDurations(),
		memories: map[store.Name]*memory{}, children: map[store.Name]map[string]bool{},
	}
}

// Run reconciles until ctx ends. Each set has its own goroutine while it has work, so a slow generator delays no other.
func (c *Controller) Run(ctx context.Context) {
	c.store.OnInstallation(func(in *argo.Installation) {
		c.settings.Store(&settings{in, destination.Parse(in, nil)})
		c.Rescan()
	})
	c.store.Projects.Subscribe(func(_, _ *argo.Project) { c.Rescan() })
	c.store.Apps.Subscribe(c.appChanged)
	c.store.Sets.Subscribe(c.setChanged)
	context.AfterFunc(ctx, c.queue.ShutDown)

	var running sync.WaitGroup
	defer running.Wait()
	for {
		name, ended := c.queue.Get()
		if ended || ctx.Err() != nil {
			return
		}
		running.Go(func() {
			defer c.queue.Done(name)
			c.work(ctx, name)
		})
	}
}

// Rescan looks at every set again. It generates only those whose inputs have changed.
func (c *Controller) Rescan() {
	for _, set := range c.store.Sets.All() {
		c.queue.Add(store.NameOf(&set.Meta))
	}
}

func (c *Controller) owns(name store.Name) bool {
	return c.Owns == nil || c.Owns(name.Namespace, name.Name)
}

func (c *Controller) work(ctx context.Context, name store.Name) {
	ctx, done, ours := c.Claim(ctx, name)
	if ours {
		defer done()
	}
	set := c.store.Sets.Get(name.Namespace, name.Name)
	if set == nil || !ours || !c.owns(name) {
		c.forget(name)
		return
	}
	timer := prometheus.NewTimer(c.durations.WithLabelValues(name.Namespace, name.Name))
	defer timer.ObserveDuration()
	p := &pass{Controller: c, settings: c.settings.Load(), set: set, memory: c.recall(set, shard.Since(ctx))}
	if err := p.runAlone(ctx); err == nil {
		c.queue.Forget(name)
	} else if ctx.Err() == nil {
		slog.Warn("cannot reconcile an ApplicationSet", "set", name.String(), "error", err)
		c.queue.AddRateLimited(name)
	}
	if !p.due.IsZero() && set.Meta.DeletionTimestamp.IsZero() {
		c.queue.AddAfter(name, max(time.Until(p.due), firstRetry))
	}
}

func (c *Controller) recall(set *argo.ApplicationSet, since time.Time) *memory {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.memories[store.NameOf(&set.Meta)]
	if m == nil || m.uid != set.Meta.UID || !m.since.Equal(since) {
		m = &memory{uid: set.Meta.UID, since: since}
		c.memories[store.NameOf(&set.Meta)] = m
	}
	return m
}

func (c *Controller) forget(name store.Name) {
	c.queue.Forget(name)
	c.durations.DeleteLabelValues(name.Namespace, name.Name)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.memories, name)
}

func (c *Controller) setChanged(old, set *argo.ApplicationSet) {
	switch {
	case set == nil:
		c.queue.Add(store.NameOf(&old.Meta))
	case old == nil || old.Meta.Generation != set.Meta.Generation || !sameMeta(old.Meta, set.Meta):
		c.queue.Add(store.NameOf(&set.Meta))
	}
}

// sameMeta compares the metadata that a set looks at.
func sameMeta(a, b argo.Meta) bool {
	return a.UID == b.UID && a.DeletionTimestamp.Equal(b.DeletionTimestamp) && maps.Equal(a.Labels, b.Labels) &&
		maps.Equal(a.Annotations, b.Annotations) && slices.Equal(a.Finalizers, b.Finalizers) &&
		reflect.DeepEqual(a.OwnerReferences, b.OwnerReferences)
}

// sameApp reports whether two versions of an Application differ at most in operation and status.
func sameApp(a, b *argo.Application) bool {
	return a == b || sameMeta(a.Meta, b.Meta) && slices.Equal(a.Stored.Spec, b.Stored.Spec)
}

// controllerOf returns the owner that manages an object, or nil.
func controllerOf(meta argo.Meta) *argo.OwnerReference {
	for i, owner := range meta.OwnerReferences {
		if owner.Controller != nil && *owner.Controller {
			return &meta.OwnerReferences[i]
		}
	}
	return nil
}

// parentOf returns the set that an Application belongs to. That goes by name, so a set made anew takes over.
func parentOf(app *argo.Application) (store.Name, bool) {
	if app == nil {
		return store.Name{}, false
	}
	owner := controllerOf(app.Meta)
	if owner == nil || owner.Kind != argo.ApplicationSets.Kind ||
		owner.APIVersion != argo.ApplicationSets.APIVersion() {
		return store.Name{}, false
	}
	return store.Name{Namespace: app.Meta.Namespace, Name: owner.Name}, true
}

func (c *Controller) appChanged(old, app *argo.Application) {
	former, had := parentOf(old)
	parent, has := parentOf(app)
	c.mu.Lock()
	defer c.mu.Unlock()
	if had && former != parent {
		if delete(c.children[former], old.Meta.Name); len(c.children[former]) == 0 {
			delete(c.children, former)
		}
		c.queue.Add(former)
	}
	if !has {
		return
	}
	if c.children[parent] == nil {
		c.children[parent] = map[string]bool{}
	}
	c.children[parent][app.Meta.Name] = true

	// A set's status lists all its Applications, so the larger it is, the more changes go into one write.
	delay := time.Duration(len(c.children[parent])) * time.Millisecond
	set := c.store.Sets.Get(parent.Namespace, parent.Name)
	switch {
	case old != nil && !sameApp(old, app), set != nil && len(set.Spec.Strategy.RollingSync.Steps) > 0:
		c.queue.AddAfter(parent, delay/2)
	case old == nil || old.Status.Sync.Status != app.Status.Sync.Status ||
		old.Status.Health.Status != app.Status.Health.Status:
		c.queue.AddAfter(parent, 250*time.Millisecond+delay)
	}
}

// appsOf returns a set's Applications, by name.
func (c *Controller) appsOf(set store.Name) []*argo.Application {
	c.mu.Lock()
	names := slices.Collect(maps.Keys(c.children[set]))
	c.mu.Unlock()
	slices.Sort(names)
	apps := make([]*argo.Application, 0, len(names))
	for _, name := range names {
		app := c.store.Apps.Get(set.Namespace, name)
		if parent, _ := parentOf(app); parent == set {
			apps = append(apps, app)
		}
	}
	return apps
}
