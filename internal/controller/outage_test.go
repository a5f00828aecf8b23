package controller_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/serve"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
)

func serverError() (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusInternalServerError, Body: io.NopCloser(strings.NewReader(""))}, nil
}

func TestAServersTroubleRunsNoHookAgain(t *testing.T) {
	for name, tc := range map[string]struct {
		writes  int64 // how many fail
		unready bool
		answer  func() (*http.Response, error)
		want    string
	}{
		"a passing error": {writes: 3, answer: serverError, want: "phase=Succeeded"},
		"an outage":       {writes: 10, unready: true, answer: serverError, want: "phase=Succeeded"},
		"no answer": {
			writes: 10, want: "phase=Succeeded",
			answer: func() (*http.Response, error) { return nil, errors.New("refused") },
		},
		"an error of the object's own": {writes: 1000, answer: serverError, want: "phase=Failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var writes, hooks atomic.Int64
			in := plumbtest.Prepare(t, testenv.Shared(t))
			in.Start(func(o *serve.Options) {
				o.Cluster.Wrap(func(next http.RoundTripper) http.RoundTripper {
					return testenv.Transport(func(r *http.Request) (*http.Response, error) {
						isWrite := r.Method != http.MethodGet && !r.URL.Query().Has("dryRun")
						if isWrite && strings.Contains(r.URL.Path, "/configmaps") && writes.Add(1) <= tc.writes ||
							r.URL.Path == "/readyz" && tc.unready {
							return tc.answer()
						}
						response, err := next.RoundTrip(r)
						if err == nil && isWrite && response.StatusCode == http.StatusCreated &&
							strings.Contains(r.URL.Path, "/pods") {
							hooks.Add(1)
						}
						return response, err
					})
				})
			})
			in.Repo.Commit(files{"app/all.yaml": task("migrate", "done", "hook: PreSync") + configMap("c", "one")})
			a := in.NewApp("")
			if summary := plumbtest.Summary(a.Sync("{}")); !strings.Contains(summary, tc.want) || hooks.Load() != 1 {
				t.Errorf("want %s after one hook, got %d and %s", tc.want, hooks.Load(), summary)
			}
		})
	}
}

func TestAHookThatTheCacheLacksIsNotTakenForDeleted(t *testing.T) {
	a := start(t, "", task("migrate", "hang", "hook: PreSync"), configMap("c", "one"))
	a.StartSync("{}")
	a.Expect("phase=Running", "to finish, as a PreSync hook")
	a.Stop()
	var caughtUp atomic.Bool
	a.Start(func(o *serve.Options) {
		o.Cluster.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return testenv.Transport(func(r *http.Request) (*http.Response, error) {
				if query := r.URL.Query(); r.URL.Path == "/api/v1/pods" && !query.Has("watch") && !caughtUp.Swap(true) {
					query.Set("labelSelector", "absent")
					r.URL.RawQuery = query.Encode()
				}
				return next.RoundTrip(r)
			})
		})
	})
	a.Refresh()
	a.Expect("phase=Running")
	unblock(t, a, "migrate")
	a.Expect("phase=Succeeded")
}

func TestEventsDuringAnOutageDoNotPutOffTheRecovery(t *testing.T) {
	a := start(t, automated, configMap("c", "one"))
	a.Expect("sync=Synced")
	a.Repo.SetDown(true)
	began := time.Now()
	push(a, configMap("c", "two"))
	for range 8 {
		a.Refresh()
	}
	a.Repo.SetDown(false)
	outage := time.Since(began)
	// Eight doublings would be a minute.
	if wantValue(t, a, "c", "two"); time.Since(began) > 3*outage+45*time.Second {
		t.Errorf("an outage of %s took %s to get over", outage, time.Since(began))
	}
}

func TestDriftThatMeetsACommitElsewhereRunsNoHook(t *testing.T) {
	a := start(t, healing, task("migrate", "done", "hook: PreSync"), configMap("c", "one"))
	a.Expect("sync=Synced", "phase=Succeeded")
	setValue(t, a, "somebody", "drifted")
	wantValue(t, a, "c", "one")
	for range 2 { // repairs now back off, so the commit finds the drift
		a.Expect("sync=Synced", "phase=Succeeded")
		setValue(t, a, "somebody", "drifted")
		commit := a.Push(files{"elsewhere": time.Now().String()})
		wantValue(t, a, "c", "one")
		a.Expect("sync=Synced", "revision="+commit)
	}
	if history := a.Expect("phase=Succeeded").Status.History; len(history) != 1 {
		t.Errorf("there have been %d full syncs", len(history))
	}
}
