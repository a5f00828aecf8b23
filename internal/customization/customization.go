// Package customization reads the resource.customizations settings: health rules, actions and ignored differences.
package customization

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/action"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/glob"
	"github.com/plumbcd/plumb/lua"
	"github.com/plumbcd/plumb/manifest"
)

const settingsKey = "resource.customizations"

// A Set is the customizations of one Installation. It is safe for concurrent use.
type Set struct {
	Health            *health.Rules
	Actions           *action.Set
	IgnoreDifferences []argo.IgnoreDifferences // their groups and kinds are globs

	settings map[string]string
}

// Parse reads argocd-cm and, unless scripts is nil, a folder of <group>/<Kind>/health.lua and actions. It also returns
// a line for each fault. A fault costs only its own kind, whose health is Unknown if its script does not compile.
func Parse(in *argo.Installation, scripts fs.FS) (*Set, []string) {
	p := parser{set: &Set{
		settings: settingsOf(in),
		Actions: &action.Set{
			Settings: map[schema.GroupKind]action.Scripts{}, Folder: map[schema.GroupKind]action.Scripts{},
		},
	}}
	p.readSettings()
	fromSettings := len(p.rules)
	if scripts != nil {
		p.readFolder(scripts)
	}
	rules := p.rules
	slices.SortStableFunc(rules[:fromSettings], bySpecificity)
	slices.SortStableFunc(rules[fromSettings:], bySpecificity)
	p.set.Health = health.NewRules(func(kind schema.GroupKind) health.Rule {
		name := strings.TrimPrefix(kind.Group+"/"+kind.Kind, "/")
		for _, r := range rules {
			if glob.Match(r.pattern, name) {
				return orFailing(r.compile())
			}
		}
		return nil
	})
	return p.set, p.faults
}

// Same reports whether Parse would give an equal Set for in, with the same folder. It is false for a nil Set.
func (s *Set) Same(in *argo.Installation) bool {
	return s != nil && maps.Equal(s.settings, settingsOf(in))
}

func settingsOf(in *argo.Installation) map[string]string {
	settings := map[string]string{}
	for key, value := range in.ConfigMaps[argo.SettingsConfigMap].Data {
		if key == settingsKey || strings.HasPrefix(key, settingsKey+".") {
			settings[key] = value
		}
	}
	return settings
}

type parser struct {
	set    *Set
	rules  []healthRule
	faults []string
}

func (p *parser) faultf(format string, args ...any) {
	p.faults = append(p.faults, fmt.Sprintf(format, args...))
}

// A healthRule is for the kinds whose "group/Kind", or "Kind" in the core group, matches its pattern.
type healthRule struct {
	pattern string
	compile func() (health.Rule, error)
}

// bySpecificity puts exact names first, and then the patterns that say most.
func bySpecificity(a, b healthRule) int {
	rank := func(pattern string) int {
		if !strings.ContainsAny(pattern, "*?[{") {
			return 1 << 30
		}
		return len(pattern) - strings.Count(pattern, "*")
	}
	return cmp.Compare(rank(b.pattern), rank(a.pattern))
}

// orFailing keeps a broken script from falling back to another rule, which might let a wave pass too soon.
func orFailing(rule health.Rule, err error) health.Rule {
	if err != nil {
		return func(manifest.Object) (health.Result, error) { return health.Result{}, err }
	}
	return rule
}

func groupKind(pattern string) schema.GroupKind {
	if group, kind, ok := strings.Cut(pattern, "/"); ok {
		return schema.GroupKind{Group: group, Kind: kind}
	}
	return schema.GroupKind{Kind: pattern}
}

// readFolder only lists the scripts. Of the hundreds in such a folder, few are ever needed.
func (p *parser) readFolder(folder fs.FS) {
	if _, err := fs.ReadDir(folder, "."); err != nil {
		p.faultf("the folder of scripts cannot be read: %v", err)
		return
	}
	find := func(pattern string) []string {
		core, _ := fs.Glob(folder, "[^.]*/"+pattern) // fails only for a malformed pattern
		grouped, _ := fs.Glob(folder, "[^.]*/*/"+pattern)
		return append(core, grouped...)
	}
	for _, file := range find("health.lua") {
		pattern := strings.ReplaceAll(strings.TrimSuffix(file, "/health.lua"), "_", "*")
		p.rules = append(p.rules, healthRule{pattern, compileFile(folder, file, health.Script)})
	}
	for _, file := range append(find("actions/discovery.lua"), find("actions/*/action.lua")...) {
		kind, rest, _ := strings.Cut(file, "/actions/")
		scripts, ok := p.set.Actions.Folder[groupKind(kind)]
		if !ok {
			scripts.Actions = map[string]action.Script{}
		}
		if name, ok := strings.CutSuffix(rest, "/action.lua"); ok {
			scripts.Actions[name] = compileFile(folder, file, lua.Compile)
		} else {
			scripts.Discovery = compileFile(folder, file, lua.Compile)
		}
		p.set.Actions.Folder[groupKind(kind)] = scripts
	}
	if len(p.set.Actions.Folder) == 0 && len(find("health.lua")) == 0 {
		p.faultf("the folder of scripts has no <group>/<Kind>/health.lua and no actions")
	}
}

func compileFile[T any](folder fs.FS, file string, compile func(name, source string) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (none T, _ error) {
		source, err := fs.ReadFile(folder, file)
		if err != nil {
			return none, err
		}
		return compile(file, string(source))
	})
}
