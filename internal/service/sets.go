package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appset"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/retry"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const setNamespaces = "applicationsetcontroller.namespaces"

func (s *Service) decodeSet(data []byte) (*argo.ApplicationSet, error) {
	set := &argo.ApplicationSet{}
	err := argo.DecodeAll(data, set)
	delete(set.Meta.Rest, "managedFields")
	// Only a shadow has edits of its own.
	if shown := s.store.Sets.Get(set.Meta.Namespace, set.Meta.Name); shown != nil {
		for _, c := range shown.Status.Conditions {
			if c.Type == argo.ShadowWarning {
				set.Status.Conditions = append(set.Status.Conditions, c)
			}
		}
	}
	return set, err
}

// CanSet reports whether the caller may take an action on an ApplicationSet.
func (c *Caller) CanSet(action string, set *argo.ApplicationSet) bool {
	return c.Can(access.ApplicationSets, action,
		access.AppObject(c.store.Namespace, set.Spec.ProjectName(), set.Meta.Namespace, set.Meta.Name))
}

// setSelection returns what to ask the cluster for, and which of its answers belong to the query and the caller.
func (c *Caller) setSelection(q api.SetQuery) (kube.Selection, func(*Caller, *argo.ApplicationSet) bool, error) {
	selection := kube.Selection{Resource: argo.ApplicationSets, Namespace: c.store.Namespace, Labels: q.Selector}
	if c.store.Installation().Param(setNamespaces) != "" {
		selection.Namespace = ""
	}
	_, err := labels.Parse(q.Selector)
	return selection, func(c *Caller, set *argo.ApplicationSet) bool {
		return equalIfSet(q.Name, set.Meta.Name) && equalIfSet(q.Namespace, set.Meta.Namespace) &&
			among(q.Projects, set.Spec.ProjectName()) && c.serves(setNamespaces, set.Meta.Namespace) &&
			c.CanSet(access.Get, set)
	}, coded(api.InvalidArgument, "the selector is not valid: ", err)
}

// ListSets returns the ApplicationSets that the caller may see, by name.
func (c *Caller) ListSets(ctx context.Context, q api.SetQuery) (*api.List[*argo.ApplicationSet], error) {
	selection, selects, err := c.setSelection(q)
	if err != nil {
		return nil, err
	}
	list := &api.List[*argo.ApplicationSet]{}
	list.Meta.ResourceVersion, err = c.store.Client.Each(ctx, selection, func(data []byte) error {
		// One that is malformed is shown as far as it can be read, since its status says what is wrong.
		if set, _ := c.decodeSet(data); selects(c, set) {
			list.Items = append(list.Items, set)
		}
		return nil
	})
	if apierrors.IsNotFound(err) {
		return list, nil // an installation may do without their CRD
	}
	slices.SortStableFunc(list.Items,
		func(a, b *argo.ApplicationSet) int { return cmp.Compare(a.Meta.Name, b.Meta.Name) })
	return list, err
}

