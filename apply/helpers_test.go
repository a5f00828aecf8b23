package apply_test

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A recorder notes the requests of one client that concern objects, each as a word such as "apply" or "dry-update".
type recorder struct {
	next     http.RoundTripper
	mu       sync.Mutex
	requests []string
}

func (r *recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	word := map[string]string{"GET": "get", "PATCH": "apply", "PUT": "update", "POST": "create",
		"DELETE": "delete"}[request.Method]
	if request.URL.Query().Has("dryRun") {
		word = "dry-" + word
	}
	if word != "get" || strings.Contains(request.URL.Path, "/namespaces/") {
		r.mu.Lock()
		r.requests = append(r.requests, word)
		r.mu.Unlock()
	}
	return r.next.RoundTrip(request)
}

// take returns the requests since it was last called.
func (r *recorder) take() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests := strings.Join(r.requests, " ")
	r.requests = nil
	return requests
}

func recorded(config *rest.Config) (*kube.Client, *recorder) {
	r := &recorder{}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { r.next = next; return r })
	return must(kube.NewClient(config)), r
}

var catalogs sync.Map

func catalogOf(cluster *testenv.Cluster) *schema.Catalog {
	catalog, _ := catalogs.LoadOrStore(cluster, schema.NewCatalog(cluster.Client))
	return catalog.(*schema.Catalog)
}

// patient returns an Applier whose dry runs do not run out of time on a loaded machine.
func patient(client *kube.Client, catalog *schema.Catalog) *apply.Applier {
	a := apply.New(client, catalog)
	a.DryRunLimit *= 20
	return a
}

func decode(t testing.TB, yaml string) manifest.Manifest {
	t.Helper()
	manifests, err := manifest.Decode("app.yaml", []byte(yaml))
	if err != nil || len(manifests) != 1 {
		t.Fatalf("%d objects and the error %v in\n%s", len(manifests), err, yaml)
	}
	return manifests[0]
}

func unless(ok bool, complaint string) error {
	if ok {
		return nil
	}
	return errors.New(complaint)
}
