package shard

import (
	"context"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/kube"
)

// maxDepartures bounds the memory of a long term. Past it, the whole share counts as new.
const maxDepartures = 64

// Run takes part until ctx ends, and then hands the share over; so end ctx only when no claim is in use.
// It returns an error if the replica is not permitted to join. Every other failure is logged, and tried again.
func (r *Replica) Run(ctx context.Context, handlers Handlers) error {
	r.handlers = handlers
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	k := keeper{Replica: r, refuse: stop}
	var loops sync.WaitGroup
	listed := make(chan struct{})
	loops.Go(func() { r.follow(ctx, sync.OnceFunc(func() { close(listed) }), k.failed) })
	loops.Go(func() { r.grow(ctx) })
	select {
	case <-listed:
		k.run(ctx)
	case <-ctx.Done():
	}
	loops.Wait()
	k.leave(context.WithoutCancel(ctx))
	if err := context.Cause(ctx); apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

func (r *Replica) follow(ctx context.Context, onListed func(), failed func(error)) {
	var listed map[string]kube.Event
	leases := kube.Selection{Resource: kube.Leases, Namespace: r.options.Namespace, Labels: Label}
	r.options.Client.Follow(ctx, leases, func(event kube.Event) {
		if event.Type == kube.Failed {
			failed(event.Err)
			return
		}
		var messages [][]byte
		r.mu.Lock()
		switch event.Type {
		case kube.Listing:
			listed = map[string]kube.Event{}
		case kube.Put:
			if listed == nil {
				messages = r.observe(event.Object, event.JSON)
			} else {
				listed[event.Object.Name] = event
			}
		case kube.Deleted:
			r.observeDeletion(event.Object.Name)
		case kube.Listed:
			messages, listed = r.observeList(listed), nil
			onListed()
		}
		if r.term.since.IsZero() {
			messages = nil // what it gets later, it looks at afresh
		}
		r.mu.Unlock()
		for _, message := range messages {
			r.handlers.Heard(message)
		}
	})
}

// grow gives the replica what has become its own, once it has caught up with those who had it.
func (r *Replica) grow(ctx context.Context) {
	for {
		select {
		case <-r.settle:
		case <-ctx.Done():
			return
		}
		r.mu.Lock()
		t, known := r.term, len(r.term.departures)
		due := t.uid != "" && len(t.awaited) == 0 &&
			(t.since.IsZero() || known > 0 && t.departures[known-1].at.IsZero())
		r.mu.Unlock()
		if due {
			if err := r.handlers.CatchUp(ctx); err == nil {
				r.admit(t, known)
			} else if ctx.Err() == nil {
				slog.Warn("cannot take over a share yet", "error", err)
				time.AfterFunc(time.Second, r.settle.raise)
			}
		}
		r.handlers.Changed()
	}
}

// admit puts into force a term's share, with that of its first n departures.
func (r *Replica) admit(t *term, n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if t.since.IsZero() || n > maxDepartures {
		t.since, t.departures, n = now, t.departures[n:], 0
	}
	for i := range t.departures[:n] {
		if d := &t.departures[i]; d.at.IsZero() {
			d.at = now
		}
	}
}
