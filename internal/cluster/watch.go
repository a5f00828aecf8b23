package cluster

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apischema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// linger is how long a watch or a connection outlives its last user, since the next often comes at once.
const linger = 30 * time.Second

// outageGrace is how long a watch may be broken before its objects count as unknown.
const outageGrace = 5 * time.Second

type watchKey struct {
	apischema.GroupVersionKind
	namespace string // empty for all
}

// A watch holds the objects of one kind in one version. The cluster's mutex guards it.
type watch struct {
	cluster   *Cluster
	resource  kube.Resource
	namespace string
	stop      context.CancelFunc
	following sync.Mutex
	holders   map[*View]struct{}
	started   time.Time

	entries  map[string]map[string]*Entry // by namespace and name
	seen     string                       // the last resourceVersion that the watch has told
	listing  map[*Entry]bool              // during a list, the entries that it has not named yet
	listed   bool
	failing  time.Time
	err      error
	answered chan struct{} // closed once the first list has ended, well or not
}

// hold returns the watch for a key, and starts it if need be. The cluster's mutex is held.
func (c *Cluster) hold(v *View, r kube.Resource, namespace string) *watch {
	key := watchKey{r.GroupVersionKind, namespace}
	w := c.watches[key]
	if w == nil {
		w = &watch{
			cluster: c, resource: r, namespace: namespace, holders: map[*View]struct{}{},
			started: time.Now(), entries: map[string]map[string]*Entry{}, answered: make(chan struct{}),
		}
		c.watches[key] = w
		w.follow()
	}
	w.holders[v], v.watches[w] = struct{}{}, true
	return w
}

// follow lists and watches, in place of the follower that has done so until now. The cluster's mutex is held.
func (w *watch) follow() {
	if w.stop != nil {
		w.stop()
	}
	ctx, stop := context.WithCancel(w.cluster.ctx)
	w.stop = stop
	go func() {
		w.following.Lock()
		defer w.following.Unlock()
		w.cluster.Client.Follow(ctx, kube.Selection{Resource: w.resource, Namespace: w.namespace}, w.handle)
	}()
}

// release drops a view's hold. The cluster's mutex is held.
func (w *watch) release(v *View) {
	delete(v.watches, w)
	if delete(w.holders, v); len(w.holders) > 0 {
		return
	}
	time.AfterFunc(linger, func() {
		c, key := w.cluster, watchKey{w.resource.GroupVersionKind, w.namespace}
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(w.holders) == 0 && c.watches[key] == w {
			w.stop()
			delete(c.watches, key)
			for entry := range w.all {
				w.replace(entry, nil)
			}
			w.entries = nil
		}
	})
}

func (w *watch) all(yield func(*Entry) bool) {
	for _, names := range w.entries {
		for _, entry := range names {
			if !yield(entry) {
				return
			}
		}
	}
}

func (w *watch) size() (n int) {
	for _, names := range w.entries {
		n += len(names)
	}
	return n
}

