package web_test

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
)

func parallelSite(t *testing.T) *site {
	t.Parallel()
	return newSite(t, "")
}

var (
	links     = regexp.MustCompile(`\s(?:href|src|action|formaction)="([^"]*)"`)
	outside   = regexp.MustCompile(`^\shref="https?://`)
	liveParts = regexp.MustCompile(`<img|<script>|<style|<[^>"]*(?:"[^"]*"[^>"]*)*\s(?:on\w+|style)=`)
)

// crawl visits every page that can be reached by links, and checks each for markup and links that must not be there.
func (s *site) crawl(start string) (visited map[string]string) {
	visited = map[string]string{}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		u, err := url.Parse(queue[0])
		check(s.t, err)
		// Filters and folds combine without end.
		kind := u.Path + "?" + u.Query().Get("tab") + " " + u.Query().Get("node") + " " + u.Query().Get("run")
		if _, seen := visited[kind]; seen {
			continue
		}
		body := s.get(queue[0])
		if visited[kind] = body; strings.HasPrefix(u.Path, "/assets/") {
			continue
		} else if found := liveParts.FindString(body); found != "" {
			s.t.Errorf("%s holds %s", queue[0], found)
		}
		for _, match := range links.FindAllStringSubmatch(body, -1) {
			switch link := html.UnescapeString(match[1]); {
			case outside.MatchString(match[0]), strings.HasPrefix(link, "#i-"):
			case strings.Contains(strings.Split(link, "?")[0], ":"),
				strings.Contains(link, "ZgotmplZ"),
				strings.HasPrefix(link, "//"):
				s.t.Errorf("%s links to %s", queue[0], link)
			case strings.Contains(match[0], "href") && link != "/" && link != "auth/logout":
				queue = append(queue, "/"+strings.TrimSuffix(link, "#main"))
			}
		}
	}
	return visited
}

