package audit_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/audit"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/serve"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
)

func TestMain(m *testing.M) {
	render.RunWorkerIfAsked()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

func configMap(name, value string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {v: %s}}\n", name, value)
}

func secret(value string) string {
	return "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {v: " + value + "}}\n"
}

const hook = `---
{apiVersion: v1, kind: Pod, metadata: {name: h, annotations: {argocd.argoproj.io/hook: PreSync}},
 spec: {restartPolicy: Never, containers: [{name: main, image: done}]}}
`

// A scene is an installation whose controller has stopped, and whose sources and settings have moved on.
type scene struct {
	*plumbtest.Installation
	steady, stuck, behind, broken *plumbtest.App
	log                           string
}

func newScene(t *testing.T) *scene {
	s := &scene{log: filepath.Join(t.TempDir(), "audit.log")}
	s.Installation = plumbtest.Prepare(t, testenv.Start(t, testenv.Options{NoControllers: true, AuditLog: s.log}))
	s.Repo.Commit(map[string]string{
		"app/all.yaml": configMap("c", "one"), "broken/all.yaml": configMap("c", "one"),
		"behind/all.yaml": configMap("c", "one") + configMap("old", "one") + secret("hunter1"),
	})
	s.Start(nil)
	s.steady, s.stuck = s.NewApp(""), s.NewApp("")
	s.behind, s.broken = s.NewApp("spec: {source: {path: behind}}"), s.NewApp("spec: {source: {path: broken}}")
	for _, a := range []*plumbtest.App{s.steady, s.stuck, s.behind, s.broken} {
		a.Sync("{}")
		a.Expect("sync=Synced")
	}
	s.Stop()
	s.Repo.Commit(map[string]string{
		"behind/all.yaml": configMap("c", "two") + configMap("new", "one") + secret("hunter2") + hook,
		"broken/all.yaml": configMap("c", "true"),
	})
	s.behind.Edit(`{spec: {syncPolicy: {automated: {prune: true}}},
  metadata: {annotations: {notifications.argoproj.io/subscribe.t.nats: x}}}`)
	s.stuck.Edit(`status: {sync: {status: Unknown}, conditions: [
  {type: ComparisonError, message: "hunter3: field not declared in schema"}]}`)
	s.Apply(t, s.Control, fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: unwanted,
  annotations: {argocd.argoproj.io/skip-reconcile: "true"}, ownerReferences: [
    {apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: set, uid: earlier, controller: true}]},
  spec: {project: default, destination: {server: %q}}}`, argo.InClusterServer))
	s.Configure(`{"exec.enabled": "true", "users.anonymous.enabled": "true", "resource.respectRBAC": "normal",
		"resource.customizations.health.example.com_Widget": "return ("}`)
	s.Apply(t, s.Control, fmt.Sprintf(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-rbac-cm}, data: {policy.default: "role:admin"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-notifications-cm},
 data: {service.nats: "url: hunter4", trigger.t: "[{when: 'true', send: []}]"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: repo, labels: {argocd.argoproj.io/secret-type: repository}},
 stringData: {url: "https://example.com/r", pasword: hunter5}}
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: set}
spec:
  generators: [{list: {elements: [{name: fresh}, {name: %s}]}}]
  template:
    metadata: {name: "{{name}}"}
    spec:
      project: default
      destination: {server: %q, namespace: "{{name}}"}
      source: {repoURL: %q, targetRevision: HEAD, path: app}
`, s.steady.Name, argo.InClusterServer, s.Repo.URL))
	return s
}

