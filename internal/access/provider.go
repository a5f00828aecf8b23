package access

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/golang-jwt/jwt/v5"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/api"
)

const (
	// sessionIssuer signs a session whose groups came from the provider's userinfo, and so are not in its ID token.
	sessionIssuer = "plumb-sso"
	providerLimit = 15 * time.Second
	// discoveryPause keeps callers from queueing behind a provider that is down.
	discoveryPause = 5 * time.Second
)

type providerConfig struct {
	Name             string                    `json:"name"`
	Issuer           string                    `json:"issuer"`
	ClientID         string                    `json:"clientID"`
	ClientSecret     string                    `json:"clientSecret"`
	CLIClientID      string                    `json:"cliClientID"`
	Scopes           []string                  `json:"requestedScopes"`
	Claims           map[string]jsontext.Value `json:"requestedIDTokenClaims"`
	Audiences        []string                  `json:"allowedAudiences"`
	AudienceOptional bool                      `json:"skipAudienceCheckWhenTokenHasNoAudience"`
	PKCE             bool                      `json:"enablePKCEAuthentication"`
	UserInfoGroups   bool                      `json:"enableUserInfoGroups"`
	UserInfoBaseURL  string                    `json:"userInfoBaseURL"`
	UserInfoPath     string                    `json:"userInfoPath"`
	LogoutURL        string                    `json:"logoutURL"`
	RootCA           string                    `json:"rootCA"`
	DomainHint       string                    `json:"domainHint"`
	Others           map[string]jsontext.Value `json:",embed"`
}

// A provider is the OIDC provider. It is first asked when it is needed, so local accounts work while it is down.
type provider struct {
	providerConfig
	insecure bool
	client   *http.Client

	mu         sync.Mutex
	discovered *oidc.Provider
	failure    error
	failedAt   time.Time
}

// OIDC returns what a client needs to log in through the provider, or nil if there is none.
func (c *Control) OIDC() *api.OIDCConfig {
	p := c.settings.Load().provider
	if p == nil {
		return nil
	}
	return &api.OIDCConfig{
		Name: p.Name, Issuer: p.Issuer, ClientID: p.ClientID, CLIClientID: p.CLIClientID, Scopes: p.Scopes,
		Claims: p.Claims, PKCE: p.PKCE,
	}
}

// PasswordLogins reports whether any account can log in with a password.
func (c *Control) PasswordLogins() bool {
	for _, account := range c.settings.Load().accounts {
		if account.Enabled && slices.Contains(account.Capabilities, Login) {
			return true
		}
	}
	return false
}

func (s *settings) readProvider(old *provider) {
	if strings.TrimSpace(s.in.Setting("oidc.config")) == "" {
		if strings.TrimSpace(s.in.Setting("dex.config")) != "" {
			s.report("dex.config is not honoured, so single sign-on is off: name your own Dex in oidc.config")
		}
		return
	}
	p := &provider{insecure: s.in.Setting("oidc.tls.insecure.skip.verify") == "true"}
	if err := s.configure(p); err != nil {
		s.report("oidc.config: %v; single sign-on is off", err)
		return
	}
	for key := range p.Others {
		s.report("oidc.config: %s is not honoured", key)
	}
	if len(s.urls) == 0 {
		s.report("oidc.config needs url in argocd-cm for logins from a browser")
	}
	if s.provider = p; old != nil && old.insecure == p.insecure &&
		reflect.DeepEqual(old.providerConfig, p.providerConfig) {
		s.provider = old
	}
}

