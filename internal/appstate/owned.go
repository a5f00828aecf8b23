package appstate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/cluster"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// owned returns the live objects that are tied to the Application and that it may reach. It looks among the kinds of
// items and those that the status remembers, and also returns the remembered objects that it could not read.
func (sc *Scope) owned(ctx context.Context, items []*rollout.Item) (owned []*cluster.Entry, unreadable []Object) {
	type spot struct{ group, kind, namespace string }
	resources, faults := map[spot]kube.Resource{}, map[spot]error{}
	spotOf := func(key manifest.Key) spot { return spot{key.Group, key.Kind, key.Namespace} }
	for _, item := range items {
		if at := spotOf(item.Key); resources[at].Plural == "" && item.Unserved == nil && sc.Reach(item.Key) == nil {
			resources[at] = item.Resource
		}
	}
	known := sc.known()
	for _, o := range known {
		if at := spotOf(o.Key); resources[at].Plural == "" && faults[at] == nil && sc.Reach(o.Key) == nil {
			if resource, err := sc.served(ctx, o); err == nil {
				resources[at] = resource
			} else if !errors.Is(err, kube.ErrUnknownKind) {
				faults[at] = err
			}
		}
	}
	for at, resource := range resources {
		sc.View.Prefetch(resource, at.namespace)
	}
	for at, resource := range resources {
		if resource.Allows("watch") {
			faults[at] = sc.View.Watch(ctx, resource, at.namespace)
		}
	}
	owned = sc.View.Owned()
	watched := len(owned)
	for _, o := range known {
		_, found := slices.BinarySearchFunc(owned[:watched], o.Key, func(e *cluster.Entry, key manifest.Key) int {
			return e.Key.Compare(key)
		})
		if o.Status == "" || found {
			continue
		}
		resource := resources[spotOf(o.Key)]
		// It may still be there: its kind may have no watch, or one that has failed just now.
		if o.Err = faults[spotOf(o.Key)]; o.Err == nil && resource.Plural != "" && sc.Reach(o.Key) == nil {
			var entry *cluster.Entry
			entry, o.Err = sc.View.Entry(ctx, resource, o.Key)
			if entry != nil && entry.Owner == sc.Instance && !entry.Child {
				owned = append(owned, entry)
			}
		}
		if o.Err != nil {
			unreadable = append(unreadable, o)
		}
	}
	return slices.DeleteFunc(owned, func(e *cluster.Entry) bool {
		return sc.Reach(e.Key) != nil || sc.managesNamespace(e.Key)
	}), unreadable
}

// known returns the objects that the status names. Those that were there at the last comparison have a Status.
func (sc *Scope) known() (objects []Object) {
	for _, r := range sc.App.Status.Resources {
		objects = append(objects, Object{Key: r.Key(), Version: r.Version, Status: argo.SyncUnknown})
	}
	if state := sc.App.Status.OperationState; state != nil && state.SyncResult != nil && !state.Phase.Done() {
		for _, r := range state.SyncResult.Resources {
			objects = append(objects, Object{Key: r.Key(), Version: r.Version})
		}
	}
	return objects
}

// served returns the resource of a remembered object, in its old version if the cluster still serves that.
func (sc *Scope) served(ctx context.Context, o Object) (kube.Resource, error) {
	resource, err := sc.View.Client.Resource(ctx, o.Key.GroupKind().WithVersion(o.Version))
	if errors.Is(err, kube.ErrUnknownKind) {
		return sc.View.Client.Resource(ctx, o.Key.GroupKind().WithVersion(""))
	}
	return resource, err
}

// Present returns an Application's live objects for a sync or a deletion, each with its guard.
func (sc *Scope) Present(objects []Object, include func(*Object) bool) (present []rollout.Present) {
	for i := range objects {
		if o := &objects[i]; o.Live != nil && o.Live.Owner == sc.Instance && include(o) {
			live := o.Live.Object()
			present = append(present, rollout.Present{Resource: o.Live.Resource(), Object: live, Guard: sc.Guard(live)})
		}
	}
	return present
}

// Guard returns why a Namespace or CRD must not be deleted without a confirmation, or "".
func (sc *Scope) Guard(o manifest.Object) string {
	key, kind := o.Key(), rollout.DefinedKind(o)
	if !rollout.IsNamespace(key) && !rollout.IsCRD(key) {
		return ""
	}
	holds := func(r argo.ResourceStatus) bool {
		return rollout.IsNamespace(key) && r.Namespace == key.Name || rollout.IsCRD(key) && r.Key().GroupKind() == kind
	}
	var others []string
	for _, app := range sc.session.loader.Store.Apps.All() {
		if app.Meta.UID == sc.App.Meta.UID || !slices.ContainsFunc(app.Status.Resources, holds) {
			continue
		}
		if to, err := sc.Settings.Clusters.Find(app.Spec.Destination, app.Spec.ProjectName()); err == nil &&
			to.Server == sc.To.Server {
			others = append(others, app.InstanceName(sc.Settings.Namespace))
		}
	}
	if len(others) == 0 {
		return ""
	}
	return "it holds objects of the Application " + slices.Min(others)
}

// Orphans returns the objects of the destination namespace that belong to nothing, if the project asks for them.
func (sc *Scope) Orphans(ctx context.Context) (orphans []manifest.Key) {
	rules, namespace := sc.Rules.Orphans(), sc.App.Spec.Destination.Namespace
	if !rules.Enabled || namespace == "" {
		return nil
	}
	api, err := sc.View.Client.API(ctx)
	if err != nil {
		return nil
	}
	resources := slices.DeleteFunc(slices.Clone(api.Resources), func(r kube.Resource) bool {
		preferred, _ := api.Find(r.GroupKind().WithVersion(""))
		// Endpoints follow their Service without naming it as their owner.
		return !r.Namespaced || !r.Allows("watch") || r.Version != preferred.Version || r.Kind == "Endpoints" ||
			sc.Reach(manifest.Key{Group: r.Group, Kind: r.Kind, Namespace: namespace}) != nil
	})
	for _, r := range resources {
		sc.View.Prefetch(r, namespace)
	}
	for _, r := range resources {
		orphans = append(orphans, slices.DeleteFunc(sc.View.Loose(ctx, r, namespace, sc.appExists), rules.Exempt)...)
	}
	slices.SortFunc(orphans, manifest.Key.Compare)
	return orphans
}

func (sc *Scope) appExists(instance string) bool {
	namespace, name, elsewhere := strings.Cut(instance, "_")
	if !elsewhere {
		namespace, name = sc.Settings.Namespace, instance
	}
	return sc.session.loader.Store.Apps.Get(namespace, name) != nil
}

// Shared returns an error for each declared object that is tied to another Application.
func (sc *Scope) Shared(objects []Object) (faults []error) {
	for _, o := range objects {
		if o.Item != nil && o.Live != nil && o.Live.Owner != "" && o.Live.Owner != sc.Instance {
			faults = append(faults, fmt.Errorf("%s is part of the Applications %s and %s", o.Key, sc.Instance, o.Live.Owner))
		}
	}
	return faults
}