func (w *watch) handle(event kube.Event) {
	c := w.cluster
	if event.Type == kube.Put {
		c.events.Add(1)
		w.put(event.Object, event.JSON)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch version := event.Object.ResourceVersion; event.Type {
	case kube.Deleted:
		c.events.Add(1)
		if held := w.entries[event.Object.Namespace][event.Object.Name]; held != nil && !held.isPast(version) {
			w.replace(held, nil)
		}
		w.seen = version
	case kube.Listing:
		w.listing = map[*Entry]bool{}
		for entry := range w.all {
			w.listing[entry] = true
		}
	case kube.Listed:
		for entry := range w.listing {
			if !entry.isPast(version) {
				w.replace(entry, nil)
			}
		}
		w.listing, w.seen = nil, version
		w.report(nil, true)
	case kube.Resumed:
		w.report(nil, true)
	default:
		w.fail(event.Err)
	}
}

// fail reports a failure. What has been listed stays good through a short one, as it does while a watch lags.
func (w *watch) fail(err error) {
	if w.failing.IsZero() {
		w.failing = time.Now()
	}
	gone := apierrors.IsNotFound(err)
	if gone {
		w.cluster.Client.Rediscover()
	}
	if gone || !w.listed || time.Since(w.failing) > outageGrace {
		w.report(err, w.listed)
	}
}

// isPast reports whether a write of Plumb's own has put the entry beyond a version that the watch tells.
func (e *Entry) isPast(version string) bool { return e.ahead && kube.Newer(e.version, version) }

// report records whether the watch works, and tells its holders if that is news.
func (w *watch) report(err error, listed bool) {
	select {
	case <-w.answered:
		if (err == nil) != (w.err == nil) {
			w.wakeHolders()
		}
	default:
		if close(w.answered); time.Since(w.started) >= firstListWait {
			w.wakeHolders()
		}
	}
	if w.err, w.listed = err, listed; err == nil {
		w.failing = time.Time{}
	}
}

func (w *watch) wakeHolders() {
	for v := range w.holders {
		v.wake(true)
	}
}

// put takes in an object from the watch. It decodes it only if an Application owns or declares it.
func (w *watch) put(header kube.Header, json []byte) {
	c, entry := w.cluster, w.newEntry(header)
	c.mu.Lock()
	held := w.entries[header.Namespace][header.Name]
	delete(w.listing, held)
	// A list is read anew, since a changed CRD can make another object of the same version.
	known := held != nil && (held.version == entry.version && w.listing == nil || held.isPast(entry.version))
	if known && held.version == entry.version {
		held.ahead = false
	}
	if known && w.listing == nil {
		w.seen = entry.version
	}
	needed := entry.Owner != "" && !entry.Child || len(c.wanted[entry.Key]) > 0
	c.mu.Unlock()
	if known {
		return
	}
	if needed || w.resource.GroupKind() == rollout.Autoscalers.GroupKind() {
		if o, err := manifest.FromJSON(json); err == nil {
			entry.fill(o, json)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	held = w.entries[header.Namespace][header.Name]
	if held == nil || (held.version != entry.version || w.listing != nil) && !held.isPast(entry.version) {
		w.replace(held, entry)
	}
	if w.listing == nil {
		w.seen = entry.version
	}
}

// learn takes in an object that a request has returned, unless the watch knows better, and returns it as an entry.
func (w *watch) learn(o manifest.Object) (*Entry, error) {
	json, err := o.JSON()
	if err != nil {
		return nil, err
	}
	header, err := kube.ReadHeader(json)
	if err != nil {
		return nil, err
	}
	entry := w.newEntry(header)
	entry.fill(o, json)
	w.cluster.mu.Lock()
	defer w.cluster.mu.Unlock()
	held := w.entries[header.Namespace][header.Name]
	entry.ahead = kube.Newer(entry.version, w.seen)
	unconfirmed := w.listing != nil && (held == nil || w.listing[held])
	switch {
	case held != nil && held.version == entry.version && held.Body == nil:
		w.store(held, entry)
	case held != nil && held.version == entry.version && entry.differs(held):
		w.replace(held, entry) // a watch from before a CRD's change drops the new fields
	case entry.ahead && w.listed && (held == nil || kube.Newer(entry.version, held.version)):
		w.replace(held, entry)
	default:
		return entry, nil
	}
	if unconfirmed {
		w.listing[entry] = true // or it would outlive a deletion that only the list tells of
	}
	return entry, nil
}

func (w *watch) newEntry(header kube.Header) *Entry {
	key := manifest.Key{Group: w.resource.Group, Kind: w.resource.Kind, Namespace: header.Namespace, Name: header.Name}
	entry := &Entry{Key: key, Child: len(header.Owners) > 0, watch: w, version: header.ResourceVersion}
	if !rollout.IsCRD(key) {
		entry.Owner = w.cluster.tracking.Owner(key, header.Labels, header.Annotations)
	}
	return entry
}

func (e *Entry) fill(o manifest.Object, json []byte) {
	e.Body = newBody(o, json, e.watch.cluster.rules.Load())
	e.Child = e.Child || e.watch.cluster.tracking.LabelOnly && inheritsLabels(o)
	if e.watch.resource.GroupVersionKind == rollout.Autoscalers.GroupVersionKind {
		if target, ok := diff.ScaleTarget(o); ok {
			e.scales = &target
		}
	}
}

// replace stores entry in place of old, either of which may be nil, and tells the views concerned.
func (w *watch) replace(old, entry *Entry) {
	c, matters := w.cluster, entry.differs(old)
	w.store(old, entry)
	if !w.listed {
		return // whoever asks is waiting for the list
	}
	for _, e := range []*Entry{old, entry} {
		if e == nil {
			continue
		}
		notify(c.wanted[e.Key], matters)
		if !e.Child {
			notify(c.views[e.Owner], matters)
		}
		if !e.Child && (old == nil || entry == nil || old.Owner != entry.Owner) {
			notify(c.wanted[manifest.Key{Namespace: e.Key.Namespace}], true)
		}
		if e.scales != nil {
			notify(c.wanted[*e.scales], matters)
		}
	}
}

func (w *watch) store(old, entry *Entry) {
	c := w.cluster
	if old != nil {
		delete(w.listing, old)
		if delete(w.entries[old.Key.Namespace], old.Key.Name); entry == nil && len(w.entries[old.Key.Namespace]) == 0 {
			delete(w.entries, old.Key.Namespace)
		}
		if delete(c.owned[old.Owner], old); len(c.owned[old.Owner]) == 0 {
			delete(c.owned, old.Owner)
		}
		if old.scales != nil {
			if c.scalers[*old.scales]--; c.scalers[*old.scales] == 0 {
				delete(c.scalers, *old.scales)
			}
		}
	}
	if entry == nil || w.entries == nil {
		return
	}
	if w.entries[entry.Key.Namespace] == nil {
		w.entries[entry.Key.Namespace] = map[string]*Entry{}
	}
	w.entries[entry.Key.Namespace][entry.Key.Name] = entry
	if entry.Owner != "" && !entry.Child && entry.Body != nil {
		if c.owned[entry.Owner] == nil {
			c.owned[entry.Owner] = map[*Entry]struct{}{}
		}
		c.owned[entry.Owner][entry] = struct{}{}
	}
	if entry.scales != nil {
		c.scalers[*entry.scales]++
	}
}
