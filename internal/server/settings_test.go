package server_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/serve"
	"github.com/plumbcd/plumb/internal/testenv"
)

func TestRepositoryCredentials(t *testing.T) {
	r := start(t)
	r.repo.RequireAuth("deploy", "canary-right")
	repo := "repositories/" + url.QueryEscape(r.repo.URL)
	r.expect(http.StatusBadRequest, r.admin, "POST repositories",
		`{"repo":"$REPO","username":"deploy","password":"canary-wrong"}`, "cannot connect")
	r.expect(http.StatusBadRequest, r.admin, "POST repositories",
		`{"repo":"$REPO/none","username":"deploy","password":"canary-right"}`, "cannot connect")
	r.expect(http.StatusNotFound, r.admin, "GET "+repo, "")
	const right = `{"repo":"$REPO","username":"deploy","password":"canary-right"}`
	r.ok("POST repositories", right)
	r.ok("POST repositories", right)
	r.deployShop()

	// What was read can be written back, and loses no credential; but it cannot send them another way.
	read := r.ok("GET "+repo, "", `"username":"deploy"`, "Successful")
	r.ok("PUT "+repo, strings.Replace(read, "{", `{"name":"main",`, 1), `"name":"main"`)
	r.ok("GET "+repo+"?forceRefresh=true", "", "Successful")
	r.expect(http.StatusBadRequest, r.admin, "PUT "+repo, `{"insecure":true}`, "give the credentials again")
	r.repo.RequireAuth("deploy", "rotated")
	r.ok("GET repositories?forceRefresh=true", "", `"status":"Failed"`)
	r.ok("DELETE "+repo, "")

	r.ok("POST repocreds", `{"url":"$REPO","username":"deploy","password":"rotated"}`)
	member := r.account("member", "p, member, repositories, *, default/*, allow")
	r.expect(http.StatusForbidden, member, "POST repositories", `{"repo":"$REPO"}`)
	r.expect(http.StatusForbidden, member, "POST repositories", `{"repo":"$REPO","project":"default","insecure":true}`,
		"shared credentials")
	r.expect(http.StatusForbidden, member, "POST repositories",
		`{"repo":"$REPO","project":"default","insecure":true,"bearerToken":" "}`, "shared credentials")
	r.ok("POST repocreds", `{"url":"`+r.url+`/group/","username":"deploy","password":"canary-shared"}`)
	r.expect(http.StatusForbidden, member, "POST repositories",
		`{"repo":"`+r.url+`/group","project":"default","insecure":true}`, "shared credentials")
	r.expect(http.StatusOK, member, "POST repositories", `{"repo":"$REPO","project":"default"}`, "Successful")
	r.ok("GET projects/default/detailed", "", `"repositories":[{"repo":"$REPO"`)

	r.Apply(t, r.control, fmt.Sprintf(`{apiVersion: v1, kind: Secret, stringData: {url: %q},
  metadata: {name: inline, labels: {argocd.argoproj.io/secret-type: repository}}}`,
		strings.Replace(r.repo.URL, "://", "://deploy:canary@", 1)))
	r.until("GET repositories", `"status":"Failed"`)
	r.expect(http.StatusBadRequest, r.admin, "PUT "+repo, `{"insecure":true,"sshPrivateKey":"any"}`,
		"the URL holds credentials")
}

func TestClusterCredentials(t *testing.T) {
	r := start(t)
	remote := r.remoteCluster()
	token := parse[api.Cluster](t, remote).Config.BearerToken
	r.expect(http.StatusBadRequest, r.admin, "POST clusters", strings.Replace(remote, token, canary, 1), "cannot connect")
	r.ok("POST clusters", remote)
	r.ok("POST clusters", remote)
	r.expect(http.StatusBadRequest, r.admin, "POST clusters", strings.Replace(remote, `"remote"`, `"other"`, 1), "upsert")
	read := r.ok("GET clusters/remote?id.type=name", "", `"serverVersion":"v1.`)
	renamed := r.ok("PUT clusters/remote?id.type=name", strings.Replace(read, `"remote"`, `"edge"`, 1), `"name":"edge"`,
		"Successful")
	if strings.Contains(read+renamed+r.ok("GET clusters", "", "in-cluster"), token) {
		t.Error("an answer holds the cluster's token")
	}
	r.expect(http.StatusBadRequest, r.admin, "DELETE clusters/in-cluster?id.type=name", "", "inClusterEnabled")
	r.ok("DELETE clusters/edge?id.type=name", "")

	member := r.account("member", "p, member, clusters, *, default/*, allow")
	r.expect(http.StatusForbidden, member, "POST clusters", fmt.Sprintf(
		`{"server":%q,"project":"default","config":{"execProviderConfig":{"command":"true"}}}`, r.Config.Host))
	r.expect(http.StatusForbidden, member, "POST clusters",
		`{"server":"https://kubernetes.default.svc","project":"default"}`)
	r.ok("POST clusters", `{"server":"https://kubernetes.default.svc","name":"own","project":"default",
		"config":{"bearerToken":"canary"}}`)
	r.expect(http.StatusForbidden, member, "PUT clusters/own?id.type=name&updatedFields=config",
		`{"config":{"disableCompression":true}}`, "clusters, update, https://kubernetes.default.svc")
}

