package access

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/crypto/bcrypt"

	"github.com/plumbcd/plumb/internal/store"
)

const (
	failureLimit  = 5
	failureWindow = 5 * time.Minute
	// loginQueue is how many logins may wait. One is checked at a time, so that they cannot starve the controller.
	loginQueue = 64
	// decoyHash is checked where there is no password, so that the time taken does not tell which accounts exist.
	decoyHash = "$2a$10$N9qo8uLOickgx2ZMRZoMyeIjZAgcfl7p92ldGxad68LJZdL17lhWy"
	// revokedLimit keeps the revocations well within one Secret.
	revokedLimit = 5000
)

type logins struct {
	waiting, checking chan struct{}
	failures          map[string]failures // of accounts that exist, so it is bounded; guarded by checking
}

type failures struct {
	count int
	last  time.Time
}

func newLogins() logins {
	return logins{make(chan struct{}, loginQueue), make(chan struct{}, 1), map[string]failures{}}
}

// Login checks a password, and returns the token of a new session.
func (c *Control) Login(ctx context.Context, name, password string) (string, error) {
	ok, err := c.passwordMatches(ctx, name, password)
	s := c.settings.Load()
	switch account := s.accounts[name]; {
	case err != nil:
		return "", err
	case !ok:
		return "", refuse(ErrUnauthenticated, "Invalid username or password")
	case !account.Enabled:
		return "", refuse(ErrUnauthenticated, "Account %s is disabled", name)
	case !slices.Contains(account.Capabilities, Login):
		return "", refuse(ErrUnauthenticated, "Account %s does not have login capability", name)
	}
	slog.Info("logged in", "user", name)
	return s.newSession(name)
}

func (s *settings) newSession(name string) (string, error) {
	token, _, err := s.issue(name+":"+Login, uuid.NewString(), s.sessionDuration)
	return token, err
}

func (c *Control) passwordMatches(ctx context.Context, name, password string) (bool, error) {
	l := &c.logins
	select {
	case l.waiting <- struct{}{}:
		defer func() { <-l.waiting }()
	default:
		return false, refuse(ErrBusy, "too many logins at once; try again")
	}
	select {
	case l.checking <- struct{}{}:
		defer func() { <-l.checking }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	hash, failed := c.settings.Load().accounts[name].hash, l.failures[name]
	if time.Since(failed.last) > failureWindow {
		failed = failures{}
	}
	if hash == "" || password == "" || failed.count >= failureLimit {
		_ = bcrypt.CompareHashAndPassword([]byte(decoyHash), nil)
		return false, nil
	}
	matches := bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil
	if delete(l.failures, name); !matches {
		l.failures[name] = failures{failed.count + 1, time.Now()}
		slog.Warn("wrong password", "user", name, "failures", failed.count+1, "locked", failed.count+1 >= failureLimit)
	}
	return matches, nil
}

// Logout ends the session of a request on every replica, and takes its cookie away. An API token or a role's token
// is no session, and stays valid until it is deleted.
func (c *Control) Logout(w http.ResponseWriter, r *http.Request) error {
	_, err := c.logout(w, r)
	return err
}

func (c *Control) logout(w http.ResponseWriter, r *http.Request) (*User, error) {
	token, bearer := tokenOf(r)
	if err := c.SameSite(r); err != nil && !bearer {
		return nil, err
	}
	c.SetCookie(w, r, "")
	u, _ := c.Verify(r.Context(), token) // a token that is not valid needs no ending
	if u == nil || u.Kind != SSO && u.credential.capability != Login {
		return u, nil
	}
	slog.Info("logged out", "user", u.Name)
	return u, c.editSecret(context.WithoutCancel(r.Context()), store.RevokedSessions,
		func(list map[string]string) error {
			ended := span{u.credential.issuedAt.Unix(), u.Expires.Unix()}
			if u.Expires.IsZero() {
				ended.expires = 1 << 40
			}
			list[u.revocationKey()+"."+u.credential.digest] = ended.String()
			shorten(list, time.Now().Unix())
			return nil
		})
}

func (u *User) revocationKey() string { return digest(u.Issuer + " " + u.Subject) }

// revocations lists the sessions that have been ended early, as "subject.claims: issued expires". A key that is a
// subject alone stands for all its sessions up to that time.
type revocations map[string]string

func (list revocations) include(u *User) bool {
	if len(list) == 0 || u.Kind != SSO && u.credential.capability != Login {
		return false
	}
	key := u.revocationKey()
	return list[key+"."+u.credential.digest] != "" ||
		list[key] != "" && u.credential.issuedAt.Unix() <= readSpan(list[key]).issued
}

type span struct{ issued, expires int64 }

func (s span) String() string { return fmt.Sprint(s.issued, s.expires) }

func readSpan(text string) (s span) {
	_, _ = fmt.Sscan(text, &s.issued, &s.expires) // what cannot be read has expired
	return s
}

// shorten drops what has expired. If the list is still too long, the user who fills most of it gets one entry for
// all their sessions so far.
func shorten(list map[string]string, now int64) {
	maps.DeleteFunc(list, func(_, value string) bool { return readSpan(value).expires < now })
	if len(list) <= revokedLimit {
		return
	}
	counts, most := map[string]int{}, ""
	for key := range list {
		subject, _, _ := strings.Cut(key, ".")
		if counts[subject]++; counts[subject] > counts[most] {
			most = subject
		}
	}
	var all span
	for key, value := range list {
		if one := readSpan(value); strings.HasPrefix(key, most) {
			all = span{max(all.issued, one.issued), max(all.expires, one.expires)}
			delete(list, key)
		}
	}
	list[most] = all.String()
}
