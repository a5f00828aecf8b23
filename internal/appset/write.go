package appset

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plumbcd/plumb/internal/appset/generate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// keptAnnotations are set on an Application by those who work with it.
var keptAnnotations = []string{
	argo.RefreshAnnotation, "argocd.argoproj.io/hydrate", "notified.notifications.argoproj.io",
	"argocd.argoproj.io/deletion-approved", argo.PausedAnnotation, argo.PausedUntilAnnotation,
}

func (p *pass) owner() argo.OwnerReference {
	return argo.OwnerReference{
		APIVersion: argo.ApplicationSets.APIVersion(), Kind: argo.ApplicationSets.Kind,
		Name: p.set.Meta.Name, UID: p.set.Meta.UID, Controller: new(true), BlockOwnerDeletion: new(true),
	}
}

// spec returns the spec to write. In a RollingSync the set starts the syncs, so automated sync is off.
func (p *pass) spec(want *argo.Application) argo.Spec {
	spec := want.Spec
	if len(p.steps()) > 0 && spec.AutoSync() != nil {
		policy, automated := *spec.SyncPolicy, *spec.AutoSync()
		automated.Enabled, policy.Automated, spec.SyncPolicy = new(false), &automated, &policy
	}
	return spec
}

func (p *pass) creation(want *argo.Application) write {
	return write{want.Meta.Name, "CreateApplicationError", nil, func(ctx context.Context) error {
		app := *want
		app.Spec, app.Meta.OwnerReferences = p.spec(want), []argo.OwnerReference{p.owner()}
		_, err := p.call(ctx, argo.Applications, "", kube.Request{Method: http.MethodPost}, app)
		if apierrors.IsAlreadyExists(err) {
			p.queue.AddAfter(store.NameOf(&p.set.Meta), firstRetry) // the watch is about to tell
			return nil
		}
		return err
	}}
}

// update returns the write that an Application needs, if it needs one.
func (p *pass) update(
	ctx context.Context, want, live *argo.Application, allowed policy, ignored []ignoredPath,
) []write {
	name := want.Meta.Name
	if parent, _ := parentOf(live); parent != store.NameOf(&p.set.Meta) && controllerOf(live.Meta) != nil {
		owner := controllerOf(live.Meta)
		err := fmt.Errorf("the Application %s belongs to the %s %s", name, owner.Kind, owner.Name)
		p.problems = append(p.problems, problem{name, "UpdateApplicationError", err, true})
		return nil
	}
	// The right to make a set in one project is no right to the Applications of another.
	if controllerOf(live.Meta) == nil && live.Spec.ProjectName() != want.Spec.ProjectName() {
		err := fmt.Errorf("the Application %s is in another project; move it to %s first", name, want.Spec.ProjectName())
		p.problems = append(p.problems, problem{name, "UpdateApplicationError", err, true})
		return nil
	}
	current := comparableForm(live.Meta, generate.Normalize(live.Spec))
	target := current.Clone()
	if allowed.update {
		target = comparableForm(p.keep(want.Meta, live.Meta), p.spec(want))
		if err := keepIgnored(ctx, ignored, target, current); err != nil {
			p.invalid(name, err)
			return nil
		}
	}
	patch := manifest.Object(difference(current, target))
	if owner := controllerOf(live.Meta); owner == nil || owner.UID != p.set.Meta.UID {
		others := slices.DeleteFunc(slices.Clone(live.Meta.OwnerReferences), func(o argo.OwnerReference) bool {
			return o.Kind == argo.ApplicationSets.Kind && o.Name == p.set.Meta.Name
		})
		patch.Set(append(others, p.owner()), "metadata", "ownerReferences")
	}
	if len(patch) == 0 {
		p.settled[name] = live
		return nil
	}
	return []write{{name, "UpdateApplicationError", fieldsOf(patch), func(ctx context.Context) error {
		return p.patchApp(ctx, live, patch)
	}}}
}

