package diff

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// Sparing says which fields a write is to leave as they are.
type Sparing struct {
	Type   *schema.Type
	Ignore *Ignore
	// Scaled spares spec.replicas, and whichever field was set through the scale subresource.
	Scaled bool
	// Anew is for an object that will be created in place of the live one, and so must carry every value itself.
	Anew bool
	// Sweeping is for a write that removes what others own, and so must carry their spared values too.
	Sweeping bool
}

// Spare returns a prepared object changed so that writing it leaves some fields of live as they are. Comparing it
// finds no difference in them. A spared field is left out where others own it, and otherwise takes its live value.
// Then borrowed is true, and the write is right only as long as live is current.
//
// An error names a jq expression that ran out of time. The other rules still hold.
func Spare(desired, live manifest.Object, s Sparing) (spared manifest.Object, borrowed bool, err error) {
	if s.Ignore == nil && !s.Scaled {
		return desired, false, nil
	}
	inLive, err := s.Ignore.mark(live)
	inDesired, errDesired := s.Ignore.mark(desired)
	if s.Scaled {
		inLive.add([]string{"spec", "replicas"})
	}
	k := sparer{Sparing: s}
	spared, _ = k.object(desired, live, spot{place: k.read(live, s.Type), desired: inDesired, live: inLive})
	for _, path := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
		if identity := desired.Get(path...); identity != nil && spared.Get(path...) == nil {
			spared = with(spared, identity, path...)
		}
	}
	return spared, k.borrowed, cmp.Or(err, errDesired)
}

// A sparer's methods return the spared value, and whether it is new. A value of nil is one that is left out.
type sparer struct {
	Sparing
	ledger
	borrowed bool
}

// A spot is a place with the marks that rules have put at or under it.
type spot struct {
	place
	desired, live *marks
	inAtomic      bool // inside a value that is written whole
}

func (s spot) marked() bool { return s.desired.covers() || s.live.covers() }

func (k *sparer) isTrusted(o owner) bool {
	return k.Scaled && o.scaled || k.Ignore != nil && slices.Contains(k.Ignore.managers, o.manager)
}

func (k *sparer) value(desired, live any, s spot) (any, bool) {
	trusted := s.ownedBy(k.isTrusted)
	if s.desired == nil && s.live == nil && !trusted {
		return desired, false
	}
	carried := s.inAtomic || k.hold(s.place, live) != notHeld || k.Anew && desired != nil ||
		k.Sweeping && len(s.owners) > 0
	if desired == nil && (live == nil || !carried) {
		return nil, false
	}
	wantedMap, wantsMap := desired.(map[string]any)
	liveMap, hasMap := live.(map[string]any)
	wantedList, wantsList := desired.([]any)
	liveList, hasList := live.([]any)
	isMap := (wantsMap || desired == nil) && (hasMap || live == nil)
	isList := (wantsList || desired == nil) && hasList
	granular := !s.inAtomic && (isMap && granularMap(s.t) || isList && granularList(s.t))
	switch {
	case (s.marked() || trusted) && !granular, s.marked() && live == nil:
		if live == nil || !carried {
			return nil, true
		}
		k.borrowed = true
		return live, true
	case isMap:
		s.inAtomic = !granular
		fields, changed := k.object(wantedMap, liveMap, s)
		if changed && (len(fields) > 0 || desired != nil && live != nil) {
			return fields, true
		} else if changed {
			return nil, true
		}
	case isList:
		s.inAtomic = !granular
		if items, changed := k.list(wantedList, liveList, s); changed {
			return items, true
		}
	}
	return desired, false
}

func (k *sparer) object(desired, live map[string]any, s spot) (map[string]any, bool) {
	out := draft{fields: desired}
	visit := func(name string) {
		child := spot{k.field(s.place, name), s.desired.child(name), s.live.child(name), s.inAtomic}
		if value, changed := k.value(desired[name], live[name], child); changed {
			out.set(name, value)
		}
	}
	for name := range desired {
		visit(name)
	}
	for name := range live {
		if _, ok := desired[name]; !ok && name != lastApplied {
			visit(name)
		}
	}
	return out.fields, out.changed
}

// list spares whole items as the cluster has them, in their live places, and goes into the items that both sides have.
func (k *sparer) list(desired, live []any, s spot) ([]any, bool) {
	list := enterList(s.place)
	var own, others []any // the items that are not marked whole
	var ownAt, othersAt []int
	markedIn := func(m *marks, i int) bool { return s.marked() || m.child(strconv.Itoa(i)).covers() }
	wanted, present := indexOf(s.t, desired), indexOf(s.t, live)
	// An item with a key is marked on both sides if it is on one. Others have nothing to be matched by.
	marked := func(key itemKey, here *marks, i int, there *marks, x index) bool {
		j := x.find(key)
		return markedIn(here, i) || key.id != "" && j >= 0 && markedIn(there, j)
	}
	for i, item := range desired {
		if !marked(wanted.keys[i], s.desired, i, s.live, present) {
			own, ownAt = append(own, item), append(ownAt, i)
		}
	}
	spared := make([]any, len(live))
	for i, item := range live {
		key := present.keys[i]
		if !marked(key, s.live, i, s.desired, wanted) {
			others, othersAt = append(others, item), append(othersAt, i)
			continue
		}
		whole := s.inAtomic || present.repeats(key.id) || len(s.t.Keys) == 0
		at := spot{place: k.item(list, item, key), live: &marks{all: true}}
		if at.inAtomic = s.inAtomic; whole && k.hold(at.place, item) != notHeld {
			at.inAtomic = true
		}
		if value, changed := k.value(wanted.pick(desired, key), item, at); changed && value != nil {
			spared[i] = withKeys(value, item, s)
		}
	}
	changed := len(own) < len(desired)
	ownIndex, othersIndex := indexOf(s.t, own), indexOf(s.t, others)
	out, next := make([]any, 0, len(desired)), 0
	emitSpared := func(end int) {
		for ; next < end; next++ {
			if spared[next] != nil {
				out, changed = append(out, spared[next]), true
			}
		}
	}
	for i, item := range own {
		key := ownIndex.keys[i]
		if j := othersIndex.find(key); j >= 0 {
			emitSpared(othersAt[j])
			at := spot{
				place:    k.item(list, item, key),
				desired:  s.desired.child(strconv.Itoa(ownAt[i])),
				live:     s.live.child(strconv.Itoa(othersAt[j])),
				inAtomic: s.inAtomic || ownIndex.repeats(key.id) || othersIndex.repeats(key.id),
			}
			if value, edited := k.value(item, others[j], at); edited && value != nil {
				item, changed = withKeys(value, item, s), true
			}
		}
		out = append(out, item)
	}
	emitSpared(len(live))
	return out, changed
}

// withKeys gives an item back the keys that sparing took from it.
func withKeys(item, original any, list spot) any {
	fields, isMap := item.(map[string]any)
	keys, _ := original.(map[string]any)
	if !isMap || list.inAtomic {
		return item
	}
	out := draft{fields: fields}
	for _, key := range list.t.Keys {
		out.set(key, keys[key])
	}
	return out.fields
}
