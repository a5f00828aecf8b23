package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
)

// A bell says that something has happened since it was last heard.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// A feed tells listeners of changes in the store. It subscribes when the first one comes.
type feed struct {
	subscribe sync.Once
	mu        sync.Mutex
	listeners map[*listener]bool
}

// A listener hears of one Application, or with an empty name of all, and of every change in projects and settings.
// Changes that it has not taken yet merge, so a slow one needs no queue and misses no state.
type listener struct {
	bell
	feed    *feed
	only    store.Name
	changed map[store.Name]bool
}

func (s *Service) listen(only store.Name) *listener {
	f := &s.feed
	f.subscribe.Do(func() {
		f.listeners = map[*listener]bool{}
		s.store.Apps.Subscribe(func(old, app *argo.Application) {
			if app == nil {
				app = old
			}
			f.tell(store.NameOf(&app.Meta))
		})
		s.store.Projects.Subscribe(func(_, _ *argo.Project) { f.tell(store.Name{}) })
		s.store.OnInstallation(func(*argo.Installation) { f.tell(store.Name{}) })
	})
	l := &listener{bell: newBell(), feed: f, only: only, changed: map[store.Name]bool{}}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listeners[l] = true
	return l
}

// tell reports a change of an Application, or with the empty name of anything else.
func (f *feed) tell(name store.Name) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for l := range f.listeners {
		if name.Name == "" || l.only.Name == "" || l.only == name {
			l.changed[name] = true
			l.ring()
		}
	}
}

// take returns the Applications that have changed.
func (l *listener) take() []store.Name {
	l.feed.mu.Lock()
	defer l.feed.mu.Unlock()
	delete(l.changed, store.Name{})
	defer clear(l.changed)
	return slices.Collect(maps.Keys(l.changed))
}

func (l *listener) close() {
	l.feed.mu.Lock()
	defer l.feed.mu.Unlock()
	delete(l.feed.listeners, l)
}

// await returns when done is true of the store, or when ctx ends.
func (s *Service) await(ctx context.Context, only store.Name, done func() bool) error {
	l := s.listen(only)
	defer l.close()
	for !done() {
		select {
		case <-l.bell:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// settleLimit is how long a write waits to be seen in the store.
const settleLimit = 3 * time.Second

// settle waits until the store shows a write, so that the caller's next request sees it too.
func (s *Service) settle(ctx context.Context, seen func() bool) {
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	_ = s.await(ctx, store.Name{}, seen) // the write has succeeded either way
}
