package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/project"
	"github.com/plumbcd/plumb/internal/retry"
	"github.com/plumbcd/plumb/internal/store"
)

// maxPatchGrowth bounds what a JSON patch may add by copying.
const maxPatchGrowth = 4 << 20

func unlessFalse(flag *bool) bool { return flag == nil || *flag }

// newMeta returns the part of metadata that a caller may set.
func newMeta(given *argo.Meta, namespace string) argo.Meta {
	return argo.Meta{
		Name: given.Name, Namespace: namespace, Labels: given.Labels, Annotations: given.Annotations,
		Finalizers: given.Finalizers,
	}
}

func sameMeta(a, b *argo.Meta) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		slices.Equal(a.Finalizers, b.Finalizers)
}

// merged returns the entries of both maps, those of over winning.
func merged(under, over map[string]string) map[string]string {
	all := make(map[string]string, len(under)+len(over))
	maps.Copy(all, under)
	maps.Copy(all, over)
	return all
}

// withAll returns a list with those of some names added that it lacks.
func withAll(list, names []string) []string {
	return slices.Concat(list, slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.Contains(list, name)
	}))
}

// CreateApp makes an Application. It takes neither an operation nor a status, and accepts an equal one that exists.
func (c *Caller) CreateApp(ctx context.Context, q api.CreateApp) (*argo.Application, error) {
	namespace := cmp.Or(q.Application.Meta.Namespace, c.store.Namespace)
	app := &argo.Application{
		APIVersion: argo.Applications.APIVersion(), Kind: argo.Applications.Kind,
		Meta: newMeta(&q.Application.Meta, namespace), Spec: q.Application.Spec,
	}
	if err := c.Check(access.Applications, "create", c.appName(app)); err != nil {
		return nil, err
	}
	if !c.serves("application.namespaces", namespace) {
		return nil, api.Errorf(api.PermissionDenied, "namespace '%s' is not permitted", namespace)
	}
	existing := c.currentApp(ctx, namespace, app.Meta.Name)
	switch {
	case existing == nil:
	case argo.Equal(existing.Spec, app.Spec) && sameMeta(&existing.Meta, &app.Meta) && c.CanApp("get", existing):
		return shown(existing), nil
	case !q.Upsert:
		return nil, differs("application")
	default:
		return c.editApp(ctx, existing, unlessFalse(q.Validate), func(old *argo.Application) (*argo.Application, error) {
			edited := *app
			edited.Meta.Labels = merged(old.Meta.Labels, app.Meta.Labels)
			edited.Meta.Annotations = merged(old.Meta.Annotations, app.Meta.Annotations)
			// A request says whether a deletion cascades. The other finalizers are for their controllers to remove.
			edited.Meta.Finalizers = withAll(slices.DeleteFunc(slices.Clone(old.Meta.Finalizers), func(name string) bool {
				return isCascade(name) && !slices.Contains(app.Meta.Finalizers, name)
			}), app.Meta.Finalizers)
			return &edited, nil
		})
	}
	if err := c.validate(ctx, app, unlessFalse(q.Validate)); err != nil {
		return nil, err
	}
	created, err := save(ctx, c.store.Client, argo.Applications, &app.Meta, app, argo.DecodeApplication)
	if c.auditApp(ctx, err, cmp.Or(created, app), resourceCreated, "created application") != nil {
		return nil, err
	}
	c.settle(ctx, func() bool { return c.store.Apps.Get(namespace, app.Meta.Name) != nil })
	return shown(created), nil
}

// UpdateApp replaces an Application's spec, labels, annotations and finalizers.
func (c *Caller) UpdateApp(ctx context.Context, q api.UpdateApp) (*argo.Application, error) {
	given := &q.Application.Meta
	q.Name, q.AppNamespace = cmp.Or(q.Name, given.Name), cmp.Or(q.AppNamespace, given.Namespace)
	app, err := c.app(ctx, q.AppRef, "update")
	if err != nil {
		return nil, err
	}
	return c.editApp(ctx, app, unlessFalse(q.Validate), func(*argo.Application) (*argo.Application, error) {
		return &argo.Application{Meta: *given, Spec: q.Application.Spec}, nil
	})
}

// UpdateSpec replaces an Application's spec.
func (c *Caller) UpdateSpec(ctx context.Context, q api.UpdateSpec) (*argo.Spec, error) {
	app, err := c.app(ctx, q.AppRef, "update")
	if err != nil {
		return nil, err
	}
	app, err = c.editApp(ctx, app, unlessFalse(q.Validate), func(old *argo.Application) (*argo.Application, error) {
		return &argo.Application{Meta: old.Meta, Spec: q.Spec}, nil
	})
	if err != nil {
		return nil, err
	}
	return &app.Spec, nil
}

// PatchApp changes what UpdateApp can.
func (c *Caller) PatchApp(ctx context.Context, q api.PatchApp) (*argo.Application, error) {
	app, err := c.app(ctx, q.AppRef, "get")
	if err != nil {
		return nil, err
	}
	return c.editApp(ctx, app, true, func(old *argo.Application) (*argo.Application, error) {
		document, err := argo.EncodeUpdate(old, shown(old))
		if err != nil {
			return nil, err
		}
		if document, err = patched(document, q.PatchType, []byte(q.Patch)); err != nil {
			return nil, coded(api.InvalidArgument, "the patch does not apply: ", err)
		}
		edited, err := argo.DecodeApplication(document)
		if err == nil {
			err = edited.Stored.Fault
		}
		return edited, coded(api.InvalidArgument, "the patched Application is not valid: ", err)
	})
}

