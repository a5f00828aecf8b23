package cli

import (
	"encoding/base64"
	"errors"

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
	s.exits([]string{"0", "login", s.Getenv("SERVER"), "--plaintext", "--username=admin", "--password=" + s.Getenv("PASSWORD")})
}

// token makes a ServiceAccount in $DEST, and sets $TOKEN.
func (s *script) token(args []string) {
	s.Setenv("TOKEN", testenv.Shared(s.t).ServiceAccountConfig(s.t, s.Getenv("DEST"), args[0]).BearerToken)
}
