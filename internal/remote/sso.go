package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
)

// Claims is what a token says of itself. It has not been verified: that is the server's business.
type Claims struct {
	jwt.RegisteredClaims
	Email string `json:"email"`
}

// ClaimsOf returns empty claims for what is no token.
func ClaimsOf(token string) (claims Claims) {
	_, _, _ = jwt.NewParser().ParseUnverified(token, &claims)
	return claims
}

// Expired reports whether the token has ended, or is about to.
func (c Claims) Expired() bool {
	return c.ExpiresAt != nil && time.Until(c.ExpiresAt.Time) < 10*time.Second
}

// provider returns how to log in with the server's OIDC provider, and a context for the requests to it.
func (c *Client) provider(ctx context.Context) (context.Context, *oauth2.Config, *api.OIDCConfig, error) {
	var settings api.Settings
	if err := c.Do(ctx, Request{Method: http.MethodGet, Path: "settings"}, &settings); err != nil {
		return nil, nil, nil, err
	} else if settings.OIDC == nil {
		return nil, nil, nil, errors.New("the server has no single sign-on: argocd-cm lacks a usable oidc.config")
	}
	ctx = oidc.ClientContext(ctx, &http.Client{Transport: c.transport, Timeout: time.Minute})
	provider, err := oidc.NewProvider(ctx, settings.OIDC.Issuer)
	if err != nil {
		return nil, nil, nil, fmt.Errorf("asking the OIDC provider: %w", err)
	}
	config := &oauth2.Config{
		ClientID: cmp.Or(settings.OIDC.CLIClientID, settings.OIDC.ClientID), Endpoint: provider.Endpoint(),
		Scopes: slices.Clone(settings.OIDC.Scopes),
	}
	var offers struct {
		Scopes []string `json:"scopes_supported"`
	}
	if provider.Claims(&offers) == nil && slices.Contains(offers.Scopes, oidc.ScopeOfflineAccess) &&
		!slices.Contains(config.Scopes, oidc.ScopeOfflineAccess) {
		config.Scopes = append(config.Scopes, oidc.ScopeOfflineAccess)
	}
	return ctx, config, settings.OIDC, nil
}

// SingleSignOn logs in through a browser, which visit must lead to a URL. The provider sends the browser back to
// callback, a scheme, host and port that lead to the listener.
func (c *Client) SingleSignOn(
	ctx context.Context, listener net.Listener, callback string, visit func(url string),
) (User, error) {
	ctx, config, public, err := c.provider(ctx)
	if err != nil {
		return User{}, err
	}
	config.RedirectURL = callback + "/auth/callback"
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	returned := make(chan *http.Request, 1)
	server := &http.Server{ReadHeaderTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/auth/callback" || r.FormValue("state") != state {
				http.Error(w, "This is not the login that the command is waiting for.", http.StatusBadRequest)
				return
			}
			const page = "You can close this page and go back to the terminal.\n"
			w.Header().Set("Content-Length", fmt.Sprint(len(page)))
			fmt.Fprint(w, page)
			_ = http.NewResponseController(w).Flush()
			select {
			case returned <- r:
			default:
			}
		})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	visit(config.AuthCodeURL(state, append(access.ClaimsOption(public.Claims), oauth2.S256ChallengeOption(verifier))...))
	select {
	case <-ctx.Done():
		return User{}, ctx.Err()
	case r := <-returned:
		if r.Form.Has("error") {
			return User{}, fmt.Errorf("the provider refused the login: %s %s", r.Form.Get("error"),
				r.Form.Get("error_description"))
		}
		granted, err := config.Exchange(ctx, r.Form.Get("code"), oauth2.VerifierOption(verifier))
		return c.session(ctx, granted, err)
	}
}

// Refresh returns new tokens for the refresh token of a single sign-on.
func (c *Client) Refresh(ctx context.Context, refreshToken string) (User, error) {
	ctx, config, _, err := c.provider(ctx)
	if err != nil {
		return User{}, err
	}
	granted, err := config.TokenSource(ctx, &oauth2.Token{RefreshToken: refreshToken}).Token()
	return c.session(ctx, granted, err)
}

// session has the server check what the provider has granted, and add the groups of its userinfo if it uses them.
func (c *Client) session(ctx context.Context, granted *oauth2.Token, err error) (User, error) {
	if err != nil {
		return User{}, fmt.Errorf("the provider gave no token: %w", err)
	}
	grant := access.Grant{AccessToken: granted.AccessToken}
	grant.IDToken, _ = granted.Extra("id_token").(string)
	var answer api.Token
	err = c.Do(ctx, Request{Method: http.MethodPost, Path: "/auth/token", Body: grant}, &answer)
	return User{Token: answer.Token, RefreshToken: granted.RefreshToken}, err
}
