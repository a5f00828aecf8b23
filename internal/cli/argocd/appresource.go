package argocd

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/remote"
)

func resourceCommands() []command {
	inProject := flag{"project", "", "the Application's project, so that a missing one is not reported as forbidden"}
	which := []flag{
		{"group", "", "the object's group"}, {"kind", "", "its kind"}, {"namespace", "", "its namespace"},
		{"resource-name", "", "its name"},
	}
	all := flag{"all", false, "do so to every object that matches"}
	return []command{
		{use: "resources APPNAME", short: "List an Application's objects",
			example: "guestbook\nguestbook --output tree",
			run:     listResources, flags: []flag{
				inProject, {"orphaned", false, "only the orphans; with false, none of them"},
				{"output", oneOf{"", "tree", "tree=detailed"}, "the format"},
			}},
		{use: "get-resource APPNAME", short: "Show live objects of an Application", run: getResources,
			example: "guestbook --kind Pod -o yaml\nguestbook --kind Pod --filter-fields status.podIP",
			flags: append(slices.Clip(which), inProject, output("wide", "json", "yaml"),
				flag{"filter-fields", commas(nil), "only these fields, as paths with dots"},
				flag{"show-managed-fields", false, "show managedFields"})},
		{use: "patch-resource APPNAME", short: "Patch a live object of an Application", run: patchResources,
			example: `guestbook --kind Deployment --patch '{"spec": {"replicas": 3}}'`,
			flags: append(slices.Clip(which), inProject, all, flag{"patch", "", "the patch"},
				flag{"patch-type", "application/merge-patch+json", "its media type"})},
		{use: "delete-resource APPNAME", short: "Delete a live object of an Application", run: deleteResources,
			example: "guestbook --kind Job --resource-name migrate",
			flags: append(slices.Clip(which), inProject, all, flag{"force", false, "do not wait for a grace period"},
				flag{"orphan", false, "leave what it owns"})},
		{use: "actions", short: "List and run the actions of objects", sub: []command{
			{use: "list APPNAME", short: "List the actions of an Application's objects", example: "guestbook",
				run:   listActions,
				flags: append(slices.Clip(which), flag{"out,o", oneOf{"", "json", "yaml"}, "the format"})},
			{use: "run APPNAME ACTION", short: "Run an action", run: runAction,
				example: "guestbook restart --kind Deployment --all\n" +
					"guestbook scale --kind Deployment --param replicas=3",
				flags: append(slices.Clip(which), all, flag{"param", []string(nil), "a parameter, as NAME=VALUE"})},
		}},
		{use: "logs APPNAME", short: "Print the logs of an Application's Pods", run: printLogs,
			example: "guestbook --tail 100\nguestbook --kind Deployment --name web -f",
			flags: append(slices.Clip(which[:3]), []flag{
				{"name", "", "its name"}, {"container,c", "", "the container"},
				{"follow,f", false, "go on as lines are written"},
				{"tail", 0, "only so many of the last lines"},
				{"since-seconds", 0, "only the lines of so many seconds"},
				{"until-time", "", "only the lines before a time, such as 2026-01-31T12:00:00Z"},
				{"filter", "", "only the lines that hold a text"},
				{"match-case,m", false, "let case count in the filter"},
				{"previous,p", false, "those of the container's run before this one"},
			}...)},
	}
}

func (c *call) tree(ref api.AppRef) (*api.Tree, error) {
	return get[api.Tree](c, appPath(ref, "resource-tree"), ref.Resources())
}

func (c *call) refInProject() api.AppRef {
	ref := c.ref(c.args[0])
	ref.Project = c.text("project")
	return ref
}

// eachObject calls do for the live objects that the flags choose. Unless many is set, there must be just one.
// Objects that others own are chosen only by name, unless owned is set.
func (c *call) eachObject(many, owned bool, do func(api.ResourceRef) error) error {
	app := c.refInProject()
	tree, err := c.tree(app)
	if err != nil {
		return err
	}
	var refs []api.ResourceRef
	is := func(name, value string) bool { return c.text(name) == "" || c.text(name) == value }
	walk(tree.Nodes, func(lines string, n api.Node) {
		if n.UID != "" && (lines == "" || owned || c.text("resource-name") != "") && is("kind", n.Kind) &&
			is("namespace", n.Namespace) && is("resource-name", n.Name) &&
			(!c.given("group") || c.text("group") == n.Group) {
			refs = append(refs, api.ResourceRef{
				AppRef: app, Group: n.Group, Version: n.Version, Kind: n.Kind, Namespace: n.Namespace,
				ResourceName: n.Name,
			})
		}
	})
	if len(refs) == 0 {
		return errors.New("no matching resource found")
	} else if len(refs) > 1 && !many {
		return fmt.Errorf("%d resources match; narrow that down, or give --all", len(refs))
	}
	for i := 0; i < len(refs) && err == nil; i++ {
		err = do(refs[i])
	}
	return err
}

// changeObjects is eachObject for a command that writes, which must say what kind it means.
func (c *call) changeObjects(do func(api.ResourceRef) error) error {
	if c.text("kind") == "" {
		return misuse("give --kind")
	}
	return c.eachObject(c.on("all"), false, do)
}

