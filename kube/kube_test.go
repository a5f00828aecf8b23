package kube_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

func configMap(namespace, name string) manifest.Object {
	return manifest.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"namespace": namespace, "name": name}}
}

func TestANameCannotLeadToAnotherPath(t *testing.T) {
	cluster := testenv.Shared(t)
	namespace := cluster.Namespace(t)
	cluster.Apply(t, namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept}}")
	for _, name := range []string{"", "..", "x/../kept", "kept?x=1", "%6bept"} {
		if err := cluster.Client.Delete(t.Context(), kube.ConfigMaps, namespace, name, kube.DeleteOptions{}); err == nil {
			t.Errorf("deleting %q succeeded", name)
		}
	}
	if cluster.Get(t, "v1", "ConfigMap", namespace, "kept") == nil {
		t.Error("another object was deleted")
	}
}

func TestDiscoveryNamesTheServedVersionAndOutlastsADeadAPI(t *testing.T) {
	cluster := testenv.Shared(t)
	cluster.Apply(t, "", `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.dead.example},
		spec: {group: dead.example, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: none, namespace: default}}}`)
	defer cluster.Delete(t, "apiregistration.k8s.io/v1", "APIService", "", "v1.dead.example")
	client, _ := kube.NewClient(cluster.Config)
	testenv.Eventually(t, func() error {
		_, err := client.Resource(t.Context(), schema.GroupVersionKind{Group: "dead.example", Version: "v1", Kind: "Thing"})
		if err == nil || errors.Is(err, kube.ErrUnknownKind) {
			return fmt.Errorf("a kind of a dead API gave: %w", err)
		}
		return nil
	})
	client.Rediscover()
	if r, err := client.Resource(t.Context(), schema.GroupVersionKind{Group: "apps", Kind: "Deployment"}); err != nil ||
		r.Plural != "deployments" || r.Version != "v1" || !r.Namespaced {
		t.Errorf("got %+v, %v", r, err)
	}
	_, err := client.Resource(t.Context(), schema.GroupVersionKind{Group: "batch", Version: "v1beta1", Kind: "CronJob"})
	if !errors.Is(err, kube.ErrUnknownKind) || !strings.Contains(err.Error(), "use batch/v1") {
		t.Errorf("got %v", err)
	}
}

func TestListReadsEveryPageAndSaysWhatItemsAre(t *testing.T) {
	cluster := testenv.Shared(t)
	namespace := cluster.Namespace(t)
	for i := range 501 {
		if _, err := cluster.Client.Create(t.Context(), kube.ConfigMaps, configMap(namespace, fmt.Sprint("c", i)), kube.WriteOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	objects, err := cluster.Client.List(t.Context(), kube.Selection{Resource: kube.ConfigMaps, Namespace: namespace})
	if err != nil || len(objects) != 501 || objects[500].Kind() != "ConfigMap" || objects[0].APIVersion() != "v1" {
		t.Errorf("got %d objects, %v", len(objects), err)
	}
}

func TestARequestThatIsCancelledMidAnswerLogsNothing(t *testing.T) {
	config := rest.CopyConfig(testenv.Shared(t).Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return testenv.Transport(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			if err == nil {
				_ = response.Body.Close()
				response.Body = io.NopCloser(iotest.ErrReader(context.Canceled))
			}
			return response, err
		})
	})
	client, _ := kube.NewClient(config)
	var logged strings.Builder
	ctx := klog.NewContext(t.Context(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&logged))))
	if _, err := client.Do(ctx, kube.Request{Path: "/version"}); !errors.Is(err, context.Canceled) || logged.Len() > 0 {
		t.Errorf("got %v, and the log %q", err, logged.String())
	}
}

func TestFollowListsAgainWhenItsWatchHasExpired(t *testing.T) {
	cluster := testenv.Shared(t)
	namespace, config := cluster.Namespace(t), rest.CopyConfig(cluster.Config)
	cluster.Apply(t, namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: early}}")
	var expired atomic.Bool
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return testenv.Transport(func(r *http.Request) (*http.Response, error) {
			if !r.URL.Query().Has("watch") || expired.Swap(true) {
				return next.RoundTrip(r)
			}
			// What happens now is lost to the watch, as after a compaction.
			cluster.Delete(t, "v1", "ConfigMap", namespace, "early")
			cluster.Apply(t, namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: missed}}")
			gone := `{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"Expired","code":410}}` + "\n"
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(gone))}, nil
		})
	})
	client, _ := kube.NewClient(config)
	var mu sync.Mutex
	held := map[string]bool{}
	go client.Follow(t.Context(), kube.Selection{Resource: kube.ConfigMaps, Namespace: namespace}, func(e kube.Event) {
		mu.Lock()
		defer mu.Unlock()
		switch e.Type {
		case kube.Listing:
			clear(held)
		case kube.Put:
			held[e.Object.Name] = true
		case kube.Failed:
			t.Errorf("an expired watch is no failure: %v", e.Err)
		default:
			delete(held, e.Object.Name)
		}
	})
	holds := func(name string) {
		testenv.Eventually(t, func() error {
			mu.Lock()
			defer mu.Unlock()
			if !maps.Equal(held, map[string]bool{name: true}) {
				return fmt.Errorf("holds %v, want only %s", held, name)
			}
			return nil
		})
	}
	holds("missed")
	cluster.Delete(t, "v1", "ConfigMap", namespace, "missed")
	cluster.Apply(t, namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: late}}")
	holds("late")
}

func TestAnAggregatedAPIThatIsDownStaysAmongTheAPIVersions(t *testing.T) {
	t.Parallel()
	cluster := testenv.Start(t, testenv.Options{})
	cluster.Apply(t, "", `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example},
  spec: {group: down.example, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
    service: {namespace: default, name: absent}}}`)
	testenv.Eventually(t, func() error {
		cluster.Client.Rediscover()
		api, err := cluster.Client.API(t.Context())
		if err == nil && !slices.Contains(api.APIVersions, "down.example/v1") {
			err = errors.New("it is not listed")
		}
		return err
	})
}
