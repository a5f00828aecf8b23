// Package project says what an AppProject permits. It is a security boundary: whatever it cannot read or check, it
// refuses. It has no client and no clock.
package project

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/argo"
)

// ErrNotFound means that no project has the name that an Application gives.
var ErrNotFound = errors.New("does not exist")

// Rules are a project's own rules, with what global projects and project-scoped Secrets add. They never change.
type Rules struct {
	Name string
	// Spec is the merged spec. Its lists may be shared with the projects that they came from.
	Spec argo.ProjectSpec

	in *argo.Installation
}

// Resolve returns the rules of a project. Projects looks one up in the control namespace, and returns nil for none.
// Resolve is cheap enough to call for each use.
func Resolve(name string, projects func(name string) *argo.Project, in *argo.Installation) (*Rules, error) {
	own := projects(name)
	if own == nil {
		return nil, fmt.Errorf("project %s %w", name, ErrNotFound)
	}
	s := settingsOf(in)
	if s.err != nil {
		return nil, fmt.Errorf("project %s cannot be checked: globalProjects in argocd-cm: %w", name, s.err)
	}
	r := &Rules{Name: name, Spec: own.Spec, in: in}
	extend(&r.Spec.SourceRepos, s.repositories[name])
	for _, global := range s.globals {
		if global.name == name || !global.selector.Matches(labels.Set(own.Meta.Labels)) {
			continue
		}
		if p := projects(global.name); p != nil {
			r.inherit(&p.Spec)
		}
	}
	return r, nil
}

func (r *Rules) inherit(from *argo.ProjectSpec) {
	extend(&r.Spec.SourceRepos, from.SourceRepos)
	extend(&r.Spec.Destinations, from.Destinations)
	extend(&r.Spec.ClusterResourceWhitelist, from.ClusterResourceWhitelist)
	extend(&r.Spec.ClusterResourceBlacklist, from.ClusterResourceBlacklist)
	extend(&r.Spec.NamespaceResourceWhitelist, from.NamespaceResourceWhitelist)
	extend(&r.Spec.NamespaceResourceBlacklist, from.NamespaceResourceBlacklist)
	extend(&r.Spec.SyncWindows, from.SyncWindows)
	extend(&r.Spec.DestinationServiceAccounts, from.DestinationServiceAccounts)
}

// extend appends without writing to the list's array, which belongs to a project.
func extend[T any](list *[]T, more []T) { *list = append(slices.Clip(*list), more...) }

// refuse returns an error that says what the project does not permit.
func (r *Rules) refuse(format string, args ...any) error {
	return fmt.Errorf("project %s does not permit "+format, append([]any{r.Name}, args...)...)
}

// settings are what an Installation adds to projects.
type settings struct {
	in           *argo.Installation
	repositories map[string][]string // by project
	globals      []globalProject
	err          error
}

type globalProject struct {
	name     string
	selector labels.Selector
}

var latestSettings atomic.Pointer[settings]

func settingsOf(in *argo.Installation) *settings {
	if s := latestSettings.Load(); s != nil && s.in == in {
		return s
	}
	s := &settings{in: in, repositories: map[string][]string{}}
	for _, secret := range in.Secrets {
		if project := strings.TrimSpace(secret.Data["project"]); secret.Labels[argo.SecretTypeLabel] == "repository" {
			s.repositories[project] = append(s.repositories[project], secret.Data["url"])
		}
	}
	s.globals, s.err = readGlobals(in.Setting("globalProjects"))
	latestSettings.Store(s)
	return s
}

func readGlobals(setting string) ([]globalProject, error) {
	var entries []struct {
		ProjectName   string               `json:"projectName"`
		LabelSelector metav1.LabelSelector `json:"labelSelector"`
	}
	if err := yaml.Unmarshal([]byte(setting), &entries); err != nil {
		return nil, err
	}
	var globals []globalProject
	for _, entry := range entries {
		selector, err := metav1.LabelSelectorAsSelector(&entry.LabelSelector)
		if err != nil {
			return nil, err
		}
		globals = append(globals, globalProject{entry.ProjectName, selector})
	}
	return globals, nil
}
