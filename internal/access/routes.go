package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
)

const (
	// A login under way lives in a signed cookie, named after its state so that several tabs can log in at once.
	flowCookie   = "plumb.login-"
	flowIssuer   = "plumb-login"
	flowLifetime = 10 * time.Minute
	returnLimit  = 2000
)

// Routes serves /auth/login?return_url=, /auth/callback, /auth/logout and /auth/token, once any root path has
// been stripped.
func (c *Control) Routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, serve := range map[string]func(http.ResponseWriter, *http.Request) (string, error){
		"GET /auth/login": c.beginLogin, "GET /auth/callback": c.finishLogin,
		"GET /auth/logout": c.browserLogout, "POST /auth/logout": c.browserLogout,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			if target, err := serve(w, r); err != nil {
				status, text := explain(r, err)
				http.Error(w, text, status)
			} else {
				http.Redirect(w, r, target, http.StatusSeeOther)
			}
		})
	}
	mux.HandleFunc("POST /auth/token", c.exchangeGrant)
	return mux
}

func explain(r *http.Request, err error) (status int, text string) {
	switch {
	case errors.Is(err, ErrInvalid):
		return http.StatusBadRequest, err.Error()
	case errors.Is(err, ErrDenied):
		return http.StatusForbidden, err.Error()
	case errors.Is(err, ErrUnauthenticated):
		return http.StatusUnauthorized, err.Error()
	}
	slog.Error("cannot log in or out", "path", r.URL.Path, "error", err)
	return http.StatusInternalServerError, "that failed; the server's log says why"
}

// A Grant is what a provider has given to the command line.
type Grant struct {
	IDToken     string `json:"idToken"`
	AccessToken string `json:"accessToken"`
}

// exchangeGrant answers a Grant with the token that a browser would have got as its cookie.
func (c *Control) exchangeGrant(w http.ResponseWriter, r *http.Request) {
	var (
		grant  Grant
		answer struct {
			Token   string `json:"token,omitempty"`
			Message string `json:"message,omitempty"`
		}
	)
	err := refuse(ErrInvalid, "want JSON with idToken and accessToken, and a server with single sign-on")
	if s := c.settings.Load(); s.provider != nil &&
		json.UnmarshalRead(http.MaxBytesReader(w, r.Body, 2*tokenLimit), &grant) == nil {
		answer.Token, err = c.admit(r.Context(), s, grant, "")
	}
	status := http.StatusOK
	if err != nil {
		status, answer.Message = explain(r, err)
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, answer)
}

// admit returns the token of a new session. A nonce, if there is one, must be that of the ID token.
func (c *Control) admit(ctx context.Context, s *settings, grant Grant, nonce string) (string, error) {
	token := grant.IDToken
	id, err := s.provider.verify(ctx, token)
	if err != nil {
		return "", err
	} else if nonce != "" && id.Nonce != nonce {
		return "", invalidSession("the token belongs to another login")
	}
	if s.provider.UserInfoGroups {
		if token, err = s.withUserInfo(ctx, id, grant); err != nil {
			return "", err
		}
	}
	user, err := c.Verify(ctx, token)
	if err != nil {
		return "", err
	}
	slog.Info("logged in", "user", user.Name)
	return token, nil
}

// urlFor returns the configured URL by which a request came, or else the first, or nil.
func (s *settings) urlFor(r *http.Request) *url.URL {
	for _, u := range s.urls {
		if strings.EqualFold(u.Host, r.Host) {
			return u
		}
	}
	if len(s.urls) == 0 {
		return nil
	}
	return s.urls[0]
}

