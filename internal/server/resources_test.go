package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
)

func TestResourceRoutesReachOnlyTheApplication(t *testing.T) {
	r := start(t)
	r.deployShop()
	if _, watched := r.watchedResources.Load("pods"); watched {
		t.Error("Pods are watched, though nobody has looked at a tree")
	}
	// A copy of a tracking id does not make an object the Application's.
	r.Apply(t, r.target, r.fill(`{apiVersion: v1, kind: ConfigMap, data: {key: canary},
  metadata: {name: foreign, annotations: {argocd.argoproj.io/tracking-id: "shop:/ConfigMap:$NS/settings",
  argocd.argoproj.io/installation-id: `+r.control+`}}}`))
	for _, object := range []string{
		"?kind=ConfigMap&namespace=$NS&resourceName=foreign",
		"?kind=Secret&resourceName=argocd-secret&namespace=" + r.control,
		"?kind=Namespace&resourceName=$NS", "?kind=ConfigMap&namespace=$NS", "?kind=ConfigMap&resourceName=settings", "",
	} {
		for line, body := range map[string]string{
			"GET applications/shop/resource": "", "DELETE applications/shop/resource": "",
			"POST applications/shop/resource":        `"{}"`,
			"GET applications/shop/resource/actions": "", "POST applications/shop/resource/actions": `"restart"`,
		} {
			r.expect(http.StatusBadRequest, r.admin, line+object, body, "not found as part of application shop")
		}
	}
	r.expect(http.StatusBadRequest, r.admin, "GET applications/shop/events?resourceName=foreign&resourceNamespace=$NS",
		"")
	r.expect(http.StatusBadRequest, r.admin, "GET applications/shop/pods/other/logs?namespace=kube-system", "")

	pod := "?kind=Pod&namespace=$NS&resourceName=" + r.pods()[0]
	r.ok("GET applications/shop/events?resourceName=web&resourceNamespace=$NS", "", `"items":[`)
	owner := r.account("owner",
		"p, owner, applications, get, default/*, allow\np, owner, applications, update, default/*, allow\n"+
			"p, owner, applications, delete, default/*, allow\np, owner, applications, delete//Pod/*, default/*, allow")
	r.expect(http.StatusForbidden, owner, "POST applications/shop/resource"+configMap, `"{}"`)
	r.expect(http.StatusForbidden, owner, "DELETE applications/shop/resource"+web, "")
	r.expect(http.StatusForbidden, owner, "GET applications/shop/logs", "")
	r.expect(http.StatusOK, owner, "DELETE applications/shop/resource"+pod, "")

	const jsonPatch = "POST applications/shop/resource" + secret + "&patchType=application/json-patch%2Bjson"
	r.expect(http.StatusBadRequest, r.admin, jsonPatch,
		`"[{\"op\":\"copy\",\"from\":\"/data/password\",\"path\":\"/metadata/annotations/a\"}]"`)
	r.expect(http.StatusBadRequest, r.admin, "POST applications/shop/resource"+secret,
		`"{\"data\":{\"password\":\"++++++++\"}}"`, "mask")
	r.expect(http.StatusBadRequest, r.admin, "POST applications/shop/resource"+secret, `"{\"data\":7}"`)
	r.ok("POST applications/shop/resource"+secret,
		`"{\"metadata\":{\"annotations\":{\"kubectl.kubernetes.io/last-applied-configuration\":\"canary\"}}}"`)

	r.Patch(t, "argoproj.io/v1alpha1", "AppProject", r.control, "default", "test",
		`{"spec":{"namespaceResourceBlacklist":[{"group":"","kind":"Secret"},{"group":"","kind":"Pod"}]}}`)
	r.until("GET applications/shop/resource"+secret, "not found as part of")
	if pods := r.pods(); pods != nil {
		t.Errorf("the tree shows %s, which the project forbids", pods)
	}
}

