// Package apply compares manifests with a cluster and writes them to it. It is the one write path: what
// [Applier.Compare] tries in a dry run is what [Applier.Write] sends.
//
// An unchanged object costs no request, a new one costs one, and a changed one costs a dry run and a write.
package apply

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// Manager is the field manager of every write. It is Argo CD's, so that either can take over from the other.
const Manager = diff.Manager

// An Applier compares and writes objects in one cluster, as one user. It is safe for concurrent use.
type Applier struct {
	// DryRunLimit is how long a dry run may take. Change it only before the first use.
	DryRunLimit time.Duration

	client  *kube.Client
	schemas *schema.Catalog

	answers memory[[16]byte, answer]
	stalled memory[manifest.Key, error] // by kind and namespace, which is how webhooks are matched
	checked memory[string, bool]        // the faults for which the schema has just been read again
}

// New returns an Applier. It sends no request.
func New(client *kube.Client, schemas *schema.Catalog) *Applier {
	return &Applier{
		DryRunLimit: 5 * time.Second, client: client, schemas: schemas,
		answers: newMemory[[16]byte, answer](20_000), stalled: newMemory[manifest.Key, error](1000),
		checked: newMemory[string, bool](1000),
	}
}

// Forget drops what dry runs and writes have shown. Call it when the cluster's webhooks or policies may have changed.
func (a *Applier) Forget() {
	a.answers.Purge()
	a.stalled.Purge()
	a.checked.Purge()
}

// A Target is an object as git has it, with its namespace and tracking marks set. It is never changed.
type Target struct {
	manifest.Manifest
	Options
}

// Options say how one object is compared and written.
type Options struct {
	// Type comes from a CRD that is about to be applied. It goes before the cluster's schema.
	Type *schema.Type
	// Ignore names the fields whose differences do not count. A write still sets them, unless RespectIgnored is on.
	Ignore         *diff.Ignore
	RespectIgnored bool
	// Replace also drops what other managers have added, but for finalizers, owners and what the cluster assigned.
	Replace bool
	// Force deletes and creates an object whose change cannot be made in place. With Replace it does so for any change,
	// and runs a Job again even without one.
	Force bool
	// DeleteContents lets Force recreate a Namespace or a CRD, which deletes every object in it or of it.
	DeleteContents bool
	// SkipValidation drops unknown fields instead of refusing them.
	SkipValidation bool
	// Scaled says that an autoscaler targets the object, so that it keeps its live replicas.
	Scaled bool
	// MaybeScaled says that autoscalers cannot be listed. The object then counts as Scaled if diff.LooksScaled.
	MaybeScaled bool
	// RemoveAdded makes the fields that a person added count as changes, and removes them.
	RemoveAdded bool
	// Shield, if it covers the live object, turns off Replace and RemoveAdded.
	Shield Shield
	// DryRun makes Write store nothing.
	DryRun bool
}

// A Shield keeps what others have added to some objects. It is asked about the very version that a write would
// replace, which may be later than the one that the caller has.
type Shield interface {
	Covers(live manifest.Object) bool
}

// A Verdict says how a live object differs from git.
type Verdict struct {
	Missing bool
	Changes []diff.Change
	// Added are the fields that a person added and git never set. They are no changes.
	Added []diff.Change
	// Immutable are the fields in which the server refuses to make the changes in place.
	Immutable []manifest.Path
	// Faults are where the manifest breaks the schema. They fail a sync only if it has to write the object.
	Faults []*manifest.Error
	// Warning says why Changes could not be confirmed by the server, if so.
	Warning string
}

// InSync reports whether a sync would leave every field that git sets, or set before, as it is.
func (v Verdict) InSync() bool { return !v.Missing && len(v.Changes) == 0 }

// Compare says how live differs from the target. live is nil if there is no such object, and otherwise whole and in the
// target's apiVersion. Equality is proved locally; a difference is confirmed by a dry run, whose answer is remembered.
func (a *Applier) Compare(ctx context.Context, t Target, live manifest.Object) Verdict {
	j := a.begin(ctx, t, false)
	in, ans := j.judge(ctx, live, t.Ignore)
	v := Verdict{Missing: in.live == nil, Faults: j.faults}
	if v.Missing {
		return v
	}
	v.Changes, v.Added, v.Immutable = ans.changes(in.plan), in.plan.Added, ans.immutable
	var warnings []string
	if j.noSchema != nil && len(v.Changes) > 0 {
		warnings = append(warnings, j.noSchema.Error())
	}
	if in.ignoreErr != nil {
		warnings = append(warnings, in.ignoreErr.Error())
	}
	if ans.err != nil && len(ans.immutable) == 0 && !errors.Is(ans.err, errFaulty) {
		warnings = append(warnings, "compared without the server, since the dry run failed: "+ans.err.Error())
	}
	if ans.skipDoubtful {
		warnings = append(warnings, "fields that git may once have set stay, since the server refuses to remove them")
	}
	v.Warning = strings.Join(warnings, "; ")
	return v
}

// Preview returns the object as a sync would leave it, to be shown beside live. It equals live in the fields that are
// ignored or in sync. It holds a Secret's values: see diff.RedactPair.
func (a *Applier) Preview(ctx context.Context, t Target, live manifest.Object) manifest.Object {
	j := a.begin(ctx, t, false)
	in, ans := j.judge(ctx, live, t.Ignore)
	if in.live == nil {
		return j.prepared.Clone()
	}
	return in.plan.Preview(ans.changes(in.plan))
}