func TestProjectsSetsAndHostKeys(t *testing.T) {
	r := start(t)
	project := func(roles string) string {
		return `{"project":{"metadata":{"name":"team"},"spec":{"roles":[` + roles + `]}}}`
	}
	r.expect(http.StatusBadRequest, r.admin, "POST projects",
		project(`{"name":"ci","policies":["p, proj:team:ci, applications, *, */*, allow"]}`), "invalid policy rule")
	r.ok("POST projects", project(`{"name":"ci"}`))
	token := parse[api.Token](t, r.ok("POST projects/team/roles/ci/token", `{"expiresIn":3600}`)).Token
	r.expect(http.StatusOK, token, "GET projects/team", "")
	r.ok("PUT projects/team", project(""))
	r.ok("PUT projects/team", project(`{"name":"ci"}`))
	r.expect(http.StatusUnauthorized, token, "GET projects/team", "")
	lead := r.account("lead", "p, lead, projects, *, team, allow\np, lead, applicationsets, *, team/*, allow")
	r.expect(http.StatusForbidden, lead, "PUT projects/team", `{"project":{"spec":{`+openProject+`}}}`,
		"clusters, update")

	own := strings.Replace(shopSet, "default", "team", 1)
	r.expect(http.StatusOK, lead, "POST applicationsets?dryRun=true", own, `"name":"fleet-one"`)
	r.expect(http.StatusNotFound, r.admin, "GET applicationsets/fleet", "")
	r.expect(http.StatusBadRequest, lead, "POST applicationsets",
		strings.Replace(own, `"list":{`, `"list":{"template":{"metadata":{},"spec":{"project":"default"}},`, 1),
		"one project")
	r.expect(http.StatusBadRequest, r.admin, "POST applicationsets", strings.Replace(own, "team", "{{n}}", 1),
		"one project")

	key := func(fill byte) string { return `{"items":[` + hostKeyItem(fill) + `]}` }
	r.configure(argo.KnownHostsConfigMap, files{"ssh_known_hosts": "# ours"})
	r.ok("POST certificates", key(1), "SHA256:")
	r.ok("POST certificates", key(1), `"items":[]`)
	r.expect(http.StatusBadRequest, r.admin, "POST certificates", key(2), "upsert")
	r.ok("POST certificates?upsert=true", key(2))
	hosts := r.Get(t, "v1", "ConfigMap", r.control, argo.KnownHostsConfigMap).String("data", "ssh_known_hosts")
	if !strings.HasPrefix(hosts, "# ours\ngit.example ssh-ed25519 AAAA") || strings.Count(hosts, "\n") != 2 {
		t.Errorf("the known hosts are %q", hosts)
	}
	r.expect(http.StatusBadRequest, r.admin, "DELETE certificates", "")
}

