package apply

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/manifest"
)

// An Action is what a write did.
type Action string

// The actions.
const (
	Created    Action = "Created"
	Configured Action = "Configured"
	Replaced   Action = "Replaced"
	Recreated  Action = "Recreated"
	Unchanged  Action = "Unchanged"
)

// A Result is the outcome of a write.
type Result struct {
	// Object is the object as the cluster has it now.
	Object manifest.Object
	Action Action
}

// Write makes the cluster's object agree with the target. It sends nothing if nothing would change, unless git has come
// to set a field that only others own: that is recorded, so that the field goes when it leaves git.
//
// live is as for Compare, and may be stale or wrongly nil. An error is one or more *manifest.Error, which unwrap to the
// server's error, and hold neither a dump nor a Secret's value.
func (a *Applier) Write(ctx context.Context, t Target, live manifest.Object) (Result, error) {
	j := a.begin(ctx, t, true)
	for attempt := 1; ; attempt++ {
		in, ans := j.judge(ctx, live, j.respected())
		result, err := j.write(ctx, in, ans, attempt > 1)
		mayBeStale := isStale(err) || apierrors.IsAlreadyExists(err) || in.live != nil && isInvalid(err)
		if mayBeStale && attempt < maxAttempts {
			fresh, readErr := j.read(ctx)
			moved := (fresh == nil) != (in.live == nil) || diff.Fingerprint(fresh) != diff.Fingerprint(in.live)
			if readErr == nil && (moved || apierrors.IsConflict(err)) {
				live = fresh
				continue
			}
		}
		if immutable := j.immutablePaths(in, ans, err); len(immutable) > 0 {
			if !j.mayRecreate(immutable) {
				return Result{}, j.explainImmutable(in, immutable, err)
			}
			result, err = j.recreate(ctx, in.live)
		}
		if err != nil {
			return Result{}, j.explain(in, err)
		}
		return result, nil
	}
}

// mustWrite reports whether a write to an existing object would change it.
func (j *job) mustWrite(in intent, ans answer) bool {
	return ans.err != nil || slices.Contains(ans.confirmed, true) || in.plan.Drops && ans.differs ||
		j.alwaysRecreates() && j.prepared.Kind() == "Job" && j.prepared.GVK().Group == "batch"
}

// write makes one attempt. fresh says that the live object, or its absence, has just been read from the server.
func (j *job) write(ctx context.Context, in intent, ans answer, fresh bool) (Result, error) {
	if in.live != nil && !j.mustWrite(in, ans) {
		return j.claim(ctx, in), nil
	}
	if len(j.faults) > 0 {
		return Result{}, join(j.faults)
	}
	if in.live == nil {
		stored, err := j.create(ctx, in.desired, !fresh)
		return j.done(stored, Created, err)
	}
	if j.alwaysRecreates() {
		return j.recreate(ctx, in.live)
	}
	stored, err := j.send(ctx, in, j.DryRun)
	switch {
	case err == nil && diff.Fingerprint(stored) == diff.Fingerprint(in.live):
		return j.done(stored, Unchanged, nil)
	case j.Replace:
		return j.done(stored, Replaced, err)
	}
	return j.done(stored, Configured, err)
}

// claim records that git sets the fields which only others own. The object is right either way, so a failure is none
// of the sync's, and the next one tries again.
func (j *job) claim(ctx context.Context, in intent) Result {
	if in.plan.Unclaimed && !j.DryRun && len(j.faults) == 0 {
		if stored, err := j.send(ctx, in, false); err == nil {
			j.remember(stored)
			return Result{Object: stored, Action: Unchanged}
		}
	}
	return Result{Object: in.live, Action: Unchanged}
}

func (j *job) done(stored manifest.Object, action Action, err error) (Result, error) {
	if err != nil {
		return Result{}, err
	}
	if !j.DryRun {
		j.remember(stored)
	}
	return Result{Object: stored, Action: action}, nil
}