// Check returns what is known to make Write fail, and writes nothing: the manifest's faults, and the changes that the
// server refuses. It returns nil if Write would send nothing. After Compare it needs no further dry run.
func (a *Applier) Check(ctx context.Context, t Target, live manifest.Object) error {
	j := a.begin(ctx, t, true)
	in, ans := j.judge(ctx, live, j.respected())
	switch {
	case in.live != nil && !j.mustWrite(in, ans):
		return nil
	case len(j.faults) > 0:
		return join(j.faults)
	case len(ans.immutable) > 0 && j.mayRecreate(ans.immutable):
		return nil
	case len(ans.immutable) > 0:
		return j.explainImmutable(in, ans.immutable, ans.err)
	case j.kind != nil && !j.kind.Custom && len(invalidFields(ans.err)) > 0:
		// Any other refusal may be lifted by what the sync writes first, such as a CRD, a quota or a policy.
		return j.explain(in, ans.err)
	}
	return nil
}

// A job is the work on one target.
type job struct {
	*Applier
	Target
	kind     *schema.Type
	noSchema error
	prepared manifest.Object
	faults   []*manifest.Error
	// keptDoubtful is set once the server has refused to remove fields that git may have set.
	keptDoubtful bool
}

// begin checks and prepares a target. If decisive, a fault is believed only after reading the schema again. Otherwise
// that is done now and then, so that a lasting fault does not cost a request in every comparison.
func (a *Applier) begin(ctx context.Context, t Target, decisive bool) *job {
	j, gvk := &job{Applier: a, Target: t, kind: t.Type}, t.Object.GVK()
	if j.kind == nil {
		if j.kind, j.noSchema = a.schemas.Type(ctx, gvk); errors.Is(j.noSchema, schema.ErrNoSchema) {
			j.noSchema = nil
		}
	}
	j.faults = schema.Check(t.Manifest, j.kind)
	if len(j.faults) > 0 && t.Type == nil {
		key := join(j.faults).Error()
		if _, recently := a.checked.get(key); decisive || !recently {
			a.checked.put(key, true, failureAge)
			if fresh, err := a.schemas.Reload(ctx, gvk); err == nil && fresh != j.kind {
				j.kind, j.faults = fresh, schema.Check(t.Manifest, fresh)
			}
		}
	}
	object := t.Object
	if slices.ContainsFunc(j.faults, isUnknownField) {
		object = object.Clone()
		schema.DropUnknown(object, j.kind)
	}
	if t.SkipValidation {
		j.faults = slices.DeleteFunc(j.faults, isUnknownField)
	}
	j.prepared = diff.Prepare(object, j.kind)
	return j
}

func isUnknownField(fault *manifest.Error) bool {
	_, unknown := errors.AsType[*schema.UnknownFieldError](fault)
	return unknown
}

func join(faults []*manifest.Error) error {
	all := make([]error, len(faults))
	for i, fault := range faults {
		all[i] = fault
	}
	return errors.Join(all...)
}

// respected returns the ignore rules that hold for a write.
func (j *job) respected() *diff.Ignore {
	if j.RespectIgnored {
		return j.Ignore
	}
	return nil
}

// An intent is one write, worked out against one state of the live object. Without a live object it has no plan.
type intent struct {
	desired, live manifest.Object
	borrowed      bool // desired rests on values of live, and is right only while that is current
	update        bool // whatever the plan says
	ignoreErr     error
	plan          *diff.Plan
}

func (j *job) intend(live manifest.Object, ignore *diff.Ignore) intent {
	in := intent{desired: j.prepared, live: live}
	if live == nil {
		return in
	}
	if j.Shield != nil && j.Shield.Covers(live) {
		j.Replace, j.RemoveAdded = false, false
	}
	in = j.replan(in, concession{})
	p, scaled := in.plan, j.scaled(live)
	if (ignore != nil || scaled) && (len(p.Changes) > 0 || p.Unclaimed || p.Drops) {
		sparing := diff.Sparing{Type: j.kind, Ignore: ignore, Scaled: scaled, Sweeping: j.Replace || j.RemoveAdded}
		in.desired, in.borrowed, in.ignoreErr = diff.Spare(j.prepared, live, sparing)
		in = j.replan(in, concession{})
	}
	// An autoscaler may have acted for the first time since live was read.
	in.borrowed = in.borrowed || j.MaybeScaled && in.desired.Get("spec", "replicas") != nil
	return in
}

func (j *job) scaled(live manifest.Object) bool {
	return j.Scaled || j.MaybeScaled && diff.LooksScaled(live)
}

func (j *job) replan(in intent, c concession) intent {
	opts := diff.Options{Type: j.kind, Replace: j.Replace, RemoveAdded: j.RemoveAdded, SkipDoubtful: c.skipDoubtful}
	if len(c.yield) > 0 {
		opts.Yield = func(path manifest.Path) bool { return slices.Contains(c.yield, path.String()) }
	}
	in.plan = diff.Compare(in.desired, in.live, opts)
	return in
}