func TestTreeShowsWhatOperatorsMake(t *testing.T) {
	r := start(t)
	r.repo.Commit(files{"shop/all.yaml": `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: caches.tree.example}
spec:
  group: tree.example
  scope: Namespaced
  names: {kind: Cache, plural: caches}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: tree.example/v1, kind: Cache, metadata: {name: sessions}}`})
	r.deployShop()
	r.Apply(t, r.target, fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata:
  name: warm
  ownerReferences: [{apiVersion: tree.example/v1, kind: Cache, name: sessions, uid: %s}]
spec: {template: {spec: {restartPolicy: Never, containers: [{name: warm, image: hang}]}}}`,
		r.Get(t, "tree.example/v1", "Cache", r.target, "sessions").String("metadata", "uid")))
	var edges []string
	for _, node := range parse[api.Tree](t, r.until("GET applications/shop/resource-tree", `"kind":"Pod"`)).Nodes {
		if edges = append(edges, node.Kind); node.UID == "" {
			t.Errorf("%s has no UID", node.Key())
		}
		for _, parent := range node.ParentRefs {
			edges[len(edges)-1] += " of " + parent.Kind
		}
	}
	if want := []string{"Pod of Job", "CustomResourceDefinition", "Job of Cache", "Cache"}; !slices.Equal(edges, want) {
		t.Errorf("the tree is %q, want %q", edges, want)
	}
}

func TestLogs(t *testing.T) {
	r := start(t)
	r.deployShop()
	pod := r.pods()[0]
	for query, want := range map[string][]string{
		"":                            {"Started", "Started", "ready", "ready", ""},
		"kind=Deployment&filter=READ": {"ready", "ready", ""},
		"filter=READ&matchCase=true":  {""},
		"kind=ConfigMap":              {""},
		"podName=" + pod + "&follow=true&filter=!ready": {"Started", ""},
		"untilTime=2024-01-01T00:00:02Z":                {"Started", "Started", ""},
	} {
		var words []string
		for line := range strings.Lines(r.ok("GET applications/shop/logs?"+query, "")) {
			entry := parse[api.Streamed[api.LogEntry]](t, line).Result
			word, _, _ := strings.Cut(entry.Content, " ")
			if words = append(words, word); entry.Last != (word == "") {
				t.Errorf("?%s gives %s", query, line)
			}
		}
		if !slices.Equal(words, want) {
			t.Errorf("?%s gives %q, want %q", query, words, want)
		}
	}
	r.ok("GET applications/shop/pods/"+pod+"/logs?container=broken", "", "the log has broken off")
	r.configure(argo.SettingsConfigMap, files{"server.maxPodLogsToRender": "1"})
	r.until("GET applications/shop/logs", "max pods to view logs are reached")
}

func TestHelmValuesFromASecretStayHidden(t *testing.T) {
	r := start(t)
	r.repo.Commit(files{
		"chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
		"chart/templates/map.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {plain: visible, url: "db://u:{{ .Values.password }}@host", encoded: {{ .Values.password | b64enc }} }`,
	})
	values := `{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yaml: "password: canary-%d"}}`
	r.Apply(t, r.target, fmt.Sprintf(values, 1))
	r.ok("POST applications", strings.Replace(application("shop", "default", "chart", ""), `"metadata":{`,
		`"metadata":{"annotations":{"plumb.dev/values-from":"[{kind: Secret, name: values}]"},`, 1))
	r.sync("shop", "")
	look := func() {
		for _, route := range []string{"manifests", "managed-resources", "resource" + configMap} {
			r.ok("GET applications/shop/"+route, "", "visible")
		}
		r.ok("GET applications/shop/why", "")
		r.ok("POST applications/shop/sync/preview", "")
	}
	look()
	r.Apply(t, r.target, fmt.Sprintf(values, 2)) // the cluster still has the earlier value
	r.settled("shop", argo.OutOfSync)
	look()
	r.Delete(t, "v1", "Secret", r.target, "values")
	r.until("GET applications/shop/manifests", "there is no Secret")
	r.expect(http.StatusBadRequest, r.admin, "GET applications/shop/resource"+configMap, "")
}

func TestLookedUpSecretsStayHiddenAtEveryRevision(t *testing.T) {
	r := start(t)
	r.configure(argo.SettingsConfigMap, files{
		"resource.customizations.health.ConfigMap": `return {status = "Healthy", message = "at " .. obj.data.url}`,
	})
	const template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {plain: visible, url: '%s' } }"
	r.repo.Commit(files{
		"chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
		"chart/templates/map.yaml": fmt.Sprintf(template,
			`db://u:{{ (lookup "v1" "Secret" .Release.Namespace "db").data.password | b64dec }}@host`),
	})
	r.Apply(t, r.target, `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: canary-found}}`)
	r.ok("POST applications", strings.Replace(application("shop", "default", "chart", ""), `"metadata":{`,
		`"metadata":{"annotations":{"plumb.dev/helm-lookup":"true"},`, 1))
	r.sync("shop", "")
	r.repo.Commit(files{"chart/templates/map.yaml": fmt.Sprintf(template, "none")})
	r.ok("GET applications/shop/managed-resources?revision=HEAD", "", "db://u:")
	r.ok("POST applications/shop/sync/preview", "", "db://u:")
	r.ok("GET applications/shop?refresh=normal", "", "OutOfSync")
	r.ok("GET applications/shop/resource"+configMap, "", "db://u:")
}
