package controller_test

import (
	"fmt"
	"testing"

	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
)

func setProject(t *testing.T, a *plumbtest.App, spec string) {
	a.Patch(t, "argoproj.io/v1alpha1", "AppProject", a.Control, "default", "test", `{"spec":`+spec+`}`)
}

func TestAProjectBindsWritesHooksPrunesAndDeletion(t *testing.T) {
	account := "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: s}}\n"
	a := start(t, cascading, configMap("c", "one"), account)
	a.Sync("{}")
	setProject(t, a, `{"namespaceResourceBlacklist": [{"group": "", "kind": "ServiceAccount"}, {"group": "", "kind": "Pod"}]}`)
	a.Expect("ManifestWarning=", "ServiceAccount")

	for _, forbidden := range []string{account, task("hook", "done", "hook: PostSync")} {
		push(a, configMap("c", "two"), forbidden)
		a.Sync("{}")
		a.Expect("phase=Failed", "project")
		wantValue(t, a, "c", "one")
	}
	push(a, configMap("c", "two"))
	a.Sync("{prune: true}")
	a.Expect("phase=Succeeded", "sync=Synced")
	a.Remove()
	wantGone(t, a, "Application", "")
	if wantValue(t, a, "c", ""); a.Live("v1", "ServiceAccount", "s") == nil {
		t.Error("an object that the project forbids was deleted")
	}
}

func TestAProjectBindsDeleteHooks(t *testing.T) {
	a := start(t, cascading, configMap("c", "one"), task("backup", "done", "hook: PreDelete"))
	a.Sync("{}")
	setProject(t, a, `{"namespaceResourceBlacklist": [{"group": "", "kind": "Pod"}], "orphanedResources": {"warn": true}}`)
	a.Apply(t, a.Name, configMap("stray", "x"))
	a.Expect("OrphanedResourceWarning=Application has 1 orphaned resources, such as ConfigMap " + a.Name + "/stray")
	a.Remove()
	a.Expect("DeletionError=", "Pod")
	setProject(t, a, `{"namespaceResourceBlacklist": null}`)
	wantGone(t, a, "Application", "")
}

func TestAProjectBindsLookupAndTheSourceOfAnOperation(t *testing.T) {
	a := start(t, "metadata: {annotations: {plumb.dev/helm-lookup: 'true'}}")
	setProject(t, a, fmt.Sprintf(`{"sourceRepos": [%q], "destinations": [{"server": "*", "namespace": %q}]}`, a.Repo.URL, a.Name))
	a.Push(files{
		"app/Chart.yaml":       "{apiVersion: v2, name: demo, version: 1.0.0}",
		"app/templates/c.yaml": configMap("c", `{{ lookup "v1" "Secret" "`+a.Control+`" "argocd-secret" | toJson | quote }}`),
	})
	a.Expect("ComparisonError=", a.Control, "project")
	a.Sync("{source: {repoURL: '" + a.Repo.URL + "-other', path: app}}")
	a.Expect("phase=Error", a.Repo.URL+"-other", "project")
}

func TestADemandForSignaturesBlocksTheSync(t *testing.T) {
	a := start(t, "", configMap("c", "one"))
	setProject(t, a, `{"signatureKeys": [{"keyID": "4AEE18F83AFDEB23"}]}`)
	a.Expect("InvalidSpecError=", "signature")
	a.Sync("{}")
	a.Expect("phase=Error")
	wantValue(t, a, "c", "")
}

func TestASyncWindowHoldsBothKindsOfSync(t *testing.T) {
	a := start(t, "", configMap("c", "one"))
	setProject(t, a, `{"syncWindows": [{"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"]}], `+
		`"orphanedResources": {"warn": true}}`)
	a.Apply(t, a.Name, configMap("stray", "x"))
	a.Expect("OrphanedResourceWarning") // so the project is in force
	a.Edit(automated)
	a.Expect("SyncHeldWarning=", "window")
	a.StartSync("{}")
	a.Expect("phase=Running", "window")
	wantValue(t, a, "c", "")
	setProject(t, a, `{"syncWindows": null}`)
	wantValue(t, a, "c", "one")
}

func TestSyncsActAsTheProjectsServiceAccount(t *testing.T) {
	a := start(t, "", configMap("c", "one"), "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: s}}\n")
	a.Configure(`{"application.sync.impersonation.enabled": "true"}`)
	a.Expect("InvalidSpecError=")
	grant(t, a.Installation, a.Name, "deployer", "configmaps")
	setProject(t, a, `{"destinationServiceAccounts": [{"server": "*", "namespace": "*", "defaultServiceAccount": "`+a.Control+`:deployer"}]}`)
	a.Expect("sync=OutOfSync")
	a.Sync("{}")
	a.Expect("phase=Failed", "system:serviceaccount:"+a.Control+":deployer", "serviceaccounts")
	wantValue(t, a, "c", "one")
}

func TestApplicationsElsewhereNeedTheSettingAndTheProject(t *testing.T) {
	home := start(t, "", configMap("c", "one"))
	away := &plumbtest.App{Installation: new(*home.Installation), Name: "guest"}
	away.Control = home.Name
	home.Apply(t, home.Name, fmt.Sprintf("{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: guest}, spec: {"+
		"project: default, source: {repoURL: '%s', path: app}, destination: {name: in-cluster, namespace: %s}, "+
		"syncPolicy: {automated: {}}}}", home.Repo.URL, home.Name))
	if home.Refresh(); away.Read().Status.Sync.Status != "" {
		t.Fatal("an Application of a namespace that is not listed was reconciled")
	}
	home.Apply(t, home.Control, "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cmd-params-cm}, "+
		"data: {application.namespaces: 'other, "+home.Name+"'}}")
	away.Expect("InvalidSpecError=", home.Name)
	setProject(t, home, `{"sourceNamespaces": ["*"]}`)
	away.Expect("sync=Synced")
	home.Expect("SharedResourceWarning=", home.Name+"_guest")
}
