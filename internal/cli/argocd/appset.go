package argocd

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/remote"
)

func setCommand() command {
	format := output("wide", "json", "yaml")
	return command{use: "appset", short: "Manage ApplicationSets", sub: withFlag([]command{
		{use: "list", short: "List ApplicationSets", example: "\n-p payments -o name",
			flags: []flag{
				output("wide", "name", "json", "yaml"), {"selector,l", "", "only those with certain labels"},
				{"project,p", []string(nil), "only those of a project"},
			},
			run: func(c *call) error {
				return setListing.fetch(c, "applicationsets", api.SetQuery{
					Namespace: c.text("appset-namespace"), Projects: c.list("project"), Selector: c.text("selector"),
				})
			}},
		{use: "get APPSETNAME", short: "Show an ApplicationSet", example: "previews", run: getSet,
			flags: []flag{format, {"show-params", false, "show Helm's parameters"}}},
		{use: "create FILE...", short: "Create the ApplicationSets of files or URLs", example: "previews.yaml --upsert",
			run: func(c *call) error { return c.eachSet(c.createSet) }, flags: []flag{
				format, upsertFlag, {"dry-run", false, "only list the Applications that it would make"},
				{"wait", false, "wait until its Applications are up to date"},
			}},
		{use: "generate FILE...", short: "Print the Applications that an ApplicationSet would make",
			example: "previews.yaml -o yaml", run: generate, flags: []flag{format}},
		{use: "delete APPSETNAME...", short: "Delete ApplicationSets, and their Applications",
			example: "previews --yes",
			run:     deleteSets, flags: []flag{yes, {"wait", false, "wait until it is gone"}}},
	}, flag{"appset-namespace,N", "", "the namespace of the ApplicationSet (default: the installation's)"})}
}

// templateOf reads as much of the template as has the types of an Application's spec.
func templateOf(set *argo.ApplicationSet) *argo.Spec {
	spec, _ := convert[argo.Spec](set.Spec.Template.Get("spec"))
	spec.Project = set.Spec.ProjectName()
	return spec
}

var setListing = listing[*argo.ApplicationSet]{
	"NAME,PROJECT,SYNCPOLICY,HEALTH,CONDITIONS,REPO,PATH,TARGET",
	func(set *argo.ApplicationSet) row {
		spec := templateOf(set)
		source, holding := firstSource(spec), []string{}
		for _, condition := range set.Status.Conditions {
			if condition.Status == "True" {
				holding = append(holding, condition.Type)
			}
		}
		return row{
			qualified(set.Meta), spec.Project, cmp.Or(set.Spec.SyncPolicy.ApplicationsSync, "nil"),
			set.Status.Health.Status,
			joined(holding, ",", "<none>"), source.RepoURL, source.Path, source.TargetRevision,
		}
	},
	func(set *argo.ApplicationSet) string { return qualified(set.Meta) },
}

func (c *call) setRef(text string) (api.SetRef, string) {
	namespace, name := splitName(text, c.text("appset-namespace"))
	return api.SetRef{Name: name, Namespace: namespace}, remote.Path("applicationsets", name)
}

func getSet(c *call) error {
	ref, path := c.setRef(c.args[0])
	set, err := get[argo.ApplicationSet](c, path, ref)
	if err != nil {
		return err
	}
	return c.show(set, func() { c.printSet(set) })
}

func (c *call) printSet(set *argo.ApplicationSet) {
	spec := templateOf(set)
	c.facts(20, "Name:", qualified(set.Meta), "Project:", spec.Project, "Server:", serverOf(spec),
		"Namespace:", spec.Destination.Namespace, "Health Status:", set.Status.Health.Status)
	c.printSources(spec)
	c.facts(20, "SyncPolicy:", policyOf(spec, "<none>", "Automated", "Automated (Prune)"))
	if len(set.Status.Conditions) > 0 {
		c.say("")
		c.table("CONDITION,STATUS,MESSAGE,LAST TRANSITION",
			mapped(set.Status.Conditions, func(x argo.SetCondition) row {
				return row{x.Type, x.Status, x.Message, moment(x.LastTransitionTime)}
			}))
	}
	if c.on("show-params") {
		c.printParameters(new(firstSource(spec)))
	}
}

