package access

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/plumbcd/plumb/internal/argo"
)

// roleDepth is how many g lines are followed in a row, as in Argo CD.
const roleDepth = 10

// Permissions is the policy at one moment, narrowed to one user. It is safe for concurrent use.
type Permissions struct {
	user    *User
	policy  *policy
	project func(name string) *argo.Project
	stale   <-chan struct{}

	mu    sync.Mutex
	views map[string]*view // by project; "" is the view outside all projects
}

// Permissions returns what a user may do now. It returns the same value until the policy changes, so a stream can
// ask again for each event.
func (c *Control) Permissions(u *User) *Permissions {
	if held := u.permissions.Load(); held != nil {
		select {
		case <-held.stale:
		default:
			return held
		}
	}
	stale := c.Changed()
	p := newPermissions(u, c.settings.Load().policy, c.store.Project)
	p.stale = stale
	u.permissions.Store(p)
	return p
}

func newPermissions(u *User, policy *policy, project func(string) *argo.Project) *Permissions {
	p := &Permissions{user: u, policy: policy, project: project}
	p.views = map[string]*view{"": narrow(policy.defaultRole, u.Subject, u.Groups, "", &policy.ruleSet)}
	return p
}

// AppObject returns what policies call an Application or an ApplicationSet, also for its logs.
func AppObject(controlNamespace, project, namespace, name string) string {
	if namespace == "" || namespace == controlNamespace {
		return project + "/" + name
	}
	return project + "/" + namespace + "/" + name
}

// Check is Can with an error of the kind ErrDenied. The error names the object, so where the caller must not learn
// its project, return ErrDenied itself.
func (p *Permissions) Check(resource, action, object string) error {
	if p.Can(resource, action, object) {
		return nil
	}
	return refuse(ErrDenied, "permission denied: %s, %s, %s, sub: %s", resource, action, object, p.user.Subject)
}

// Can reports whether the user may do an action.
func (p *Permissions) Can(resource, action, object string) bool {
	if p.user.Kind == Trusted {
		return true
	}
	if p.policy.broken && (p.user.Kind != Local || p.user.Subject != Admin) {
		return false
	}
	project := projectOf(resource, object)
	p.mu.Lock()
	defer p.mu.Unlock()
	v, ok := p.views[project]
	if !ok {
		v = p.projectView(project)
		p.views[project] = v
	}
	return v.allows(resource, action, object)
}

func projectOf(resource, object string) string {
	switch resource {
	case Projects:
		return object
	case Applications, ApplicationSets, Logs, Exec, Clusters, Repositories:
		if project, _, ok := strings.Cut(object, "/"); ok {
			return project
		}
	}
	return ""
}

func (p *Permissions) projectView(name string) *view {
	global, project := p.views[""], p.project(name)
	if project == nil || p.user.Kind == Anonymous || p.policy.broken {
		return global
	}
	if own, _, ok := splitRoleSubject(p.user.Subject); ok && own != name {
		return narrow(p.policy.defaultRole, "", nil, name, &p.policy.ruleSet)
	}
	added := &p.policy.project(project).ruleSet
	if !global.concernedBy(maps.Keys(added.roles)) && !global.concernedBy(maps.Keys(added.rules)) {
		return global
	}
	v := narrow(p.policy.defaultRole, p.user.Subject, p.user.Groups, name, &p.policy.ruleSet, added)
	// A project cannot take away what policy.default gives.
	v.judge(p.policy.defaultRole, name, &p.policy.ruleSet)
	return v
}

// A view holds the rules that reach one user. The default role, the user and each group are judged apart, and it is
// enough that one of them is allowed and not denied.
type view struct {
	names   map[string]bool // the user's names, groups and roles
	judges  int
	reached map[*rule][]int // the judges that a rule binds
	tables  map[[2]string]*table
}

// narrow leaves out the rules that cannot match an object whose name begins with prefix.
func narrow(defaultRole, subject string, groups []string, prefix string, sets ...*ruleSet) *view {
	v := &view{names: map[string]bool{}, reached: map[*rule][]int{}, tables: map[[2]string]*table{}}
	v.judge(defaultRole, prefix, sets...)
	v.judge(subject, prefix, sets...)
	for _, group := range groups {
		// Only a g line makes a group count, so that a group cannot pass for a user.
		if slices.ContainsFunc(sets, func(s *ruleSet) bool { return s.roles[group] != nil }) {
			v.judge(group, prefix, sets...)
		} else if prefix == "" {
			v.names[group] = true
		}
	}
	return v
}

func (v *view) judge(name, prefix string, sets ...*ruleSet) {
	if name == "" {
		return
	}
	v.judges++
	depth := map[string]int{name: 0}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		v.names[name] = true
		for _, set := range sets {
			for _, r := range set.rules[name] {
				if n := min(len(prefix), len(r.object.prefix)); prefix[:n] == r.object.prefix[:n] {
					v.reached[r] = append(v.reached[r], v.judges)
				}
			}
			for _, role := range set.roles[name] {
				if _, seen := depth[role]; !seen && depth[name] < roleDepth {
					depth[role] = depth[name] + 1
					queue = append(queue, role)
				}
			}
		}
	}
}

func (v *view) concernedBy(subjects func(func(string) bool)) bool {
	for subject := range subjects {
		if v.names[subject] {
			return true
		}
	}
	return false
}

func (v *view) allows(resource, action, object string) bool {
	t, ok := v.tables[[2]string{resource, action}]
	if !ok {
		t = &table{}
		for r := range v.reached {
			if r.matches(&r.resource, resource) && r.matches(&r.action, action) {
				t.add(r)
			}
		}
		v.tables[[2]string{resource, action}] = t
	}
	var denied []int
	t.deny.find(object, func(r *rule) bool {
		denied = append(denied, v.reached[r]...)
		return false
	})
	return t.allow.find(object, func(r *rule) bool {
		return denied == nil || slices.ContainsFunc(v.reached[r],
			func(j int) bool { return !slices.Contains(denied, j) })
	})
}

// A table holds the rules for one resource and action.
type table struct{ allow, deny index }

func (t *table) add(r *rule) {
	into := &t.allow
	if r.deny {
		into = &t.deny
	}
	key := affixes{r.object.prefix, r.object.suffix}
	if len(key.prefix) >= len(key.suffix) {
		key.suffix = ""
	} else {
		key.prefix = ""
	}
	if into.rules == nil {
		into.rules = map[affixes][]*rule{}
	}
	into.rules[key] = append(into.rules[key], r)
	if lengths := [2]int{len(key.prefix), len(key.suffix)}; !slices.Contains(into.lengths, lengths) {
		into.lengths = append(into.lengths, lengths)
	}
}

type affixes struct{ prefix, suffix string }

// An index files each rule under the longer literal end of its object, so that few rules are tried for a name.
type index struct {
	rules   map[affixes][]*rule
	lengths [][2]int
}

// find reports whether accept takes one of the rules that match the object.
func (x *index) find(object string, accept func(*rule) bool) bool {
	for _, n := range x.lengths {
		if n[0]+n[1] > len(object) {
			continue
		}
		for _, r := range x.rules[affixes{object[:n[0]], object[len(object)-n[1]:]}] {
			if r.matches(&r.object, object) && accept(r) {
				return true
			}
		}
	}
	return false
}
