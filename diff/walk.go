package diff

import (
	"slices"

	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// A walker goes through a desired and a live value together. Each method returns the merged value and whether it is
// new. Where it is not, the value is to be ignored. A merged value of nil is one that goes.
type walker struct {
	Options
	ledger
	plan   *Plan
	secret bool
	path   []step
	// anchors counts the fields of others that were found to stay. A map that has left git stays for their sake.
	anchors int
}

func (w *walker) enter(s step) { w.path = append(w.path, s) }
func (w *walker) leave()       { w.path = w.path[:len(w.path)-1] }

// name returns the name of the field that the walker is in, or of one so many levels above it.
func (w *walker) name(up int) string {
	if up >= len(w.path) {
		return ""
	}
	return w.path[len(w.path)-1-up].field
}

func (w *walker) value(desired, live any, p place) (any, bool) {
	switch desired := desired.(type) {
	case map[string]any:
		if live, ok := live.(map[string]any); ok && granularMap(p.t) {
			// An empty map has no leaf by which it would be claimed.
			if len(desired)+len(live) == 0 && p.t != nil && p.t.Custom && len(p.owners) > 0 && w.hold(p, live) == notHeld {
				w.plan.Unclaimed = w.plan.Unclaimed || !p.ownedBy(byUs)
			}
			return w.object(desired, live, p)
		}
	case []any:
		if live, ok := live.([]any); ok && granularList(p.t) {
			if merged, changed := w.list(desired, live, p); changed {
				return merged, true
			}
			return nil, false
		}
	}
	return w.leaf(desired, live, p)
}

// leaf compares a value that is written whole.
func (w *walker) leaf(desired, live any, p place) (any, bool) {
	theirs := live != nil && !p.ownedBy(byUs) && (len(p.owners) > 0 || w.stranger && !w.isBookkeeping())
	if same(desired, live, p.t) {
		w.plan.Unclaimed = w.plan.Unclaimed || theirs && w.hold(p, live) == notHeld
		return nil, false
	}
	// We still own a zero that the server dropped. Had someone removed it, they would have ended our ownership.
	dropped := live == nil && isZero(desired) && builtIn(p.t)
	if dropped && p.ownedBy(byOurApplyOfOneValue) {
		return desired, true // no change, but it must be sent: beside other changes the server may keep it
	}
	// Without a type, a string outside spec may well be a ConfigMap's, in which every character counts.
	custom := !builtIn(p.t) && (p.t != nil || w.path[0].field == "spec")
	amounts := holdsAmounts(w.name(0)) || holdsAmounts(w.name(1))
	if theirs && custom && respelt(desired, live, p.t, amounts, !p.ownedBy(owner.isPerson)) {
		return nil, false
	}
	// The dry run may find that this is no change, and the field is git's all the same.
	w.plan.Unclaimed = w.plan.Unclaimed || theirs && (!w.ownsLastApplied || p.last == nil)
	change := w.describe(desired, live, p)
	change.Doubtful = dropped && w.ownsLastApplied && same(desired, p.last, nil)
	w.plan.Changes = append(w.plan.Changes, change)
	return desired, true
}

func (w *walker) object(desired, live map[string]any, p place) (map[string]any, bool) {
	out, shared, changes := draft{fields: live}, 0, len(w.plan.Changes)
	for name, value := range desired {
		current, ok := live[name]
		if ok {
			shared++
		}
		w.enter(step{field: name})
		if merged, changed := w.value(value, current, w.field(p, name)); changed {
			out.set(name, merged)
		}
		w.leave()
	}
	edited := len(w.plan.Changes) > changes
	for name, current := range live {
		if shared == len(live) {
			break
		}
		if _, ok := desired[name]; ok || current == nil {
			continue
		}
		w.enter(step{field: name})
		switch {
		case w.isBookkeeping():
			w.anchors++
		case edited && w.displaced(name, desired, live, p.t):
			w.remove(current, w.field(p, name))
			out.set(name, nil)
		default:
			if rest, changed := w.leftField(current, w.field(p, name), p); changed {
				out.set(name, rest)
			}
		}
		w.leave()
	}
	if len(w.plan.Changes) > changes && desired != nil && isHollow(desired, p.t) {
		w.plan.needsUpdate = true // apply would drop the map, or leave a null in its place
	}
	if out.changed && isPodSpec(p.t) {
		w.clearAccountAlias(desired, live, &out)
	}
	return out.fields, out.changed
}

// isHollow reports whether an apply of a map would own nothing in it.
func isHollow(fields map[string]any, t *schema.Type) bool {
	for name, value := range fields {
		inner, _ := value.(map[string]any)
		field := t.Field(name)
		if !isGranular(value, field) || granularList(field) != isZero(value) || !isHollow(inner, field) {
			return false
		}
	}
	return true
}

// isBookkeeping reports whether the walker is in a field that no manifest sets.
func (w *walker) isBookkeeping() bool {
	switch name := w.name(0); len(w.path) {
	case 1:
		return name == "status" || name == "apiVersion" || name == "kind"
	case 2:
		return w.name(1) == "metadata" && name != "labels" && name != "annotations" && name != "finalizers" &&
			name != "ownerReferences"
	case 3:
		return slices.Contains(serverAnnotations, name) && w.name(2) == "metadata"
	}
	return false
}

// list merges a keyed list or a set. Git's items come in git's order, and those of others keep their places.
func (w *walker) list(desired, live []any, p place) ([]any, bool) {
	list, wanted, present := enterList(p), indexOf(p.t, desired), indexOf(p.t, live)
	// Items that share a key cannot be told apart by managedFields or by apply, so git's replace the live ones whole.
	repeated := func(key itemKey) bool { return wanted.repeats(key.id) || present.repeats(key.id) }
	merged, changed, next, last, ordered := make([]any, 0, len(live)), false, 0, -1, true
	newPorts := newPortNames(p.t, desired, wanted, present)
	gone := map[string]bool{} // the repeated keys that have lost an item: a later one would only take its place
	// keepOthers goes through the live items that git lacks, up to end, or if that is negative up to one that git has.
	keepOthers := func(end int) {
		for ; next < len(live) && (end < 0 || next < end); next++ {
			item, key := live[next], present.keys[next]
			if wanted.find(key) >= 0 {
				if end < 0 {
					return
				}
				continue
			}
			w.enter(step{list: p.t, item: item, index: next, key: key})
			rest, edited := any(nil), true
			at := w.item(list, item, key)
			if wanted.has(key.id) || gone[key.id] || newPorts != nil && newPorts[portName(item)] {
				w.remove(item, at)
			} else {
				rest, edited = w.leftItem(item, at, p.t)
			}
			w.leave()
			if changed = changed || edited; !edited {
				merged = append(merged, item)
			} else if rest != nil {
				merged = append(merged, rest)
			} else if present.repeats(key.id) && w.hold(at, item) != notHeld {
				gone[key.id] = true
			}
		}
	}
	for i, item := range desired {
		key := wanted.keys[i]
		at := present.find(key)
		keepOthers(at)
		var current any
		if at >= 0 {
			current, ordered, last = live[at], ordered && at > last, at
			next = max(next, at+1)
		}
		w.enter(step{list: p.t, item: item, index: i, key: key})
		merge := w.value
		if repeated(key) || len(p.t.Keys) == 0 {
			merge = w.leaf
		}
		if value, edited := merge(item, current, w.item(list, item, key)); edited {
			current, changed = value, true
		}
		w.leave()
		merged = append(merged, current)
	}
	keepOthers(len(live))
	if !ordered {
		w.reorder(desired, live, wanted, present, p)
	}
	// Apply may stumble over repeats in the live list, and would leave a null where git has an empty one.
	repeats := slices.ContainsFunc(present.keys, func(key itemKey) bool { return key.nth > 0 })
	w.plan.needsUpdate = w.plan.needsUpdate || repeats || changed && desired != nil && len(desired) == 0
	return merged, changed || !ordered
}

// reorder records that the items which git and the cluster share are in another order.
func (w *walker) reorder(desired, live []any, wanted, present index, p place) {
	labels := func(items []any, own, other index) (shared []any) {
		for i, label := range p.t.ItemLabels(items) {
			if other.find(own.keys[i]) >= 0 && label != "" {
				shared = append(shared, label)
			} else if other.find(own.keys[i]) >= 0 {
				shared = append(shared, items[i])
			}
		}
		return shared
	}
	change := w.record(w.path, labels(desired, wanted, present), labels(live, present, wanted), p)
	change.order = &ordering{p.t, wanted}
	w.plan.Changes = append(w.plan.Changes, change)
}

// suspectAll leaves it to a dry run to find the fields that have left git, when our record is in another apiVersion.
func (w *walker) suspectAll(desired, live manifest.Object, root place) {
	w.plan.Unclaimed = true
	for name, current := range live {
		w.enter(step{field: name})
		if name != "metadata" && !w.isBookkeeping() {
			change := w.record(w.path, desired[name], current, w.field(root, name))
			change.Doubtful = true
			w.plan.Changes = append(w.plan.Changes, change)
		}
		w.leave()
	}
}
