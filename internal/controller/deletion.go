package controller

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/rollout"
)

var hookFinalizers = map[rollout.Stage]string{
	rollout.PreDelete: argo.PreDeleteFinalizer, rollout.PostDelete: argo.PostDeleteFinalizer,
}

// deleteHookFinalizers returns the edit that keeps a finalizer for each stage of a deletion that has hooks.
func deleteHookFinalizers(desired *appstate.Desired) func([]string) []string {
	return func(finalizers []string) []string {
		for _, stage := range []rollout.Stage{rollout.PreDelete, rollout.PostDelete} {
			needed := slices.ContainsFunc(desired.Items, func(item *rollout.Item) bool { return item.RunsAt(stage) })
			for _, name := range []string{hookFinalizers[stage], hookFinalizers[stage] + argo.CleanupSuffix} {
				if at := slices.Index(finalizers, name); needed && at < 0 {
					finalizers = append(finalizers, name)
				} else if !needed && at >= 0 {
					finalizers = slices.Delete(finalizers, at, at+1)
				}
			}
		}
		return finalizers
	}
}

// A farewell is one step of a deletion. Its finalizer records that it is still to do.
type farewell struct {
	finalizer string
	do        func(context.Context, *rollout.Runner, rollout.Teardown) (waiting string, err error)
}

func (p *pass) farewells() []farewell {
	run := func(stage rollout.Stage) farewell {
		return farewell{hookFinalizers[stage], func(ctx context.Context, r *rollout.Runner, d rollout.Teardown) (string, error) {
			faults := []error{p.fault}
			for _, item := range d.Items {
				if item.RunsAt(stage) {
					faults = append(faults, p.scope.Reach(item.Key))
				}
			}
			if err := errors.Join(faults...); err != nil {
				return "", err
			}
			return r.RunHooks(ctx, d, stage)
		}}
	}
	clean := func(stage rollout.Stage) farewell {
		return farewell{hookFinalizers[stage] + argo.CleanupSuffix,
			func(ctx context.Context, r *rollout.Runner, d rollout.Teardown) (string, error) {
				return "", r.CleanHooks(ctx, d, stage)
			}}
	}
	cascade := func(suffix, propagation string) farewell {
		return farewell{argo.ResourcesFinalizer + suffix, func(ctx context.Context, r *rollout.Runner, d rollout.Teardown) (string, error) {
			if unconfirmed := d.Unconfirmed(); unconfirmed != "" {
				p.conditions.Add(argo.ConfirmationWarning, errors.New(unconfirmed))
			}
			d.Propagation = propagation
			waiting, err := r.DeleteObjects(ctx, d)
			// An object that cannot be read may still be there.
			for _, o := range p.comparison.Objects {
				if o.Live == nil && waiting == "" {
					err = errors.Join(err, o.Err)
				}
			}
			return waiting, err
		}}
	}
	return []farewell{
		run(rollout.PreDelete), clean(rollout.PreDelete),
		cascade("/background", rollout.Background), cascade("/foreground", rollout.Foreground), cascade("", rollout.Foreground),
		run(rollout.PostDelete), clean(rollout.PostDelete),
	}
}

// finalize takes the next step of a deletion. Each step that ends is stored before the next begins.
func (p *pass) finalize(ctx context.Context) {
	p.finalizers = nil
	if state := p.status.OperationState; state != nil && !state.Phase.Done() {
		p.consumed = p.app.Operation
		p.terminate(ctx, "Operation terminated, since the Application is being deleted")
	}
	steps := slices.DeleteFunc(p.farewells(), func(f farewell) bool { return !slices.Contains(p.app.Meta.Finalizers, f.finalizer) })
	switch {
	case len(steps) == 0:
	case errors.Is(p.fault, destination.ErrNotRegistered): // there is no cluster left to clean
		p.dropFinalizers(steps)
	case p.scope == nil:
		p.deletionFailed(p.fault)
	default:
		waiting, err := steps[0].do(ctx, p.scope.Runner(false), p.teardown())
		switch {
		case err != nil:
			p.deletionFailed(err)
		case waiting != "":
			p.conditions.Add(argo.DeletionWarning, errors.New(waiting))
		default:
			p.dropFinalizers(steps[:1])
			p.wake(work{live: true})
		}
	}
}

func (p *pass) teardown() rollout.Teardown {
	since := p.app.Meta.DeletionTimestamp
	d := rollout.Teardown{
		Present: p.present(p.comparison, func(o *appstate.Object) bool { return !o.Live.Child && o.Key != p.app.Key() }),
		Options: p.scope.Options(), Confirmed: p.confirmedSince(since), Started: since,
	}
	if p.desired != nil {
		d.Items, d.Revision = p.desired.Items, p.desired.AllRevisions()[0]
	}
	return d
}

// present returns live objects that may be deleted, and listens for the end of their guards.
func (p *pass) present(comparison *appstate.Comparison, include func(*appstate.Object) bool) []rollout.Present {
	if slices.ContainsFunc(comparison.Objects, func(o appstate.Object) bool { return rollout.IsNamespace(o.Key) }) {
		p.dependOn(anyShrinking)
	}
	return p.scope.Present(comparison.Objects, include)
}

func (p *pass) dropFinalizers(done []farewell) {
	p.finalizers = func(finalizers []string) []string {
		return slices.DeleteFunc(finalizers, func(name string) bool {
			return slices.ContainsFunc(done, func(f farewell) bool { return f.finalizer == name })
		})
	}
}

func (p *pass) deletionFailed(err error) {
	p.failed = true
	p.c.metrics.failed(stageDelete)
	p.conditions.Add(argo.DeletionError, err)
	if message := p.scrub(p.conditions.Message(argo.DeletionError)); p.logged[argo.DeletionError] != message {
		p.c.events.record(p.app, warning, "StatusRefreshed", "Unable to delete application resources: "+strings.TrimSpace(message))
	}
}
