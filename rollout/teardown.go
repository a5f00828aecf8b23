package rollout

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// A Teardown is the deletion of a set. It keeps no state: each of its steps looks at the cluster, does what it can,
// and returns what it waits for, or "" when it is done.
type Teardown struct {
	Items   []*Item   // for the delete hooks
	Present []Present // the set's live objects
	Options Options

	Propagation string
	Confirmed   bool
	Revision    string
	Started     time.Time
}

// RunHooks runs the PreDelete or PostDelete hooks, all at once. One that fails is an error, and is deleted so that the
// next call runs it again.
func (r *Runner) RunHooks(ctx context.Context, d Teardown, stage Stage) (waiting string, err error) {
	p := r.teardownPass(d, stage)
	for _, tier := range runs(p.tasks, sameTier) {
		each(tier, func(t *task) { t.reason, t.fault = p.runDeleteHook(ctx, t) })
	}
	return outstanding(p.tasks)
}

func (r *Runner) teardownPass(d Teardown, stage Stage) *pass {
	p := &pass{Runner: r, Request: Request{Options: d.Options, Revision: d.Revision, Started: d.Started}}
	for _, item := range d.Items {
		p.tasks = append(p.tasks, p.hookTasks(item, stage)...)
	}
	for _, t := range p.tasks {
		t.wave = 0
	}
	sorted(p.tasks)
	return p
}

func (p *pass) runDeleteHook(ctx context.Context, t *task) (reason string, err error) {
	live, err := p.Live.Get(ctx, t.item.Resource, t.key)
	if err != nil {
		return "", t.item.Manifest().Fault(nil, err)
	}
	if live != nil && !IsHeld(live) { // of an earlier run
		return toBeDeleted(live), p.remove(ctx, t.item.Resource, live, Foreground)
	}
	if live == nil {
		result, err := p.send(ctx, t)
		if err != nil {
			return "", err
		}
		live = result.Object
	}
	switch phase, message := p.progress(t, live); phase {
	case Failed:
		return "", errors.Join(fmt.Errorf("the %s hook %s failed: %s", t.stage, t.key, message),
			p.remove(ctx, t.item.Resource, live, Foreground))
	case Running:
		return fmt.Sprintf("to finish, as a %s hook: %s", t.stage, message), nil
	default:
		return "", nil
	}
}

// CleanHooks lets go of the delete hooks of a stage that has ended, and deletes those that ask for it.
func (r *Runner) CleanHooks(ctx context.Context, d Teardown, stage Stage) error {
	var faults []error
	for _, o := range d.Present {
		if marks := MarksOf(o.Object); marks.RunsAt(stage) && marks.policy&onSuccess != 0 {
			faults = append(faults, r.remove(ctx, o.Resource, o.Object, Foreground))
		} else if marks.RunsAt(stage) {
			faults = append(faults, r.Release(ctx, o.Resource, o.Object))
		}
	}
	return errors.Join(faults...)
}

// Unconfirmed says which confirmation DeleteObjects waits for, or returns "".
func (d Teardown) Unconfirmed() string {
	for _, o := range d.Present {
		if reason := o.Confirmation("Delete", d.Options); reason != "" && !d.Confirmed && o.Spared("Delete", d.Options) == "" {
			return waitingFor(o.Object.Key(), toBeConfirmed(reason), 0)
		}
	}
	return ""
}

// DeleteObjects deletes a set's objects from the highest wave down. It spares CRDs, and objects that ask to be kept.
func (r *Runner) DeleteObjects(ctx context.Context, d Teardown) (waiting string, err error) {
	if waiting = d.Unconfirmed(); waiting != "" {
		return waiting, nil
	}
	var doomed []*task
	top := math.MinInt
	for i, o := range d.Present {
		marks, key := MarksOf(o.Object), o.Object.Key()
		if o.Spared("Delete", d.Options) != "" {
			continue
		}
		doomed, top = append(doomed, &task{position: position{Sync, marks.Wave}, key: key, stale: &d.Present[i]}), max(top, marks.Wave)
	}
	doomed = sorted(slices.DeleteFunc(doomed, func(t *task) bool { return t.wave != top }))
	each(doomed, func(t *task) {
		t.reason, t.fault = toBeDeleted(t.stale.Object), r.removeOwned(ctx, *t.stale, d.Propagation)
	})
	return outstanding(doomed)
}

// outstanding sums up the reasons and faults of tasks.
func outstanding(tasks []*task) (waiting string, err error) {
	var faults []error
	for _, t := range tasks {
		faults = append(faults, t.fault)
	}
	if tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.reason == "" }); len(tasks) > 0 {
		waiting = waitingFor(tasks[0].key, tasks[0].reason, len(tasks)-1)
	}
	return waiting, errors.Join(faults...)
}