func TestRequestsAreGuarded(t *testing.T) {
	r := start(t)
	r.expect(http.StatusRequestEntityTooLarge, r.admin, "POST applications", `"`+strings.Repeat("x", 4<<20)+`"`)
	r.expect(http.StatusRequestEntityTooLarge, "", "POST session", `"`+strings.Repeat("x", 16<<10)+`"`)
	r.expect(http.StatusBadRequest, r.admin, "POST applications", strings.Repeat(`{"spec":`, 100_000))
	r.expect(http.StatusUnauthorized, "", "POST session", `{"username":"admin","password":"wrong"}`)
	r.expect(http.StatusUnauthorized, "", "GET nothing", "")
	r.expect(http.StatusNotFound, r.admin, "GET nothing", "", `"code":5`)
	r.ok("POST applications", "\ufeff"+strings.ReplaceAll(application("saved", "default", "shop", ""), "\n", "\r\n"))
	if settings := r.expect(http.StatusOK, "", "GET settings", ""); strings.Contains(settings, r.control) {
		t.Errorf("the public settings are %s", settings)
	}
	for _, tc := range []struct {
		header, value string
		want          int
	}{
		{"Content-Type", "text/plain", http.StatusUnsupportedMediaType},
		{"Sec-Fetch-Site", "cross-site", http.StatusForbidden},
		{"Sec-Fetch-Site", "same-origin", http.StatusOK},
	} {
		request := r.request("", "POST applications/saved/pause", "{}")
		request.AddCookie(&http.Cookie{Name: "argocd.token", Value: r.admin})
		request.Header.Set(tc.header, tc.value)
		if status, body := r.do(request); status != tc.want {
			t.Errorf("with %s: %s the status is %d, want %d: %s", tc.header, tc.value, status, tc.want, body)
		}
	}

	r.configure(argo.ParamsConfigMap, files{"server.disable.auth": "true"})
	r.until("GET session/userinfo", "{}")
	r.expect(http.StatusOK, "", "GET settings", "", `"controllerNamespace":"`+r.control)

	r.configure(argo.ParamsConfigMap, files{"server.rootpath": "/cd/"})
	r.until("GET /cd/api/v1/applications", "saved")
	r.expect(http.StatusNotFound, r.admin, "GET applications", "")
	r.expect(http.StatusNotFound, r.admin, "GET /cd/api/v1/repositories/"+url.QueryEscape(r.repo.URL), "", "$REPO")
	r.ok("GET /healthz", "")
	r.ok("GET /cd/healthz", "")
}

// A listener that says it is on every address, though it is on loopback alone.
type everywhere struct{ net.Listener }

func (l everywhere) Addr() net.Addr { return &net.TCPAddr{Port: l.Listener.Addr().(*net.TCPAddr).Port} }

func TestPlainHTTPNeedsLoopbackOrInsecure(t *testing.T) {
	t.Parallel()
	r := startOn(t, everywhere{listen(t)}) // its client follows the redirects to TLS
	status := func(line string) (int, string) {
		response, err := client.Transport.RoundTrip(r.request(r.admin, line, ""))
		check(t, err)
		response.Body.Close()
		return response.StatusCode, response.Header.Get("Location")
	}
	if code, to := status("GET applications"); code != http.StatusTemporaryRedirect ||
		to != strings.Replace(r.url, "http", "https", 1)+"/api/v1/applications" {
		t.Errorf("a plain request gets %d %s", code, to)
	}
	if code, _ := status("GET /healthz"); code != http.StatusOK {
		t.Errorf("a plain health check gets %d", code)
	}
	r.configure(argo.ParamsConfigMap, files{"server.insecure": "true"})
	testenv.Eventually(t, func() error {
		if code, _ := status("GET applications"); code != http.StatusOK {
			return fmt.Errorf("with server.insecure a plain request gets %d", code)
		}
		return nil
	})
}

func TestAnotherProcessAnswersWithoutAController(t *testing.T) {
	r := start(t)
	r.deployShop()
	ctx, cancel := context.WithCancel(context.Background())
	handler, done, err := serve.Core(ctx, serve.Options{Cluster: r.Config, Namespace: r.control, DataDir: t.TempDir()},
		"kim")
	check(t, err)
	defer done()
	defer cancel()
	other := httptest.NewServer(handler)
	defer other.Close()
	r.url, r.admin = other.URL, ""
	r.ok("GET applications/shop/resource-tree", "", `"kind":"Pod"`)
	r.ok("GET applications/shop/managed-resources", "", `"name":"settings"`)
	r.ok("GET applications/shop?refresh=normal", "", `"health":{"status":"Healthy"`)
	r.ok("POST applications/shop/sync", "", `"username":"kim"`)
}

func TestDeletingARepositoryKeepsASecretThatTheAPIDidNotMake(t *testing.T) {
	r := start(t)
	r.Apply(t, r.control, `{apiVersion: v1, kind: Secret, stringData: {url: "https://git.invalid/team", password: kept},
  metadata: {name: ours, labels: {argocd.argoproj.io/secret-type: repo-creds}}}`)
	r.until("GET repocreds", "git.invalid/team")
	r.ok("DELETE repocreds/https%3A%2F%2Fgit.invalid%2Fteam", "")
	if list := r.ok("GET repocreds", ""); strings.Contains(list, "git.invalid/team") {
		t.Errorf("it is still in use: %s", list)
	}
	if got := r.Get(t, "v1", "Secret", r.control, "ours").String("data", "password"); got != "a2VwdA==" {
		t.Errorf("the Secret's password is %q, want that it is kept", got)
	}
}
