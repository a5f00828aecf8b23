package controller

import (
	"bytes"
	"context"
	"slices"

	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// successor returns the automated sync of a newer commit, if that should take the place of the one that is waiting.
func (p *pass) successor(ctx context.Context) *argo.Operation {
	state := p.status.OperationState
	if !state.Operation.InitiatedBy.Automated || state.Operation.Sync == nil || p.app.Spec.AutoSync() == nil ||
		p.fault != nil || p.attempted(state) {
		return nil
	}
	if state.SyncResult != nil && state.FinishedAt.IsZero() && note(state, extraNote) == p.desired.Extra {
		if old, err := p.operationTarget(ctx, state); err == nil && !mayMend(old, p.desired, state.SyncResult.Resources) {
			return nil
		}
	}
	return p.automatedSync()
}

// mayMend reports whether newer objects could be what a waiting sync lacks. A commit elsewhere in the repository
// cannot. Nor is a running hook cut short, which may be a migration, unless the commit changes a hook or something
// that the sync has already written.
func mayMend(old, current *appstate.Desired, results []argo.ResourceResult) bool {
	hookRuns := slices.ContainsFunc(results, func(r argo.ResourceResult) bool {
		return r.HookType != "" && r.HookPhase == argo.Running
	})
	written := map[manifest.Key]bool{}
	for _, r := range results {
		written[r.Key()] = true
	}
	preSync := !slices.ContainsFunc(results, func(r argo.ResourceResult) bool {
		return r.HookPhase == argo.Running && r.SyncPhase != string(rollout.PreSync)
	})
	relevant := func(desired *appstate.Desired) []*rollout.Item {
		return slices.DeleteFunc(slices.Clone(desired.Items), func(item *rollout.Item) bool {
			return hookRuns && preSync && !item.Hook && !written[item.Key]
		})
	}
	return !slices.EqualFunc(relevant(old), relevant(current), func(a, b *rollout.Item) bool {
		return bytes.Equal(a.Packed.JSON, b.Packed.JSON)
	})
}
