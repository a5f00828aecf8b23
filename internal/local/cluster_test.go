package local

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/internal/testenv"
)

func load(t testing.TB, config *rest.Config, o Options) (*Workspace, []*App) {
	t.Helper()
	var err error
	if o.Cluster, err = Connect(t.Context(), Access{Config: config}); err != nil {
		t.Fatal(err)
	}
	w := open(t, o)
	t.Cleanup(w.Close)
	apps, err := w.Load(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return w, apps
}

func planOf(t testing.TB, config *rest.Config, o Options, options SyncOptions) *Plan {
	t.Helper()
	w, apps := load(t, config, o)
	plan, err := w.Plan(t.Context(), apps, options)
	if err != nil || len(plan.Errors) > 0 {
		t.Fatalf("got %v and %+v", err, plan)
	}
	return plan
}

func synced(t testing.TB, o Options) {
	t.Helper()
	plan := planOf(t, testenv.Shared(t).Config, o, SyncOptions{})
	if err := plan.Run(t.Context(), show.New(&strings.Builder{})); err != nil {
		t.Fatal(err)
	}
}

// workloads writes n files, each with a Deployment of no replicas and a ConfigMap.
func workloads(t testing.TB, n int) string {
	t.Helper()
	const text = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
spec:
  replicas: 0
  selector:
    matchLabels: {app: NAME}
  template:
    metadata:
      labels: {app: NAME}
    spec:
      containers:
      - name: web
        image: example.com/NAME:1
        ports:
        - containerPort: 8080
        env:
        - name: MODE
          value: quick
        resources:
          requests: {cpu: 100m, memory: 128Mi}
---
`
	dir := t.TempDir()
	for i := range n {
		name := fmt.Sprint("app-", i)
		data := strings.ReplaceAll(text, "NAME", name) + configMap(name, "red")
		if err := os.WriteFile(filepath.Join(dir, name+".yaml"), []byte(data), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestDiffNeedsOnlyTheRightToGet(t *testing.T) {
	t.Parallel()
	cluster := testenv.Shared(t)
	namespace := cluster.Namespace(t)
	o := Options{Paths: []string{workloads(t, listFrom+2)}, Namespace: namespace, App: namespace}
	synced(t, o)
	cluster.Patch(t, "v1", "ConfigMap", namespace, "app-3", "kubectl-edit", `{"data": {"colour": "blue"}}`)
	cluster.Delete(t, "v1", "ConfigMap", namespace, "app-4")
	cluster.Apply(t, namespace, `
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader},
  rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader},
  subjects: [{kind: ServiceAccount, name: reader}]}`)
	reader := cluster.ServiceAccountConfig(t, namespace, "reader")
	for _, config := range []*rest.Config{cluster.Config, reader} {
		plan := planOf(t, config, o, SyncOptions{DiffOnly: true})
		warned := strings.Contains(strings.Join(plan.Warnings, "\n"), "could not be listed")
		if plan.Summary() != "1 to create, 1 to update" || warned != (config == reader) {
			t.Errorf("got %+v", plan.Report)
		}
	}
}

func TestDiffJudgesNoReplicasWhileAutoscalersCannotBeListed(t *testing.T) {
	t.Parallel()
	cluster := testenv.Shared(t)
	namespace := cluster.Namespace(t)
	o := Options{Paths: []string{workloads(t, 2)}, Namespace: namespace, App: namespace}
	synced(t, o)
	cluster.Patch(t, "apps/v1", "Deployment", namespace, "app-1", "kubectl-edit", `{"spec": {"replicas": 1}}`)
	config := rest.CopyConfig(cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return testenv.Transport(func(r *http.Request) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/horizontalpodautoscalers") {
				return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, nil
			}
			return next.RoundTrip(r)
		})
	})
	w, apps := load(t, config, o)
	plan, err := w.Plan(t.Context(), apps, SyncOptions{DiffOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(plan.Errors); len(plan.Errors) != 1 || !strings.Contains(got, "app-1.yaml") ||
		!strings.Contains(got, "whether an autoscaler sets its replicas") {
		t.Errorf("the errors are %s", got)
	}
}

func TestValuesFromASecretStayHidden(t *testing.T) {
	t.Parallel()
	cluster, repo := testenv.Shared(t), testenv.NewRepo(t)
	namespace := cluster.Namespace(t)
	repo.Commit(map[string]string{
		"app.yaml": strings.Replace(application(namespace, "source: {OWN, path: chart}\n  destination: {name: in-cluster, "+
			"namespace: "+namespace+"}"), "metadata: {", "metadata: {annotations: "+
			"{plumb.dev/values-from: '[{kind: Secret, name: values}]'}, ", 1),
		"chart/Chart.yaml":         chartOf("chart"),
		"chart/templates/map.yaml": configMap("map", "is {{ .Values.password }}"),
	})
	o := Options{Paths: []string{filepath.Join(repo.Dir, "app.yaml")}, Repos: []string{ownURL}}
	for _, password := range []string{"hunter-one", "hunter-two"} {
		cluster.Apply(t, namespace, "{apiVersion: v1, kind: Secret, metadata: {name: values}, "+
			"stringData: {values.yaml: 'password: "+password+"'}}")
		report := planOf(t, cluster.Config, o, SyncOptions{DiffOnly: true}).Report
		if text, _ := json.Marshal(report); len(report.Changes) != 1 || strings.Contains(string(text), "hunter") {
			t.Errorf("got %s", text)
		}
		synced(t, o)
		if got := cluster.Get(t, "v1", "ConfigMap", namespace, "map").String("data", "colour"); got != "is "+password {
			t.Errorf("the cluster has %q", got)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	dir, config := workloads(b, 5000), testenv.Shared(b).Config
	for b.Loop() {
		w, apps := load(b, config, Options{Paths: []string{dir}})
		if got := w.Check(b.Context(), apps, false).Summary(); got != "10000 objects: 0 errors, 0 warnings" {
			b.Fatal(got)
		}
	}
}

func BenchmarkDiff(b *testing.B) {
	cluster := testenv.Shared(b)
	o := Options{Paths: []string{workloads(b, 250)}, Namespace: cluster.Namespace(b), App: "bench"}
	synced(b, o)
	for b.Loop() {
		if plan := planOf(b, cluster.Config, o, SyncOptions{DiffOnly: true}); len(plan.Changes) > 0 {
			b.Fatalf("got %+v", plan.Changes)
		}
	}
}
