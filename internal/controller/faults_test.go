package controller_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/serve"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
	"github.com/plumbcd/plumb/manifest"
)

func TestABadSourceIsNamedPrunesNothingAndHeals(t *testing.T) {
	chart := "{apiVersion: v2, name: demo, version: 1.0.0}"
	for name, tc := range map[string]struct {
		files files
		spec  string
		says  string
		stage string
	}{
		"missing path":     {spec: "path: absent", says: "absent", stage: "render"},
		"missing revision": {spec: "targetRevision: nowhere", says: "nowhere", stage: "source"},
		"broken YAML":      {files: files{"bad/x.yaml": "kind: [\n"}, spec: "path: bad", says: "bad/x.yaml", stage: "render"},
		"failing template": {
			files: files{"bad/Chart.yaml": chart, "bad/templates/x.yaml": `{{ fail "no way" }}`},
			spec:  "path: bad", says: "no way", stage: "render",
		},
		"endless template": {
			files: files{"bad/Chart.yaml": chart, "bad/templates/x.yaml": "{{ range 99999999999 }}{{ end }}"},
			spec:  "path: bad", says: "CPU", stage: "render",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := plumbtest.Prepare(t, testenv.Shared(t))
			in.Start(func(o *serve.Options) { o.Render.CPULimit = time.Second })
			in.Repo.Commit(files{"app/all.yaml": configMap("c", "one")})
			a, bystander := in.NewApp(automated), in.NewApp(automated)
			a.Expect("sync=Synced")
			in.Repo.Commit(tc.files)
			a.Edit("spec: {source: {" + tc.spec + "}}")
			a.Expect("sync=Unknown", "health=Healthy", "ComparisonError=", tc.says)
			wantFailures(t, a, tc.stage)
			push(a, configMap("c", "two"))
			wantValue(t, bystander, "c", "two")
			wantValue(t, a, "c", "one")
			a.Edit("spec: {source: {path: app, targetRevision: main}}")
			wantNone(t, a.Expect("sync=Synced"), "Error")
			wantValue(t, a, "c", "two")
		})
	}
}

func TestAnUnreachableRepositoryWarnsFirstAndRecoversByItself(t *testing.T) {
	a := start(t, healing, configMap("c", "one"))
	a.Expect("sync=Synced")
	a.Repo.SetDown(true)
	push(a, configMap("c", "two"))
	a.Expect("sync=Synced", "ComparisonWarning=compared with the last revision")
	a.Refresh()
	a.Expect("sync=Unknown", "ComparisonError=")
	a.Repo.SetDown(false)
	wantValue(t, a, "c", "two")
}

func TestTheLastComparisonOutlastsAChangeToTheClustersKinds(t *testing.T) {
	a := start(t, healing, configMap("c", "one"))
	a.Expect("sync=Synced", "phase=Succeeded")
	a.Repo.SetDown(true)
	push(a, configMap("c", "two"))
	a.Expect("sync=Synced", "ComparisonWarning=compared with the last revision")
	a.Apply(t, "", fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: knobs.%s}, spec: {group: %[1]s, scope: Cluster, names: {kind: Knob, plural: knobs},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, a.Name+".example.com"))
	// Once this one is Synced, Plumb knows the new kind.
	other := testenv.NewRepo(t)
	other.Commit(files{"app/knob.yaml": "{apiVersion: " + a.Name + ".example.com/v1, kind: Knob, metadata: {name: k}}"})
	a.NewApp(fmt.Sprintf("spec: {source: {repoURL: %q}, syncPolicy: {automated: {}}}", other.URL)).Expect("sync=Synced")
	a.Patch(t, "v1", "ConfigMap", a.Name, "c", "kubectl-edit", `{"data":{"v":"drifted"}}`)
	a.Expect("sync=OutOfSync", "ComparisonWarning=compared with the last revision")
	a.Edit("spec: {source: {path: other}}")
	a.Expect("sync=Unknown", "ComparisonError=")
}

func TestAStatusThatCannotBeWrittenIsReportedAndEndsTheRefresh(t *testing.T) {
	a := start(t, "", configMap("c", "one"))
	frozen := a.Expect("sync=OutOfSync").Status.Sync.Revision
	a.Webhook(t, a.Control, testenv.Webhook{Resources: []string{"applications"}, Admit: func(o manifest.Object) error {
		if o.String("status", "sync", "revision") != frozen {
			return errors.New("frozen")
		}
		return nil
	}})
	a.Repo.Commit(nil)
	if summary := plumbtest.Summary(a.Refresh()); !strings.Contains(summary, "UnknownError=cannot write the status") {
		t.Errorf("the status is: %s", summary)
	}
	wantFailures(t, a, "status")

	a.StartSync("{}")
	for range 3 {
		a.Refresh()
	}
	if n := strings.Count(logged.String(), "msg=SyncError application="+a.Control+"/"+a.Name+" "); n != 1 {
		t.Errorf("the sync that cannot store its progress is logged %d times, want once", n)
	}
}

