package argocd

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/remote"
	"github.com/plumbcd/plumb/internal/retry"
)

type rules = argo.ProjectSpec

// parsed replaces a list by the flag's values, each of which has parts: at least need, and at most as many as form.
func parsed[T any](list *[]T, form, separator string, need int, build func(parts []string) T) each {
	*list = nil
	return func(text string) error {
		parts, most := strings.Split(text, separator), strings.Count(form, separator)+1
		if len(parts) < need || len(parts) > most {
			return errors.New("want " + form)
		}
		*list = append(*list, build(append(parts, make([]string, most)...)))
		return nil
	}
}

func kinds(list *[]argo.ResourcePattern) each {
	add := parsed(list, "[GROUP/]KIND[/NAME]", "/", 2, func(p []string) argo.ResourcePattern {
		return argo.ResourcePattern{Group: p[0], Kind: p[1], Name: p[2]}
	})
	return func(text string) error { return add(either(strings.Contains(text, "/"), text, "/"+text)) }
}

var projectFields = []field[rules]{
	{"description", "what the project is for", func(r *rules) any { return &r.Description }},
	{"src,s", "a permitted repository", func(r *rules) any { return &r.SourceRepos }},
	{"source-namespaces", "where its Applications may be",
		func(r *rules) any { return (*commas)(&r.SourceNamespaces) }},
	{"dest,d", "a permitted destination, as SERVER,NAMESPACE", func(r *rules) any {
		return parsed(&r.Destinations, "SERVER,NAMESPACE", ",", 2, func(p []string) argo.Destination {
			return argo.Destination{Server: p[0], Namespace: p[1]}
		})
	}},
	{"dest-service-accounts", "whom to act as, as SERVER,NAMESPACE,ACCOUNT", func(r *rules) any {
		return parsed(&r.DestinationServiceAccounts, "SERVER,NAMESPACE,ACCOUNT", ",", 3, serviceAccountOf)
	}},
	{"signature-keys", "the ids of the keys that must sign commits", func(r *rules) any {
		r.SignatureKeys = nil
		return each(func(ids string) error {
			for id := range strings.FieldsFuncSeq(ids, func(r rune) bool { return r == ',' }) {
				r.SignatureKeys = append(r.SignatureKeys, argo.SignatureKey{KeyID: id})
			}
			return nil
		})
	}},
	{"allow-cluster-resource", "a permitted GROUP/KIND",
		func(r *rules) any { return kinds(&r.ClusterResourceWhitelist) }},
	{"deny-cluster-resource", "a forbidden GROUP/KIND",
		func(r *rules) any { return kinds(&r.ClusterResourceBlacklist) }},
	{"allow-namespaced-resource", "a permitted GROUP/KIND",
		func(r *rules) any { return kinds(&r.NamespaceResourceWhitelist) }},
	{"deny-namespaced-resource", "a forbidden GROUP/KIND",
		func(r *rules) any { return kinds(&r.NamespaceResourceBlacklist) }},
	{"orphaned-resources", "list the objects that no Application has", func(r *rules) any {
		return toggle(func(on bool) { r.OrphanedResources = either(on, made(&r.OrphanedResources), nil) })
	}},
	{"orphaned-resources-warn", "warn of them too",
		func(r *rules) any { return made(&made(&r.OrphanedResources).Warn) }},
}

func serviceAccountOf(p []string) argo.DestinationServiceAccount {
	return argo.DestinationServiceAccount{Server: p[0], Namespace: p[1], DefaultServiceAccount: p[2]}
}