// eachSet calls do for each ApplicationSet of the arguments, once all have been read.
func (c *call) eachSet(do func(*argo.ApplicationSet) error) (err error) {
	var sets []*argo.ApplicationSet
	for _, file := range c.args {
		more, err := readAll[argo.ApplicationSet](c, file, "ApplicationSet")
		if sets = append(sets, more...); err != nil {
			return err
		}
	}
	for i := 0; i < len(sets) && err == nil; i++ {
		sets[i].Meta.Namespace = cmp.Or(sets[i].Meta.Namespace, c.text("appset-namespace"))
		err = do(sets[i])
	}
	return err
}

func (c *call) createSet(set *argo.ApplicationSet) error {
	if set.Meta.Name == "" {
		return errors.New("the ApplicationSet needs a name")
	}
	ref, path := c.setRef(qualified(set.Meta))
	old, missing := get[argo.ApplicationSet](c, path, ref)
	now := &argo.ApplicationSet{}
	err := c.send(http.MethodPost, "applicationsets",
		api.CreateSet{Upsert: c.on("upsert"), DryRun: c.on("dry-run")}, set, now)
	if err != nil {
		return err
	}
	c.cmd.PrintErrf("ApplicationSet '%s' %s%s\n", oneLine(now.Meta.Name),
		outcome(missing, &old.Meta, &now.Meta, argo.Equal(old.Spec, now.Spec)),
		either(c.on("dry-run"), " (dry-run)", ""))
	if c.on("wait") && !c.on("dry-run") {
		err = c.followSet(ref, func(set *argo.ApplicationSet) (bool, error) {
			if set == nil {
				return false, errors.New("the ApplicationSet has been deleted")
			}
			now = set
			return slices.ContainsFunc(set.Status.Conditions, func(x argo.SetCondition) bool {
				return x.Type == "ResourcesUpToDate" && x.Status == "True"
			}), nil
		})
	}
	return cmp.Or(err, c.show(now, func() {
		if c.printSet(now); c.on("dry-run") {
			c.say("")
			c.table("APPLICATION", mapped(now.Status.Resources, func(r argo.ResourceStatus) row { return row{r.Name} }))
		}
	}))
}

func (c *call) followSet(ref api.SetRef, take func(*argo.ApplicationSet) (bool, error)) error {
	return watch(c, "applicationsets", ref, func(e *api.SetEvent) *argo.ApplicationSet {
		return either(e.Type == api.Deleted, nil, e.ApplicationSet)
	}, take)
}

func generate(c *call) error {
	var apps []*argo.Application
	err := c.eachSet(func(set *argo.ApplicationSet) error {
		var answer api.Generated
		err := c.send(http.MethodPost, "applicationsets/generate", nil, api.GenerateSet{ApplicationSet: *set}, &answer)
		apps = append(apps, answer.Applications...)
		return err
	})
	if err != nil {
		return err
	}
	for _, app := range apps {
		app.APIVersion, app.Kind = argo.Applications.APIVersion(), argo.Applications.Kind
	}
	return appListing.print(c, apps)
}

func deleteSets(c *call) error {
	return c.eachArg(func(name string) error {
		ref, path := c.setRef(name)
		return c.deleting("'"+name+"' and all its Applications", c.interactive(), func() error {
			err := c.send(http.MethodDelete, path, ref, nil, nil)
			if err == nil && c.on("wait") {
				err = c.followSet(ref, func(set *argo.ApplicationSet) (bool, error) { return set == nil, nil })
			}
			return c.done(err, "applicationset '%s' deleted", name)
		})
	})
}
