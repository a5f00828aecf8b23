package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// HookFinalizer holds a hook's object until its result has been stored.
const HookFinalizer = "argocd.argoproj.io/hook-finalizer"

// IsHeld reports whether an object carries HookFinalizer.
func IsHeld(o manifest.Object) bool {
	return slices.Contains(o.List("metadata", "finalizers"), any(HookFinalizer))
}

func withHookFinalizer(o manifest.Object) manifest.Object {
	if IsHeld(o) {
		return o
	}
	held := maps.Clone(o)
	held["metadata"] = map[string]any(maps.Clone(o.Map("metadata")))
	held.Set(append(slices.Clone(o.List("metadata", "finalizers")), HookFinalizer), "metadata", "finalizers")
	return held
}

// Release takes HookFinalizer off a live object, if it is there.
func (r *Runner) Release(ctx context.Context, resource kube.Resource, live manifest.Object) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value string `json:"value,omitempty"`
	}
	for attempt := 0; IsHeld(live); attempt++ {
		path := fmt.Sprint("/metadata/finalizers/", slices.Index(live.List("metadata", "finalizers"), any(HookFinalizer)))
		patch, err := json.Marshal([]operation{
			{"test", "/metadata/uid", live.String("metadata", "uid")}, {"test", path, HookFinalizer}, {"remove", path, ""},
		})
		if err != nil {
			return err
		}
		key, uid := live.Key(), live.String("metadata", "uid")
		live, err = r.Client.Patch(ctx, resource, key.Namespace, key.Name, types.JSONPatchType, patch,
			kube.WriteOptions{Manager: apply.Manager})
		if err == nil && !isDeleting(live) {
			r.Live.Wrote(resource, live)
		} else if apierrors.IsInvalid(err) && attempt < 3 { // a test failed, so the object has changed
			live, err = r.Client.Get(ctx, resource, key.Namespace, key.Name)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("removing the hook finalizer from %s: %w", key, err)
		}
		if live.String("metadata", "uid") != uid || attempt >= 3 {
			break
		}
	}
	return nil
}

// eachHook calls f with the live object of every hook that match accepts, and joins the errors.
func (p *pass) eachHook(ctx context.Context, tasks []*task, match func(*task) bool, f func(*task, manifest.Object) error) error {
	hooks := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return p.DryRun || !t.isHook() || !match(t) })
	each(hooks, func(t *task) {
		t.fault = nil
		// What cannot be read cannot be cleaned up either, and its own task says why.
		if live, err := p.read(ctx, t.item.Resource, t.key); err == nil && live != nil {
			t.fault = f(t, live)
		}
	})
	var faults []error
	for _, t := range hooks {
		faults = append(faults, t.fault)
	}
	return errors.Join(faults...)
}

// clearHooks deletes what earlier runs of these hooks have left, and returns what it waits for.
func (p *pass) clearHooks(ctx context.Context, pending []*task) (string, error) {
	if !hasHooks(pending) {
		return "", nil
	}
	// The same hook may have run at an earlier stage of this sync, and that result must not be lost.
	if err := p.releaseHooks(ctx, "running "+pending[0].String()); err != nil {
		return "", err
	}
	each(pending, func(t *task) {
		if t.isHook() && t.result == nil {
			t.fault = p.persist(ctx, func() error { return p.clearHook(ctx, t) })
		}
	})
	waiting := ""
	for _, t := range pending {
		switch {
		case isOutage(t.fault):
			return "", t.fault
		case t.isHook() && t.fault != nil && ctx.Err() == nil:
			p.start(t)
			t.fail(t.fault)
		case t.reason != "" && waiting == "":
			waiting = waitingFor(t.key, t.reason+", before it runs again as a hook", 0)
		}
	}
	return waiting, nil
}

// clearHook fails where it cannot tell whether an earlier run is there, since that one's result would pass for its own.
func (p *pass) clearHook(ctx context.Context, t *task) error {
	resource, err := p.Client.Resource(ctx, t.item.Resource.GroupVersionKind)
	var live manifest.Object
	if err == nil {
		live, err = p.read(ctx, resource, t.key)
	}
	switch {
	case err != nil && !errors.Is(err, kube.ErrUnknownKind) && !apierrors.IsNotFound(err):
		return t.item.Manifest().Fault(nil, err)
	case live == nil, t.item.policy&beforeCreation == 0 && !isDeleting(live):
		return nil
	}
	t.reason = toBeDeleted(live)
	return p.remove(ctx, resource, live, Foreground)
}

// releaseHooks stores the results of the hooks that have ended, and only then lets go of their objects.
func (p *pass) releaseHooks(ctx context.Context, message string) error {
	if p.unsaved {
		if err := p.save(ctx, message); err != nil {
			return err
		}
	}
	busy := map[manifest.Key]bool{}
	for _, t := range p.tasks {
		busy[t.key] = busy[t.key] || t.running()
	}
	return p.eachHook(ctx, p.tasks, func(t *task) bool { return t.result != nil && !busy[t.key] },
		func(t *task, live manifest.Object) error { return p.Release(ctx, t.item.Resource, live) })
}

// deleteHooks deletes the hooks of this sync that ask for it at such an ending.
func (p *pass) deleteHooks(ctx context.Context, ending deletePolicy) error {
	return p.eachHook(ctx, p.tasks, func(t *task) bool { return t.result != nil && t.item.policy&ending != 0 },
		func(t *task, live manifest.Object) error { return p.remove(ctx, t.item.Resource, live, Foreground) })
}

// Terminate ends a sync early. It deletes the hooks that are running, and undoes nothing. It needs only the state, so
// it works when the source no longer renders. It always ends the sync; what it could not clean up is in the message.
func (r *Runner) Terminate(ctx context.Context, state State, message string) State {
	state.Phase, state.Results = Failed, slices.Clone(state.Results)
	var faults []error
	for i := range state.Results {
		if result := &state.Results[i]; result.Hook {
			faults = append(faults, r.stopHook(ctx, result))
		}
	}
	if state.Message = message; errors.Join(faults...) != nil {
		state.Message += "; " + manifest.Summary(messageLimit, errors.Join(faults...))
	}
	return state
}

func (r *Runner) stopHook(ctx context.Context, result *Result) error {
	running := result.Phase == Running
	if running {
		result.Phase, result.Message = Failed, "terminated"
	}
	resource, err := r.Client.Resource(ctx, result.Key.GroupKind().WithVersion(result.Version))
	var live manifest.Object
	if err == nil {
		live, err = r.Live.Get(ctx, resource, result.Key)
	}
	switch {
	case live == nil:
		return err
	case running || MarksOf(live).policy&onFailure != 0:
		return r.remove(ctx, resource, live, Foreground)
	default:
		return r.Release(ctx, resource, live)
	}
}
