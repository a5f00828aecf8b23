package argocd

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

const oneDiff = "Plumb has one diff, which the server computes"

var (
	resourceFlag  = flag{"resource", []string(nil), "only GROUP:KIND:[NAMESPACE/]NAME; * matches all, and ! excludes"}
	revisionFlags = []flag{
		{"revision", "", "another revision than the spec's"},
		{"revisions", []string(nil), "the same for one of several sources"},
		{"source-positions", commas(nil), "the sources of --revisions, from 1"},
		{"source-names", []string(nil), "the source of a --revisions, by name"},
		{"local", "", "a folder to render in place of the source"},
		{"local-repo-root", "", "the top of the files that it may read (default: that of its git repository)"},
	}
	diffTuning = []flag{
		{"ignore-normalizer-jq-execution-timeout", idle{""}, oneDiff},
		{"server-side-diff-concurrency", idle{0}, oneDiff},
		{"server-side-diff-max-batch-kb", idle{0}, oneDiff},
	}
	prune = flag{"prune", false, "delete the objects that have left the source"}
)

func syncCommands() []command {
	return []command{
		{use: "sync [APPNAME...]", short: "Sync Applications, and wait until that has ended", run: syncApps,
			example: "guestbook --prune\n-l team=payments --timeout 600\nguestbook --resource apps:Deployment:web",
			flags: slices.Concat(revisionFlags, diffTuning, retryFlags(""), []flag{
				selector, resourceFlag, timeout, appOutput, prune,
				{"project", []string(nil), "all Applications of a project"},
				{"label", []string(nil), "only the objects with a label, as NAME=VALUE"},
				{"dry-run", false, "change nothing"}, {"async", false, "do not wait"},
				{"strategy", oneOf{"hook", "apply", ""}, "with or without hooks"},
				{"force", false, "recreate the objects that cannot be changed"},
				{"replace", false, "replace objects in place of applying them"},
				{"server-side", false, "pass on ServerSideApply=true, which is how Plumb always applies"},
				{"apply-out-of-sync-only", false, "pass on ApplyOutOfSyncOnly=true, which is what Plumb always does"},
				{"info", []string(nil), "a note on the operation, as NAME=VALUE"},
				{"preview-changes", false, "show the diff, and ask"}, {"assumeYes", false, "do not ask"},
			})},
		{use: "wait [APPNAME...]", short: "Wait until Applications are Synced, Healthy and at rest", run: waitForApps,
			example: "guestbook --timeout 300\nguestbook --health --resource apps:Deployment:web", flags: []flag{
				selector, resourceFlag, timeout, appOutput, {"sync", false, "until Synced"},
				{"health", false, "until Healthy"},
				{"suspended", false, "until Suspended"}, {"degraded", false, "until Degraded"},
				{"operation", false, "until no operation runs"}, {"delete", false, "until deleted"},
				{"hydrated", refused{false}, noHydrator},
			}},
		{use: "rollback APPNAME [ID]", short: "Sync to an earlier deployment, by default the one before the last",
			example: "guestbook\nguestbook 12", run: rollBack, flags: []flag{prune, timeout, appOutput}},
		{use: "terminate-op APPNAME", short: "End the running operation", example: "guestbook",
			run: steer(http.MethodDelete, "operation", "operation terminating")},
	}
}

// A choice says which of an Application's objects are meant. A nil one means all.
type choice func(manifest.Key) bool

func (ch choice) has(key manifest.Key) bool { return ch == nil || ch(key) }

func parseChoice(texts []string) (choice, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	var included, excluded []manifest.Key
	for _, text := range texts {
		pattern, exclude := strings.CutPrefix(text, "!")
		parts := strings.SplitN(pattern, ":", 3) // the name of a Role may hold colons
		if len(parts) != 3 || strings.Count(parts[2], "/") > 1 {
			return nil, errors.New("--resource: want GROUP:KIND:NAME or GROUP:KIND:NAMESPACE/NAME, not " + text)
		}
		key := manifest.Key{Group: parts[0], Kind: parts[1], Namespace: "*", Name: parts[2]}
		if namespace, name, ok := strings.Cut(key.Name, "/"); ok {
			key.Namespace, key.Name = either(namespace == "", "*", namespace), name
		}
		list := either(exclude, &excluded, &included)
		*list = append(*list, key)
	}
	return func(key manifest.Key) bool {
		is := func(pattern, text string) bool { return pattern == "*" || pattern == text }
		matches := func(p manifest.Key) bool {
			return is(p.Group, key.Group) && is(p.Kind, key.Kind) && is(p.Namespace, key.Namespace) &&
				is(p.Name, key.Name)
		}
		return (included == nil || slices.ContainsFunc(included, matches)) && !slices.ContainsFunc(excluded, matches)
	}, nil
}

// revisions returns the revisions that the flags choose.
func (c *call) revisions(app *argo.Application) (api.Revisions, error) {
	at := api.Revisions{Revision: c.text("revision"), Revisions: c.list("revisions")}
	for _, text := range c.list("source-positions") {
		position, err := strconv.Atoi(text)
		if at.SourcePositions = append(at.SourcePositions, position); err != nil || position < 1 {
			return at, failed("--source-positions counts from 1")
		}
	}
	for _, name := range c.list("source-names") {
		i := slices.IndexFunc(app.Spec.AllSources(), func(s src) bool { return s.Name == name })
		if at.SourcePositions = append(at.SourcePositions, i+1); i < 0 {
			return at, failed("Unknown source name '%s'", name)
		}
	}
	if len(at.Revisions) != len(at.SourcePositions) || c.given("source-positions") && c.given("source-names") {
		return at, failed("give each of --revisions either a --source-positions or a --source-names")
	} else if c.text("local") != "" && (at.Revision != "" || len(at.Revisions) > 0) {
		return at, misuse("give --local or a revision, not both")
	}
	return at, nil
}