// currentSet returns an ApplicationSet as the cluster has it, or nil.
func (s *Service) currentSet(ctx context.Context, ref api.SetRef) (*argo.ApplicationSet, error) {
	namespace := cmp.Or(ref.Namespace, s.store.Namespace)
	if !validName(ref.Name) || !s.serves(setNamespaces, namespace) {
		return nil, nil
	}
	data, err := s.store.Client.Call(ctx, argo.ApplicationSets, namespace, ref.Name, kube.Request{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	set, _ := s.decodeSet(data) // as in ListSets
	return set, nil
}

// set returns an ApplicationSet on which the caller may take the action. Only one who could see it in any project
// learns that it does not exist.
func (c *Caller) set(ctx context.Context, ref api.SetRef, action string) (*argo.ApplicationSet, error) {
	switch set, err := c.currentSet(ctx, ref); {
	case err != nil:
		return nil, err
	case set != nil && c.CanSet(action, set):
		return set, nil
	case set == nil &&
		c.Can(access.ApplicationSets, action, access.AppObject(c.store.Namespace, "*", ref.Namespace, ref.Name)):
		return nil, api.Errorf(api.NotFound, "applicationsets.argoproj.io %q not found", ref.Name)
	default:
		return nil, errDenied
	}
}

// GetSet returns one ApplicationSet.
func (c *Caller) GetSet(ctx context.Context, ref api.SetRef) (*argo.ApplicationSet, error) {
	return c.set(ctx, ref, access.Get)
}

// SetEvents returns the Events of an ApplicationSet.
func (c *Caller) SetEvents(ctx context.Context, ref api.SetRef) (*api.List[api.Event], error) {
	set, err := c.set(ctx, ref, access.Get)
	if err != nil {
		return nil, err
	}
	return eventsOf(ctx, c.store.Client, set.Meta.Namespace, set.Meta.UID)
}

// SetTree returns the Applications of an ApplicationSet.
func (c *Caller) SetTree(ctx context.Context, ref api.SetRef) (*api.Tree, error) {
	set, err := c.set(ctx, ref, access.Get)
	if err != nil {
		return nil, err
	}
	refTo := func(r kube.Resource, meta *argo.Meta) api.ObjectRef {
		return api.ObjectRef{
			Group: r.Group, Version: r.Version, Kind: r.Kind, Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID,
		}
	}
	tree, isSet := &api.Tree{}, func(o argo.OwnerReference) bool { return o.UID == set.Meta.UID }
	for _, app := range c.store.Apps.All() {
		if slices.ContainsFunc(app.Meta.OwnerReferences, isSet) {
			tree.Nodes = append(tree.Nodes, api.Node{
				ObjectRef:  refTo(argo.Applications, &app.Meta),
				ParentRefs: []api.ObjectRef{refTo(argo.ApplicationSets, &set.Meta)},
				Health:     healthOf(health.Result{Status: health.Status(app.Status.Health.Status)}),
				CreatedAt:  app.Meta.CreationTimestamp,
			})
		}
	}
	slices.SortFunc(tree.Nodes, func(a, b api.Node) int { return a.Key().Compare(b.Key()) })
	return tree, nil
}

// admit returns the part of an ApplicationSet that a caller may set, if they may create it. Access rules go by its
// project, so that must be the project of every Application that it can make.
func (c *Caller) admit(given *argo.ApplicationSet) (*argo.ApplicationSet, error) {
	set := &argo.ApplicationSet{
		APIVersion: argo.ApplicationSets.APIVersion(), Kind: argo.ApplicationSets.Kind, Spec: given.Spec,
		Meta: newMeta(&given.Meta, cmp.Or(given.Meta.Namespace, c.store.Namespace)),
	}
	if !c.CanSet(access.Create, set) || !c.serves(setNamespaces, set.Meta.Namespace) {
		return nil, errDenied
	}
	data, err := json.Marshal(set.Spec)
	if err != nil {
		return nil, err
	}
	spec, err := manifest.FromJSON(data)
	switch name := set.Spec.ProjectName(); {
	case err != nil:
		return nil, err
	case strings.Contains(name, "{{") || strays(map[string]any(spec), name):
		return nil, invalid("the API takes only an ApplicationSet whose templates all name one project, with no " +
			"templated project or keys beside it; apply any other with kubectl")
	case c.store.Project(name) == nil:
		return nil, invalid("ApplicationSet references project %s which does not exist", name)
	}
	return set, nil
}

// strays reports whether a template anywhere in a value could give an Application another project.
func strays(value any, project string) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return strays(item, project) })
	case map[string]any:
		template := manifest.Object(value).Map("template")
		for _, fields := range []manifest.Object{template, template.Map("spec")} {
			for key := range fields {
				if strings.Contains(key, "{{") {
					return true
				}
			}
		}
		return !equalIfSet(template.String("spec", "project"), project) ||
			strays(slices.Collect(maps.Values(value)), project)
	}
	return false
}

