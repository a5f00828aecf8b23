package shard

import (
	"context"
	"errors"
	"time"

	"github.com/plumbcd/plumb/internal/store"
)

var (
	errLost   = errors.New("another replica may have taken over")
	errLapsed = errors.New("this replica's Lease has not been renewed in time")
)

// A ClaimFunc asks for the right to act on a name, which no other replica gets before done is called. The context that
// it returns ends when that right is wanted back or is lost. Requests must carry it through Guard.
type ClaimFunc func(ctx context.Context, name store.Name) (claimed context.Context, done func(), ok bool)

// Alone is the ClaimFunc of a process that shares with nobody.
func Alone(ctx context.Context, _ store.Name) (context.Context, func(), bool) {
	return ctx, func() {}, true
}

type claim struct {
	replica  *Replica
	name     store.Name
	since    time.Time
	cancel   context.CancelFunc
	recalled bool // a peer waits for it
}

type claimKey struct{}

func claimOf(ctx context.Context) *claim {
	c, _ := ctx.Value(claimKey{}).(*claim)
	return c
}

// Claim is a ClaimFunc. It does not block.
func (r *Replica) Claim(ctx context.Context, name store.Name) (claimed context.Context, done func(), ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &claim{replica: r, name: name, since: r.ownedSince(name)}
	if c.since.IsZero() {
		return nil, nil, false
	}
	claimed, c.cancel = context.WithCancel(context.WithValue(ctx, claimKey{}, c))
	r.claims[c] = struct{}{}
	return claimed, func() {
		c.cancel()
		r.mu.Lock()
		defer r.mu.Unlock()
		if delete(r.claims, c); c.recalled {
			r.write.raise()
		}
	}, true
}

// Since returns when the claimed name came to this replica. Whatever was learnt of it before may be out of date.
func Since(claimed context.Context) time.Time {
	since, _ := claimed.Value(notBeforeKey{}).(time.Time)
	if c := claimOf(claimed); c != nil && c.since.After(since) {
		return c.since
	}
	return since
}

type notBeforeKey struct{}

// NotBefore returns a claim whose Since is no earlier than t, for a name that something else acted on until then.
func NotBefore(claimed context.Context, t time.Time) context.Context {
	return context.WithValue(claimed, notBeforeKey{}, t)
}

// Confirm returns nil if it is safe to act under a claim at this very moment. If need be, it waits for a renewal.
func Confirm(claimed context.Context) error {
	if c := claimOf(claimed); c != nil {
		return c.await(claimed, 0)
	}
	return nil
}

// await returns once the Lease covers a write that starts now and takes at most limit.
func (c *claim) await(claimed context.Context, limit time.Duration) error {
	for {
		news, err := c.check(limit)
		if !errors.Is(err, errLapsed) {
			return err
		}
		select {
		case <-news:
		case <-claimed.Done():
			return err
		}
	}
}

// check reads the clock, since after a pause no timer can be trusted to have run first. It also asks for a renewal
// where one is due, which a replica that is alone makes for no other reason.
func (c *claim) check(limit time.Duration) (news <-chan struct{}, err error) {
	r := c.replica
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, held := r.claims[c]; !held {
		return nil, errLost
	}
	tooShort := r.term.allowance < limit
	if !r.term.wanted && (tooShort || age(r.term.renewed) >= r.interval()) {
		r.term.wanted = true
		r.write.raise()
	}
	if tooShort || !r.valid() {
		return r.term.news, errLapsed
	}
	return nil, nil
}

func (r *Replica) valid() bool { return age(r.term.renewed) < 2*r.interval() }

// age asks both clocks, since the monotonic one may stand still while the machine sleeps.
func age(t time.Time) time.Duration { return max(time.Since(t), time.Since(t.Round(0))) }
