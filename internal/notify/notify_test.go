package notify

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/manifest"
)

const testSettings = `
apiVersion: v1
kind: Secret
metadata: {name: argocd-notifications-secret}
stringData: {hook-url: "%[1]s/s3cr3t-path"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-notifications-cm}
data:
  service.webhook.hook: "url: $hook-url"
  service.webhook.other: "url: %[1]s/other"
  template.phase: "message: '{{.app.metadata.name}} {{.app.status.operationState.phase}}'"
  template.name: "message: '{{.app.metadata.name}}'"
  trigger.running: "[{when: \"app.status.operationState.phase == 'Running'\", send: [phase]}]"
  trigger.succeeded: |
    - when: app.status.operationState.phase == 'Succeeded'
      oncePer: app.status.operationState.syncResult.revision
      send: [phase]
  trigger.created: "[{when: true, oncePer: app.metadata.name, send: [name]}]"
  trigger.deleted: "[{when: app.metadata.deletionTimestamp != nil, send: [name]}]"
`

// A rig is a Notifier on a real API server, with webhooks that lead to one local server.
type rig struct {
	*testing.T
	cluster   *testenv.Cluster
	namespace string
	store     *store.Store
	notifier  *Notifier
	metrics   *prometheus.Registry
	stop      func()
	disowned  atomic.Bool
	answer    atomic.Pointer[func(*http.Request) int] // the status to answer with

	mu       sync.Mutex
	received []string
	logged   bytes.Buffer
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, cluster: testenv.Shared(t)}
	r.namespace = r.cluster.Install(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if answer := r.answer.Load(); answer != nil {
			if code := (*answer)(req); code != http.StatusOK {
				http.Error(w, "cannot serve "+req.URL.Path, code)
				return
			}
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.received = append(r.received, string(body))
	}))
	t.Cleanup(server.Close)
	r.cluster.Apply(t, r.namespace, fmt.Sprintf(testSettings, server.URL))
	return r
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(p)
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	r.stop = func() { cancel(); running.Wait() }
	r.Cleanup(r.stop)
	var err error
	if r.store, err = store.Open(ctx, r.cluster.Client, r.namespace); err != nil {
		r.Fatal(err)
	}
	r.metrics = prometheus.NewRegistry()
	n := New(Options{
		Store: r.store, Metrics: r.metrics, Log: slog.New(slog.NewTextHandler(r, nil)),
		Owns: func(_, name string) bool { return !r.disowned.Load() || name == "marker" },
	})
	n.firstRetry, r.notifier = time.Millisecond, n
	running.Go(func() { n.Run(ctx) })
}

// app makes an Application that subscribes to each "trigger.service".
func (r *rig) app(name string, subscriptions ...string) {
	var annotations []string
	for _, s := range subscriptions {
		annotations = append(annotations, subscribePrefix+s+": ''")
	}
	r.cluster.Apply(r, r.namespace, fmt.Sprintf(`
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %s, annotations: {%s}}
spec: {project: default, destination: {name: in-cluster}, source: {repoURL: 'https://git.example/a/b'}}`,
		name, strings.Join(annotations, ", ")))
}

// patch writes as the controller does, which tells the store of each version without waiting for the watch.
func (r *rig) patch(patch string) {
	written, _ := r.cluster.Patch(r, "argoproj.io/v1alpha1", "Application", r.namespace, "web", "test", patch).JSON()
	if r.store != nil {
		r.store.Apps.Written(written)
	}
}

func (r *rig) operation(phase, revision, reconciledAt string) {
	r.patch(fmt.Sprintf(`{"status": {"reconciledAt": "2026-01-01T00:00:%sZ", "operationState": {"operation": {},
		"phase": %q, "startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:00:10Z",
		"syncResult": {"revision": %q}}}}`, reconciledAt, phase, revision))
}

func (r *rig) expect(want ...string) {
	r.Helper()
	testenv.Eventually(r, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !slices.Equal(r.received, want) {
			return fmt.Errorf("received %q, want %q; log:\n%s", r.received, want, &r.logged)
		}
		return nil
	})
}

func (r *rig) expectState(keys int) {
	r.Helper()
	testenv.Eventually(r, func() error {
		text := r.cluster.Get(r, "argoproj.io/v1alpha1", "Application", r.namespace, "web").Annotation(stateAnnotation)
		if state, _ := manifest.FromJSON([]byte(text)); len(state) != keys {
			return fmt.Errorf("the state is %s, want %d keys", text, keys)
		}
		return nil
	})
}

func (r *rig) expectLog(text string) {
	r.Helper()
	testenv.Eventually(r, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !strings.Contains(r.logged.String(), text) {
			return fmt.Errorf("no %q in the log:\n%s", text, &r.logged)
		}
		return nil
	})
}

func (r *rig) answerWith(answer func(*http.Request) int) { r.answer.Store(&answer) }

func TestEveryStateIsSentInOrderAndNoneAgainAfterARestart(t *testing.T) {
	r := newRig(t)
	r.app("web", "created.hook", "running.hook", "succeeded.hook")
	r.start()
	want := []string{"web"}
	r.expect(want...)
	// The receiver answers only when all is over, so each state is long gone when its turn comes.
	release := make(chan struct{})
	r.answerWith(func(*http.Request) int { <-release; return http.StatusOK })
	for _, revision := range []string{"a", "b", "b", "c"} {
		r.operation("Running", revision, "00")
		r.operation("Succeeded", revision, "10")
	}
	close(release)
	want = append(want, "web Running", "web Succeeded", "web Running", "web Succeeded", "web Running",
		"web Running", "web Succeeded")
	r.expect(want...)
	r.expectState(4)

	r.stop()
	r.start()
	r.operation("Running", "d", "10")
	r.expect(append(want, "web Running")...)
}

