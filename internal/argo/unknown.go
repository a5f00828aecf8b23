package argo

import (
	"cmp"
	"hash/maphash"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/manifest"
)

// likenessReach is how far an item that changes may also move, among the changed items of its list, and still be
// recognised. It keeps the work linear.
const likenessReach = 32

// KeepUnknown returns next as JSON, with those members of stored that a T cannot hold, and that no caller has
// therefore seen. What cannot be read as a T is replaced whole.
func KeepUnknown[T any](stored []byte, next *T) ([]byte, error) {
	var known T
	if json.Unmarshal(stored, &known) != nil {
		return json.Marshal(next)
	}
	var forms [3]manifest.Object
	for i, value := range []any{jsontext.Value(stored), &known, next} {
		data, err := json.Marshal(map[string]any{"value": value}) // it may be a list
		if err == nil {
			forms[i], err = manifest.FromJSON(data)
		}
		if err != nil {
			return nil, err
		}
	}
	restore(forms[0]["value"], forms[1]["value"], forms[2]["value"])
	return json.Marshal(forms[2]["value"], json.Deterministic(true))
}

// restore adds to next what stored has and known lacks.
func restore(stored, known, next any) {
	if reflect.DeepEqual(stored, known) {
		return // as in free-form values, however deep they nest
	}
	switch next := next.(type) {
	case map[string]any:
		members, _ := stored.(map[string]any)
		seen, _ := known.(map[string]any)
		restoreMovedSource(members, seen, next)
		for name, member := range members {
			_, wasSeen := seen[name]
			if wanted, ok := next[name]; ok {
				restore(member, seen[name], wanted)
			} else if !wasSeen {
				next[name] = member
			}
		}
	case []any:
		items, _ := stored.([]any)
		if seen, _ := known.([]any); len(seen) == len(items) {
			restoreItems(items, seen, next)
		}
	}
}

// restoreMovedSource follows a source that has become one of several, or the only one.
func restoreMovedSource(stored, known, next map[string]any) {
	switch {
	case known["sources"] == nil && next["source"] == nil && known["source"] != nil:
		restore([]any{stored["source"]}, []any{known["source"]}, next["sources"])
	case known["source"] == nil && next["sources"] == nil && next["source"] != nil:
		only := []any{next["source"]}
		restore(stored["sources"], known["sources"], only)
		next["source"] = only[0]
	}
}

// restoreItems is restore for lists, whose items have no keys. An item stands for an equal one, or else for the most
// alike of those that are gone. One that has nothing in common with any is new.
func restoreItems(stored, known, next []any) {
	text := func(item any) string {
		data, _ := json.Marshal(item, json.Deterministic(true)) // it came from JSON
		return string(data)
	}
	equal := map[string][]int{}
	for i, item := range known {
		key := text(item)
		equal[key] = append(equal[key], i)
	}
	var gone, come []changedItem
	for i, item := range next {
		if key := text(item); len(equal[key]) > 0 {
			next[i], equal[key] = stored[equal[key][0]], equal[key][1:]
		} else {
			come = append(come, describe(i, item))
		}
	}
	for _, left := range equal {
		for _, i := range left {
			gone = append(gone, describe(i, known[i]))
		}
	}
	slices.SortFunc(gone, func(a, b changedItem) int { return a.index - b.index })

	type pair struct{ from, to, likeness int }
	var pairs []pair
	for i, to := range come {
		for _, from := range gone[min(max(i-likenessReach, 0), len(gone)):min(i+likenessReach+1, len(gone))] {
			if likeness := to.likeness(from); likeness > 0 {
				pairs = append(pairs, pair{from.index, to.index, likeness})
			}
		}
	}
	distance := func(p pair) int { return max(p.from-p.to, p.to-p.from) }
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Or(b.likeness-a.likeness, distance(a)-distance(b)) })
	given, taken := map[int]bool{}, map[int]bool{}
	for _, p := range pairs {
		if !given[p.from] && !taken[p.to] {
			given[p.from], taken[p.to] = true, true
			restore(stored[p.from], known[p.from], next[p.to])
		}
	}
}

// A changedItem is an object in one version of a list that has no equal in the other.
type changedItem struct {
	index    int
	id, name string
	values   map[placedValue]bool
}

// A placedValue is a value and the hash of the path to it, which may be far longer than the value.
type placedValue struct {
	path  uint64
	value any
}

var pathSeed = maphash.MakeSeed()

func describe(index int, item any) changedItem {
	o, _ := item.(map[string]any)
	c := changedItem{index, manifest.Object(o).String("id"), manifest.Object(o).String("name"), map[placedValue]bool{}}
	c.collect(0, o)
	return c
}

func (c changedItem) collect(path uint64, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			c.collect(maphash.Comparable(pathSeed, placedValue{path, name}), member)
		}
	case []any:
		for _, item := range value {
			c.collect(path, item)
		}
	default:
		if value != "" {
			c.values[placedValue{path, value}] = true
		}
	}
}

// likeness counts the values that two items share. An equal name outweighs all others, and another id is another item.
func (c changedItem) likeness(other changedItem) (n int) {
	if c.id != other.id {
		return 0
	} else if c.name != "" && c.name == other.name {
		n = len(c.values) + len(other.values)
	}
	for value := range other.values {
		if c.values[value] {
			n++
		}
	}
	return n
}
