// Package service is every operation that a user can do. Access rules, the bounds of projects and the audit log are
// enforced here, once, for the REST routes, the web pages and the command line alike:
//
//	service.As(user).Sync(ctx, api.SyncApp{...})
//
// Explain gives any error of an operation its code. Answers may share memory with the store: read them, never change
// them. A Service does nothing, and watches nothing of its own, until it is called.
package service

import (
	"cmp"
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/appset"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
)

// A Service serves one installation. It needs no controller in its process, and is safe for concurrent use.
type Service struct {
	Access *access.Control

	loader *appstate.Loader
	store  *store.Store
	feed   feed
	kin    kin
	// generator makes the Applications of sets. It never runs as a controller.
	generator func() *appset.Controller
}

// New returns a service. What it starts on demand ends with ctx at the latest.
func New(ctx context.Context, loader *appstate.Loader, control *access.Control) *Service {
	return &Service{
		Access: control, loader: loader, store: loader.Store,
		kin:       kin{ctx: ctx, loader: loader, broods: map[spot]*brood{}, surveys: map[spot]func() []schema.GroupKind{}},
		generator: sync.OnceValue(func() *appset.Controller { return appset.New(loader.Store, loader.Sources) }),
	}
}

// Installation returns the current settings, for what a front end needs to know of its own.
func (s *Service) Installation() *argo.Installation { return s.store.Installation() }

// A Caller is one user's use of the service, under the access rules of the moment at which As was called. Make one for
// each request. Streams follow later changes of the rules by themselves.
type Caller struct {
	*Service
	*access.Permissions
	User *access.User
}

// As returns the service as a user may use it.
func (s *Service) As(user *access.User) *Caller { return &Caller{s, s.Access.Permissions(user), user} }

// Name returns what logs, Events and operations call the user.
func (c *Caller) Name() string { return cmp.Or(c.User.Name, "anonymous") }
