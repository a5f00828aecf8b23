package apply_test

import (
	"bytes"
	"cmp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/jsonpath"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// A scene follows one object in a namespace of its own. NS in a manifest stands for that namespace.
type scene struct {
	*testing.T
	apply.Options
	cluster   *testenv.Cluster
	client    *kube.Client
	applier   *apply.Applier
	requests  *recorder
	namespace string
	git       manifest.Manifest
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := &scene{T: t, cluster: testenv.Shared(t)}
	s.namespace = s.cluster.Namespace(t)
	s.client, s.requests = recorded(s.cluster.Config)
	s.restart()
	return s
}

// restart replaces the Applier with one that remembers nothing.
func (s *scene) restart() { s.applier = patient(s.client, catalogOf(s.cluster)) }

func (s *scene) commit(yaml string) *scene {
	s.Helper()
	s.git = decode(s.T, strings.ReplaceAll(yaml, "NS", s.namespace))
	if s.resource().Namespaced {
		s.git.Object.Set(s.namespace, "metadata", "namespace")
	}
	s.git.Object.Set("yes", "metadata", "annotations", "tracked")
	return s
}

func (s *scene) resource() kube.Resource {
	return s.cluster.Resource(s.T, s.git.Object.APIVersion(), s.git.Object.Kind())
}

func (s *scene) target() apply.Target { return apply.Target{Manifest: s.git, Options: s.Options} }

func (s *scene) live() manifest.Object {
	o := s.git.Object
	return s.cluster.Get(s.T, o.APIVersion(), o.Kind(), o.Namespace(), o.Name())
}

// createAs makes git's object as another tool would: by create, by client-side apply or by server-side apply.
func (s *scene) createAs(manager, how string) {
	s.Helper()
	o, write := s.git.Object.Clone(), s.cluster.Client.Create
	if manager != apply.Manager {
		o.Delete("metadata", "annotations", "tracked")
	}
	switch how {
	case "client-side":
		o.Set(text(o), "metadata", "annotations", lastApplied)
	case "server-side":
		write = s.cluster.Client.Apply
	}
	if _, err := write(s.Context(), s.resource(), o, kube.WriteOptions{Manager: manager}); err != nil {
		s.Fatal(err)
	}
}

// edit changes the live object by a JSON patch, or else by a strategic merge patch, or a merge patch for a custom kind.
func (s *scene) edit(manager, patch string) {
	s.Helper()
	kind := types.StrategicMergePatchType
	if strings.HasPrefix(patch, "[") {
		kind = types.JSONPatchType
	} else if strings.HasSuffix(s.resource().Group, ".example") {
		kind = types.MergePatchType
	}
	body := decode(s.T, "{apiVersion: v1, kind: Patch, metadata: {name: p}, patch: "+patch+"}").Object["patch"]
	manager, subresource, _ := strings.Cut(manager, "/")
	if _, err := s.cluster.Client.Patch(s.Context(), s.resource(), s.git.Object.Namespace(), s.git.Object.Name(), kind,
		[]byte(text(body)), kube.WriteOptions{Manager: manager, Subresource: subresource}); err != nil {
		s.Fatal(err)
	}
}

func (s *scene) compare() apply.Verdict { return s.applier.Compare(s.Context(), s.target(), s.live()) }

func (s *scene) write() (apply.Result, error) {
	return s.applier.Write(s.Context(), s.target(), s.live())
}

func (s *scene) check() error { return s.applier.Check(s.Context(), s.target(), s.live()) }

// sync checks and writes git's object. Afterwards it must be in sync, also for an Applier that remembers nothing.
func (s *scene) sync() apply.Action {
	s.Helper()
	if err := s.check(); err != nil {
		s.Fatalf("the check failed: %v", err)
	}
	result, err := s.write()
	if err != nil {
		s.Fatalf("the write failed: %v", err)
	}
	if v := patient(s.cluster.Client, catalogOf(s.cluster)).Compare(s.Context(), s.target(), s.live()); !v.InSync() {
		s.Fatalf("after the sync there are the changes %v. %s", v.Changes, v.Warning)
	}
	return result.Action
}

func paths(changes []diff.Change) string {
	var all []string
	for _, change := range changes {
		all = append(all, strings.TrimPrefix(change.Path.String(), "spec.template.spec."))
	}
	return strings.Join(all, " ")
}

// wantChanges checks the paths of the changes, with those in a Pod template shortened.
func (s *scene) wantChanges(want string) apply.Verdict {
	s.Helper()
	v := s.compare()
	if got := paths(v.Changes); got != want || v.Missing {
		s.Fatalf("the changes are %q, want %q: %v %s", got, want, v.Changes, v.Warning)
	}
	return v
}

// wantLive checks a JSONPath template, in which POD stands for the Pod template's spec.
func (s *scene) wantLive(template, want string) {
	s.Helper()
	path, out := jsonpath.New("").AllowMissingKeys(true), &bytes.Buffer{}
	err := path.Parse(strings.ReplaceAll(template, "POD", ".spec.template.spec"))
	if err = cmp.Or(err, path.Execute(out, map[string]any(s.live()))); err != nil || out.String() != want {
		s.Fatalf("%s is %q, want %q (%v)", template, out, want, err)
	}
}

// wantRequests checks what has been sent since the last call. Controllers write status at any moment, so a write that
// met a conflict and was repeated after reading counts once.
func (s *scene) wantRequests(want string) {
	s.Helper()
	var got []string
	for word := range strings.FieldsSeq(s.requests.take()) {
		if word == "get" && len(got) > 0 && !strings.Contains(want, "get") {
			got = got[:len(got)-1]
		} else {
			got = append(got, word)
		}
	}
	if strings.Join(got, " ") != want {
		s.Fatalf("the requests were %q, want %q", got, want)
	}
}

func (s *scene) wantError(err error, words ...string) {
	s.Helper()
	if err == nil {
		s.Fatalf("no error, want one that says %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) || len(err.Error()) > 700 {
			s.Fatalf("the error should be short and say %q: %v", word, err)
		}
	}
}

// workloadOf returns a manifest with more fields for its spec, its Pod and its one container.
func workloadOf(kind, spec, pod, container string) string {
	return `apiVersion: apps/v1
kind: ` + kind + `
metadata: {name: web}
spec: {selector: {matchLabels: {app: web}}, ` + comma(spec) + `
  template: {metadata: {labels: {app: web}}, spec: {` + comma(pod) + `
    containers: [{name: web, image: "web:1", ` + container + `}]}}}`
}

func comma(fields string) string {
	if fields == "" {
		return ""
	}
	return fields + ","
}

func deployment(spec string) string { return workloadOf("Deployment", spec, "", "") }
func pod(fields string) string      { return workloadOf("Deployment", "", fields, "") }
func app(fields string) string      { return workloadOf("Deployment", "", "", fields) }

func object(apiVersion, kind, fields string) string {
	return "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: web-NS},\n" + fields + "}"
}

func service(spec string) string   { return object("v1", "Service", "spec: {"+spec+"}") }
func configMap(data string) string { return object("v1", "ConfigMap", "data: {"+data+"}") }

func inContainer(fields string) string {
	return "{spec: {template: {spec: {containers: [{name: web, " + fields + "}]}}}}"
}

// define installs the CRD of the kind Widget in the group NS.example, with the given schema for its spec.
func (s *scene) define(spec string, versions ...string) manifest.Object {
	s.Helper()
	return s.cluster.Apply(s.T, "", s.definition(spec, versions...))[0]
}

func (s *scene) definition(spec string, versions ...string) string {
	var served []string
	for _, name := range append(versions, "v1") {
		served = append(served, "{name: "+name+", served: true, storage: "+text(name == "v1")+
			", schema: {openAPIV3Schema: {type: object, properties: {spec: "+spec+"}}}}")
	}
	return strings.ReplaceAll(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: widgets.NS.example}, spec: {group: NS.example, scope: Namespaced, names: {kind: Widget,
    plural: widgets},
  versions: [`+strings.Join(served, ", ")+`]}}`, "NS", s.namespace)
}

const freeForm = "{type: object, x-kubernetes-preserve-unknown-fields: true}"

func widget(spec string) string { return object("NS.example/v1", "Widget", "spec: {"+spec+"}") }
