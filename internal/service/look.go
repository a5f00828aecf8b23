package service

import (
	"context"
	"time"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
)

// A look is one request's own session of an Application. It shares the caches of renders and live objects with the
// controller, and none of its memory, so any replica can answer.
type look struct {
	*appstate.Scope
	service *Service
	session *appstate.Session
	// changed rings when one of the objects that have been read changes.
	changed bell

	// inputs are set once the sources have been read, and desired once they have been rendered.
	inputs  *appstate.Inputs
	desired *appstate.Desired
	fault   error // of the render
	// deployed is kept only for the values from Secrets that it knows.
	deployed *appstate.Desired

	broods   []*brood
	surveyed bool
}

// look opens an Application on which the caller may take one of the actions.
func (c *Caller) look(ctx context.Context, ref api.AppRef, actions ...string) (*look, error) {
	app, err := c.app(ctx, ref, actions...)
	if err != nil {
		return nil, err
	}
	return c.open(app)
}

func (s *Service) open(app *argo.Application) (*look, error) {
	l := &look{service: s, changed: newBell()}
	l.session = s.loader.Open(func(bool) { l.changed.ring() })
	if err := l.bind(app); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// bind moves the look on to a version of its Application.
func (l *look) bind(app *argo.Application) (err error) {
	l.inputs, l.desired, l.deployed, l.fault = nil, nil, nil, nil
	l.Scope, err = l.session.Bind(app)
	return coded(api.FailedPrecondition, "", err)
}

func (l *look) close() {
	l.service.kin.leave(l)
	l.session.Close()
}

// render reads sources as Scope.Resolve does, and renders them.
func (l *look) render(ctx context.Context, want argo.Deployed, notBefore time.Time, hard bool) error {
	l.learnDeployed(ctx)
	if l.inputs, l.fault = l.Resolve(ctx, want, notBefore); l.fault == nil {
		l.desired, l.fault = l.Render(ctx, l.inputs, hard)
	}
	return l.fault
}

// renderAt renders the revisions that a request chooses. If it chooses none, those are the last comparison's, so that
// the answer agrees with the status and needs no word with a repository.
func (l *look) renderAt(ctx context.Context, at api.Revisions, hard bool) error {
	want, _, err := wanted(l.App, at)
	if err != nil {
		return err
	}
	status, spec := &l.App.Status.Sync, appstate.Wanted(l.App)
	if at.Revision == "" && len(at.Revisions) == 0 && !hard && status.Status != argo.SyncUnknown &&
		status.ComparedTo != nil && argo.Equal(spec, status.ComparedTo.Wanted()) {
		want.Revision, want.Revisions = status.Revision, status.Revisions
		return l.render(ctx, want, time.Time{}, false)
	}
	return l.render(ctx, want, time.Now(), hard)
}
