package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/rollout"
)

// Terminate ends the running operation, or withdraws one that has not begun.
func (c *Caller) Terminate(ctx context.Context, ref api.AppRef) (api.Empty, error) {
	_, err := c.steer(ctx, ref, "sync", "terminated running operation", func(app *argo.Application) error {
		switch state := app.Status.OperationState; {
		case state != nil && !state.Phase.Done():
			app.Status.OperationState = new(*state)
			app.Status.OperationState.Phase = argo.Terminating
		case app.Operation != nil:
			app.Status.OperationState = &argo.OperationState{
				Operation: *app.Operation, Phase: argo.Terminating, StartedAt: argo.Now(),
			}
		default:
			return invalid("Unable to terminate operation. No operation is in progress")
		}
		return nil
	})
	return api.Empty{}, err
}

// Pause makes automated sync rest.
func (c *Caller) Pause(ctx context.Context, q api.Pause) (*argo.Application, error) {
	reason := "by " + c.Name()
	if q.Reason != "" {
		reason = q.Reason + " (" + reason + ")"
	}
	return c.steer(ctx, q.AppRef, "update", "paused automated sync", func(app *argo.Application) error {
		annotate(app, argo.PausedAnnotation, reason)
		switch delete(app.Meta.Annotations, argo.PausedUntilAnnotation); {
		case q.Until.IsZero():
		case q.Until.Before(time.Now()):
			return invalid("the pause would end in the past")
		default:
			annotate(app, argo.PausedUntilAnnotation, q.Until.UTC().Format(time.RFC3339))
		}
		return nil
	})
}

// Resume ends a pause.
func (c *Caller) Resume(ctx context.Context, ref api.AppRef) (*argo.Application, error) {
	return c.steer(ctx, ref, "update", "resumed automated sync", func(app *argo.Application) error {
		app.Meta.Annotations = without(app.Meta.Annotations, argo.PausedAnnotation, argo.PausedUntilAnnotation)
		return nil
	})
}

// ConfirmDeletion lets the prunes and deletions go ahead that wait for a confirmation.
func (c *Caller) ConfirmDeletion(ctx context.Context, ref api.AppRef) (*argo.Application, error) {
	return c.steer(ctx, ref, "update", "confirmed deletion", func(app *argo.Application) error {
		annotate(app, rollout.ConfirmAnnotation, argo.Now().Format(time.RFC3339))
		return nil
	})
}

func (c *Caller) steer(
	ctx context.Context, ref api.AppRef, action, what string, change func(*argo.Application) error,
) (*argo.Application, error) {
	app, err := c.app(ctx, ref, action)
	if err != nil {
		return nil, err
	}
	return c.changeAudited(ctx, app, resourceUpdated, what, change)
}

func (c *Caller) changeAudited(
	ctx context.Context, app *argo.Application, reason, what string, change func(*argo.Application) error,
) (*argo.Application, error) {
	written, err := c.changeApp(ctx, app, change)
	if c.auditApp(ctx, err, app, reason, what) != nil {
		return nil, err
	}
	return shown(written), nil
}

func isCascade(finalizer string) bool { return strings.HasPrefix(finalizer, argo.ResourcesFinalizer) }

// DeleteApp deletes an Application. Its finalizer tells the controller what becomes of its objects.
func (c *Caller) DeleteApp(ctx context.Context, q api.DeleteApp) (api.Empty, error) {
	app, err := c.app(ctx, q.AppRef, "delete")
	if err != nil {
		return api.Empty{}, err
	}
	cascade, finalizer := unlessFalse(q.Cascade), argo.ResourcesFinalizer
	switch policy := strings.ToLower(q.PropagationPolicy); {
	case policy == "":
	case !cascade:
		return api.Empty{}, invalid("cannot set propagation policy when cascading is disabled")
	case policy == "foreground" || policy == "background":
		finalizer += "/" + policy
	default:
		return api.Empty{}, invalid("invalid propagation policy: %s", q.PropagationPolicy)
	}
	_, err = c.changeApp(ctx, app, func(app *argo.Application) error {
		stays := !app.Meta.DeletionTimestamp.IsZero() || // no finalizer can be added now
			q.PropagationPolicy == "" && slices.ContainsFunc(app.Meta.Finalizers, isCascade)
		if !cascade || !stays {
			app.Meta.Finalizers = slices.DeleteFunc(app.Meta.Finalizers, isCascade)
		}
		if cascade && !stays {
			app.Meta.Finalizers = append(app.Meta.Finalizers, finalizer)
		}
		return nil
	})
	if err == nil {
		err = c.store.Client.Delete(ctx, argo.Applications, app.Meta.Namespace, app.Meta.Name,
			kube.DeleteOptions{UID: app.Meta.UID})
		if apierrors.IsNotFound(err) {
			err = nil // it has gone with its last finalizer
		}
	}
	if c.auditApp(ctx, err, app, resourceDeleted, "deleted application") != nil {
		return api.Empty{}, err
	}
	c.settle(ctx, func() bool {
		held := c.store.Apps.Get(app.Meta.Namespace, app.Meta.Name)
		return held == nil || held.Meta.UID != app.Meta.UID || !held.Meta.DeletionTimestamp.IsZero()
	})
	return api.Empty{}, nil
}

// changeApp is store.UpdateApp with a change that may refuse. It writes only while the Application is in the project
// for which the caller was checked.
func (s *Service) changeApp(
	ctx context.Context, app *argo.Application, change func(*argo.Application) error,
) (*argo.Application, error) {
	var refusal error
	written, err := s.store.UpdateApp(ctx, app, func(current *argo.Application) bool {
		if refusal = errDenied; current.Spec.ProjectName() == app.Spec.ProjectName() {
			refusal = change(current)
		}
		return refusal == nil
	})
	return written, cmp.Or(err, refusal)
}
