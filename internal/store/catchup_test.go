package store_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
)

const version = "argoproj.io/v1alpha1"

// openStalled returns a store whose watches do not begin until resume is called.
func openStalled(t *testing.T, cluster *testenv.Cluster, namespace string) (_ *store.Store, resume func()) {
	config, resumed := rest.CopyConfig(cluster.Config), make(chan struct{})
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return testenv.Transport(func(r *http.Request) (*http.Response, error) {
			if r.URL.Query().Has("watch") {
				select {
				case <-r.Context().Done():
				case <-resumed:
				}
			}
			return next.RoundTrip(r)
		})
	})
	client, _ := kube.NewClient(config)
	s, err := store.Open(t.Context(), client, namespace)
	if err != nil {
		t.Fatal(err)
	}
	return s, func() { close(resumed) }
}

func TestCatchUpDoesNotDependOnTheWatch(t *testing.T) {
	cluster := testenv.Shared(t)
	namespace := cluster.Install(t)
	write := func(project string, names ...string) {
		for _, name := range names {
			cluster.Apply(t, namespace, `{apiVersion: `+version+`, kind: Application, metadata: {name: `+name+`},
				spec: {destination: {}, project: `+project+`}}`)
		}
	}
	write("old", "changed", "deleted", "replaced", "same")
	s, resume := openStalled(t, cluster, namespace)
	write("passing", "changed", "deleted", "replaced", "brief", "made")
	for _, name := range []string{"deleted", "replaced", "brief"} {
		cluster.Delete(t, version, "Application", namespace, name)
	}
	write("new", "changed", "replaced", "made")
	if err := s.CatchUp(t.Context()); err != nil {
		t.Fatal(err)
	}

	var mu sync.Mutex
	var seen []string
	s.Apps.Subscribe(func(_, app *argo.Application) {
		mu.Lock()
		defer mu.Unlock()
		if app != nil {
			seen = append(seen, app.Meta.Name+":"+app.Spec.Project)
		}
	})
	expect := func(want string) {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		if got := strings.Join(slices.Sorted(slices.Values(seen)), " "); got != want {
			t.Errorf("a subscriber has seen %s, want %s", got, want)
		}
	}
	expect("changed:new same:old")

	// What the watch has still to tell brings back nothing that is over.
	resume()
	write("later", "deleted", "last")
	testenv.Eventually(t, func() error {
		mu.Lock()
		defer mu.Unlock()
		if !slices.Contains(seen, "last:later") {
			return errors.New("the watch lags")
		}
		return nil
	})
	expect("changed:new deleted:later last:later made:new replaced:new same:old")
}

func TestCatchUpKeepsTheNamespacesThatAreAddedMeanwhile(t *testing.T) {
	cluster := testenv.Shared(t)
	namespace, other := cluster.Install(t), cluster.Namespace(t)
	cluster.Apply(t, other, `{apiVersion: `+version+`, kind: Application, metadata: {name: app},
		spec: {destination: {}, project: default}}`)
	var s *store.Store
	widen := sync.OnceFunc(func() {
		cluster.Apply(t, namespace, `{apiVersion: v1, kind: ConfigMap, data: {application.namespaces: `+other+`},
			metadata: {name: argocd-cmd-params-cm, labels: {app.kubernetes.io/part-of: argocd}}}`)
		testenv.Eventually(t, func() error {
			if s.Apps.Get(other, "app") == nil {
				return errors.New("the namespace is not followed yet")
			}
			return nil
		})
	})
	config := rest.CopyConfig(cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return testenv.Transport(func(r *http.Request) (*http.Response, error) {
			if strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadataList") { // only CatchUp asks for that
				widen()
			}
			return next.RoundTrip(r)
		})
	})
	client, _ := kube.NewClient(config)
	s, err := store.Open(t.Context(), client, namespace)
	if err == nil {
		err = s.CatchUp(t.Context())
	}
	if err != nil || s.Apps.Get(other, "app") == nil {
		t.Errorf("the Application has been dropped (%v)", err)
	}
}
