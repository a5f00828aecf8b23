// Package diff says what a sync would change in a live object. It is pure: it has no client and no clock, it never
// changes its arguments, and any two objects give an answer, with or without a schema.
//
// [Prepare] cleans a manifest, and [Compare] walks it together with the live object. A [Plan] without changes proves
// that the two are in sync. A plan with changes may still be wrong, since only the server knows its defaults and
// webhooks: [Plan.Confirm] settles it with the result of a dry run. Package apply does all three.
package diff

import (
	"maps"
	"slices"

	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// Manager is the field manager whose fields count as set by git. It is Argo CD's, so either can follow the other.
const Manager = "argocd-controller"

// Options say how to compare. The zero value compares without a schema.
type Options struct {
	Type *schema.Type
	// Replace drops what other managers have added from the plan's update. That alone is no change.
	Replace bool
	// RemoveAdded makes each field that a person added a change, which removes it.
	RemoveAdded bool
	// SkipDoubtful leaves alone the fields that would give doubtful changes.
	SkipDoubtful bool
	// Yield, if set, is asked about each live field that git does not set and that would stay. True removes it.
	Yield func(manifest.Path) bool
}

// A Plan is what a sync would do to one object, as far as that can be known without the server.
type Plan struct {
	// Changes are the differences in fields that git sets or set before, in the order of their paths.
	Changes []Change
	// Added are the fields that a person added and git never set. They stay.
	Added []Change
	// Unclaimed is set if git sets a field that only others own. Until a write records that, the field would stay
	// when it leaves git.
	Unclaimed bool
	// Drops is set if Replace removes something.
	Drops bool

	desired, live, merged manifest.Object
	t                     *schema.Type
	needsUpdate           bool
	ownsLastApplied       bool
}

// Compare plans the sync of a prepared object to the live one, which must be in the same apiVersion.
// The plan shares memory with both.
func Compare(desired, live manifest.Object, opts Options) *Plan {
	plan := &Plan{desired: desired, live: live, t: opts.Type}
	w := walker{Options: opts, plan: plan, secret: isSecret(desired) || isSecret(live), path: make([]step, 0, 12)}
	root := w.read(live, opts.Type)
	plan.ownsLastApplied = w.ownsLastApplied
	plan.merged, _ = w.object(desired, live, root)
	if w.otherVersion && len(plan.Changes) == 0 {
		w.suspectAll(desired, live, root)
	}
	for _, changes := range [][]Change{plan.Changes, plan.Added} {
		slices.SortFunc(changes, func(a, b Change) int { return slices.CompareFunc(a.steps, b.steps, compareSteps) })
	}
	return plan
}

// NeedsUpdate reports whether server-side apply cannot carry out the plan, so that Update must be sent instead.
func (p *Plan) NeedsUpdate() bool {
	return p.needsUpdate || p.ownsLastApplied || !Applicable(p.desired, p.t)
}

// Update returns the live object with the plan carried out. Its managedFields record what git sets as an apply
// would, in place of Manager's older entries. Its last-applied annotation goes too, unless the object needs one: see
// Recorded. The entries of others stay if served reports that the cluster still has their apiVersion.
func (p *Plan) Update(served func(apiVersion string) bool) manifest.Object {
	entries, latest := []any{}, ""
	for _, e := range p.live.Maps("metadata", "managedFields") {
		latest = max(latest, e.String("time"))
		version := e.String("apiVersion")
		if !isOurs(e) && (version == p.live.APIVersion() || served(version)) {
			entries = append(entries, map[string]any(e))
		}
	}
	ours := map[string]any{
		"manager": Manager, "operation": "Apply", "apiVersion": p.live.APIVersion(),
		"fieldsType": "FieldsV1", "fieldsV1": objectFields(p.desired, p.t),
	}
	if latest != "" {
		ours["time"] = latest
	}
	out := with(p.merged, append(entries, ours), "metadata", "managedFields")
	if p.ownsLastApplied {
		out = with(out, nil, "metadata", "annotations", lastApplied)
	}
	if !Applicable(p.desired, p.t) || len(p.live.List("metadata", "managedFields")) == 0 {
		return withRecord(out, p.desired)
	}
	return out
}

// Recorded returns a prepared object with a last-applied annotation, for creating one that is not Applicable. Without
// apply, managedFields mixes what git set with the server's defaults, and some servers keep none for such an object.
func Recorded(o manifest.Object) manifest.Object { return withRecord(o, o) }

func withRecord(o, desired manifest.Object) manifest.Object {
	const limit = 128 << 10 // half of what an object's annotations may hold
	if isSecret(desired) {
		desired = Redact(desired)
	}
	if record := appendJSON(nil, map[string]any(desired)); len(record) <= limit {
		return with(o, string(record), "metadata", "annotations", lastApplied)
	}
	return o
}

// Applicable reports whether server-side apply accepts an object's lists: each item has its keys, and none repeats.
func Applicable(o manifest.Object, t *schema.Type) bool { return applicable(map[string]any(o), t) }

func applicable(value any, t *schema.Type) bool {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			if t != nil && !t.Atomic && !applicable(child, t.Field(name)) {
				return false
			}
		}
	case []any:
		if !granularList(t) {
			return true
		}
		for i, key := range indexOf(t, value).keys {
			_, complete := t.ItemKey(value[i])
			if key.nth > 0 || len(t.Keys) > 0 && !complete || !applicable(value[i], t.Elem) {
				return false
			}
		}
	}
	return true
}

// A draft is a map that is copied when it is first changed.
type draft struct {
	fields  map[string]any
	changed bool
}

// set stores a value, or removes the field if the value is nil.
func (d *draft) set(name string, value any) {
	if !d.changed {
		copied := make(map[string]any, len(d.fields)+1)
		maps.Copy(copied, d.fields)
		d.fields, d.changed = copied, true
	}
	if value == nil {
		delete(d.fields, name)
	} else {
		d.fields[name] = value
	}
}

// with returns o with a value under a chain of keys, or without it if it is nil. It copies only the maps on the way.
func with(o manifest.Object, value any, keys ...string) manifest.Object {
	if len(keys) > 1 {
		value = map[string]any(with(o.Map(keys[0]), value, keys[1:]...))
	}
	out := draft{fields: o}
	out.set(keys[0], value)
	return out.fields
}
