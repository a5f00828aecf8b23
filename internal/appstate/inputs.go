package appstate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// A SpecError is a fault in what an Application asks for, as opposed to one in its sources or its cluster.
type SpecError struct{ Err error }

func (e SpecError) Error() string { return e.Err.Error() }

func (e SpecError) Unwrap() error { return e.Err }

// Inputs are everything that a render reads.
type Inputs struct {
	argo.Deployed
	// Extra changes with the inputs that are neither in a source nor in the spec. It is empty where there are none.
	Extra string

	request render.Request
	api     *kube.API
	reads   []manifest.Key // the ConfigMaps and Secrets that hold values
	asked   time.Time      // no listing of a repository is older
}

// Wanted returns an Application's sources, with no revisions yet.
func Wanted(app *argo.Application) argo.Deployed {
	return argo.NewDeployed(app.Spec.AllSources(), nil, len(app.Spec.Sources) > 0)
}

// Resolve reads sources at the given revisions, and otherwise at their target revisions. It uses no listing of a
// repository that began before notBefore.
func (sc *Scope) Resolve(ctx context.Context, want argo.Deployed, notBefore time.Time) (*Inputs, error) {
	sources, pinned := want.AllSources(), want.AllRevisions()
	if err := sc.checkSources(sources); err != nil {
		return nil, SpecError{err}
	}
	in := &Inputs{asked: notBefore, request: render.Request{
		App: sc.App.Meta.Name, Instance: sc.Instance, Namespace: sc.App.Spec.Destination.Namespace,
		Project: sc.Rules.Name, Settings: sc.Settings.Render, Inputs: make([]render.Input, len(sources)),
	}}
	revisions, faults := make([]string, len(sources)), make([]error, len(sources)+1)
	var others sync.WaitGroup
	for i, s := range sources {
		ref := source.RefOf(s, sc.Rules.Name)
		if i < len(pinned) && pinned[i] != "" {
			ref.Revision = pinned[i]
		}
		others.Go(func() {
			in.request.Inputs[i].Source = s
			in.request.Inputs[i].Snapshot, faults[i] = sc.session.loader.Sources.Resolve(ctx, ref, notBefore)
			revisions[i] = in.request.Inputs[i].Snapshot.Revision
		})
	}
	in.api, faults[len(sources)] = sc.View.Client.API(ctx)
	others.Wait()
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	in.Deployed = argo.NewDeployed(sources, revisions, len(want.Sources) > 0)
	in.request.KubeVersion, in.request.APIVersions = in.api.Version, in.api.APIVersions
	sc.allowRemotes(&in.request, notBefore, false)
	return in, sc.addExtras(ctx, in)
}

// ForgetSources makes the next Resolve download charts again, since a version can be published twice.
func (sc *Scope) ForgetSources() {
	for _, s := range sc.App.Spec.AllSources() {
		sc.session.loader.Sources.Forget(source.RefOf(s, sc.Rules.Name))
	}
}

// CheckSources returns why an Application cannot be rendered from sources under any project, or nil.
func CheckSources(app *argo.Application, sources []argo.Source) error {
	if _, hydrated := app.Spec.Rest["sourceHydrator"]; hydrated {
		return errors.New("spec.sourceHydrator is not supported; point spec.source at the hydrated branch")
	}
	if len(sources) == 0 {
		return errors.New("the spec has neither source nor sources")
	}
	if slices.ContainsFunc(sources, func(s argo.Source) bool { return s.RepoURL == "" }) {
		return errors.New("a source has no repoURL")
	}
	return nil
}

func (sc *Scope) checkSources(sources []argo.Source) error {
	if err := CheckSources(sc.App, sources); err != nil {
		return err
	}
	var faults []error
	for _, s := range sources {
		faults = append(faults, sc.Rules.PermitsSource(s.RepoURL), sc.Rules.Verifiable(s))
	}
	return errors.Join(faults...)
}

// Unhonoured names what the Application asks for in vain.
func Unhonoured(app *argo.Application) (warnings []string) {
	spec, options := &app.Spec, rollout.Options(app.Spec.Options())
	for _, name := range slices.Sorted(maps.Keys(spec.Rest)) {
		warnings = append(warnings, fmt.Sprintf("spec.%s is not a field that Plumb knows", name))
	}
	if spec.SyncPolicy != nil {
		for _, name := range slices.Sorted(maps.Keys(spec.SyncPolicy.Rest)) {
			warnings = append(warnings, fmt.Sprintf("spec.syncPolicy.%s is not a field that Plumb knows", name))
		}
		if spec.SyncPolicy.ManagedNamespaceMetadata != nil && !options.On("CreateNamespace") {
			warnings = append(warnings, "managedNamespaceMetadata has no effect without CreateNamespace=true")
		}
	}
	for _, option := range options.Unknown() {
		warnings = append(warnings, fmt.Sprintf("%q is not a sync option", option))
	}
	for _, name := range slices.Sorted(maps.Keys(app.Meta.Annotations)) {
		if strings.HasPrefix(name, argo.OwnPrefix) && !slices.Contains(argo.OwnAnnotations, name) {
			warnings = append(warnings, name+" is not an annotation that Plumb knows")
		}
	}
	return warnings
}
