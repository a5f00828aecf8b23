package render

import (
	"container/list"
	"runtime"
	"slices"
	"sync"
	"weak"
)

// keptPerApp lets an application go back and forth between revisions, with room for a preview.
const keptPerApp = 3

type answer struct {
	result *Result
	err    error
}

// An entry that is evicted keeps only a weak pointer. It still answers for as long as anyone else holds its result,
// so a chart's random values never change for lack of room.
type entry struct {
	app    string
	key    key
	record *record
	size   int

	answer
	evicted weak.Pointer[Result]
	place   *list.Element // nil once evicted
}

type cache struct {
	mu     sync.Mutex
	byApp  map[string][]*entry // most recently used first; never changed in place
	latest map[key]*entry      // the last result for a key, if it was not made for one application alone
	recent list.List
	room   int
}

func newCache(size int) *cache {
	return &cache{byApp: map[string][]*entry{}, latest: map[key]*entry{}, room: size}
}

// find returns the latest answer whose record holds.
func (c *cache) find(app string, k key, holds func(*record) bool) (answer, bool) {
	c.mu.Lock()
	entries := c.byApp[app]
	c.mu.Unlock()
	for _, e := range entries {
		if e.key == k && holds(e.record) {
			if found := c.use(e); found != (answer{}) {
				return found, true
			}
		}
	}
	return answer{}, false
}

// borrow gives an application the objects of another that has the same source, as on each cluster of a fleet.
func (c *cache) borrow(app string, k key, holds func(*record) bool) *Result {
	c.mu.Lock()
	e := c.latest[k]
	if e == nil {
		c.mu.Unlock()
		return nil
	}
	result := *e.result // a pointer of its own, since callers tell results apart by it
	c.mu.Unlock()
	rec := e.record.movedTo(e.app, app)
	if !holds(rec) {
		return nil
	}
	c.add(app, k, rec, answer{result: &result})
	return &result
}

func (c *cache) use(e *entry) answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.place == nil {
		return answer{result: e.evicted.Value()}
	}
	c.recent.MoveToFront(e.place)
	if entries := c.byApp[e.app]; entries[0] != e {
		c.byApp[e.app] = append([]*entry{e}, without(entries, e)...)
	}
	return e.answer
}

func (c *cache) add(app string, k key, rec *record, a answer) {
	e := &entry{app: app, key: k, record: rec, answer: a, size: 1024 + 200*len(rec.reads)}
	if a.result != nil {
		for _, m := range a.result.Manifests {
			e.size += 100 + len(m.JSON) + len(m.Origin.Text)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	e.place, c.room = c.recent.PushFront(e), c.room-e.size
	own := slices.ContainsFunc(rec.facts, func(f fact) bool { return f.name == "NAME" || f.name == factApp })
	if a.result != nil && !own {
		c.latest[k] = e
	}
	entries := append([]*entry{e}, c.byApp[app]...)
	c.byApp[app] = entries
	for _, old := range entries[min(keptPerApp, len(entries)):] {
		c.evict(old)
	}
	for c.room < 0 {
		c.evict(c.recent.Back().Value.(*entry))
	}
}

func (c *cache) forget(app string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.byApp[app] {
		c.evict(e)
	}
	delete(c.byApp, app)
}

func (c *cache) evict(e *entry) {
	if e.place == nil {
		return
	}
	if c.recent.Remove(e.place); c.latest[e.key] == e {
		delete(c.latest, e.key)
	}
	if e.result == nil {
		c.remove(e)
	} else {
		e.evicted = weak.Make(e.result)
		runtime.AddCleanup(e.result, func(e *entry) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.remove(e)
		}, e)
	}
	e.place, e.answer, c.room = nil, answer{}, c.room+e.size
}

func (c *cache) remove(e *entry) {
	if c.byApp[e.app] = without(c.byApp[e.app], e); len(c.byApp[e.app]) == 0 {
		delete(c.byApp, e.app)
	}
}

func without(entries []*entry, e *entry) []*entry {
	return slices.DeleteFunc(slices.Clone(entries), func(other *entry) bool { return other == e })
}