// keep returns the generated metadata with what others may put on the live Application.
func (p *pass) keep(want, live argo.Meta) argo.Meta {
	keys := func(generated, present map[string]string, kept ...[]string) map[string]string {
		merged := make(map[string]string, len(generated))
		maps.Copy(merged, generated)
		for _, key := range slices.Concat(kept...) {
			if value, ok := present[key]; ok {
				merged[key] = value
			}
		}
		return merged
	}
	preserved := p.set.Spec.PreservedFields
	want.Labels = keys(want.Labels, live.Labels, preserved.Labels,
		argo.SplitList(p.setting("global.preserved.labels")))
	want.Annotations = keys(want.Annotations, live.Annotations, preserved.Annotations, keptAnnotations,
		argo.SplitList(p.setting("global.preserved.annotations")))
	for _, f := range live.Finalizers {
		if strings.HasPrefix(f, argo.PreDeleteFinalizer) ||
			strings.HasPrefix(f, argo.PostDeleteFinalizer) {
			want.Finalizers = append(slices.Clip(want.Finalizers), f)
		}
	}
	return want
}

// comparableForm returns what a set manages of an Application, spelt in one way.
func comparableForm(meta argo.Meta, spec argo.Spec) manifest.Object {
	data, _ := json.Marshal(argo.Application{Spec: spec, Meta: argo.Meta{ // all of it was read from JSON
		Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations,
		Finalizers: slices.Compact(slices.Sorted(slices.Values(meta.Finalizers))),
	}})
	o, _ := manifest.FromJSON(data)
	return o
}

// difference returns the JSON merge patch from one object to another.
func difference(from, to map[string]any) map[string]any {
	patch := map[string]any{}
	for key, value := range from {
		if _, kept := to[key]; kept {
			continue
		}
		// To remove all of these at once would take along what was added a moment ago, such as a request to refresh.
		if inner, isMap := value.(map[string]any); isMap && key == "annotations" && from["name"] != nil {
			patch[key] = difference(inner, nil)
		} else {
			patch[key] = nil
		}
	}
	for key, value := range to {
		if reflect.DeepEqual(from[key], value) {
			continue
		}
		before, wasMap := from[key].(map[string]any)
		if after, isMap := value.(map[string]any); wasMap && isMap {
			value = difference(before, after)
		}
		patch[key] = value
	}
	return patch
}

// patchApp sends a merge patch. Lists of metadata are shared with other controllers, so a patch of one of them holds
// only for the version that it was made from.
func (p *pass) patchApp(ctx context.Context, live *argo.Application, patch manifest.Object) error {
	patch.Set(live.Meta.UID, "metadata", "uid")
	_, finalizers := patch.Map("metadata")["finalizers"]
	if _, owners := patch.Map("metadata")["ownerReferences"]; finalizers || owners {
		patch.Set(live.Meta.ResourceVersion, "metadata", "resourceVersion")
	}
	data, err := p.call(ctx, argo.Applications, live.Meta.Name, patchRequest(""), patch)
	if err == nil {
		p.store.Apps.Written(data)
		slog.Info("updated an Application", "set", store.NameOf(&p.set.Meta).String(), "application", live.Meta.Name)
	}
	return err
}

// patchMeta changes one field of the set's metadata, unless the set has changed meanwhile.
func (p *pass) patchMeta(ctx context.Context, field string, value any) error {
	meta := map[string]any{field: value, "resourceVersion": p.set.Meta.ResourceVersion}
	data, err := p.call(ctx, argo.ApplicationSets, p.set.Meta.Name, patchRequest(""), map[string]any{"metadata": meta})
	if err == nil {
		p.store.Sets.Written(data)
	}
	return err
}

func patchRequest(subresource string) kube.Request {
	return kube.Request{Method: http.MethodPatch, Path: subresource, ContentType: string(types.MergePatchType)}
}

func (p *pass) call(
	ctx context.Context, r kube.Resource, name string, request kube.Request, body any,
) (data []byte, err error) {
	if request.Body, err = json.Marshal(body); err != nil {
		return nil, err
	}
	request.Query = url.Values{"fieldManager": {fieldManager}}
	return p.store.Client.Call(ctx, r, p.set.Meta.Namespace, name, request)
}

func (p *pass) confirmCurrent(ctx context.Context) error {
	o, err := p.store.Client.Get(ctx, argo.ApplicationSets, p.set.Meta.Namespace, p.set.Meta.Name)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	// The start of a deletion counts as a generation too.
	generation, _ := o.Int("metadata", "generation")
	if o.String("metadata", "uid") != p.set.Meta.UID || generation != p.set.Meta.Generation ||
		!p.owns(store.NameOf(&p.set.Meta)) {
		return errOutdated
	}
	return nil
}
