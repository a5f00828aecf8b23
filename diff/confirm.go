package diff

import (
	"slices"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// Confirm takes the result of the plan's write or of its dry run, and says for each change whether it is real: whether
// the result differs from the live object there. Whatever else a webhook did to the result is of no account.
func (p *Plan) Confirm(result manifest.Object) []bool {
	confirmed, f := make([]bool, len(p.Changes)), finder{}
	for i, c := range p.Changes {
		before, after := f.find(p.live, c.steps), f.find(result, c.steps)
		if c.order == nil {
			confirmed[i] = !same(after, before, nil)
			continue
		}
		listA, _ := before.([]any)
		listB, _ := after.([]any)
		a, b := f.index(c.order.t, listA), f.index(c.order.t, listB)
		confirmed[i] = !slices.Equal(c.order.among(a, b), c.order.among(b, a))
	}
	return confirmed
}

// among returns the keys of those items of x that git and other have too.
func (o *ordering) among(x, other index) []itemKey {
	return slices.DeleteFunc(slices.Clone(x.keys), func(key itemKey) bool {
		return o.wanted.find(key) < 0 || other.find(key) < 0
	})
}

// A finder follows steps. It indexes each list once, however many changes lie in it.
type finder map[*any]index

func (f finder) index(t *schema.Type, items []any) index {
	if len(items) == 0 {
		return index{}
	}
	x, ok := f[&items[0]]
	if !ok || len(x.keys) != len(items) {
		x = indexOf(t, items)
		f[&items[0]] = x
	}
	return x
}

func (f finder) find(o manifest.Object, steps []step) any {
	var value any = map[string]any(o)
	for _, s := range steps {
		fields, _ := value.(map[string]any)
		items, _ := value.([]any)
		if value = fields[s.field]; s.list != nil {
			value = f.index(s.list, items).pick(items, s.key)
		}
	}
	return value
}

// Key is equal for two plans exactly when they would send the same write to the same object, and so get the same
// answer. Like a Fingerprint, it holds only within one process.
func (p *Plan) Key() [16]byte {
	sum := hashFingerprint(p.live).then(hashValue(map[string]any(p.desired))).then(hashValue(p.Drops))
	for _, c := range p.Changes {
		sum = sum.then(hashString(c.Path.String()))
	}
	return sum.bytes()
}

// Locate turns the name that the server gives to a field of the plan's result, such as spec.containers[1].image, into
// its path in the desired object. The server counts the items that others have added too.
func (p *Plan) Locate(field string) manifest.Path {
	var (
		path            manifest.Path
		merged, desired any = map[string]any(p.merged), map[string]any(p.desired)
	)
	t := p.t
	for rest := strings.TrimPrefix(field, "."); rest != ""; {
		var name string
		if inner, after, closed := strings.Cut(rest[1:], "]"); rest[0] == '[' && closed {
			name, rest = inner, strings.TrimPrefix(after, ".")
		} else if end := strings.IndexAny(rest[1:], ".["); end >= 0 {
			name, rest = rest[:end+1], strings.TrimPrefix(rest[end+1:], ".")
		} else {
			name, rest = rest, ""
		}
		items, _ := merged.([]any)
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(items) {
			wanted, _ := desired.([]any)
			key, x := indexOf(t, items).keys[i], indexOf(t, wanted)
			at := x.find(key)
			if at < 0 {
				at = len(wanted) + i // git has no such item, and so no line for it
			}
			path, merged, desired, t = path.Item(at, t.ItemLabels(items)[i]), items[i], x.pick(wanted, key), t.Item()
			continue
		}
		a, _ := merged.(map[string]any)
		b, _ := desired.(map[string]any)
		path, merged, desired, t = path.Field(name), a[name], b[name], t.Field(name)
	}
	return path
}

// Preview returns a copy of the live object with some of the plan's changes made, and no others.
func (p *Plan) Preview(changes []Change) manifest.Object {
	var root previewed
	for _, c := range changes {
		node := &root
		for _, s := range c.steps {
			node = node.child(step{field: s.field, key: s.key}, s.list)
		}
		node.changed = node.changed || c.order == nil
	}
	if len(changes) == 0 {
		return p.live.Clone()
	}
	out, _ := root.blend(map[string]any(p.merged), map[string]any(p.live)).(map[string]any)
	return manifest.Object(out).Clone()
}

// previewed is a tree of the places at which a preview takes the merged value.
type previewed struct {
	changed  bool
	list     *schema.Type
	children map[step]*previewed
}

func (n *previewed) child(s step, list *schema.Type) *previewed {
	if n.list = list; n.children == nil {
		n.children = map[step]*previewed{}
	}
	if n.children[s] == nil {
		n.children[s] = &previewed{}
	}
	return n.children[s]
}

func (n *previewed) blend(merged, live any) any {
	switch {
	case n == nil:
		return live
	case n.changed, len(n.children) == 0:
		return merged
	case n.list == nil:
		from, _ := merged.(map[string]any)
		out := draft{}
		out.fields, _ = live.(map[string]any)
		for s, child := range n.children {
			out.set(s.field, child.blend(from[s.field], out.fields[s.field]))
		}
		return out.fields
	}
	from, _ := merged.([]any)
	items, _ := live.([]any)
	out, present := []any{}, indexOf(n.list, items)
	for i, key := range indexOf(n.list, from).keys {
		if item := n.children[step{key: key}].blend(from[i], present.pick(items, key)); item != nil {
			out = append(out, item)
		}
	}
	return out
}