func projectCommand() command {
	return command{use: "proj,project", short: "Manage projects", sub: slices.Concat([]command{
		{use: "list", short: "List projects", flags: []flag{output("wide", "name", "json", "yaml")},
			run: func(c *call) error { return projectListing.fetch(c, "projects", nil) }},
		{use: "get PROJECT", short: "Show a project", example: "payments", run: getProject,
			flags: []flag{output("wide", "json", "yaml")}},
		{use: "create [PROJECT]", short: "Create a project", run: createProjects,
			example: "payments -s 'https://git.example.com/payments/*' -d 'https://kubernetes.default.svc,payments-*'\n" +
				"-f payments.yaml",
			flags: append(flagsOf(projectFields), upsertFlag, flag{"file,f", "", "a file or URL of projects, or -"})},
		{use: "set PROJECT", short: "Change a project", example: "payments --orphaned-resources",
			flags: flagsOf(projectFields),
			run: func(c *call) error {
				if !anyGiven(c, flagsOf(projectFields)) {
					return misuse("give a flag that says what to set")
				}
				return c.changeProject(func(r *rules) error { return apply(c, projectFields, r) })
			}},
		{use: "edit PROJECT", short: "Change a project in $EDITOR", example: "payments", run: editProject},
		{use: "delete PROJECT...", short: "Delete projects", example: "payments", run: func(c *call) error {
			return c.eachArg(func(name string) error {
				return c.deleting(name, false, func() error {
					return c.send(http.MethodDelete, remote.Path("projects", name), nil, nil, nil)
				})
			})
		}},
		roleCommand(), windowsCommand(),
	},
		addAndRemove("source PROJECT URL", "a permitted repository", "https://git.example.com/apps.git", nil, false,
			func(c *call, r *rules) (*[]string, string) { return &r.SourceRepos, c.args[1] }),
		addAndRemove("source-namespace PROJECT NAMESPACE", "a namespace for Applications", "team-payments", nil, false,
			func(c *call, r *rules) (*[]string, string) { return &r.SourceNamespaces, c.args[1] }),
		addAndRemove("destination PROJECT SERVER NAMESPACE", "a permitted destination",
			"https://kubernetes.default.svc web",
			[]flag{{"name", false, "SERVER is a cluster's name"}}, true,
			func(c *call, r *rules) (*[]argo.Destination, argo.Destination) {
				return &r.Destinations, argo.Destination{
					Server: either(c.on("name"), "", c.args[1]), Name: either(c.on("name"), c.args[1], ""),
					Namespace: c.args[2],
				}
			}),
		addAndRemove("destination-service-account PROJECT SERVER NAMESPACE ACCOUNT", "an account to act as",
			"https://kubernetes.default.svc web deployer",
			[]flag{{"service-account-namespace", "", "the account's namespace"}}, true,
			func(c *call, r *rules) (*[]argo.DestinationServiceAccount, argo.DestinationServiceAccount) {
				account := strings.TrimPrefix(c.text("service-account-namespace")+":"+c.args[3], ":")
				return &r.DestinationServiceAccounts, serviceAccountOf([]string{c.args[1], c.args[2], account})
			}),
		addAndRemove("signature-key PROJECT KEY-ID", "a key that may sign commits", "4AEE18F83AFDEB23", nil, true,
			func(c *call, r *rules) (*[]argo.SignatureKey, argo.SignatureKey) {
				return &r.SignatureKeys, argo.SignatureKey{KeyID: c.args[1]}
			}),
		addAndRemove("orphaned-ignore PROJECT GROUP KIND", "a kind that is never an orphan", "'' ConfigMap",
			[]flag{{"name", "", "a glob of names"}}, true,
			func(c *call, r *rules) (*[]argo.ResourcePattern, argo.ResourcePattern) {
				return &made(&r.OrphanedResources).Ignore,
					argo.ResourcePattern{Group: c.args[1], Kind: c.args[2], Name: c.text("name")}
			}),
		kindCommands(),
	)}
}

// errSame ends a change that would change nothing.
var errSame = errors.New("nothing to change")

// member adds an item to a list or removes it, and returns errSame if that was so already.
func member[T comparable](list *[]T, item T, add bool) error {
	switch i := slices.Index(*list, item); {
	case add == (i >= 0):
		return errSame
	case add:
		*list = append(*list, item)
	default:
		*list = slices.Delete(*list, i, i+1)
	}
	return nil
}

// addAndRemove returns the two commands for one of a project's lists. With strict, a change that changes nothing fails.
func addAndRemove[T comparable](
	use, what, example string, flags []flag, strict bool, at func(*call, *rules) (*[]T, T),
) []command {
	return mapped([]bool{true, false}, func(add bool) command {
		return command{
			use: either(add, "add-", "remove-") + use, short: either(add, "Add ", "Remove ") + what, flags: flags,
			example: "payments " + example, run: func(c *call) error {
				err := c.changeProject(func(r *rules) error {
					list, item := at(c, r)
					return member(list, item, add)
				})
				text := "'" + strings.Join(c.args[1:], " ") + "' " +
					either(add, "is already in project", "does not exist in project")
				if !errors.Is(err, errSame) {
					return err
				}
				return c.done(either(strict, failed("%s", text), nil), "%s", text)
			},
		}
	})
}

func kindCommands() (commands []command) {
	for _, scope := range []string{"cluster", "namespace"} {
		for _, verb := range []string{"allow", "deny"} {
			cluster := scope == "cluster"
			commands = append(commands, command{
				use:     verb + "-" + scope + "-resource PROJECT GROUP KIND" + either(cluster, " [NAME]", ""),
				short:   either(verb == "allow", "Permit", "Forbid") + " a kind of " + scope + "-scoped object",
				example: "payments " + either(cluster, "'' Namespace", "'' ResourceQuota"),
				flags: []flag{{"list,l", either(cluster, oneOf{"allow", "deny", "white", "black"},
					oneOf{"deny", "allow", "white", "black"}),
					"the list to add it to, or to remove it from"}},
				run: func(c *call) error { return c.changeKinds(cluster, verb == "allow") },
			})
		}
	}
	return commands
}

func (c *call) changeKinds(cluster, allow bool) error {
	white := c.text("list") == "allow" || c.text("list") == "white"
	kind := argo.ResourcePattern{Group: c.args[1], Kind: c.args[2], Name: c.arg(3)}
	err := c.changeProject(func(r *rules) error {
		return member(either(cluster, either(white, &r.ClusterResourceWhitelist, &r.ClusterResourceBlacklist),
			either(white, &r.NamespaceResourceWhitelist, &r.NamespaceResourceBlacklist)), kind, allow == white)
	})
	done := either(allow == white, "is added to", "is removed from")
	if errors.Is(err, errSame) {
		err, done = nil, either(allow == white, "is already present in", "not in")
	}
	return c.done(err, "Group '%s' and kind '%s' %s %s %s resources", kind.Group, kind.Kind, done,
		either(white, "allowed", "denied"), either(cluster, "cluster", "namespaced"))
}

