package access

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/crypto/bcrypt"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/internal/testenv"
)

// A rig is an installation on the test cluster, and one replica's Control of it.
type rig struct {
	*Control
	t         *testing.T
	cluster   *testenv.Cluster
	namespace string
}

type keys = map[string]string

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, cluster: testenv.Shared(t)}
	r.namespace = r.cluster.Install(t)
	r.Control = r.replica()
	return r
}

// withAccounts has the key "key", and admin and alice with the password "password".
func withAccounts(t *testing.T) *rig {
	r := newRig(t)
	hash, _ := bcrypt.GenerateFromPassword([]byte("password"), bcrypt.MinCost)
	r.set("ConfigMap", argo.SettingsConfigMap, keys{"accounts.alice": "login, apiKey", "accounts.ci": "apiKey"})
	// htpasswd, which the manuals suggest, writes $2y$.
	r.set("Secret", argo.MainSecret, keys{
		signingKey: "key", "admin.password": string(hash), "accounts.alice.password": "$2y$" + string(hash[4:]),
	})
	return r
}

func (r *rig) replica() *Control {
	s, err := store.Open(r.t.Context(), r.cluster.Client, r.namespace)
	r.ok(err)
	return New(s)
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) is(err, kind error) {
	r.t.Helper()
	if !errors.Is(err, kind) {
		r.t.Errorf("got the error %v, want %v", err, kind)
	}
}

// set changes some keys, and waits until the replica has them.
func (r *rig) set(kind, name string, data keys) {
	r.t.Helper()
	if r.cluster.Get(r.t, "v1", kind, r.namespace, name) == nil {
		r.cluster.Apply(r.t, r.namespace, fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s}}", kind, name))
	}
	patch, _ := json.Marshal(map[string]keys{map[string]string{"Secret": "stringData",
		"ConfigMap": "data"}[kind]: data})
	r.cluster.Patch(r.t, "v1", kind, r.namespace, name, "test", string(patch))
	testenv.Eventually(r.t, func() error {
		in := r.settings.Load().in
		for key, value := range data {
			if in.Secrets[name].Data[key]+in.ConfigMaps[name].Data[key] != value {
				return errors.New(key + " has not arrived")
			}
		}
		return nil
	})
}

func (r *rig) login(name string) (string, *User) {
	r.t.Helper()
	token, err := r.Login(r.t.Context(), name, "password")
	r.ok(err)
	user, err := r.Verify(r.t.Context(), token)
	r.ok(err)
	return token, user
}

func (r *rig) accepts(token string) bool {
	_, err := r.Verify(r.t.Context(), token)
	if err != nil {
		r.is(err, ErrUnauthenticated)
	}
	return err == nil
}

func (r *rig) reports(text string) {
	r.t.Helper()
	if got := strings.Join(r.Problems(), "\n"); !strings.Contains(got, text) {
		r.t.Errorf("the problems are %q, want %q among them", got, text)
	}
}

func request(method string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, "https://cd.example.com/api/v1/applications", nil)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

