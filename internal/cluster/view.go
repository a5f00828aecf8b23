package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// firstListWait is how long after its start a list is waited for. Later, its holders are told when it has ended.
const firstListWait = 20 * time.Second

// reminderDelay spaces the looks at an object of which no watch can tell.
const reminderDelay = 2 * time.Second

// A View is one Application's use of a cluster. It keeps alive the watches that it reads from, and tells of changes
// to the objects that the Application owns or declares. It is a rollout.Live and a rollout.ScalerFinder.
type View struct {
	*Cluster
	instance string
	// wake is called with the cluster's mutex held. matters is false for a change that cannot alter the status.
	wake    func(matters bool)
	watches map[*watch]bool // true if read since the last Settle
	wants   []manifest.Key
	closed  func()
	reminds bool
}

// View returns a view for the Application of that instance name. wake must not block.
func (c *Cluster) View(instance string, wake func(matters bool)) *View {
	v := &View{Cluster: c, instance: instance, wake: wake, watches: map[*watch]bool{}}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.views[instance] = append(c.views[instance], v)
	return v
}

func notify(views []*View, matters bool) {
	for _, v := range views {
		v.wake(matters)
	}
}

func leave[K comparable](index map[K][]*View, key K, v *View) {
	if index[key] = slices.DeleteFunc(index[key], func(other *View) bool { return other == v }); len(index[key]) == 0 {
		delete(index, key)
	}
}

// Declare sets the objects that the Application declares, which it may not own yet. A key that has only a
// namespace stands for the coming and going of objects there.
func (v *View) Declare(keys []manifest.Key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, key := range v.wants {
		leave(v.wanted, key, v)
	}
	v.wants = keys
	for _, key := range keys {
		v.wanted[key] = append(v.wanted[key], v)
	}
}

// Settle lets go of the watches that have not been read since the last Settle.
func (v *View) Settle() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for w, read := range v.watches {
		if read {
			v.watches[w] = false
		} else {
			w.release(v)
		}
	}
}

// Close ends the view.
func (v *View) Close() {
	v.Declare(nil)
	v.mu.Lock()
	for w := range v.watches {
		w.release(v)
	}
	leave(v.views, v.instance, v)
	v.mu.Unlock()
	if v.closed != nil {
		v.closed()
	}
}

// Remind wakes the view in a while, for a change that is awaited in a kind that cannot be watched.
func (v *View) Remind() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.reminds {
		return
	}
	v.reminds = true
	time.AfterFunc(reminderDelay, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.reminds = false; slices.Contains(v.views[v.instance], v) {
			v.wake(true)
		}
	})
}

// Prefetch starts to watch a kind without waiting, so that several lists run side by side.
func (v *View) Prefetch(r kube.Resource, namespace string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.permits(r, namespace) == nil && r.Allows("watch") {
		v.hold(v, r, v.scope(r, namespace))
	}
}

func (v *View) scope(r kube.Resource, namespace string) string {
	if r.Namespaced && len(v.namespaces) > 0 {
		return namespace
	}
	return ""
}

func (v *View) permits(r kube.Resource, namespace string) error {
	if r.Namespaced && len(v.namespaces) > 0 && !slices.Contains(v.namespaces, namespace) {
		return fmt.Errorf("the namespace %q is not among those of the cluster's Secret", namespace)
	}
	return nil
}

// Watch makes sure that a kind is watched in a namespace, and returns why it cannot be.
func (v *View) Watch(ctx context.Context, r kube.Resource, namespace string) error {
	_, err := v.watch(ctx, r, namespace)
	return err
}

// watch returns a working watch that covers the namespace. Where the whole cluster may not be listed, it tries the
// namespace alone.
func (v *View) watch(ctx context.Context, r kube.Resource, namespace string) (*watch, error) {
	if err := v.permits(r, namespace); err != nil {
		return nil, err
	}
	scope := v.scope(r, namespace)
	w, err := v.ready(ctx, r, scope)
	if apierrors.IsForbidden(err) && r.Namespaced && scope != namespace {
		w, err = v.ready(ctx, r, namespace)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list %s: %w", r.Plural, err)
	}
	return w, nil
}

