package access

import (
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/argo"
)

// The resources of a policy.
const (
	Applications      = "applications"
	ApplicationSets   = "applicationsets"
	Logs              = "logs"
	Exec              = "exec"
	Projects          = "projects"
	Clusters          = "clusters"
	Repositories      = "repositories"
	WriteRepositories = "write-repositories"
	Certificates      = "certificates"
	Accounts          = "accounts"
	GPGKeys           = "gpgkeys"
	Extensions        = "extensions"
)

// The actions of a policy. Action, Update and Delete also begin the longer actions on an Application's objects.
const (
	Get      = "get"
	Create   = "create"
	Update   = "update"
	Delete   = "delete"
	Sync     = "sync"
	Override = "override"
	Action   = "action"
	Invoke   = "invoke"
)

// Every resource and every action.
var (
	Resources = []string{Applications, ApplicationSets, Logs, Exec, Projects, Clusters, Repositories, WriteRepositories,
		Certificates, Accounts, GPGKeys, Extensions}
	Actions = []string{Get, Create, Update, Delete, Sync, Override, Action, Invoke}
)

// builtIn says what role:readonly and role:admin may do.
var builtIn = []struct{ resource, object, readonly, admin string }{
	{Applications, "*/*", Get, "create update update/* delete delete/* sync override action/*"},
	{ApplicationSets, "*/*", Get, "get create update delete"},
	{Logs, "*/*", Get, ""},
	{Exec, "*/*", "", Create},
	{Projects, "*", Get, "create update delete"},
	{Clusters, "*", Get, "create update delete"},
	{Repositories, "*", Get, "create update delete"},
	{WriteRepositories, "*", Get, "create update delete"},
	{Certificates, "*", Get, "create update delete"},
	{Accounts, "*", Get, Update},
	{GPGKeys, "*", Get, "create delete"},
}

// A rule is one p line.
type rule struct {
	resource, action, object pattern
	deny                     bool
}

// A ruleSet holds the lines of a policy, by their subject.
type ruleSet struct {
	rules    map[string][]*rule
	roles    map[string][]string
	problems []string
}

func newRuleSet() ruleSet { return ruleSet{rules: map[string][]*rule{}, roles: map[string][]string{}} }

func (s *ruleSet) addGlobs(subject, resource, action, object string, deny bool) {
	s.rules[subject] = append(s.rules[subject],
		&rule{globPattern(resource), globPattern(action), globPattern(object), deny})
}

// addLine reads one line. A fault that it can confine to the line goes to s.problems; any other is an error.
func (s *ruleSet) addLine(place, line string, regex bool) error {
	if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
		return nil
	}
	reader := csv.NewReader(strings.NewReader(line))
	reader.TrimLeadingSpace = true
	fields, err := reader.Read()
	report := func(format string, args ...any) {
		s.problems = append(s.problems, place+": "+fmt.Sprintf(format, args...))
	}
	switch {
	case err != nil:
		return errors.New(place + ": a quote is misplaced")
	case (fields[0] != "g" || len(fields) != 3) && (fields[0] != "p" || len(fields) != 6):
		return errors.New(place + `: want "p, subject, resource, action, object, effect" or "g, subject, role"`)
	case fields[1] == "":
		report("the subject is empty, so the line is ignored")
		return nil
	case fields[0] == "g":
		s.roles[fields[1]] = append(s.roles[fields[1]], fields[2])
		return nil
	}
	r := &rule{deny: strings.HasPrefix(strings.ToLower(fields[5]), "deny")}
	if !r.deny && fields[5] != "allow" {
		report("the effect %q is neither allow nor deny, so the line is ignored", fields[5])
		return nil
	}
	for i, p := range []*pattern{&r.resource, &r.action, &r.object} {
		if *p, err = compilePattern(fields[2+i], regex); err != nil && r.deny {
			report("%v, so it denies everything in its place", err)
			*p = globPattern("*")
		} else if err != nil {
			report("%v, so the line is ignored", err)
			return nil
		}
	}
	s.rules[fields[1]] = append(s.rules[fields[1]], r)
	return nil
}

