package rollout

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// The ways in which a deletion reaches an object's dependents.
const (
	Foreground = "Foreground"
	Background = "Background"
	Orphan     = "Orphan"
)

// ConfirmAnnotation confirms the deletions of the Application that carries it.
const ConfirmAnnotation = "argocd.argoproj.io/deletion-approved"

// Spared returns why the object is never pruned, or never deleted with its set, or "". The verb is Prune or Delete.
func (o Present) Spared(verb string, options Options) string {
	switch marks := MarksOf(o.Object); {
	case options.With(marks.Options).Value(verb) == "false":
		return "it is under " + verb + "=false"
	case verb == "Delete" && marks.keep:
		return "it has the annotation " + helmKeepAnnotation + ": keep"
	case verb == "Delete" && IsCRD(o.Object.Key()):
		return "it is a CRD"
	default:
		return ""
	}
}

// Confirmation returns why deleting the object needs a confirmation, or "". The verb is Prune or Delete.
func (o Present) Confirmation(verb string, options Options) string {
	if options.With(MarksOf(o.Object).Options).Value(verb) == "confirm" {
		return "it is under " + verb + "=confirm"
	}
	return o.Guard
}

func toBeConfirmed(reason string) string {
	return fmt.Sprintf("to have its deletion confirmed, since %s; set the annotation %s to the current time", reason,
		ConfirmAnnotation)
}

func (p *pass) awaitConfirmation(pending []*task) string {
	for _, t := range pending {
		if t.stale == nil || p.Confirmed {
			continue
		}
		if reason := t.stale.Confirmation("Prune", p.Options); reason != "" {
			p.unconfirmed = true
			return waitingFor(t.key, toBeConfirmed(reason), 0)
		}
	}
	return ""
}

func (p *pass) whySpared() string {
	if p.Prune {
		return "ignored (no prune)"
	}
	return "ignored (requires pruning)"
}

func (p *pass) prune(ctx context.Context, t *task) error {
	if p.DryRun {
		t.end(Pruned, Succeeded, "pruned (dry run)")
		return nil
	}
	propagation := Foreground
	switch p.Options.Value("PrunePropagationPolicy") {
	case "background":
		propagation = Background
	case "orphan":
		propagation = Orphan
	}
	if err := p.removeOwned(ctx, *t.stale, propagation); err != nil {
		return err
	}
	t.end(Pruned, Running, "pruned")
	return nil
}

// removeOwned is remove for an object that another set may have taken over since it was read.
func (r *Runner) removeOwned(ctx context.Context, o Present, propagation string) error {
	live, key, uid := o.Object, o.Object.Key(), o.Object.String("metadata", "uid")
	// An object that is written without pause would defeat the precondition for ever, so the last attempt has none.
	for attempt := 0; r.Owns != nil && !isDeleting(live) && attempt < 3; attempt++ {
		err := r.Client.Delete(ctx, o.Resource, key.Namespace, key.Name, kube.DeleteOptions{
			Propagation: propagation, UID: uid, ResourceVersion: live.String("metadata", "resourceVersion"),
		})
		if err == nil {
			return r.Release(ctx, o.Resource, live)
		} else if !apierrors.IsConflict(err) {
			break
		}
		if live, err = Direct(r.Client).Get(ctx, o.Resource, key); live.String("metadata", "uid") != uid || !r.Owns(live) {
			return err
		}
		if was, is := MarksOf(o.Object), MarksOf(live); was.keep != is.keep || !slices.Equal(was.Options, is.Options) {
			return fmt.Errorf("%s was not deleted, since its sync options have just changed", key)
		}
	}
	return r.remove(ctx, o.Resource, live, propagation)
}

// remove deletes that very object, never a later one of its name, and lets go of it if it is a hook.
func (r *Runner) remove(ctx context.Context, resource kube.Resource, live manifest.Object, propagation string) error {
	if !isDeleting(live) {
		err := r.Client.Delete(ctx, resource, live.Namespace(), live.Name(),
			kube.DeleteOptions{Propagation: propagation, UID: live.String("metadata", "uid")})
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting %s: %w", live.Key(), err)
		}
	}
	return r.Release(ctx, resource, live)
}
