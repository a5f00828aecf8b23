package store_test

import (
	"net/http"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
)

// stalled lets no watch begin.
type stalled struct{ http.RoundTripper }

func (s stalled) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Query().Has("watch") {
		<-r.Context().Done()
	}
	return s.RoundTripper.RoundTrip(r)
}

func TestCatchUpDoesNotDependOnTheWatch(t *testing.T) {
	cluster := testenv.Shared(t)
	namespace, config := cluster.Install(t), rest.CopyConfig(cluster.Config)
	write := func(project string) {
		cluster.Apply(t, namespace, `{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: app},
  spec: {destination: {}, project: `+project+`}}`)
	}
	write("old")
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return stalled{next} })
	client, _ := kube.NewClient(config)
	s, err := store.Open(t.Context(), client, namespace)
	if err != nil {
		t.Fatal(err)
	}
	write("new")
	if err := s.CatchUp(t.Context()); err != nil || s.Apps.Get(namespace, "app").Spec.Project != "new" {
		t.Errorf("the project is %q (%v)", s.Apps.Get(namespace, "app").Spec.Project, err)
	}
}
