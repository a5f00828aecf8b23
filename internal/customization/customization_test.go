package customization

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

// installation puts "resource.customizations" before each key.
func installation(settings map[string]string) *argo.Installation {
	data := map[string]string{}
	for key, value := range settings {
		data[settingsKey+key] = value
	}
	return &argo.Installation{ConfigMaps: map[string]argo.Config{argo.SettingsConfigMap: {Data: data}}}
}

func saying(message string) string { return `return {status = "Healthy", message = "` + message + `"}` }

func object(apiVersion, kind string) manifest.Object {
	return manifest.Object{"apiVersion": apiVersion, "kind": kind}
}

func TestWhichHealthRuleApplies(t *testing.T) {
	file := func(message string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(saying(message))} }
	set, faults := Parse(installation(map[string]string{
		".health.a.example_One": saying("own key"), ".health.Service": saying("core"), ".useOpenLibs.Service": "true",
		"": fmt.Sprintf(`{a.example/One: {health.lua: '%s'}, '*.example/T*': {health.lua: '%s'},
  'a.example/Tw*': {health.lua: '%s', health.lua.useOpenLibs: true}}`, saying("lost"), saying("wide"),
			saying("narrow")),
	}), fstest.MapFS{
		"a.example/Two/health.lua": file("lost"), "b.example/One/health.lua": file("file"),
		"_.example/_/health.lua": file("wild file"), "Pod/health.lua": file("core file"),
	})
	if faults != nil {
		t.Fatal(faults)
	}
	for _, tc := range [][3]string{
		{"a.example/v1", "One", "own key"}, {"v1", "Service", "core"}, {"a.example/v1", "Two", "narrow"},
		{"b.example/v1", "Two", "wide"}, {"b.example/v1", "One", "file"}, {"c.example/v1", "One", "wild file"},
		{"v1", "Pod", "core file"}, {"networking.k8s.io/v1", "Ingress", "Waiting for a load balancer's address"},
	} {
		if got, err := set.Health.Assess(object(tc[0], tc[1])); err != nil || got.Message != tc[2] {
			t.Errorf("%v: got %v, %v", tc, got, err)
		}
	}
}

func TestIgnoreDifferences(t *testing.T) {
	set, faults := Parse(installation(map[string]string{
		".ignoreDifferences.all":             "managedFieldsManagers: [keda]",
		".ignoreDifferences.Service":         "jsonPointers:\r\n- /spec/a\r\n",
		".ignoreResourceUpdates.all":         "jsonPointers: [/status]",
		".knownTypeFields.apps_Deployment":   "[{field: spec, type: core/v1/PodSpec}]",
		".ignoreDifferences.apps_Deployment": "",
		"":                                   "apps/*: {ignoreDifferences: 'jqPathExpressions: [.spec.b]'}",
	}), nil)
	want := "[{* *   [] [] [keda]} { Service   [/spec/a] [] []} {apps *   [] [.spec.b] []}]"
	if got := fmt.Sprint(set.IgnoreDifferences); got != want || faults != nil {
		t.Errorf("got %s, %q", got, faults)
	}
}

func TestActions(t *testing.T) {
	set, faults := Parse(installation(map[string]string{".actions.a.example_One": `
mergeBuiltinActions: true
discovery.lua: return {own = {params = {{name = "n"}}}}
definitions: [{name: own, action.lua: 'obj.by = "setting" return obj'}]`}), fstest.MapFS{
		"a.example/One/actions/discovery.lua":    {Data: []byte(`return {filed = {displayName = "Filed"}}`)},
		"a.example/One/actions/filed/action.lua": {Data: []byte(`obj.by = "file" return obj`)},
	})
	o := object("a.example/v1", "One")
	if got := fmt.Sprint(set.Actions.List(o)); got != "[{filed [] false  Filed} {own [{n}] false  }] <nil>" ||
		faults != nil {
		t.Errorf("got %s, %q", got, faults)
	}
	for name, want := range map[string]string{"own": "setting", "filed": "file"} {
		if effects, err := set.Actions.Run(o, name, nil, time.Now()); err != nil || effects[0].Patch["by"] != want {
			t.Errorf("%s: got %v, %v", name, effects, err)
		}
	}
}

func TestFaults(t *testing.T) {
	for _, tc := range [][3]string{
		{".health.Service", "return +", "resource.customizations.health.Service line:1"},
		{".helth.Service", "x", `"helth" is no type of customization`},
		{".health.a_b_C", "x", "the form is resource.customizations.<type>.<group>_<Kind>"},
		{".ignoreDifferences.Service", "jsonPointer: [/a]", `unknown field "jsonPointer"`},
		{".actions.all", "definitions: []", "actions are for one kind"},
		{".actions.Pod", "definitions: [{name: a, action.lua: +}]", "resource.customizations.actions.Pod[a] line:1"},
		{"", "- a list", "resource.customizations: "},
	} {
		set, faults := Parse(installation(map[string]string{tc[0]: tc[1], ".health.Pod": saying("fine")}), nil)
		if len(faults) != 1 || !strings.Contains(faults[0], tc[2]) {
			t.Errorf("%s: got %q, want %q", tc[0], faults, tc[2])
		}
		if got, _ := set.Health.Assess(object("v1", "Pod")); got.Message != "fine" {
			t.Errorf("%s: another kind's rule is lost", tc[0])
		}
	}
	set, _ := Parse(installation(map[string]string{".health.Service": "return +"}), nil)
	if got, err := set.Health.Assess(object("v1", "Service")); got.Status != health.Unknown || err == nil {
		t.Errorf("a script that does not compile gives %v, %v", got, err)
	}
}

func TestSame(t *testing.T) {
	in := installation(map[string]string{".health.Pod": "return"})
	set, _ := Parse(in, nil)
	in.ConfigMaps[argo.SettingsConfigMap].Data["url"] = "https://cd.example"
	if !set.Same(in) || set.Same(installation(nil)) || (*Set)(nil).Same(in) {
		t.Error("Same must look at the customizations, and at nothing else")
	}
}
