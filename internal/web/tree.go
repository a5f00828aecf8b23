package web

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/manifest"
)

const (
	// smallTree is how many objects are drawn unfolded.
	smallTree = 120
	// manyRoots is how many objects an Application may have before they are grouped by kind.
	manyRoots = 40
	// fewChildren is how many children are drawn before the rest are folded.
	fewChildren = 10
	// cardBudget is how many cards may be drawn before nothing more opens unasked.
	cardBudget = 300
)

// How much an object needs attention.
const (
	fine = iota
	busy
	differs
	failing
)

// A branch is an object with what it owns, or a group of objects of one kind.
type branch struct {
	api.Node
	Status   argo.ResourceStatus // of one of the Application's own objects
	Children []*branch
	Grouped  bool
	ID       string

	// Size counts the objects in the branch, and Ailing those that need attention.
	Size, Ailing int
	worst        int
}

func (b *branch) concern() int {
	state := health.Status(cmp.Or(b.Health, &argo.AppHealth{}).Status)
	switch {
	case state == health.Degraded || state == health.Unknown:
		return failing
	case b.Status.Hook && b.UID == "":
		return fine
	case state == health.Missing || b.Status.Status == argo.OutOfSync:
		return differs
	case state == health.Progressing:
		return busy
	default:
		return fine
	}
}

// Fact returns one of the things that are known of the object, such as a Pod's "Restart Count".
func (b *branch) Fact(name string) string {
	if at := slices.IndexFunc(b.Info, func(info argo.NameValue) bool { return info.Name == name }); at >= 0 {
		return b.Info[at].Value
	}
	return ""
}

// walk visits a branch and all below it.
func (b *branch) walk(visit func(*branch)) {
	visit(b)
	for _, child := range b.Children {
		child.walk(visit)
	}
}

// kindOrder puts first what has a tree worth seeing.
var kindOrder = []string{"Ingress", "Service", "Job", "CronJob", "DaemonSet", "StatefulSet", "Rollout", "Deployment"}

// weigh sums a branch up, and puts first what needs attention.
func (b *branch) weigh() {
	b.Size, b.Ailing, b.worst = 0, 0, b.concern()
	if !b.Grouped {
		b.Size, b.Ailing = 1, min(b.worst, 1)
	}
	for _, child := range b.Children {
		child.weigh()
		b.Size, b.Ailing, b.worst = b.Size+child.Size, b.Ailing+child.Ailing, max(b.worst, child.worst)
	}
	slices.SortFunc(b.Children, func(x, y *branch) int {
		if order := cmp.Or(y.worst-x.worst, slices.Index(kindOrder, y.Kind)-slices.Index(kindOrder, x.Kind),
			strings.Compare(x.Kind, y.Kind), min(len(y.Children), 1)-min(len(x.Children), 1)); order != 0 {
			return order
		}
		return x.Key().Compare(y.Key())
	})
}

// A forest is an Application's objects, linked to their owners.
type forest struct {
	roots   []*branch
	byKey   map[manifest.Key]*branch
	orphans []api.Node
}

// link hangs each object below its first owner. Owners that own each other are cut apart.
func link(tree *api.Tree, app *argo.Application) *forest {
	f := &forest{byKey: map[manifest.Key]*branch{}, orphans: tree.OrphanedNodes}
	all, byUID := make([]*branch, len(tree.Nodes)), map[string]*branch{}
	for i, node := range tree.Nodes {
		all[i] = &branch{Node: node, ID: digest(nodeName(node.ObjectRef))}
		f.byKey[node.Key()], byUID[node.UID] = all[i], all[i]
	}
	for _, status := range app.Status.Resources {
		if b := f.byKey[status.Key()]; b != nil {
			b.Status = status
		}
	}
	parents := map[*branch]*branch{}
	for _, b := range all {
		at := slices.IndexFunc(b.ParentRefs, func(ref api.ObjectRef) bool {
			above := byUID[ref.UID]
			for above != nil && above != b {
				above = parents[above]
			}
			return ref.UID != "" && byUID[ref.UID] != nil && above == nil
		})
		if at < 0 {
			f.roots = append(f.roots, b)
			continue
		}
		parents[b] = byUID[b.ParentRefs[at].UID]
		parents[b].Children = append(parents[b].Children, b)
	}
	return f
}