func (v *View) ready(ctx context.Context, r kube.Resource, scope string) (*watch, error) {
	v.mu.Lock()
	w := v.hold(v, r, scope)
	listed, err := w.listed, w.err
	v.mu.Unlock()
	if listed || err != nil {
		return w, err
	}
	select {
	case <-w.answered:
		return v.ready(ctx, r, scope)
	case <-time.After(time.Until(w.started.Add(firstListWait))):
		return nil, fmt.Errorf("the server has not answered within %s", firstListWait)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Entry returns an object with its body, or nil if there is none.
func (v *View) Entry(ctx context.Context, r kube.Resource, key manifest.Key) (*Entry, error) {
	// Some aggregated APIs cannot be watched, and are asked each time.
	w := &watch{cluster: v.Cluster, resource: r}
	if r.Allows("watch") {
		var err error
		if w, err = v.watch(ctx, r, key.Namespace); err != nil {
			return nil, err
		}
		v.mu.Lock()
		entry := w.entries[key.Namespace][key.Name]
		v.mu.Unlock()
		if entry == nil || entry.Body != nil {
			return entry, nil
		}
	}
	o, err := rollout.Direct(v.Client).Get(ctx, r, key)
	if o == nil {
		return nil, err
	}
	return w.learn(o)
}

// Get returns an object, or nil if there is none.
func (v *View) Get(ctx context.Context, r kube.Resource, key manifest.Key) (manifest.Object, error) {
	entry, err := v.Entry(ctx, r, key)
	if entry == nil {
		return nil, err
	}
	return entry.Object(), nil
}

// Wrote puts the answer to a write into the cache, ahead of the watch.
func (v *View) Wrote(r kube.Resource, o manifest.Object) {
	for _, scope := range slices.Compact([]string{"", o.Namespace()}) {
		v.mu.Lock()
		w := v.Cluster.watches[watchKey{r.GroupVersionKind, scope}]
		listed := w != nil && w.listed
		v.mu.Unlock()
		if listed {
			_, _ = w.learn(o) // if this fails, the watch will tell
		}
	}
}

// FindScaler reports whether an autoscaler targets the workload, or why autoscalers cannot be listed.
func (v *View) FindScaler(ctx context.Context, key manifest.Key) (bool, error) {
	if key.Namespace == "" {
		return false, nil
	}
	if err := v.Watch(ctx, rollout.Autoscalers, key.Namespace); err != nil {
		return false, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.scalers[key] > 0, nil
}

// Scaled is FindScaler, and says yes in doubt.
func (v *View) Scaled(ctx context.Context, key manifest.Key) bool {
	found, err := v.FindScaler(ctx, key)
	return found || err != nil
}

// Owned returns the objects that are tied to the Application, of all kinds that are watched, each once and in order.
func (v *View) Owned() []*Entry {
	v.mu.Lock()
	var owned []*Entry
	for entry := range v.owned[v.instance] {
		if w := entry.watch; w.listed && w.err == nil {
			owned = append(owned, entry)
		}
	}
	v.mu.Unlock()
	slices.SortFunc(owned, func(a, b *Entry) int {
		return cmp.Or(a.Key.Compare(b.Key), cmp.Compare(a.watch.resource.Version, b.watch.resource.Version))
	})
	return slices.CompactFunc(owned, func(a, b *Entry) bool { return a.Key == b.Key })
}

// Loose returns the objects of a kind in a namespace that have no parent, and no Application for which exists is true.
func (v *View) Loose(ctx context.Context, r kube.Resource, namespace string, exists func(string) bool) []manifest.Key {
	w, err := v.watch(ctx, r, namespace)
	if err != nil {
		return nil
	}
	v.mu.Lock()
	entries := slices.Collect(maps.Values(w.entries[namespace]))
	v.mu.Unlock()
	var loose []manifest.Key
	for _, entry := range entries {
		if !entry.Child && (entry.Owner == "" || !exists(entry.Owner)) {
			loose = append(loose, entry.Key)
		}
	}
	return loose
}
