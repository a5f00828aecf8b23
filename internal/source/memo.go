package source

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// A failure to get something that never changes is shared for this long at most. Its callers often have no later
// time to ask with.
const failureLife = 10 * time.Second

// A memo runs one attempt at a time for each key, and shares its result, good or bad, among all who can use it.
type memo[K comparable, V any] struct {
	mu    sync.Mutex
	slots map[K]*slot[V]
}

type slot[V any] struct {
	last, running *attempt[V]
	used          time.Time
}

// value returns the last value, or zero if there is none.
func (s *slot[V]) value() (value V) {
	if s.last != nil && s.last.err == nil {
		return s.last.value
	}
	return value
}

type attempt[V any] struct {
	started, ended time.Time
	done           chan struct{}
	value          V
	err            error
}

// serves reports whether a failed attempt at something that never changes still stands.
func (a *attempt[V]) serves(notBefore time.Time) bool {
	return !a.started.Before(notBefore) && time.Since(a.ended) < failureLife
}

// latest returns the result of an attempt that started at or after notBefore, which is not in the future.
// get is given the previous value.
func (m *memo[K, V]) latest(ctx context.Context, key K, notBefore time.Time, get func(V) (V, error)) (V, error) {
	return m.get(ctx, key, notBefore, false, get)
}

// once is latest for a value that never changes: a success serves for good.
func (m *memo[K, V]) once(ctx context.Context, key K, notBefore time.Time, get func() (V, error)) (V, error) {
	return m.get(ctx, key, notBefore, true, func(V) (V, error) { return get() })
}

func (m *memo[K, V]) get(
	ctx context.Context, key K, notBefore time.Time, constant bool, get func(V) (V, error),
) (V, error) {
	now := time.Now()
	for {
		m.mu.Lock()
		s := m.slots[key]
		if s == nil {
			if s = new(slot[V]); m.slots == nil {
				m.slots = map[K]*slot[V]{}
			}
			m.slots[key] = s
		}
		s.used = now
		if a := s.last; a != nil &&
			(constant && (a.err == nil || a.serves(notBefore)) || !constant && !a.started.Before(notBefore)) {
			m.mu.Unlock()
			return a.value, a.err
		}
		if s.running == nil {
			m.start(s, get)
		}
		a := s.running
		m.mu.Unlock()
		select {
		case <-a.done:
			if !a.started.Before(notBefore) {
				return a.value, a.err
			}
		case <-ctx.Done():
			var none V
			return none, ctx.Err()
		}
	}
}

// start runs an attempt apart from its callers, so that one who gives up does not fail the others.
func (m *memo[K, V]) start(s *slot[V], get func(V) (V, error)) {
	previous := s.value()
	a := &attempt[V]{started: time.Now(), done: make(chan struct{})}
	s.running = a
	go func() {
		a.value, a.err = get(previous)
		a.ended = time.Now()
		m.mu.Lock()
		s.last, s.running = a, nil
		m.mu.Unlock()
		close(a.done)
	}()
}

// all returns each key with its last value, which is zero while there is none.
func (m *memo[K, V]) all() map[K]V {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make(map[K]V, len(m.slots))
	for key, s := range m.slots {
		all[key] = s.value()
	}
	return all
}

// forget drops the keys that match, and returns their values. Attempts under way stay.
func (m *memo[K, V]) forget(match func(key K, used time.Time) bool) (dropped []V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.slots, func(key K, s *slot[V]) bool {
		if s.running != nil || !match(key, s.used) {
			return false
		}
		if s.last.err == nil {
			dropped = append(dropped, s.last.value)
		}
		return true
	})
	return dropped
}

// expire drops what was last used before a time, except for the keep most recently used, and returns the values.
func (m *memo[K, V]) expire(before time.Time, keep int) []V {
	if keep > 0 {
		m.mu.Lock()
		times := make([]time.Time, 0, len(m.slots))
		for _, s := range m.slots {
			times = append(times, s.used)
		}
		m.mu.Unlock()
		if len(times) <= keep {
			return nil
		}
		slices.SortFunc(times, time.Time.Compare)
		if oldestKept := times[len(times)-keep]; oldestKept.Before(before) {
			before = oldestKept
		}
	}
	return m.forget(func(_ K, used time.Time) bool { return used.Before(before) })
}
