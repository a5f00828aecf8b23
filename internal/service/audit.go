package service

import (
	"context"
	"errors"
	"log/slog"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/event"
)

// The reasons of Argo CD's Events.
const (
	resourceCreated   = "ResourceCreated"
	resourceUpdated   = "ResourceUpdated"
	resourceDeleted   = "ResourceDeleted"
	resourceActionRan = "ResourceActionRan"
	operationStarted  = "OperationStarted"
)

// audit logs a change with who made it, and returns the error of its writes. Unless that is a refusal, which comes
// before the first write, a failure is logged too: an earlier write may stand, or only the answer may have been lost.
func (c *Caller) audit(err error, what, kind, name string) error {
	log := slog.With("user", c.Name(), "change", what, "kind", kind, "name", name)
	if err == nil {
		log.Info("changed by a user")
	} else if !isRefusal(err) {
		// The error's own words may repeat a Secret's value.
		log.Warn("a change by a user has failed", "status", codeOf(err).HTTPStatus())
	}
	return err
}

func isRefusal(err error) bool {
	_, own := errors.AsType[*api.Error](err)
	return own || errors.Is(err, access.ErrDenied) || errors.Is(err, access.ErrInvalid) ||
		errors.Is(err, access.ErrNotFound) || errors.Is(err, access.ErrBusy)
}

// record is audit for a change whose success is also an Event. Its message says what was done.
func (c *Caller) record(ctx context.Context, err error, e *api.Event) error {
	if c.audit(err, e.Message, e.Involved.Kind, e.Involved.Namespace+"/"+e.Involved.Name) != nil {
		return err
	}
	e.Message, e.Meta.Annotations["user"] = c.Name()+" "+e.Message, c.Name()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readPatience)
	defer cancel()
	event.Write(ctx, c.store.Client, e)
	return nil
}

func (c *Caller) auditApp(ctx context.Context, err error, app *argo.Application, reason, what string) error {
	return c.record(ctx, err, event.AboutApp(app, component, "Normal", reason, what))
}

func (c *Caller) auditProject(ctx context.Context, err error, p *argo.Project, reason, what string) error {
	return c.record(ctx, err, event.About(argo.Projects, &p.Meta, component, "Normal", reason, what))
}

func (c *Caller) auditSet(ctx context.Context, err error, set *argo.ApplicationSet, reason, what string) error {
	return c.record(ctx, err, event.About(argo.ApplicationSets, &set.Meta, component, "Normal", reason, what))
}
