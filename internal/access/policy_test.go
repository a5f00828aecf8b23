package access

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/casbin/casbin/v2"
	"github.com/casbin/casbin/v2/model"
	"pgregory.net/rapid"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/glob"
)

func permissionsOf(u *User, data map[string]string, projects ...*argo.Project) *Permissions {
	return newPermissions(u, readPolicy(data), projectsByName(projects))
}

func projectsByName(projects []*argo.Project) func(string) *argo.Project {
	byName := map[string]*argo.Project{}
	for _, project := range projects {
		byName[project.Meta.Name] = project
	}
	return func(name string) *argo.Project { return byName[name] }
}

func projectWith(name string, roles ...argo.ProjectRole) *argo.Project {
	return &argo.Project{Meta: argo.Meta{Name: name}, Spec: argo.ProjectSpec{Roles: roles}}
}

func member(groups ...string) *User { return &User{Kind: SSO, Subject: "someone", Groups: groups} }

func TestPolicy(t *testing.T) {
	const everything = "g, ops, role:admin\n"
	admin := &User{Kind: Local, Subject: Admin}
	shop := projectWith("shop",
		argo.ProjectRole{Name: "dev", Groups: []string{"devs", `"cn=a,ou=b"`, "sly, role:admin\n"},
			Policies: []string{"p, proj:shop:dev, applications, sync, */*, allow"}},
		argo.ProjectRole{Name: "torn", Groups: []string{"torn"},
			Policies: []string{"p, proj:shop:torn, applications, *, shop/*, allow", "p, deny"}},
	)
	for _, tc := range []struct {
		name, policy, fallback, mode string
		user                         *User
		yes, no                      string // requests, separated by commas
		problem                      string
	}{
		{name: "nothing by default", user: member("ops"), no: "applications get a/b,projects get a"},
		{name: "admin", user: admin, yes: "applications action/apps/Deployment/restart a/b,exec create a/b,logs get a/n/b",
			no: "extensions invoke x"},
		{name: "readonly", fallback: "role:readonly", user: &User{}, yes: "clusters get https://a,logs get a/b",
			no: "applications sync a/b,exec create a/b"},
		{name: "the default cannot be denied", fallback: "role:readonly", policy: "p, someone, *, *, *, deny",
			user: member(), yes: "applications get a/b"},
		{name: "groups are judged apart", policy: everything + "g, locked, role:none\np, role:none, *, *, *, deny",
			user: member("locked", "ops"), yes: "applications delete a/b"},
		{name: "a group needs a g line", policy: "p, ops, *, *, *, allow", user: member("ops"),
			no: "applications get a/b"},
		{name: "update is not for objects", policy: "p, someone, applications, update, *, allow", user: member(),
			yes: "applications update a/b", no: "applications update//Pod/n/p a/b"},
		{name: "as saved on Windows", policy: "\ufeff# ops\r\n\r\n  g, ops, role:admin\r\n", user: member("ops"),
			yes: "applications sync a/b"},
		{name: "a role stays in its project", user: member("devs"), yes: "applications sync shop/a,projects get shop",
			no: "applications sync other/a,projects get other"},
		{name: "a quoted group", user: member("cn=a,ou=b"), yes: "applications sync shop/a"},
		{name: "a group cannot choose its role", user: member("sly"), no: "projects delete shop"},
		{name: "a role that cannot be read", user: member("torn"), no: "applications get shop/a"},
		{name: "a token stays in its project", policy: "g, proj:other:ci, role:admin",
			user: &User{Kind: ProjectRole, Subject: "proj:other:ci"}, no: "applications get shop/a"},
		{name: "built-in roles work with regex", mode: "regex", policy: everything, user: member("ops"),
			yes: "applications sync a/b"},
		{name: "regex is not anchored", mode: "regex", policy: "p, someone, applications, get, shop/a, allow",
			user: member(), yes: "applications get workshop/ab"},

		{name: "unreadable", fallback: "role:readonly", policy: everything + "p, ops, applications, delete, deny",
			user: member("ops", "admin", "devs"),
			no:   "applications get shop/a,applications sync shop/a", problem: "policy.csv:2: want"},
		{name: "admin can mend it", policy: `p, "`, user: admin, yes: "applications sync a/b",
			problem: "a quote is misplaced"},
		{name: "a malformed deny", policy: everything + "p, ops, applications, delete, [prod/*, deny",
			user: member("ops"),
			yes:  "applications sync prod/a", no: "applications delete prod/a", problem: "malformed"},
		{name: "a misspelt deny", policy: everything + "p, ops, applications, delete, *, Deny # no",
			user: member("ops"), no: "applications delete a/b"},
		{name: "a malformed allow", mode: "regex", policy: "p, someone, *, *, *, allow", user: member(),
			no: "applications get a/b", problem: "not a regular expression"},
		{name: "an empty subject", policy: "g, , role:admin", user: &User{}, no: "applications get a/b",
			problem: "the subject is empty"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			p := permissionsOf(tc.user, map[string]string{"policy.csv": tc.policy, "policy.default": tc.fallback,
				"policy.matchMode": tc.mode}, shop)
			for want, requests := range map[bool]string{true: tc.yes, false: tc.no} {
				for request := range strings.FieldsFuncSeq(requests, func(r rune) bool { return r == ',' }) {
					if f := strings.Fields(request); p.Can(f[0], f[1], f[2]) != want {
						t.Errorf("%s: want %v", request, want)
					}
				}
			}
			if got := strings.Join(p.policy.problems, "\n"); !strings.Contains(got, tc.problem) ||
				(got == "") != (tc.problem == "") {
				t.Errorf("the problems are %q, want %q", got, tc.problem)
			}
		})
	}
}

