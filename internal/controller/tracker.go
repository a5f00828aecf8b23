package controller

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/shard"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/rollout"
)

// work is why an Application needs a pass. Reasons that come during a pass add up to one more.
type work struct {
	live   bool // one of its objects has changed, or a time has come
	edited bool // the Application has changed, perhaps by the controller's own write
	reload bool // the spec, the project or the settings have changed
	// later is set for a pass from the backlog, to which nothing gives way.
	later bool
	// notBefore, if set, asks for the sources as they have been since that time.
	notBefore time.Time
	// done, if set, is closed after the pass.
	done chan struct{}
}

func (w *work) add(more work) {
	w.live, w.edited, w.reload = w.live || more.live, w.edited || more.edited, w.reload || more.reload
	w.later = w.later || more.later
	if more.notBefore.After(w.notBefore) {
		w.notBefore = more.notBefore
	}
	if more.done != nil {
		if w.done != nil {
			close(w.done) // only one can wait, and nothing but the order depends on it
		}
		w.done = more.done
	}
}

// A tracker runs the passes of one Application, one at a time. Each has a goroutine for as long as it has work, so a
// slow repository or cluster holds up nobody else.
type tracker struct {
	c    *Controller
	name store.Name
	// waiting is set while a sync or a deletion waits, and so wants to hear of every change.
	waiting atomic.Bool
	// behind is set while a new revision waits in the backlog.
	behind atomic.Bool

	mu      sync.Mutex
	pending work
	active  bool

	// Only the running pass touches these.
	since time.Time // when the Application came to this replica
	memory
}

// memory is what one pass leaves to the next. Losing it costs time, and nothing else.
type memory struct {
	session *appstate.Session
	uid     string
	scope   *appstate.Scope // nil if the spec is refused
	desired *appstate.Desired
	timer   *time.Timer
	// desiredSpec is the spec for which desired was rendered.
	desiredSpec []byte

	// stored is the Application as the last pass left it, and wanted a digest of the status that it asked for.
	stored *argo.Application
	wanted [32]byte
	// unstored is what an operation did before a write of the status failed.
	unstored *progress
	// results are those of the running operation, where they are more than the status lists.
	results []rollout.Result
	// settled is what the sources were when the Application was last seen Synced.
	settled *argo.Deployed
	// delivered is the render that was last synced in full or seen Synced, unless another sync has begun since.
	delivered *render.Result

	// Passes have failed since troubledSince, and the sources since failingSince.
	troubledSince, failingSince time.Time
	logged                      map[string]string
}

// progress is the part of a pass that cannot be worked out again.
type progress struct {
	state    *argo.OperationState
	history  []argo.HistoryEntry
	consumed *argo.Operation
	started  bool
}

func (c *Controller) wake(name store.Name, w work) {
	c.mu.Lock()
	t := c.trackers[name]
	if t == nil {
		t = &tracker{c: c, name: name}
		t.session = c.loader.Open(func(matters bool) {
			if matters || t.waiting.Load() {
				t.wake(work{live: true})
			}
		})
		c.trackers[name] = t
	}
	t.mu.Lock() // before c.mu is given up, so that the tracker cannot retire in between
	t.pending.add(w)
	t.mu.Unlock()
	c.mu.Unlock()
	t.wake(work{})
}

func (t *tracker) wake(w work) {
	t.mu.Lock()
	t.pending.add(w)
	start := !t.active && t.pending != work{}
	t.active = t.active || start
	t.mu.Unlock()
	if start {
		t.c.mu.Lock()
		defer t.c.mu.Unlock()
		if !t.c.stopped {
			t.c.running.Go(t.run)
		}
	}
}

func (t *tracker) run() {
	for t.c.ctx.Err() == nil {
		w, more := t.next()
		if !more {
			return
		}
		t.reconcile(w)
		if w.done != nil {
			close(w.done)
		}
	}
}

// next takes the pending work. Without any, the tracker rests, or retires if its Application is gone.
func (t *tracker) next() (w work, more bool) {
	t.c.mu.Lock()
	defer t.c.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	w, t.pending = t.pending, work{}
	if w != (work{}) {
		return w, true
	}
	switch {
	case t.c.store.Apps.Get(t.name.Namespace, t.name.Name) != nil:
		t.active = false
	case t.uid != "":
		return work{reload: true}, true // to clean up
	default:
		delete(t.c.trackers, t.name) // and it stays active, so that a late wake starts nothing
	}
	return w, false
}

func (t *tracker) reconcile(w work) {
	ctx, done, ours := t.c.claim(t.c.ctx, t.name)
	if !ours {
		if t.uid != "" {
			t.c.metrics.forget(t.name)
			t.session.Forget()
		}
		t.forget()
		return
	}
	defer done()
	if since := shard.Since(ctx); !since.Equal(t.since) {
		// Another replica may have had it, and have synced a later commit than any that this one has seen.
		t.forget()
		t.since = since
		w.add(work{reload: true, notBefore: since})
	}
	app := t.c.store.Apps.Stored(t.name.Namespace, t.name.Name)
	if t.uid != "" && (app == nil || app.Meta.UID != t.uid) {
		t.releaseHooksOfDeleted(ctx)
		t.c.metrics.forget(t.name)
		t.session.Forget()
		t.forget()
	}
	if app == nil || skipped(app) {
		t.c.store.Apps.Amend(t.name, t.uid, nil)
		t.forget()
		return
	}
	if t.uid = app.Meta.UID; w == (work{edited: true}) && app == t.stored {
		return
	}
	p := newPass(t, app, w)
	defer func() {
		// One Application's bad luck must not take the others down.
		if cause := recover(); cause != nil {
			p.panicked(ctx, fmt.Errorf("internal error: %v", cause), debug.Stack())
		}
	}()
	p.run(ctx)
}

func skipped(app *argo.Application) bool {
	return app.Meta.Annotations[argo.SkipReconcileAnnotation] == "true"
}

func (t *tracker) forget() {
	t.session.Close()
	if t.timer != nil {
		t.timer.Stop()
	}
	t.memory = memory{session: t.session}
}

// wakeAt replaces the tracker's alarm. The zero time turns it off.
func (t *tracker) wakeAt(at time.Time, w work) {
	if t.timer != nil {
		t.timer.Stop()
	}
	if t.timer = nil; !at.IsZero() {
		t.timer = time.AfterFunc(time.Until(at), func() { t.wake(w) })
	}
}
