package server_test

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
)

func TestCreateAndEdit(t *testing.T) {
	r := start(t)
	r.ok("POST projects", `{"project":{"metadata":{"name":"narrow"},"spec":{"sourceRepos":["https://git.example/*"],
		"destinations":[{"server":"*","namespace":"elsewhere"}]}}}`)
	r.ok("POST projects", `{"project":{"metadata":{"name":"team"},"spec":{`+openProject+`}}}`)
	for body, message := range map[string]string{
		application("a", "default", "nowhere", ""):               "nowhere",
		application("a", "absent", "shop", ""):                   "or the project does not exist",
		application("a", "narrow", "shop", ""):                   "project narrow does not permit",
		application("A/b", "default", "shop", ""):                "is not valid",
		`{"metadata":{"name":"a"},"spec":{"source":{"path":7}}}`: "body.spec.source.path has the wrong type or form; it must be a string",
		`{"metadata":`: "not valid JSON",
	} {
		r.expect(http.StatusBadRequest, r.admin, "POST applications", body, message, `"code":3`)
	}
	r.expect(http.StatusForbidden, r.admin, "GET applications/a", "", `{"error":"permission denied","code":7,`)
	r.expect(http.StatusNotFound, r.admin, "GET applications/a?project=default", "", `"code":5`)
	r.expect(http.StatusForbidden, r.admin, "GET applications/a%2F..%2Fb?appNamespace=kube-system", "")

	// Neither an operation nor a status gets in, and what Plumb does not know stays as it is.
	const values = `,"later":{"big":9007199254740993}`
	smuggled := strings.Replace(application("a", "default", "shop", values), "{",
		`{"operation":{"sync":{}},"status":{"resources":[{"kind":"Secret","name":"other"}]},`, 1)
	if created := r.ok("POST applications", smuggled, "9007199254740993", `"health":{}`); strings.Contains(created,
		`"operation"`) ||
		strings.Contains(created, `"other"`) {
		t.Errorf("created %s", created)
	}
	r.ok("POST applications", application("a", "default", "shop", values))
	r.expect(http.StatusBadRequest, r.admin, "POST applications", application("a", "team", "shop", ""), "use upsert flag")
	r.expect(http.StatusNotFound, r.admin, "GET applications/a?project=team", "")

	editor := r.account("editor", "p, editor, applications, *, default/*, allow")
	r.expect(http.StatusForbidden, editor, "PUT applications/a", application("a", "team", "shop", ""))
	r.expect(http.StatusForbidden, editor, "PATCH applications/a",
		`{"patch":"[{\"op\":\"replace\",\"path\":\"/spec/project\",\"value\":\"team\"}]"}`)
	r.expect(http.StatusBadRequest, editor, "PUT applications/a", application("b", "default", "shop", ""),
		"cannot change")
	r.ok("POST applications?upsert=true", application("a", "team", "shop", ""), `"project":"team"`)
	r.expect(http.StatusForbidden, editor, "POST applications?upsert=true", application("a", "default", "shop", ""),
		`"message":"permission denied"`)

	r.expect(http.StatusBadRequest, r.admin, "DELETE projects/team", "", "referenced by 1 applications")
	r.expect(http.StatusBadRequest, r.admin, "PUT projects/team", `{"project":{"spec":{}}}`,
		"1 application would become invalid")
	if want := `user=admin change="created application" kind=Application name=` + r.control + "/a"; !strings.Contains(logged.String(), want) {
		t.Errorf("the log lacks %s", want)
	}
}

