package web_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/oauth2-proxy/mockoidc"
	"golang.org/x/crypto/bcrypt"
)

func browserSite(t *testing.T, logLine string) *site {
	needBrowser(t)
	t.Parallel()
	return newSite(t, logLine)
}

func TestBrowserFromLoginToRollback(t *testing.T) {
	s := browserSite(t, "listening on :8080")
	app := s.deploy("", files{"app/web.yaml": deployment("web", "web:1", 1), "app/old.yaml": configMap("old", "calm")})
	other := s.NewApp("")
	s.Repo.Remove("app/old.yaml")
	s.commit("Ship version 2", files{"app/web.yaml": deployment("web", "web:2", 1)})
	app.Refresh()
	image := func() string {
		return app.Live("apps/v1", "Deployment", "web").Maps("spec", "template", "spec", "containers")[0].String("image")
	}

	b := s.newTab(http.StatusUnauthorized)
	b.open("/")
	b.fill("[name=username]", "admin")
	b.fill("[name=password]", "wrong\r")
	b.sees(".login [role=alert]")
	b.fill("[name=password]", s.password+"\r")
	b.sees("table", other.Name, "2 objects differ from the source")

	b.press("/")
	b.press("nothing-like-it")
	b.sees("main", "No application matches")
	b.fill("#search", app.Name)
	b.await("document.querySelectorAll('tbody tr').length == 1 && location.search == %q", "?search="+app.Name)
	b.press(kb.Escape)
	b.press("j\r")
	b.sees("#overview", "OutOfSync", "Ship version 2", "Sync it with pruning")
	b.sees("#tree", "ReplicaSet", "Pod", "to be pruned")

	b.press("2")
	b.sees("#content-diff", "containers[web].image", "app/web.yaml:13", "It has left the source")
	b.sees("#content-diff .lines del", "web:1")
	b.sees("#content-diff .lines ins", "web:2")

	b.press("s")
	b.sees("dialog #kept", "old")
	b.click("#option-prune")
	b.sees("dialog #removals", "ConfigMap", "old")
	b.sees("#submit", "Sync and remove 1 object")
	b.click("#submit")
	b.sees("#content-sync", "Succeeded", "wave 0", "web")
	b.sees("#overview", "Synced", "Healthy")
	if image() != "web:2" || app.Live("v1", "ConfigMap", "old") != nil {
		t.Errorf("after the sync, the image is %s, or the ConfigMap is still there", image())
	}

	b.click("#tab-resources")
	b.click(".card a[title^='Deployment ']")
	b.sees("#drawer", "image: web:2")
	b.click("#object-logs")
	b.sees("#drawer .log", "started web-", "listening on :8080")
	b.fill("#grep", "listening")
	b.await("(t => t.includes('8080') && !t.includes('started'))(document.querySelector('.log').innerText)")
	b.click("#object-events")
	b.sees("#drawer", "ScalingReplicaSet")
	b.press(kb.Escape)
	b.lacks("#drawer")

	b.click("#tab-history")
	b.sees(".history", "Ship version 2", "Open the shop")
	b.click("#entry-0 a[data-dialog]")
	b.sees("dialog #writes", "web:1")
	b.click("#submit")
	b.sees("#overview", "OutOfSync")
	app.Expect("phase=Succeeded", "sync=OutOfSync")
	if image() != "web:1" {
		t.Errorf("after the rollback, the image is %s", image())
	}

	b.click("#menu summary")
	b.click("#menu a[href$=delete]")
	b.sees("dialog #removals", "Deployment", "web")
	b.fill("dialog #name", app.Name+"\r")
	b.await("location.pathname == '/applications' && document.querySelectorAll('tbody tr').length == 1")
	if app.Live("apps/v1", "Deployment", "web") != nil {
		t.Error("the Deployment has outlived its Application")
	}

	b.click("#pick-all")
	b.sees(".bulk", "1 selected")
	b.press("s")
	b.sees("dialog", "Sync 1 application", other.Name)
	b.click("#submit")
	other.Expect("sync=Synced", "phase=Succeeded")
}

func TestBrowserLiveUpdateKeepsTheUsersPlace(t *testing.T) {
	s := browserSite(t, "")
	source := files{"app/web.yaml": deployment("web", "web:1", 1)}
	for i := range 20 {
		source[fmt.Sprintf("app/%d.yaml", i)] = configMap(fmt.Sprint("settings-", i), "calm")
	}
	app := s.deploy("", source)
	b := s.newTab()
	b.logIn("admin", s.password, s.home(app)+"?node=apps/Deployment/"+app.Name+"/web/0")
	b.sees("#drawer", "replicas: 1")
	b.click("#object-menu summary")
	b.await("(scrollTo(0, 500), document.querySelector('.pane').scrollTop = 120, window.focused = document.activeElement)")
	b.await("window.before = [...document.querySelectorAll('.card')].map(c => [c, c.getBoundingClientRect().top])")

	s.Patch(t, "apps/v1", "Deployment", app.Name, "web", "somebody", `{"spec":{"replicas":2}}`)
	b.sees("#drawer", "replicas: 2")
	b.await("document.querySelectorAll('.card a[title^=\"Pod \"]').length == 2")
	b.sees("#overview", "OutOfSync", "set by somebody")
	b.await("document.activeElement == focused && document.querySelector('#object-menu').open")
	b.await("scrollY >= 500 && document.querySelector('.pane').scrollTop >= 120 && before.every(([c]) => c.isConnected)")

	b.open("/applications")
	b.click("[name=app]")
	app.Sync("{}")
	b.sees("tbody", "Synced")
	b.await("document.querySelector('[name=app]').checked && document.activeElement.name == 'app'")
}

