package controller

import (
	"context"
	"sync"
	"time"
)

const (
	// gateWidth is how many Applications are compared and synced in one cluster at once.
	gateWidth = 12
	// gateLease is how long one of them keeps its place. A slower one goes on without it, so it starves nobody.
	gateLease = time.Second

	backlogWorkers = 4
	// backlogQuiet is how long urgent work must have been over before the backlog starts. It merges bursts of commits.
	backlogQuiet = 100 * time.Millisecond
	// backlogPatience is how long a job gives way to urgent work.
	backlogPatience = 5 * time.Second
	// crowdedPatience takes its place while there is more urgent work than a gate admits, as in a large fleet's commit.
	crowdedPatience = time.Minute
)

// A gate bounds the work in one cluster. First come, first served.
type gate chan struct{}

// enter waits for a place at a cluster's gate, and returns the call that gives it up.
func (c *Controller) enter(ctx context.Context, server string) (leave func()) {
	known, _ := c.gates.LoadOrStore(server, make(gate, gateWidth))
	g := known.(gate)
	select {
	case g <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	release := sync.OnceFunc(func() { <-g })
	lease := time.AfterFunc(gateLease, release)
	return func() { lease.Stop(); release() }
}

// A backlog holds the work that nobody is waiting for: Events, and new revisions that change no object.
type backlog struct {
	mu       sync.Mutex
	jobs     []job
	ready    chan struct{}
	urgent   int
	lastBusy time.Time
}

type job struct {
	added time.Time
	do    func(context.Context)
}

func newBacklog() *backlog { return &backlog{ready: make(chan struct{}, backlogWorkers)} }

func (b *backlog) add(do func(context.Context)) {
	b.mu.Lock()
	b.jobs = append(b.jobs, job{time.Now(), do})
	b.mu.Unlock()
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

// hurry marks urgent work, until the call that it returns.
func (b *backlog) hurry() (done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.urgent++
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.urgent, b.lastBusy = b.urgent-1, time.Now()
	}
}

// take returns the next job if it may start, and otherwise how long to wait; zero if there is none.
func (b *backlog) take() (do func(context.Context), wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.jobs) == 0 {
		b.jobs = nil
		return nil, 0
	}
	next := b.jobs[0]
	age := time.Since(next.added)
	if wait = backlogQuiet - min(age, time.Since(b.lastBusy)); b.urgent > 0 {
		wait = backlogQuiet
	}
	if wait > 0 && age < backlogPatience || b.urgent > gateWidth && age < crowdedPatience {
		return nil, wait
	}
	b.jobs[0], b.jobs = job{}, b.jobs[1:]
	return next.do, 0
}

func (b *backlog) run(ctx context.Context, running *sync.WaitGroup) {
	for range backlogWorkers {
		running.Go(func() {
			for ctx.Err() == nil {
				do, wait := b.take()
				if do != nil {
					do(ctx)
					continue
				}
				ready, due := b.ready, (<-chan time.Time)(nil)
				if wait > 0 {
					ready, due = nil, time.After(wait)
				}
				select {
				case <-ready:
				case <-due:
				case <-ctx.Done():
				}
			}
		})
	}
}

// catchUpLater puts into the backlog a pass that only reports a new revision.
func (t *tracker) catchUpLater() {
	if t.behind.Swap(true) {
		return
	}
	t.c.background.add(func(ctx context.Context) {
		if !t.behind.Swap(false) {
			return // another pass has done it
		}
		done := make(chan struct{})
		t.wake(work{reload: true, later: true, done: done})
		select {
		case <-done:
		case <-time.After(gateLease):
		case <-ctx.Done():
		}
	})
}
