package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/source"
)

// recoverRandom makes a render agree with the cluster in its random values, if its inputs are those that were last
// synced. A restart or a takeover would otherwise replace every generated password, and restart the Pods that use one.
// It reports whether the render has changed. After an error, nothing may be synced from it.
func (p *pass) recoverRandom(ctx context.Context, inputs *appstate.Inputs) (bool, error) {
	was, last := p.settled, p.status.OperationState
	if was == nil && last != nil && last.SyncResult != nil && last.Operation.Sync != nil && !last.Operation.Sync.DryRun {
		was = &last.SyncResult.Deployed
	}
	if was == nil || p.desired == nil || p.refresh == "hard" || note(last, extraNote) != p.desired.Extra ||
		!argo.Equal(was.AllSources(), p.desired.AllSources()) ||
		!slices.ContainsFunc(p.desired.Result.Types, func(t string) bool { return t != render.TypeDirectory }) ||
		!slices.ContainsFunc(p.comparison.Objects, mayDiffer) {
		return false, nil
	}
	if !slices.Equal(was.AllRevisions(), inputs.AllRevisions()) {
		then, err := p.scope.Resolve(ctx, *was, time.Time{})
		if errors.Is(err, source.ErrUnavailable) {
			return false, err
		} else if err != nil || !p.scope.Unchanged(then, p.desired) {
			return false, nil //nolint:nilerr // that revision is gone, and so counts as another input
		}
	}
	return p.scope.RecoverRandom(ctx, inputs, p.comparison)
}

func mayDiffer(o appstate.Object) bool { return len(o.Changes) > 0 || o.Live == nil && o.Err != nil }