func TestAKindThatMayNotBeListedAffectsOnlyItsOwnObjects(t *testing.T) {
	t.Parallel()
	in := plumbtest.Prepare(t, testenv.Shared(t))
	in.Repo.Commit(files{"app/all.yaml": configMap("c", "one") + "---\n{apiVersion: v1, kind: LimitRange, metadata: {name: l}}"})
	a := in.NewApp("")
	// Plumb has rights in these two namespaces only, so it must also do without cluster-wide lists.
	grant(t, in, in.Control, "plumb", "'*'")
	grant(t, in, a.Name, "plumb", "configmaps")
	in.Start(func(o *serve.Options) { o.Cluster = in.ServiceAccountConfig(t, in.Control, "plumb") })
	a.Sync("{}")
	a.Expect("sync=Unknown", "phase=Failed", "ComparisonError=LimitRange "+a.Name+"/l: cannot list limitranges")
	wantValue(t, a, "c", "one")
	wantFailures(t, a, "compare")
	grant(t, in, a.Name, "plumb", "configmaps, limitranges")
	wantNone(t, a.Expect("sync=OutOfSync"), "ComparisonError")
}

// grant gives a ServiceAccount of the control namespace all rights on some resources of a namespace.
func grant(t *testing.T, in *plumbtest.Installation, namespace, account, resources string) {
	in.Apply(t, namespace, fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s}, rules: [{apiGroups: ["*"], verbs: ["*"], resources: [%s]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[3]s}]`, account, resources, in.Control))
}

func TestWhatIsNotHonouredIsNamed(t *testing.T) {
	a := start(t, "{metadata: {annotations: {plumb.dev/pause: x}}, spec: {syncPolicy: {syncOptions: [Prune=flase]}}}", configMap("c", "x"))
	a.Expect("SettingWarning=", `"Prune=flase" is not a sync option`, "plumb.dev/pause is not an annotation")
	a.Edit("spec: {sourceHydrator: {drySource: {path: dry}}}")
	a.Expect("InvalidSpecError=spec.sourceHydrator is not supported")
	a.Edit("spec: {sourceHydrator: null, source: {path: [1]}}")
	a.Expect("InvalidSpecError=spec/source/path has the wrong type")
}

func TestASettingThatLimitsReachFailsClosed(t *testing.T) {
	a := start(t, automated, configMap("c", "one"))
	a.Expect("sync=Synced")
	a.Configure(`{"resource.exclusions": "[{kind: ConfigMap}]"}`)
	a.Expect("InvalidSpecError=", "resource.exclusions")
	push(a, configMap("c", "two"))
	a.Refresh()
	wantValue(t, a, "c", "one")
}

func TestFreeFormAndUnknownFieldsSurviveStatusWrites(t *testing.T) {
	a := start(t, "{spec: {future: {a: 1}, source: {helm: {valuesObject: {big: 9007199254740993, 'on': false}}}}, status: {theirs: [1]}}")
	a.Push(files{"app/Chart.yaml": "{apiVersion: v2, name: demo, version: 1.0.0}"})
	a.Sync("{}")
	app := a.Expect("phase=Succeeded", "spec.future is not a field")
	got := fmt.Sprintf("%s %s %s", app.Spec.Rest["future"], app.Status.Rest["theirs"], app.Status.Sync.ComparedTo.Source.Helm.ValuesObject)
	if want := `{"a":1} [1] {"big":9007199254740993,"on":false}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestASourceWhosePluginIsDownPrunesNothing(t *testing.T) {
	a := start(t, automated, configMap("plain", "x"), configMap("rendered", "x"))
	a.Expect("sync=Synced")
	// Plumb comes back before the sidecar that rendered the folder does.
	a.Stop()
	a.Edit("status: {sourceType: Plugin}")
	a.Repo.Commit(files{"app/all.yaml": configMap("plain", "x")})
	a.Start(nil)
	a.Expect("ComparisonError=no plugin claims a source")
	wantValue(t, a, "rendered", "x")
	a.Edit("metadata: {annotations: {argocd.argoproj.io/refresh: hard}}")
	wantValue(t, a, "rendered", "")
}

func TestARemoteBaseGetsCredentialsOnlyIfTheProjectPermitsIt(t *testing.T) {
	t.Parallel()
	in, base := plumbtest.New(t), testenv.NewRepo(t)
	base.Commit(files{"base/kustomization.yaml": "resources: [c.yaml]", "base/c.yaml": configMap("c", "remote")})
	base.RequireAuth("user", "hush-hush")
	in.Apply(t, in.Control, "{apiVersion: v1, kind: Secret, metadata: {name: base, labels: {argocd.argoproj.io/secret-type: repository}}, "+
		"stringData: {url: '"+base.URL+"', username: user, password: hush-hush}}")
	in.Patch(t, "argoproj.io/v1alpha1", "AppProject", in.Control, "default", "test", `{"spec":{"sourceRepos":["`+in.Repo.URL+`"]}}`)
	in.Stop()
	in.Start(nil)
	in.Repo.Commit(files{"app/kustomization.yaml": "resources: ['" + base.URL + "//base?ref=main']"})
	a := in.NewApp(automated)
	wantNone(t, a.Expect("ComparisonError=", base.URL), "hush-hush")
	setProject(t, a, `{"sourceRepos":["*"]}`)
	wantValue(t, a, "c", "remote")
}
