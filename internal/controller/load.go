package controller

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/source"
)

// sourceGrace is how long an unreachable repository leaves the last comparison standing, under a warning.
const sourceGrace = 3 * time.Minute

// resolve binds the Application and reads its sources. It returns no inputs where the last render still holds, and
// reports whether all that has changed is a revision, which can wait.
func (p *pass) resolve(ctx context.Context) (inputs *appstate.Inputs, onlyRevision bool) {
	var err error
	if p.scope, err = p.session.Bind(p.app); err != nil {
		p.desired, p.fault = nil, appstate.SpecError{Err: err}
		return nil, false
	}
	_, readsCluster := p.app.Meta.Annotations[argo.ValuesFromAnnotation]
	steady := p.desired != nil && p.failingSince.IsZero() && !p.work.reload && !p.refreshing && p.stored != nil &&
		bytes.Equal(p.stored.Stored.Spec, p.app.Stored.Spec) && maps.Equal(p.stored.Meta.Annotations, p.app.Meta.Annotations)
	if steady && p.work.notBefore.IsZero() && !p.behind.Load() && !readsCluster && p.scope.Current(ctx, p.desired) {
		return nil, false
	}
	if p.refresh == "hard" {
		p.scope.ForgetSources()
	}
	if inputs, p.fault = p.scope.Resolve(ctx, appstate.Wanted(p.app), p.work.notBefore); p.fault != nil {
		return nil, false
	}
	return inputs, steady && !p.work.live && p.app == p.stored && p.app.Status.Sync.Status == argo.Synced &&
		p.app.Operation == nil && p.troubledSince.IsZero() &&
		!slices.Equal(inputs.AllRevisions(), p.desired.AllRevisions()) && p.scope.Unchanged(inputs, p.desired)
}

// render brings desired up to date, or says in a condition why it cannot.
func (p *pass) render(ctx context.Context, inputs *appstate.Inputs) {
	if inputs != nil {
		began := time.Now()
		p.desired, p.fault = p.renderInputs(ctx, inputs, p.refresh == "hard")
		p.desiredSpec = p.app.Stored.Spec
		p.rest = min(renderRest*time.Since(began), longestRest)
		p.status.Sync.Revision, p.status.Sync.Revisions = inputs.Revision, inputs.Revisions
	}
	if p.fault == nil {
		p.failingSince = time.Time{}
		return
	}
	if p.failingSince.IsZero() {
		p.failingSince = time.Now()
	}
	_, refused := errors.AsType[appstate.SpecError](p.fault)
	p.failed = p.failed || !refused
	switch {
	case refused:
		p.desired = nil
		p.conditions.Add(argo.InvalidSpecError, p.fault)
	case p.keepLastRender(ctx):
		p.conditions.Addf(argo.ComparisonWarning, "compared with the last revision that could be read: %w", p.fault)
		p.c.metrics.failed(stageSource)
	default:
		p.desired = nil
		p.conditions.Add(argo.ComparisonError, p.fault)
		if inputs == nil {
			p.c.metrics.failed(stageSource)
		} else {
			p.c.metrics.failed(stageRender)
		}
	}
}

// keepLastRender reports whether desired still stands while its sources cannot be reached.
func (p *pass) keepLastRender(ctx context.Context) bool {
	if p.desired == nil || p.refreshing || !errors.Is(p.fault, source.ErrUnavailable) ||
		time.Since(p.failingSince) >= sourceGrace || !bytes.Equal(p.desiredSpec, p.app.Stored.Spec) {
		return false
	}
	var err error
	p.desired, err = p.scope.PlaceAgain(ctx, p.desired)
	return err == nil
}

// renderInputs refuses to read as a plain folder a source that a plugin has discovered before. The plugin's sidecar is
// then likely down, and all that it rendered would be pruned.
func (p *pass) renderInputs(ctx context.Context, inputs *appstate.Inputs, hard bool) (*appstate.Desired, error) {
	desired, err := p.scope.Render(ctx, inputs, hard)
	was := p.status
	if err != nil || hard || was.Sync.ComparedTo == nil {
		return desired, err
	}
	before, now := was.Sync.ComparedTo.Wanted(), desired.AllSources()
	for i, sourceType := range append(slices.Clone(was.SourceTypes), was.SourceType) {
		if sourceType == render.TypePlugin && i < min(len(now), len(before.AllSources())) &&
			desired.Result.Types[i] != render.TypePlugin && argo.Equal(now[i], before.AllSources()[i]) {
			return nil, errors.New("no plugin claims a source that one rendered before; if that is meant, ask for a hard refresh")
		}
	}
	return desired, nil
}