func patched(document []byte, patchType string, patch []byte) ([]byte, error) {
	switch patchType {
	case "merge":
		return jsonpatch.MergePatch(document, patch)
	case "json", "":
		operations, err := jsonpatch.DecodePatch(patch)
		if err != nil {
			return nil, err
		}
		options := jsonpatch.NewApplyOptions()
		options.AccumulatedCopySizeLimit = maxPatchGrowth
		return operations.ApplyWithOptions(document, options)
	default:
		return nil, fmt.Errorf("its type is %q, but must be json or merge", patchType)
	}
}

// editApp writes what edit makes of an Application. If somebody else writes first, it starts over from their version.
func (c *Caller) editApp(
	ctx context.Context, app *argo.Application, render bool, edit func(*argo.Application) (*argo.Application, error),
) (*argo.Application, error) {
	var checked, sent, written *argo.Application
	err := retry.OnConflict(ctx, func(again bool) (err error) {
		if sent = nil; again {
			if app, err = c.store.FreshApp(ctx, app.Meta.Namespace, app.Meta.Name); err != nil {
				return err
			}
		}
		if !c.CanApp("update", app) {
			return errDenied
		}
		edited, err := edit(app)
		if err != nil {
			return err
		}
		if !equalIfSet(edited.Meta.Name, app.Meta.Name) || !equalIfSet(edited.Meta.Namespace, app.Meta.Namespace) {
			return invalid("an Application's name and namespace cannot change")
		}
		next := *app
		next.Spec, next.Stored.Fault = edited.Spec, nil
		if edited.Stored.Spec != nil { // the edit has seen the fields that Plumb does not know
			next.Stored.Spec = edited.Stored.Spec
		}
		next.Meta.Labels, next.Meta.Annotations = edited.Meta.Labels, edited.Meta.Annotations
		if next.Meta.Finalizers = edited.Meta.Finalizers; hidesLastApplied(app) {
			record := map[string]string{lastApplied: app.Meta.Annotations[lastApplied]}
			next.Meta.Annotations = merged(record, next.Meta.Annotations)
		}
		if next.Spec.ProjectName() != app.Spec.ProjectName() {
			if err := c.Check(access.Applications, "create", c.appName(&next)); err != nil {
				return err
			}
		}
		if checked == nil || !argo.Equal(checked.Spec, next.Spec) {
			if err := c.validate(ctx, &next, render && !argo.Equal(app.Spec, next.Spec)); err != nil {
				return err
			}
			checked = &next
		}
		sent = &next
		written, err = c.writeApp(ctx, sent)
		return err
	})
	if sent == nil || c.auditApp(ctx, err, sent, resourceUpdated, "updated application spec") != nil {
		return nil, err
	}
	return shown(written), nil
}

// writeApp stores an Application with a new spec.
func (s *Service) writeApp(ctx context.Context, app *argo.Application) (_ *argo.Application, err error) {
	if app.Stored.Spec, err = argo.KeepUnknown(app.Stored.Spec, &app.Spec); err != nil {
		return nil, err
	}
	body, err := argo.EncodeUpdate(app, app)
	if err != nil {
		return nil, err
	}
	data, err := store.Put(ctx, s.store.Client, argo.Applications, &app.Meta, body)
	if err != nil {
		return nil, err
	}
	s.store.Apps.Written(data)
	return argo.DecodeApplication(data)
}

// rules returns the rules of an Application's project, without telling an absent project from one that refuses it.
func (s *Service) rules(app *argo.Application) (*project.Rules, error) {
	rules, err := project.Resolve(app.Spec.ProjectName(), s.store.Project, s.store.Installation())
	if errors.Is(err, project.ErrNotFound) || err == nil && rules.AdmitsApp(app) != nil {
		return nil, invalid("app is not allowed in project %q, or the project does not exist", app.Spec.ProjectName())
	}
	return rules, err
}

// validate checks an Application against its project, and if asked renders it.
func (s *Service) validate(ctx context.Context, app *argo.Application, render bool) error {
	if !validName(app.Meta.Name) {
		return badName(app.Meta.Name)
	}
	rules, err := s.rules(app)
	if err != nil {
		return err
	}
	session := s.loader.Open(func(bool) {})
	defer session.Close()
	scope, err := session.Bind(app)
	faults, names := []error{err}, map[string]bool{}
	if len(app.Spec.AllSources()) == 0 {
		faults = append(faults, errors.New("the spec has neither source nor sources"))
	}
	for _, source := range app.Spec.AllSources() {
		if faults = append(faults, rules.PermitsSource(source.RepoURL)); source.Name != "" && names[source.Name] {
			faults = append(faults, fmt.Errorf("two sources have the name %s", source.Name))
		}
		names[source.Name] = true
	}
	if err = errors.Join(faults...); err == nil && render {
		err = (&look{Scope: scope}).render(ctx, appstate.Wanted(app), time.Now(), false)
	}
	return coded(api.InvalidArgument, "application spec for "+app.Meta.Name+" is invalid: ", err)
}