func TestBrowserCreatesAnApplication(t *testing.T) {
	s := browserSite(t, "")
	s.commit("Open the shop", files{"app/settings.yaml": configMap("settings", "calm")})
	name := s.Namespace(t)
	b := s.newTab(http.StatusBadRequest)
	b.logIn("admin", s.password, "/applications")
	b.sees("main", "No applications yet")
	b.click("[href=new-application]")
	b.fill("dialog #name", name)
	b.fill("#repo", s.Repo.URL)
	b.fill("#namespace", name)
	b.click("#automated")
	b.fill("#path", "ap\r")
	b.sees("dialog [role=alert]", "is invalid")
	b.fill("#path", "app")
	b.click("#as-yaml")
	b.await("document.querySelector('#yaml')?.value.includes('path: app\\n')")
	b.click("#submit")
	b.sees("#overview", "Synced", "automated", "Open the shop")
	b.lacks("dialog[open]")

	b.do(chromedp.EmulateViewport(360, 700))
	b.await("document.documentElement.scrollWidth <= innerWidth")
	b.await("(history.back(), true)")
	b.sees("tbody", name)
	b.await("document.documentElement.scrollWidth <= innerWidth")
	b.click("[data-switch-theme]")
	b.await("document.cookie.includes('plumb.theme=dark')") // the browser stores it a moment after the click
	b.open("/applications")
	b.await("document.documentElement.dataset.theme == 'dark'")
}

func TestBrowserReadOnlyUser(t *testing.T) {
	s := browserSite(t, "listening")
	app := s.deploy("", files{"app/web.yaml": deployment("web", "web:1", 1)})
	s.commit("Again", nil)
	app.Sync("{}")
	hidden := s.NewApp("spec: {project: other}")
	hash, err := bcrypt.GenerateFromPassword([]byte("only-looking"), bcrypt.MinCost)
	check(t, err)
	s.Patch(
		t,
		"v1",
		"Secret",
		s.Control,
		"argocd-secret",
		"test",
		fmt.Sprintf(`{"stringData":{"accounts.viewer.password":%q}}`, hash),
	)
	s.Apply(t, s.Control, `{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-rbac-cm},
  data: {policy.csv: "p, viewer, applications, get, default/*, allow"}}`)
	s.Configure(`{"accounts.viewer":"login"}`)
	s.until("/settings/accounts", "viewer")

	b := s.newTab(http.StatusForbidden)
	b.logIn("viewer", "only-looking", "/applications")
	b.sees("tbody", app.Name)
	b.await("document.querySelectorAll('tbody tr').length == 1")
	b.lacks("[href=new-application], .bulk .primary")
	b.click("tbody [data-stop]")
	b.click(".card a[title^='Deployment ']")
	b.sees("#drawer", "image: web:1")
	b.lacks("#page [data-dialog]")
	b.click("#object-logs")
	b.sees("#drawer", "You may not read these logs")
	b.click("#tab-history")
	b.sees(".history", "Again")
	b.lacks("#page [data-dialog]")

	b.open(s.home(app) + "/sync")
	b.click("#submit")
	b.sees("dialog [role=alert]", "permission denied")
	b.open(s.home(hidden))
	b.sees("main", "Not there, or not yours")

	b.open("/user-info")
	b.click("[href='auth/logout']")
	b.sees(".login")
}

func TestBrowserSingleSignOn(t *testing.T) {
	s := browserSite(t, "")
	provider, err := mockoidc.Run()
	check(t, err)
	t.Cleanup(func() { _ = provider.Shutdown() })
	s.Configure(fmt.Sprintf(`{"url":%q,"oidc.config":%q}`, s.URL, fmt.Sprintf(
		"{name: Example, issuer: %q, clientID: %q, clientSecret: %q}",
		provider.Issuer(), provider.ClientID, provider.ClientSecret)))
	s.until("/login", "Log in with Example")
	b := s.newTab()
	b.open("/user-info")
	b.click(".login a.primary")
	b.sees(".facts", mockoidc.DefaultUser().Email, provider.Issuer())
}

func TestBrowserHostileTextStaysText(t *testing.T) {
	s := browserSite(t, hostile)
	app := s.deploy("", files{"app/web.yaml": deployment("web", "web:1", 1)})
	s.commit(hostile, nil)
	app.Refresh()
	b := s.newTab()
	b.logIn("admin", s.password, s.home(app)+"?tab=logs")
	b.sees("#overview", hostile)
	b.sees(".log", hostile)
	b.lacks("body img, body script")
}

// BenchmarkChangeToScreen measures from the start of a write in the cluster until the browser shows it.
func BenchmarkChangeToScreen(b *testing.B) {
	needBrowser(b)
	s := newSite(b, "")
	app := s.deploy(
		"",
		files{"app/web.yaml": deployment("web", "web:1", 2), "app/settings.yaml": configMap("settings", "calm")},
	)
	page := s.newTab()
	page.logIn("admin", s.password, s.home(app))
	for i := 0; b.Loop(); i++ {
		mode := fmt.Sprintf("mode-%d-of", i)
		s.Patch(b, "v1", "ConfigMap", app.Name, "settings", "somebody", fmt.Sprintf(`{"data":{"mode":%q}}`, mode))
		_, err := run(
			page,
			chromedp.Poll[bool](fmt.Sprintf("document.querySelector('#overview').textContent.includes(%q)", mode),
				chromedp.WithPollingMutation()),
		)
		check(b, err)
	}
}
