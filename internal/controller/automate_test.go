package controller_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
	"github.com/plumbcd/plumb/kube"
)

func TestClusterFollowsPushes(t *testing.T) {
	a := start(t, automated, configMap("kept", "one"), configMap("dropped", "one"), deployment("web", "web"))
	a.Expect("sync=Synced", "health=Healthy", "phase=Succeeded")
	id := a.Live("v1", "ConfigMap", "kept").Annotation("argocd.argoproj.io/tracking-id")
	if want := a.Name + ":/ConfigMap:" + a.Name + "/kept"; id != want {
		t.Errorf("the tracking id is %q, want %q", id, want)
	}
	commit := push(a, configMap("kept", "two"), deployment("web", "web"))
	app := a.Expect("sync=Synced", "revision="+commit)
	wantValue(t, a, "kept", "two")
	wantValue(t, a, "dropped", "")
	if h := app.Status.History; len(h) != 2 || h[1].ID != 1 || h[1].Revision != commit || !h[1].InitiatedBy.Automated {
		t.Errorf("the history is %+v", h)
	}
	if got := fmt.Sprint(app.Status.Summary.Images, app.Status.SourceType); got != "[web]Directory" {
		t.Errorf("images and type are %s", got)
	}
	testenv.Eventually(t, func() error {
		events, err := a.Client.List(t.Context(), kube.Selection{Resource: kube.Events, Namespace: a.Control})
		for _, want := range []string{"OperationStarted", "OperationCompleted", "Updated sync status"} {
			if !strings.Contains(fmt.Sprint(events), want) {
				return fmt.Errorf("no Event says %s (%w)", want, err)
			}
		}
		return nil
	})
}

func TestPollingFindsCommitsAndSettingsAreLive(t *testing.T) {
	a := start(t, automated, configMap("c", "one"))
	wantValue(t, a, "c", "one")
	a.Configure(`{"timeout.reconciliation": "300ms"}`)
	a.Repo.Commit(files{"app/all.yaml": configMap("c", "two")})
	wantValue(t, a, "c", "two")
}

func TestAnotherApplicationsCommitOnlyMovesTheRevision(t *testing.T) {
	a := start(t, automated, configMap("c", "one"), task("migrate", "done", "hook: PreSync"))
	a.Expect("sync=Synced", "phase=Succeeded")
	app := a.Expect("revision=" + a.Push(files{"elsewhere/README": "text"}))
	if len(app.Status.History) != 1 {
		t.Errorf("the history is %+v", app.Status.History)
	}
	// With no selfHeal, an edit stays, although this revision has never been synced.
	setValue(t, a, "person", "edited")
	a.Expect("sync=OutOfSync")
	a.Refresh()
	wantValue(t, a, "c", "edited")
}

func TestSelfHealRunsNoHooksAndBacksOffFromAFight(t *testing.T) {
	a := start(t, healing, configMap("c", "git"), task("migrate", "done", "hook: PreSync"))
	a.Expect("sync=Synced", "phase=Succeeded")
	uid := a.Live("v1", "Pod", "migrate").String("metadata", "uid")
	testenv.Eventually(t, func() error {
		setValue(t, a, "rival", "theirs")
		if summary := plumbtest.Summary(a.Read()); !strings.Contains(summary, "DriftWarning=") ||
			!strings.Contains(summary, "data.v (by rival)") {
			return fmt.Errorf("no fight is named in: %s", summary)
		}
		return nil
	})
	wantValue(t, a, "c", "git")
	app := a.Expect("sync=Synced")
	if len(app.Status.History) != 1 || a.Live("v1", "Pod", "migrate").String("metadata", "uid") != uid {
		t.Errorf("a repair ran the hook or entered the history: %+v", app.Status.History)
	}
}

func TestAnEmptySourceIsNotSyncedUnlessAllowed(t *testing.T) {
	a := start(t, automated, configMap("c", "one"))
	a.Expect("sync=Synced")
	push(a)
	a.Expect("SyncError=", "allowEmpty")
	wantValue(t, a, "c", "one")
	a.Edit("spec: {syncPolicy: {automated: {allowEmpty: true}}}")
	wantValue(t, a, "c", "")
}