func getResources(c *call) error {
	var rows []row
	err := c.eachObject(true, true, func(ref api.ResourceRef) error {
		answer, err := get[api.Resource](c, appPath(ref.AppRef, "resource"), ref)
		if err != nil {
			return err
		}
		object := objectOf(answer.Manifest)
		if !c.on("show-managed-fields") {
			object.Delete("metadata", "managedFields")
		}
		var value any = map[string]any(object)
		if fields := c.list("filter-fields"); len(fields) > 0 {
			value = pick(value, append(fields, "metadata.name"))
		}
		if c.forMachines() {
			return c.done(c.show(value, nil), "---")
		}
		flatten("", value, func(path string, leaf any) { rows = append(rows, row{path, ref.ResourceName, leaf}) })
		return nil
	})
	if len(rows) > 0 {
		c.table("FIELD,RESOURCE NAME,VALUE", rows)
	}
	return err
}

// pick keeps the fields at some paths. A path goes through each item of a list.
func pick(value any, paths []string) any {
	switch value := value.(type) {
	case []any:
		return mapped(value, func(item any) any { return pick(item, paths) })
	case map[string]any:
		kept, below := map[string]any{}, map[string][]string{}
		for _, path := range paths {
			if name, rest, _ := strings.Cut(path, "."); value[name] != nil {
				below[name] = append(below[name], rest)
			}
		}
		for name, rests := range below {
			kept[name] = either(slices.Contains(rests, ""), value[name], pick(value[name], rests))
		}
		return kept
	}
	return value
}

func flatten(path string, value any, visit func(path string, leaf any)) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			flatten(fmt.Sprintf("%s[%d]", path, i), item, visit)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			flatten(strings.TrimPrefix(path+"."+name, "."), value[name], visit)
		}
	default:
		visit(path, value)
	}
}

func patchResources(c *call) error {
	return c.changeObjects(func(ref api.ResourceRef) error {
		query := api.PatchResource{ResourceRef: ref, PatchType: c.text("patch-type")}
		return c.done(c.send(http.MethodPost, appPath(ref.AppRef, "resource"), query, c.text("patch"), nil),
			"Resource '%s' patched", ref.ResourceName)
	})
}

func deleteResources(c *call) error {
	return c.changeObjects(func(ref api.ResourceRef) error {
		return c.deleting(ref.Kind+" "+ref.ResourceName, false, func() error {
			query := api.DeleteResource{ResourceRef: ref, Force: c.on("force"), Orphan: c.on("orphan")}
			return c.done(c.send(http.MethodDelete, appPath(ref.AppRef, "resource"), query, nil, nil),
				"Resource '%s' deleted", ref.ResourceName)
		})
	})
}

func listActions(c *call) error {
	type available struct {
		Group, Kind, Name, Action string
		Disabled                  bool
	}
	var all []available
	err := c.eachObject(true, false, func(ref api.ResourceRef) error {
		answer, err := get[api.Actions](c, appPath(ref.AppRef, "resource", "actions"), ref)
		for _, action := range answer.Actions {
			all = append(all, available{ref.Group, ref.Kind, ref.ResourceName, action.Name, action.Disabled})
		}
		return err
	})
	if err != nil {
		return err
	} else if c.text("out") != "" {
		return c.encoded(c.text("out"), all)
	}
	c.table("GROUP,KIND,NAME,ACTION,DISABLED", mapped(all, func(a available) row {
		return row{a.Group, a.Kind, a.Name, a.Action, a.Disabled}
	}))
	return nil
}

func runAction(c *call) error {
	parameters := mapped(c.list("param"), nameValue)
	return c.changeObjects(func(ref api.ResourceRef) error {
		request := api.RunAction{ResourceRef: ref, Action: c.args[1], Parameters: parameters}
		return c.send(http.MethodPost, appPath(ref.AppRef, "resource", "actions", "v2"), nil, request, nil)
	})
}

func nameValue(text string) argo.NameValue {
	name, value, _ := strings.Cut(text, "=")
	return argo.NameValue{Name: name, Value: value}
}

func printLogs(c *call) (err error) {
	query := api.LogQuery{
		ResourceRef: api.ResourceRef{
			AppRef: c.ref(c.args[0]), Group: c.text("group"), Kind: c.text("kind"), Namespace: c.text("namespace"),
			ResourceName: c.text("name"),
		},
		Container: c.text("container"), SinceSeconds: int64(c.number("since-seconds")),
		TailLines: int64(c.number("tail")),
		Follow:    c.on("follow"), Previous: c.on("previous"), Filter: c.text("filter"), MatchCase: c.on("match-case"),
	}
	if c.text("until-time") != "" {
		if query.UntilTime, err = time.Parse(time.RFC3339, c.text("until-time")); err != nil {
			return misuse("--until-time is not a time such as 2026-01-31T12:00:00Z")
		}
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	stream, err := remote.Open[api.LogEntry](c.ctx, client, appPath(query.AppRef, "logs"), query)
	if err != nil {
		return err
	}
	defer stream.Close()
	for c.out.Err() == nil {
		entry, err := stream.Next()
		if errors.Is(err, io.EOF) || c.ctx.Err() != nil || err == nil && entry.Last {
			break
		} else if err != nil {
			return err
		}
		c.say("%s", strings.TrimSuffix(entry.Content, "\r"))
	}
	return c.out.Err()
}