// ReturnURL returns target if a login may lead there: to a path, or under url or additionalUrls. Otherwise it
// returns the front page.
func (c *Control) ReturnURL(target string) string {
	s := c.settings.Load()
	u, err := url.Parse(target)
	// Browsers read a backslash as a slash.
	if err != nil || len(target) > returnLimit || strings.Contains(u.Path, `\`) || strings.Contains(u.Path, "/.") {
		return s.basePath()
	}
	if strings.HasPrefix(target, s.basePath()) && !strings.HasPrefix(target, "//") {
		return target
	}
	for _, base := range s.urls {
		if u.Scheme == base.Scheme && u.Host == base.Host && u.User == nil &&
			strings.HasPrefix(u.Path+"/", base.Path+"/") {
			return target
		}
	}
	return s.basePath()
}

func (s *settings) oauth(r *http.Request) (*oauth2.Config, error) {
	p, base := s.provider, s.urlFor(r)
	if p == nil || base == nil {
		return nil, refuse(ErrInvalid, "single sign-on needs oidc.config and url in argocd-cm")
	}
	discovered, err := p.discover()
	if err != nil {
		return nil, err
	}
	return &oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: discovered.Endpoint(), Scopes: p.Scopes,
		RedirectURL: base.String() + "/auth/callback",
	}, nil
}

// ClaimsOption asks a provider for claims in the ID token.
func ClaimsOption(wanted map[string]jsontext.Value) []oauth2.AuthCodeOption {
	claims, err := json.Marshal(map[string]any{"id_token": wanted})
	if err != nil || len(wanted) == 0 {
		return nil
	}
	return []oauth2.AuthCodeOption{oauth2.SetAuthURLParam("claims", string(claims))}
}

func (c *Control) beginLogin(w http.ResponseWriter, r *http.Request) (string, error) {
	s := c.settings.Load()
	config, err := s.oauth(r)
	if err != nil {
		return "", err
	}
	state, nonce, verifier := rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	flow, err := s.sign(jwt.MapClaims{
		"iss": flowIssuer, "exp": time.Now().Add(flowLifetime).Unix(), "state": state, "nonce": nonce,
		"verifier": verifier, "return": c.ReturnURL(r.URL.Query().Get("return_url")),
	})
	if err != nil {
		return "", err
	}
	// Abandoned logins must not pile up until the headers are too long.
	kept := 0
	for _, cookie := range r.Cookies() {
		if strings.HasPrefix(cookie.Name, flowCookie) {
			if kept++; kept > 3 {
				s.setCookie(w, r, cookie.Name, "", -1)
			}
		}
	}
	s.setCookie(w, r, flowCookie+state, flow, int(flowLifetime.Seconds()))
	options := append(ClaimsOption(s.provider.Claims), oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier))
	if s.provider.DomainHint != "" {
		options = append(options, oauth2.SetAuthURLParam("domain_hint", s.provider.DomainHint))
	}
	return config.AuthCodeURL(state, options...), nil
}

func (c *Control) finishLogin(w http.ResponseWriter, r *http.Request) (string, error) {
	s, query := c.settings.Load(), r.URL.Query()
	config, err := s.oauth(r)
	if err != nil {
		return "", err
	}
	var flow jwt.MapClaims
	if cookie, err := r.Cookie(flowCookie + query.Get("state")); err == nil {
		flow, _ = s.unseal(cookie.Value, flowIssuer)
		s.setCookie(w, r, cookie.Name, "", -1)
	}
	if flow["state"] != query.Get("state") {
		return "", refuse(ErrInvalid, "this login was not begun in this browser, or took too long; log in again")
	} else if query.Has("error") {
		return "", refuse(ErrUnauthenticated, "the provider refused the login: %.300s",
			query.Get("error")+" "+query.Get("error_description"))
	}
	ctx := oidc.ClientContext(r.Context(), s.provider.client)
	granted, err := config.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(text(flow, "verifier")))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return "", refuse(ErrUnauthenticated, "the provider gave no token: %s",
			cmp.Or(refused.ErrorCode, refused.Response.Status))
	} else if err != nil {
		return "", err
	}
	token, _ := granted.Extra("id_token").(string)
	if token, err = c.admit(ctx, s, Grant{token, granted.AccessToken}, text(flow, "nonce")); err != nil {
		return "", err
	} else if len(token) > cookieChunk*chunkLimit {
		return "", invalidSession("the token is too long for cookies; have the provider send fewer groups")
	}
	c.SetCookie(w, r, token)
	return text(flow, "return"), nil
}

// withUserInfo returns a session that carries the groups of the provider's userinfo for as long as the ID token lasts.
func (s *settings) withUserInfo(ctx context.Context, id *oidc.IDToken, grant Grant) (string, error) {
	p := s.provider
	discovered, err := p.discover()
	if err != nil {
		return "", err
	}
	endpoint := discovered.UserInfoEndpoint()
	if p.UserInfoPath != "" {
		endpoint = strings.TrimSuffix(cmp.Or(p.UserInfoBaseURL, p.Issuer), "/") + "/" +
			strings.TrimPrefix(p.UserInfoPath, "/")
	}
	ctx, cancel := context.WithTimeout(oidc.ClientContext(ctx, p.client), providerLimit)
	defer cancel()
	info, err := (&oidc.ProviderConfig{UserInfoURL: endpoint}).NewProvider(ctx).
		UserInfo(ctx, oauth2.StaticTokenSource(&oauth2.Token{AccessToken: grant.AccessToken}))
	if err != nil {
		return "", fmt.Errorf("reading the provider's userinfo: %w", err)
	}
	claims := jwt.MapClaims{}
	if info.Subject != id.Subject || info.Claims(&claims) != nil {
		return "", invalidSession("the provider's userinfo is about another user")
	}
	return s.sign(jwt.MapClaims{
		"iss": sessionIssuer, "aud": p.Issuer + " " + p.ClientID, "iat": id.IssuedAt.Unix(), "exp": id.Expiry.Unix(),
		"id_token": grant.IDToken, "groups": claims["groups"],
	})
}

func (c *Control) browserLogout(w http.ResponseWriter, r *http.Request) (string, error) {
	// Links from Argo CD's time use GET. Another site's link must not end a session, so it counts as a write.
	write := r.Clone(r.Context())
	write.Method = http.MethodPost
	user, err := c.logout(w, write)
	s := c.settings.Load()
	if err != nil || user == nil || user.Kind != SSO || user.credential.provider.LogoutURL == "" || len(s.urls) == 0 {
		return s.basePath(), err
	}
	return strings.NewReplacer("{{token}}", user.credential.idToken, "{{logoutRedirectURL}}", s.urlFor(r).String()).
		Replace(user.credential.provider.LogoutURL), nil
}
