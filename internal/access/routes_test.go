package access

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/plumbcd/plumb/internal/argo"
)

// A site is an installation with an OIDC provider. One replica begins each login, and another finishes it.
type site struct {
	*rig
	provider *mockoidc.MockOIDC
	url      string
	browser  *http.Client
}

func newSite(t *testing.T, more string) *site {
	s := &site{rig: withAccounts(t)}
	var err error
	s.provider, err = mockoidc.Run()
	s.ok(err)
	t.Cleanup(func() { _ = s.provider.Shutdown() })
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.url = server.URL
	s.set("Secret", argo.MainSecret, keys{"oidc.secret": s.provider.ClientSecret})
	s.set("ConfigMap", argo.SettingsConfigMap, keys{"url": s.url, "oidc.config": fmt.Sprintf(
		"issuer: %s\nclientID: %q\nclientSecret: $oidc.secret\n%s", s.provider.Issuer(), s.provider.ClientID, more)})
	mux.Handle("/auth/login", s.replica().Routes())
	mux.Handle("/auth/", s.Routes())
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if user, err := s.Authenticate(r); err != nil {
			fmt.Fprint(w, r.URL.RequestURI(), " ", err)
		} else {
			fmt.Fprint(w, r.URL.RequestURI(), " ", user.Name, " ", len(user.Groups))
		}
	})
	jar, _ := cookiejar.New(nil)
	s.browser = &http.Client{Jar: jar, CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		if r.URL.Hostname() != "127.0.0.1" {
			return fmt.Errorf("sent away to %s", r.URL)
		}
		return nil
	}}
	return s
}

func (s *site) visit(path, want string, headers ...string) {
	s.t.Helper()
	r, _ := http.NewRequest(http.MethodGet, s.url+path, nil)
	r.Header = request("GET", headers...).Header
	response, err := s.browser.Do(r)
	s.ok(err)
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); !strings.Contains(string(page), want) {
		s.t.Errorf("%s shows %q, want %q", path, page, want)
	}
}

func (s *site) token() string {
	r := request("GET")
	address, _ := url.Parse(s.url)
	for _, cookie := range s.browser.Jar.Cookies(address) {
		r.AddCookie(cookie)
	}
	token, _ := tokenOf(r)
	return token
}

func TestBrowserLogin(t *testing.T) {
	s := newSite(t, "logoutURL: '{{logoutRedirectURL}}/goodbye'")
	groups := slices.Repeat([]string{"a-group-with-a-name-as-long-as-a-uuid"}, 250) // several cookies' worth
	s.provider.QueueUser(&mockoidc.MockUser{Subject: "7", Email: "ann@example.com", Groups: groups})
	s.visit("/auth/login?return_url=/applications/web%3Ftab=diff", "/applications/web?tab=diff ann@example.com 250")
	token := s.token()

	s.visit("/auth/logout", "another site", "Sec-Fetch-Site", "cross-site")
	s.visit("/", "ann@example.com")
	s.visit("/auth/logout", "/goodbye no session information")
	if len(token) < 2*cookieChunk || s.accepts(token) {
		t.Errorf("the token of %d bytes is still accepted, or was not split", len(token))
	}

	s.visit("/auth/callback?code=a&state=b", "not begun in this browser")
	s.visit("/auth/callback?code=a", "not begun in this browser")
	s.provider.QueueError(&mockoidc.ServerError{Code: http.StatusBadRequest, Error: "access_denied"})
	s.visit("/auth/login", "access_denied")
	s.visit("/", "no session information")
}

// thin is a user whose groups are in the provider's userinfo alone.
type thin struct{ *mockoidc.MockUser }

func (thin) Claims(_ []string, claims *mockoidc.IDTokenClaims) (jwt.Claims, error) {
	return claims, nil
}

func TestGroupsFromUserInfo(t *testing.T) {
	s := newSite(t, "enableUserInfoGroups: true\nuserInfoPath: /userinfo")
	s.provider.QueueUser(thin{&mockoidc.MockUser{Subject: "7", Groups: []string{"a", "b", "c"}}})
	s.visit("/auth/login", "/ 7 3")
	session := s.token()
	user, err := s.Verify(t.Context(), session)
	s.ok(err)
	s.visit("/auth/logout", "no session information")
	if s.accepts(session) || s.accepts(user.credential.idToken) {
		t.Error("the session or its ID token outlives the logout")
	}
}

func TestProviderTokens(t *testing.T) {
	s := newSite(t, "cliClientID: cli\nazure: {useWorkloadIdentity: true}")
	s.reports("azure is not honoured")
	s.set("ConfigMap", argo.RBACConfigMap, keys{"scopes": "[groups, email]"})
	stranger, err := mockoidc.RandomKeypair(2048)
	s.ok(err)
	sign := func(keypair *mockoidc.Keypair, name string, value any) string {
		claims := jwt.MapClaims{
			"iss": s.provider.Issuer(), "aud": "cli", "sub": "opaque", "exp": time.Now().Add(time.Hour).Unix(),
			"email": "ann@example.com", "groups": []any{"ops", 1}, "federated_claims": keys{"user_id": "ann"},
		}
		if claims[name] = value; value == nil {
			delete(claims, name)
		}
		token, err := keypair.SignJWT(claims)
		s.ok(err)
		return token
	}
	good := sign(s.provider.Keypair, "", nil)
	user, err := s.Verify(t.Context(), good)
	if s.ok(err); user.Subject != "ann" || !slices.Equal(user.Groups, []string{"ops", "ann@example.com"}) {
		t.Errorf("the user is %s of %v", user.Subject, user.Groups)
	}
	for name, token := range (keys{
		"another key": sign(stranger, "", nil), "another audience": sign(s.provider.Keypair, "aud", "other"),
		"no audience": sign(s.provider.Keypair, "aud", nil), "expired": sign(s.provider.Keypair, "exp", 1600000000),
		"no end": sign(s.provider.Keypair, "exp", nil), "another issuer": sign(s.provider.Keypair, "iss", "other"),
		"posing as local": sign(s.provider.Keypair, "iss", localIssuer),
	}) {
		if s.accepts(token) {
			t.Errorf("accepted a token with %s", name)
		}
	}
	s.set("ConfigMap", argo.SettingsConfigMap, keys{"oidc.config": "clientSecret: [hunter2]"})
	s.reports("clientSecret has the wrong type; single sign-on is off")
	if s.accepts(good) || s.stillValid(user) == nil || strings.Contains(fmt.Sprint(s.Problems()), "hunter2") {
		t.Error("the provider is still trusted, or its secret is shown")
	}
}

func TestReturnURL(t *testing.T) {
	r := newRig(t)
	r.set("ConfigMap", argo.SettingsConfigMap,
		keys{"url": "https://cd.example.com", "additionalUrls": "[https://example.com/cd]"})
	for _, target := range []string{"/applications?a=b#c", "https://cd.example.com",
		"https://example.com/cd/applications"} {
		if got := r.ReturnURL(target); got != target {
			t.Errorf("%s leads to %s", target, got)
		}
	}
	for _, target := range []string{
		"", "//other.example", `/\other.example`, "/\t/other.example", "/.//other.example", "/a/..//other.example",
		"javascript:alert(1)", "https://cd.example.com.other.example", "https://cd.example.com@other.example",
		"http://cd.example.com", "https://example.com/cdx", "https://example.com/cd/../x",
		"https://example.com/cd/%2e%2e/x",
	} {
		if got := r.ReturnURL(target); got != "/" {
			t.Errorf("%s leads to %s", target, got)
		}
	}
}
