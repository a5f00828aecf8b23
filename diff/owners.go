package diff

import (
	"slices"
	"strings"

	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// An entry is one item of managedFields.
type entry struct {
	manager, time string
	ours          bool
	applied       bool // by server-side apply. Other writes also own the defaults that they set off.
	scaled        bool // through the scale subresource
}

// inherited stands for an apply of ours that set a field without owning it, so that only an update can remove it.
var inherited = &entry{manager: Manager, ours: true}

// isOurs also knows the name under which older releases of Argo CD applied. Only an entry that has the last-applied
// annotation is such an apply: the same name writes an Application's operation and status.
func isOurs(e manifest.Object) bool {
	manager := e.String("manager")
	if manager == "argocd-application-controller" {
		return e.Get("fieldsV1", "f:metadata", "f:annotations", "f:"+lastApplied) != nil
	}
	return manager == Manager && e.String("subresource") == ""
}

// isPerson reports whether the manager is a tool that people use by hand. A restart by kubectl rollout is left out,
// since taking its mark away would restart the Pods again.
func (e *entry) isPerson() bool {
	switch e.manager {
	case "kubectl-rollout":
		return false
	case "kubectl", "oc", "k9s", "dashboard", "headlamp", "Mozilla", "node-fetch":
		return true
	}
	return strings.HasPrefix(e.manager, "kubectl-")
}

// writesWhole reports whether the manager is a tool that makes objects without apply, and so owns their defaults.
func (e *entry) writesWhole() bool {
	switch e.manager {
	case "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "helm", "before-first-apply":
		return !e.applied
	}
	return false
}

// An owner is an entry that owns something at or under a place, with its node there.
type owner struct {
	*entry
	node map[string]any
}

// whole reports whether the owner has the value itself, and not only something in it.
func (o owner) whole() bool { return len(o.node) == 0 || o.node["."] != nil }

// A place is what is known about one position in an object, other than its desired and live values.
type place struct {
	t      *schema.Type
	owners []owner
	last   any // the value in the last-applied annotation
}

func (p place) ownedBy(test func(owner) bool) bool { return slices.ContainsFunc(p.owners, test) }

func byUs(o owner) bool       { return o.ours }
func byOthers(o owner) bool   { return !o.ours }
func byOurApply(o owner) bool { return o.ours && o.applied }

func byOurApplyOfOneValue(o owner) bool { return byOurApply(o) && len(o.node) == 0 }

// manager returns who wrote the live value last. Another manager goes before ours, whose entry may only be sharing it.
func (p place) manager() string {
	var last *entry
	for _, o := range p.owners {
		if last == nil || last.ours && !o.ours || last.ours == o.ours && o.time >= last.time {
			last = o.entry
		}
	}
	if last == nil {
		return ""
	}
	return last.manager
}

// A ledger follows a live object's record of who set what.
type ledger struct {
	ownsLastApplied bool // the annotation is Argo CD's, and not that of a person's kubectl
	otherVersion    bool // our apply was in another apiVersion, whose fields may have other names
	stranger        bool // it has owners, and no record of ours
	spare           []owner
}

// read returns the place at the root of an object.
func (g *ledger) read(live manifest.Object, t *schema.Type) place {
	root, list := place{t: t}, live.Maps("metadata", "managedFields")
	entries := make([]entry, len(list))
	for i, e := range list {
		if subresource := e.String("subresource"); subresource != "status" {
			entries[i] = entry{
				manager: e.String("manager"), time: e.String("time"), ours: isOurs(e),
				applied: e.String("operation") == "Apply", scaled: subresource == "scale",
			}
			o := owner{&entries[i], e.Map("fieldsV1")}
			g.otherVersion = g.otherVersion || byOurApply(o) && e.String("apiVersion") != live.APIVersion()
			root.owners = append(root.owners, o)
			// An apply of stringData owns keys that are never stored, and not those of data that they become.
			if keys := o.node["f:stringData"]; keys != nil && byOurApply(o) {
				root.owners = append(root.owners, owner{inherited, map[string]any{"f:data": keys}})
			}
		}
	}
	if text := live.Annotation(lastApplied); text != "" {
		if last, err := manifest.FromJSON([]byte(text)); err == nil && last != nil {
			annotation := g.field(g.field(g.field(root, "metadata"), "annotations"), lastApplied)
			g.ownsLastApplied = annotation.ownedBy(byUs) || len(annotation.owners) == 0
			root.last = map[string]any(Prepare(last, t))
		}
	}
	g.stranger = len(root.owners) > 0 && !root.ownedBy(byUs) && !g.ownsLastApplied
	return root
}

func (g *ledger) field(p place, name string) place {
	last, _ := p.last.(map[string]any)
	return place{t: p.t.Field(name), owners: g.narrow(p.owners, "f:"+name), last: last[name]}
}

// narrow returns the owners of one member. They are cut from a shared block, since a walk needs hundreds of such lists.
func (g *ledger) narrow(owners []owner, member string) []owner {
	if cap(g.spare) < len(owners) {
		g.spare = make([]owner, 0, max(128, len(owners)))
	}
	found := g.spare
	for _, o := range owners {
		if node, ok := o.node[member].(map[string]any); ok {
			found = append(found, owner{o.entry, node})
		}
	}
	g.spare = found[len(found):]
	return found
}

// A listPlace is the place of a list, made ready for finding its items.
type listPlace struct {
	place
	lastItems []any
	lastIndex index
}

func enterList(p place) listPlace {
	for i, o := range p.owners {
		p.owners[i].node = unescaped(o.node)
	}
	items, _ := p.last.([]any)
	return listPlace{place: p, lastItems: items, lastIndex: indexOf(p.t, items)}
}

func (g *ledger) item(list listPlace, item any, key itemKey) place {
	p := place{t: list.t.Item(), last: list.lastIndex.pick(list.lastItems, key)}
	if p.last == nil && key.nth > 0 { // as in managedFields, items that share a key share their owners
		p.last = list.lastIndex.pick(list.lastItems, itemKey{id: key.id})
	}
	if len(list.owners) > 0 && granularList(list.t) {
		p.owners = g.narrow(list.owners, string(appendMember(make([]byte, 0, 64), list.t, item)))
		if len(p.owners) == 0 && list.ownedBy(byOurApplyOfOneValue) { // the list was atomic when we applied it
			p.owners = []owner{{entry: inherited}}
		}
	}
	return p
}

// A hold is the ground for thinking that git once set a field.
type hold int

const (
	notHeld hold = iota
	// byUpdate is an update of ours, which also owns the defaults that it set off.
	byUpdate
	// byRecord is our apply or last-applied annotation, which list exactly what git set.
	byRecord
)

func (g *ledger) hold(p place, live any) hold {
	switch {
	case p.ownedBy(byOurApply):
		return byRecord
	case !g.ownsLastApplied && p.ownedBy(byUs):
		return byUpdate
	case !g.ownsLastApplied || p.last == nil:
		return notHeld
	case len(p.owners) > 0 && !p.ownedBy(byUs) && !isGranular(live, p.t) && !same(p.last, live, p.t):
		return notHeld // another manager has taken it over since
	}
	return byRecord
}
