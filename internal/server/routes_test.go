package server_test

import (
	"archive/tar"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"k8s.io/client-go/util/cert"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/server"
)

// A class says who may use a route. Admin may use all, and nobody without a valid token any but the public ones.
type class int

const (
	public class = iota
	anyUser
	filtered // any user may ask, and gets what they may see: the other project's role nothing
	reading  // the read-only role may, and the other project's role may not
	writing  // neither may
)

// A sample is a request that succeeds for admin, after those before it, with an answer that holds shows.
type sample struct {
	class             class
	line, body, shows string
	then              func()
}

const (
	openProject = `"sourceRepos":["*"],"destinations":[{"server":"*","namespace":"*"}]`
	shopSet     = `{"metadata":{"name":"fleet"},"spec":{"generators":[{"list":{"elements":[{"n":"one"}]}}],
		"template":{"metadata":{"name":"fleet-{{n}}"},"spec":{"project":"default","source":{"repoURL":"$REPO","path":"none"},
		"destination":{"name":"in-cluster","namespace":"$NS"}}}}}`
	web       = "?group=apps&version=v1&kind=Deployment&namespace=$NS&resourceName=web"
	configMap = "?version=v1&kind=ConfigMap&namespace=$NS&resourceName=settings"
	secret    = "?version=v1&kind=Secret&namespace=$NS&resourceName=login"
)

// remoteCluster returns the test cluster as a cluster to register, with a credential that must stay secret.
func (r *rig) remoteCluster() string {
	config := r.ServiceAccountConfig(r.t, r.target, "remote")
	return fmt.Sprintf(`{"server":%q,"name":"remote","config":{"bearerToken":%q,
		"tlsClientConfig":{"insecure":true}}}`, config.Host, config.BearerToken)
}

