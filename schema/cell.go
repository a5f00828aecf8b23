package schema

import (
	"context"
	"sync"
	"time"
)

const (
	loadLimit = 30 * time.Second
	// A failure is repeated to callers for a time that doubles from firstPause to lastPause.
	firstPause, lastPause = 500 * time.Millisecond, time.Minute
	// retryPatience is how long callers wait for a server that has already failed, and may be hanging.
	retryPatience = 2 * time.Second
)

// A cell holds the result of a load that many callers share.
type cell[T any] struct {
	mu      sync.Mutex
	value   T
	err     error
	started time.Time // of the load that gave the result
	pause   time.Duration
	retryAt time.Time
	loading chan struct{}
	giveUp  time.Time // when callers stop waiting for the running load, if it is a retry
}

// get returns the result of a load that started no earlier than since. load gets the previous value. It runs on when
// the caller that started it gives up, since others may be waiting.
func (c *cell[T]) get(ctx context.Context, since time.Time, load func(context.Context, T) (T, error)) (T, error) {
	for {
		c.mu.Lock()
		value, err := c.value, c.err
		if !c.started.IsZero() && !c.started.Before(since) && (err == nil || time.Now().Before(c.retryAt)) {
			c.mu.Unlock()
			return value, err
		}
		if c.loading == nil {
			c.loading, c.giveUp = make(chan struct{}), time.Now().Add(retryPatience)
			go c.run(context.WithoutCancel(ctx), value, load)
		}
		done := c.loading
		var impatient <-chan time.Time
		if err != nil && !c.started.Before(since) {
			impatient = time.After(time.Until(c.giveUp))
		}
		c.mu.Unlock()
		select {
		case <-done:
		case <-impatient:
			return value, err
		case <-ctx.Done():
			var none T
			return none, ctx.Err()
		}
	}
}

func (c *cell[T]) run(ctx context.Context, previous T, load func(context.Context, T) (T, error)) {
	ctx, cancel := context.WithTimeout(ctx, loadLimit)
	defer cancel()
	started := time.Now()
	value, err := load(ctx, previous)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.value, c.err, c.started = value, err, started
	if c.pause = min(max(2*c.pause, firstPause), lastPause); err == nil {
		c.pause = 0
	}
	c.retryAt = time.Now().Add(c.pause)
	close(c.loading)
	c.loading = nil
}