func TestExistingTokens(t *testing.T) {
	r := withAccounts(t)
	r.set("Secret", argo.MainSecret, keys{
		"accounts.ci.tokens": `[{"id":"one","iat":1600000000}]`, "admin.passwordMtime": "2020-01-01T00:00:00Z",
	})
	r.cluster.Apply(t, r.namespace, `{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: shop},
  spec: {roles: [{name: ci, jwtTokens: [{iat: 1500000000}]}]},
  status: {jwtTokensByRole: {ci: {items: [{id: two, iat: 1600000000}]}, gone: {items: [{id: two, iat: 1600000000}]}}}}`)
	r.Control = r.replica() // which has the project
	sign := func(method jwt.SigningMethod, key any, subject, id string, issued, expires int64) string {
		claims := jwt.MapClaims{"iss": "argocd", "sub": subject, "iat": issued, "nbf": issued, "jti": id}
		if expires != 0 {
			claims["exp"] = expires
		}
		token, err := jwt.NewWithClaims(method, claims).SignedString(key)
		r.ok(err)
		return token
	}
	now := time.Now().Unix()
	for _, tc := range []struct {
		subject, id     string
		issued, expires int64
		want            bool
	}{
		{"admin:login", "any", now, now + 3600, true},
		{"admin:login", "any", now - 20, now - 10, false},
		{"admin:login", "any", now + 3600, 0, false},
		{"admin:login", "", now, 0, false},
		{"admin:login", "from before the password", 1500000000, 0, false},
		{"admin:apiKey", "one", now, 0, false},
		{"ci:apiKey", "one", 1600000000, 0, true},
		{"ci", "one", 1600000001, 0, true},
		{"ci:apiKey", "one", 1500000000, 0, false}, // deleted, and its id used again
		{"ci:apiKey", "other", 1600000000, 0, false},
		{"ci:login", "one", now, 0, false},
		{"nobody:login", "any", now, 0, false},
		{"proj:shop:ci", "two", 1600000000, 0, true},
		{"proj:shop:ci", "", 1500000000, 0, true},
		{"proj:shop:ci", "deleted in the same second", 1600000000, 0, false},
		{"proj:shop:gone", "two", 1600000000, 0, false},
		{"proj:absent:ci", "two", 1600000000, 0, false},
	} {
		if got := r.accepts(sign(jwt.SigningMethodHS256, []byte("key"), tc.subject, tc.id, tc.issued,
			tc.expires)); got != tc.want {
			t.Errorf("%+v: got %v", tc, got)
		}
	}
	for _, token := range []string{
		"", "a.b.c", strings.Repeat(".", 1<<20),
		sign(jwt.SigningMethodHS256, []byte("other"), "admin:login", "any", now, 0),
		sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "admin:login", "any", now, 0),
	} {
		if r.accepts(token) {
			t.Errorf("accepted %.40s", token)
		}
	}
	r.set("Secret", argo.MainSecret, keys{signingKey: ""})
	if unkeyed, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{
		"iss": "argocd", "sub": "admin:login", "jti": "any", "iat": now,
	}).SignedString([]byte{}); err == nil && r.accepts(unkeyed) {
		t.Error("accepted a token while there is no key")
	}
}

func TestLockOut(t *testing.T) {
	r := withAccounts(t)
	var attempts sync.WaitGroup
	for range failureLimit {
		attempts.Go(func() {
			_, err := r.Login(t.Context(), "alice", "wrong")
			r.is(err, ErrUnauthenticated)
		})
	}
	attempts.Wait()
	_, locked := r.Login(t.Context(), "alice", "password")
	_, unknown := r.Login(t.Context(), "nobody", "password")
	if locked == nil || locked.Error() != unknown.Error() || len(r.logins.failures) != 1 {
		t.Errorf("locked: %v; unknown: %v; remembered: %v", locked, unknown, r.logins.failures)
	}
	r.login(Admin)
	r.logins.failures["alice"] = failures{failureLimit, time.Now().Add(-failureWindow - time.Second)}
	r.login("alice")

	for range loginQueue {
		r.logins.waiting <- struct{}{}
	}
	_, err := r.Login(t.Context(), Admin, "password")
	r.is(err, ErrBusy)
	if cost, err := bcrypt.Cost([]byte(decoyHash)); cost != bcrypt.DefaultCost {
		t.Errorf("the decoy costs %d (%v), unlike a real hash", cost, err)
	}
}

func TestFaultySettingsCloseAccounts(t *testing.T) {
	r := withAccounts(t)
	session, _ := r.login("alice")
	r.set("ConfigMap", argo.SettingsConfigMap, keys{"accounts.alice.enabled": "no", "dex.config": "connectors: []"})
	r.reports("accounts.alice.enabled is not true or false")
	r.reports("dex.config is not honoured")
	if _, err := r.Login(t.Context(), "alice", "password"); err == nil || r.accepts(session) || r.OIDC() != nil {
		t.Error("the account is still open, or Dex is offered")
	}
}

func TestLogoutHoldsEverywhere(t *testing.T) {
	r := withAccounts(t)
	other := &rig{Control: r.replica(), t: t}
	kept, user := r.login("alice")
	key, err := r.CreateToken(t.Context(), user, "alice", "", 0)
	r.ok(err)
	ended := []string{key}
	for range 4 {
		token, _ := r.login("alice")
		ended = append(ended, token)
	}
	before := r.store.Installation()
	var logouts sync.WaitGroup
	for _, token := range ended {
		logouts.Go(func() {
			r.is(r.Logout(httptest.NewRecorder(), request("DELETE", "Authorization", "Bearer "+token)), nil)
		})
	}
	logouts.Wait()
	testenv.Eventually(t, func() error {
		if slices.ContainsFunc(ended[1:], other.accepts) {
			return errors.New("still accepted")
		}
		return nil
	})
	for _, replica := range []*rig{r, {Control: r.replica(), t: t}} {
		if slices.ContainsFunc(ended[1:], replica.accepts) || !replica.accepts(kept) || !replica.accepts(key) {
			t.Error("a logout must end its own session, and no other token")
		}
	}
	if r.store.Installation() != before {
		t.Error("a logout counts as a change of the settings, so all Applications are compared again")
	}
}