// account returns the configuration of an account that may use some verbs on everything.
func (s *scene) account(t *testing.T, name, verbs string) *rest.Config {
	s.Apply(t, "", fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s},
 rules: [{apiGroups: ["*"], resources: ["*"], verbs: [%[2]s]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s},
 subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[3]s}]}`, name, verbs, s.Control))
	return s.ServiceAccountConfig(t, s.Control, name)
}

// wantOnlyLooks checks in the API server's own log that an account has sent reads and dry runs, and nothing else.
func (s *scene) wantOnlyLooks(t *testing.T, name string) {
	t.Helper()
	log, err := os.ReadFile(s.log)
	if err != nil {
		t.Fatal(err)
	}
	dryRuns := 0
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var e struct {
			Verb, RequestURI string
			User             struct{ Username string }
		}
		if err := json.Unmarshal(line, &e, json.MatchCaseInsensitiveNames(true)); err != nil {
			t.Fatal(err)
		}
		switch {
		case !strings.HasSuffix(e.User.Username, ":"+name), e.Verb == "get", e.Verb == "list", e.Verb == "watch":
		case strings.Contains(e.RequestURI, "dryRun=All"):
			dryRuns++
		default:
			t.Errorf("%s sent %s %s", name, e.Verb, e.RequestURI)
		}
	}
	if dryRuns == 0 {
		t.Errorf("the log has no dry run by %s", name)
	}
}

func wantIn(text string, words ...string) error {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return fmt.Errorf("no %q in:\n%s", word, text)
		}
	}
	return nil
}

func TestAuditAndShadowStoreNothing(t *testing.T) {
	s := newScene(t)
	for name, verbs := range map[string]string{"writer": `"*"`, "reader": "get, list, watch"} {
		config := s.account(t, name, verbs)
		s.audit(t, config)
		s.wantOnlyLooks(t, name)
		s.shadow(t, config, name)
		s.wantOnlyLooks(t, name)
	}
}

func (s *scene) audit(t *testing.T, config *rest.Config) {
	loader, done, err := serve.Inspect(t.Context(), serve.Options{Cluster: config, Namespace: s.Control, DataDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer done()
	report, err := audit.Run(t.Context(), loader)
	if err != nil || report.Clean() {
		t.Fatalf("the report is clean, or: %v", err)
	}
	texts := map[string]string{}
	for format, write := range audit.Formats {
		var out strings.Builder
		if err := write(report, &out); err != nil || strings.Contains(out.String(), "hunter") {
			t.Errorf("%v, or a secret in: %s", err, &out)
		}
		texts[format] = out.String()
	}
	ns := s.behind.Name
	for _, err := range []error{
		wantIn(texts["text"], "5 Applications: 1 with the same verdict, 2 with another, 1 cured, 1 skipped", "act on 1 of them",
			ns+": automated sync\n    prune ConfigMap "+ns+"/old\n    hook Pod "+ns+"/h: [PreSync]\n",
			"update ConfigMap "+ns+"/c: data.v", "create ConfigMap "+ns+"/new", "update Secret "+ns+"/s: data.v",
			ns+": Synced and Healthy for Argo CD, OutOfSync and Healthy for Plumb",
			s.stuck.Name+": Unknown and Healthy for Argo CD, Synced and Healthy for Plumb\n"+
				"    Argo CD reports a ComparisonError: field not declared in schema",
			s.broken.Name+"\n    refused: broken/all.yaml:2",
			"delete unwanted", "create fresh",
			"update "+s.steady.Name+": metadata.finalizers, metadata.ownerReferences, spec.source.targetRevision",
			"exec.enabled is not honoured", "health.example.com_Widget", "the key pasword has no effect", "service.nats",
			"the subscriptions of the Application "+ns, "Not needed\n  argocd-cm resource.respectRBAC"),
		wantIn(texts["markdown"], "## Cured\n\n    "+s.stuck.Name),
		wantIn(texts["json"], `"outcome": "cured"`, `"due": "automated sync"`),
	} {
		if err != nil {
			t.Error(err)
		}
	}
}

func (s *scene) call(t *testing.T, method, path, body string) string {
	request, _ := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.Status + " " + string(answer)
}

func (s *scene) shadow(t *testing.T, config *rest.Config, name string) {
	s.Start(func(o *serve.Options) { o.Cluster, o.Shadow = config, true })
	defer s.Stop()
	await := func(path string, words ...string) {
		t.Helper()
		testenv.Eventually(t, func() error { return wantIn(s.call(t, http.MethodGet, "/api/v1/"+path, ""), words...) })
	}
	await("applications/"+s.behind.Name, `"sync":{"status":"OutOfSync"`, "Plumb would begin at once: automated sync")
	await("applications?name="+s.stuck.Name, `"sync":{"status":"Synced"`, "the stored status is Unknown and Healthy")
	await("applicationsets", "Plumb would create fresh")
	page := s.call(t, http.MethodGet, "/applications/"+s.Control+"/"+s.behind.Name, "")
	if err := wantIn(page, "200 OK", "OutOfSync", "Plumb would begin at once"); err != nil {
		t.Error(err)
	}

	// It goes on looking, and its verdict outlasts a write by the controller in charge.
	steady := "applications/" + s.steady.Name
	s.Patch(t, "v1", "ConfigMap", s.steady.Name, "c", "person", `{"data":{"v":"drift"}}`)
	await(steady, `"sync":{"status":"OutOfSync"`)
	s.steady.Edit("metadata: {labels: {seen: " + name + "}}")
	await(steady, `"seen":"`+name, `"sync":{"status":"OutOfSync"`)
	s.Patch(t, "v1", "ConfigMap", s.steady.Name, "c", "person", `{"data":{"v":"one"}}`)
	await(steady, `"sync":{"status":"Synced"`)
	s.steady.Edit("metadata: {labels: null}")

	for _, request := range [][3]string{
		{http.MethodPost, steady + "/sync", "{}"},
		{http.MethodDelete, steady},
		{http.MethodDelete, steady + "/resource?version=v1&kind=ConfigMap&resourceName=c&namespace=" + s.steady.Name},
		{http.MethodPost, "projects", `{"project":{"metadata":{"name":"new"}}}`},
	} {
		if err := wantIn(s.call(t, request[0], "/api/v1/"+request[1], request[2]), "403", "only looks on"); err != nil {
			t.Errorf("%s: %v", request, err)
		}
	}
	s.stuck.Expect("sync=Unknown")
}
