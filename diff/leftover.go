package diff

import (
	"slices"

	"github.com/plumbcd/plumb/schema"
)

// This file decides about the live fields that git does not set. Those that it set before go. Those of others stay,
// unless they stand in the way of what git sets now.

// assigned names the fields that the cluster fills in, and that cannot be had again once they are cleared.
var assigned = []string{
	"volumeName", "storageClassName", "claimRef", "clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort",
	"nodeName", "caBundle", "finalizers", "ownerReferences",
}

// remove records that a live value goes.
func (w *walker) remove(live any, p place) {
	w.plan.Changes = append(w.plan.Changes, w.record(w.path, nil, live, p))
	if len(p.owners) != 1 || !byOurApply(p.owners[0]) {
		w.plan.needsUpdate = true // apply removes only what it alone owns
	}
}

// leftField decides about a field of the map at parent.
func (w *walker) leftField(live any, p, parent place) (any, bool) {
	name := w.name(0)
	declared := parent.t != nil && parent.t.Fields[name] != nil
	hold := w.hold(p, live)
	// An update of ours may have got this field as a default. Only the server can tell.
	doubtful := hold == byUpdate && declared && builtIn(parent.t) && !freeMap(p.t) && !granularList(p.t)
	switch {
	case hold == notHeld:
	case isDefault(parent.t, name, live):
		return nil, false
	case hold == byUpdate && declared && slices.Contains(assigned, name), doubtful && w.SkipDoubtful:
		w.anchors++
		return nil, false
	default:
		before := len(w.plan.Changes)
		rest, changed := w.release(nil, live, p)
		for i := before; doubtful && i < len(w.plan.Changes); i++ {
			w.plan.Changes[i].Doubtful = true
		}
		return rest, changed
	}
	// The server gives a StatefulSet its default rollingUpdate only together with the default type.
	if name == "type" && live == "RollingUpdate" && builtIn(parent.t) && !w.SkipDoubtful &&
		w.hold(w.field(parent, "rollingUpdate"), nil) == byUpdate {
		return nil, true
	}
	if len(p.owners) == 0 && declared && w.Yield == nil {
		return nil, false // a default, or a webhook's
	}
	maybeDefault := declared && builtIn(parent.t) && !freeMap(p.t) && !granularList(p.t)
	rest, changed := w.foreign(live, p, maybeDefault, declared && slices.Contains(assigned, name))
	// Whoever made a struct also owns the defaults in it, which are no reason to keep it.
	chosen := p.ownedBy(func(o owner) bool {
		made := parent.ownedBy(func(maker owner) bool { return maker.entry == o.entry && maker.whole() })
		defaulted := made && (maybeDefault && o.writesWhole() || isDefault(parent.t, name, live))
		return !o.ours && !defaulted
	})
	hollow := granularList(p.t) && isZero(live) // git may have emptied it, which leaves no record
	if stays := !changed || rest != nil; stays && !hollow && (!declared || chosen) {
		w.anchors++
	}
	return rest, changed
}

// leftItem decides about an item of a list. One that git set goes whole, with whatever others have put into it,
// unless git only ever added to an item that another manager keeps up.
func (w *walker) leftItem(live any, p place, list *schema.Type) (any, bool) {
	if w.hold(p, live) == notHeld {
		rest, changed := w.foreign(live, p, false, false)
		if !changed || rest != nil {
			w.anchors++
		}
		return rest, changed
	}
	fields, isMap := live.(map[string]any)
	if !isMap || !granularMap(p.t) || !p.ownedBy(byOthers) {
		w.remove(live, p)
		return nil, true
	}
	keys := map[string]any{}
	for _, key := range list.Keys {
		keys[key] = fields[key]
	}
	image := w.field(p, "image")
	switch {
	case w.hold(image, fields["image"]) == notHeld &&
		p.ownedBy(func(o owner) bool { return !o.ours && o.whole() && o.node["f:image"] != nil }):
		w.anchors++
		return w.object(keys, fields, p)
	case p.ownedBy(func(o owner) bool { return !o.ours && o.applied && o.whole() }):
		return w.release(keys, live, p)
	}
	w.remove(live, p)
	return nil, true
}

// release takes what is ours out of a value that has left git. If nothing of others is in it, all of it goes.
func (w *walker) release(keys map[string]any, live any, p place) (any, bool) {
	anchors, changes, added := w.anchors, len(w.plan.Changes), len(w.plan.Added)
	rest, changed := w.descend(keys, live, p)
	if w.anchors == anchors || changed && w.yields() {
		w.plan.Changes, w.plan.Added = w.plan.Changes[:changes], w.plan.Added[:added]
		w.remove(live, p)
		return nil, true
	}
	w.plan.needsUpdate = w.plan.needsUpdate || changed // apply would also drop the parts that nobody owns
	return rest, changed
}

// descend walks the parts of a live value as if git set none of them but keys.
func (w *walker) descend(keys map[string]any, live any, p place) (any, bool) {
	switch live := live.(type) {
	case map[string]any:
		if granularMap(p.t) {
			return w.object(keys, live, p)
		}
	case []any:
		if granularList(p.t) {
			return w.list(nil, live, p)
		}
	}
	return nil, false
}

func (w *walker) yields() bool {
	return w.Yield != nil && w.path[0].field != "metadata" && w.Yield(pathOf(w.path))
}

// foreign decides about a value that git never set.
func (w *walker) foreign(live any, p place, maybeDefault, keep bool) (any, bool) {
	if !keep && w.yields() {
		w.remove(live, p)
		return nil, true
	}
	if !p.ownedBy(byOthers) {
		return nil, false
	}
	// The members of a collection are judged one by one. Without a type, it is known only by where it is.
	collection := isGranular(live, p.t) &&
		(granularList(p.t) || freeMap(p.t) || len(w.path) == 1 || len(w.path) == 2 && w.name(1) == "metadata")
	byHand := !collection && p.ownedBy(func(o owner) bool {
		return o.isPerson() && o.whole() && (!maybeDefault || !o.writesWhole() || p.last != nil)
	})
	switch {
	case byHand && w.RemoveAdded && !keep:
		w.remove(live, p)
		return nil, true
	case byHand:
		w.plan.Added = append(w.plan.Added, w.record(w.path, nil, live, p))
	}
	switch {
	case keep:
		return nil, false
	case w.Replace && !collection:
		w.plan.Drops, w.plan.needsUpdate = true, true
		return nil, true
	case byHand:
		return nil, false
	}
	return w.descend(nil, live, p)
}
