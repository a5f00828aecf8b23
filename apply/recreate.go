package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// deletionLimit is how long a recreation waits for finalizers to let the old object go.
const deletionLimit = time.Minute

// holdsOthers reports whether deleting the object deletes others that it does not own.
func (j *job) holdsOthers() bool {
	kind := j.prepared.GVK().GroupKind()
	return kind == kube.Namespaces.GroupKind() || kind == kube.CRDs.GroupKind()
}

func (j *job) forced() bool          { return j.Force && (j.DeleteContents || !j.holdsOthers()) }
func (j *job) alwaysRecreates() bool { return j.Replace && j.Force && !j.holdsOthers() }

func (j *job) mayRecreate(immutable []manifest.Path) bool {
	return j.forced() || j.prepared.GVK().Group == "rbac.authorization.k8s.io" &&
		slices.ContainsFunc(immutable, func(path manifest.Path) bool { return path.String() == "roleRef" })
}

// immutablePaths returns the fields for whose sake the server has refused to change an object in place.
func (j *job) immutablePaths(in intent, ans answer, err error) (paths []manifest.Path) {
	if in.live == nil || !isInvalid(err) || j.alwaysRecreates() {
		return nil
	}
	if len(ans.immutable) > 0 {
		return ans.immutable
	}
	for _, field := range immutableFields(err) {
		paths = append(paths, in.plan.Locate(field))
	}
	return paths
}

// anew returns the object to create in place of live.
func (j *job) anew(live manifest.Object) manifest.Object {
	sparing := diff.Sparing{Type: j.kind, Ignore: j.respected(), Scaled: j.scaled(live), Anew: true}
	o, _, _ := diff.Spare(j.prepared, live, sparing) // a rule that runs out of time is the comparison's to report
	return o
}

// tryAnew returns why the server would refuse to create the object once live is gone. It looks for an object of the
// same name only after admission and validation have passed.
func (j *job) tryAnew(ctx context.Context, live manifest.Object) error {
	r, err := j.resource(ctx)
	if err != nil {
		return err
	}
	o := j.anew(live)
	if r.Group == "" && r.Kind == "Service" {
		o = withoutHeldAddresses(o, live)
	}
	_, err = j.limited(ctx, func(ctx context.Context) (manifest.Object, error) {
		return j.client.Create(ctx, r, o, j.writeOptions(true))
	})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return j.sanitize(err, live)
}

// withoutHeldAddresses leaves out the addresses and ports that are taken only because the live Service has them.
func withoutHeldAddresses(service, live manifest.Object) manifest.Object {
	service = service.Clone()
	if ip := service.String("spec", "clusterIP"); ip != "None" && ip == live.String("spec", "clusterIP") {
		service.Delete("spec", "clusterIP")
		service.Delete("spec", "clusterIPs")
	}
	held := map[int64]bool{}
	each := func(o manifest.Object, visit func(holder manifest.Object, field string, port int64)) {
		for _, holder := range append(o.Maps("spec", "ports"), o.Map("spec")) {
			for _, field := range []string{"nodePort", "healthCheckNodePort"} {
				if port, ok := holder.Int(field); ok {
					visit(holder, field, port)
				}
			}
		}
	}
	each(live, func(_ manifest.Object, _ string, port int64) { held[port] = true })
	each(service, func(holder manifest.Object, field string, port int64) {
		if held[port] {
			delete(holder, field)
		}
	})
	return service
}

// recreate deletes live and creates the target, but only once a dry run has shown that the server would accept it.
// Should the server refuse it all the same, the old object is put back.
func (j *job) recreate(ctx context.Context, live manifest.Object) (Result, error) {
	r, err := j.resource(ctx)
	if err != nil {
		return Result{}, err
	}
	if err := j.tryAnew(ctx, live); isInvalid(err) {
		return Result{}, err
	} else if err != nil {
		return Result{}, fmt.Errorf("was not recreated, since the dry run of the new object failed: %w", err)
	}
	o, uid := j.anew(live), live.String("metadata", "uid")
	how := kube.DeleteOptions{Propagation: "Background", UID: uid, DryRun: j.DryRun}
	if j.Shield != nil && j.alwaysRecreates() {
		how.ResourceVersion = live.String("metadata", "resourceVersion")
	}
	if err := j.client.Delete(ctx, r, o.Namespace(), o.Name(), how); err != nil && !apierrors.IsNotFound(err) {
		return Result{}, j.sanitize(err, live)
	}
	if j.DryRun {
		return Result{Object: o.Clone(), Action: Recreated}, nil
	}
	// From here on, a caller that gives up must not leave the object deleted.
	steady := context.WithoutCancel(ctx)
	if err := j.awaitDeletion(ctx, r, uid); err != nil {
		return Result{}, err
	}
	stored, err := j.create(steady, o, false)
	if err == nil {
		return j.done(stored, Recreated, nil)
	}
	err = j.sanitize(err, live)
	if _, undoErr := j.client.Create(steady, r, restorable(live), kube.WriteOptions{Manager: Manager}); undoErr != nil {
		return Result{}, fmt.Errorf("was deleted, and neither the new object nor the old one could be created: %w", err)
	}
	return Result{}, fmt.Errorf("was put back as it had been, since the new object was refused: %w", err)
}

// restorable returns a deleted object in the form in which it can be created again.
func restorable(live manifest.Object) manifest.Object {
	o := diff.Prepare(live, nil).Clone()
	if o.Kind() == "Job" && !o.Bool("spec", "manualSelector") { // its selector holds the old uid
		o.Set(true, "spec", "manualSelector")
	}
	return o
}

var errStillThere = errors.New("is being deleted, but its finalizers still hold it; the next sync creates it anew")

// awaitDeletion returns once the object with a uid is gone. It looks once even if ctx has ended.
func (j *job) awaitDeletion(ctx context.Context, r kube.Resource, uid string) error {
	if current, err := j.read(context.WithoutCancel(ctx)); err == nil && current.String("metadata", "uid") != uid {
		return nil
	}
	ctx, stop := context.WithTimeout(ctx, deletionLimit)
	defer stop()
	selection := kube.Selection{
		Resource: r, Namespace: j.prepared.Namespace(), Fields: "metadata.name=" + j.prepared.Name(),
		MetadataOnly: true,
	}
	present, err := false, errStillThere
	j.client.Follow(ctx, selection, func(e kube.Event) {
		switch {
		case e.Type == kube.Listing:
			present = false
		case e.Type == kube.Put:
			present = present || e.Object.UID == uid
		case e.Type == kube.Deleted, e.Type == kube.Listed && !present:
			err = nil
			stop()
		}
	})
	return err
}
