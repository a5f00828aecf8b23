package service

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
)

// WatchApps sends the selected Applications, and then their changes until ctx ends. One that leaves the selection, or
// the caller's sight, counts as deleted. A watch of one name also carries the health of each object.
func (c *Caller) WatchApps(ctx context.Context, q api.AppQuery, send func(api.AppEvent) error) error {
	return c.stream(ctx, func(ctx context.Context) error { return c.watchApps(ctx, q, send) })
}

func (c *Caller) watchApps(ctx context.Context, q api.AppQuery, send func(api.AppEvent) error) error {
	var only store.Name
	if q.Name != "" {
		only = store.Name{Namespace: cmp.Or(q.AppNamespace, c.store.Namespace), Name: q.Name}
		q.AppNamespace, q.ResourceVersion = only.Namespace, ""
	}
	f, err := newFilter(q)
	if err != nil {
		return err
	}
	l := c.listen(only)
	defer l.close()
	admitted(ctx)
	w := &appWatch{Caller: c, filter: f, send: send, sent: map[store.Name]*argo.Application{}}
	if q.Name != "" {
		w.session = c.loader.Open(func(matters bool) {
			if matters {
				l.ring()
			}
		})
		defer w.session.Close()
	}
	for rulesChanged := (<-chan struct{})(nil); ; {
		names := l.take()
		if rulesChanged == nil {
			rulesChanged = c.Access.Changed()
			names = slices.Collect(maps.Keys(w.sent))
			for _, app := range c.store.Apps.All() {
				names = append(names, store.NameOf(&app.Meta))
			}
		}
		if q.Name != "" {
			names = []store.Name{only}
		}
		slices.SortFunc(names, func(a, b store.Name) int {
			return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Namespace, b.Namespace))
		})
		for _, name := range slices.Compact(names) {
			if err := ctx.Err(); err != nil { // a slow client may still be here when its token is withdrawn
				return err
			} else if err := w.update(ctx, name); err != nil {
				return err
			}
		}
		f.ResourceVersion = ""
		select {
		case <-l.bell:
		case <-rulesChanged:
			rulesChanged = nil
		case <-ctx.Done():
			return nil
		}
	}
}

type appWatch struct {
	*Caller
	filter  *filter
	session *appstate.Session // for a watch of one name
	send    func(api.AppEvent) error
	sent    map[store.Name]*argo.Application
}

func (w *appWatch) update(ctx context.Context, name store.Name) error {
	old, app := w.sent[name], w.store.Apps.Get(name.Namespace, name.Name)
	if app != nil && (!w.filter.selects(app) || !w.filter.selectsState(app) || !w.As(w.User).CanApp("get", app)) {
		app = nil
	}
	if old != nil && (app == nil || app.Meta.UID != old.Meta.UID) {
		delete(w.sent, name)
		if err := w.send(api.AppEvent{Type: api.Deleted, Application: shown(old)}); err != nil {
			return err
		}
		old = nil
	}
	if app == nil {
		return nil
	}
	if w.session != nil {
		app = withHealth(ctx, w.session, app)
		w.session.Rest()
	}
	w.sent[name] = app
	since := w.filter.ResourceVersion
	switch {
	case since != "" && !kube.Newer(app.Meta.ResourceVersion, since), app == old:
		return nil
	case old == nil:
		return w.send(api.AppEvent{Type: api.Added, Application: shown(app)})
	case old.Meta.ResourceVersion == app.Meta.ResourceVersion &&
		reflect.DeepEqual(old.Status, app.Status):
		return nil
	default:
		return w.send(api.AppEvent{Type: api.Modified, Application: shown(app)})
	}
}

// WatchSets is WatchApps for ApplicationSets.
func (c *Caller) WatchSets(ctx context.Context, q api.SetQuery, send func(api.SetEvent) error) error {
	selection, selects, err := c.setSelection(q)
	if err != nil {
		return err
	}
	return c.stream(ctx, func(ctx context.Context) error {
		var following sync.WaitGroup
		defer following.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		w := &setWatch{changed: newBell(), held: setsByUID{}}
		following.Go(func() { c.store.Client.Follow(ctx, selection, w.keep(c.Service)) })
		admitted(ctx)
		var sent setsByUID
		return c.onRules(ctx, w.changed, func(now *Caller) error {
			w.mu.Lock()
			visible := maps.Clone(w.held)
			w.mu.Unlock()
			maps.DeleteFunc(visible, func(_ string, set *argo.ApplicationSet) bool { return !selects(now, set) })
			for _, change := range setChanges(sent, visible) {
				if err := ctx.Err(); err != nil {
					return err
				} else if err := send(change); err != nil {
					return err
				}
			}
			sent = visible
			return nil
		})
	})
}

type setsByUID = map[string]*argo.ApplicationSet

// A setWatch holds the sets of a selection, also those that its caller may not see yet.
type setWatch struct {
	changed bell
	mu      sync.Mutex
	held    setsByUID
}

// keep returns the handler that keeps the watch current.
func (w *setWatch) keep(s *Service) func(kube.Event) {
	sets := w.held
	return func(e kube.Event) {
		w.mu.Lock()
		defer w.mu.Unlock()
		switch e.Type {
		case kube.Listing:
			sets = setsByUID{}
		case kube.Listed:
			w.held = sets
		case kube.Put:
			sets[e.Object.UID], _ = s.decodeSet(e.JSON) // as in ListSets
		case kube.Deleted:
			delete(sets, e.Object.UID)
		case kube.Failed, kube.Resumed: // Follow tries again
		}
		w.changed.ring()
	}
}

// setChanges returns the events that lead from old to now, by name. A deletion comes before its successor.
func setChanges(old, now setsByUID) (changes []api.SetEvent) {
	for uid, set := range old {
		if now[uid] == nil {
			changes = append(changes, api.SetEvent{Type: api.Deleted, ApplicationSet: set})
		}
	}
	for uid, set := range now {
		if old[uid] == nil {
			changes = append(changes, api.SetEvent{Type: api.Added, ApplicationSet: set})
		} else if old[uid].Meta.ResourceVersion != set.Meta.ResourceVersion {
			changes = append(changes, api.SetEvent{Type: api.Modified, ApplicationSet: set})
		}
	}
	slices.SortStableFunc(changes, func(a, b api.SetEvent) int {
		return strings.Compare(a.ApplicationSet.Meta.Name, b.ApplicationSet.Meta.Name)
	})
	return changes
}