func TestListFiltersSortsAndPages(t *testing.T) {
	r := start(t)
	r.deployShop()
	r.repo.Commit(files{"blog/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: blog}}"})
	r.ok("POST applications", application("blog", "default", "blog", ""))
	r.ok("POST applications?validate=false", strings.Replace(application("wreck", "default", "none", ""),
		`"metadata":{`, `"metadata":{"labels":{"example.com/team":"red"},`, 1))
	r.until("GET applications", `"counts":{"all":3,"attention":2,"sync":{"OutOfSync":1,"Synced":1,"Unknown":1}`,
		"/blog\":\"ConfigMap $NS/blog differs from the source")
	for query, want := range map[string]string{
		"": "blog shop wreck", "sort=attention": "wreck blog shop", "sort=-name&limit=2": "wreck shop",
		"offset=1&limit=1": "shop", "offset=9": "", "selector=example.com/team%3Dred": "wreck", "name=shop": "shop",
		"sync=Synced&sync=Unknown": "shop wreck", "health=Missing": "blog", "attention=true": "blog wreck",
		"search=DEFAULT+hop": "shop", "projects=other": "", "project=default&repo=$REPO&namespaces=$NS": "blog shop wreck",
	} {
		var names []string
		for _, app := range parse[api.AppList](t, r.ok("GET applications?"+query, "")).Items {
			names = append(names, app.Meta.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("?%s lists %q, want %q", query, got, want)
		}
	}
	if got, want := r.ok("GET applications?limit=1&fields=total,items.metadata.name,items.status.sync.status", ""),
		`{"items":[{"metadata":{"name":"blog"},"status":{"sync":{"status":"OutOfSync"}}}],"total":3}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, query := range []string{"sort=size", "limit=-1", "limit=many", "selector=%3D%3D", "name=%zz"} {
		r.expect(http.StatusBadRequest, r.admin, "GET applications?"+query, "")
	}

	request := r.request("", "GET /metrics", "")
	request.URL.Host = strings.TrimPrefix(r.monitor, "http://")
	_, scraped := r.do(request)
	for _, want := range []string{
		`argocd_app_info{autosync_enabled="false",dest_namespace="$NS",dest_server="https://kubernetes.default.svc",` +
			`health_status="Healthy",name="shop",namespace="` + r.control + `",operation="",project="default",repo="` +
			strings.TrimSuffix(r.repo.URL, ".git") + `",sync_status="Synced"} 1`,
		`argocd_app_labels{label_example_com_team="red",name="wreck"`,
		`argocd_app_condition{condition="ComparisonError",name="wreck"`,
		`resource_kind="deployments",resource_namespace="$NS",response_code="201"`,
		`argocd_cluster_connection_status{k8s_version="v1.`, `name="in-cluster"`, "argocd_cluster_events_total{",
		"argocd_info{",
	} {
		if !strings.Contains(scraped, r.fill(want)) {
			t.Errorf("the metrics lack %s", r.fill(want))
		}
	}
	r.configure(argo.SettingsConfigMap, files{"statusbadge.enabled": "true"})
	r.until("GET /api/badge?name=shop", "Healthy, Synced")
}

func TestWatchFollowsChangesAndRights(t *testing.T) {
	r := start(t)
	r.deployShop()
	viewer := r.account("viewer", "p, viewer, applications, get, default/*, allow")
	request := r.request(viewer, "GET stream/applications?fields=result.type,result.application.metadata.name", "")
	request.Header.Set("Accept", "text/event-stream")
	all := r.follow(request)
	all.await(`data: {"result":{"type":"ADDED","application":{"metadata":{"name":"shop"}}}}`)
	if got := all.Header.Get("Content-Type"); got != "text/event-stream" {
		t.Errorf("the type is %s", got)
	}
	since := parse[api.AppList](t, r.ok("GET applications", "")).Meta.ResourceVersion
	later := r.follow(r.request(r.admin, "GET stream/applications?resourceVersion="+since, ""))
	one, tree := r.follow(r.request(viewer, "GET stream/applications?name=shop", "")),
		r.follow(r.request(viewer, "GET stream/applications/shop/resource-tree", ""))
	one.await(`"name":"web","status":"Synced","health":{"status":"Healthy"`)

	r.Patch(t, "apps/v1", "Deployment", r.target, "web", "kubectl-edit",
		`{"spec":{"template":{"spec":{"containers":[{"name":"web","image":"hang"}]}}}}`)
	one.await("MODIFIED", `"name":"web","status":"OutOfSync","health":{"status":"Progressing"`)
	tree.await(`"images":["hang"]`, `{"name":"Containers","value":"0/1"}`)
	r.ok("POST applications", application("new", "default", "shop", ""))
	if read := later.await(`"ADDED"`); !strings.Contains(read,
		`"ADDED","application":{"apiVersion":"argoproj.io/v1alpha1","kind":"Application","metadata":{"name":"new"`) {
		t.Errorf("a watch from a version began with %s", read)
	}
	r.ok("DELETE applications/new?cascade=false", "")
	later.await("DELETED", `"name":"new"`)

	r.configure(argo.RBACConfigMap, files{"policy.viewer.csv": ""})
	all.await("DELETED", "shop")
	tree.await(`{"error":{"grpc_code":7,"http_code":403`)
	r.configure(argo.SettingsConfigMap, files{"accounts.viewer.enabled": "false"})
	all.await(`data: {"error":{"grpc_code":16,"http_code":401`)
}

func TestDiffPreviewAndWhy(t *testing.T) {
	r := start(t)
	r.repo.Commit(files{"shop/old.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {argocd.argoproj.io/sync-options: "Prune=false,Delete=false"}}}`})
	r.deployShop()
	r.Patch(t, "v1", "ConfigMap", r.target, "settings", "kubectl-edit", `{"data":{"mode":"wild"}}`)
	r.Patch(t, "v1", "Secret", r.target, "login", "kubectl-edit", `{"stringData":{"password":"canary-by-hand"}}`)
	r.repo.Commit(files{"shop/old.yaml": "", "shop/hook.yaml": hangingHook})
	r.until("GET applications/shop/managed-resources?changesOnly=true", `"name":"settings"`, `"name":"login"`)

	var steps []string
	for _, step := range parse[api.Preview](t, r.ok("POST applications/shop/sync/preview", `{"prune":true}`)).Steps {
		steps = append(steps, step.Action+" "+step.Name)
	}
	if want := []string{"hook migrate", "update settings", "update login", "keep kept",
		"prune old"}; !slices.Equal(steps, want) {
		t.Errorf("the preview is %q, want %q", steps, want)
	}
	r.ok("GET applications/shop/deletion", "", `"name":"kept","action":"keep"`, `"name":"old","action":"delete"`)
	r.ok("GET applications/shop?refresh=normal", "", `"name":"old","status":"OutOfSync"`)

	diffs := parse[api.List[api.ResourceDiff]](t, r.ok("GET applications/shop/managed-resources?name=settings", "")).Items
	want := []api.Change{{Path: "data.mode", Live: []byte(`"wild"`), Desired: []byte(`"calm"`), File: "shop/all.yaml",
		Line: 18, Manager: "kubectl-edit"}}
	if d := diffs[0]; len(diffs) != 1 || !reflect.DeepEqual(d.Changes, want) || !d.Modified ||
		!strings.Contains(d.NormalizedLiveState, "wild") || !strings.Contains(d.PredictedLiveState, "calm") {
		t.Errorf("the diff is %+v", diffs)
	}
	r.ok("GET applications/shop/managed-resources?kind=Secret", "", `\"password\":\"++++++++\"`,
		`\"password\":\"++++++++++++\"`)
	r.ok("GET applications/shop/why", "", "4 objects differ from the source",
		"Sync it with pruning: automated sync is off.",
		`data.mode is \"calm\" in the source (shop/all.yaml:18) and \"wild\" in the cluster (set by kubectl-edit)`)

	r.repo.Commit(files{"shop/all.yaml": strings.Replace(shop, "replicas: 2", "replicas: many", 1)})
	r.ok("GET applications/shop?refresh=hard", "")
	const place = `"file":"shop/all.yaml","line":5,`
	r.ok("GET applications/shop/why", "", place, `{"number":5,"text":"  replicas: many"}`)
	r.ok("POST applications/shop/sync/preview", "", place)

	r.repo.Commit(files{"shop/old.yaml": "kind: ConfigMap\napiVersion: v1\nmetadata: [\n"})
	r.ok("GET applications/shop?refresh=normal", "")
	r.ok("GET applications/shop/faults", "", `"type":"ComparisonError"`, `"text":"metadata: ["`)
	r.ok("GET applications/shop/resource-tree", "", `"kind":"Pod"`)
	r.repo.Commit(files{"shop/old.yaml": "kind: Secret\napiVersion: v1\ndata: [canary\n"})
	r.ok("GET applications/shop?refresh=normal", "")
	r.ok("GET applications/shop/why", "", "The sources cannot be rendered", "shop/old.yaml")
}

func TestSyncRules(t *testing.T) {
	r := start(t)
	r.deployShop()
	first := r.repo.Git("rev-parse", "HEAD")
	second := r.repo.Commit(files{"shop/all.yaml": strings.Replace(shop, "calm", "brisk", 1)})
	r.ok("PUT applications/shop",
		application("shop", "default", "shop", `,"syncPolicy":{"automated":{},"syncOptions":["PruneLast=true"]}`))
	r.until("GET applications/shop", `"revision":"`+second+`","source":`, `"id":1`)
	r.settled("shop", argo.Synced)

	const local = `{"dryRun":%t,"manifests":["{\"apiVersion\":\"v1\",\"kind\":\"Secret\",\"metadata\":{\"name\":\"login\"},\"stringData\":{\"password\":\"canary-local\"}}"]}`
	r.expect(http.StatusBadRequest, r.admin, "POST applications/shop/sync", `{"revision":"`+first+`"}`,
		"auto-sync is on", `"code":9`)
	r.expect(http.StatusBadRequest, r.admin, "POST applications/shop/sync", fmt.Sprintf(local, false),
		"cannot use local sync")
	r.expect(http.StatusBadRequest, r.admin, "POST applications/shop/sync", `{"revisions":["x"],"sourcePositions":[2]}`,
		"out of range")
	r.expect(http.StatusBadRequest, r.admin, "POST applications/shop/rollback", `{"id":0}`, "auto-sync is enabled")
	r.expect(http.StatusBadRequest, r.admin, "DELETE applications/shop/operation", "", "No operation is in progress")
	syncer := r.account("syncer", "p, syncer, applications, sync, default/*, allow")
	r.expect(http.StatusForbidden, syncer, "POST applications/shop/sync", fmt.Sprintf(local, true), "override")
	r.ok("POST applications/shop/sync", fmt.Sprintf(local, true), `"syncOptions":["PruneLast=true"]`, "++++++++")
	r.settled("shop", argo.Synced)
	r.ok("GET applications", "", "++++++++")

	r.ok("POST applications/shop/pause", "")
	r.expect(http.StatusBadRequest, r.admin, "POST applications/shop/rollback", `{"id":7}`,
		"does not have deployment with id 7")
	if started := r.ok("POST applications/shop/rollback", `{"id":0}`, first); strings.Contains(started,
		"operationState") {
		t.Errorf("a new operation comes with the outcome of the last: %s", started)
	}
	r.settled("shop", argo.OutOfSync)
	r.ok("GET applications/shop/why", "", "or resume it: automated sync is paused: by admin")

	r.Patch(t, "argoproj.io/v1alpha1", "AppProject", r.control, "default", "test",
		`{"spec":{"syncWindows":[{"kind":"deny","schedule":"* * * * *","duration":"1h","applications":["*"]}]}}`)
	r.until("GET applications/shop/syncwindows", `"canSync":false`, `"activeWindows":[{"kind":"deny"`)
	r.expect(http.StatusForbidden, r.admin, "POST applications/shop/sync", "", "blocked by sync window")

	r.expect(http.StatusBadRequest, r.admin, "DELETE applications/shop?cascade=false&propagationPolicy=background", "")
	r.ok("DELETE applications/shop?propagationPolicy=background", "")
	testenv.Eventually(t, func() error {
		if r.Get(t, "v1", "ConfigMap", r.target, "settings") != nil {
			return fmt.Errorf("the deletion has not cascaded")
		}
		return nil
	})
}