func TestRevocationsStayBounded(t *testing.T) {
	busy := &User{Kind: SSO, Subject: "busy", credential: &credential{digest: "7", issuedAt: time.Unix(7, 0)}}
	list := keys{"quiet.a": "1 9000", "old.a": "1 10"}
	for i := range revokedLimit {
		list[fmt.Sprint(busy.revocationKey(), ".", i)] = fmt.Sprint(i, 9000)
	}
	shorten(list, 100)
	if len(list) != 2 || list["quiet.a"] == "" || !revocations(list).include(busy) {
		t.Errorf("the list is %v", list)
	}
	if busy.credential.issuedAt = time.Unix(revokedLimit, 0); revocations(list).include(busy) {
		t.Error("a later session counts as ended")
	}
}

func TestCookiesAndOtherSites(t *testing.T) {
	r := withAccounts(t)
	r.set("ConfigMap", argo.SettingsConfigMap, keys{"url": "https://front.example.com"})
	token, _ := r.login(Admin)
	cookie, split := "argocd.token="+token, "argocd.token=2:"+token[:9]+"; argocd.token-1="+token[9:]
	for i, tc := range []struct {
		request *http.Request
		want    error
	}{
		{request("GET"), ErrUnauthenticated},
		{request("GET", "Cookie", "argocd.token=99999999999:a"), ErrUnauthenticated},
		{request("GET", "Cookie", split, "Sec-Fetch-Site", "cross-site"), nil},
		{request("GET", "Cookie", cookie, "Authorization", "Basic cHJveHk6cHJveHk="), nil},
		{request("POST", "Cookie", cookie, "Sec-Fetch-Site", "same-origin"), nil},
		{request("POST", "Cookie", cookie, "Origin", "https://front.example.com"), nil},
		{request("POST", "Cookie", cookie, "Sec-Fetch-Site", "same-site"), ErrDenied},
		{request("DELETE", "Cookie", cookie, "Origin", "https://other.example.com"), ErrDenied},
		{request("GET", "Cookie", cookie, "Origin", "https://other.example.com", "Upgrade", "websocket"), ErrDenied},
		{request("POST", "Authorization", "bearer "+token, "Sec-Fetch-Site", "cross-site"), nil},
	} {
		if _, err := r.Authenticate(tc.request); !errors.Is(err, tc.want) {
			t.Errorf("case %d: got %v, want %v", i, err, tc.want)
		}
	}
	w := httptest.NewRecorder()
	r.SetCookie(w, request("GET"), token)
	if got := w.Header().Get("Set-Cookie"); !strings.HasSuffix(got, "; Path=/; HttpOnly; Secure; SameSite=Lax") {
		t.Errorf("the cookie is %s", got)
	}

	r.set("ConfigMap", argo.SettingsConfigMap, keys{"users.anonymous.enabled": "true", "users.session.duration": "4m"})
	if user, err := r.Authenticate(request("GET")); err != nil || user.LoggedIn() ||
		r.Permissions(user).Can(Projects, Get, "default") {
		t.Errorf("anonymous is %+v, %v", user, err)
	}
	_, err := r.Authenticate(request("POST", "Sec-Fetch-Site", "cross-site"))
	r.is(err, ErrDenied)
	short, user := r.login(Admin)
	w = httptest.NewRecorder()
	if r.Renew(w, request("GET", "Cookie", "argocd.token="+short), user); w.Header().Get("Set-Cookie") == "" {
		t.Error("a session that is about to end was not renewed")
	}
}