func (s *settings) configure(p *provider) error {
	// The parsers' own messages may quote the client's secret.
	data, err := yaml.YAMLToJSON([]byte(s.in.Setting("oidc.config")))
	if err != nil {
		return errors.New("it is not valid YAML")
	}
	err = json.Unmarshal(data, &p.providerConfig, json.MatchCaseInsensitiveNames(true))
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("%s has the wrong type", cmp.Or(strings.TrimPrefix(string(wrong.JSONPointer), "/"), "it"))
	} else if err != nil {
		return errors.New("a key is there twice")
	}
	values := []*string{&p.Name, &p.Issuer, &p.ClientID, &p.ClientSecret, &p.CLIClientID, &p.LogoutURL, &p.RootCA,
		&p.UserInfoBaseURL, &p.DomainHint}
	for i := range p.Audiences {
		values = append(values, &p.Audiences[i])
	}
	for _, value := range values {
		if resolved, ok := s.in.Resolve(*value); ok {
			*value = resolved
		} else {
			// As in Argo CD it is then taken as it stands: a secret may begin with a dollar sign.
			s.report("oidc.config: a value that begins with $ names no key of a Secret")
		}
	}
	if p.Issuer == "" || p.ClientID == "" {
		return errors.New("it needs issuer and clientID")
	}
	if len(p.Scopes) == 0 {
		p.Scopes = []string{oidc.ScopeOpenID, "profile", "email", "groups"}
	}
	if len(p.Audiences) == 0 {
		p.Audiences = []string{p.ClientID, cmp.Or(p.CLIClientID, p.ClientID)}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: p.insecure}
	if p.RootCA != "" {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(p.RootCA)) {
			return errors.New("rootCA holds no PEM certificate")
		}
	}
	p.client = &http.Client{Transport: transport, Timeout: providerLimit}
	return nil
}

// sameTrust reports whether p accepts the tokens that other accepts.
func (p *provider) sameTrust(other *provider) bool {
	return p.Issuer == other.Issuer && slices.Equal(p.Audiences, other.Audiences)
}

func (p *provider) discover() (*oidc.Provider, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.discovered == nil && time.Since(p.failedAt) > discoveryPause {
		p.discovered, p.failure = oidc.NewProvider(oidc.ClientContext(context.Background(), p.client), p.Issuer)
		if p.failure != nil {
			p.failedAt = time.Now()
			slog.Warn("cannot reach the OIDC provider", "issuer", p.Issuer, "error", p.failure)
			p.failure = invalidSession("the OIDC provider cannot be reached; the server's log says why")
		}
	}
	return p.discovered, p.failure
}

func (p *provider) verify(ctx context.Context, token string) (*oidc.IDToken, error) {
	discovered, err := p.discover()
	if err != nil {
		return nil, err
	}
	id, err := discovered.Verifier(&oidc.Config{SkipClientIDCheck: true}).Verify(ctx, token)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return nil, errExpired
	} else if err != nil || id.Subject == "" {
		return nil, errMalformed
	}
	if len(id.Audience) == 0 && p.AudienceOptional ||
		slices.ContainsFunc(id.Audience, func(audience string) bool { return slices.Contains(p.Audiences, audience) }) {
		return id, nil
	}
	return nil, invalidSession("the token is meant for another audience")
}

func (s *settings) providerUser(ctx context.Context, token string, claims jwt.MapClaims) (*User, error) {
	if s.provider == nil {
		return nil, errMalformed
	}
	if _, err := s.provider.verify(ctx, token); err != nil {
		return nil, err
	}
	return s.ssoUser(claims, &credential{provider: s.provider, idToken: token}), nil
}

// sessionUser reads a session that wraps an ID token, which was verified when the session began.
func (s *settings) sessionUser(token string, session jwt.MapClaims) (*User, error) {
	if _, err := s.unseal(token, sessionIssuer); err != nil {
		return nil, err
	}
	held, claims := &credential{key: s.key, provider: s.provider, idToken: text(session, "id_token")}, jwt.MapClaims{}
	if _, _, err := jwt.NewParser().ParseUnverified(held.idToken, claims); err != nil {
		return nil, errMalformed
	} else if s.provider == nil || session["aud"] != s.provider.Issuer+" "+s.provider.ClientID {
		return nil, errWithdrawn
	}
	claims["groups"] = session["groups"]
	return s.ssoUser(claims, held), nil
}

func (s *settings) ssoUser(claims jwt.MapClaims, held *credential) *User {
	federated, _ := claims["federated_claims"].(map[string]any) // Dex names the upstream user here
	subject := cmp.Or(text(federated, "user_id"), text(claims, "sub"))
	u := &User{
		Kind: SSO, Subject: subject, Name: cmp.Or(text(claims, "email"), subject), Issuer: text(claims, "iss"),
		credential: held,
	}
	for _, scope := range s.policy.scopes {
		values, isList := claims[scope].([]any)
		if !isList {
			values = []any{claims[scope]}
		}
		for _, value := range values {
			if group, ok := value.(string); ok {
				u.Groups = append(u.Groups, group)
			}
		}
	}
	return u
}
