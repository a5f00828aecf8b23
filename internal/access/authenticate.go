package access

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	// localIssuer signs the tokens of accounts and project roles. Argo CD accepts them too.
	localIssuer = "argocd"
	// tokenLimit is far above a token with a thousand groups.
	tokenLimit = 128 << 10
	// clockSkew is how far the replica that issued a token may be ahead.
	clockSkew = time.Minute
)

var (
	errNoToken   = refuse(ErrUnauthenticated, "no session information")
	errMalformed = invalidSession("the token is malformed, or was not issued for this server")
	errExpired   = invalidSession("token has expired")
	errWithdrawn = invalidSession("the token has been withdrawn")
)

func invalidSession(why string) error { return refuse(ErrUnauthenticated, "invalid session: %s", why) }

// A credential is what a verified token says beyond its User.
type credential struct {
	id         string
	digest     string // of the claims, which unlike the token have one spelling
	issuedAt   time.Time
	capability string    // of a local account
	key        []byte    // that signed it, unless the provider did
	provider   *provider // that vouched for it
	idToken    string
}

// Authenticate returns the sender of a request, from its bearer token or its cookie. Without a valid token that is
// the anonymous user, if there is one. A write that a browser sends on behalf of another site is ErrDenied.
func (c *Control) Authenticate(r *http.Request) (*User, error) {
	s := c.settings.Load()
	token, bearer := tokenOf(r)
	user, err := c.Verify(r.Context(), token)
	if err != nil || !bearer {
		if err := c.SameSite(r); err != nil {
			return nil, err
		}
	}
	switch {
	case s.open:
		return &User{Kind: Trusted}, nil
	case err != nil && s.anonymous:
		return &User{Kind: Anonymous}, nil
	}
	return user, err
}

// SameSite refuses a write or a WebSocket that a browser sends on behalf of another site. Authenticate calls it; a
// login form must too.
func (c *Control) SameSite(r *http.Request) error {
	if r.Header.Get("Upgrade") != "" {
		r = &http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}
	}
	if c.settings.Load().origins.Check(r) != nil {
		return refuse(ErrDenied, "permission denied: the request comes from another site")
	}
	return nil
}

// Verify returns the owner of a token.
func (c *Control) Verify(ctx context.Context, token string) (*User, error) {
	if token == "" {
		return nil, errNoToken
	} else if len(token) > tokenLimit {
		return nil, errMalformed
	}
	s, claims := c.settings.Load(), jwt.MapClaims{}
	_, _, err := jwt.NewParser().ParseUnverified(token, claims)
	if err != nil {
		return nil, errMalformed
	}
	var user *User
	switch claims["iss"] {
	case localIssuer:
		user, err = s.localUser(token, claims)
	case sessionIssuer:
		user, err = s.sessionUser(token, claims)
	default:
		user, err = s.providerUser(ctx, token, claims)
	}
	if err != nil {
		return nil, err
	}
	// A session that wraps an ID token ends with it.
	_, rest, _ := strings.Cut(cmp.Or(user.credential.idToken, token), ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, _ := base64.RawURLEncoding.DecodeString(encoded) // the parser has read it
	user.credential.digest = digest(string(payload))
	if issued, _ := claims.GetIssuedAt(); issued != nil {
		user.credential.issuedAt = issued.Time
	}
	if expires, _ := claims.GetExpirationTime(); expires != nil {
		user.Expires = expires.Time
	}
	if err := c.stillValid(user); err != nil {
		return nil, err
	}
	return user, nil
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}

func text(claims jwt.MapClaims, name string) string {
	value, _ := claims[name].(string)
	return value
}

func (s *settings) sign(claims jwt.MapClaims) (string, error) {
	if len(s.key) == 0 {
		return "", errors.New("argocd-secret has no " + signingKey)
	}
	return jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(s.key)
}

// unseal checks the signature and the times of a token that this server has signed.
func (s *settings) unseal(token, issuer string) (jwt.MapClaims, error) {
	claims := jwt.MapClaims{}
	_, err := jwt.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return s.key, nil },
		jwt.WithValidMethods([]string{"HS256", "HS384", "HS512"}), jwt.WithIssuer(issuer), jwt.WithLeeway(clockSkew))
	switch {
	case errors.Is(err, jwt.ErrTokenExpired):
		return nil, errExpired
	case err != nil || len(s.key) == 0: // anybody can sign with an empty key
		return nil, errMalformed
	}
	return claims, nil
}

// issue returns a token of an account or a role, and its record.
func (s *settings) issue(subject, id string, lifetime time.Duration) (string, Token, error) {
	record := Token{ID: id, IssuedAt: time.Now().Unix()}
	claims := jwt.MapClaims{"iss": localIssuer, "sub": subject, "jti": id, "iat": record.IssuedAt,
		"nbf": record.IssuedAt}
	if lifetime > 0 {
		record.ExpiresAt = record.IssuedAt + int64(lifetime/time.Second)
		claims["exp"] = record.ExpiresAt
	}
	token, err := s.sign(claims)
	return token, record, err
}

func (s *settings) localUser(token string, claims jwt.MapClaims) (*User, error) {
	if _, err := s.unseal(token, localIssuer); err != nil {
		return nil, err
	} else if issued, _ := claims.GetIssuedAt(); issued == nil {
		return nil, errMalformed
	}
	u := &User{Kind: ProjectRole, Subject: text(claims, "sub"), Issuer: localIssuer}
	u.credential = &credential{id: text(claims, "jti"), key: s.key}
	if _, _, ok := splitRoleSubject(u.Subject); !ok {
		name, capability, _ := strings.Cut(u.Subject, ":")
		u.Kind, u.Subject, u.credential.capability = Local, name, cmp.Or(capability, APIKey)
	}
	u.Name = u.Subject
	return u, nil
}

// stillValid checks all that can change after a token has been verified.
func (c *Control) stillValid(u *User) error {
	s, held := c.settings.Load(), u.credential
	switch {
	case held == nil && (s.open || u.Kind == Anonymous && s.anonymous || u.Kind != Anonymous && u.LoggedIn()):
		return nil
	case held == nil:
		return errNoToken
	case !u.Expires.IsZero() && !time.Now().Before(u.Expires):
		return errExpired
	case held.key != nil && !hmac.Equal(held.key, s.key), c.revoked.Load().include(u):
		return errWithdrawn
	case u.Kind == SSO && (s.provider == nil || !s.provider.sameTrust(held.provider)):
		return errWithdrawn
	case u.Kind == ProjectRole:
		project, role, _ := splitRoleSubject(u.Subject)
		if !slices.ContainsFunc(RoleTokens(c.store.Project(project), role), held.isRecordedBy) {
			return errWithdrawn
		}
	case u.Kind == Local:
		return s.accounts[u.Subject].admits(held)
	}
	return nil
}

// isRecordedBy compares the time too, so that a deleted token does not come back when its id is used again.
func (held *credential) isRecordedBy(record Token) bool {
	if record.ID == "" || held.id == "" {
		return record.IssuedAt == held.issuedAt.Unix()
	}
	// Argo CD reads the clock once for the record and once for the token.
	return record.ID == held.id && record.IssuedAt <= held.issuedAt.Unix()
}
