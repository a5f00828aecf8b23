// Package audit says what would happen if Plumb took over an installation. Its answers are the controllers' own.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/appset"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/controller"
	"github.com/plumbcd/plumb/internal/notify"
	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/internal/settings"
	"github.com/plumbcd/plumb/internal/store"
)

const parallelApps = 12

// A Report is the outcome of an audit. It names objects and fields, and never gives their values.
type Report struct {
	Namespace string `json:"namespace"`
	Apps      []App  `json:"applications"`
	Sets      []Set  `json:"applicationSets"`
	// NotHonoured are the settings in use whose effect would be lost, and NotNeeded those that have nothing to control.
	NotHonoured []string `json:"notHonoured"`
	NotNeeded   []string `json:"notNeeded"`
}

// A Set is what an ApplicationSet would do to its Applications.
type Set struct {
	Name    string `json:"name"`
	Steps   []Step `json:"steps,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// A Step is one thing that would be done to one object.
type Step struct {
	Action string `json:"action"`
	Object string `json:"object"`
	Detail string `json:"detail,omitempty"`
}

// Run audits the installation of a loader. It sends only reads and dry runs.
func Run(ctx context.Context, loader *appstate.Loader) (*Report, error) {
	s := loader.Store
	if _, set := s.Installation().ConfigMaps[argo.SettingsConfigMap]; !set && len(s.Projects.All()) == 0 {
		return nil, fmt.Errorf("the namespace %s holds no installation: it has no argocd-cm and no project", s.Namespace)
	}
	if err := s.Sets.Wait(ctx); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading the ApplicationSets: %w", err)
	}
	apps := s.Apps.All()
	r := &Report{Namespace: s.Namespace, Apps: make([]App, len(apps))}
	var group errgroup.Group
	group.SetLimit(parallelApps)
	group.Go(func() error {
		for name, forecast := range appset.Foresee(ctx, s, loader.Sources) {
			r.Sets = append(r.Sets, setOf(r.name(name), forecast))
		}
		return nil
	})
	for i, app := range apps {
		group.Go(func() error {
			name := r.name(store.NameOf(&app.Meta))
			r.Apps[i] = judge(name, app, controller.Foresee(ctx, loader, app))
			return nil
		})
	}
	_ = group.Wait() // a fault is a finding
	slices.SortFunc(r.Apps, func(a, b App) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(r.Sets, func(a, b Set) int { return cmp.Compare(a.Name, b.Name) })
	r.NotHonoured = slices.Concat(loader.Settings().Warnings, faultsOf(loader.Settings()), access.New(s).Problems(),
		notify.Faults(s))
	slices.Sort(r.NotHonoured)
	_, r.NotNeeded = settings.Unread(s.Installation())
	return r, ctx.Err()
}

func (r *Report) name(name store.Name) string {
	if name.Namespace == r.Namespace {
		return name.Name
	}
	return name.String()
}

func setOf(name string, forecast appset.Forecast) Set {
	set := Set{Name: name, Problem: forecast.Problem}
	for _, change := range forecast.Changes {
		set.Steps = append(set.Steps, Step{change.Action, change.App, phrase.List(change.Fields, mostNames)})
	}
	return set
}

// faultsOf returns the faults that otherwise show only in the Applications that meet them.
func faultsOf(current *settings.Settings) (faults []string) {
	if current.Fault != nil {
		faults = append(faults, "nothing would be synced: "+current.Fault.Error())
	}
	for _, cluster := range current.Clusters.All() {
		if _, err := cluster.RESTConfig(); err != nil {
			faults = append(faults, err.Error())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(current.Secrets)) {
		switch kind := current.Secrets[name].Labels[argo.SecretTypeLabel]; kind {
		case "repository-write", "repo-write-creds":
			faults = append(faults, fmt.Sprintf("Secret %s: the type %s is for the source hydrator", name, kind))
		}
	}
	return faults
}

// Clean reports whether a takeover would change nothing, but for the Applications that it cures.
func (r *Report) Clean() bool {
	return len(r.NotHonoured) == 0 &&
		!slices.ContainsFunc(r.Sets, func(s Set) bool { return len(s.Steps) > 0 || s.Problem != "" }) &&
		!slices.ContainsFunc(r.Apps, func(a App) bool {
			return a.Outcome == Differs || a.Due != "" || a.Refused != "" || len(a.NotHonoured) > 0
		})
}
