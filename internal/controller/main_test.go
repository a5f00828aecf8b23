package controller_test

import (
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
)

var logged testenv.Log

func TestMain(m *testing.M) {
	render.RunWorkerIfAsked()
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	os.Exit(m.Run())
}

type files = map[string]string

const (
	automated = "spec: {syncPolicy: {automated: {prune: true}}}"
	healing   = "spec: {syncPolicy: {automated: {prune: true, selfHeal: true}}}"
	cascading = "metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}"
)

// marks expands short names such as "hook: PreSync" into Argo CD's annotations.
func marks(pairs []string) string {
	var full []string
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, ": ")
		full = append(full, fmt.Sprintf("argocd.argoproj.io/%s: %q", name, value))
	}
	return "{" + strings.Join(full, ", ") + "}"
}

func configMap(name, value string, annotations ...string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, annotations: %s}\ndata: {v: %s}\n",
		name, marks(annotations), value)
}

// task is a Pod that completes, unless its image is named fail or hang.
func task(name, image string, annotations ...string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Pod\nmetadata: {name: %s, annotations: %s}\n"+
		"spec: {restartPolicy: Never, containers: [{name: main, image: %s}]}\n", name, marks(annotations), image)
}

func deployment(name, image string) string {
	return fmt.Sprintf("---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: %s}\nspec:\n"+
		"  selector: {matchLabels: {app: %[1]s}}\n"+
		"  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %[2]s}]}}\n",
		name, image)
}

// start commits manifests, and creates their Application under a running Plumb.
func start(t *testing.T, overrides string, manifests ...string) *plumbtest.App {
	t.Parallel()
	in := plumbtest.New(t)
	in.Repo.Commit(files{"app/all.yaml": strings.Join(manifests, "")})
	return in.NewApp(overrides)
}

func push(a *plumbtest.App, manifests ...string) string {
	return a.Push(files{"app/all.yaml": strings.Join(manifests, "")})
}

// wantValue waits for a ConfigMap's value. The empty one stands for its absence.
func wantValue(t *testing.T, a *plumbtest.App, name, want string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if got := a.Live("v1", "ConfigMap", name).String("data", "v"); got != want {
			return fmt.Errorf("ConfigMap %s holds %q, want %q", name, got, want)
		}
		return nil
	})
}

func wantGone(t *testing.T, a *plumbtest.App, kind, name string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if kind == "Application" && a.Read() == nil || kind != "Application" && a.Live("v1", kind, name) == nil {
			return nil
		}
		return fmt.Errorf("%s %s is still there", kind, name)
	})
}

// setValue edits the ConfigMap c.
func setValue(t *testing.T, a *plumbtest.App, manager, value string) {
	t.Helper()
	a.Patch(t, "v1", "ConfigMap", a.Name, "c", manager, `{"data":{"v":"`+value+`"}}`)
}

// unblock lets a hanging Pod run.
func unblock(t *testing.T, a *plumbtest.App, name string) {
	t.Helper()
	a.Apply(t, a.Name, "{apiVersion: v1, kind: Pod, metadata: {name: "+name+"}, spec: {containers: [{name: main, image: done}]}}")
}

func wantNone(t *testing.T, app *argo.Application, words ...string) {
	t.Helper()
	for _, word := range words {
		if summary := plumbtest.Summary(app); strings.Contains(summary, word) {
			t.Errorf("%q in: %s", word, summary)
		}
	}
}

func wantFailures(t *testing.T, a *plumbtest.App, stage string) {
	t.Helper()
	if !regexp.MustCompile(`plumb_failures_total\{stage="` + stage + `"\} [1-9]`).MatchString(a.Metrics()) {
		t.Errorf("no failure is counted for the stage %s", stage)
	}
}
