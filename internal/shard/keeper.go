package shard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/kube"
)

const (
	retryPause = 250 * time.Millisecond
	// messagePause keeps a flood of messages to twenty writes a second.
	messagePause = 50 * time.Millisecond
	leaveLimit   = 3 * time.Second
)

// A keeper makes all of a replica's writes, one at a time.
type keeper struct {
	*Replica
	refuse   context.CancelCauseFunc
	written  string // the peers that the Lease says it has yielded to
	unsure   bool   // the last write may or may not have happened
	complain string
}

func (k *keeper) run(ctx context.Context) {
	for ctx.Err() == nil {
		var due <-chan time.Time
		wake := k.write
		if err := errors.Join(k.publish(ctx), k.evict(ctx)); err != nil && ctx.Err() == nil {
			k.failed(err)
			due, wake = time.After(retryPause), nil
		} else if next := k.next(); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-wake:
		case <-due:
		case <-ctx.Done():
		}
	}
}

// failed reports each trouble once. A replica that has never joined does not wait for a permission.
func (k *keeper) failed(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("to be sure that no other replica acts, Plumb must list, watch, create, patch and delete "+
			"Leases (coordination.k8s.io) in the namespace %s: %w", k.options.Namespace, err)
		if !k.joined {
			k.refuse(err)
			return
		}
	}
	if message := err.Error(); message != k.complain {
		k.complain = message
		slog.Error("cannot keep this replica's Lease, without which it changes nothing", "error", err)
	}
}

// renewal returns when the Lease must next be written, or zero if there is no need.
func (k *keeper) renewal() time.Time {
	switch t := k.term; {
	case t.renewed.IsZero() || t.wanted || k.unsure || len(k.peers) > 0 && k.yielded() != k.written:
		return time.Unix(1, 0)
	case k.outbox.pending():
		return t.renewed.Add(messagePause)
	case len(k.peers) > 0 || t.uid == "":
		return t.renewed.Add(k.interval())
	}
	return time.Time{}
}

func (k *keeper) next() time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	next := k.renewal()
	for _, p := range k.peers {
		if p.due().Before(next) {
			next = p.due()
		}
	}
	return next
}

// publish writes the Lease if that is due.
func (k *keeper) publish(ctx context.Context) (err error) {
	k.mu.Lock()
	if due := k.renewal(); due.IsZero() || time.Now().Before(due) {
		k.mu.Unlock()
		return nil
	}
	k.outbox.pack()
	allowance := k.allowance()
	t, l, sent := k.term, k.draft(allowance), time.Now()
	t.allowance = min(t.allowance, allowance)
	first := t.renewed.IsZero() && t.uid == ""
	k.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, max(2*k.interval(), leaveLimit))
	defer cancel()
	if first {
		err = k.take(ctx, l)
	} else {
		err = k.renew(ctx, t.holder, l)
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	switch k.unsure = err != nil; {
	case t != k.term:
		return nil
	case apierrors.IsNotFound(err) && !first:
		k.lose("it has been deleted", t.lease)
		return nil
	case err != nil:
		return err
	}
	if !k.valid() {
		// Whatever kept this replica from renewing may have kept the others too.
		for _, p := range k.peers {
			p.seen = time.Now()
		}
	}
	close(t.news)
	t.allowance = allowance
	t.renewed, t.wanted, t.news, k.written, k.complain = sent, false, make(chan struct{}), l.Meta.Notes.Yielded, ""
	return nil
}

// evict deletes the Leases that have expired, provided that they are still as they were seen.
func (k *keeper) evict(ctx context.Context) error {
	var expired []peer
	k.mu.Lock()
	for _, p := range k.peers {
		switch {
		case time.Now().Before(p.due()):
		case p.deleted:
			k.depart(p)
		case k.valid():
			expired = append(expired, *p)
		}
	}
	k.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, max(k.interval(), leaveLimit))
	defer cancel()
	for _, was := range expired {
		err := k.options.Client.Delete(ctx, kube.Leases, k.options.Namespace, was.lease,
			kube.DeleteOptions{UID: was.uid, ResourceVersion: was.version})
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
		k.mu.Lock()
		if p := k.peers[was.lease]; p != nil && p.version == was.version {
			if err == nil {
				k.depart(p)
			} else {
				p.retry = time.Now().Add(k.interval()) // the watch is behind, and will tell
			}
		}
		k.mu.Unlock()
	}
	return nil
}

// leave says that the replica has stopped, which a deletion alone would not prove.
func (k *keeper) leave(ctx context.Context) {
	k.mu.Lock()
	k.outbox.pack()
	t, l := k.term, k.draft(k.allowance())
	taken := !t.renewed.IsZero() || k.unsure
	k.beginTerm(t.lease)
	k.mu.Unlock()
	if !taken {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, leaveLimit)
	defer cancel()
	l.Spec.Holder = ""
	err := k.renew(ctx, t.holder, l)
	if err == nil {
		err = k.options.Client.Delete(ctx, kube.Leases, k.options.Namespace, t.lease, kube.DeleteOptions{UID: t.uid})
	}
	if err != nil && !apierrors.IsNotFound(err) && k.joined {
		slog.Warn("cannot give up this replica's Lease, so the others wait for it to expire", "error", err)
	}
}
