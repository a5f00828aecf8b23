package schema_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/schema"
)

// widgetCRD returns a CRD, with more properties for its spec.
func widgetCRD(group, more string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v0, served: false, storage: false, schema: {openAPIV3Schema: {type: object}}}
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [size, mode]
            properties:
              size: {type: integer}
              mode: {type: string, default: fast}
              ratio: {type: number, nullable: true}
              port: {x-kubernetes-int-or-string: true}
              anything: {x-kubernetes-preserve-unknown-fields: true}
              free:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties: {known: {type: object, properties: {flag: {type: boolean}}}}
              bare: {type: object}
              counts: {type: object, additionalProperties: {type: integer}, x-kubernetes-map-type: atomic}
              tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
              inner: {type: object, x-kubernetes-embedded-resource: true, properties: {note: {type: string}}}
              rules:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name, level]
                items:
                  type: object
                  required: [name]
                  properties: {name: {type: string}, level: {type: integer, default: 0}}
              %s
`, group, more)
}

// A wire sits between a client and the real server. It records requests, and can answer some in the server's place.
type wire struct {
	http.RoundTripper
	mu     sync.Mutex
	paths  []string
	broken atomic.Pointer[string] // a path that answers 503
}

func (w *wire) RoundTrip(r *http.Request) (*http.Response, error) {
	w.mu.Lock()
	w.paths = append(w.paths, r.URL.Path)
	w.mu.Unlock()
	if broken := w.broken.Load(); broken != nil && *broken == r.URL.Path {
		return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody, Request: r}, nil
	}
	return w.RoundTripper.RoundTrip(r)
}

func (w *wire) count(path string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(w.paths), func(p string) bool { return p != path }))
}

func wiredCatalog(t *testing.T, config *rest.Config) (*schema.Catalog, *wire) {
	t.Helper()
	w := &wire{}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { w.RoundTripper = next; return w })
	client, err := kube.NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	return schema.NewCatalog(client), w
}

func TestBuiltInTypes(t *testing.T) {
	catalog := schema.NewCatalog(testenv.Shared(t).Client)
	deployment := typeOf(t, catalog, "apps/v1", "Deployment")
	spec := deployment.Field("spec")
	podSpec := spec.Field("template").Field("spec")
	container := podSpec.Field("containers").Item()
	finalizers := deployment.Field("metadata").Field("finalizers")
	props := typeOf(t, catalog, "apiextensions.k8s.io/v1", "CustomResourceDefinition").
		Field("spec").Field("versions").Item().Field("schema").Field("openAPIV3Schema")
	for name, holds := range map[string]bool{
		"keys":          slices.Equal(container.Field("ports").Keys, []string{"containerPort", "protocol"}),
		"merge key":     slices.Equal(container.Field("env").Keys, []string{"name"}),
		"default":       container.Field("ports").Item().Field("protocol").Default == "TCP",
		"atomic list":   container.Field("args").Atomic && !container.Field("env").Atomic,
		"set":           !finalizers.Atomic && finalizers.Keys == nil,
		"atomic map":    spec.Field("selector").Atomic && podSpec.Field("nodeSelector").Atomic && !spec.Atomic,
		"unions":        spec.Field("strategy").RetainKeys && podSpec.Field("volumes").RetainKeys,
		"quantity":      container.Field("resources").Field("limits").Field("cpu").Kind == schema.Quantity,
		"int or string": spec.Field("strategy").Field("rollingUpdate").Field("maxSurge").Kind == schema.IntOrString,
		"raw":           typeOf(t, catalog, "apps/v1", "ControllerRevision").Field("data").Open,
		"cycle":         props.Field("properties").Field("a").Field("not").Field("type").Kind == schema.String,
		"any":           props.Field("items").Kind == schema.Any && props.Field("default").Kind == schema.Any,
		"closed":        !podSpec.Open && !podSpec.Custom,
	} {
		if !holds {
			t.Errorf("%s is wrong", name)
		}
	}
}

func TestDocumentsAreReadOnceAndShared(t *testing.T) {
	const path = "/openapi/v3/apis/policy/v1"
	gvk := schema.GroupVersionKind{Group: "policy", Version: "v1", Kind: "PodDisruptionBudget"}
	catalog, w := wiredCatalog(t, testenv.Shared(t).Config)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() { _, _ = catalog.Type(t.Context(), gvk) })
	}
	wg.Wait()
	first := typeOf(t, catalog, "policy/v1", gvk.Kind)
	if w.count(path) > 1 || w.count("/openapi/v3") != 1 {
		t.Errorf("requests: %q", w.paths)
	}
	again, err := catalog.Reload(t.Context(), gvk)
	if again != first || w.count(path) > 1 || w.count("/openapi/v3") != 2 {
		t.Errorf("reloading gave %p for %p, %v, with %q", again, first, err, w.paths)
	}
	other, otherWire := wiredCatalog(t, testenv.Shared(t).Config)
	if typeOf(t, other, "policy/v1", gvk.Kind) != first || otherWire.count(path) != 0 {
		t.Error("a second catalog read the same document")
	}
	gvk.Kind = "Nothing"
	if _, err := catalog.Type(t.Context(), gvk); !errors.Is(err, kube.ErrUnknownKind) {
		t.Errorf("an unknown kind gave %v", err)
	}
}

func TestAFailingGroupAffectsOnlyItselfAndRecovers(t *testing.T) {
	const path = "/openapi/v3/apis/scheduling.k8s.io/v1"
	gvk := schema.GroupVersionKind{Group: "scheduling.k8s.io", Version: "v1", Kind: "PriorityClass"}
	catalog, w := wiredCatalog(t, testenv.Shared(t).Config)
	w.broken.Store(new(path))
	runtime.GC() // drops the document, if an earlier run of this test shared it
	for range 200 {
		if _, err := catalog.Type(t.Context(), gvk); err == nil {
			t.Fatal("no error")
		}
	}
	if n := w.count(path); n > 10 {
		t.Errorf("asked %d times", n)
	}
	typeOf(t, catalog, "v1", "Service")
	w.broken.Store(nil)
	testenv.Eventually(t, func() error { _, err := catalog.Type(t.Context(), gvk); return err })

	w.broken.Store(new("/openapi/v3"))
	if typ, err := catalog.Reload(t.Context(), gvk); typ == nil {
		t.Errorf("a failure hid a known type: %v", err)
	}
}

func TestACallerThatGivesUpFailsNobodyElse(t *testing.T) {
	cluster := testenv.Shared(t)
	cluster.Resource(t, "batch/v1", "Job")
	catalog := schema.NewCatalog(cluster.Client)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, _ = catalog.Type(ctx, schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "Job"})
	typeOf(t, catalog, "batch/v1", "Job")
}

func TestACRDsChangesAreSeenAtOnce(t *testing.T) {
	cluster := testenv.Shared(t)
	group := cluster.Namespace(t) + ".example"
	gvk := schema.GroupVersionKind{Group: group, Version: "v1", Kind: "Widget"}
	catalog := schema.NewCatalog(cluster.Client)
	typeOf(t, catalog, "v1", "Pod") // the index is now older than the CRD
	cluster.Apply(t, "", widgetCRD(group, ""))
	typeOf(t, catalog, group+"/v1", "Widget")

	cluster.Apply(t, "", widgetCRD(group, "one: {type: string}"))
	reloaded, err := catalog.Reload(t.Context(), gvk)
	if reloaded.Field("spec").Field("one") == nil {
		t.Errorf("Reload missed a new field: %v", err)
	}
	if again, _ := catalog.Reload(t.Context(), gvk); again != reloaded {
		t.Error("an unchanged CRD was read again")
	}
	cluster.Apply(t, "", widgetCRD(group, "two: {type: string}"))
	catalog.Forget(group)
	if typeOf(t, catalog, group+"/v1", "Widget").Field("spec").Field("two") == nil {
		t.Error("Forget kept the old type")
	}
}

func TestWithoutAccessToCRDsOpenAPIGivesTheSameType(t *testing.T) {
	cluster := testenv.Shared(t)
	namespace := cluster.Namespace(t)
	gvk := schema.GroupVersionKind{Group: namespace + ".example", Version: "v1", Kind: "Widget"}
	catalog, _ := wiredCatalog(t, cluster.ServiceAccountConfig(t, namespace, "nobody"))
	for _, more := range []string{"", "one: {type: string}"} {
		crd := cluster.Apply(t, "", widgetCRD(gvk.Group, more))[0]
		catalog.Forget(gvk.Group)
		types := schema.FromCRDIn(t.Context(), catalog, crd)
		if len(types) != 1 {
			t.Fatalf("got %d versions", len(types))
		}
		testenv.Eventually(t, func() error {
			published, err := catalog.Type(t.Context(), gvk)
			if err != nil {
				return err
			}
			want, got := types[gvk].Field("spec"), published.Field("spec")
			for name, field := range want.Fields {
				// OpenAPI adds to what an embedded resource requires.
				if name != "inner" && !reflect.DeepEqual(got.Field(name), field) {
					return fmt.Errorf("%s is %+v in OpenAPI, and %+v in the CRD", name, got.Field(name), field)
				}
			}
			return nil
		})
	}
}

func TestSnapshot(t *testing.T) {
	catalog, w := wiredCatalog(t, testenv.Shared(t).Config)
	w.broken.Store(new("/openapi/v3/apis/batch/v1"))
	var file bytes.Buffer
	skipped, err := catalog.Save(t.Context(), &file)
	if err != nil || !strings.Contains(fmt.Sprint(skipped), "batch/v1") {
		t.Fatal(skipped, err)
	}
	saved, err := schema.Load(file.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range [][2]string{{"apps/v1", "Deployment"}, {kube.CRDs.APIVersion(), kube.CRDs.Kind}} {
		if !reflect.DeepEqual(typeOf(t, saved, kind[0], kind[1]), typeOf(t, catalog, kind[0], kind[1])) {
			t.Errorf("%s differs", kind)
		}
	}
	if !typeOf(t, saved, "argoproj.io/v1alpha1", "Application").Custom {
		t.Error("a custom kind is not marked")
	}
	for _, r := range []kube.Resource{kube.Pods, kube.Namespaces} {
		namespaced, err := saved.Namespaced(t.Context(), r.GroupVersionKind)
		if err != nil || namespaced != r.Namespaced {
			t.Errorf("%s: %v, %v", r.Kind, namespaced, err)
		}
	}
	for gvk, want := range map[schema.GroupVersionKind]string{
		{Group: "batch", Version: "v1", Kind: "Job"}:                  schema.ErrNoSchema.Error(),
		{Group: "apps", Version: "v1", Kind: "Deploymnet"}:            "did you mean Deployment?",
		{Group: "extensions", Version: "v1beta1", Kind: "Deployment"}: "use apps/v1",
	} {
		if _, err := saved.Type(t.Context(), gvk); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%s: %v", gvk, err)
		}
	}
	if !slices.Contains(saved.APIVersions(), "apps/v1/Deployment") || !strings.HasPrefix(saved.Version(), "v1.") {
		t.Errorf("version %s, with %v", saved.Version(), saved.APIVersions())
	}
	for _, damaged := range [][]byte{nil, []byte("{}"), file.Bytes()[:file.Len()/2]} {
		if _, err := schema.Load(damaged); err == nil {
			t.Errorf("%.20q was loaded", damaged)
		}
	}
}

func BenchmarkCatalog(b *testing.B) {
	catalog := schema.NewCatalog(testenv.Shared(b).Client)
	typeOf(b, catalog, "v1", "Pod")
	b.Run("hit", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_, _ = catalog.Type(b.Context(), kube.Pods.GroupVersionKind)
		}
	})
	var file bytes.Buffer
	if _, err := catalog.Save(b.Context(), &file); err != nil {
		b.Fatal(err)
	}
	b.Run("load a snapshot and one kind", func(b *testing.B) {
		b.SetBytes(int64(file.Len()))
		for b.Loop() {
			saved, _ := schema.Load(file.Bytes())
			typeOf(b, saved, "v1", "Pod")
		}
	})
}