// matching returns the branches that match or lead to a match. With whole, a match keeps all below it.
func matching(branches []*branch, whole bool, matches func(*branch) bool) (kept []*branch) {
	for _, b := range branches {
		cut, match := *b, matches(b)
		if !match || !whole {
			cut.Children = matching(b.Children, whole, matches)
		}
		if match || len(cut.Children) > 0 {
			kept = append(kept, &cut)
		}
	}
	return kept
}

func byKind(roots []*branch) (grouped []*branch) {
	kinds := map[string][]*branch{}
	for _, b := range roots {
		kinds[b.Kind] = append(kinds[b.Kind], b)
	}
	for kind, members := range kinds {
		if len(members) < 3 {
			grouped = append(grouped, members...)
			continue
		}
		group := &branch{Children: members, Grouped: true, ID: digest(kind)}
		group.Kind, group.Name = kind, phrase.Count(len(members), "object")
		grouped = append(grouped, group)
	}
	return grouped
}

// A card is a branch as it is drawn. What is folded is not sent to the browser.
type card struct {
	*branch
	Link, Toggle   string
	Open, Selected bool
	Cards          []*card
	// Hidden counts the children that ShowAll would add.
	Hidden  int
	ShowAll string
}

type treeView struct {
	Root          *card
	Total, Ailing int
	Kinds         []string
	Orphans       capped[api.Node]
}

// draw lays the forest out as the address asks: find, kind and ailing filter it; open, closed and all fold it.
func (f *forest) draw(at place) *treeView {
	view, kinds := &treeView{Total: len(f.byKey), Orphans: first(f.orphans, 200)}, map[string]bool{}
	for _, b := range f.byKey {
		kinds[b.Kind], view.Ailing = true, view.Ailing+min(b.concern(), 1)
	}
	view.Kinds = slices.Sorted(maps.Keys(kinds))
	roots, words, kind := f.roots, strings.Fields(strings.ToLower(at.Get("find"))), at.Get("kind")
	if len(words) > 0 || kind != "" {
		roots = matching(roots, true, func(b *branch) bool {
			text := strings.ToLower(b.Key().String())
			return (kind == "" || kind == b.Kind) &&
				!slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
		})
	}
	if at.Get("ailing") != "" {
		roots = matching(roots, false, func(b *branch) bool { return b.concern() != fine })
	}
	if len(roots) > manyRoots {
		roots = byKind(roots)
	}
	root := &branch{Children: roots, Grouped: true, ID: "root"}
	root.weigh()
	p := &pen{at: at, unfolded: root.Size <= smallTree || len(words) > 0, selected: parseNode(at.Get("node")).Key()}
	view.Root = p.draw(root, true)
	return view
}

// A pen draws the cards of one tree.
type pen struct {
	at       place
	selected manifest.Key
	unfolded bool
	drawn    int
}

func (p *pen) draw(b *branch, root bool) *card {
	p.drawn++
	c := &card{branch: b, Selected: b.Key() == p.selected, Link: p.at.With("node", nodeName(b.ObjectRef), "container", "")}
	if len(b.Children) == 0 {
		return c
	}
	usual := root || p.drawn < cardBudget && (p.unfolded || slices.ContainsFunc(b.Children, needsAttention))
	opened, closed := p.at.Has("open", b.ID), p.at.Has("closed", b.ID)
	switch c.Open = opened || usual && !closed; {
	case opened, !usual && !closed:
		c.Toggle = p.at.Toggle("open", b.ID)
	default:
		c.Toggle = p.at.Toggle("closed", b.ID)
	}
	if !c.Open {
		return c
	}
	children := b.Children
	if !p.at.Has("all", b.ID) {
		children = worthShowing(children, root)
		c.Hidden, c.ShowAll = len(b.Children)-len(children), p.at.Toggle("all", b.ID)
	}
	for _, child := range children {
		c.Cards = append(c.Cards, p.draw(child, false))
	}
	return c
}

func needsAttention(b *branch) bool { return b.worst != fine }

// worthShowing leaves out a workload's past revisions, and all but the first children of a long list.
func worthShowing(children []*branch, root bool) []*branch {
	if root {
		return first(children, cardBudget).Items
	}
	current := slices.DeleteFunc(slices.Clone(children), func(b *branch) bool {
		return b.Size == 1 && b.worst == fine && (b.Kind == "ReplicaSet" || b.Kind == "ControllerRevision")
	})
	if len(current) == 0 {
		current = children
	}
	if len(current) > fewChildren+1 {
		return current[:fewChildren]
	}
	return current
}
