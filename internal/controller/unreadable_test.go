package controller_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plumbcd/plumb/internal/serve"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
	"github.com/plumbcd/plumb/kube"
)

// restartFailing starts Plumb anew. The requests that match get a status, until mend is called.
func restartFailing(a *plumbtest.App, status int, match func(*http.Request) bool) (mend func()) {
	var mended atomic.Bool
	a.Stop()
	a.Start(func(o *serve.Options) {
		o.Cluster.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return testenv.Transport(func(r *http.Request) (*http.Response, error) {
				if !mended.Load() && match(r) {
					return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(""))}, nil
				}
				return next.RoundTrip(r)
			})
		})
	})
	return func() { mended.Store(true) }
}

func endsIn(suffix string) func(*http.Request) bool {
	return func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, suffix) }
}

func TestAScaledWorkloadKeepsItsReplicasWhileAutoscalersCannotBeListed(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusForbidden} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			sized := func(name string, replicas int) string {
				return deployment(name, "web") + fmt.Sprintf("  replicas: %d\n", replicas)
			}
			a := start(t, healing, sized("scaled", 1), sized("plain", 1))
			a.Expect("sync=Synced", "phase=Succeeded")
			wantReplicas := func(want string) {
				t.Helper()
				count := func(name string) any { return a.Live("apps/v1", "Deployment", name).Get("spec", "replicas") }
				if got := fmt.Sprint(count("scaled"), count("plain")); got != want {
					t.Fatalf("the replicas are %s, want %s", got, want)
				}
			}
			a.Stop()
			a.Apply(t, a.Name, `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h},
  spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled}}}`)
			if _, err := a.Client.Patch(t.Context(), a.Resource(t, "apps/v1", "Deployment"), a.Name, "scaled", types.MergePatchType,
				[]byte(`{"spec":{"replicas":2}}`), kube.WriteOptions{Manager: "scaler", Subresource: "scale"}); err != nil {
				t.Fatal(err)
			}
			commit := a.Repo.Commit(files{"app/all.yaml": sized("scaled", 1) + sized("plain", 0)})
			mend := restartFailing(a, status, endsIn("/horizontalpodautoscalers"))
			if status != http.StatusForbidden {
				a.Expect("phase=Running", "SyncError=", "whether an autoscaler sets its replicas")
				wantReplicas("2 1")
				mend()
			}
			a.Expect("sync=Synced", "phase=Succeeded", "revision="+commit)
			wantReplicas("2 0")
		})
	}
}

func TestARestartKeepsRandomValuesThatCannotBeReadAtFirst(t *testing.T) {
	t.Parallel()
	in := plumbtest.New(t)
	in.Repo.Commit(files{
		"app/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "app/templates/all.yaml": randomChart,
		"app/values.yaml": "{v: one, mixed: a}",
	})
	a := in.NewApp(healing)
	a.Expect("sync=Synced", "phase=Succeeded")
	password := func() string { return a.Live("v1", "Secret", "s").String("data", "password") }
	before := password()

	mend := restartFailing(a, http.StatusServiceUnavailable, endsIn("/api/v1/secrets"))
	a.Expect("ComparisonError=", "cannot list secrets")
	mend()
	if a.Expect("sync=Synced", "phase=Succeeded"); password() != before {
		t.Error("the password has changed")
	}
}
