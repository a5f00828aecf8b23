package cluster_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/cluster"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/manifest"
)

// For a second after a CRD gains a field, a watch that was already open sends objects without that field.
func TestAWriteOfANewFieldOutweighsTheWatch(t *testing.T) {
	const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: boxes.grow.example},
  spec: {group: grow.example, scope: Namespaced, names: {kind: Box, plural: boxes}, versions: [
    {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {%s}}}}]}}`
	c := testenv.Shared(t)
	namespace := c.Namespace(t)
	c.Apply(t, "", fmt.Sprintf(crd, "try: {type: integer}"))
	key := c.Apply(t, namespace, "{apiVersion: grow.example/v1, kind: Box, metadata: {name: box}}")[0].Key()
	boxes := c.Resource(t, "grow.example/v1", "Box")
	view := cluster.Connect(t.Context(), c.Client, argo.Tracking{}, nil).View("app", func(bool) {})
	view.Declare([]manifest.Key{key})
	cached := func() manifest.Object {
		o, err := view.Get(t.Context(), boxes, key)
		if err != nil {
			t.Fatal(err)
		}
		return o
	}
	cached()

	c.Apply(t, "", fmt.Sprintf(crd, "try: {type: integer}, colour: {type: string}"))
	var written manifest.Object
	try := 0
	testenv.Eventually(t, func() error {
		try++
		patch := fmt.Sprintf(`{"try":%d,"colour":"red"}`, try)
		written = c.Patch(t, "grow.example/v1", "Box", namespace, "box", "test", patch)
		if written.String("colour") == "" {
			return errors.New("the server drops the new field")
		}
		return nil
	})
	testenv.Eventually(t, func() error {
		if cached().Get("try") != written.Get("try") {
			return errors.New("the watch has not told of the write")
		}
		return nil
	})
	view.Wrote(boxes, written)
	if got := cached().String("colour"); got != "red" {
		t.Errorf("the cached colour is %q", got)
	}
}