// GenerateSet returns the Applications that an ApplicationSet would make. It writes nothing.
func (c *Caller) GenerateSet(ctx context.Context, q api.GenerateSet) (answer api.Generated, err error) {
	set, err := c.admit(&q.ApplicationSet)
	if err != nil {
		return answer, err
	}
	answer.Applications, err = c.generator().Generate(ctx, set)
	return answer, coded(api.InvalidArgument, "unable to generate Applications of ApplicationSet: ", err)
}

// CreateSet makes an ApplicationSet, or with Upsert updates it. It accepts an equal one that exists.
func (c *Caller) CreateSet(ctx context.Context, q api.CreateSet) (saved *argo.ApplicationSet, err error) {
	set, err := c.admit(&q.ApplicationSet)
	if err != nil {
		return nil, err
	}
	if q.DryRun {
		generated, err := c.GenerateSet(ctx, api.GenerateSet{ApplicationSet: *set})
		for _, app := range generated.Applications {
			set.Status.Resources = append(set.Status.Resources, argo.ResourceStatus{
				Group: argo.Applications.Group, Version: argo.Applications.Version, Kind: argo.Applications.Kind,
				Namespace: set.Meta.Namespace, Name: app.Meta.Name,
			})
		}
		return set, err
	}
	err = retry.OnConflict(ctx, func(bool) error {
		next, reason, what := set, resourceCreated, "created ApplicationSet"
		switch saved, err = c.currentSet(ctx, api.SetRef{Name: set.Meta.Name, Namespace: set.Meta.Namespace}); {
		case err != nil:
			return err
		case saved == nil:
		case argo.Equal(saved.Spec, set.Spec) && sameMeta(&saved.Meta, &set.Meta):
			return nil
		case !q.Upsert:
			return differs("ApplicationSet")
		case !c.CanSet(access.Update, saved):
			return errDenied
		default:
			next, reason, what = saved, resourceUpdated, "updated ApplicationSets spec"
			next.Spec, next.Meta.Labels = set.Spec, merged(saved.Meta.Labels, set.Meta.Labels)
			next.Meta.Annotations = merged(saved.Meta.Annotations, set.Meta.Annotations)
			next.Meta.Finalizers = withAll(saved.Meta.Finalizers, set.Meta.Finalizers)
		}
		saved, err = save(ctx, c.store.Client, argo.ApplicationSets, &next.Meta, next, c.decodeSet)
		if retry.IsConflict(err) {
			return err // nothing was written, and it starts over
		}
		return c.auditSet(ctx, err, cmp.Or(saved, next), reason, what)
	})
	if err != nil {
		return nil, err
	}
	return saved, nil
}

// DeleteSet deletes an ApplicationSet, and with it its Applications.
func (c *Caller) DeleteSet(ctx context.Context, ref api.SetRef) (api.Empty, error) {
	set, err := c.set(ctx, ref, access.Delete)
	if err != nil {
		return api.Empty{}, err
	}
	err = c.store.Client.Delete(ctx, argo.ApplicationSets, set.Meta.Namespace, ref.Name,
		kube.DeleteOptions{UID: set.Meta.UID})
	return api.Empty{}, c.auditSet(ctx, err, set, resourceDeleted, "deleted ApplicationSets")
}

// ConfirmSetDeletion lets a set delete the Applications that its condition names.
func (c *Caller) ConfirmSetDeletion(ctx context.Context, q api.ConfirmSetDeletion) (api.Empty, error) {
	set, err := c.set(ctx, q.SetRef, access.Update)
	if err != nil {
		return api.Empty{}, err
	} else if q.Code == "" {
		return api.Empty{}, invalid("give the code that the set's condition names")
	}
	patch := manifest.Object{}
	patch.Set(q.Code, "metadata", "annotations", appset.ConfirmAnnotation)
	patch.Set(set.Meta.UID, "metadata", "uid")
	_, err = c.store.Client.Patch(ctx, argo.ApplicationSets, set.Meta.Namespace, q.Name, types.MergePatchType,
		[]byte(jsonOf(patch)), kube.WriteOptions{Manager: component})
	return api.Empty{}, c.auditSet(ctx, err, set, resourceUpdated, "confirmed the deletion of Applications")
}
