package schema

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plumbcd/plumb/manifest"
)

// maxFaults bounds the faults of one object that are put into words, which costs far more than finding them.
const maxFaults = 1000

// Check returns the faults for which the API server would refuse a manifest, in the order of their lines. Each one's
// Err is a [Cause]. It passes over status and nulls, which are never sent, and accepts everything if t is nil.
func Check(m manifest.Manifest, t *Type) []*manifest.Error { return check(m, t, false) }

// CheckWhole is Check for an object that nothing will complete. It also reports the fields that a CRD requires, which
// Check does not because a webhook or another manager may set them.
func CheckWhole(m manifest.Manifest, t *Type) []*manifest.Error { return check(m, t, true) }

func check(m manifest.Manifest, t *Type, whole bool) []*manifest.Error {
	c := checker{m: m, root: t, whole: whole, stack: make([]frame, 0, 12)}
	c.value(map[string]any(m.Object), t)
	slices.SortFunc(c.found, func(a, b found) int { return slices.CompareFunc(a.path, b.path, compareSteps) })
	var faults []*manifest.Error
	for _, f := range c.found[:min(len(c.found), maxFaults)] {
		faults = append(faults, m.Fault(f.path, f.explain(f.path)))
	}
	slices.SortStableFunc(faults, func(a, b *manifest.Error) int { return a.Line - b.Line })
	if more := len(c.found) - maxFaults; more > 0 {
		faults = append(faults, m.Fault(nil, &ValueError{Finding{Problem: fmt.Sprintf("%d more faults", more)}}))
	}
	return faults
}

func compareSteps(a, b manifest.Step) int {
	return cmp.Or(a.Index-b.Index, cmp.Compare(a.Field, b.Field))
}

// A checker walks an object. It builds a path only when it finds a fault.
type checker struct {
	m     manifest.Manifest
	root  *Type
	whole bool
	stack []frame
	found []found
}

// A frame is a map or list that the walk is in.
type frame struct {
	manifest.Step
	list   *Type
	items  []any
	labels []string
}

type found struct {
	path    manifest.Path
	explain func(manifest.Path) Cause
}

func (c *checker) report(explain func(manifest.Path) Cause, below ...manifest.Step) {
	path := make(manifest.Path, len(c.stack), len(c.stack)+len(below))
	for i := range c.stack {
		f := &c.stack[i]
		if path[i] = f.Step; f.InList {
			if f.labels == nil {
				f.labels = f.list.ItemLabels(f.items)
			}
			path[i].Label = f.labels[f.Index]
		}
	}
	c.found = append(c.found, found{append(path, below...), explain})
}

func (c *checker) value(value any, t *Type) {
	if value == nil || t == nil || t.Name == rawExtensionName {
		return
	}
	if !t.Kind.accepts(value) {
		c.report(func(path manifest.Path) Cause { return wrongType(c.m, path, value, t) })
		return
	}
	switch value := value.(type) {
	case map[string]any:
		if t.Kind == Object {
			c.object(value, t)
		}
	case []any:
		if t.Kind == List {
			c.list(value, t)
		}
	default:
		if want, suggestion := t.refuses(value); want != "" {
			c.report(func(path manifest.Path) Cause { return badValue(c.m, path, value, t, want, suggestion) })
		}
	}
}

func (c *checker) object(fields map[string]any, t *Type) {
	depth := len(c.stack)
	if c.whole && t.Custom {
		for _, name := range t.Required {
			field := t.Field(name)
			if field != nil && field.Default == nil && !field.Nullable && fields[name] == nil &&
				!isStatus(depth, name) && !c.inKeyedItem(name) {
				c.missing(name, "the CRD requires it")
			}
		}
	}
	c.stack = append(c.stack, frame{})
	for name, value := range fields {
		c.stack[depth].Field = name
		switch field := t.Field(name); {
		case isStatus(depth, name):
		case field != nil:
			c.value(value, field)
		case !t.Open && value != nil:
			c.report(func(path manifest.Path) Cause { return unknownField(c.m.Object, c.root, path, value) })
		}
	}
	c.stack = c.stack[:depth]
}

func isStatus(depth int, field string) bool { return depth == 0 && field == "status" }

// inKeyedItem reports whether the walk is at an item of a list that has a key of this name.
func (c *checker) inKeyedItem(name string) bool {
	last := len(c.stack) - 1
	return last >= 0 && c.stack[last].InList && slices.Contains(c.stack[last].list.Keys, name)
}

func (c *checker) list(items []any, t *Type) {
	depth := len(c.stack)
	c.stack = append(c.stack, frame{Step: manifest.Step{InList: true}, list: t, items: items})
	for i, item := range items {
		c.stack[depth].Index = i
		if fields, isMap := item.(map[string]any); isMap {
			for _, key := range t.Keys {
				if fields[key] == nil && t.Elem.needs(key) {
					c.missing(key, "each item of this list needs one")
				}
			}
		}
		c.value(item, t.Elem)
	}
	c.stack = c.stack[:depth]
}

// needs reports whether an item fails without a key. A built-in type gives Go's zero value as each field's default.
func (t *Type) needs(key string) bool {
	field := t.Field(key)
	return field != nil && slices.Contains(t.Required, key) &&
		(field.Default == nil || !t.Custom && (field.Default == "" || field.Default == int64(0)))
}

func (c *checker) missing(name, why string) {
	cause := &MissingFieldError{Finding{"is missing", why}}
	c.report(func(manifest.Path) Cause { return cause }, manifest.Step{Field: name})
}

// DropUnknown removes from o, in place, every field that t does not declare, as the server does when it does not
// validate. Server-side apply would refuse them even then.
func DropUnknown(o manifest.Object, t *Type) { dropUnknown(map[string]any(o), t) }

func dropUnknown(value any, t *Type) {
	if t == nil {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			if field := t.Field(name); field != nil {
				dropUnknown(child, field)
			} else if t.Kind == Object && !t.Open {
				delete(value, name)
			}
		}
	case []any:
		for _, item := range value {
			dropUnknown(item, t.Item())
		}
	}
}
