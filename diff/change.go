package diff

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// A Change is one field in which git and the cluster differ. A Secret's values never enter it.
type Change struct {
	Path manifest.Path
	// Desired is nil for a field that goes, and Live for one that is new. For a new order they list the items' labels.
	Desired, Live any
	// Manager is the field manager that last wrote the live field, if any did.
	Manager string
	// Doubtful marks a change that most likely is none, and should count only if a dry run confirms it.
	Doubtful bool

	steps []step // to the value that is written whole, which Path may lead into
	order *ordering
}

// An ordering is the order that git gives to the items of a list.
type ordering struct {
	t      *schema.Type
	wanted index
}

// Reordered reports whether the change is in the order of a list's items.
func (c Change) Reordered() bool { return c.order != nil }

// String returns one short line, such as `spec.replicas: 2 in git, 5 in the cluster (set by kubectl-edit)`.
func (c Change) String() string {
	text := c.Path.String() + ": "
	switch {
	case c.order != nil:
		text += "in the order " + brief(c.Desired) + " in git, " + brief(c.Live) + " in the cluster"
	case c.Live == nil:
		text += brief(c.Desired) + " in git, not in the cluster"
	case c.Desired == nil:
		text += "not in git, " + brief(c.Live) + " in the cluster"
	default:
		text += brief(c.Desired) + " in git, " + brief(c.Live) + " in the cluster"
	}
	if c.Manager != "" && c.Manager != Manager {
		text += " (set by " + c.Manager + ")"
	}
	return text
}

// A step enters a map by field, or a list by an item's key.
type step struct {
	field string
	list  *schema.Type // nil for a field
	item  any
	index int
	key   itemKey
}

func compareSteps(a, b step) int {
	return cmp.Or(cmp.Compare(a.field, b.field), cmp.Compare(a.index, b.index), cmp.Compare(a.key.id, b.key.id),
		cmp.Compare(a.key.nth, b.key.nth))
}

func pathOf(steps []step) manifest.Path {
	path := make(manifest.Path, len(steps))
	for i, s := range steps {
		if path[i].Field = s.field; s.list == nil {
			continue
		}
		label := s.list.ItemLabel(s.item)
		if text, ok := s.item.(string); ok && len(text) < 100 && strconv.CanBackquote(text) {
			label = text
		}
		if label != "" && s.key.nth > 0 {
			label += "#" + strconv.Itoa(s.key.nth+1)
		}
		path[i] = manifest.Step{InList: true, Index: s.index, Label: label}
	}
	return path
}

func (w *walker) record(steps []step, desired, live any, p place) Change {
	c := Change{Path: pathOf(steps), Desired: desired, Live: live, Manager: p.manager(), steps: slices.Clone(steps)}
	for i := range c.steps {
		c.steps[i].item = nil
	}
	if w.secret {
		c.Desired, c.Live = maskAt(c.Path, desired, live), maskAt(c.Path, live, nil)
	}
	return c
}

// describe records a change in a value that is written whole. Its path leads on to a lone difference.
func (w *walker) describe(desired, live any, p place) Change {
	c, t := w.record(w.path, desired, live, p), p.t
	for depth := 0; !w.secret && depth < 32; depth++ {
		next, d, l, ok := onlyDifference(c.Desired, c.Live, t)
		if !ok {
			break
		}
		if c.Path, c.Desired, c.Live = append(c.Path, next), d, l; next.InList {
			t = t.Item()
		} else {
			t = t.Field(next.Field)
		}
	}
	return c
}

func onlyDifference(desired, live any, t *schema.Type) (at manifest.Step, d, l any, ok bool) {
	count := 0
	switch desired := desired.(type) {
	case map[string]any:
		live, isMap := live.(map[string]any)
		for name, value := range desired {
			if isMap && !same(value, live[name], t.Field(name)) {
				at, d, l, count = manifest.Step{Field: name}, value, live[name], count+1
			}
		}
		for name, value := range live {
			if _, set := desired[name]; !set && !isDefault(t, name, value) {
				at, d, l, count = manifest.Step{Field: name}, nil, value, count+1
			}
		}
	case []any:
		live, _ := live.([]any)
		for i, item := range desired {
			if len(live) == len(desired) && !same(item, live[i], t.Item()) {
				at = manifest.Step{InList: true, Index: i, Label: t.ItemLabel(item)}
				d, l, count = item, live[i], count+1
			}
		}
	}
	return at, d, l, count == 1
}

func brief(value any) string { return phrase.Cut(string(appendJSON(nil, value)), 63) }