func TestNoPageShowsSecretsOrMarkup(t *testing.T) {
	s := parallelSite(t)
	secret := "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: %s}}"
	role := fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %q, annotations: {note: %q,
  link.argocd.argoproj.io/a: "javascript:alert(1)"}}}`, `"><img src=x onerror=alert(1)>`, hostile)
	app := s.deploy(fmt.Sprintf(`{metadata: {annotations: {link.argocd.argoproj.io/bad: "javascript:alert(1)",
  link.argocd.argoproj.io/good: "https://docs.example/shop", plumb.dev/paused: %[1]q}},
  spec: {info: [{name: %[1]q, value: "data:text/html,x"}]}}`, hostile), files{
		"app/secret.yaml": fmt.Sprintf(
			secret,
			"canary-1",
		),
		"app/role.yaml":     role,
		"app/settings.yaml": configMap("settings", "a\nb\nc\n"),
		"empty/README":      "",
	})
	s.commit(hostile, files{"app/web.yaml": deployment("web", "web:1", 1)})
	app.Sync("{}")
	app.Expect("health=Healthy")
	s.commit(hostile, files{
		"app/secret.yaml": fmt.Sprintf(secret, "canary-2"), "app/settings.yaml": configMap("settings", "a\n"+hostile+"\nc\n"),
		"app/new.yaml":    strings.Replace(fmt.Sprintf(secret, "canary-3"), "login", "fresh", 1),
		"broken/bad.yaml": fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: bad}\n# %s\ndata: [\n", hostile),
	})
	app.Refresh()
	broken := s.NewApp("spec: {source: {path: broken}}")
	broken.Expect("ComparisonError")
	s.Apply(t, s.Control, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: repo,
  labels: {argocd.argoproj.io/secret-type: repository}}, stringData: {url: %q, username: me, password: canary-4}}`, s.Repo.URL))
	s.Configure(fmt.Sprintf(`{"ui.bannercontent":%q,"ui.bannerurl":"javascript:alert(1)"}`, hostile))
	s.until("/settings/repos", hostile)

	s.Patch(t, "argoproj.io/v1alpha1", "AppProject", s.Control, "default", "test", fmt.Sprintf(`{"spec":{
		"description":%q,"orphanedResources":{"warn":true},"roles":[{"name":"ops","groups":[%[1]q],"description":%[1]q}],
		"syncWindows":[{"kind":"allow","schedule":"* * * * *","duration":"1h","applications":["*"]}]}}`, hostile))
	s.Apply(t, app.Name, configMap("stray", ""))
	app.Expect(argo.OrphanedResourceWarning)
	several := s.NewApp(fmt.Sprintf(
		"spec: {source: null, sources: [{repoURL: %q, path: empty}, {repoURL: %[1]q, ref: values}]}", s.Repo.URL))
	several.Sync("{}")

	visited := s.crawl("/applications")
	for page, text := range map[string]string{
		s.home(app) + "?diff  ":    "data.password",
		s.home(app) + "?history  ": hostile + " Release bot",
		s.home(app) + "?  ":        "Orphaned objects",
		s.home(app) + "?diff /ConfigMap/" + app.Name + "/settings ": "a b " + hostile + " c",
		s.home(several) + "?history  ":                              "First of 2 sources",
		s.home(several) + "/edit?  ":                                "ref: values",
		s.home(app) + "?details  ":                                  "https://docs.example/shop",
		s.home(app) + "? /Secret/" + app.Name + "/login ":           "password:",
		s.home(app) + "? /Secret/" + app.Name + "/fresh ":           "what the source says",
		s.home(app) + "?diff /Secret/" + app.Name + "/login ":       "data.password",
		s.home(app) + "/sync?  ":                                    "data.password",
		s.home(app) + "/rollback?  ":                                "entry #0",
		s.home(broken) + "?  ":                                      "4 # " + hostile,
		"/settings/repos?  ":                                        s.Repo.URL,
		"/settings/clusters?  ":                                     argo.InClusterServer,
		"/settings/projects/default?  ":                             "allow open * * * * *",
		"/user-info/password?  ":                                    "Current password",
	} {
		if !strings.Contains(content(visited[page]), text) {
			t.Errorf("%q lacks %q: %s", page, text, content(visited[page]))
		}
	}
}

func TestLoginGuardsEveryPage(t *testing.T) {
	s := parallelSite(t)
	app := s.deploy("", files{"app/settings.yaml": configMap("settings", "calm")})
	for _, target := range []string{s.home(app) + "/delete", "/login"} {
		form := url.Values{"name": {app.Name}, "username": {"admin"}, "password": {s.password}}
		if status, _ := s.send(target, form, "Sec-Fetch-Site", "cross-site"); status != http.StatusForbidden {
			t.Errorf("another site's form for %s has the status %d", target, status)
		}
	}
	s.client.Jar = nil
	for _, target := range []string{"/applications", s.home(app), s.home(app) + "/log", "/watch/applications", "/settings/repos"} {
		if body := s.get(target, "Log in"); !strings.Contains(body, `name="return_url" value="`+target+`"`) {
			t.Errorf("the login does not lead back to %s", target)
		}
	}
	if body := s.get("/login?return_url=https://elsewhere.example/"); strings.Contains(body, "elsewhere") {
		t.Error("the login leads to another site")
	}
	s.expect(http.StatusOK, s.home(app)+"/delete", url.Values{"name": {app.Name}}, "Log in")
	app.Expect("sync=Synced")

	s.Apply(
		t,
		s.Control,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cmd-params-cm}, data: {server.rootpath: /cd}}`,
	)
	testenv.Eventually(t, func() error {
		if _, body := s.send("/", nil); !strings.Contains(body, `<base href="/cd/">`) {
			return fmt.Errorf("the page is not below the root path: %s", body)
		}
		return nil
	})
	// What is no page has a content security policy too, which expect checks.
	s.expect(http.StatusNotFound, "/applications", nil)
	s.expect(http.StatusUnauthorized, "/cd/api/v1/applications", nil)
}

func TestListPagesAndRefusesBadInput(t *testing.T) {
	s := parallelSite(t)
	s.fleet(120)
	s.get("/applications?page=2", "51–100 of 120", "Previous", "Next")
	s.get("/applications?page=999", "101–120 of 120")
	s.get("/applications?page=-1&sync=OutOfSync,Unknown", "1–6 of 6", "All 120")
	s.get("/applications?proj=team-1,team-2&search=SERVICE", "1–4 of 4")
	s.expect(http.StatusBadRequest, "/applications?labels=a+b", nil, "the selector is not valid")
	s.expect(http.StatusBadRequest, "/applications?search=%zz", nil, "malformed")
	s.expect(http.StatusBadRequest, "/sync-applications", nil, "select between 1 and")
	s.expect(http.StatusNotFound, "/nowhere", nil, "no page at this address")
	s.expect(http.StatusBadRequest, "/refresh-applications", url.Values{"app": {s.Control + "/service-1", "a/b"}},
		"1 of 2 applications began", "b: permission denied")
	// Its project does not exist, so most operations fail on it.
	home := "/applications/" + s.Control + "/service-1"
	for _, rest := range []string{"", "?tab=diff", "?tab=logs", "?node=//", "/sync", "/delete"} {
		s.get(home+rest, "team-1")
	}
}

