package source

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source/gitwire"
	"github.com/plumbcd/plumb/internal/testenv"
)

var testKey = sync.OnceValues(func() (*rsa.PrivateKey, string) {
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	return key, toPEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))
})

func TestWhichSecretServes(t *testing.T) {
	settings := readSettings(install(map[string]data{
		"shared":     {"url": "https://git.test/org/repo.git", "password": "shared"},
		"team":       {"url": "https://git.test/org/repo", "password": "team\n", "project": "team"},
		"bare":       {"url": "https://git.test/org/bare"},
		"creds-host": {"url": "https://git.test", "password": "host"},
		"creds-org":  {"url": "https://git.test/org/", "password": "org"},
		"creds-team": {"url": "https://git.test/private", "password": "private", "project": "team"},
		"creds-ssh":  {"url": "git@git.test:org", "password": "ssh"},
		"creds-port": {"url": "https://port.test:80", "password": "port"},
		"creds-any":  {"url": "https://", "password": "any"},
	}))
	for _, c := range [][3]string{
		{"https://GIT.test/org/repo/", "other", "shared"}, {"https://git.test/org/repo.git", "team", "team"},
		{"https://git.test/org/bare", "", "org"}, {"https://git.test/organ/x", "", "host"},
		{"https://git.test:8443/x", "", "host"},
		{"https://git.test/private/x", "team", "private"}, {"https://git.test/private/x", "other", "host"},
		{"ssh://git@git.test/org/x.git", "", "ssh"}, {"http://git.test/org/repo", "", ""},
		{"https://port.test:8080/x", "", ""},
		{"https://git.test.example/x", "", ""}, {"https://git.test@example/x", "", ""},
		{"https://git.test:1@example/x", "", ""},
	} {
		if got := combine(settings.match(c[0], c[1], false)).password; got != c[2] {
			t.Errorf("%s in project %q gets %q; want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestURLs(t *testing.T) {
	for _, c := range [][3]string{
		{" https://GitHub.com/Org/Repo.git ", "https://github.com/org/repo", "https://GitHub.com/Org/Repo.git"},
		{"git@host:org/repo.git", "git@host/org/repo", "git@host:org/repo.git"},
		{"ssh://git@host:22/org/repo", "git@host:22/org/repo", "ssh://git@host:22/org/repo"},
		{"https://token@host/a@b?key=1", "https://token@host/a@b?key=1", "https://host/a@b"},
		{"https://user:pa/ss@host/repo", "", "https://host/repo"},
		{"user:pass@host/charts", "user:pass@host/charts", "host/charts"},
	} {
		if normal, shown := NormalizeURL(c[0]), RedactURL(c[0]); normal != c[1] || shown != c[2] {
			t.Errorf("%q is normalized to %q and shown as %q", c[0], normal, shown)
		}
	}
	s, dir := newStore(t, Options{}), t.TempDir()
	for url, says := range (data{
		"": "no repoURL", "file://" + dir: "not allowed", dir: "not allowed", "ext::true": "must have the form",
		"--upload-pack=true": "not valid", "git@host.test:-x": "not valid", "ssh://-oProxyCommand=true/x": "not valid",
		"https://host.test/org/%2e%2e/x": `".."`, "host.test/repo": "must have the form",
		"git://host.test/a%00b": "not valid",
	}) {
		wantFailure(t, s, Ref{URL: url}, nil, says)
	}
}

func TestProjectsDoNotShareWhatCredentialsFetched(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	head := r.Commit(data{"a": "private"})
	r.RequireAuth("user", "hunter2")
	configure := func(project, password string) bool {
		return s.Configure(install(map[string]data{
			"repo": {"url": r.URL, "project": project, "username": "user", "password": password},
		}))
	}
	team := Ref{URL: r.URL, Project: "team"}
	configure("team", "outdated")
	wantFailure(t, s, team, ErrDenied, "authentication failed")
	if !configure("team", "hunter2") || configure("team", "hunter2") {
		t.Error("Configure does not tell a change from none")
	}
	got, err := s.Resolve(t.Context(), team, time.Time{})
	check(t, err)
	wantFile(t, got.Tree, "a", "private")
	for _, revision := range []string{"main", head} {
		_, err := s.Resolve(t.Context(), Ref{URL: r.URL, Project: "other", Revision: revision}, time.Time{})
		wantError(t, err, ErrDenied, "no Secret gives this project credentials")
	}

	wantFailure(t, s, Ref{URL: r.URL, Project: "team", Revision: head, Anonymous: true}, ErrDenied, "HTTP 401")

	team.Revision = head
	before := r.Requests()
	configure("team", "rotated")
	if resolve(t, s, team); r.Requests() != before {
		t.Error("a new password cost a fetch")
	}
	configure("other", "guessed")
	wantFailure(t, s, team, ErrDenied, "")
	wantFailure(t, s, Ref{URL: r.URL, Project: "other", Revision: head}, ErrDenied, "")
	resolve(t, s, Ref{URL: strings.Replace(r.URL, "//", "//user:hunter2@", 1)})
}

func TestCredentialsStayWithTheirServer(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	r.Commit(data{"a": "1"})
	other := serveHTTP(t, func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "" {
			t.Error("credentials followed a redirect")
		}
		gitHandler(t, r.Dir, false).ServeHTTP(w, req)
	})
	own := serveHTTP(t, func(w http.ResponseWriter, req *http.Request) {
		if _, password, _ := req.BasicAuth(); strings.HasPrefix(req.URL.Path, "/echo") {
			_, _ = io.WriteString(w, gitwire.Packet("ERR no "+password+" in "+req.Header.Get("Authorization")))
		} else {
			http.Redirect(w, req, other+req.RequestURI, http.StatusTemporaryRedirect)
		}
	})
	s.Configure(install(map[string]data{"creds": {"url": own, "username": "user", "password": "hunter2"}}))
	resolve(t, s, Ref{URL: own + "/moved"})
	wantFailure(t, s, Ref{URL: own + "/echo"}, nil, own+"/echo: the server says: no *** in Basic ***")
	wantFailure(t, s, Ref{URL: strings.Replace(own, "//", "//u:in-the-url@", 1) + "/echo"}, nil,
		own+"/echo: the server says: no ***")
}

func TestTLSAndProxy(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	r.Commit(data{"a": "1"})
	key, keyPEM := testKey()
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM([]byte(toPEM("CERTIFICATE", der)))
	server := serveTLS(t, clients, gitHandler(t, r.Dir, false))
	ref, trust := Ref{URL: server.URL + "/repo"}, data{"127.0.0.1": certificateOf(server)}
	secret := data{"url": server.URL, "tlsClientCertData": toPEM("CERTIFICATE", der), "tlsClientCertKey": keyPEM}

	s.Configure(install(map[string]data{"creds": secret,
		argo.TLSCertsConfigMap: {"other.test": certificateOf(server)}}))
	wantFailure(t, s, ref, nil, "unknown authority")
	s.Configure(install(map[string]data{argo.TLSCertsConfigMap: trust}))
	wantFailure(t, s, ref, nil, server.URL)
	s.Configure(install(map[string]data{"creds": secret, argo.TLSCertsConfigMap: trust}))
	resolve(t, s, ref)

	proxy := listen(t, func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		tunnel(conn, server.Listener.Addr().String())
	})
	secret["url"], secret["insecure"], secret["proxy"] = "https://git.test", "true", "http://"+proxy
	s.Configure(install(map[string]data{"creds": secret}))
	resolve(t, s, Ref{URL: "https://git.test/repo"})
}

func tunnel(conn net.Conn, address string) {
	if far, err := net.Dial("tcp", address); err == nil {
		go func() { _, _ = io.Copy(far, conn); far.Close() }()
		_, _ = io.Copy(conn, far)
	}
}

func TestSSH(t *testing.T) {
	t.Parallel()
	r, s, server := testenv.NewRepo(t), newStore(t, Options{}), serveSSH(t, false)
	r.Commit(data{"a": "1"})
	base := "ssh://git@" + server.address
	ref := Ref{URL: base + r.Dir}
	configure := func(knownHosts string, secret data) {
		secret["url"] = base
		s.Configure(install(map[string]data{"creds": secret,
			argo.KnownHostsConfigMap: {"ssh_known_hosts": knownHosts}}))
	}
	strangerKey, _ := newClientKey(t)
	_, impostor, _ := strings.Cut(serveSSH(t, false).knownHosts, " ")
	host, _, _ := strings.Cut(server.knownHosts, " ")

	wantFailure(t, s, ref, ErrDenied, "sshPrivateKey")
	for _, knownHosts := range []string{"", host + " " + impostor,
		"@revoked " + server.knownHosts + "\n" + server.knownHosts} {
		configure(knownHosts, data{"sshPrivateKey": server.clientKey})
		wantFailure(t, s, ref, nil, "is not in argocd-ssh-known-hosts-cm")
	}
	configure(server.knownHosts, data{"sshPrivateKey": strangerKey})
	wantFailure(t, s, ref, ErrDenied, "does not accept the sshPrivateKey")
	configure(server.knownHosts, data{"sshPrivateKey": "text"})
	wantFailure(t, s, ref, nil, "sshPrivateKey is not a private key")

	before := server.connections.Load()
	configure("\ufeff# comment\r\nbroken line\r\n"+server.knownHosts+"\r\n",
		data{"sshPrivateKey": strings.ReplaceAll(server.clientKey, "\n", "\r\n")})
	if resolve(t, s, ref); server.connections.Load() != before+1 {
		t.Error("the lookup and the fetch did not share a connection")
	}
	wantFailure(t, s, Ref{URL: base + "/it's $(echo%20text)"}, nil,
		"'/it's $(echo text)' does not appear to be a git repository")

	socks := listen(t, func(conn net.Conn) {
		for _, answer := range []string{"\x05\x00", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"} {
			_, _ = conn.Read(make([]byte, 512))
			_, _ = io.WriteString(conn, answer)
		}
		tunnel(conn, server.address)
	})
	base = "git@git.test:"
	configure("", data{"sshPrivateKey": server.clientKey, "insecureIgnoreHostKey": "true",
		"proxy": "socks5://" + socks})
	resolve(t, s, Ref{URL: base + r.Dir})
}

func TestTokens(t *testing.T) {
	t.Parallel()
	r := testenv.NewRepo(t)
	r.Commit(data{"a": "1"})
	key, keyPEM := testKey()
	signedBy := func(token string) string {
		parsed, err := jwt.Parse(token, func(*jwt.Token) (any, error) { return key.Public(), nil })
		if err != nil {
			return ""
		}
		issuer, _ := parsed.Claims.GetIssuer()
		return issuer
	}
	var issued atomic.Int32
	var valid atomic.Value
	url := serveHTTP(t, func(w http.ResponseWriter, req *http.Request) {
		bearer := strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
		_, password, _ := req.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		switch path := req.URL.Path; {
		case strings.HasPrefix(path, "/api/repos/org/") && signedBy(bearer) == "7":
			_, _ = io.WriteString(w, `{"id": 42}`)
		case path == "/api/app/installations/42/access_tokens" && signedBy(bearer) == "7",
			path == "/google" && signedBy(req.FormValue("assertion")) == "robot@example.com",
			path == "/tenant/oauth2/v2.0/token" && req.FormValue("client_secret") == "azure":
			valid.Store(fmt.Sprint("token-", issued.Add(1)))
			fmt.Fprintf(w, `{"token": %q, "access_token": %[1]q, "expires_in": 3600, "expires_at": %q}`,
				valid.Load(), time.Now().Add(time.Hour).Format(time.RFC3339))
		case bearer == "fixed" || valid.Load() == bearer || valid.Load() == password:
			gitHandler(t, r.Dir, false).ServeHTTP(w, req)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	for name, secret := range map[string]data{
		"bearer":               {"bearerToken": "fixed"},
		"GitHub App":           {"githubAppID": "7", "githubAppInstallationID": "42", "githubAppPrivateKey": keyPEM},
		"GitHub App, by owner": {"githubAppID": "7", "githubAppPrivateKey": keyPEM},
		"Google": {"gcpServiceAccountKey": fmt.Sprintf(
			`{"client_email": "robot@example.com", "private_key": %q, "token_uri": "%s/google"}`, keyPEM, url)},
		"Azure": {"azureServicePrincipalClientID": "c", "azureServicePrincipalTenantID": "tenant",
			"azureServicePrincipalClientSecret": "azure", "azureActiveDirectoryEndpoint": url},
	} {
		s, before := newStore(t, Options{}), issued.Load()
		secret["url"], secret["githubAppEnterpriseBaseUrl"] = url, url+"/api/"
		s.Configure(install(map[string]data{"creds": secret}))
		resolve(t, s, Ref{URL: url + "/org/one.git"})
		if resolve(t, s, Ref{URL: url + "/org/two.git"}); issued.Load() > before+1 {
			t.Errorf("%s: two repositories did not share a token", name)
		}
		valid.Store("revoked")
		_, _ = s.Resolve(t.Context(), Ref{URL: url + "/org/one.git"}, time.Now())
		resolve(t, s, Ref{URL: url + "/org/one.git"})
	}
}

func TestSettingsThatAreNotHonoured(t *testing.T) {
	s, url := newStore(t, Options{}), serveHTTP(t, func(http.ResponseWriter, *http.Request) { t.Error("it was asked") })
	s.Configure(install(map[string]data{
		"a": {"url": url + "/a", "pasword": "hunter2", "depth": "1", "insecure": "yes"},
		"b": {"url": url + "/b", "useAzureWorkloadIdentity": "true"},
	}))
	want := "Secret a: the key pasword has no effect; Secret a: insecure must be true or false; " +
		"Secret b: useAzureWorkloadIdentity is not supported; use a service principal"
	if got := strings.Join(s.Warnings(), "; "); got != want {
		t.Errorf("the warnings are %q", got)
	}
	wantFailure(t, s, Ref{URL: url + "/a"}, nil, "insecure must be true or false")
}

func TestAnExpiredTokenIsNotUsedAgain(t *testing.T) {
	t.Parallel()
	r := &remote{store: newStore(t, Options{})}
	get := func(owner, issued string, life time.Duration) string {
		token, err := r.token(t.Context(), tokenKey{owner: owner}, "it", func(context.Context) (*oauth2.Token, error) {
			return &oauth2.Token{AccessToken: issued, Expiry: time.Now().Add(life)}, nil
		})
		check(t, err)
		return token
	}
	get("idle", "expired", -time.Hour)
	get("busy", "other", time.Hour) // which clears out the first
	if got := get("idle", "new", time.Hour); got != "new" {
		t.Errorf("got the token %q", got)
	}
}

func TestASharedLoginTakesNoRouteOfAProjects(t *testing.T) {
	own := secret{secretID: secretID{name: "own", project: "team"}}
	own.proxy, own.insecure = "http://127.0.0.1:1", true
	if c := combine(own, secret{secretID: secretID{name: "shared"}}); c.proxy != "" || c.insecure {
		t.Errorf("a shared login goes through %q, insecure: %t", c.proxy, c.insecure)
	}
	if c := combine(own, secret{secretID: secretID{name: "theirs", project: "team"}}); c.proxy != own.proxy {
		t.Errorf("the project's own login goes through %q", c.proxy)
	}
}