// A policy is argocd-rbac-cm, compiled.
type policy struct {
	ruleSet
	data        map[string]string
	defaultRole string
	scopes      []string
	regex       bool
	broken      bool
	projects    sync.Map // name → *projectPolicy
}

func readPolicy(data map[string]string) *policy {
	p := builtInPolicy(data)
	if err := p.read(); err != nil {
		// The part that cannot be read may deny something, so nothing else is believed either.
		p = builtInPolicy(data)
		p.broken = true
		p.problems = []string{fmt.Sprintf("%s: %v; until that is mended only the user admin has any right",
			argo.RBACConfigMap, err)}
	}
	return p
}

func builtInPolicy(data map[string]string) *policy {
	p := &policy{ruleSet: newRuleSet(), data: data, scopes: []string{"groups"}}
	p.roles["admin"], p.roles["role:admin"] = []string{"role:admin"}, []string{"role:readonly"}
	for _, b := range builtIn {
		for role, actions := range map[string]string{"role:readonly": b.readonly, "role:admin": b.admin} {
			for action := range strings.FieldsSeq(actions) {
				p.addGlobs(role, b.resource, action, b.object, false)
			}
		}
	}
	return p
}

func (p *policy) read() error {
	p.defaultRole = strings.TrimSpace(p.data["policy.default"])
	switch mode := strings.TrimSpace(p.data["policy.matchMode"]); mode {
	case "regex":
		p.regex = true
	case "", "glob":
	default:
		p.problems = append(p.problems, fmt.Sprintf("policy.matchMode is %q, not glob or regex; patterns are globs",
			mode))
	}
	if text := p.data["scopes"]; strings.TrimSpace(text) != "" && yaml.Unmarshal([]byte(text), &p.scopes) != nil {
		return errors.New("scopes is not a list such as [groups, email]")
	}
	for _, key := range slices.Sorted(maps.Keys(p.data)) {
		if !strings.HasPrefix(key, "policy.") || !strings.HasSuffix(key, ".csv") {
			continue
		}
		for i, line := range strings.Split(strings.TrimPrefix(p.data[key], "\ufeff"), "\n") {
			if err := p.addLine(fmt.Sprintf("%s:%d", key, i+1), line, p.regex); err != nil {
				return err
			}
		}
	}
	return nil
}

// A projectPolicy is what the roles of a project add to the policy, for the objects of that project alone.
type projectPolicy struct {
	ruleSet
	source *argo.Project
}

func (p *policy) project(project *argo.Project) *projectPolicy {
	name := project.Meta.Name
	if held, ok := p.projects.Load(name); ok && held.(*projectPolicy).source == project {
		return held.(*projectPolicy)
	}
	compiled := &projectPolicy{newRuleSet(), project}
	for _, role := range project.Spec.Roles {
		subject, place := roleSubject(name, role.Name), fmt.Sprintf("project %s, role %s", name, role.Name)
		compiled.addGlobs(subject, Projects, Get, name, false)
		for _, group := range role.Groups {
			// After a line break the rest would go unread, and the name could choose its own role.
			if strings.Contains(group, "\n") || compiled.addLine(place, "g, "+group+", "+subject, false) != nil {
				compiled.problems = append(compiled.problems,
					fmt.Sprintf("%s: the group %q is ignored; a name with a comma needs double quotes", place, group))
			}
		}
		for line := range strings.Lines(strings.Join(role.Policies, "\n")) {
			if err := compiled.addLine(place, line, p.regex); err != nil {
				compiled.problems = append(compiled.problems, err.Error()+"; until then the role denies everything")
				compiled.addGlobs(subject, "*", "*", "*", true)
			}
		}
	}
	p.projects.Store(name, compiled)
	return compiled
}

func roleSubject(project, role string) string { return "proj:" + project + ":" + role }

func splitRoleSubject(subject string) (project, role string, ok bool) {
	if parts := strings.Split(subject, ":"); len(parts) == 3 && parts[0] == "proj" {
		return parts[1], parts[2], true
	}
	return "", "", false
}
