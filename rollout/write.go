package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// definitionBackoff spaces the attempts to use a CRD that has just been written: no event says that a server has taken
// it in. They span about ten seconds, since a cluster with several API servers holds a new CRD back for five.
var definitionBackoff = wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.6, Steps: 14}

// stepsLeft ends those attempts after a second where the kind is served, since the fault is then likely the object's.
func stepsLeft(err error) int {
	if errors.Is(err, kube.ErrUnknownKind) {
		return 0
	}
	return 5
}

// check finds all that is known to fail, before anything is written.
func (p *pass) check(ctx context.Context) error {
	var writes []*task
	seen := map[*Item]bool{}
	for _, t := range p.tasks {
		if t.item != nil && !seen[t.item] {
			writes, seen[t.item] = append(writes, t), true
		}
	}
	each(writes, func(t *task) { t.fault = p.checkTask(ctx, t) })
	var faults []error
	for _, t := range writes {
		if t.fault != nil {
			p.start(t)
			t.fail(t.fault)
			faults = append(faults, t.fault)
		}
	}
	return errors.Join(faults...)
}

func (p *pass) checkTask(ctx context.Context, t *task) error {
	if err := t.item.Fault(p.Options); err != nil || t.item.Unserved != nil && t.item.Definition == nil {
		return err
	}
	var live manifest.Object
	if !t.isHook() && t.item.Unserved == nil {
		var err error
		if live, err = p.Live.Get(ctx, t.item.Resource, t.key); err != nil {
			return nil //nolint:nilerr // it fails alone, at its write: the rest of the sync may be what mends it
		}
	}
	target, _ := p.target(ctx, t.item, live) // only the write has to wait
	return p.Applier.Check(ctx, target, live)
}

// target returns an item as it is written. The error is an outage: its replicas are at stake, and no one knows whose
// they are.
func (p *pass) target(ctx context.Context, item *Item, live manifest.Object) (apply.Target, error) {
	options := p.Options
	if item == p.Namespace {
		options = nil // Replace and Force are meant for the set's own objects
	}
	target := item.Target(options)
	target.DryRun = p.DryRun
	if live != nil && item != p.Namespace {
		onLive := MarksOf(live).Options
		target.Replace = target.Replace || onLive.On("Replace") && item.Options.Value("Replace") == ""
		target.Force = target.Force || p.Force || onLive.On("Force") && item.Options.Value("Force") == ""
	}
	var err error
	if live["spec"] != nil {
		if unknown := NoteScaler(ctx, p.Live, item.Key, &target.Options); unknown != nil {
			if target.Scaled = true; diff.Rescales(target.Object, live) {
				err = outage{target.Fault(nil, unknown)}
			}
		}
	}
	if p.Tune != nil {
		p.Tune(item, &target.Options)
	}
	return target, err
}

// perform writes or prunes one object, and records the outcome. A task that is interrupted stays pending;
// where an outage is the reason, perform returns it.
func (p *pass) perform(ctx context.Context, t *task) error {
	err := p.persist(ctx, func() error {
		switch {
		case t.stale != nil:
			return p.prune(ctx, t)
		case p.DryRun && (t.isHook() || t.item.Unserved != nil):
			t.end(Synced, Succeeded, "created (dry run)")
			return nil //nolint:nilerr // the real sync would bring the kind first
		}
		return p.write(ctx, t)
	})
	if isOutage(err) {
		return err
	} else if err != nil && ctx.Err() == nil {
		t.fail(err)
	}
	return nil
}

func (p *pass) write(ctx context.Context, t *task) error {
	result, err := p.send(ctx, t)
	for backoff := definitionBackoff; err != nil && backoff.Steps > stepsLeft(err) && p.mayCatchUp(t); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(backoff.Step()):
		}
		result, err = p.send(ctx, t)
	}
	message := strings.ToLower(string(result.Action))
	switch {
	case err != nil && p.DryRun && !isOutage(err) && p.needsEarlierWrite(t, err):
		t.end(Synced, Succeeded, "created (dry run)")
	case err != nil:
		return err
	case p.DryRun:
		t.end(Synced, Succeeded, message+" (dry run)")
	default:
		t.end(Synced, Running, message)
		t.result.Images = Images(t.item.Manifest().Object)
	}
	return nil
}

func (p *pass) send(ctx context.Context, t *task) (apply.Result, error) {
	resource, err := p.Client.Resource(ctx, t.item.Resource.GroupVersionKind)
	var live manifest.Object
	if err == nil {
		live, err = p.read(ctx, resource, t.key)
		if t.isHook() && t.resumed {
			live, err = Direct(p.Client).Get(ctx, resource, t.key)
		}
	}
	if err != nil {
		return apply.Result{}, t.item.Manifest().Fault(nil, err)
	}
	target, err := p.target(ctx, t.item, live)
	if err != nil {
		return apply.Result{}, err
	}
	if t.isHook() {
		if t.resumed && live != nil {
			p.Live.Wrote(resource, live)
			return apply.Result{Object: live, Action: apply.Created}, nil
		}
		target.Object = withHookFinalizer(target.Object)
	}
	result, err := p.Applier.Write(ctx, target, live)
	t.resumed = t.resumed || live == nil && isTrouble(err) // the write may have happened all the same
	if err == nil && !p.DryRun && result.Action != apply.Unchanged {
		p.Live.Wrote(resource, result.Object)
	}
	return result, err
}

// mayCatchUp reports whether a write may have failed only because the server has not taken in its CRD yet.
func (p *pass) mayCatchUp(t *task) bool {
	if p.DryRun || t.item.Definition == nil {
		return false
	}
	at := slices.IndexFunc(p.results, func(r *Result) bool { return r.Key == t.item.Definition.Key })
	return at >= 0 && p.results[at].Outcome == Synced &&
		(t.item.Unserved != nil || p.results[at].Message != strings.ToLower(string(apply.Unchanged)))
}

// needsEarlierWrite reports whether a dry run was refused for want of a Namespace or CRD that the real sync would make.
func (p *pass) needsEarlierWrite(t *task, err error) bool {
	makesNamespace := func(other *task) bool { return IsNamespace(other.key) && other.key.Name == t.key.Namespace }
	return t.item.Definition != nil || apierrors.IsNotFound(err) && slices.ContainsFunc(p.tasks, makesNamespace)
}