func TestAFailedRevisionIsRetriedToItsLimitAndThenRests(t *testing.T) {
	a := start(t, "spec: {syncPolicy: {automated: {selfHeal: true}, retry: {limit: 2, backoff: {duration: 1s, factor: 1}}}}",
		configMap("c", "one"), task("migrate", "fail", "hook: PreSync"))
	app := a.Expect("phase=Failed", "retried 2 times", "SyncError=Failed last sync attempt")
	if again := a.Refresh(); !again.Status.OperationState.StartedAt.Equal(app.Status.OperationState.StartedAt) || again.Operation != nil {
		t.Error("the failed revision was tried again")
	}
	wantFailures(t, a, "sync")
	push(a, configMap("c", "one"), task("migrate", "done", "hook: PreSync"))
	wantNone(t, a.Expect("sync=Synced", "phase=Succeeded"), "SyncError")
}

func TestAWrongTypeFailsAtOnceAndWritesNothing(t *testing.T) {
	a := start(t, automated, configMap("good", "one"), configMap("bad", "true"))
	a.Expect("phase=Failed", "app/all.yaml:10: ConfigMap bad: data.v is the boolean true, but must be a string")
	wantValue(t, a, "good", "")
}

func TestACommitDisplacesOnlyASyncThatItCouldMend(t *testing.T) {
	hook := task("migrate", "hang", "hook: PreSync")
	a := start(t, automated, hook, configMap("c", "one"))
	a.Expect("phase=Running", "waiting for Pod "+a.Name+"/migrate to finish")
	uid := a.Live("v1", "Pod", "migrate").String("metadata", "uid")

	a.Expect("revision=" + push(a, hook, configMap("c", "two")))
	if live := a.Live("v1", "Pod", "migrate"); live.String("metadata", "uid") != uid || live.Get("metadata", "deletionTimestamp") != nil {
		t.Fatal("a commit that the hook has no part in cut it short")
	}
	push(a, task("migrate", "done", "hook: PreSync"), configMap("c", "three"))
	a.Expect("sync=Synced", "phase=Succeeded")
	wantValue(t, a, "c", "three")
}

func TestPauseHoldsAutomatedSyncUntilItExpires(t *testing.T) {
	a := start(t, "{metadata: {annotations: {plumb.dev/paused: incident 7}}, "+automated+"}", configMap("c", "one"))
	a.Expect("sync=OutOfSync", "SyncHeldWarning=automated sync is paused: incident 7")
	wantValue(t, a, "c", "")
	a.Edit("metadata: {annotations: {plumb.dev/paused-until: '" + time.Now().Add(2*time.Second).Format(time.RFC3339) + "'}}")
	wantNone(t, a.Expect("sync=Synced"), "paused")
}

// The child is outside the control namespace, so that only the object itself can tell of its pause.
func TestAParentDoesNotUndoAPause(t *testing.T) {
	child := func(label string) string {
		return "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: child, labels: {v: " + label +
			"}, annotations: {argocd.argoproj.io/sync-options: Replace=true}}, spec: {project: default, destination: {}}}"
	}
	parent := start(t, healing, child("one"))
	parent.Expect("sync=Synced")
	parent.Patch(t, "argoproj.io/v1alpha1", "Application", parent.Name, "child", "test",
		`{"metadata":{"annotations":{"plumb.dev/paused":"incident"}}}`)
	parent.Expect("sync=Synced", "revision="+push(parent, child("two")))
	live := parent.Live("argoproj.io/v1alpha1", "Application", "child")
	if live.Label("v") != "two" || live.Annotation("plumb.dev/paused") != "incident" {
		t.Errorf("the child has %v", live["metadata"])
	}
}

func TestARollbackHoldsUntilTheNextCommit(t *testing.T) {
	a := start(t, "{metadata: {annotations: {plumb.dev/hold-rollback: 'true'}}, "+healing+"}", configMap("c", "one"))
	first := a.Expect("sync=Synced").Status.Sync.Revision
	a.Expect("sync=Synced", "revision="+push(a, configMap("c", "two")))
	a.Sync("{revision: '" + first + "'}")
	a.Expect("sync=OutOfSync", "SyncHeldWarning=a rollback")
	wantValue(t, a, "c", "one")
	push(a, configMap("c", "three"))
	wantValue(t, a, "c", "three")
}

