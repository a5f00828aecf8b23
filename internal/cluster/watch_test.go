package cluster

import (
	"testing"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

func TestAWriteDuringAListDoesNotOutliveADeletion(t *testing.T) {
	c := testenv.Shared(t)
	namespace, maps := c.Namespace(t), c.Resource(t, "v1", "ConfigMap")
	key := c.Apply(t, namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: brief}}")[0].Key()
	view := Connect(t.Context(), c.Client, argo.Tracking{}, nil).View("app", func(bool) {})
	view.Declare([]manifest.Key{key})
	entry, err := view.Entry(t.Context(), maps, key)
	if entry == nil {
		t.Fatal(err)
	}
	// The test takes the follower's place, to put the write in the middle of a list.
	w := entry.watch
	view.mu.Lock()
	w.stop()
	view.mu.Unlock()
	w.following.Lock()
	defer w.following.Unlock()

	w.handle(kube.Event{Type: kube.Listing})
	view.Wrote(maps, c.Patch(t, "v1", "ConfigMap", namespace, "brief", "test", `{"data":{"a":"b"}}`))
	c.Delete(t, "v1", "ConfigMap", namespace, "brief")
	later := c.Apply(t, namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: later}}")[0]
	w.handle(kube.Event{Type: kube.Listed, Object: kube.Header{ResourceVersion: later.String("metadata", "resourceVersion")}})
	if entry, err := view.Entry(t.Context(), maps, key); entry != nil || err != nil {
		t.Errorf("the cache holds %v, %v", entry, err)
	}
}