// oracle answers with casbin, under the model and in the order of steps that Argo CD documents.
type oracle struct {
	global   *casbin.Enforcer
	projects map[string]*casbin.Enforcer
	fallback string
}

func newEnforcer(t *rapid.T, lines []string, regex bool) *casbin.Enforcer {
	m := model.NewModel()
	m.AddDef("r", "r", "sub, res, act, obj")
	m.AddDef("p", "p", "sub, res, act, obj, eft")
	m.AddDef("g", "g", "_, _")
	m.AddDef("e", "e", "some(where (p.eft == allow)) && !some(where (p.eft == deny))")
	m.AddDef("m", "m", "g(r.sub, p.sub) && fits(r.res, p.res) && fits(r.act, p.act) && fits(r.obj, p.obj)")
	e, err := casbin.NewEnforcer(m)
	if err != nil {
		t.Fatal(err)
	}
	e.AddFunction("fits", func(args ...any) (any, error) {
		if regex {
			return regexp.MatchString(args[1].(string), args[0].(string))
		}
		return glob.Match(args[1].(string), args[0].(string)), nil
	})
	for _, line := range append(lines, "p, nobody, x, x, x, allow") {
		add := map[byte]func(...any) (bool, error){'p': e.AddPolicy, 'g': e.AddGroupingPolicy}[line[0]]
		if _, err := add(strings.Split(line, ", ")[1:]); err != nil {
			t.Fatal(err)
		}
	}
	return e
}

func (o oracle) can(u *User, resource, action, object string) bool {
	allows := func(e *casbin.Enforcer, subject string) bool {
		ok, _ := e.Enforce(subject, resource, action, object)
		return ok && subject != ""
	}
	if allows(o.global, o.fallback) {
		return true
	}
	name, _, scoped := strings.Cut(object, "/")
	e, inProject := o.projects[name]
	if inProject = inProject && (scoped && resource != Projects && resource != Accounts || !scoped &&
		resource == Projects); !inProject {
		e = o.global
	} else if u.Kind == ProjectRole && !strings.HasPrefix(u.Subject, "proj:"+name+":") {
		return false
	}
	links, _ := e.GetGroupingPolicy()
	return allows(e, o.fallback) || allows(e, u.Subject) || slices.ContainsFunc(u.Groups, func(group string) bool {
		return slices.ContainsFunc(links, func(link []string) bool { return link[0] == group }) && allows(e, group)
	})
}

