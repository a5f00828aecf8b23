package diff_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// What the server makes of a plan is tested in package apply. These tests cover what needs no server.

// object reads a Widget from the YAML of its fields.
func object(t testing.TB, fields string) manifest.Object {
	t.Helper()
	manifests, err := manifest.Decode("test.yaml",
		[]byte("{apiVersion: a.example/v1, kind: Widget, metadata: {name: w}, "+fields+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return manifests[0].Object
}

func text(o manifest.Object) string {
	data, _ := o.JSON()
	return string(data)
}

func widgetType(t testing.TB) *schema.Type {
	t.Helper()
	crd := object(t, `apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  spec: {group: a.example, names: {kind: Widget}, versions: [{name: v1, served: true, schema: {openAPIV3Schema: {
    type: object, properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {
      tags: {type: array, x-kubernetes-list-type: set, items: {type: string}},
      selector: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}},
      ports: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port, protocol], items: {
        type: object, x-kubernetes-preserve-unknown-fields: true,
        properties: {port: {type: integer}, protocol: {type: string, default: TCP}}}},
      env: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: {
        type: object, properties: {name: {type: string}, value: {type: string}, valueFrom: {type: string}}}}}}}}}}]}`)
	return schema.FromCRD(crd)[object(t, "").GVK()]
}

// applied returns live with managedFields as an apply of git would have left them.
func applied(git, live manifest.Object, t *schema.Type) manifest.Object {
	record := diff.Compare(git, git, diff.Options{Type: t}).Update(func(string) bool { return true })
	live = live.Clone()
	live.Set(append(live.List("metadata", "managedFields"), record.List("metadata", "managedFields")...),
		"metadata", "managedFields")
	return live
}

func TestCompare(t *testing.T) {
	kind := widgetType(t)
	for _, tc := range []struct{ name, was, live, git, want string }{
		{"numbers go by value", "", "a: 1, b: 0.5", "a: 1.0, b: 5e-1", ""},
		{"integers keep 64 bits", "", "a: 9007199254740992", "a: 9007199254740993",
			"spec.a: 9007199254740993 in git, 9007199254740992 in the cluster"},
		{"a string is no number", "", "a: 1", `a: "1"`, `spec.a: "1" in git, 1 in the cluster`},
		{"null is unset", "", "a: 1, b: null", "a: null", ""},
		{"a key's default", "", "ports: [{port: 1, protocol: TCP}]", "ports: [{port: 1}]", ""},
		{"others' items stay", "", "tags: [x, a, z], env: [{name: X}, {name: A}]", "tags: [a], env: [{name: A}]", ""},
		{"an atomic map is git's alone", "", "selector: {a: a, b: b}", "selector: {a: a}",
			`spec.selector.b: not in git, "b" in the cluster`},
		{"a list without keys is too", "", "a: [1, 2]", "a: [1]", "spec.a: [1] in git, [1,2] in the cluster"},
		{"a field leaves git", "a: 1", "a: 1, b: 2", "", "spec.a: not in git, 1 in the cluster"},
		{"an odd key leaves git", `env: [{name: '<"é">'}]`, `env: [{name: '<"é">'}, {name: X}]`, "",
			`spec.env[<"é">]: not in git, {"name":"<\"é\">"} in the cluster`},
		{"a member leaves a set", "tags: [a, b]", "tags: [a, b, x]", "tags: [a]",
			`spec.tags[b]: not in git, "b" in the cluster`},
		{"order", "", "env: [{name: A}, {name: X}, {name: B}]", "env: [{name: B}, {name: A}]",
			`spec.env: in the order ["B","A"] in git, ["A","B"] in the cluster`},
		{"repeats go by turn", "", "env: [{name: A, value: a}, {name: A, value: b}]",
			"env: [{name: A, value: a}, {name: A, value: c}]",
			`spec.env[A#2].value: "c" in git, "b" in the cluster`},
		{"a long value is cut", "", "", "a: " + strings.Repeat("é", 99),
			`spec.a: "` + strings.Repeat("é", 29) + `… in git, not in the cluster`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			spec := func(fields string) manifest.Object { return object(t, "spec: {"+fields+"}") }
			live := applied(spec(tc.was), spec(tc.live), kind)
			plan := diff.Compare(diff.Prepare(spec(tc.git), kind), live, diff.Options{Type: kind})
			if got := fmt.Sprint(plan.Changes); got != "["+tc.want+"]" {
				t.Errorf("got %s\nwant [%s]", got, tc.want)
			}
		})
	}
}

func TestAnUpdateKeepsOthersItemsInTheirPlaces(t *testing.T) {
	kind := widgetType(t)
	live := object(t, "spec: {tags: [x, a, w, b, z]}")
	plan := diff.Compare(object(t, "spec: {tags: [a, c, b]}"), live, diff.Options{Type: kind})
	if got := fmt.Sprint(plan.Update(nil).Get("spec", "tags")); got != "[x a w c b z]" {
		t.Error(got)
	}
}

func TestSpare(t *testing.T) {
	kind := widgetType(t)
	const git = "spec: {a/b: 1, m: {x: 1, z: 1}, steps: [{name: a, w: 1}, {name: b, w: 1}], env: [{name: A, value: a}]}"
	const live = "spec: {a/b: 2, m: {x: 2}, steps: [{name: x}, {name: a, w: 2}, {name: b, w: 2}], env: [{name: A, " +
		"value: b}]}"
	const all = `spec.a/b spec.env[A].value spec.m.x spec.m.z spec.steps`
	for _, tc := range []struct{ rule, gone string }{
		{"/spec/a~1b", "spec.a/b "},
		{"/spec/m", "spec.m.x spec.m.z "},
		{"/spec/m/z", "spec.m.z "},
		{"/spec/env/0/value", "spec.env[A].value "},
		{"/spec/env", "spec.env[A].value "},
		{"/spec", all},
		{"/spec/absent/7", ""},
		{`.spec.env[] | select(.name == "A")`, "spec.env[A].value "},
		{`.spec.env[-1].value`, "spec.env[A].value "},
		{`.spec.env[0:][0].value`, "spec.env[A].value "},
		{`.spec.steps[].w`, ""},
		{`.spec.steps[].w, (.spec.steps[] | select(.name == "x"))`, " spec.steps"},
		{`.spec.m | select(.x > 1) | .x`, "spec.m.x "},
		{`.spec.absent[]`, ""},
		{`.`, all},
	} {
		t.Run(tc.rule, func(t *testing.T) {
			rule := diff.Rule{JQPaths: []string{tc.rule}}
			if tc.rule[0] == '/' {
				rule = diff.Rule{JSONPointers: []string{tc.rule}}
			}
			ignore, err := diff.NewIgnore(rule)
			if err != nil {
				t.Fatal(err)
			}
			for _, live := range []manifest.Object{object(t, live), applied(object(t, git), object(t, live), kind)} {
				spared, _, err := diff.Spare(object(t, git), live, diff.Sparing{Type: kind, Ignore: ignore})
				var paths []string
				for _, change := range diff.Compare(spared, live, diff.Options{Type: kind}).Changes {
					paths = append(paths, change.Path.String())
				}
				if got, want := strings.Join(paths, " "), strings.Replace(all, tc.gone, "", 1); got != want ||
					err != nil || spared.Key() != live.Key() {
					t.Errorf("got %q, want %q, from %s (%v)", got, want, text(spared), err)
				}
			}
		})
	}
}

func TestFaultyRulesLeaveTheOthers(t *testing.T) {
	ignore, err := diff.NewIgnore(diff.Rule{JSONPointers: []string{"spec", "/spec/a"},
		JQPaths: []string{".spec[", "until(false; .)"}})
	if got := fmt.Sprint(err); !strings.Contains(got, `"spec" must start with a slash`) ||
		!strings.Contains(got, `".spec["`) {
		t.Error(got)
	}
	spared, _, err := diff.Spare(object(t, "spec: {a: 1}"), object(t, "spec: {a: 2}"), diff.Sparing{Ignore: ignore})
	if !strings.Contains(fmt.Sprint(err), "ran for more than 1s") || spared.Get("spec", "a") != nil {
		t.Errorf("got %s and %v", text(spared), err)
	}
	if ignore, err := diff.NewIgnore(diff.Rule{}); ignore != nil || err != nil {
		t.Errorf("an empty rule gives %v and %v", ignore, err)
	}
}

func TestFingerprint(t *testing.T) {
	const entry = "{manager: a, time: '1', fieldsV1: {'f:spec': {}}}"
	with := func(metadata, rest string) [16]byte {
		return diff.Fingerprint(object(t, "metadata: {name: w, managedFields: ["+entry+"], "+metadata+"}, "+
			"spec: {a: [1, 2], b: x}, "+rest))
	}
	for name, got := range map[string][16]byte{
		"status": with("", "status: {a: 1}"),
		"versions": with("resourceVersion: '2', generation: 2, "+
			"annotations: {deployment.kubernetes.io/revision: '2'}", ""),
		"a time": with("managedFields: [{manager: a, time: '2', fieldsV1: {'f:spec': {}, 'f:status': {}}}]", ""),
		"status entries": with("managedFields: [{manager: b, fieldsV1: {'f:status': {}}}, "+entry+
			", {manager: c, subresource: status, fieldsV1: {'f:metadata': {}}}]", ""),
	} {
		if got != with("", "") {
			t.Errorf("%s should not count", name)
		}
	}
	seen := map[[16]byte]string{with("", ""): "the original"}
	for name, got := range map[string][16]byte{
		"a uid": with("uid: u", ""), "a label": with("labels: {a: b}", ""),
		"a swapped label": with("labels: {b: a}", ""),
		"an annotation":   with("annotations: {a: b}", ""),
		"an owner":        with("managedFields: [{manager: b, fieldsV1: {'f:spec': {}}}]", ""),
		"an order":        with("", "spec: {a: [2, 1], b: x}"), "a type": with("", "spec: {a: [1, '2'], b: x}"),
		"swapped values": with("", "spec: {b: [1, 2], a: x}"), "nesting": with("", "spec: {a: [[1], 2], b: x}"),
		"an empty map": with("", "c: {}"), "an empty list": with("", "c: []"), "false": with("", "c: false"),
		"zero": with("", "c: 0"),
	} {
		if other, ok := seen[got]; ok {
			t.Errorf("%s has the fingerprint of %s", name, other)
		}
		seen[got] = name
	}
}

func TestRedactPair(t *testing.T) {
	secret := func(value string) manifest.Object {
		return object(t, `apiVersion: v1, kind: Secret, type: Opaque, data: {same: hush, other: `+value+`},
    stringdata: [hush],
  metadata: {name: s, labels: {a: b}, annotations: {note: plain, kapp.k14s.io/original: 'cut "data": {"a": "hush"',
    kubectl.kubernetes.io/last-applied-configuration: '{"kind": "Secret", "stringData": {"a": "hush"}}'}}`)
	}
	original := secret("hush1")
	a, b := diff.RedactPair(original, secret("hush2"))
	if all := text(a) + text(b); strings.Contains(all, "hush") || text(original) != text(secret("hush1")) {
		t.Fatal(all)
	}
	if a.String("data", "same") != b.String("data", "same") || a.String("data", "other") == b.String("data", "other") {
		t.Errorf("the masks should differ where the values do: %v and %v", a["data"], b["data"])
	}
	if a.Name()+a.Label("a")+a.Annotation("note")+a.String("type") != "sbplainOpaque" {
		t.Errorf("too much is masked: %s", text(a))
	}
	if plain := object(t, "data: {a: b}"); text(diff.Redact(plain)) != text(plain) || diff.Redact(nil) != nil {
		t.Error("only a Secret should change")
	}
}

func TestScaleTarget(t *testing.T) {
	for fields, want := range map[string]string{
		"spec: {scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: a}}":           "apps StatefulSet n/a",
		"spec: {scaleTargetRef: {apiVersion: extensions/v1beta1, kind: Deployment, name: a}}": "apps Deployment n/a",
		"spec: {scaleTargetRef: {name: a}}":                                                   "apps Deployment n/a",
		"spec: {scaleTargetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, " +
			"name: a}}": "argoproj.io Rollout n/a",
		"apiVersion: flagger.app/v1beta1, kind: Canary, spec: {targetRef: {name: a}}": "apps Deployment n/a",
		"kind: VerticalPodAutoscaler, spec: {targetRef: {kind: Deployment, name: a}}": "",
	} {
		got := ""
		if key, ok := diff.ScaleTarget(object(t, "metadata: {name: s, namespace: 'n'}, "+fields)); ok {
			got = key.Group + " " + key.String()
		}
		if got != want {
			t.Errorf("%s targets %q, want %q", fields, got, want)
		}
	}
}
