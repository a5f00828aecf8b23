package service

import (
	"context"
	"time"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/rollout"
)

// OperationPlan returns the objects and hooks of the running or last sync, each with its phase and wave. The status
// lacks the waves, and all that the sync has not reached. A sync of local manifests has no plan.
func (c *Caller) OperationPlan(ctx context.Context, ref api.AppRef) (*api.Preview, error) {
	l, err := c.look(ctx, ref, "get")
	if err != nil {
		return nil, err
	}
	defer l.close()
	plan, state := &api.Preview{}, l.App.Status.OperationState
	if state == nil || state.SyncResult == nil || state.Operation.Sync == nil || len(state.Operation.Sync.Manifests) > 0 {
		return plan, nil
	}
	if err := l.render(ctx, state.SyncResult.Deployed, time.Time{}, false); err != nil {
		return nil, renderError(err)
	}
	sync := state.Operation.Sync
	for _, item := range l.desired.Items {
		if !item.Hook && selects(sync.Resources, item.Key) {
			plan.Steps = append(plan.Steps, stepOf(item, api.Update, rollout.Sync))
		}
	}
	if runsHooks(sync.Resources, sync.SyncStrategy) {
		l.addHooks(plan, rollout.PreSync, rollout.Sync, rollout.PostSync)
	}
	return inOrder(plan), nil
}

// PreviewOperation is PreviewSync for what the running sync has yet to do.
func (c *Caller) PreviewOperation(ctx context.Context, ref api.AppRef) (*api.Preview, error) {
	l, err := c.look(ctx, ref, "get")
	if err != nil {
		return nil, err
	}
	defer l.close()
	state := l.App.Status.OperationState
	if state == nil || state.Phase.Done() || state.SyncResult == nil || state.Operation.Sync == nil {
		return nil, refused("no sync is running")
	}
	sync := state.Operation.Sync
	if len(sync.Manifests) > 0 {
		return nil, invalid("local manifests have no preview")
	}
	return l.previewSync(ctx, state.SyncResult.Deployed, api.SyncApp{
		Prune: sync.Prune, Strategy: sync.SyncStrategy, Resources: sync.Resources,
		SyncOptions: &api.SyncOptions{Items: sync.SyncOptions},
	})
}
