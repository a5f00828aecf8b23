package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	oauthjwt "golang.org/x/oauth2/jwt"
)

// azureDevOps is the scope of Azure DevOps in Microsoft Entra, the same for every tenant.
const azureDevOps = "499b84ac-1321-427f-aa17-267ca6975798/.default"

// tokens holds the short-lived tokens that logins are traded for. Repositories with the same login share one.
type tokens struct {
	mu      sync.Mutex
	current map[tokenKey]*oauth2.Token
	issuing memo[tokenKey, *oauth2.Token]
}

type tokenKey struct {
	login
	owner string // selects a GitHub App's installation, if the Secret names none
}

// owner returns the account that a repository on GitHub belongs to.
func owner(repository *url.URL) string { return path.Dir(path.Clean(repository.Path)) }

// secretFor returns what to present to the server: a name and a password, or a bearer token.
func (r *remote) secretFor(ctx context.Context) (username, password, bearer string, err error) {
	switch key := (tokenKey{login: r.login}); {
	case r.password != "" || r.bearerToken != "":
		return r.username, r.password, r.bearerToken, nil
	case r.appKey != "":
		if r.installationID == "" {
			key.owner = owner(r.url)
		}
		password, err = r.token(ctx, key, "the GitHub App", r.gitHubToken)
		return "x-access-token", password, "", err
	case r.googleKey != "":
		password, err = r.token(ctx, key, "the Google service account", r.googleToken)
		return "oauth2accesstoken", password, "", err
	case r.azureSecret != "":
		bearer, err = r.token(ctx, key, "the Azure service principal", r.azureToken)
		return "", "", bearer, err
	}
	return r.username, "", "", nil
}

func (r *remote) token(
	ctx context.Context, key tokenKey, whose string, issue func(context.Context) (*oauth2.Token, error),
) (string, error) {
	t := &r.store.tokens
	t.mu.Lock()
	token := t.current[key]
	t.mu.Unlock()
	if token != nil && time.Until(token.Expiry) > downloadTime {
		return token.AccessToken, nil
	}
	token, err := t.issuing.latest(ctx, key, time.Now(), func(previous *oauth2.Token) (*oauth2.Token, error) {
		if previous != token && previous.Valid() {
			return previous, nil // issued while this caller waited
		}
		ctx, cancel := context.WithTimeout(r.store.ctx, lookupTime)
		defer cancel()
		return issue(context.WithValue(ctx, oauth2.HTTPClient, r.client()))
	})
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		err = statusError(refusal.Response.StatusCode)
	}
	if errors.Is(err, ErrNotFound) {
		err = fail(ErrDenied, "%v", err)
	}
	if err != nil {
		return "", about("cannot get a token for "+whose, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, old := range t.current {
		if time.Now().After(old.Expiry) {
			delete(t.current, key)
		}
	}
	t.current[key] = token
	return token.AccessToken, nil
}

// of returns the tokens in use for a login.
func (t *tokens) of(l login) (found []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, token := range t.current {
		if key.login == l {
			found = append(found, token.AccessToken)
		}
	}
	return found
}

// revoke makes the next request ask for new tokens.
func (t *tokens) revoke(l login) {
	t.issuing.forget(func(key tokenKey, _ time.Time) bool { return key.login == l })
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.current {
		if key.login == l {
			delete(t.current, key)
		}
	}
}

// GitHubAppProof returns the JWT with which a GitHub App asks for the token of an installation.
func GitHubAppProof(appID, privateKey string) (string, error) {
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(privateKey))
	if err != nil {
		return "", errors.New("not an RSA key in PEM")
	}
	// GitHub accepts ten minutes at most, and advises a minute's allowance for clocks.
	return jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    strings.TrimSpace(appID),
		IssuedAt:  jwt.NewNumericDate(time.Now().Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(time.Now().Add(5 * time.Minute)),
	}).SignedString(key)
}

func (r *remote) gitHubToken(ctx context.Context) (*oauth2.Token, error) {
	proof, err := GitHubAppProof(r.appID, r.appKey)
	if err != nil {
		return nil, fmt.Errorf("githubAppPrivateKey: %w", err)
	}
	var answer struct {
		ID      int64     `json:"id"`
		Token   string    `json:"token"`
		Expires time.Time `json:"expires_at"`
	}
	call := func(method, endpoint string) error {
		base := strings.TrimRight(cmp.Or(r.api, "https://api.github.com"), "/")
		req, err := http.NewRequestWithContext(ctx, method, base+endpoint, nil)
		if err != nil {
			return err
		}
		req.Header.Set("Authorization", "Bearer "+proof)
		req.Header.Set("Accept", "application/vnd.github+json")
		return r.decode(req, &answer)
	}
	installation := url.PathEscape(r.installationID)
	if installation == "" {
		name := strings.TrimSuffix(strings.TrimRight(r.url.EscapedPath(), "/"), ".git")
		if err := call(http.MethodGet, "/repos"+name+"/installation"); err != nil {
			return nil, err
		}
		installation = fmt.Sprint(answer.ID)
	}
	err = call(http.MethodPost, "/app/installations/"+installation+"/access_tokens")
	return &oauth2.Token{AccessToken: answer.Token, Expiry: answer.Expires}, err
}

// decode sends a request, and reads its answer as JSON.
func (r *remote) decode(req *http.Request, into any) error {
	resp, err := r.do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return json.UnmarshalRead(capped(resp.Body, 8<<20, "the server's answer"), into)
}

func (r *remote) googleToken(ctx context.Context) (*oauth2.Token, error) {
	var account struct {
		Email    string `json:"client_email"`
		Key      string `json:"private_key"`
		KeyID    string `json:"private_key_id"`
		TokenURL string `json:"token_uri"`
	}
	if json.Unmarshal([]byte(r.googleKey), &account) != nil || account.Key == "" {
		return nil, errors.New("gcpServiceAccountKey is not a service account's key in JSON")
	}
	return (&oauthjwt.Config{
		Email: account.Email, PrivateKey: []byte(account.Key), PrivateKeyID: account.KeyID,
		TokenURL: cmp.Or(account.TokenURL, "https://oauth2.googleapis.com/token"),
		Scopes:   []string{"https://www.googleapis.com/auth/cloud-platform"},
	}).TokenSource(ctx).Token()
}

func (r *remote) azureToken(ctx context.Context) (*oauth2.Token, error) {
	authority := strings.TrimRight(cmp.Or(r.azureEndpoint, "https://login.microsoftonline.com"), "/")
	return (&clientcredentials.Config{
		ClientID: r.azureClient, ClientSecret: r.azureSecret, Scopes: []string{azureDevOps},
		TokenURL:  authority + "/" + url.PathEscape(r.azureTenant) + "/oauth2/v2.0/token",
		AuthStyle: oauth2.AuthStyleInParams,
	}).Token(ctx)
}
