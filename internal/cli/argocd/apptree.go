package argocd

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

// walk visits nodes depth first, each with the lines that join it to its parent.
func walk(nodes []api.Node, visit func(lines string, node api.Node)) {
	children, present := map[manifest.Key][]api.Node{}, map[manifest.Key]bool{}
	for _, node := range nodes {
		present[node.Key()] = true
	}
	for _, node := range nodes {
		var parent manifest.Key
		if i := slices.IndexFunc(node.ParentRefs, func(p api.ObjectRef) bool { return present[p.Key()] }); i >= 0 {
			parent = node.ParentRefs[i].Key()
		}
		children[parent] = append(children[parent], node)
	}
	var below func(parent manifest.Key, indent string)
	below = func(parent manifest.Key, indent string) {
		list := children[parent]
		delete(children, parent)
		for i, node := range list {
			branch, trunk := either(i == len(list)-1, "└─", "├─"), either(i == len(list)-1, "  ", "│ ")
			if parent == (manifest.Key{}) {
				branch, trunk = "", ""
			}
			visit(indent+branch, node)
			below(node.Key(), indent+trunk)
		}
	}
	below(manifest.Key{}, "")
}

func age(node api.Node) string {
	return either(node.CreatedAt.IsZero(), "<unknown>", duration.HumanDuration(time.Since(node.CreatedAt)))
}

// printResources prints an Application's objects as a table or a tree.
func (c *call) printResources(app *argo.Application) error {
	all := states(app)
	if len(all) == 0 {
		return nil
	}
	if c.say(""); c.text("output") == "wide" {
		c.table("GROUP,KIND,NAMESPACE,NAME,STATUS,HEALTH,HOOK,MESSAGE", mapped(all, state.row))
		return nil
	}
	tree, err := c.tree(refOf(app))
	if err != nil {
		return err
	}
	known, detailed := map[manifest.Key]state{}, c.text("output") == "tree=detailed"
	for _, s := range all {
		known[s.Key] = s
	}
	var rows []row
	walk(tree.Nodes, func(lines string, node api.Node) {
		s, health := known[node.Key()], made(&node.Health)
		rows = append(rows, append(row{lines + node.Kind + "/" + node.Name, s.sync, cmp.Or(s.health, health.Status)},
			either(detailed, row{age(node), s.message, health.Message}, row{s.message})...))
	})
	c.table("KIND/NAME,STATUS,HEALTH,"+either(detailed, "AGE,MESSAGE,REASON", "MESSAGE"), rows)
	return nil
}

func listResources(c *call) error {
	tree, err := c.tree(c.refInProject())
	if err != nil {
		return err
	}
	var rows []row
	detailed := c.text("output") == "tree=detailed"
	for i, nodes := range [][]api.Node{tree.Nodes, tree.OrphanedNodes} {
		if c.given("orphaned") && c.on("orphaned") != (i == 1) {
			continue
		}
		walk(nodes, func(lines string, node api.Node) {
			if health := made(&node.Health); lines == "" || c.text("output") != "" {
				rows = append(rows, append(row{lines + node.Group, node.Kind, node.Namespace, node.Name,
					either(i == 1, "Yes", "No")},
					either(detailed, row{age(node), health.Status, health.Message}, nil)...))
			}
		})
	}
	c.table("GROUP,KIND,NAMESPACE,NAME,ORPHANED"+either(detailed, ",AGE,HEALTH,REASON", ""), rows)
	return nil
}