// signingKey returns a new key's id, and a request that holds its private part too, which must not be kept.
func (r *rig) signingKey() (id, body string) {
	entity, err := openpgp.NewEntity("release", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	check(r.t, err)
	var data strings.Builder
	block, err := armor.Encode(&data, openpgp.PrivateKeyType, nil)
	check(r.t, err)
	check(r.t, entity.SerializePrivate(block, nil))
	check(r.t, block.Close())
	return entity.PrimaryKey.KeyIdString(), fmt.Sprintf(`{"keyData":%q}`, data.String())
}

func samples(r *rig) []sample {
	keyID, keyData := r.signingKey()
	pem, _, err := cert.GenerateSelfSignedCertKey("git.example", nil, nil)
	check(r.t, err)
	const app, creds = "applications/shop", `{"url":"https://git.example/team","username":"u","password":"canary-creds"}`
	repo, repository := "repositories/"+url.QueryEscape(r.repo.URL),
		`{"repo":"$REPO","username":"u","password":"canary-repo"}`
	team := `{"project":{"metadata":{"name":"team"},"spec":{"roles":[{"name":"ci"}]}}}`
	settle := func() { r.settled("shop", argo.Synced) }
	hang := func() {
		r.repo.Commit(files{"shop/hook.yaml": hangingHook})
		r.ok("POST "+app+"/sync", "")
		r.until("GET "+app, `"hookPhase":"Running"`)
	}
	return []sample{
		{class: public, line: "GET /healthz", shows: "ok"},
		{class: public, line: "GET /readyz", shows: "ok"},
		{class: public, line: "GET /api/version", shows: `"Version":"v3.5.1+plumb"`},
		{class: public, line: "GET /api/badge?name=shop", shows: "Unknown, Unknown"},
		{class: public, line: "POST /api/webhook", body: "{}"},
		{class: public, line: "GET settings"},
		{class: public, line: "GET session/userinfo"},
		{class: public, line: "POST session", body: fmt.Sprintf(`{"username":"admin","password":%q}`, r.password),
			shows: `"token":`},

		{class: filtered, line: "GET applications", shows: `"name":"shop"`},
		{class: filtered, line: "GET stream/applications", shows: `"name":"shop"`},
		{class: reading, line: "GET " + app, shows: `"name":"web","status":"Synced","health":{"status":"Healthy"`},
		{class: reading, line: "POST " + app + "/refresh"},
		{class: reading, line: "GET " + app + "/syncwindows", shows: `"canSync":true`},
		{class: reading, line: "GET " + app + "/manifests", shows: "++++++++"},
		{class: reading, line: "GET " + app + "/events", shows: "admin created application"},
		{class: reading, line: "GET " + app + "/revisions/main/metadata", shows: "Sandbox"},
		{class: reading, line: "GET applications/chart/revisions/1.0.0/chartdetails", shows: "Ann <ann@example.com>"},
		{class: reading, line: "GET " + app + "/managed-resources", shows: "predictedLiveState"},
		{class: reading, line: "GET " + app + "/resource-tree", shows: `"kind":"ReplicaSet"`},
		{class: reading, line: "GET stream/" + app + "/resource-tree", shows: `"kind":"Pod"`},
		{class: reading, line: "GET " + app + "/logs", shows: "ready in web"},
		{class: reading, line: "GET " + app + "/pods/" + r.pods()[0] + "/logs", shows: "ready in web"},
		{class: reading, line: "GET " + app + "/resource" + secret, shows: "++++++++"},
		{class: reading, line: "GET " + app + "/resource/actions" + web, shows: "restart"},
		{class: reading, line: "GET " + app + "/why", shows: "shop is Synced and Healthy"},
		{class: reading, line: "GET " + app + "/faults", shows: `"items":[]`},
		{class: reading, line: "POST " + app + "/sync/preview", shows: `"unchanged":3`},
		{class: reading, line: "POST " + app + "/rollback/preview", body: `{"id":0}`, shows: `"unchanged":3`},
		{class: reading, line: "GET " + app + "/deletion", shows: `"name":"web","action":"delete"`},

		{class: writing, line: "POST applications", body: application("second", "default", "shop", ""),
			shows: `"name":"second"`},
		{class: writing, line: "PUT applications/second",
			body: application("second", "default", "shop", `,"revisionHistoryLimit":3`), shows: `"revisionHistoryLimit":3`},
		{class: writing, line: "PATCH applications/second", body: `{"patchType":"merge","patch":"{\"spec\":{\"revisionHistoryLimit\":4}}"}`, shows: `"revisionHistoryLimit":4`},
		{class: writing, line: "PUT applications/second/spec?validate=false",
			body: `{"source":{"repoURL":"$REPO","path":"gone"},"destination":{"name":"in-cluster"}}`, shows: "gone"},
		{class: writing, line: "DELETE applications/second?cascade=false"},
		{class: writing, line: "POST " + app + "/pause", body: `{"reason":"a freeze"}`, shows: "a freeze (by admin)"},
		{class: writing, line: "DELETE " + app + "/pause"},
		{class: writing, line: "POST " + app + "/deletion/confirm", shows: "deletion-approved"},
		{class: writing, line: "POST " + app + "/resource" + configMap, body: `"{\"data\":{\"mode\":\"wild\"}}"`,
			shows: "wild"},
		{class: writing, line: "DELETE " + app + "/resource" + configMap + "&force=true"},
		{class: writing, line: "POST " + app + "/resource/actions" + web, body: `"restart"`},
		{class: writing, line: "POST " + app + "/resource/actions/v2",
			body: `{"group":"apps","kind":"Deployment","namespace":"$NS",
			"resourceName":"web","action":"scale","resourceActionParameters":[{"name":"replicas","value":"1"}]}`},
		{class: writing, line: "POST " + app + "/sync", shows: `"initiatedBy":{"username":"admin"}`, then: settle},
		{class: writing, line: "POST " + app + "/rollback", body: `{"id":0}`, shows: `"apply":{}`,
			then: func() { settle(); hang() }},
		{class: writing, line: "DELETE " + app + "/operation", then: func() { r.until("GET "+app, `"phase":"Failed"`) }},

		{class: writing, line: "POST applicationsets/generate", body: `{"applicationSet":` + shopSet + `}`,
			shows: "fleet-one"},
		{class: writing, line: "POST applicationsets", body: shopSet,
			then: func() { r.until("GET applications", "fleet-one") }},
		{class: filtered, line: "GET applicationsets", shows: `"name":"fleet"`},
		{class: filtered, line: "GET stream/applicationsets", shows: `"name":"fleet"`},
		{class: reading, line: "GET applicationsets/fleet", shows: "fleet-{{n}}"},
		{class: reading, line: "GET applicationsets/fleet/events", shows: "admin created ApplicationSet"},
		{class: reading, line: "GET applicationsets/fleet/resource-tree", shows: "fleet-one"},
		{class: writing, line: "POST applicationsets/fleet/deletion/confirm", body: `{"code":"delete-1"}`},
		{class: writing, line: "DELETE applicationsets/fleet"},

		{class: writing, line: "POST projects", body: team, shows: `"name":"team"`},
		{class: filtered, line: "GET projects", shows: `"name":"team"`},
		{class: writing, line: "POST projects/team/roles/ci/token", body: `{"id":"first"}`, shows: `"token":`},
		{class: writing, line: "PUT projects/team", body: team, shows: `"id":"first"`},
		{class: reading, line: "GET projects/team", shows: `"id":"first"`},
		{class: reading, line: "GET projects/team/detailed", shows: `"project":{`},
		{class: reading, line: "GET projects/team/globalprojects", shows: `"items":[]`},
		{class: reading, line: "GET projects/team/events", shows: "admin updated project"},
		{class: reading, line: "GET projects/team/syncwindows", shows: `"windows":[]`},
		{class: writing, line: "DELETE projects/team/roles/ci/token/0?id=first"},
		{class: writing, line: "DELETE projects/team"},

		{class: writing, line: "POST clusters", body: r.remoteCluster(), shows: "Successful"},
		{class: filtered, line: "GET clusters", shows: `"name":"remote"`},
		{class: reading, line: "GET clusters/" + url.QueryEscape(r.Config.Host),
			shows: `"config":{"tlsClientConfig":{"insecure":true}}`},
		{class: writing, line: "PUT clusters/remote?id.type=name&updatedFields=labels", body: `{"labels":{"zone":"a"}}`,
			shows: `"zone":"a"`},
		{class: writing, line: "POST clusters/remote/invalidate-cache?id.type=name", shows: "Successful"},
		{class: writing, line: "DELETE clusters/remote?id.type=name"},

		{class: writing, line: "POST " + repo + "/validate?username=u&password=canary-try", body: `"$REPO"`},
		{class: writing, line: "POST repositories", body: repository, shows: "Successful"},
		{class: filtered, line: "GET repositories", shows: "$REPO"},
		{class: reading, line: "GET " + repo + "?forceRefresh=true", shows: "Successful"},
		{class: writing, line: "PUT " + repo, body: `{"name":"main"}`, shows: `"name":"main"`},
		{class: writing, line: "DELETE " + repo},
		{class: writing, line: "POST repocreds", body: creds, shows: `"username":"u"`},
		{class: filtered, line: "GET repocreds", shows: "git.example"},
		{class: writing, line: "PUT repocreds/https%3A%2F%2Fgit.example%2Fteam", body: creds, shows: `"username":"u"`},
		{class: writing, line: "DELETE repocreds/https%3A%2F%2Fgit.example%2Fteam"},
		{class: writing, line: "POST certificates", shows: "git.example", body: `{"items":[{"serverName":"git.example",
			"certType":"https","certData":"` + base64.StdEncoding.EncodeToString(pem) + `"}]}`},
		{class: reading, line: "GET certificates", shows: `"certSubType":"rsa"`},
		{class: writing, line: "DELETE certificates?hostNamePattern=git.*", shows: "git.example"},
		{class: writing, line: "POST gpgkeys", body: keyData, shows: `"keyID":"` + keyID},
		{class: writing, line: "POST gpgkeys", body: keyData, shows: `"skipped":["` + keyID},
		{class: reading, line: "GET gpgkeys", shows: `"owner":"release`},
		{class: reading, line: "GET gpgkeys/" + keyID, shows: "BEGIN PGP PUBLIC KEY BLOCK"},
		{class: writing, line: "DELETE gpgkeys?keyID=" + keyID},

		{class: filtered, line: "GET account", shows: `"name":"admin"`},
		{class: reading, line: "GET account/admin", shows: "login"},
		{class: anyUser, line: "GET account/can-i/applications/sync/default/shop", shows: "value"},
		{class: writing, line: "POST account/robot/token", body: `{"id":"spare"}`, shows: `"token":`},
		{class: writing, line: "DELETE account/robot/token/spare"},
		{class: writing, line: "PUT account/password", body: fmt.Sprintf(
			`{"name":"robot","currentPassword":%q,"newPassword":"canary-password"}`, r.password)},
		{class: public, line: "DELETE session"},
	}
}

const hangingHook = `apiVersion: v1
kind: Pod
metadata: {name: migrate, annotations: {argocd.argoproj.io/hook: PreSync}}
spec: {restartPolicy: Never, containers: [{name: migrate, image: hang}]}
`

// TestEveryRoute takes the routes from the server's own table, so a new route fails it until it has a sample.
func TestEveryRoute(t *testing.T) {
	r := start(t)
	r.deployShop()
	r.ok("POST applications?validate=false", `{"metadata":{"name":"chart"},"spec":{"destination":{"name":"in-cluster"},
		"source":{"repoURL":"`+chartRepository(t)+`","chart":"hello","targetRevision":"1.0.0"}}}`)
	reader := r.account("reader", "g, reader, role:readonly")
	r.account("robot", "")
	var policies []string
	for _, resource := range []string{"applications", "applicationsets", "logs", "exec", "clusters", "repositories"} {
		policies = append(policies, `"p, proj:other:all, `+resource+`, *, other/*, allow"`)
	}
	r.ok("POST projects", `{"project":{"metadata":{"name":"other"},"spec":{`+openProject+
		`,"roles":[{"name":"all","policies":[`+strings.Join(policies, ",")+`]}]}}}`)
	stranger := parse[api.Token](t, r.ok("POST projects/other/roles/all/token", "{}")).Token
	// These sort after all else, so a stream that shows them has shown all that it will.
	r.expect(http.StatusOK, stranger, "POST applications?validate=false", application("zz", "other", "none", ""))
	r.expect(http.StatusOK, stranger, "POST applicationsets",
		strings.NewReplacer("fleet", "zz", "default", "other").Replace(shopSet))

	untested, patterns := server.Patterns(), http.NewServeMux()
	for pattern := range untested {
		patterns.Handle(pattern, http.NotFoundHandler())
	}
	for _, s := range samples(r) {
		_, pattern := patterns.Handler(r.request("", s.line, ""))
		if open, known := server.Patterns()[pattern]; !known || open != (s.class == public) {
			t.Fatalf("%s has the route %q, which is public: %t", s.line, pattern, open)
		}
		delete(untested, pattern)
		want := map[class][4]int{
			public: {200, 200, 200, 200}, anyUser: {401, 401, 200, 200}, filtered: {401, 401, 200, 200},
			reading: {401, 401, 200, 403}, writing: {401, 401, 403, 403},
		}[s.class]
		for i, token := range []string{"", r.admin[:len(r.admin)-4] + "AAAA", reader, stranger, r.admin} {
			who := []string{"no token", "a bad token", "the read-only role", "another project's role", "admin"}[i]
			status, answer := r.try(token, s)
			wanted := append(want[:], http.StatusOK)[i]
			shown := wanted == http.StatusOK && (s.class != filtered || token != stranger)
			if status != wanted || s.shows != "" && shown != strings.Contains(answer, r.fill(s.shows)) {
				t.Errorf("%s with %s: status %d, want %d, showing %s: %t\n%s", s.line, who, status, wanted, s.shows, shown,
					answer)
			}
			noSecrets(t, s.line, answer)
		}
		if s.then != nil {
			s.then()
		}
	}
	for pattern := range untested {
		t.Errorf("the route %s has no sample", pattern)
	}
	r.expect(http.StatusUnauthorized, r.admin, "GET applications", "", `"code":16`)
	noSecrets(t, "the log", logged.String())
}

// try sends a sample, and reads of an endless stream only what it has to say at once.
func (r *rig) try(token string, s sample) (int, string) {
	request := r.request(token, s.line, s.body)
	request.Header.Set("X-GitHub-Event", "ping")
	if !strings.Contains(s.line, " stream/") {
		return r.do(request)
	}
	stream := r.follow(request)
	defer stream.Body.Close()
	if stream.StatusCode == http.StatusOK && s.class == filtered {
		return stream.StatusCode, stream.await(`"name":"zz"`)
	}
	return stream.StatusCode, stream.await()
}

// chartRepository serves one chart, hello 1.0.0.
func chartRepository(t *testing.T) string {
	const chart = "{apiVersion: v2, name: hello, version: 1.0.0, maintainers: [{name: Ann, email: ann@example.com}]}"
	charts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/index.yaml" {
			fmt.Fprint(w,
				"apiVersion: v1\nentries:\n  hello:\n  - name: hello\n    version: 1.0.0\n    urls:\n    - hello.tgz\n")
			return
		}
		packed := gzip.NewWriter(w)
		archive := tar.NewWriter(packed)
		_ = archive.AddFS(fstest.MapFS{"hello/Chart.yaml": {Data: []byte(chart)}})
		archive.Close()
		packed.Close()
	}))
	t.Cleanup(charts.Close)
	return charts.URL
}
