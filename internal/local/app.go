package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/appset/generate"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// An App is objects that are rendered together: those of an Application, those of a path that the user named, or the
// Applications of an ApplicationSet.
type App struct {
	// Application is made up for a path, and holds only the metadata of a set.
	*argo.Application
	// Title is empty for the path itself.
	Title  string
	Parent *App
	// Declared is the Application or the set as it was written. It is empty for a path.
	Declared manifest.Manifest
	outcome

	set  *argo.ApplicationSet
	twin *App   // the same App in the working tree, if both must give the same objects
	id   string // equal for the same App in two revisions
	// chosen is set on the App that Options.App names.
	chosen bool
}

// An outcome is what rendering an App has given.
type outcome struct {
	Manifests []manifest.Packed
	// Defines is set where the manifests only define other Apps, and are not themselves deployed.
	Defines  bool
	Warnings []string
	Err      error

	result *render.Result
	inputs []render.Input
	// fetched is set if a source is not the local tree, and unreachable if something could not be fetched.
	fetched, unreachable bool
}

func (a *App) isPath() bool { return a.Declared.Object == nil }

// say makes a text about the App fit to be shown.
func (a *App) say(text string) string {
	if text = a.scrub(text); a.Title != "" {
		return a.Title + ": " + text
	}
	return text
}

func (a *App) scrub(text string) string {
	if a.result == nil {
		return text
	}
	return a.result.Scrub(text)
}

// Problems returns the warnings and errors of rendering.
func (w *Workspace) Problems(apps []*App) (warnings, faults []string) {
	if w.Cluster != nil {
		warnings = w.Cluster.warnings
	}
	for _, app := range apps {
		for _, warning := range app.Warnings {
			warnings = append(warnings, app.say(warning))
		}
		faults = append(faults, w.Faults(app, app.Err)...)
	}
	return warnings, faults
}

// instance is the name by which objects are tracked to the App. It is empty for a path that was given no name.
func (w *Workspace) instance(app *App) string {
	return app.InstanceName(cmp.Or(w.settings.Namespace, app.Meta.Namespace))
}

// render fills in an App's outcome, with tree standing for the local repository.
func (w *Workspace) render(ctx context.Context, tree source.Tree, app *App) {
	var unreachable atomic.Bool
	noting := func(err error) error {
		if err != nil {
			unreachable.Store(true)
		}
		return err
	}
	resolve := func(ctx context.Context, ref source.Ref) (source.Snapshot, error) {
		snapshot, err := w.resolve(ctx, tree, app, ref)
		return snapshot, noting(err)
	}
	request := render.Request{
		App: cmp.Or(app.Meta.Name, releaseName(app.Spec.Source)), Instance: w.instance(app),
		Namespace: app.Spec.Destination.Namespace, Project: app.Spec.ProjectName(),
		KubeVersion: w.KubeVersion, APIVersions: w.APIVersions, Settings: w.settings.Render, Hard: true, Lenient: w.Lenient,
		Fetch: func(ctx context.Context, ref source.Ref) (source.Snapshot, error) {
			snapshot, err := w.remotes.fetch(ctx, ref, "")
			return snapshot, noting(err)
		},
		Download: w.remotes.download,
	}
	switch {
	case app.Err != nil:
	case app.set != nil:
		app.Err = w.generate(ctx, app, resolve)
	default:
		if app.Err = w.gather(ctx, tree, app, &request, resolve); app.Err == nil {
			app.inputs = request.Inputs
			app.result, app.Err = w.renderer.Render(ctx, request)
		}
		if app.result != nil {
			app.Manifests, app.Err = app.result.Manifests, app.result.Fault
			app.Warnings = append(app.Warnings, app.result.Warnings...)
		}
	}
	app.unreachable = unreachable.Load()
}

type resolver func(context.Context, source.Ref) (source.Snapshot, error)