func TestStreamsEnd(t *testing.T) {
	r := withAccounts(t)
	open := func(name string) context.Context {
		_, user := r.login(name)
		ctx, cancel := r.While(t.Context(), user)
		t.Cleanup(cancel)
		return ctx
	}
	alice, admin := open("alice"), open(Admin)
	r.set("ConfigMap", argo.SettingsConfigMap, keys{"accounts.alice.enabled": "false"})
	<-alice.Done()
	r.is(context.Cause(alice), ErrUnauthenticated)
	r.ok(admin.Err())
	r.set("Secret", argo.MainSecret, keys{signingKey: "another"})
	<-admin.Done()
	r.is(context.Cause(admin), ErrUnauthenticated)

	expiring, cancel := r.While(t.Context(), &User{Kind: Local, Name: "a", Expires: time.Now().Add(time.Millisecond)})
	defer cancel()
	<-expiring.Done()
	r.is(context.Cause(expiring), errExpired)
}

func TestWhoMayManageAccounts(t *testing.T) {
	r := withAccounts(t)
	ctx := t.Context()
	_, alice := r.login("alice")
	_, admin := r.login(Admin)
	namesake := &User{Kind: SSO, Subject: "alice", Name: "alice", credential: &credential{issuedAt: time.Now()}}
	for _, actor := range []*User{alice, namesake, {}} {
		r.is(r.UpdatePassword(ctx, actor, Admin, "password", "long enough"), ErrDenied)
		_, err := r.CreateToken(ctx, actor, "ci", "", 0)
		r.is(err, ErrDenied)
		r.is(r.DeleteToken(ctx, actor, "ci", "any"), ErrDenied)
		_, err = r.CreateRoleToken(ctx, actor, "absent", "ci", "", 0)
		r.is(err, ErrDenied)
	}
	if len(r.Accounts(alice)) != 1 || len(r.Accounts(namesake)) != 0 || len(r.Accounts(admin)) != 3 {
		t.Error("each sees their own account, and admin all")
	}
	r.is(r.UpdatePassword(ctx, alice, "", "wrong", "long enough"), ErrInvalid)
	_, err := r.CreateToken(ctx, admin, Admin, "", 0)
	r.is(err, ErrInvalid)

	var creations sync.WaitGroup
	tokens := make([]string, 6)
	for i := range tokens {
		creations.Go(func() { tokens[i], _ = r.CreateToken(ctx, admin, "ci", fmt.Sprint(i), time.Hour) })
	}
	creations.Wait()
	_, err = r.CreateToken(ctx, admin, "ci", "1", 0)
	r.is(err, ErrInvalid)
	r.ok(r.DeleteToken(ctx, admin, "ci", "0"))
	for i, token := range tokens {
		if r.accepts(token) != (i > 0) {
			t.Errorf("token %d: only the deleted one must be refused", i)
		}
	}
}

func TestInitialize(t *testing.T) {
	r := newRig(t)
	var replicas sync.WaitGroup
	for _, c := range []*Control{r.Control, r.replica(), r.replica()} {
		replicas.Go(func() { r.is(c.Initialize(t.Context(), true), nil) })
	}
	replicas.Wait()
	canLogIn := func() error {
		in := r.settings.Load().in
		password := in.Secrets[initialPasswordSecret].Data["password"]
		err := bcrypt.CompareHashAndPassword([]byte(in.Secrets[argo.MainSecret].Data["admin.password"]),
			[]byte(password))
		if err == nil {
			_, err = r.Login(t.Context(), Admin, password)
		}
		return err
	}
	testenv.Eventually(t, canLogIn)
	served := func() *tls.Certificate {
		certificate, err := r.TLSConfig().GetCertificate(nil)
		r.ok(err)
		return certificate
	}
	r.ok(served().Leaf.VerifyHostname("argocd-server." + r.namespace + ".svc"))

	certificate, key, err := selfSigned("own")
	r.ok(err)
	r.set("Secret", tlsSecret, keys{certificateKey: string(certificate), privateKeyKey: string(key)})
	r.set("Secret", tlsSecret, keys{privateKeyKey: "torn"})
	r.ok(served().Leaf.VerifyHostname("argocd-server.own"))
	r.reports("are not a certificate and its key")

	old := string(r.settings.Load().key)
	r.cluster.Patch(t, "v1", "Secret", r.namespace, argo.MainSecret, "helm", `{"data": null}`)
	testenv.Eventually(t, func() error {
		if string(r.settings.Load().key) == old {
			return errors.New("the key is the old one")
		}
		return canLogIn()
	})
}
