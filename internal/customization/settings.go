package customization

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/action"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/glob"
	"github.com/plumbcd/plumb/lua"
	"github.com/plumbcd/plumb/manifest"
)

// A setting is one type of customization for one pattern of kinds.
type setting struct {
	name string // as messages give it
	text string
}

// The single key spells two types differently.
var typeNames = map[string]string{"health.lua": "health", "health.lua.useOpenLibs": "useOpenLibs"}

func (p *parser) readSettings() {
	byPattern := p.gather()
	for _, pattern := range slices.Sorted(maps.Keys(byPattern)) {
		if _, err := glob.Check(pattern, "group/Kind"); err != nil {
			p.faultf("%s: %v", settingsKey, err)
		}
		for _, kind := range slices.Sorted(maps.Keys(byPattern[pattern])) {
			s := byPattern[pattern][kind]
			if strings.TrimSpace(s.text) == "" {
				continue
			}
			switch kind {
			case "health":
				p.readHealth(pattern, s)
			case "actions":
				p.readActions(pattern, s)
			case "ignoreDifferences":
				p.readIgnoreDifferences(pattern, s)
			case "useOpenLibs", "ignoreResourceUpdates", "knownTypeFields":
				// Every script has the safe libraries, an event that changes nothing compared is cheap, and types
				// come from the cluster's schema.
			default:
				p.faultf("%s: %q is no type of customization, and has no effect", s.name, kind)
			}
		}
	}
}

// gather returns the settings by pattern and type. A key of its own beats an entry of the single key.
func (p *parser) gather() map[string]map[string]setting {
	byPattern := map[string]map[string]setting{}
	add := func(pattern, kind string, s setting) {
		pattern = strings.TrimPrefix(pattern, "/")
		if byPattern[pattern] == nil {
			byPattern[pattern] = map[string]setting{}
		}
		byPattern[pattern][kind] = s
	}
	var single map[string]map[string]any
	p.decode(setting{settingsKey, p.set.settings[settingsKey]}, &single)
	for pattern, entry := range single {
		for field, value := range entry {
			text, isText := value.(string)
			if !isText && value != nil {
				encoded, _ := manifest.EncodeValue(value) // it was decoded from YAML just now
				text = string(encoded)
			}
			add(pattern, cmp.Or(typeNames[field], field), setting{settingsKey + "[" + pattern + "]." + field, text})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.set.settings)) {
		if key == settingsKey {
			continue
		}
		kind, name, _ := strings.Cut(strings.TrimPrefix(key, settingsKey+"."), ".")
		pattern := strings.Replace(name, "_", "/", 1)
		switch {
		case name == "" || strings.Contains(pattern, "_"):
			p.faultf("%s has no effect: the form is %s.<type>.<group>_<Kind>", key, settingsKey)
			continue
		case name == "all":
			pattern = "*/*"
		}
		add(pattern, kind, setting{key, p.set.settings[key]})
	}
	return byPattern
}

// decode reads what it can of a setting. It reports an unknown field, which is likely a misspelt one, and goes on.
func (p *parser) decode(s setting, into any) bool {
	if err := yaml.Unmarshal([]byte(s.text), into); err != nil {
		p.faultf("%s: %v", s.name, err)
		return false
	}
	if err := yaml.UnmarshalStrict([]byte(s.text), into); err != nil {
		p.faultf("%s: %v", s.name, err)
	}
	return true
}

func (p *parser) readHealth(pattern string, s setting) {
	rule, err := health.Script(s.name, s.text)
	if err != nil {
		p.faultf("%v", err)
	}
	p.rules = append(p.rules, healthRule{pattern, func() (health.Rule, error) { return rule, err }})
}

func (p *parser) readActions(pattern string, s setting) {
	var spec struct {
		Discovery   string `json:"discovery.lua"`
		Merge       bool   `json:"mergeBuiltinActions"`
		Definitions []struct {
			Name   string `json:"name"`
			Source string `json:"action.lua"`
		} `json:"definitions"`
	}
	if strings.Contains(pattern, "*") {
		p.faultf("%s has no effect: actions are for one kind, not for a pattern", s.name)
		return
	}
	if !p.decode(s, &spec) {
		return
	}
	compile := func(name, source string) action.Script {
		script, err := lua.Compile(s.name+"["+name+"]", source)
		if err != nil {
			p.faultf("%v", err)
		}
		return func() (*lua.Script, error) { return script, err }
	}
	scripts := action.Scripts{Merge: spec.Merge, Actions: map[string]action.Script{}}
	if spec.Discovery != "" {
		scripts.Discovery = compile("discovery.lua", spec.Discovery)
	}
	for _, d := range slices.Backward(spec.Definitions) { // of two with one name, the first wins
		scripts.Actions[d.Name] = compile(d.Name, d.Source)
	}
	p.set.Actions.Settings[groupKind(pattern)] = scripts
}

func (p *parser) readIgnoreDifferences(pattern string, s setting) {
	var rule argo.IgnoreDifferences
	if p.decode(s, &rule) {
		kind := groupKind(pattern)
		rule.Group, rule.Kind, rule.Namespace, rule.Name = kind.Group, kind.Kind, "", ""
		p.set.IgnoreDifferences = append(p.set.IgnoreDifferences, rule)
	}
}