func (w *Workspace) resolve(ctx context.Context, tree source.Tree, app *App, ref source.Ref) (source.Snapshot, error) {
	own, moving, err := w.repo.isOwn(ref)
	if err != nil {
		return source.Snapshot{}, err
	} else if moving {
		facts, _ := w.repo.facts() // isOwn has read them
		return source.Snapshot{Revision: facts.head, Tree: tree}, nil
	}
	app.fetched = true
	if own {
		return w.remotes.fetch(ctx, ref, w.repo.root)
	}
	snapshot, err := w.remotes.fetch(ctx, ref, "")
	if err != nil && ref.Chart == "" && !own && w.repo.isGit {
		err = fmt.Errorf("%w (if that is this repository, add it as a remote or give --repo)", err)
	}
	return snapshot, err
}

// gather gives a request the App's inputs.
func (w *Workspace) gather(
	ctx context.Context, tree source.Tree, app *App, request *render.Request, resolve resolver,
) error {
	sources := app.Spec.AllSources()
	if app.isPath() {
		request.Inputs = []render.Input{{Source: sources[0], Snapshot: source.Snapshot{Revision: "local", Tree: tree}}}
		if len(w.outside) > 0 {
			request.Inputs = append(request.Inputs, render.Input{
				Source: argo.Source{Ref: outsideRef}, Snapshot: source.Snapshot{Tree: source.Files(w.outside)},
			})
		}
		return nil
	}
	if err := appstate.CheckSources(app.Application, sources); err != nil {
		return err
	}
	app.Warnings = appstate.Unhonoured(app.Application)
	for _, s := range sources {
		snapshot, err := resolve(ctx, source.RefOf(s, ""))
		if err != nil {
			return err
		}
		request.Inputs = append(request.Inputs, render.Input{Source: s, Snapshot: snapshot})
	}
	_, err := w.extras(app).AddTo(ctx, request)
	return err
}

func (w *Workspace) extras(app *App) appstate.Extras {
	extras := appstate.Extras{App: app.Application, Reach: func(manifest.Key) error { return nil }}
	if w.Cluster != nil && w.Cluster.holds(app) {
		extras.Client, extras.Values = w.Cluster.client, rollout.Direct(w.Cluster.client).Get
		return extras
	}
	extras.Values = func(_ context.Context, _ kube.Resource, key manifest.Key) (manifest.Object, error) {
		app.Warnings = append(app.Warnings, fmt.Sprintf("the values in %s are left out, since they are in the cluster", key))
		return nil, appstate.ErrLeftOut
	}
	return extras
}

// generate gives a set its Applications.
func (w *Workspace) generate(ctx context.Context, app *App, resolve resolver) error {
	in := *w.settings.Installation
	in.Namespace = cmp.Or(in.Namespace, app.Meta.Namespace)
	inputs := generate.Inputs{Installation: &in, Tree: func(ctx context.Context, ref source.Ref) (source.Tree, error) {
		snapshot, err := resolve(ctx, ref)
		return snapshot.Tree, err
	}}
	unknown := errors.New("there is no cluster to ask; give their Secrets with --settings")
	if w.Cluster != nil {
		var secrets []manifest.Object
		secrets, unknown = w.Cluster.registered()
		in.Secrets, inputs.Client = map[string]argo.Config{}, w.Cluster.client
		addConfigs(&in, secrets)
		maps.Copy(in.Secrets, w.settings.Secrets)
	}
	result, err := generate.Generate(ctx, app.set, inputs)
	if app.Defines = true; result.ReadClusters && unknown != nil && len(in.Secrets) == 0 {
		app.Warnings = append(app.Warnings, "the registered clusters are not known: "+unknown.Error())
	}
	origin := manifest.Origin{File: app.Declared.Origin.File, Line: app.Declared.Line(manifest.Fields("spec", "template"))}
	for _, generated := range result.Apps {
		data, fault := json.Marshal(generated, json.Deterministic(true))
		app.Manifests, err = append(app.Manifests, manifest.Packed{JSON: data, Origin: origin}), errors.Join(err, fault)
	}
	return err
}
