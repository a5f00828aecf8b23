package apply

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/kube"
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
		if err != nil && attempt < maxAttempts && (isStale(err) || apierrors.IsAlreadyExists(err) || in.live != nil && isInvalid(err)) {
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

// read returns the live object, or nil if there is none.
func (j *job) read(ctx context.Context) (manifest.Object, error) {
	r, err := j.resource(ctx)
	if err != nil {
		return nil, err
	}
	live, err := j.client.Get(ctx, r, j.prepared.Namespace(), j.prepared.Name())
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // absence is an answer
	}
	return live, err
}

func (j *job) resource(ctx context.Context) (kube.Resource, error) {
	return j.client.Resource(ctx, j.prepared.GVK())
}

func (j *job) writeOptions(dryRun bool) kube.WriteOptions {
	opts := kube.WriteOptions{Manager: Manager, DryRun: dryRun, Validation: "Strict"}
	// A server that has yet to load a new CRD must refuse its new fields: dropping them would pass for a success.
	if j.SkipValidation && j.Type == nil {
		opts.Validation = "Ignore"
	}
	return opts
}

// create makes a new object, by apply where it can, since that records exactly which fields git set.
// If guarded, it fails with a conflict where the object exists after all.
func (j *job) create(ctx context.Context, o manifest.Object, guarded bool) (manifest.Object, error) {
	r, err := j.resource(ctx)
	if err != nil {
		return nil, err
	}
	var stored manifest.Object
	applicable := o.Name() != "" && r.Allows("patch") && diff.Applicable(o, j.kind)
	if applicable && guarded {
		// The server ignores a resourceVersion when it creates, and no stored object has this one.
		stored, err = j.client.Apply(ctx, r, withMetadata(o, "resourceVersion", "1"), j.writeOptions(j.DryRun))
	} else if applicable {
		stored, err = j.client.Apply(ctx, r, o, j.writeOptions(j.DryRun))
	}
	if !applicable || cannotApply(err) {
		stored, err = j.client.Create(ctx, r, diff.Recorded(o), j.writeOptions(j.DryRun))
	}
	return stored, j.sanitize(err, nil)
}

// send changes an existing object, by apply where that can express the plan, and otherwise by update.
func (j *job) send(ctx context.Context, in intent, dryRun bool) (manifest.Object, error) {
	r, err := j.resource(ctx)
	if err != nil {
		return nil, err
	}
	var stored manifest.Object
	update := in.update || in.plan.NeedsUpdate()
	if !update {
		o := withMetadata(in.desired, "uid", in.live.String("metadata", "uid"))
		if in.borrowed {
			o = withMetadata(o, "resourceVersion", in.live.String("metadata", "resourceVersion"))
		}
		stored, err = j.client.Apply(ctx, r, o, j.writeOptions(dryRun))
	}
	if update || cannotApply(err) {
		o := in.plan.Update(func(apiVersion string) bool { return j.serves(ctx, apiVersion) })
		stored, err = j.client.Update(ctx, r, o, j.writeOptions(dryRun))
	}
	return stored, j.sanitize(err, in.live)
}

// cannotApply reports whether the server has no apply for a kind, or its merge broke on the object, as it does when
// managedFields names a version that has been removed. Such a failure, unlike a webhook's, comes without a reason.
func cannotApply(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && (status.ErrStatus.Code == http.StatusUnsupportedMediaType ||
		status.ErrStatus.Code == http.StatusInternalServerError && status.ErrStatus.Reason == "")
}

// serves asks whether the cluster still has the object's kind in some apiVersion. In doubt it has.
func (j *job) serves(ctx context.Context, apiVersion string) bool {
	r := kube.Resource{GroupVersionKind: manifest.Object{"apiVersion": apiVersion}.GVK()}
	path, err := r.Path("", "")
	if err != nil {
		return false
	}
	data, err := j.client.Do(ctx, kube.Request{Path: path})
	type resource struct {
		Kind string `json:"kind"`
	}
	var list struct {
		Resources []resource `json:"resources"`
	}
	if err != nil || json.Unmarshal(data, &list) != nil {
		return !apierrors.IsNotFound(err)
	}
	return slices.Contains(list.Resources, resource{j.prepared.Kind()})
}

func withMetadata(o manifest.Object, field, value string) manifest.Object {
	if value == "" {
		return o
	}
	o = maps.Clone(o)
	o["metadata"] = map[string]any(maps.Clone(o.Map("metadata")))
	o.Set(value, "metadata", field)
	return o
}
