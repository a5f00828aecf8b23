package local

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/plumbcd/plumb/internal/appset/generate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

// maxDepth ends a chain of Applications in which each declares one with a new name.
const maxDepth = 16

// Load renders the path and every Application that it leads to, each after the one that declares it. A fault of one App
// is no error here.
func (w *Workspace) Load(ctx context.Context) ([]*App, error) {
	tree := w.repo.tree()
	if err := w.placeFiles(tree); err != nil {
		return nil, err
	}
	apps, err := w.walk(ctx, side{tree: tree, render: func(app *App) { w.render(ctx, tree, app) }})
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(apps, func(app *App) bool { return len(app.Manifests) > 0 || app.Err != nil }) &&
		len(apps) > 0 {
		apps[0].Warnings = append(apps[0].Warnings, "there are no objects in "+few(w.Paths))
	}
	return apps, w.checkChoice(apps)
}

func (w *Workspace) checkChoice(apps []*App) error {
	failed := func(app *App) bool { return app.Err != nil }
	if w.App != "" && len(apps) > 0 && apps[0].Defines && !slices.ContainsFunc(apps, failed) {
		return fmt.Errorf("%s leads to no Application named %s", few(w.Paths), w.App)
	}
	return nil
}

func (w *Workspace) walk(ctx context.Context, s side) ([]*App, error) {
	level, err := w.roots(ctx, s)
	if err != nil {
		return nil, err
	}
	all, seen, choosing := level, map[string]*App{}, w.App != ""
	for depth := 1; len(level) > 0 && !w.NoFollow; depth++ {
		if level = w.children(level, seen); depth > maxDepth && len(level) > 0 || len(seen) > generate.MaxApplications {
			return nil, fmt.Errorf("the Applications go on past the limit of %d levels or %d in all",
				maxDepth, generate.MaxApplications)
		}
		if i := slices.IndexFunc(level, w.isWanted); i >= 0 && choosing {
			chosen := level[i]
			chosen.chosen, choosing = true, false
			all, level, seen = nil, []*App{chosen}, map[string]*App{chosen.id: chosen}
		}
		each(len(level), func(i int) { s.render(level[i]) })
		if all = append(all, level...); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return w.withoutCovered(all), nil
}

func (w *Workspace) isWanted(app *App) bool {
	return app.set == nil && (app.Meta.Name == w.App || app.Meta.Namespace+"/"+app.Meta.Name == w.App)
}

func isDefinition(o manifest.Object) bool {
	kind := o.GVK()
	return kind == argo.Applications.GroupVersionKind || kind == argo.ApplicationSets.GroupVersionKind
}

// children returns the Apps that parents declare and that have not been seen, which ends every cycle.
func (w *Workspace) children(parents []*App, seen map[string]*App) (children []*App) {
	var found []*App
	var packs []manifest.Packed
	for _, parent := range parents {
		for _, packed := range parent.Manifests {
			if bytes.Contains(packed.JSON, []byte(`"kind":"Application`)) {
				found, packs = append(found, &App{Parent: parent}), append(packs, packed)
			}
		}
	}
	each(len(found), func(i int) { w.declare(found[i], packs[i]) })
	for _, app := range found {
		switch first := seen[app.id]; {
		case app.id == "":
		case first == nil:
			seen[app.id], children = app, append(children, app)
		case !argo.Equal(first.Declared.Object["spec"], app.Declared.Object["spec"]):
			app.Parent.Warnings = append(app.Parent.Warnings,
				app.Title+" is declared again, with another spec; only the first is followed")
		}
	}
	return children
}

// declare makes an App of an Application or a set, and leaves it empty for anything else.
func (w *Workspace) declare(app *App, packed manifest.Packed) {
	m, err := packed.Unpack()
	if err != nil || !isDefinition(m.Object) {
		return
	}
	meta := argo.Meta{Name: m.Object.Name()}
	app.Declared, app.Title = m, m.Object.Kind()+" "+meta.Name
	if m.Object.Kind() == argo.ApplicationSets.Kind {
		app.set, app.Err = argo.DecodeApplicationSet(packed.JSON)
	} else if app.Application, app.Err = argo.DecodeApplication(packed.JSON); app.Err == nil {
		app.Err = app.Stored.Fault
	}
	if app.Application == nil {
		app.Application = &argo.Application{Meta: meta}
	}
	app.Meta.Namespace = m.Object.Namespace()
	if !app.Parent.isPath() {
		app.Meta.Namespace = cmp.Or(app.Meta.Namespace, app.Parent.Spec.Destination.Namespace)
	}
	app.Meta.Namespace = cmp.Or(app.Meta.Namespace, w.settings.Namespace, defaultControl)
	if app.set != nil {
		app.set.Meta.Namespace = app.Meta.Namespace
	}
	if app.id = app.Title + " in " + app.Meta.Namespace; app.Err != nil {
		app.Err = fmt.Errorf("its definition cannot be read: %w", app.Err)
	}
}

// withoutCovered leaves out each folder that is also the source of an Application, which knows better how to render it.
func (w *Workspace) withoutCovered(apps []*App) []*App {
	covered := map[string]*App{}
	for _, app := range apps {
		for _, s := range app.Spec.AllSources() {
			if !app.isPath() && s.Path != "" && w.isMoving(s) {
				covered[path.Clean(s.Path)] = app
			}
		}
	}
	return slices.DeleteFunc(apps, func(app *App) bool {
		if !app.isPath() || app.Spec.Source.Path == "" {
			return false
		}
		by := covered[app.Spec.Source.Path]
		return by != nil && (app.Title != "" || app.Err == nil && len(by.Manifests) >= len(app.Manifests))
	})
}
