package schema_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

func decode(t testing.TB, text string) manifest.Manifest {
	t.Helper()
	manifests, err := manifest.Decode("a.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return manifests[0]
}

func typeOf(t testing.TB, source schema.Source, apiVersion, kind string) *schema.Type {
	t.Helper()
	typ, err := source.Type(t.Context(), manifest.Object{"apiVersion": apiVersion, "kind": kind}.GVK())
	if err != nil {
		t.Fatal(err)
	}
	return typ
}

func messages(faults []*manifest.Error) string { return manifest.Summary(1<<20, faults...) }

// pod takes the fields of a container, and then those of the spec.
const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: web, %s}], %s}"

func TestCheckMessages(t *testing.T) {
	catalog := schema.NewCatalog(testenv.Shared(t).Client)
	container := func(fields string) string { return fmt.Sprintf(pod, fields, "") }
	spec := func(fields string) string { return fmt.Sprintf(pod, "image: a", fields) }
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
	const deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\n"
	for _, tc := range []struct{ text, want string }{
		{container("env: [{name: MY_FLAG, value: False}]"),
			"a.yaml:4: Pod p: spec.containers[web].env[MY_FLAG].value is the boolean False, " +
				"but must be a string; quote it"},
		{container("env: [{name: A}, {name: A, value: 010}]"),
			"env[A#2].value is the number 010, but must be a string; quote it"},
		{container("ports: [{containerPort: 53, hostPort: '1'}]"),
			`[containerPort=53,protocol=TCP].hostPort is the string "1", but must be an integer; ` +
				"remove the quotes"},
		{container("ports: [{name: dns}]"), "ports[dns].containerPort is missing; each item of this list needs one"},
		{container("env: [{value: a}]"), "env[0].name is missing; each item of this list needs one"},
		{container("env: {A: b}"), `env is a map, but must be a list; start each item with "- "`},
		{container("command: sh"), `command is the string "sh", but must be a list; put it in [ ]`},
		{container("resources: {limits: {memory: 1GB}}"), "such as 250m, 1.5 or 128Mi; did you mean 1G?"},
		{container("resources: {limits: {memory: 64mi}}"), "did you mean 64Mi?"},
		{container("ports: [{containerPort: 4294967296}]"), "but must be between -2147483648 and 2147483647"},
		{container("restart: Always"), "containers[web].restart is not a known field; did you mean restartPolicy?"},
		{container("imgae: a"), "did you mean image?"},
		{container("image_pull_policy: a"), "did you mean imagePullPolicy?"},
		{container("pullPolicy: a"), "did you mean imagePullPolicy?"},
		{container("zzz: a"), "zzz is not a known field"},
		{container("limits: {cpu: 1}"), "it belongs at spec.containers[web].resources.limits"},
		{container("volumes: []"), "it belongs at spec.volumes"},
		{container("runAsUser: 1"), "it belongs at spec.containers[web].securityContext.runAsUser"},
		{spec("env: []"), "it belongs at spec.containers[web].env"},
		{spec("labels: {}"), "it belongs at metadata.labels"},
		{deployment + "spec: {containers: []}", "it belongs at spec.template.spec.containers"},
		{deployment + "replicas: 1", "it belongs at spec.replicas"},
		{deployment + "spec: {replica: 1}", "did you mean replicas?"},
		{secret + "stringData: {pin: 1234}", "stringData.pin is a number, but must be a string; quote it"},
		{secret + "data: {word: hush!}", "data.word is not base64; encode it, or move it to stringData"},
		{secret + "stringData: hush", "stringData is a string, but must be a map"},
		{secret + "immutable: hush", "immutable is a string, but must be a boolean"},
		{secret + "stringData: [name: hush]",
			`stringData is a list, but must be a map; remove the "- " before its fields`},
		// The server accepts the rest.
		{container("resources: {limits: {cpu: 0.5, memory: 1e3, a: ' 1'}}, args: ~"), ""},
		{container("resources: {limits: {cpu: '1e-999999999'}}, ports: [{containerPort: 1.0}]"), ""},
		{spec("affinity: ~, imagePullSecrets: [{}]") + "\nstatus: {phase: 1}", ""},
		{secret + "data: {a: '', b: \"YQ==\\n\"}", ""},
	} {
		m := decode(t, tc.text)
		faults := schema.Check(m, typeOf(t, catalog, m.Object.APIVersion(), m.Object.Kind()))
		if got := messages(faults); !strings.HasSuffix(got, tc.want) || len(faults) != min(len(tc.want), 1) {
			t.Errorf("%s\n got %s\nwant %s", tc.text, got, tc.want)
		}
	}
}

