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
	"log/slog"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appset"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/event"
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

// stream runs an operation that may never end, for as long as the caller's token is valid and allowed returns nil.
func (c *Caller) stream(ctx context.Context, allowed func(*Caller) error, run func(context.Context) error) error {
	valid, cancel := c.Access.While(ctx, c.User, func(now *access.Permissions) error {
		if allowed == nil {
			return nil
		}
		return allowed(&Caller{c.Service, now, c.User})
	})
	defer cancel()
	err := run(valid)
	if ctx.Err() == nil && valid.Err() != nil {
		return context.Cause(valid)
	}
	return err
}

type admissionKey struct{}

// WhenAdmitted returns a context with which a stream calls admitted once it has passed its checks, so that a front end
// can answer before there is anything to send, and still refuse with a proper status.
func WhenAdmitted(ctx context.Context, admitted func()) context.Context {
	return context.WithValue(ctx, admissionKey{}, admitted)
}

func admitted(ctx context.Context) {
	if tell, ok := ctx.Value(admissionKey{}).(func()); ok {
		tell()
	}
}

// The reasons of Argo CD's Events.
const (
	resourceCreated   = "ResourceCreated"
	resourceUpdated   = "ResourceUpdated"
	resourceDeleted   = "ResourceDeleted"
	resourceActionRan = "ResourceActionRan"
	operationStarted  = "OperationStarted"
)

// audit logs a change with who made it.
func (c *Caller) audit(what, kind, name string) {
	slog.Info("changed by a user", "user", c.Name(), "change", what, "kind", kind, "name", name)
}

// audited is audit for a change that has been made unless err is set. It returns err.
func (c *Caller) audited(err error, what, kind, name string) error {
	if err == nil {
		c.audit(what, kind, name)
	}
	return err
}

// record is audit for a change that is also an Event, whose message says what was done.
func (c *Caller) record(ctx context.Context, e *api.Event) {
	c.audit(e.Message, e.Involved.Kind, e.Involved.Namespace+"/"+e.Involved.Name)
	e.Message, e.Meta.Annotations["user"] = c.Name()+" "+e.Message, c.Name()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readPatience)
	defer cancel()
	event.Write(ctx, c.store.Client, e)
}

func (c *Caller) auditApp(ctx context.Context, app *argo.Application, reason, what string) {
	c.record(ctx, event.AboutApp(app, component, "Normal", reason, what))
}
