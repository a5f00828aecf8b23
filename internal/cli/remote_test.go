package cli

import (
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"os"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/plumbcd/plumb/internal/testenv"
)

// admin logs in to $SERVER with the first password, which it keeps as $PASSWORD.
func (s *script) admin([]string) {
	testenv.Eventually(s.t, func() error {
		secret := testenv.Shared(s.t).Get(s.t, "v1", "Secret", s.Getenv("NS"), "argocd-initial-admin-secret")
		password, _ := base64.StdEncoding.DecodeString(secret.String("data", "password"))
		if s.Setenv("PASSWORD", string(password)); len(password) == 0 {
			return errors.New("admin has no password yet")
		}
		return nil
	})
	s.exits([]string{"0", "login", s.Getenv("SERVER"), "--plaintext", "--username=admin",
		"--password=" + s.Getenv("PASSWORD")})
}

// token makes a ServiceAccount in $DEST, and sets $TOKEN.
func (s *script) token(args []string) {
	s.Setenv("TOKEN", testenv.Shared(s.t).ServiceAccountConfig(s.t, s.Getenv("DEST"), args[0]).BearerToken)
}

func (s *script) provider([]string) {
	provider, err := mockoidc.NewServer(nil)
	s.Check(err)
	provider.ClientID = "cli"
	// The library knows only clients that have a secret.
	s.Check(provider.AddMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("code_verifier")+r.FormValue("refresh_token") != "" {
				r.Form.Set("client_secret", provider.ClientSecret)
			}
			next.ServeHTTP(w, r)
		})
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.Check(err)
	s.Check(provider.Start(listener, nil))
	s.Defer(func() { _ = provider.Shutdown() })
	s.Setenv("ISSUER", provider.Issuer())
}

// browse is a browser that follows the URL in its argument.
func browse() {
	if response, err := http.Get(os.Args[1]); err == nil {
		_ = response.Body.Close()
	}
}