func (c *call) project() (*argo.Project, error) {
	return get[argo.Project](c, remote.Path("projects", c.args[0]), nil)
}

func (c *call) saveProject(project *argo.Project) error {
	return c.send(http.MethodPut, remote.Path("projects", c.args[0]), nil, api.SaveProject{Project: *project}, nil)
}

// changeProject starts over if somebody else writes the project first.
func (c *call) changeProject(change func(*rules) error) error {
	return retry.OnConflict(c.ctx, func(bool) error {
		project, err := c.project()
		if err == nil {
			err = change(&project.Spec)
		}
		if err == nil {
			err = c.saveProject(project)
		}
		return err
	})
}

func editProject(c *call) error {
	project, err := c.project()
	if err != nil {
		return err
	}
	return edit(c, &project.Spec, func(spec *rules) error {
		project.Spec = *spec
		return c.saveProject(project)
	})
}

func createProjects(c *call) (err error) {
	projects := []*argo.Project{{Meta: argo.Meta{Name: c.arg(0)}}}
	if c.text("file") != "" {
		projects, err = readAll[argo.Project](c, c.text("file"), "AppProject")
	}
	for i := 0; i < len(projects) && err == nil; i++ {
		project := projects[i]
		if name := project.Meta.Name; name == "" || name != cmp.Or(c.arg(0), name) {
			return misuse("give the project's name, or a file that has the same one")
		} else if err = apply(c, projectFields, &project.Spec); err == nil {
			err = c.send(http.MethodPost, "projects", nil, api.SaveProject{Project: *project, Upsert: c.on("upsert")},
				nil)
		}
	}
	return err
}

func destinationText(d argo.Destination) string { return cmp.Or(d.Server, d.Name) + "," + d.Namespace }
func kindText(p argo.ResourcePattern) string    { return p.Group + "/" + p.Kind }

func orphansText(o *argo.OrphanedResources) string {
	if o == nil {
		return "disabled"
	}
	return fmt.Sprintf("enabled (warn=%v%s)", o.Warn != nil && *o.Warn,
		either(len(o.Ignore) > 0, fmt.Sprint(", ignored ", len(o.Ignore)), ""))
}

var projectListing = listing[*argo.Project]{
	"NAME,DESCRIPTION,DESTINATIONS,SOURCES,CLUSTER-RESOURCE-WHITELIST,NAMESPACE-RESOURCE-BLACKLIST,SIGNATURE-KEYS," +
		"ORPHANED-RESOURCES,DESTINATION-SERVICE-ACCOUNTS",
	func(p *argo.Project) row {
		count := func(n int, noun string) string { return either(n == 0, "<none>", fmt.Sprint(n, " ", noun)) }
		brief := func(list []string, noun string) string {
			return either(len(list) == 1, strings.Join(list, ""), count(len(list), noun))
		}
		r := &p.Spec
		return row{
			p.Meta.Name, r.Description, brief(mapped(r.Destinations, destinationText), "destinations"),
			brief(r.SourceRepos, "repos"),
			brief(mapped(r.ClusterResourceWhitelist, kindText), "resources"),
			count(len(r.NamespaceResourceBlacklist), "resources"),
			count(len(r.SignatureKeys), "key(s)"), orphansText(r.OrphanedResources),
			brief(mapped(r.DestinationServiceAccounts, func(a argo.DestinationServiceAccount) string {
				return a.Server + "," + a.Namespace + "," + a.DefaultServiceAccount
			}), "destinationServiceAccounts"),
		}
	},
	func(p *argo.Project) string { return p.Meta.Name },
}

func getProject(c *call) error {
	detailed, err := get[api.DetailedProject](c, remote.Path("projects", c.args[0], "detailed"), nil)
	if err != nil {
		return err
	}
	r := &made(&detailed.Project).Spec
	lines := func(list []string) string { return joined(list, "\n", "<none>") }
	return c.show(detailed.Project, func() {
		c.facts(29, "Name:", detailed.Project.Meta.Name, "Description:", r.Description,
			"Destinations:", lines(mapped(r.Destinations, destinationText)), "Repositories:", lines(r.SourceRepos),
			"Source Namespaces:", lines(r.SourceNamespaces),
			"Scoped Repositories:", lines(mapped(detailed.Repositories, repoListing.name)),
			"Allowed Cluster Resources:", lines(mapped(r.ClusterResourceWhitelist, kindText)),
			"Scoped Clusters:", lines(mapped(detailed.Clusters, clusterListing.name)),
			"Denied Namespaced Resources:", lines(mapped(r.NamespaceResourceBlacklist, kindText)),
			"Signature keys:", joined(mapped(r.SignatureKeys, func(k argo.SignatureKey) string { return k.KeyID }),
				", ", "<none>"),
			"Orphaned Resources:", orphansText(r.OrphanedResources))
	})
}