func TestRemovalsNeedConsent(t *testing.T) {
	s := parallelSite(t)
	guarded := "{apiVersion: v1, kind: ConfigMap, metadata: {name: guarded, annotations: {argocd.argoproj.io/sync-options: Prune=confirm}}}"
	app := s.deploy(
		"",
		files{"app/a.yaml": configMap("a", ""), "app/b.yaml": configMap("b", ""), "app/guarded.yaml": guarded},
	)
	home := s.home(app)
	s.Repo.Remove("app/b.yaml")
	shown := s.filled(home+"/sync", url.Values{"prune": {"on"}}, "Removes 1 object")
	s.Repo.Remove("app/guarded.yaml")
	s.expect(http.StatusConflict, home+"/sync", shown, "This has changed", "Removes 2 objects")
	s.expect(
		http.StatusBadRequest,
		home+"/delete",
		s.filled(home+"/delete", url.Values{"name": {"other"}}),
		"type the name",
	)
	if now := app.Read(); now.Operation != nil || len(now.Status.History) != 1 || !now.Meta.DeletionTimestamp.IsZero() {
		t.Fatal("something was done without consent")
	}

	s.submit(home+"/sync", url.Values{"prune": {"on"}})
	s.until(home, "A deletion waits for a confirmation")
	s.submit(home+"/confirm", url.Values{}, "guarded", "Prune=confirm")
	app.Expect("phase=Succeeded", "sync=Synced")

	s.commit("Break it", files{"app/a.yaml": "kind: ["})
	s.expect(http.StatusBadRequest, home+"/sync", s.filled(home+"/sync", url.Values{"prune": {"on"}}), "Without a preview")
	app.Sync("{}")
	s.get(home+"?tab=history", "#1", "by admin Roll back")
	s.commit("Mend it", files{"app/a.yaml": configMap("a", "")})
	app.Refresh()

	s.submit(home+"/delete-object", url.Values{"node": {"/ConfigMap/" + app.Name + "/a"}}, "Removes 1 object")
	s.until(home, "/a is missing")
}

func TestOnlyAWaitingDeletionAsksForConfirmation(t *testing.T) {
	s := parallelSite(t)
	const asks = "A deletion waits for a confirmation"
	s.Configure(`{"resource.customizations.health.ConfigMap": "return {status = obj.data.mode == 'calm' and 'Healthy' ` +
		`or 'Progressing', message = 'see argocd.argoproj.io/deletion-approved'}", "ui.bannercontent": "In force"}`)
	s.until("/applications", "In force")
	annotated := func(name, mode, annotation string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, data: {mode: %s}, metadata: {name: %s, "+
			"annotations: {argocd.argoproj.io/%s}}}", mode, name, annotation)
	}
	app := s.deploy("", files{"app/a.yaml": annotated("guarded", "calm", "sync-options: Delete=confirm")})
	home := s.home(app)
	s.commit("Add a slow one", files{"app/b.yaml": annotated("slow", "wild", "sync-wave: '-1'")})
	app.StartSync("{}")
	app.Expect("phase=Running", "see argocd.argoproj.io/deletion-approved")
	if strings.Contains(s.get(home), asks) {
		t.Error("a message that names the annotation passes for a deletion that waits")
	}
	s.expect(http.StatusBadRequest, home+"/confirm", nil, "nothing waits")

	s.submit(home+"/delete", url.Values{"name": {app.Name}})
	s.until(home, asks)
	s.submit(home+"/confirm", url.Values{}, "guarded", "Delete=confirm")
	s.until("/applications", "No applications")
}

func TestTimelineShowsWhatASyncWaitsFor(t *testing.T) {
	s := parallelSite(t)
	hook := `{apiVersion: batch/v1, kind: Job, metadata: {generateName: %s-, annotations: {argocd.argoproj.io/hook: %s,
  argocd.argoproj.io/sync-wave: "3"}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}}`
	s.commit("Add a database", files{
		"app/db.yaml":     deployment("db", "db:hang", 1),
		"app/before.yaml": fmt.Sprintf(hook, "migrate", "PreSync"),
		"app/after.yaml":  fmt.Sprintf(hook, "smoke", "PostSync"),
		"app/later.yaml":  `{apiVersion: v1, kind: ConfigMap, metadata: {name: later, annotations: {argocd.argoproj.io/sync-wave: "1"}}}`,
	})
	app := s.NewApp("")
	app.StartSync("{}")
	app.Expect("waiting for Deployment")
	s.get(s.home(app)+"?operation=true", "PreSync wave 3 Succeeded Job", "Sync wave 0 Running Deployment",
		"Sync wave 1 Pending ConfigMap", "PostSync wave 3 Pending Job", "waiting for Deployment")
	s.submit(s.home(app)+"/terminate", url.Values{})
	s.until(s.home(app)+"?tab=sync", "Sync wave 1 Not reached ConfigMap")
}

