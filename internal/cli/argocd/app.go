package argocd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/remote"
	"github.com/plumbcd/plumb/internal/show"
)

var (
	selector  = flag{"selector,l", "", "choose Applications by their labels: env=prod, env in (a, b), !canary"}
	timeout   = flag{"timeout", 0, "give up after so many seconds"}
	appOutput = output("wide", "json", "yaml", "tree", "tree=detailed")
	refreshes = []flag{
		{"refresh", false, "compare with the source first"}, {"hard-refresh", false, "the same, and render anew"},
	}
	whichSource = []flag{
		{"source-position", -1, "which of several sources, from 1"}, {"source-name", "", "which of several sources"},
	}
)

func appCommand() command {
	commands := slices.Concat([]command{
		{use: "list", short: "List Applications", example: "\n-l team=payments -o name", run: listApps, flags: []flag{
			output("wide", "name", "json", "yaml"), selector, {"project,p", []string(nil), "only those of a project"},
			{"repo,r", "", "only those from a repository"}, {"path,P", "", "only those from a path"},
			{"cluster,c", "", "only those for a cluster, by name or URL"},
		}},
		{use: "get APPNAME", short: "Show an Application", example: "guestbook\nguestbook --refresh -o tree",
			run: getApp,
			flags: slices.Concat(refreshes, whichSource, []flag{
				appOutput, timeout, {"show-operation", false, "show the last operation"},
				{"show-params", false, "show Helm's parameters"},
			})},
		{use: "why APPNAME", short: "Say why an Application is not Synced and Healthy, and what to do",
			example: "guestbook", run: why, flags: []flag{output("text", "json", "yaml")}},
		{use: "history APPNAME", short: "List an Application's deployments", example: "guestbook", run: history,
			flags: []flag{output("wide", "id")}},
	}, editCommands(), syncCommands(), diffCommands(), resourceCommands())
	return command{use: "app", short: "Manage Applications", sub: withFlag(commands,
		flag{"app-namespace,N", "", "the namespace of the Application (default: the installation's)"})}
}

func withFlag(commands []command, f flag) []command {
	return mapped(commands, func(row command) command {
		if row.sub = withFlag(row.sub, f); row.run != nil {
			row.flags = append(slices.Clip(row.flags), f)
		}
		return row
	})
}

// splitName reads NAME, NAMESPACE/NAME or NAMESPACE_NAME.
func splitName(text, namespace string) (string, string) {
	if before, name, ok := strings.Cut(strings.Replace(text, "_", "/", 1), "/"); ok {
		return before, name
	}
	return namespace, text
}

func qualified(meta argo.Meta) string { return strings.TrimPrefix(meta.Namespace+"/"+meta.Name, "/") }

func (c *call) ref(text string) api.AppRef {
	namespace, name := splitName(text, c.text("app-namespace"))
	return api.AppRef{Name: name, AppNamespace: namespace}
}

func appPath(ref api.AppRef, more ...string) string {
	return remote.Path(append([]string{"applications", ref.Name}, more...)...)
}

// app reads an Application, after the refresh that the flags ask for.
func (c *call) app(text string) (*argo.Application, error) {
	return c.refreshed(c.ref(text), either(c.on("hard-refresh"), "hard", either(c.on("refresh"), "normal", "")))
}

func (c *call) refreshed(ref api.AppRef, refresh string) (*argo.Application, error) {
	if ref.Name == "" {
		return nil, misuse("the Application's name is empty")
	}
	app, err := get[argo.Application](c, appPath(ref), api.GetApp{AppRef: ref, Refresh: refresh})
	if remote.Is(err, api.PermissionDenied) {
		err = fmt.Errorf("%w: the Application %s does not exist, or you may not see it", err, ref.Name)
	}
	return app, err
}

func refOf(app *argo.Application) api.AppRef {
	return api.AppRef{Name: app.Meta.Name, AppNamespace: app.Meta.Namespace}
}

// chosen returns the names of the Applications that the arguments and the filter name.
func (c *call) chosen(filter api.AppQuery) ([]string, error) {
	if slices.Contains(filter.Projects, "") { // from a variable that is not set; to the server it means every project
		return nil, misuse("--project is empty")
	}
	if filter.Selector = strings.TrimSpace(c.text("selector")); filter.Selector == "" && len(filter.Projects) == 0 {
		return c.args, either(len(c.args) == 0, misuse("name an Application, or give --selector"), nil)
	}
	filter.AppNamespace = c.text("app-namespace")
	apps, err := items[*argo.Application](c, "applications", filter)
	if err == nil && len(apps) == 0 && c.cmd.Name() == "sync" {
		err = failed("No matching apps found for filter: %s",
			strings.Join(append(filter.Projects, filter.Selector), " "))
	}
	return append(c.args, mapped(apps, func(app *argo.Application) string { return qualified(app.Meta) })...), err
}