func TestDependenciesGoFirstAndCyclesAreNamed(t *testing.T) {
	base := start(t, automated, deployment("db", "hang"))
	base.Repo.Commit(files{"top/all.yaml": configMap("c", "one")})
	top := base.NewApp("{metadata: {annotations: {plumb.dev/depends-on: " + base.Name + "}}, " +
		"spec: {source: {path: top}, syncPolicy: {automated: {}}}}")
	top.Expect("waiting for the Application " + base.Name + ", which is Progressing")
	push(base, deployment("db", "db"))
	wantValue(t, top, "c", "one")

	// One commit changes both, and the health of the commit before does not count.
	commit := base.Push(files{"top/all.yaml": configMap("c", "two"), "app/all.yaml": deployment("db", "hang")})
	top.Expect("revision="+commit, "which is Progressing")
	wantValue(t, top, "c", "one")

	base.Edit("metadata: {annotations: {plumb.dev/depends-on: " + top.Name + "}}")
	top.Expect("cycle: " + top.Name + " -> " + base.Name + " -> " + top.Name)
}

func TestValuesLookupAndPatchesReachTheRender(t *testing.T) {
	t.Parallel()
	in := plumbtest.New(t)
	in.Repo.Commit(files{
		"app/Chart.yaml": "{apiVersion: v2, name: demo, version: 1.0.0}",
		"app/templates/all.yaml": configMap("given", "{{ .Values.v }}") +
			configMap("found", `{{ (lookup "v1" "ConfigMap" .Release.Namespace "kube-probe").data.v }}`),
	})
	a := in.NewApp(`
metadata:
  annotations:
    plumb.dev/helm-lookup: "true"
    plumb.dev/values-from: "[{kind: Secret, name: values}]"
    plumb.dev/patches: '[{target: {name: found}, patch: "- {op: add, path: /data/patched, value: sure}"}]'
` + automated)
	a.Expect("ComparisonError=", "there is no Secret "+a.Name+"/values")
	secret := func(value string) {
		a.Apply(t, a.Name, "{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yaml: 'v: "+value+"'}}")
	}
	a.Apply(t, a.Name, configMap("kube-probe", "there"))
	secret("first")
	a.Expect("sync=Synced")
	wantValue(t, a, "given", "first")
	wantValue(t, a, "found", "there")
	if got := a.Live("v1", "ConfigMap", "found").String("data", "patched"); got != "sure" {
		t.Errorf("the patch gave %q", got)
	}
	secret("second")
	wantValue(t, a, "given", "second")
	secret("918273")
	wantNone(t, a.Expect("phase=Failed", "must be a string"), "918273")
}

func TestARetryDoesNotGetAroundTheGuardsOfAutomatedSync(t *testing.T) {
	a := start(t, "spec: {syncPolicy: {automated: {prune: true}, retry: {limit: -1, refresh: true, backoff: {duration: 1s, factor: 1}}}}",
		configMap("c", "one"), task("check", "fail", "hook: PostSync"))
	a.Expect("Retrying")
	retries := a.Expect("revision="+push(a), "allowEmpty").Status.OperationState.RetryCount
	a.Await(func(app *argo.Application) error {
		if state := app.Status.OperationState; state.RetryCount < retries+2 && !state.Phase.Done() {
			return errors.New("it has not been retried")
		}
		return nil
	})
	wantValue(t, a, "c", "one")
}

func TestGoingBackFromAFailedVersionIsASync(t *testing.T) {
	a := start(t, "spec: {syncPolicy: {automated: {}, retry: {limit: 0}}}", configMap("c", "good"))
	a.Expect("sync=Synced")
	a.Repo.Git("checkout", "-b", "next")
	a.Repo.Commit(files{"app/all.yaml": configMap("c", "bad") + task("check", "fail", "hook: Sync") + configMap("late", "x", "sync-wave: 1")})
	a.Edit("spec: {source: {targetRevision: next}}")
	a.Expect("phase=Failed")
	a.Edit("spec: {source: {targetRevision: main}}")
	wantValue(t, a, "c", "good")
}