func TestCreateEditPauseAndRollBack(t *testing.T) {
	s := parallelSite(t)
	s.commit("Open the shop", files{"app/web.yaml": deployment("web", "web:1", 1)})
	name := s.Namespace(t)
	home := "/applications/" + s.Control + "/" + name
	fields := func(path string) url.Values {
		return url.Values{
			"name": {name}, "project": {"default"}, "repo": {s.Repo.URL}, "revision": {"main"}, "path": {path},
			"cluster": {"in-cluster"}, "namespace": {name}, "automated": {"on"},
		}
	}
	if body := s.expect(
		http.StatusBadRequest,
		"/new-application",
		fields("nowhere"),
		"nowhere",
	); !strings.Contains(
		body,
		s.Repo.URL,
	) {
		t.Error("the form has lost what was typed")
	}
	s.submit("/new-application", fields("app"))
	s.until(home+"?tab=history", "Open the shop Release bot")

	yaml := html.UnescapeString(
		regexp.MustCompile(`(?s)<textarea[^>]*>(.*)</textarea>`).FindStringSubmatch(s.get(home + "/edit?asYAML=true"))[1],
	)
	edited := func(old, text string) url.Values {
		return s.filled(home+"/edit", url.Values{"yaml": {strings.Replace(yaml, old, text, 1)}})
	}
	s.expect(
		http.StatusBadRequest,
		home+"/edit",
		edited("targetRevision:", "targetRevison:"),
		"source.targetRevison is not a field",
	)
	s.expect(http.StatusBadRequest, home+"/edit", edited("namespace: "+name, "namespac: x"), "namespac")
	stale := edited("", "")
	s.expect(http.StatusOK, home+"/edit", edited("spec:\n", "spec:\r\n  revisionHistoryLimit: 7\r\n"))
	s.expect(http.StatusConflict, home+"/edit", stale, "Somebody has changed")
	s.submit(home+"/edit", fields("app/"))
	s.get(home+"?tab=details", "revisionHistoryLimit: 7", "path: app/")

	s.get(home+"?node=argoproj.io/Application/"+s.Control+"/"+name+"/0", "revisionHistoryLimit: 7")

	s.submit(home+"/pause", url.Values{"reason": {"an incident"}, "for": {"1h"}})
	s.get(home, "an incident (by admin)")
	s.Push(files{"app/web.yaml": deployment("web", "web:2", 1)})
	s.expect(http.StatusOK, home+"/resume", url.Values{})
	s.until(home+"?tab=history", "Roll back")
	s.submit(home+"/rollback", url.Values{"id": {"0"}}, "it is paused first")
	s.until(home, "web:1")
	s.get(home, "rolled back to #0")

	s.submit(home+"/action", url.Values{"node": {"apps/Deployment/" + name + "/web"}, "run": {"restart"}})
	s.get(home+"?node=apps/Deployment/"+name+"/web", "restartedAt")
}

func TestSetShowsStepsAndAwaitsConfirmation(t *testing.T) {
	s := parallelSite(t)
	s.commit("Open the shop", files{"app/settings.yaml": configMap("settings", "calm")})
	apply := func(elements string) {
		s.Apply(
			t,
			s.Control,
			fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: edge}, spec: {
  generators: [{list: {elements: [%s]}}], strategy: {type: RollingSync, rollingSync: {steps: [
    {matchExpressions: [{key: site, operator: In, values: [a]}]}, {matchExpressions: [{key: site, operator: NotIn, values: [a]}]}]}},
  template: {metadata: {name: 'edge-{{id}}', labels: {site: '{{id}}'}}, spec: {project: default,
    source: {repoURL: %q, path: app}, destination: {name: in-cluster, namespace: edge}}}}}`, elements, s.Repo.URL),
		)
	}
	apply("{id: a}, {id: b}, {id: c}, {id: d}, {id: e}, {id: f}, {id: g}, {id: h}")
	home := "/applicationsets/" + s.Control + "/edge"
	s.until(home, "Step 1 site is a edge-a")
	s.until("/applications?labels=site", "1–8 of 8")
	apply("{id: a}")
	s.until("/applicationsets", "Awaits confirmation")
	s.submit(home+"/confirm", url.Values{}, "would delete 7 of 8", "edge-b")
	s.until("/applications?labels=site", "1–1 of 1")
}