func TestAgreesWithCasbin(t *testing.T) {
	of := func(words string) *rapid.Generator[string] { return rapid.SampledFrom(strings.Fields(words)) }
	subject := of("ann bob ops dev role:a role:b role:c proj:p:r proj:pq:r")
	allowed := 0
	rapid.Check(t, func(t *rapid.T) {
		regex := rapid.Bool().Draw(t, "regex")
		resource, action := of("* * applications app* projects {logs,clusters} accounts"),
			of("* * get sync action/* ?et")
		object := of("* */* p/* p* pq/* */web p/web p/w* p/*/web */*b p pq {p,pq}/db p/[dw]* [!p]*")
		if regex {
			resource, action = of(".* . applications ^app projects logs|clusters"), of(".* get ^sync$ action/.*")
			object = of(".* / ^p/ ^p ^pq?/ web$ ^p/web$ ^p/w|db ^(?i)P/ ^p/*web ^p$")
		}
		line := rapid.Custom(func(t *rapid.T) string {
			if rapid.IntRange(0, 2).Draw(t, "kind") == 0 {
				return fmt.Sprintf("g, %s, %s", subject.Draw(t, "member"), subject.Draw(t, "role"))
			}
			return fmt.Sprintf("p, %s, %s, %s, %s, %s", subject.Draw(t, "subject"), resource.Draw(t, "resource"),
				action.Draw(t, "action"), object.Draw(t, "object"), of("allow allow deny").Draw(t, "effect"))
		})
		quoted := func(lines []string) []string {
			return strings.Split(regexp.MustCompile(`\{\S*[^,\s]`).ReplaceAllString(strings.Join(lines, "\n"), `"$0"`),
				"\n")
		}
		global := rapid.SliceOfN(line, 4, 24).Draw(t, "policy")
		o := oracle{newEnforcer(t, global, regex), map[string]*casbin.Enforcer{},
			rapid.SampledFrom([]string{"", "role:a"}).Draw(t, "default")}
		var projects []*argo.Project
		for _, name := range []string{"p", "pq"} {
			own, groups := rapid.SliceOfN(line, 0, 5).Draw(t, name),
				rapid.SliceOfN(of("ops dev ann"), 0, 2).Draw(t, "groups")
			projects = append(projects, projectWith(name,
				argo.ProjectRole{Name: "r", Policies: quoted(own), Groups: groups}))
			own = append(own, fmt.Sprintf("p, proj:%s:r, projects, get, %[1]s, allow", name))
			for _, group := range groups {
				own = append(own, fmt.Sprintf("g, %s, proj:%s:r", group, name))
			}
			o.projects[name] = newEnforcer(t, slices.Concat(global, own), regex)
		}
		data := map[string]string{"policy.csv": strings.Join(quoted(global), "\n"), "policy.default": o.fallback}
		if regex {
			data["policy.matchMode"] = "regex"
		}
		for _, u := range []*User{
			{Kind: Local, Subject: "ann"}, {Kind: SSO, Subject: "bob", Groups: []string{"ops", "dev"}},
			{Kind: ProjectRole, Subject: "proj:p:r"},
		} {
			p := permissionsOf(u, data, projects...)
			for range 25 {
				resource, action := of("applications projects logs accounts").Draw(t, "on"),
					of("get sync action/a/b").Draw(t, "do")
				object := of("p pq p/web p/db pq/web pq/db p/team/web x/web").Draw(t, "to")
				got, want := p.Can(resource, action, object), o.can(u, resource, action, object)
				if got != want {
					t.Fatalf("%s: %s %s %s: got %v, casbin says %v", u.Subject, resource, action, object, got, want)
				} else if got {
					allowed++
				}
			}
		}
	})
	if allowed == 0 {
		t.Error("no request was allowed, so the test shows little")
	}
}

// BenchmarkFilter narrows a policy of 500 rules, all of which reach the user, and filters 5,000 Applications.
func BenchmarkFilter(b *testing.B) {
	for name, pattern := range map[string]string{"projects": "team-%d/*", "prefixes": "team-1/app-%d*",
		"suffixes": "*/app-%d", "roles": ""} {
		var (
			policy   = "g, ops, role:ops\n"
			projects []*argo.Project
			objects  []string
		)
		for i := range 500 {
			project := projectWith(fmt.Sprint("team-", i))
			if projects = append(projects, project); pattern != "" {
				policy += "p, role:ops, applications, get, " + fmt.Sprintf(pattern, i) + ", allow\n"
				continue
			}
			project.Spec.Roles = []argo.ProjectRole{{Name: "r", Groups: []string{"ops"},
				Policies: []string{fmt.Sprintf("p, proj:team-%d:r, applications, get, team-%[1]d/*, allow", i)}}}
		}
		for i := range 5000 {
			objects = append(objects, fmt.Sprintf("team-%d/app-%d", i%500, i))
		}
		compiled, byName := readPolicy(map[string]string{"policy.csv": policy}), projectsByName(projects)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p := newPermissions(member("ops"), compiled, byName)
				for _, object := range objects {
					p.Can(Applications, Get, object)
				}
			}
		})
	}
}
