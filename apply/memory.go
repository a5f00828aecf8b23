package apply

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// A memory keeps a bounded number of values, each for a time of its own.
type memory[K comparable, V any] struct{ *lru.Cache[K, dated[V]] }

type dated[V any] struct {
	value   V
	expires time.Time
}

func newMemory[K comparable, V any](size int) memory[K, V] {
	cache, _ := lru.New[K, dated[V]](size) // it fails only for a size below one
	return memory[K, V]{cache}
}

func (m memory[K, V]) get(key K) (value V, ok bool) {
	if entry, found := m.Get(key); found && time.Now().Before(entry.expires) {
		return entry.value, true
	}
	return value, false
}

func (m memory[K, V]) put(key K, value V, age time.Duration) {
	m.Add(key, dated[V]{value, time.Now().Add(age)})
}
