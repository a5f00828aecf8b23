package controller_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/serve"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// A fuse stands between Plumb and the cluster. It lets some writes through, and then cuts Plumb off as a kill would:
// the last write happens, but Plumb never learns of it.
type fuse struct {
	mu          sync.Mutex
	left        int
	blown, dead chan struct{}
	created     map[string]int // Pods, by name
}

func (f *fuse) wrap(next http.RoundTripper) http.RoundTripper {
	return testenv.Transport(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") || strings.HasSuffix(r.URL.Path, "/events") ||
			strings.Contains(r.URL.Path, "/leases") {
			return next.RoundTrip(r)
		}
		f.mu.Lock()
		if f.left > 0 {
			response, err := next.RoundTrip(r.WithContext(context.WithoutCancel(r.Context())))
			if err == nil && response.StatusCode == http.StatusCreated && strings.Contains(r.URL.Path, "/pods") {
				body, _ := io.ReadAll(response.Body)
				pod, _ := manifest.FromJSON(body)
				f.created[pod.Name()]++
				response.Body = io.NopCloser(strings.NewReader(string(body)))
			}
			if f.left--; f.left > 0 {
				f.mu.Unlock()
				return response, err
			}
			close(f.blown)
		}
		f.mu.Unlock()
		<-f.dead
		return nil, context.Canceled
	})
}

// killUntil starts Plumb again and again, each time for that many writes, until done. It returns the Pods made.
func killUntil(t *testing.T, in *plumbtest.Installation, writes int, done func() bool) map[string]int {
	created := map[string]int{}
	for range 200 {
		f := &fuse{left: writes, blown: make(chan struct{}), dead: make(chan struct{}), created: created}
		in.Start(func(o *serve.Options) { o.Cluster.Wrap(f.wrap) })
		testenv.Eventually(t, func() error {
			select {
			case <-f.blown:
			case <-time.After(100 * time.Millisecond):
				if !done() {
					return fmt.Errorf("Plumb neither writes nor finishes") //nolint:staticcheck // a name
				}
			}
			return nil
		})
		f.mu.Lock()
		f.left = 0
		f.mu.Unlock()
		close(f.dead)
		if in.Stop(); done() {
			return created
		}
	}
	t.Fatal("200 starts were not enough")
	return nil
}

func TestOperationsSurviveAKillAtEveryWrite(t *testing.T) {
	for _, writes := range []int{1, 2, 3} {
		t.Run(fmt.Sprint(writes, " writes a life"), func(t *testing.T) {
			t.Parallel()
			in := plumbtest.Prepare(t, testenv.Shared(t))
			in.Repo.Commit(files{"app/all.yaml": task("migrate", "done", "hook: PreSync") +
				task("seed", "done", "hook: Sync", "hook-delete-policy: HookSucceeded") + configMap("first", "x") +
				configMap("second", "x", "sync-wave: 1") + task("smoke", "done", "hook: PostSync") +
				task("backup", "done", "hook: PreDelete") +
				task("sweep", "done", "hook: PostDelete", "hook-delete-policy: HookSucceeded")})
			a := in.NewApp("{" + cascading + ", " + automated + "}")
			in.Apply(t, a.Name, task("migrate", "earlier")+strings.Replace(configMap("old", "x"), "{}",
				marks([]string{"tracking-id: " + a.Name + ":/ConfigMap:" + a.Name + "/old"}), 1))

			created := killUntil(t, in, writes, func() bool { return len(a.Read().Status.History) > 0 })
			if want := map[string]int{"migrate": 1, "seed": 1, "smoke": 1}; !maps.Equal(created, want) {
				t.Errorf("the sync made the Pods %v, want %v", created, want)
			}
			wantValue(t, a, "second", "x")
			wantValue(t, a, "old", "")
			wantGone(t, a, "Pod", "seed")

			a.Remove()
			created = killUntil(t, in, writes, func() bool { return a.Read() == nil })
			if want := map[string]int{"backup": 1, "sweep": 1}; !maps.Equal(created, want) {
				t.Errorf("the deletion made the Pods %v, want %v", created, want)
			}
			testenv.Eventually(t, func() error {
				if pods, err := in.Client.List(t.Context(), kube.Selection{Resource: kube.Pods, Namespace: a.Name}); err != nil || len(pods) > 0 {
					return fmt.Errorf("%d Pods are left (%w)", len(pods), err)
				}
				return nil
			})
			wantValue(t, a, "first", "")
		})
	}
}

func TestAKindThatLeftTheSourceWhilePlumbWasDownIsPruned(t *testing.T) {
	a := start(t, automated, configMap("c", "x"), "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: old}}")
	a.Expect("sync=Synced")
	a.Stop()
	a.Repo.Commit(files{"app/all.yaml": configMap("c", "x")})
	a.Start(nil)
	wantGone(t, a, "ServiceAccount", "old")
}