// within runs work under --timeout, and reports whether that ran out.
func (c *call) within(work func() error) (late bool, err error) {
	if c.number("timeout") <= 0 {
		return false, work()
	}
	outer := c.ctx
	ctx, cancel := context.WithTimeout(outer, time.Duration(c.number("timeout"))*time.Second)
	defer cancel()
	c.ctx = ctx
	err = work()
	c.ctx = outer
	return err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded), err
}

func firstSource(spec *argo.Spec) argo.Source {
	if sources := spec.AllSources(); len(sources) > 0 {
		return sources[0]
	}
	return argo.Source{}
}

func serverOf(spec *argo.Spec) string { return cmp.Or(spec.Destination.Server, spec.Destination.Name) }

// policyOf names a sync policy: manual, automated, or automated with pruning.
func policyOf(spec *argo.Spec, manual, automated, pruning string) string {
	if auto := spec.AutoSync(); auto != nil {
		return either(auto.Prune, pruning, automated)
	}
	return manual
}

var appListing = listing[*argo.Application]{
	"NAME,CLUSTER,NAMESPACE,PROJECT,STATUS,HEALTH,SYNCPOLICY,CONDITIONS,REPO,PATH,TARGET",
	func(app *argo.Application) row {
		spec, source, counts := &app.Spec, firstSource(&app.Spec), map[string]int{}
		for _, condition := range app.Status.Conditions {
			counts[condition.Type]++
		}
		conditions := mapped(slices.Sorted(maps.Keys(counts)), func(kind string) string {
			return either(counts[kind] > 1, fmt.Sprintf("%s(%d)", kind, counts[kind]), kind)
		})
		return row{
			qualified(app.Meta), serverOf(spec), spec.Destination.Namespace, spec.ProjectName(), app.Status.Sync.Status,
			app.Status.Health.Status, policyOf(spec, "Manual", "Auto", "Auto-Prune"), joined(conditions, ",", "<none>"),
			source.RepoURL, source.Path, source.TargetRevision,
		}
	},
	func(app *argo.Application) string { return qualified(app.Meta) },
}

func listApps(c *call) error {
	apps, err := items[*argo.Application](c, "applications", api.AppQuery{
		Selector: c.text("selector"), AppNamespace: c.text("app-namespace"), Projects: c.list("project"),
		Repo: c.text("repo"), Clusters: []string{c.text("cluster")},
	})
	if err != nil {
		return err
	}
	return appListing.print(c, slices.DeleteFunc(apps, func(app *argo.Application) bool {
		return c.text("path") != "" &&
			!slices.ContainsFunc(app.Spec.AllSources(), func(s argo.Source) bool { return s.Path == c.text("path") })
	}))
}

func getApp(c *call) error {
	var app *argo.Application
	late, err := c.within(func() (err error) {
		app, err = c.app(c.args[0])
		return err
	})
	if late {
		c.note("the refresh has not ended in time; this is the state before it")
		app, err = c.refreshed(c.ref(c.args[0]), "")
	}
	if err != nil {
		return err
	} else if c.forMachines() {
		return c.show(app, nil)
	}
	source := &argo.Source{}
	if c.on("show-params") {
		if source, err = c.source(&app.Spec); err != nil {
			return err
		}
	}
	c.printSummary(app)
	if len(app.Status.Conditions) > 0 {
		c.say("")
		c.table("CONDITION,MESSAGE,LAST TRANSITION", mapped(app.Status.Conditions, func(x argo.Condition) row {
			return row{x.Type, x.Message, moment(x.LastTransitionTime)}
		}))
	}
	if c.on("show-operation") {
		c.printOperation(app.Status.OperationState)
	}
	c.printParameters(source)
	return c.printResources(app)
}

func (c *call) printParameters(source *argo.Source) {
	if source.Helm != nil {
		c.say("")
		c.table("NAME,VALUE", mapped(source.Helm.Parameters,
			func(p argo.HelmParameter) row { return row{p.Name, p.Value} }))
	}
}

