package service

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

// renderError gives the error of a render its code.
func renderError(err error) error {
	if _, known := errors.AsType[*api.Error](err); known {
		return err
	}
	return coded(api.FailedPrecondition, "", err)
}

// Manifests renders an Application.
func (c *Caller) Manifests(ctx context.Context, q api.GetManifests) (*api.Manifests, error) {
	l, err := c.look(ctx, q.AppRef, "get")
	if err != nil {
		return nil, err
	}
	defer l.close()
	if err := l.renderAt(ctx, q.At, q.NoCache); err != nil {
		return nil, renderError(err)
	}
	answer := &api.Manifests{
		Namespace: l.App.Spec.Destination.Namespace, Server: l.To.Server, Revision: l.desired.Revision,
	}
	if types := l.desired.Result.Types; len(types) == 1 {
		answer.SourceType = types[0]
	}
	for _, item := range l.desired.Items {
		answer.Manifests = append(answer.Manifests, jsonOf(l.veil(diff.Redact(item.Manifest().Object), nil)))
	}
	return answer, nil
}

// ManagedResources compares an Application's objects with its sources. Hooks are left out, as in Argo CD.
func (c *Caller) ManagedResources(ctx context.Context, q api.ResourceQuery) (*api.List[api.ResourceDiff], error) {
	l, err := c.look(ctx, q.Ref(), "get")
	if err != nil {
		return nil, err
	}
	defer l.close()
	if err := l.renderAt(ctx, q.At, false); err != nil {
		return nil, renderError(err)
	}
	list := &api.List[api.ResourceDiff]{}
	for _, o := range l.Compare(ctx, l.desired).Objects {
		quiet := o.Status == argo.Synced && len(o.Added)+len(o.Faults) == 0
		if o.Status == "" || q.ChangesOnly && quiet || !equalIfSet(q.Group, o.Key.Group) ||
			!equalIfSet(q.Kind, o.Key.Kind) || !equalIfSet(q.Namespace, o.Key.Namespace) || !equalIfSet(q.Name, o.Key.Name) {
			continue
		}
		d := l.difference(ctx, &o)
		if !q.ChangesOnly {
			l.addStates(ctx, &d, &o)
		}
		list.Items = append(list.Items, d)
	}
	return list, ctx.Err()
}

// actionOf returns what a sync that prunes would do to an object, or "".
func actionOf(o *appstate.Object) string {
	switch {
	case o.Status != argo.OutOfSync:
		return ""
	case o.Stale:
		return api.Prune
	case o.Live == nil:
		return api.Create
	default:
		return api.Update
	}
}

func (l *look) difference(ctx context.Context, o *appstate.Object) api.ResourceDiff {
	d := api.ResourceDiff{ObjectRef: api.RefOf(o.Key, o.Version), Action: actionOf(o), Warning: l.scrub(o.Warning)}
	d.Modified, d.Faults = d.Action != "", l.faults(ctx, "", l.faultsOf(o)...)
	if o.Item != nil {
		d.File, d.Line = o.Item.Packed.Origin.File, o.Item.Packed.Origin.Line
		d.Changes, d.Added = l.changes(o, o.Changes, true), l.changes(o, o.Added, false)
	}
	return d
}

// faultsOf returns all that is wrong with an object.
func (l *look) faultsOf(o *appstate.Object) []error {
	faults := []error{o.Refused, o.Err, o.Blocked}
	if o.Item != nil {
		faults = append(faults, o.Item.Fault(l.Options()))
	}
	for _, fault := range o.Faults {
		faults = append(faults, fault)
	}
	return faults
}

func (l *look) addStates(ctx context.Context, d *api.ResourceDiff, o *appstate.Object) {
	var live, target, predicted manifest.Object
	if o.Live != nil {
		live = o.Live.Object()
		d.UID, d.ResourceVersion = live.String("metadata", "uid"), live.String("metadata", "resourceVersion")
	}
	if o.Item != nil {
		target, predicted = diff.Prepare(o.Item.Manifest().Object, nil), live
		if d.Modified {
			predicted = l.Preview(ctx, o.Item, live)
		}
	}
	_, target = l.redactPair(live, target)
	live, predicted = l.redactPair(live, predicted)
	d.TargetState, d.LiveState = jsonOf(target), jsonOf(live)
	live.Delete("metadata", "managedFields")
	predicted.Delete("metadata", "managedFields")
	d.NormalizedLiveState, d.PredictedLiveState = jsonOf(live), jsonOf(predicted)
}

func (l *look) changes(o *appstate.Object, changes []diff.Change, inSource bool) (shown []api.Change) {
	masked := l.maskedAnnotations(o.Key)
	for _, change := range changes {
		live, desired := l.scrubbed(change.Live, change.Desired), l.scrubbed(change.Desired, nil)
		if path := change.Path; len(masked) > 0 && len(path) > 1 && path[1].Field == "annotations" &&
			(len(path) == 2 || slices.Contains(masked, path[2].Field)) {
			live, desired = maskIfSet(live), maskIfSet(desired)
		}
		c := api.Change{
			Path: l.scrub(change.Path.String()), Live: valueOf(live), Desired: valueOf(desired), Manager: change.Manager,
		}
		if inSource {
			c.File, c.Line = o.Item.Packed.Origin.File, o.Item.Manifest().Line(change.Path)
		}
		shown = append(shown, c)
	}
	return shown
}

func maskIfSet(value any) any {
	if value == nil {
		return nil
	}
	return mask
}

func valueOf(value any) jsontext.Value {
	if value == nil {
		return nil
	}
	data, _ := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // it came from JSON
	return data
}
