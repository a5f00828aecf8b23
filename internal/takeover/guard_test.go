package takeover_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/takeover"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
)

func TestMain(m *testing.M) {
	render.RunWorkerIfAsked()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

const healing = "spec: {syncPolicy: {automated: {prune: true, selfHeal: true}}}"

func runPod(t *testing.T, in *plumbtest.Installation, name, labels string) {
	in.Apply(t, in.Control, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s}},
  spec: {containers: [{name: main, image: argocd}]}}`, name, labels))
}

func awaitStandingBy(t *testing.T, in *plumbtest.Installation, part takeover.Part, value int) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if line := fmt.Sprintf("plumb_standing_by{controller=%q} %d", part, value); !strings.Contains(in.Metrics(), line) {
			return errors.New("no " + line)
		}
		return nil
	})
}

func configMap(value string) map[string]string {
	return map[string]string{"app/c.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {v: " + value + "}}"}
}

func TestEachPartWaitsForItsOwnPods(t *testing.T) {
	t.Parallel()
	var notified atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { notified.Add(1) }))
	defer receiver.Close()
	in := plumbtest.Prepare(t, testenv.Shared(t))
	in.Repo.Commit(configMap("one"))
	runPod(t, in, "apps", "app.kubernetes.io/name: argocd-application-controller")
	runPod(t, in, "sets", "app.kubernetes.io/name: cd-applicationset-controller")
	runPod(t, in, "notes", "app.kubernetes.io/name: cd-notes, app.kubernetes.io/part-of: argocd, "+
		"app.kubernetes.io/component: notifications-controller")
	runPod(t, in, "server", "app.kubernetes.io/name: argocd-server, app.kubernetes.io/part-of: argocd")
	a := in.NewApp(healing)
	a.Edit("metadata: {annotations: {notifications.argoproj.io/subscribe.always.w: ''}}")
	in.Apply(t, in.Control, fmt.Sprintf(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-notifications-cm}, data: {service.webhook.w: "url: %s",
 trigger.always: "[{when: 'true', send: [m]}]", template.m: "webhook: {w: {method: POST}}"}}
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: set}
spec:
  generators: [{list: {elements: [{name: made}]}}]
  template:
    metadata: {name: "{{name}}"}
    spec: {project: default, destination: {server: %q, namespace: made}, source: {repoURL: %q, path: app}}
`, receiver.URL, argo.InClusterServer, in.Repo.URL))
	made := &plumbtest.App{Installation: in, Name: "made"}
	in.Start(nil)

	in.Delete(t, "v1", "Pod", in.Control, "sets")
	made.Await(func(*argo.Application) error { return nil })
	awaitStandingBy(t, in, takeover.Applications, 1)
	if status := a.Read().Status.Sync.Status; status != "" || a.Live("v1", "ConfigMap", "c") != nil {
		t.Errorf("Plumb has acted beside Argo CD: the status is %q", status)
	}

	in.Delete(t, "v1", "Pod", in.Control, "apps")
	a.Expect("sync=Synced")
	awaitStandingBy(t, in, takeover.Applications, 0)
	if notified.Load() != 0 {
		t.Error("Plumb has notified beside Argo CD")
	}

	// Argo CD comes back. The notification, which comes seconds later, shows that Plumb has had time to act.
	runPod(t, in, "apps", "app.kubernetes.io/name: argocd-application-controller")
	runPod(t, in, "sets", "app.kubernetes.io/name: argocd-applicationset-controller")
	awaitStandingBy(t, in, takeover.Applications, 1)
	awaitStandingBy(t, in, takeover.Sets, 1)
	in.Push(configMap("two"))
	in.Patch(t, "argoproj.io/v1alpha1", "Application", in.Control, "made", "test", `{"spec":{"source":{"path":"edited"}}}`)
	in.Delete(t, "v1", "Pod", in.Control, "notes")
	testenv.Eventually(t, func() error {
		if notified.Load() == 0 {
			return errors.New("no notification")
		}
		return nil
	})
	if a.Live("v1", "ConfigMap", "c").String("data", "v") != "one" || made.Read().Spec.Source.Path != "edited" {
		t.Error("Plumb has gone on acting after Argo CD came back")
	}

	// This commit is not announced, yet a takeover must not start from an older one than Argo CD may have synced.
	last := in.Repo.Commit(configMap("three"))
	in.Delete(t, "v1", "Pod", in.Control, "apps")
	if history := a.Expect("sync=Synced", "revision="+last).Status.History; len(history) != 2 {
		t.Errorf("%d syncs, want 2", len(history))
	}
}

func TestReadOnly(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	client := http.Client{Transport: takeover.ReadOnly(http.DefaultTransport)}
	for line, want := range map[string]int{
		"GET / ": 200, "PATCH /?dryRun=All ": 200, "POST /?dryRun=All ": 200, "PUT /?dryRun=All ": 200,
		"POST / ": 403, "PUT /?dryRun= ": 403, "PATCH /?x=dryRun=All ": 403, "DELETE /?dryRun=All ": 403,
		"GET /exec websocket": 403,
	} {
		words := strings.Split(line, " ")
		request, _ := http.NewRequest(words[0], server.URL+words[1], nil)
		request.Header.Set("Upgrade", words[2])
		response, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%s: %d, want %d", line, response.StatusCode, want)
		}
	}
}
