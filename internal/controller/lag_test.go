package controller_test

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
)

// A laggingBody gives nothing while its lock is held.
type laggingBody struct {
	io.ReadCloser
	lag *sync.RWMutex
}

func (b laggingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.lag.RLock()
	defer b.lag.RUnlock()
	return n, err
}

// syncThenLag syncs, and then holds back the events of ConfigMaps until resume is called.
func syncThenLag(t *testing.T, a *plumbtest.App) (resume func()) {
	var lag sync.RWMutex
	restartThrough(a, func(next http.RoundTripper, r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err == nil && r.URL.Path == "/api/v1/configmaps" && r.URL.Query().Has("watch") {
			response.Body = laggingBody{response.Body, &lag}
		}
		return response, err
	})
	a.Sync("{}")
	a.Expect("sync=Synced")
	lag.Lock()
	resume = sync.OnceFunc(lag.Unlock)
	t.Cleanup(resume)
	return resume
}

func TestAPruneHeedsAGuardThatTheWatchHasNotToldYet(t *testing.T) {
	a := start(t, "", configMap("kept", "one"), configMap("guarded", "one"))
	syncThenLag(t, a)
	a.Expect("sync=OutOfSync", "revision="+push(a, configMap("kept", "one")))
	a.Patch(t, "v1", "ConfigMap", a.Name, "guarded", "kubectl-edit",
		`{"metadata":{"annotations":{"argocd.argoproj.io/sync-options":"Prune=false"}}}`)
	a.StartSync("{prune: true}")
	a.Expect("phase=Failed", "its sync options have just changed")
	if live := a.Live("v1", "ConfigMap", "guarded"); live == nil || live.Get("metadata", "deletionTimestamp") != nil {
		t.Error("it was pruned")
	}
}

func TestASyncByHandUndoesWhatTheWatchHasNotToldYet(t *testing.T) {
	t.Parallel()
	for name, count := range map[string]int{"read one by one": 2, "listed": 20} {
		t.Run(name, func(t *testing.T) {
			var manifests []string
			for i := range count {
				manifests = append(manifests, configMap(fmt.Sprint("c", i), "one"))
			}
			a := start(t, "", manifests...)
			resume := syncThenLag(t, a)
			a.Patch(t, "v1", "ConfigMap", a.Name, "c0", "kubectl-edit", `{"data":{"v":"drifted"}}`)
			a.Delete(t, "v1", "ConfigMap", a.Name, "c1")
			a.Sync("{}")
			for _, name := range []string{"c0", "c1"} {
				if got := a.Live("v1", "ConfigMap", name).String("data", "v"); got != "one" {
					t.Errorf("%s holds %q", name, got)
				}
			}
			resume()
			a.Patch(t, "v1", "ConfigMap", a.Name, "c1", "kubectl-edit", `{"data":{"v":"drifted"}}`)
			a.Expect("sync=OutOfSync")
		})
	}
}