func TestCheckReportsEveryFaultInOrder(t *testing.T) {
	typ := typeOf(t, schema.NewCatalog(testenv.Shared(t).Client), "v1", "ConfigMap")
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	faults := schema.Check(decode(t, head+"imutable: true\ndata: {a: 1}\nbinaryData: {a: '!'}"), typ)
	var got []string
	for _, fault := range faults {
		cause, _ := errors.AsType[schema.Cause](fault)
		got = append(got, fmt.Sprint(fault.Line, " ", cause.Rule()))
	}
	if want := []string{"4 unknown-field", "5 wrong-type", "6 bad-value"}; !reflect.DeepEqual(got, want) {
		t.Fatalf("got %q", got)
	}
	if unknown, ok := errors.AsType[*schema.UnknownFieldError](faults[0]); !ok || unknown.Spelling != "immutable" {
		t.Errorf("got %#v", unknown)
	}

	many := head + "data:\n"
	for i := range 1200 {
		many += fmt.Sprintf("  k%d: 1\n", i)
	}
	if faults = schema.Check(decode(t, many), typ); len(faults) != 1001 ||
		!strings.HasSuffix(faults[1000].Error(), "200 more faults") {
		t.Errorf("got %d faults", len(faults))
	}
}

func TestCheckWhole(t *testing.T) {
	m := decode(t, "apiVersion: a.example/v1\nkind: Widget\nmetadata: {name: w}\nspec: {rules: [{level: 1}]}")
	typ := schema.FromCRD(decode(t, widgetCRD("a.example", "")).Object)[m.Object.GVK()]
	const key = "a.yaml:4: Widget w: spec.rules[level=1].name is missing; each item of this list needs one"
	if got := messages(schema.Check(m, typ)); got != key {
		t.Error(got)
	}
	const required = "\na.yaml:4: Widget w: spec.size is missing; the CRD requires it"
	if got := messages(schema.CheckWhole(m, typ)); got != key+required {
		t.Error(got)
	}
}

func TestDropUnknown(t *testing.T) {
	const head = "apiVersion: a.example/v1\nkind: Widget\nmetadata: {name: w}\n"
	got := decode(t, head+"a: 1\nspec: {b: ~, free: {c: 1}, rules: [{name: r, d: 1}], size: {e: 1}}").Object
	want := decode(t, head+"spec: {free: {c: 1}, rules: [{name: r}], size: {e: 1}}").Object
	schema.DropUnknown(got, schema.FromCRD(decode(t, widgetCRD("a.example", "")).Object)[got.GVK()])
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestItemKey(t *testing.T) {
	ports := typeOf(t, schema.NewCatalog(testenv.Shared(t).Client), "v1", "Service").Field("spec").Field("ports")
	key := func(text string) string {
		item, _ := manifest.DecodeValue("", []byte(text))
		return fmt.Sprint(ports.ItemKey(item))
	}
	if key("port: 53") != key("{port: 53, protocol: TCP, name: a}") ||
		key("port: 53") != key("{port: 53, protocol: ~}") {
		t.Error("the default protocol makes another key")
	}
	if key("port: 53") == key("{port: 53, protocol: UDP}") || key("port: 53") == key("port: '53'") {
		t.Error("different keys are equal")
	}
	if _, complete := ports.ItemKey("text"); complete {
		t.Error("a string has a key")
	}
}

func BenchmarkCheck(b *testing.B) {
	typ := typeOf(b, schema.NewCatalog(testenv.Shared(b).Client), "v1", "Pod")
	for _, size := range []int{5, 500, 5000} {
		m := decode(b, fmt.Sprintf(pod, "env: ["+strings.Repeat("{name: A, value: b},", size)+"]", ""))
		b.Run(fmt.Sprint(size, " variables"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				schema.Check(m, typ)
			}
		})
	}
}
