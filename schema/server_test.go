package schema_test

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

var samples = []string{`{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, labels: {a: b}}, spec: {
  selector: {matchLabels: {a: b}}, strategy: {rollingUpdate: {maxSurge: 1}},
  template: {metadata: {labels: {a: b}}, spec: {
    imagePullSecrets: [{name: a}], volumes: [{name: v, emptyDir: {}}], containers: [{name: a, image: a, args: [a],
      env: [{name: A, value: b}], ports: [{containerPort: 1}], resources: {limits: {cpu: 1}}}]}}}}`,
	`{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 1, targetPort: a}]}}`,
	`{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: YQ==}, stringData: {b: c}}`,
	`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: a}, spec: {}}`,
	`{apiVersion: agreement.example/v1, kind: Widget, metadata: {name: a}, spec: {size: 1, counts: {a: 1}, tags: [a],
  rules: [{name: a}], free: {known: {}}, bare: {}, inner: {apiVersion: v1, kind: A, metadata: {name: a}}}}`,
}

// mutate sets, adds or removes one field or item, anywhere below a map.
func mutate(r *rand.Rand, o manifest.Object, t *schema.Type) {
	values := []any{
		nil, true, int64(1), int64(1 << 40), 1.5, "", "a", "1", "YQ==", "2027-01-02T03:04:05Z", []any{}, []any{"a"},
		[]any{map[string]any{}}, map[string]any{}, map[string]any{"a": "b"},
	}
	value := values[r.IntN(len(values))]
	var edits []func()
	var walk func(node any, t *schema.Type)
	walk = func(node any, t *schema.Type) {
		switch node := node.(type) {
		case map[string]any:
			edits = append(edits, func() { node["unheardOf"] = value })
			if t != nil && len(t.Fields) > 0 {
				name := slices.Sorted(maps.Keys(t.Fields))[r.IntN(len(t.Fields))]
				edits = append(edits, slices.Repeat([]func(){func() { node[name] = value }}, 4)...)
			}
			for _, name := range slices.Sorted(maps.Keys(node)) {
				edits = append(edits, func() { node[name] = value }, func() { delete(node, name) })
				walk(node[name], t.Field(name))
			}
		case []any:
			for i := range node {
				edits = append(edits, func() { node[i] = value })
				walk(node[i], t.Item())
			}
		}
	}
	walk(map[string]any(o), t)
	edits[r.IntN(len(edits))]()
}

// Check must find a fault only where the server refuses the object, and always where the server cannot even read it.
// Either way of writing counts: apply silently wraps an integer that is too large, and create takes a list as bytes.
func TestCheckAgreesWithTheServer(t *testing.T) {
	cluster := testenv.Shared(t)
	namespace, catalog := cluster.Namespace(t), schema.NewCatalog(cluster.Client)
	cluster.Apply(t, "", widgetCRD("agreement.example", ""))
	r := rand.New(rand.NewPCG(1, 2))
	for _, sample := range samples {
		base := decode(t, sample).Object
		typ := typeOf(t, catalog, base.APIVersion(), base.Kind())
		resource := cluster.Resource(t, base.APIVersion(), base.Kind())
		refusals := 0
		for range 200 {
			o := base.Clone()
			if mutate(r, o, typ); o.GVK() != base.GVK() || o.Name() != base.Name() || o["status"] != nil ||
				o.Get("metadata", "namespace") != nil || o.Get("metadata", "managedFields") != nil {
				continue // these are settled before anything is checked or sent
			}
			body, _ := o.JSON()
			query := url.Values{"dryRun": {"All"}, "fieldValidation": {"Strict"}, "fieldManager": {"test"}}
			stored, created := cluster.Client.Call(t.Context(), resource, namespace, "",
				kube.Request{Method: "POST", Query: query, Body: body})
			_, applied := cluster.Client.Call(t.Context(), resource, namespace, "a",
				kube.Request{Method: "PATCH", Query: query, Body: body, ContentType: "application/apply-patch+yaml"})
			faults := schema.Check(manifest.Manifest{Object: o}, typ)
			switch {
			case len(faults) > 0 && created == nil && applied == nil && !droppedList(stored, faults[0].Path):
				t.Errorf("%s\nfound: %s\ncreate: %v\napply: %v", body, messages(faults), created, applied)
			case len(faults) > 0:
				refusals++
			case apierrors.IsBadRequest(created) && applied != nil && !hasNull(map[string]any(o)):
				t.Errorf("%s\nfound nothing, but: %v", body, created)
			}
		}
		if refusals < 10 {
			t.Errorf("only %d mutations of a %s were faults", refusals, base.Kind())
		}
	}
}

// droppedList reports whether the server dropped the list around a key unread, as it does while its feature is off.
func droppedList(stored []byte, key manifest.Path) bool {
	return len(key) > 2 && key[len(key)-2].InList && !bytes.Contains(stored, []byte(`"`+key[len(key)-3].Field+`"`))
}

// hasNull reports whether a map holds a null, which Plumb would not send.
func hasNull(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		values := slices.Collect(maps.Values(value))
		return slices.Contains(values, nil) || hasNull(values)
	case []any:
		return slices.ContainsFunc(value, hasNull)
	default:
		return false
	}
}
