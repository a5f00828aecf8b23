package appset

import (
	"reflect"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

func withSpec(t *testing.T, spec string) manifest.Object {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("{metadata: {name: app}, spec: {project: p, destination: {}, " + spec + "}}"))
	if err != nil {
		t.Fatal(err)
	}
	o, _ := manifest.FromJSON(data)
	return o
}

func TestIgnoredFieldsKeepTheirLiveValues(t *testing.T) {
	const revision = `.spec.sources[] | select(.repoURL == "b").targetRevision`
	const tag = `.spec.source.helm.parameters[] | select(.name == "tag")`
	const bare, tagged = `source: {repoURL: a}`, `source: {repoURL: a, helm: {parameters: [{name: tag, value: live}]}}`
	for _, tc := range []struct{ rule, live, generated, want string }{
		{"/spec/syncPolicy/automated", ``, `syncPolicy: {automated: {}}`, ``},
		{"/spec/syncPolicy/automated", `syncPolicy: {automated: {}}`, ``, `syncPolicy: {automated: {}}`},
		{"/spec/sources/0/path", `sources: [{repoURL: a, path: live}]`, `sources: [{repoURL: b, path: new}]`,
			`sources: [{repoURL: b, path: live}]`},
		{"/spec/sources/5/path", bare, bare, bare},
		{revision, `sources: [{repoURL: b, targetRevision: live}]`,
			`sources: [{repoURL: a, targetRevision: new}, {repoURL: b}]`,
			`sources: [{repoURL: a, targetRevision: new}, {repoURL: b, targetRevision: live}]`},
		{revision, bare, `sources: [{repoURL: b, targetRevision: new}]`,
			`sources: [{repoURL: b, targetRevision: new}]`},
		{tag, tagged, bare, tagged},
		{tag, tagged, `source: {repoURL: a, helm: {parameters: [{name: other}, {name: tag, value: new}]}}`,
			`source: {repoURL: a, helm: {parameters: [{name: tag, value: live}, {name: other}]}}`},
		{tag, bare, tagged, bare},
	} {
		rule := argo.SetIgnoredPath{Name: "app", JQPathExpressions: []string{tc.rule}}
		if strings.HasPrefix(tc.rule, "/") {
			rule = argo.SetIgnoredPath{JSONPointers: []string{tc.rule}}
		}
		ignored, err := compileIgnored([]argo.SetIgnoredPath{rule, {Name: "other", JSONPointers: []string{"/spec"}}})
		target := withSpec(t, tc.generated)
		if err == nil {
			err = keepIgnored(t.Context(), ignored, target, withSpec(t, tc.live))
		}
		if err != nil || !reflect.DeepEqual(target, withSpec(t, tc.want)) {
			t.Errorf("%+v: got %v, %v", tc, target, err)
		}
	}
	if _, err := compileIgnored([]argo.SetIgnoredPath{{JQPathExpressions: []string{".["}}}); err == nil {
		t.Error("a malformed expression is passed over")
	}
}

func TestADifferenceLeadsToItsTarget(t *testing.T) {
	var objects func(depth int) *rapid.Generator[map[string]any]
	objects = func(depth int) *rapid.Generator[map[string]any] {
		values := rapid.SampledFrom([]any{"x", int64(1), []any{"x"}})
		if depth > 0 {
			values = rapid.OneOf(values, objects(depth-1).AsAny())
		}
		return rapid.MapOfN(rapid.SampledFrom([]string{"a", "b", "c"}), values, 0, 3)
	}
	rapid.Check(t, func(t *rapid.T) {
		from, to := objects(2).Draw(t, "from"), objects(2).Draw(t, "to")
		before, _ := manifest.Object(from).JSON()
		patch, _ := manifest.Object(difference(from, to)).JSON()
		after, err := jsonpatch.MergePatch(before, patch)
		if got, _ := manifest.FromJSON(after); err != nil || !reflect.DeepEqual(map[string]any(got), to) {
			t.Fatalf("%s gives %s, %v", patch, after, err)
		}
	})
}
