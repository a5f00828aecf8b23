package schema

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

// How far a name is from a candidate, where it is not a count of typing slips.
const (
	nearMiss  = 1
	prefixed  = 3 // restart, restartPolicy
	contained = 4 // pullPolicy, imagePullPolicy
	unlike    = 5
)

// maxMoves is how many levels up and down a misplaced field is looked for.
const maxMoves = 4

// A place is a map in which a field could stand. Its fields are nil if the object does not have that map.
type place struct {
	path   manifest.Path
	t      *Type
	fields map[string]any
}

func unknownField(o manifest.Object, root *Type, path manifest.Path, value any) Cause {
	cause := &UnknownFieldError{Finding: Finding{Problem: "is not a known field"}}
	name, around := path[len(path)-1].Field, placesAlong(o, root, path)
	here := around[len(around)-1]
	spelling, distance := closest(name, func(yield func(string) bool) {
		for field := range here.t.Fields {
			if here.fields[field] == nil && !yield(field) {
				return
			}
		}
	})
	if distance > nearMiss || !here.t.Fields[spelling].Kind.accepts(value) {
		cause.Place = rightPlace(around, name, value)
	}
	if cause.Place != nil {
		cause.Suggestion = "it belongs at " + cause.Place.String()
		return cause
	}
	if spelling == "" {
		spelling, _ = closest(name, maps.Keys(here.t.Fields))
	}
	if cause.Spelling = spelling; spelling != "" {
		cause.Suggestion = "did you mean " + spelling + "?"
	}
	return cause
}

// placesAlong returns the maps around a field, the root first.
func placesAlong(o manifest.Object, t *Type, path manifest.Path) []place {
	var places []place
	var value any = map[string]any(o)
	for i, step := range path {
		if step.InList {
			value, t = value.([]any)[step.Index], t.Item()
			continue
		}
		fields := value.(map[string]any)
		places = append(places, place{path[:i], t, fields})
		value, t = fields[step.Field], t.Field(step.Field)
	}
	return places
}

// rightPlace looks outwards from the last of around for the nearest map that declares a field which fits.
func rightPlace(around []place, name string, value any) manifest.Path {
	ring, seen := around[len(around)-1:], map[*Type]bool{}
	for moves := 1; moves <= maxMoves; moves++ {
		var written, unwritten []place
		if up := len(around) - 1 - moves; up >= 0 {
			written = append(written, around[up])
		}
		for _, p := range ring {
			seen[p.t] = true
			for child := range p.children() {
				if child.fields != nil {
					written = append(written, child)
				} else if _, nested := value.(map[string]any); p.fields != nil && moves == 1 || nested && moves <= 2 ||
					p.fields == nil && slices.Contains(child.t.Required, name) {
					unwritten = append(unwritten, child) // only a likely one, since some map has almost any name
				}
			}
		}
		ring = slices.DeleteFunc(append(written, unwritten...), func(p place) bool { return seen[p.t] })
		for _, p := range ring {
			if field := p.t.Fields[name]; field != nil && field.Kind.accepts(value) && p.fields[name] == nil {
				return p.path.Field(name)
			}
		}
	}
	return nil
}

// children yields the maps one level down, and for a list its first item.
func (p place) children() iter.Seq[place] {
	return func(yield func(place) bool) {
		for _, name := range slices.Sorted(maps.Keys(p.t.Fields)) {
			t, value, path := p.t.Fields[name], p.fields[name], p.path.Field(name)
			if t.Kind == List {
				items, _ := value.([]any)
				if value = nil; len(items) > 0 {
					value = items[0]
				}
				t, path = t.Elem, path.Item(0, t.ItemLabel(value))
			}
			fields, _ := value.(map[string]any)
			if t != nil && len(t.Fields) > 0 && name != "status" && !yield(place{path, t, fields}) {
				return
			}
		}
	}
}

// closest returns the candidate that name was most likely meant to be, and how far it is, or none.
func closest(name string, candidates iter.Seq[string]) (best string, distance int) {
	fold := strings.NewReplacer("_", "", "-", "")
	name, distance = fold.Replace(strings.ToLower(name)), unlike
	for candidate := range candidates {
		d := unlikeness(name, strings.ToLower(candidate))
		if d < distance ||
			d == distance && (len(candidate) < len(best) || len(candidate) == len(best) && candidate < best) {
			best, distance = candidate, d
		}
	}
	return best, distance
}

func unlikeness(a, b string) int {
	if len(a) > len(b) {
		a, b = b, a
	}
	if allowed := min(len(b)/3, 2); len(b)-len(a) <= allowed {
		if slips := editDistance(a, b); slips <= allowed {
			return slips
		}
	}
	switch {
	case len(a) >= 3 && strings.HasPrefix(b, a):
		return prefixed
	case len(a) >= 4 && strings.Contains(b, a):
		return contained
	default:
		return unlike
	}
}

// editDistance counts the letters added, dropped, changed or swapped with a neighbour.
func editDistance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			if row[j+1] = 1 + min(old[j], old[j+1], row[j]); a[i] == b[j] {
				row[j+1] = old[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
