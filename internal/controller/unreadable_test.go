package controller_test

import (
	"bytes"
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

// restartThrough starts Plumb anew, with its requests going through send.
func restartThrough(a *plumbtest.App, send func(http.RoundTripper, *http.Request) (*http.Response, error)) {
	a.Stop()
	a.Start(func(o *serve.Options) {
		o.Cluster.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return testenv.Transport(func(r *http.Request) (*http.Response, error) { return send(next, r) })
		})
	})
}

func answerWith(status int) (*http.Response, error) {
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(""))}, nil
}

// restartFailing starts Plumb anew. The requests that match get a status, until mend is called.
func restartFailing(a *plumbtest.App, status int, match func(*http.Request) bool) (mend func()) {
	var mended atomic.Bool
	restartThrough(a, func(next http.RoundTripper, r *http.Request) (*http.Response, error) {
		if !mended.Load() && match(r) {
			return answerWith(status)
		}
		return next.RoundTrip(r)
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
			if _, err := a.Client.Patch(t.Context(), a.Resource(t, "apps/v1", "Deployment"), a.Name, "scaled",
				types.MergePatchType, []byte(`{"spec":{"replicas":2}}`),
				kube.WriteOptions{Manager: "scaler", Subresource: "scale"}); err != nil {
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
	onlySecret, _, _ := strings.Cut(randomChart, "---") // so that nothing that can be read differs
	in.Repo.Commit(files{
		"app/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "app/templates/all.yaml": onlySecret,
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

// startDial syncs the Dial d, of a kind that has no namespaces and a group of its own.
func startDial(t *testing.T, overrides string) (a *plumbtest.App, group string) {
	t.Parallel()
	in := plumbtest.New(t)
	group = in.Control + ".example.com"
	in.Apply(t, "", fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: dials.%s}, spec: {group: %[1]s, scope: Cluster, names: {kind: Dial, plural: dials},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, group))
	text := "{apiVersion: " + group + "/v1, kind: Dial, metadata: {name: d}}"
	in.Repo.Commit(files{"app/dials.yaml": text, "app/all.yaml": configMap("c", "one")})
	a = in.NewApp(overrides)
	a.Expect("sync=Synced", "phase=Succeeded")
	return a, group
}

// restartEditing starts Plumb anew, with a text replaced in the answers to some requests.
func restartEditing(a *plumbtest.App, old, text string, edit, fail func(*http.Request) bool) {
	restartThrough(a, func(next http.RoundTripper, r *http.Request) (*http.Response, error) {
		if fail(r) {
			return answerWith(http.StatusServiceUnavailable)
		}
		response, err := next.RoundTrip(r)
		if err == nil && edit(r) {
			var body []byte
			body, err = io.ReadAll(response.Body)
			response.Body.Close()
			response.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(old), []byte(text))))
		}
		return response, err
	})
}

// restartWithout starts Plumb anew as if a group were an aggregated API that is down, until mend is called.
func restartWithout(a *plumbtest.App, group string) (mend func()) {
	var mended atomic.Bool
	restartEditing(a, group, "other."+group, endsIn("/apis"), func(r *http.Request) bool {
		return !mended.Load() && strings.HasPrefix(r.URL.Path, "/apis/"+group)
	})
	return func() { mended.Store(true) }
}

func TestAnAPIThatComesBackLosesNoObjectWithoutANamespace(t *testing.T) {
	a, group := startDial(t, healing)
	identity := func() string {
		meta := a.Get(t, group+"/v1", "Dial", "", "d").Map("metadata")
		return meta.String("uid") + meta.String("deletionTimestamp")
	}
	before := identity()
	mend := restartWithout(a, group)
	a.Expect("sync=Unknown", "asking the cluster about "+group)
	mend()
	if a.Expect("sync=Synced", "phase=Succeeded"); identity() != before {
		t.Error("the object has been pruned")
	}
}

func TestADeletionWaitsForAnAPIThatIsDown(t *testing.T) {
	a, group := startDial(t, automated+"\nmetadata: {finalizers: [resources-finalizer.argocd.argoproj.io/background]}")
	mend := restartWithout(a, group)
	a.Remove()
	a.Expect("DeletionError=", "asking the cluster about "+group)
	mend()
	if wantGone(t, a, "Application", ""); a.Get(t, group+"/v1", "Dial", "", "d") != nil {
		t.Error("the object has been left behind")
	}
}

// startUnwatchedDial is startDial for a kind that discovery says cannot be watched.
func startUnwatchedDial(t *testing.T, overrides string) (a *plumbtest.App, wantNoDial func()) {
	a, group := startDial(t, overrides)
	never := func(*http.Request) bool { return false }
	restartEditing(a, `"deletecollection","get","list","patch","create","update","watch"`,
		`"get","list","patch","create","update"`, endsIn("/apis"), never)
	a.Refresh()
	return a, func() {
		t.Helper()
		if a.Get(t, group+"/v1", "Dial", "", "d") != nil {
			t.Error("the object has been left behind")
		}
	}
}

func TestAKindThatCannotBeWatchedIsPruned(t *testing.T) {
	a, wantNoDial := startUnwatchedDial(t,
		"spec: {syncPolicy: {automated: {prune: true}, syncOptions: [PrunePropagationPolicy=background]}}")
	// The test's own finalizer holds it, since the garbage collector may take long to hear of a new kind.
	hold := func(finalizers string) {
		a.Patch(t, a.Control+".example.com/v1", "Dial", "", "d", "test", `{"metadata":{"finalizers":`+finalizers+`}}`)
	}
	hold(`["example.com/hold"]`)
	commit := a.Push(files{"app/dials.yaml": ""})
	a.Expect("revision="+commit, "health=Progressing", "phase=Succeeded")
	a.Refresh()
	hold("null")
	a.Expect("sync=Synced", "health=Healthy")
	wantNoDial()
}

func TestADeletionEndsThoughAKindCannotBeWatched(t *testing.T) {
	a, wantNoDial := startUnwatchedDial(t,
		automated+"\nmetadata: {finalizers: [resources-finalizer.argocd.argoproj.io/background]}")
	// With the ConfigMap gone, no event comes at all.
	a.Expect("revision="+a.Push(files{"app/all.yaml": ""}), "sync=Synced", "phase=Succeeded")
	a.Refresh()
	a.Remove()
	wantGone(t, a, "Application", "")
	wantNoDial()
}

func TestASyncSeesTheHealthOfAKindThatCannotBeWatched(t *testing.T) {
	a, _ := startUnwatchedDial(t, automated)
	group := a.Control + ".example.com"
	a.Configure(fmt.Sprintf(`{"resource.customizations.health.%s_Dial": %q}`, group,
		`return {status = (obj.metadata.labels or {}).ready and "Healthy" or "Progressing"}`))
	a.Expect("health=Progressing")
	a.Push(files{
		"app/dials.yaml": "{apiVersion: " + group + "/v1, kind: Dial, metadata: {name: d, " +
			"annotations: {argocd.argoproj.io/sync-wave: '-1'}}}",
		"app/all.yaml": configMap("c", "two"),
	})
	a.Expect("phase=Running", "to be healthy")
	a.Refresh()
	a.Patch(t, group+"/v1", "Dial", "", "d", "test", `{"metadata":{"labels":{"ready":"yes"}}}`)
	wantValue(t, a, "c", "two")
}
