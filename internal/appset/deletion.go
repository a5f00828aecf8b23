package appset

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// The annotations of the guard against mass deletion.
const (
	limitAnnotation = "plumb.dev/deletion-limit"
	// ConfirmAnnotation, on a set, holds the code of the deletion that may go ahead.
	ConfirmAnnotation = "plumb.dev/confirm-deletion"

	defaultLimit = "50%"
	// smallDeletion is how many Applications may go whatever share of their set they are.
	smallDeletion = 5
)

// guardDeletion returns an error that says how to confirm a deletion, if it is too large to go without that.
func guardDeletion(annotations map[string]string, doomed []*argo.Application, total int) error {
	if len(doomed) == 0 {
		return nil
	}
	setting := cmp.Or(annotations[limitAnnotation], defaultLimit)
	limit, isShare, ok := countOrShare(setting, total)
	if !ok {
		return fmt.Errorf("nothing is deleted while %s is %q: it must be a count or a percentage", limitAnnotation,
			setting)
	}
	if len(doomed) <= limit || isShare && len(doomed) <= smallDeletion {
		return nil
	}
	// The code stands for these very objects, so an annotation that stays in git confirms no later deletion.
	digest := sha256.New()
	names := make([]string, len(doomed))
	for i, app := range doomed {
		names[i] = app.Meta.Name
		digest.Write([]byte(app.Meta.UID))
	}
	code := fmt.Sprintf("delete-%d-%x", len(doomed), digest.Sum(nil)[:4])
	if annotations[ConfirmAnnotation] == code {
		return nil
	}
	// The code must survive the cut of a condition's message.
	return fmt.Errorf("this change would delete %d of %d Applications (%s), and waits; "+
		"to confirm it, annotate the set with %s=%s",
		len(doomed), total, phrase.Cut(phrase.List(names, smallDeletion), 400), ConfirmAnnotation, code)
}

// countOrShare reads a number, or a percentage of a total, which is rounded down.
func countOrShare(text string, total int) (n int, isShare, ok bool) {
	text, isShare = strings.CutSuffix(text, "%")
	value, err := strconv.ParseUint(text, 10, 31)
	if n = int(value); isShare {
		n = total * n / 100
	}
	return n, isShare, err == nil
}

func (p *pass) deletions(apps []*argo.Application) []write {
	writes := make([]write, len(apps))
	for i, app := range apps {
		writes[i] = write{app.Meta.Name, "DeleteApplicationError", nil, func(ctx context.Context) error {
			return p.delete(ctx, app)
		}}
	}
	return writes
}

// delete reads the Application again, since the watch may not have told yet that it has left the set. The garbage
// collector releases it just before it lets a set go that was deleted with --cascade=orphan.
func (p *pass) delete(ctx context.Context, planned *argo.Application) error {
	set := store.NameOf(&p.set.Meta)
	app, err := p.store.FreshApp(ctx, planned.Meta.Namespace, planned.Meta.Name)
	if parent, _ := parentOf(app); err != nil || parent != set || app.Meta.UID != planned.Meta.UID {
		return unlessGone(err)
	}
	if deleting(app) {
		return nil // an earlier pass has decided on its objects
	}
	if kept := withoutFinalizer(app.Meta); len(kept) < len(app.Meta.Finalizers) && p.leavesObjects(app) {
		if err := p.patchApp(ctx, app, manifest.Object{"metadata": map[string]any{"finalizers": kept}}); err != nil {
			return err
		}
	}
	err = p.store.Client.Delete(ctx, argo.Applications, app.Meta.Namespace, app.Meta.Name,
		kube.DeleteOptions{UID: app.Meta.UID})
	if err == nil {
		slog.Info("deleted an Application", "set", set.String(), "application", app.Meta.Name)
	}
	return unlessGone(err)
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// leavesObjects reports whether an Application's objects outlive it, whatever finalizer it has.
func (p *pass) leavesObjects(app *argo.Application) bool {
	// It may have left the set in the very change that asked for this, and so have had no update. A finalizer that a
	// template or patch names still counts.
	if p.set.Spec.SyncPolicy.PreserveResourcesOnDeletion {
		spec, _ := json.Marshal(p.set.Spec) // it was read from JSON
		if !bytes.Contains(spec, []byte(argo.ResourcesFinalizer)) {
			return true
		}
	}
	// The objects of a cluster that is no longer registered cannot be deleted.
	_, err := p.settings.clusters.Find(app.Spec.Destination, app.Spec.ProjectName())
	return errors.Is(err, destination.ErrNotRegistered)
}

// withoutFinalizer drops the resources finalizer in each of its forms.
func withoutFinalizer(meta argo.Meta) []string {
	return slices.DeleteFunc(slices.Clone(meta.Finalizers), func(f string) bool {
		return strings.HasPrefix(f, argo.ResourcesFinalizer)
	})
}

func (p *pass) deletesInReverse() bool {
	return len(p.steps()) > 0 && strings.EqualFold(p.set.Spec.Strategy.DeletionOrder, "Reverse")
}

// finalize does what must come before the garbage collector takes the Applications of a deleted set. Each write
// brings the next pass, and the pass that has nothing to wait for lets the set go.
func (p *pass) finalize(ctx context.Context) error {
	apps := p.appsOf(store.NameOf(&p.set.Meta))
	var writes []write
	waiting := false
	// A policy that cannot be read allows no deletion.
	if allowed, _ := p.policy(); !allowed.delete {
		for _, app := range apps {
			others := slices.DeleteFunc(slices.Clone(app.Meta.OwnerReferences), func(o argo.OwnerReference) bool {
				return o.UID == controllerOf(app.Meta).UID
			})
			writes = append(writes, write{app.Meta.Name, "", nil, func(ctx context.Context) error {
				return p.patchApp(ctx, app, manifest.Object{"metadata": map[string]any{"ownerReferences": others}})
			}})
		}
	} else if slices.Contains(p.set.Meta.Finalizers, "orphan") {
		return nil // the garbage collector is releasing them
	} else if p.deletesInReverse() {
		last := p.lastStep(apps)
		waiting, writes = len(last) > 0, p.deletions(slices.DeleteFunc(last, deleting))
	}
	if err := p.send(ctx, writes); err != nil {
		return err
	} else if len(p.problems) > 0 {
		return p.problems[0].err
	}
	if kept := withoutFinalizer(p.set.Meta); !waiting && len(writes) == 0 && len(kept) < len(p.set.Meta.Finalizers) {
		return p.patchMeta(ctx, "finalizers", kept)
	}
	return nil
}

// lastStep returns the Applications of the last step that has any.
func (p *pass) lastStep(apps []*argo.Application) (last []*argo.Application) {
	highest := 0
	for _, app := range apps {
		if step := stepOf(p.steps(), app); step > highest {
			highest, last = step, []*argo.Application{app}
		} else if step == highest {
			last = append(last, app)
		}
	}
	return last
}
