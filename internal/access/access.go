// Package access says who is calling and what they may do. It reads Argo CD's accounts, tokens, OIDC settings and
// RBAC policy as they are, and keeps all its state in Kubernetes.
package access

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
)

// The kinds of error, for errors.Is. The text of an error of one of these kinds is fit for the caller's eyes.
var (
	ErrUnauthenticated = errors.New("not logged in")
	ErrDenied          = errors.New("permission denied")
	ErrInvalid         = errors.New("invalid request")
	ErrNotFound        = errors.New("not found")
	ErrBusy            = errors.New("too many requests")
)

type refusal struct {
	kind error
	text string
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.kind }

func refuse(kind error, format string, args ...any) error {
	return refusal{kind, fmt.Sprintf(format, args...)}
}

// A Kind says how a user was recognised.
type Kind int

// The kinds of user.
const (
	Anonymous   Kind = iota // has policy.default alone
	Local                   // an account of argocd-cm, or admin
	ProjectRole             // a token of a project's role
	SSO                     // vouched for by the OIDC provider
	Trusted                 // may do anything: see Core
)

// A User is the sender of a request.
type User struct {
	Kind    Kind
	Subject string // what policies call the user
	Name    string // what logs and pages call the user; empty if anonymous
	Issuer  string
	Groups  []string
	Expires time.Time // zero if never

	credential  *credential
	permissions atomic.Pointer[Permissions]
}

// Core returns the holder of a kubeconfig, whom only Kubernetes' own rules limit.
func Core(name string) *User { return &User{Kind: Trusted, Subject: name, Name: name} }

// LoggedIn reports whether the user has a name.
func (u *User) LoggedIn() bool { return u.Name != "" }

// A Control guards one installation. It is safe for concurrent use.
type Control struct {
	store    *store.Store
	settings atomic.Pointer[settings]
	logins   logins
	revoked  atomic.Pointer[revocations]

	mu      sync.Mutex
	changed chan struct{} // closed and replaced when a setting, a project or the revocations change
}

// New returns a Control that follows the store. It writes nothing: see Initialize.
func New(s *store.Store) *Control {
	c := &Control{store: s, logins: newLogins(), changed: make(chan struct{})}
	s.OnInstallation(func(in *argo.Installation) {
		old := c.settings.Load()
		current := readSettings(in, old)
		for _, problem := range current.problems {
			if old == nil || !slices.Contains(old.problems, problem) {
				slog.Warn("access: " + problem)
			}
		}
		c.settings.Store(current)
		c.announce()
	})
	c.revoked.Store(&revocations{})
	s.OnRevokedSessions(func(list map[string]string) {
		c.revoked.Store(new(revocations(list)))
		c.announce()
	})
	s.Projects.Subscribe(func(old, _ *argo.Project) {
		if old != nil {
			c.settings.Load().policy.projects.Delete(old.Meta.Name)
		}
		c.announce()
	})
	return c
}

// Problems lists the access settings that are faulty or not honoured, and what follows from each.
func (c *Control) Problems() []string {
	s := c.settings.Load()
	problems := slices.Clone(s.problems)
	for _, project := range c.store.Projects.All() {
		problems = append(problems, s.policy.project(project).problems...)
	}
	slices.Sort(problems)
	return problems
}

// Changed returns a channel that is closed at the next change of the settings or of a project.
func (c *Control) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

func (c *Control) announce() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.changed)
	c.changed = make(chan struct{})
}

// While returns a context for a long stream. It ends when the user's token expires or is withdrawn, and context.Cause
// says which.
func (c *Control) While(ctx context.Context, u *User) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		var expired <-chan time.Time
		if !u.Expires.IsZero() {
			expired = time.After(time.Until(u.Expires))
		}
		for {
			changed := c.Changed()
			if err := c.stillValid(u); err != nil {
				cancel(err)
			}
			select {
			case <-changed:
			case <-expired:
				cancel(errExpired)
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
