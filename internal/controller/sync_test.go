package controller_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/manifest"
)

func results(app *argo.Application) (all []string) {
	for _, r := range app.Status.OperationState.SyncResult.Resources {
		all = append(all, fmt.Sprintf("%s %s %s %s", r.SyncPhase, r.Name, r.Status, r.HookPhase))
	}
	return all
}

func TestPhasesAndWavesRunInOrderAndSayWhatTheyWaitFor(t *testing.T) {
	a := start(t, "", task("after", "done", "hook: PostSync", "hook-delete-policy: HookSucceeded"),
		configMap("late", "x", "sync-wave: 10"), task("slow", "hang", "sync-wave: 2"), configMap("early", "x", "sync-wave: -1"),
		task("before", "done", "hook: PreSync"), task("alarm", "done", "hook: SyncFail"), configMap("never", "x", "hook: Skip"))
	a.StartSync("{}")
	a.Expect("phase=Running", "waiting for Pod "+a.Name+"/slow to be healthy: Progressing")
	wantValue(t, a, "late", "")
	unblock(t, a, "slow")
	got, want := results(a.Expect("phase=Succeeded")), []string{
		"PreSync before Synced Succeeded", "Sync early Synced Succeeded", "Sync slow Synced Succeeded",
		"Sync late Synced Succeeded", "PostSync after Synced Succeeded",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	wantGone(t, a, "Pod", "after")
	if finalizers := a.Live("v1", "Pod", "before").List("metadata", "finalizers"); len(finalizers) > 0 {
		t.Errorf("a finished hook is held by %v", finalizers)
	}
}

func TestAFailedHookStopsTheSyncAndStartsSyncFail(t *testing.T) {
	a := start(t, "", task("before", "fail", "hook: PreSync", "hook-delete-policy: HookFailed"),
		task("alarm", "done", "hook: SyncFail"), configMap("c", "x"))
	got, want := results(a.Sync("{}")), []string{"PreSync before Synced Failed", "SyncFail alarm Synced Succeeded"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	a.Expect("phase=Failed", "Pod "+a.Name+"/before")
	wantGone(t, a, "Pod", "before")
}

func TestGeneratedHookNamesCarryRevisionAndPhase(t *testing.T) {
	a := start(t, "", configMap("c", "x"), strings.Replace(task("job-", "done", "hook: PreSync,PostSync"), "name:", "generateName:", 1))
	state := a.Sync("{}").Status.OperationState
	for _, phase := range []string{"presync", "postsync"} {
		name := fmt.Sprintf("job-%s-%s-%d", state.SyncResult.Revision[:7], phase, state.StartedAt.Unix())
		if id := a.Live("v1", "Pod", name).Annotation(argo.TrackingAnnotation); !strings.HasSuffix(id, "/"+name) {
			t.Errorf("the hook %s has the tracking id %q", name, id)
		}
	}
}

func TestDryRunAndSelectiveSync(t *testing.T) {
	a := start(t, "", configMap("a", "x"), configMap("b", "x"), task("before", "done", "hook: PreSync"))
	a.Sync("{dryRun: true}")
	a.Expect("phase=Succeeded", "health=Missing")
	app := a.Sync("{resources: [{kind: ConfigMap, name: b}]}")
	if got := results(app); !slices.Equal(got, []string{"Sync b Synced Succeeded"}) || len(app.Status.History) > 0 {
		t.Errorf("got %q and the history %v", got, app.Status.History)
	}
	wantValue(t, a, "a", "")
}

func TestAnOperationMayBringItsOwnManifests(t *testing.T) {
	a := start(t, "", configMap("c", "git"))
	a.Sync(fmt.Sprintf("{manifests: [%q]}", configMap("c", "local")))
	a.Expect("phase=Succeeded", "sync=OutOfSync")
	wantValue(t, a, "c", "local")
}

func TestTerminationAndTimeoutEndAWaitingSync(t *testing.T) {
	a := start(t, "", task("before", "hang", "hook: PreSync"), configMap("c", "x"))
	a.StartSync("{}")
	a.Expect("waiting for Pod")
	a.Edit("status: {operationState: {phase: Terminating}}")
	if app := a.Expect("phase=Failed", "Operation terminated"); app.Operation != nil {
		t.Error("the operation is still there")
	}
	wantGone(t, a, "Pod", "before")

	a.Apply(t, a.Control, "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cmd-params-cm}, "+
		"data: {controller.sync.timeout.seconds: '3'}}")
	a.Sync("{}")
	a.Expect("phase=Failed", "terminated after 3s")
	wantValue(t, a, "c", "")
}

func TestPrunesGoInReverseAndHonourTheirGuards(t *testing.T) {
	a := start(t, "", configMap("main", "x"), configMap("low", "x"), configMap("high", "x", "sync-wave: 5"),
		configMap("last", "x", "sync-wave: 9", "sync-options: PruneLast=true,Prune=confirm"),
		configMap("guarded", "x", "sync-options: Prune=false"))
	a.Sync("{}")
	push(a, configMap("main", "x"))
	a.StartSync("{prune: true}")
	a.Expect("phase=Running", "ConfigMap "+a.Name+"/last to have its deletion confirmed")
	wantValue(t, a, "last", "x")
	a.Edit("metadata: {annotations: {argocd.argoproj.io/deletion-approved: '" + time.Now().Format(time.RFC3339) + "'}}")
	got := slices.DeleteFunc(results(a.Expect("phase=Succeeded")), func(r string) bool { return strings.Contains(r, "main") })
	want := []string{
		"Sync guarded PruneSkipped Succeeded", "Sync high Pruned Succeeded", "Sync low Pruned Succeeded", "Sync last Pruned Succeeded",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestANamespaceThatHoldsAnothersObjectsIsNotPruned(t *testing.T) {
	tenant := start(t, automated, configMap("c", "x"))
	tenant.Expect("sync=Synced")
	tenant.Repo.Commit(files{
		"platform/all.yaml": configMap("c", "x"),
		"platform/ns.yaml":  "{apiVersion: v1, kind: Namespace, metadata: {name: " + tenant.Name + "}}",
	})
	platform := tenant.NewApp("spec: {source: {path: platform}, syncPolicy: {automated: {prune: true}}}")
	platform.Expect("sync=Synced")
	tenant.Push(files{"platform/ns.yaml": ""})
	platform.Expect("phase=Running", "it holds objects of the Application "+tenant.Name)
	if phase := tenant.Get(t, "v1", "Namespace", "", tenant.Name).String("status", "phase"); phase != "Active" {
		t.Errorf("the namespace is %s", phase)
	}
	tenant.Remove()
	platform.Expect("phase=Succeeded")
}

func TestACRDAndItsObjectComeInOneSync(t *testing.T) {
	a := start(t, "")
	definition := func(fields string) string {
		return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%s.example, annotations: {argocd.argoproj.io/sync-wave: "3"}}
spec:
  group: %[1]s.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {%s}}}}]
---
{apiVersion: %[1]s.example/v1, kind: Widget, metadata: {name: w}, `, a.Name, fields)
	}
	push(a, definition("size: {type: integer}")+"size: 1}")
	a.Sync("{}")
	a.Expect("sync=Synced", "phase=Succeeded")
	push(a, definition("size: {type: integer}, colour: {type: string}")+"size: 1, colour: red}")
	a.Sync("{}")
	a.Expect("sync=Synced", "phase=Succeeded")
	if got := a.Live(a.Name+".example/v1", "Widget", "w").String("colour"); got != "red" {
		t.Errorf("the new field is %q", got)
	}
}

func TestCreateNamespaceKeepsItsMetadataCurrent(t *testing.T) {
	a := start(t, "spec: {destination: {namespace: $NS-made}, syncPolicy: {automated: {}, syncOptions: [CreateNamespace=true], "+
		"managedNamespaceMetadata: {labels: {team: red, trial: sure}}}}", configMap("c", "x"))
	a.Expect("sync=Synced", "phase=Succeeded")
	a.Edit("spec: {syncPolicy: {managedNamespaceMetadata: {labels: {team: blue, trial: null}}}}")
	a.Await(func(app *argo.Application) error {
		ns := a.Get(t, "v1", "Namespace", "", a.Name+"-made")
		if ns.Label("team") != "blue" || ns.Label("trial") != "" || app.Status.Sync.Status != argo.Synced {
			return fmt.Errorf("%s with the labels %v", app.Status.Sync.Status, ns.Map("metadata", "labels"))
		}
		return nil
	})
}

func TestEachTrackingMethodMarksAndPrunes(t *testing.T) {
	for method, want := range map[string][2]bool{"annotation": {true, false}, "label": {false, true}, "annotation+label": {true, true}} {
		t.Run(method, func(t *testing.T) {
			a := start(t, "", configMap("kept", "x"), configMap("dropped", "x"))
			a.Configure(`{"application.resourceTrackingMethod": "` + method + `", "application.instanceLabelKey": "mine", ` +
				`"resource.exclusions": "[{kinds: [Secret]}]"}`)
			a.Push(files{"app/secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: s}}"})
			a.Expect("ExcludedResourceWarning=Secret")
			a.Sync("{}")
			live := a.Live("v1", "ConfigMap", "kept")
			if got := [2]bool{live.Annotation(argo.TrackingAnnotation) != "", live.Label("mine") == a.Name}; got != want {
				t.Errorf("annotation and label: got %v, want %v", got, want)
			}
			push(a, configMap("kept", "x"))
			a.Sync("{prune: true}")
			wantValue(t, a, "dropped", "")
			if a.Expect("sync=Synced"); a.Live("v1", "Secret", "s") != nil {
				t.Error("an object of an excluded kind was written")
			}
		})
	}
}

func TestDeletionRunsHooksAroundTheCascade(t *testing.T) {
	a := start(t, cascading, configMap("c", "x"), configMap("lasting", "x", "sync-options: Delete=false"),
		task("backup", "hang", "hook: PreDelete"), task("sweep", "hang", "hook: PostDelete", "hook-delete-policy: HookSucceeded"))
	a.Sync("{}")
	a.Remove()
	a.Expect("DeletionWarning=waiting for Pod " + a.Name + "/backup")
	wantValue(t, a, "c", "x")
	unblock(t, a, "backup")
	a.Expect("DeletionWarning=waiting for Pod " + a.Name + "/sweep")
	wantValue(t, a, "c", "")
	unblock(t, a, "sweep")
	wantGone(t, a, "Application", "")
	wantGone(t, a, "Pod", "sweep")
	wantValue(t, a, "lasting", "x")
}

func TestDeletionWithNoFinalizerLeavesObjectsAndFreesHooks(t *testing.T) {
	a := start(t, "", configMap("c", "x"), task("after", "hang", "hook: PostSync"))
	a.StartSync("{}")
	a.Expect("waiting for Pod")
	a.Remove()
	a.Delete(t, "v1", "Pod", a.Name, "after")
	wantGone(t, a, "Pod", "after")
	wantValue(t, a, "c", "x")
}

func TestAnObjectThatAnotherApplicationTakesOverMidSyncIsNotPruned(t *testing.T) {
	a := start(t, "", configMap("main", "x"), configMap("moved", "x", "sync-wave: 1"))
	a.Sync("{}")
	// The takeover happens while the sync, which has seen the object as its own, is at an earlier wave.
	a.Webhook(t, a.Name, testenv.Webhook{Resources: []string{"secrets"}, Admit: func(o manifest.Object) error {
		if o.Name() == "trigger" {
			a.Patch(t, "v1", "ConfigMap", a.Name, "moved", "test",
				`{"metadata":{"annotations":{"`+argo.TrackingAnnotation+`":"other:/ConfigMap:`+a.Name+`/moved"}}}`)
		}
		return nil
	}})
	push(a, configMap("main", "x"), "---\n{apiVersion: v1, kind: Secret, metadata: {name: trigger}}")
	a.Sync("{prune: true}")
	a.Expect("phase=Succeeded", "sync=Synced")
	if live := a.Live("v1", "ConfigMap", "moved"); live == nil || live.Get("metadata", "deletionTimestamp") != nil {
		t.Error("the other Application's object was pruned")
	}
}

func TestLabelTrackingSparesAStatefulSetsClaims(t *testing.T) {
	a := start(t, "", configMap("dropped", "x"))
	a.Configure(`{"application.resourceTrackingMethod": "label", "resource.exclusions": "[{kinds: [Secret]}]"}`)
	claim := "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	database := fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, metadata: {name: s}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app.kubernetes.io/instance: %s}}
  template: {metadata: {labels: {app.kubernetes.io/instance: %[1]s}}, spec: {containers: [{name: db, image: db}]}}
  volumeClaimTemplates: [{metadata: {name: data}, %s}]
`, a.Name, claim)
	push(a, database, "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: own}, "+claim+"}")
	a.Expect("ExcludedResourceWarning") // so the settings are in force
	a.Sync("{}")
	a.Expect("phase=Succeeded")
	testenv.Eventually(t, func() error {
		if a.Live("v1", "PersistentVolumeClaim", "data-db-0") == nil {
			return errors.New("the StatefulSet has made no claim")
		}
		return nil
	})
	push(a, database)
	got := slices.DeleteFunc(results(a.Sync("{prune: true}")), func(r string) bool { return !strings.Contains(r, "Pruned") })
	if want := []string{"Sync own Pruned Succeeded"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnApplicationThatHoldsItselfAndItsHooksNamespaceCanBeDeleted(t *testing.T) {
	a := start(t, cascading)
	push(a, "---\n{apiVersion: v1, kind: Namespace, metadata: {name: "+a.Name+"}}\n",
		task("backup", "done", "hook: PreDelete", "sync-wave: -5"), fmt.Sprintf(
			"---\n{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s, namespace: %s}}", a.Name, a.Control))
	a.Sync("{}")
	a.Expect("phase=Succeeded")
	a.Remove()
	wantGone(t, a, "Application", "")
}

func TestARunningSyncOutlastsABrokenSetting(t *testing.T) {
	a := start(t, "", task("migrate", "hang", "hook: PreSync"), configMap("c", "x", "sync-wave: 1.5"), task("typo", "done", "hook: Presync"))
	a.StartSync("{}")
	a.Expect("waiting for Pod", `sync-wave: "1.5" has no meaning`, `hook: "Presync" has no meaning`)
	a.Configure(`{"resource.exclusions": "[{kind: x}]"}`)
	a.Expect("phase=Running", "waiting until this is mended")
	a.Configure(`{"resource.exclusions": null}`)
	unblock(t, a, "migrate")
	a.Expect("phase=Succeeded", "sync=Synced")
}
