package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

var phaseOrder = []rollout.Stage{
	rollout.PreDelete, rollout.PreSync, rollout.Sync, "", rollout.PostSync, rollout.PostDelete,
}

// PreviewSync returns what Sync would write and prune, at the revisions that the sources have now. It writes nothing.
func (c *Caller) PreviewSync(ctx context.Context, q api.SyncApp) (*api.Preview, error) {
	l, err := c.look(ctx, q.AppRef, "get")
	if err != nil {
		return nil, err
	}
	defer l.close()
	if len(q.Manifests) > 0 {
		return nil, invalid("local manifests have no preview; sync them as a dry run")
	}
	want, _, err := wanted(l.App, q.At)
	if err != nil {
		return nil, err
	}
	return l.previewSync(ctx, want, q)
}

// PreviewRollback is PreviewSync for a Rollback.
func (c *Caller) PreviewRollback(ctx context.Context, q api.Rollback) (*api.Preview, error) {
	l, err := c.look(ctx, q.AppRef, "get")
	if err != nil {
		return nil, err
	}
	defer l.close()
	want, err := deployment(l.App, q.ID)
	if err != nil {
		return nil, err
	}
	return l.previewSync(ctx, want, api.SyncApp{Prune: q.Prune, Strategy: &argo.SyncStrategy{Apply: &argo.Force{}}})
}

func (l *look) previewSync(ctx context.Context, want argo.Deployed, q api.SyncApp) (*api.Preview, error) {
	if err := l.render(ctx, want, time.Now(), false); err != nil {
		return &api.Preview{Faults: l.faults(ctx, argo.ComparisonError, err)}, ctx.Err()
	}
	_, blocked := l.Rules.Window(l.App, l.To, time.Now(), true, time.Time{})
	preview, faults := &api.Preview{Revisions: l.desired.AllRevisions()}, []error{blocked}
	options, objects := rollout.Options(syncOptions(l.App, q)), l.Compare(ctx, l.desired).Objects
	for i := range objects {
		o := &objects[i]
		if o.Item == nil || !selects(q.Resources, o.Key) {
			continue
		} else if o.Status == argo.Synced {
			preview.Unchanged++
			continue
		}
		if faults = append(faults, l.faultsOf(o)...); o.Status == argo.OutOfSync {
			step := stepOf(o.Item, actionOf(o), rollout.Sync)
			step.Changes = l.changes(o, o.Changes, true)
			preview.Steps = append(preview.Steps, step)
		}
	}
	for _, stale := range l.Present(objects, func(o *appstate.Object) bool { return o.Stale && selects(q.Resources, o.Key) }) {
		step := removalOf(stale, api.Prune, "Prune", options)
		if step.Phase = string(rollout.Sync); !q.Prune {
			step.Action, step.Note, step.Confirm = api.Keep, "it has left the source, and the sync does not prune", false
		}
		preview.Steps = append(preview.Steps, step)
	}
	if options.On("CreateNamespace") {
		namespace, err := l.Namespace(ctx, l.desired.Items)
		if faults = append(faults, err); namespace != nil {
			step := stepOf(namespace, api.Create, rollout.PreSync)
			if l.NamespaceMetadata() != nil {
				step.Action, step.Note = api.Update, "it is created if need be, and given the spec's labels and annotations"
			}
			preview.Steps = append(preview.Steps, step)
		}
	}
	if runsHooks(q.Resources, q.Strategy) {
		faults = append(faults, l.addHooks(preview, rollout.PreSync, rollout.Sync, rollout.PostSync)...)
	}
	preview.Faults = l.faults(ctx, argo.SyncError, faults...)
	return inOrder(preview), ctx.Err()
}

// selects reports whether a sync of some resources, or without any of all, includes an object.
func selects(resources []argo.ResourceRef, key manifest.Key) bool {
	return len(resources) == 0 ||
		slices.ContainsFunc(resources, func(r argo.ResourceRef) bool { return r.Selects(key) })
}

func runsHooks(resources []argo.ResourceRef, strategy *argo.SyncStrategy) bool {
	return len(resources) == 0 && (strategy == nil || strategy.Apply == nil)
}

// PreviewDeletion returns what DeleteApp would remove and keep. It writes nothing.
func (c *Caller) PreviewDeletion(ctx context.Context, q api.DeleteApp) (*api.Preview, error) {
	l, err := c.look(ctx, q.AppRef, "get")
	if err != nil {
		return nil, err
	}
	defer l.close()
	preview, faults := &api.Preview{}, []error{l.renderAt(ctx, api.Revisions{}, false)}
	objects := l.Compare(ctx, l.desired).Objects
	for _, o := range objects {
		faults = append(faults, o.Err)
	}
	for _, present := range l.Present(objects, func(o *appstate.Object) bool { return !o.Live.Child }) {
		step := removalOf(present, api.Delete, "Delete", l.Options())
		if !unlessFalse(q.Cascade) {
			step.Action, step.Note, step.Confirm = api.Keep, "the deletion does not cascade", false
		}
		preview.Steps = append(preview.Steps, step)
	}
	if l.desired != nil {
		faults = append(faults, l.addHooks(preview, rollout.PreDelete, rollout.PostDelete)...)
	}
	preview.Faults = l.faults(ctx, argo.DeletionError, faults...)
	return inOrder(preview), ctx.Err()
}

func stepOf(item *rollout.Item, action string, stage rollout.Stage) api.PreviewStep {
	step := api.PreviewStep{
		ObjectRef: api.RefOf(item.Key, item.Resource.Version), Action: action, Phase: string(stage), Wave: item.Wave,
	}
	if step.Name == "" {
		step.Name = item.Manifest().Object.String("metadata", "generateName")
	}
	return step
}

// removalOf returns the step that removes an object, by the verb Prune or Delete, unless the object is spared.
func removalOf(o rollout.Present, action, verb string, options rollout.Options) api.PreviewStep {
	step := api.PreviewStep{
		ObjectRef: api.RefOf(o.Object.Key(), o.Resource.Version), Action: api.Keep, Note: o.Spared(verb, options),
		Wave: rollout.MarksOf(o.Object).Wave,
	}
	if step.Note == "" {
		step.Action, step.Note = action, o.Confirmation(verb, options)
		step.Confirm = step.Note != ""
	}
	return step
}

func (l *look) addHooks(preview *api.Preview, stages ...rollout.Stage) (faults []error) {
	for _, item := range l.desired.Items {
		for _, stage := range stages {
			if item.RunsAt(stage) {
				preview.Steps = append(preview.Steps, stepOf(item, api.RunHook, stage))
				faults = append(faults, l.Reach(item.Key))
			}
		}
	}
	return faults
}

func inOrder(preview *api.Preview) *api.Preview {
	rank := func(step api.PreviewStep) int { return slices.Index(phaseOrder, rollout.Stage(step.Phase)) }
	slices.SortStableFunc(preview.Steps, func(a, b api.PreviewStep) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Wave, b.Wave))
	})
	return preview
}
