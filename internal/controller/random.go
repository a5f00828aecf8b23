package controller

import (
	"context"
	"slices"
	"time"

	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
)

// recoverRandom makes a render agree with the cluster in its random values, if its inputs are those that were last
// synced. A restart or a takeover would otherwise replace every generated password, and restart the Pods that use one.
// It reports whether the render has changed.
func (p *pass) recoverRandom(ctx context.Context, inputs *appstate.Inputs) bool {
	was, last := p.settled, p.status.OperationState
	if was == nil && last != nil && last.SyncResult != nil && last.Operation.Sync != nil && !last.Operation.Sync.DryRun {
		was = &last.SyncResult.Deployed
	}
	if was == nil || p.desired == nil || p.refresh == "hard" || note(last, extraNote) != p.desired.Extra ||
		!argo.Equal(was.AllSources(), p.desired.AllSources()) ||
		!slices.ContainsFunc(p.desired.Result.Types, func(t string) bool { return t != render.TypeDirectory }) ||
		!slices.ContainsFunc(p.comparison.Objects, func(o appstate.Object) bool { return len(o.Changes) > 0 }) {
		return false
	}
	if !slices.Equal(was.AllRevisions(), inputs.AllRevisions()) {
		if then, err := p.scope.Resolve(ctx, *was, time.Time{}); err != nil || !p.scope.Unchanged(then, p.desired) {
			return false
		}
	}
	return p.scope.RecoverRandom(ctx, inputs, p.comparison)
}