func TestArgoCDsStateIsHonoured(t *testing.T) {
	r := newRig(t)
	r.app("web", "created.hook", "running.hook")
	// The hash is the SHA-1 of the condition "true", in unpadded URL-safe base64.
	r.patch(`{"metadata": {"annotations": {"notified.notifications.argoproj.io":
		"{\"web:created:[0].X_5TO4MPCKAyY0ipFgr6_IraRNs:hook:\":1700000000}"}}}`)
	r.operation("Running", "a", "00")
	r.start()
	r.expect("web Running")
	r.expectState(2)
}

func TestAFinishedOperationWaitsForTheStatus(t *testing.T) {
	r := newRig(t)
	r.app("web", "created.hook", "running.hook", "succeeded.hook")
	r.start()
	r.expect("web")
	r.operation("Succeeded", "a", "09")
	r.operation("Running", "b", "09")
	r.expect("web", "web Running")
}

func TestAStuckReceiverDelaysNoOther(t *testing.T) {
	r := newRig(t)
	release := make(chan struct{})
	defer close(release)
	r.answerWith(func(req *http.Request) int {
		if req.URL.Path == "/other" {
			<-release
		}
		return http.StatusOK
	})
	for i := range 2 * parallelAttempts {
		r.app(fmt.Sprint("stuck-", i), "created.other")
	}
	r.app("web", "created.other", "running.hook")
	r.start()
	r.operation("Running", "a", "00")
	r.expect("web Running")
	r.expectState(1)
}

func TestFailuresAreRetriedCountedAndLoggedWithoutSecrets(t *testing.T) {
	r := newRig(t)
	var attempts atomic.Int32
	r.answerWith(func(*http.Request) int { return []int{503, 429, 404, 200}[min(attempts.Add(1), 4)-1] })
	r.app("web", "created.hook")
	r.start()
	r.expectLog("answered 404")
	testenv.Eventually(t, func() error {
		r.notifier.revisit(false) // as each minute does
		if attempts.Load() < 4 {
			return fmt.Errorf("%d attempts", attempts.Load())
		}
		return nil
	})
	r.expect("web")
	r.expectState(1)
	r.stop()
	if log := r.logged.String(); strings.Contains(log, "s3cr3t") || !strings.Contains(log, "answered 503") {
		t.Errorf("log:\n%s", log)
	}
	families, _ := r.metrics.Gather()
	failures, successes := families[0].GetMetric()[0].GetCounter(), families[0].GetMetric()[1].GetCounter()
	if families[0].GetName() != "argocd_notifications_deliveries_total" || failures.GetValue() != 3 ||
		successes.GetValue() != 1 {
		t.Errorf("metrics: %v", families[0])
	}
}

func TestOnlyTheOwnerNotifies(t *testing.T) {
	r := newRig(t)
	r.disowned.Store(true)
	r.app("web", "created.hook")
	r.start()
	r.app("marker", "created.hook")
	r.expect("marker")
	r.disowned.Store(false)
	r.notifier.Resync()
	r.expect("marker", "web")
}

func TestAProjectsSubscriptionTakesEffectAtOnce(t *testing.T) {
	r := newRig(t)
	r.app("web")
	r.app("marker", "created.hook", "created.absent")
	r.start()
	r.expect("marker")
	r.expectLog(`the service \"absent\" is missing`)
	r.notifier.mu.Lock()
	if len(r.notifier.followers) != 1 {
		t.Error("an Application without subscriptions is followed")
	}
	r.notifier.mu.Unlock()
	r.cluster.Patch(t, "argoproj.io/v1alpha1", "AppProject", r.namespace, "default", "test",
		`{"metadata": {"annotations": {"notifications.argoproj.io/subscribe.created.hook": ""}}}`)
	r.expect("marker", "web")
}

func TestADeletionIsSentThoughTheApplicationIsGone(t *testing.T) {
	r := newRig(t)
	r.app("web", "created.hook", "deleted.hook")
	r.patch(`{"metadata": {"finalizers": ["test.example/hold"]}}`)
	r.start()
	r.expect("web")
	r.cluster.Delete(t, "argoproj.io/v1alpha1", "Application", r.namespace, "web")
	r.patch(`{"metadata": {"finalizers": null}}`)
	r.expect("web", "web")
}

func TestAFullStateKeepsWhatWouldFireAgain(t *testing.T) {
	f := newFollower(nil)
	state := map[string]int64{"created": 1}
	for i := range stateSize - 1 {
		state[fmt.Sprint("revision-", i)] = int64(10 + i)
	}
	f.firing, f.marks["new"] = map[string]bool{"created": true}, &mark{delivered, 999}
	if !f.amend(state) || len(state) != stateSize || state["created"] != 1 || state["new"] != 999 ||
		state["revision-0"] != 0 {
		t.Errorf("got %v", state)
	}
}

func BenchmarkUnsubscribedChange(b *testing.B) {
	c, _ := compile(settings{data: map[string]string{"trigger.a": "[{when: true}]"}}, &config{})
	app := &argo.Application{Meta: argo.Meta{Annotations: map[string]string{"a": "b"}}}
	for b.Loop() {
		c.maySubscribe(app, nil)
	}
}