func (c *call) printSummary(app *argo.Application) {
	spec, address := &app.Spec, c.connected.URL
	if settings, err := get[api.Settings](c, "settings", nil); err == nil && settings.URL != "" {
		address = strings.TrimRight(settings.URL, "/")
	}
	c.facts(20, "Name:", qualified(app.Meta), "Project:", spec.ProjectName(), "Server:", serverOf(spec),
		"Namespace:", spec.Destination.Namespace, "URL:", address+"/applications/"+qualified(app.Meta))
	c.printSources(spec)
	windows, err := get[api.AppWindows](c, appPath(refOf(app), "syncwindows"), refOf(app))
	opens := func(list []argo.SyncWindow, kind string) bool {
		return slices.ContainsFunc(list, func(w argo.SyncWindow) bool { return w.Kind == kind })
	}
	closed := opens(windows.Active, "deny") || opens(windows.Assigned, "allow") && !opens(windows.Active, "allow")
	c.facts(20, "SyncWindow:",
		either(err != nil, "Unknown", either(!windows.CanSync, "Sync Denied",
			either(closed, "Manual Allowed", "Sync Allowed"))))
	if len(windows.Assigned) > 0 {
		c.facts(20, "Assigned Windows:", strings.Join(mapped(windows.Assigned, func(w argo.SyncWindow) string {
			return w.Kind + ":" + w.Schedule + ":" + w.Duration
		}), ","))
	}
	target, sync := firstSource(spec).TargetRevision, app.Status.Sync
	status := string(sync.Status) + map[argo.SyncCode]string{argo.Synced: " to " + target,
		argo.OutOfSync: " from " + target}[sync.Status]
	if len(sync.Revision) > 7 && (len(target) < 7 || !strings.HasPrefix(sync.Revision, target)) {
		status += " (" + sync.Revision[:7] + ")"
	}
	c.facts(20, "Sync Policy:", policyOf(spec, "Manual", "Automated", "Automated (Prune)"), "Sync Status:", status,
		"Health Status:", app.Status.Health.Status)
}

func (c *call) printSources(spec *argo.Spec) {
	c.say("%s", either(len(spec.Sources) > 0, "Sources:", "Source:"))
	for _, s := range spec.AllSources() {
		c.facts(20, "- Repo:", s.RepoURL, "  Target:", s.TargetRevision)
		for _, fact := range [][2]string{
			{"  Path:", s.Path}, {"  Chart:", s.Chart}, {"  Ref:", s.Ref},
			{"  Helm Values:", strings.Join(made(&s.Helm).ValueFiles, ",")},
			{"  Name Prefix:", made(&s.Kustomize).NamePrefix},
		} {
			if fact[1] != "" {
				c.facts(20, fact[0], fact[1])
			}
		}
	}
}

func (c *call) printOperation(state *argo.OperationState) {
	if state == nil {
		return
	}
	c.say("")
	if state.SyncResult != nil {
		c.facts(20, "Operation:", "Sync", "Sync Revision:", strings.Join(state.SyncResult.AllRevisions(), ", "))
	}
	c.facts(20, "Phase:", state.Phase, "Start:", moment(state.StartedAt), "Finished:", moment(state.FinishedAt),
		"Duration:", cmp.Or(state.FinishedAt, argo.Now()).Sub(state.StartedAt))
	if state.Message != "" {
		c.facts(20, "Message:", state.Message)
	}
}

func why(c *call) error {
	ref := c.ref(c.args[0])
	answer, err := get[api.Why](c, appPath(ref, "why"), ref)
	if err != nil {
		return err
	}
	return c.show(answer, func() {
		c.out.Printf(show.Bold, "%s\n", answer.Summary)
		for _, reason := range answer.Reasons {
			c.out.Printf(map[string]show.Style{"error": show.Red, "warning": show.Yellow}[reason.Severity], "\n%s\n",
				reason.Text)
			for _, detail := range reason.Details {
				c.facts(2, "", detail)
			}
			for _, fault := range reason.Faults {
				c.facts(2, "", fault.Message)
				for _, line := range fault.Excerpt {
					c.out.Printf(either(line.Number == fault.Line, show.Plain, show.Faint), "  %s %4d | %s\n",
						either(line.Number == fault.Line, ">", " "), line.Number, line.Text)
				}
			}
			if reason.Advice != "" {
				c.out.Printf(show.Cyan, "  To do: %s\n", reason.Advice)
			}
		}
	})
}

func history(c *call) error {
	app, err := c.app(c.args[0])
	if err != nil {
		return err
	}
	var repos []string
	rows := map[string][]row{}
	for _, entry := range app.Status.History {
		if c.text("output") == "id" {
			c.say("%d", entry.ID)
			continue
		}
		for i, source := range entry.AllSources() {
			revision := source.TargetRevision
			if all := entry.AllRevisions(); i < len(all) && len(all[i]) >= 7 {
				revision += " (" + all[i][:7] + ")"
			}
			upsert(&repos, source.RepoURL, itself)
			rows[source.RepoURL] = append(rows[source.RepoURL], row{entry.ID, moment(entry.DeployedAt), revision})
		}
	}
	for i, repo := range repos {
		if i > 0 {
			c.say("")
		}
		c.table("", append([]row{{"SOURCE", repo}, {"ID", "DATE", "REVISION"}}, rows[repo]...))
	}
	return nil
}