// syncChoice returns the objects that --resource and --label choose.
func (c *call) syncChoice(app *argo.Application) (choice, error) {
	patterns, labels := c.list("resource"), map[string]string{}
	err := apply(c, []field[map[string]string]{{name: "label",
		at: func(m *map[string]string) any { return entries(m) }}}, &labels)
	if err != nil {
		return nil, err
	} else if len(labels) == 0 {
		return parseChoice(patterns)
	}
	objects, err := c.desired(app)
	for _, o := range objects {
		for name, value := range labels {
			if key := o.Key(); o.Get("metadata", "labels", name) == value {
				patterns = append(patterns, key.Group+":"+key.Kind+":"+key.Namespace+"/"+key.Name)
			}
		}
	}
	if err != nil {
		return nil, err
	} else if len(patterns) == len(c.list("resource")) {
		return nil, failed("No matching resources found for labels: %v", c.list("label"))
	}
	return parseChoice(patterns)
}

func (c *call) syncRequest(app *argo.Application, chosen choice) (request api.SyncApp, err error) {
	force := &argo.Force{Force: c.on("force")}
	request = api.SyncApp{
		AppRef: refOf(app), Prune: c.on("prune"), DryRun: c.on("dry-run"), RetryStrategy: c.retry("", nil),
		Strategy: either(c.text("strategy") == "apply", &argo.SyncStrategy{Apply: force},
			&argo.SyncStrategy{Hook: force}),
	}
	for _, option := range [][2]string{
		{"replace", "Replace"}, {"server-side", "ServerSideApply"}, {"apply-out-of-sync-only", "ApplyOutOfSyncOnly"},
	} {
		if c.on(option[0]) {
			made(&request.SyncOptions).Items = append(made(&request.SyncOptions).Items, option[1]+"=true")
		}
	}
	request.Infos = mapped(c.list("info"), nameValue)
	for _, r := range app.Status.Resources {
		if chosen != nil && chosen(r.Key()) {
			request.Resources = append(request.Resources,
				argo.ResourceRef{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name})
		}
	}
	if chosen != nil && len(request.Resources) == 0 {
		return request, failed("No matching app resources found for resource filter: %s",
			strings.Join(c.list("resource"), ", "))
	}
	if request.At, err = c.revisions(app); err != nil || c.text("local") == "" {
		return request, err
	}
	request.Manifests, err = c.localManifests(app)
	return request, err
}

func syncApps(c *call) error {
	names, err := c.chosen(api.AppQuery{Projects: c.list("project")})
	if err == nil && len(names) > 1 && (c.given("revisions") || c.given("local")) {
		err = failed("--revisions and --local are for one Application")
	}
	for i := 0; i < len(names) && err == nil; i++ {
		err = c.sync(names[i])
	}
	return err
}

func (c *call) sync(name string) error {
	// What --resource and --label choose from must be as new as the source.
	app, err := c.refreshed(c.ref(name), either(c.given("resource") || c.given("label"), "normal", ""))
	if err != nil {
		return err
	}
	chosen, err := c.syncChoice(app)
	if err != nil {
		return err
	}
	request, err := c.syncRequest(app, chosen)
	if err != nil {
		return err
	}
	if c.on("preview-changes") {
		c.say("====== Previewing differences between live and desired state of application %s ======", name)
		if differs, err := c.printDiff(app); err != nil || !differs {
			return c.done(err, "====== No Differences found ======")
		}
		if !c.on("assumeYes") {
			if ok, err := c.agrees("Sync " + name + " with these changes?"); !ok {
				return err
			}
		}
	}
	return c.operate(request.AppRef, "sync", request, chosen)
}

// operate starts an operation and, unless --async is set, fails if the operation does.
func (c *call) operate(ref api.AppRef, route string, request any, chosen choice) error {
	var started argo.Application
	if err := c.send(http.MethodPost, appPath(ref, route), nil, request, &started); err != nil || c.on("async") {
		return err
	}
	w := &waiter{call: c, goal: goal{operation: true}, chosen: chosen, started: &started}
	if err := w.wait(ref); err != nil {
		return err
	}
	if w.outcome.Phase != argo.Succeeded {
		return failed("Operation has completed with phase: %s: %s", w.outcome.Phase, w.outcome.Message)
	}
	skipped := 0
	for _, r := range made(&w.outcome.SyncResult).Resources {
		if r.Status == "PruneSkipped" {
			skipped++
		}
	}
	if skipped > 0 && route == "sync" && chosen == nil && !c.on("dry-run") && w.app.Status.Sync.Status != argo.Synced {
		return failed("%d resources require pruning", skipped)
	}
	return nil
}

func rollBack(c *call) error {
	app, err := c.app(c.args[0])
	if err != nil {
		return err
	}
	request := api.Rollback{AppRef: refOf(app), Prune: c.on("prune")}
	if history := app.Status.History; c.arg(1) != "" {
		if request.ID, err = strconv.ParseInt(c.arg(1), 10, 64); err != nil {
			return misuse("the ID is a number from plumb app history")
		}
	} else if len(history) < 2 {
		return errors.New("application '" + app.Meta.Name + "' should have at least two successful deployments")
	} else {
		request.ID = history[len(history)-2].ID
	}
	return c.operate(request.AppRef, "rollback", request, nil)
}
