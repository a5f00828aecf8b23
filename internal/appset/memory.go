package appset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/plumbcd/plumb/internal/appset/generate"
	"github.com/plumbcd/plumb/internal/appset/scm"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/internal/project"
	"github.com/plumbcd/plumb/internal/source"
)

// memory saves a set work between passes. Nothing is wrong without it. All but its atomic fields belong to the one
// pass that is running.
type memory struct {
	since time.Time // when the set came to this replica
	uid   string
	// generated is nil until the first generation has ended.
	generated atomic.Pointer[generation]
	// pushed says that a push has outdated the generation.
	pushed atomic.Bool
	// due is when to generate again, and zero for never.
	due time.Time

	// settled holds each live Application that was last found equal to what this generation wants.
	settled map[string]*argo.Application
	// refreshed holds the revisions for which each Application was last asked to refresh.
	refreshed map[string][]string
	lookup    lookup
	// wholeRollout is the last status.applicationStatus, if the set had room for only a part of it.
	wholeRollout []argo.RolloutStatus
	// sentStatus is the digest of the status last written, and sentVersion the set's version after that.
	sentStatus  [sha256.Size]byte
	sentVersion string
	// shown is what a shadow last said of the set.
	shown string
}

// A generation is the outcome of running a set's generators, and what they were run on.
type generation struct {
	generate.Result

	err      error
	began    time.Time
	backoff  time.Duration
	retryAt  time.Time // when a service's rate limit ends
	spec     int64     // the set's metadata.generation
	settings *settings
	project  *argo.Project
}

// Generate returns the Applications that a set, stored or not, would have now. It changes nothing.
func (c *Controller) Generate(ctx context.Context, set *argo.ApplicationSet) ([]*argo.Application, error) {
	inputs := c.inputs(set, c.store.Installation())
	inputs.EnvironmentTokens = false
	result, err := generate.Generate(ctx, set, inputs)
	return result.Apps, err
}

// noProject is a name that no project can have. A set whose project is a template gets no project's own credentials,
// not even those of default.
const noProject = "(none)"

func (c *Controller) inputs(set *argo.ApplicationSet, in *argo.Installation) generate.Inputs {
	began := time.Now()
	tree := func(ctx context.Context, ref source.Ref) (source.Tree, error) {
		if ref.Project != "" {
			// The project's credentials are about to be used, and its demand for signatures covers generators too.
			rules, err := project.Resolve(ref.Project, c.store.Project, in)
			if err != nil {
				return nil, err
			}
			err = errors.Join(rules.AdmitsApp(&argo.Application{Meta: set.Meta}),
				rules.Verifiable(argo.Source{RepoURL: ref.URL}))
			if err != nil {
				return nil, err
			}
		}
		ref.Project = cmp.Or(ref.Project, noProject)
		snapshot, err := c.sources.Resolve(ctx, ref, began)
		return snapshot.Tree, err
	}
	return generate.Inputs{Installation: in, Tree: tree, Client: c.store.Client, EnvironmentTokens: true}
}

// generation returns what the set generates, and runs its generators only if that may have changed.
func (p *pass) generation(ctx context.Context) *generation {
	last := p.generated.Load()
	g := &generation{spec: p.set.Meta.Generation, settings: p.settings,
		project: p.store.Project(p.set.Spec.ProjectName())}
	_, asked := p.set.Meta.Annotations[refreshAnnotation]
	if last != nil && !asked && last.waits(g) {
		return last
	}
	pushed, due := p.pushed.Swap(false), !p.due.IsZero() && !time.Now().Before(p.due)
	if last != nil && !asked && !pushed && !due && !last.outdatedBy(g) {
		return last
	}
	g.began = time.Now()
	g.Result, g.err = generate.Generate(ctx, p.set, p.inputs(p.set, p.settings.Installation))
	p.due, p.settled = time.Time{}, map[string]*argo.Application{}
	if g.Interval > 0 {
		p.due = time.Now().Add(g.Interval)
	}
	if g.err != nil {
		if g.backoff = 5 * firstRetry; last != nil {
			g.backoff = min(max(g.backoff, 2*last.backoff), lastRetry)
		}
		if retry := time.Now().Add(g.backoff); p.due.IsZero() || retry.Before(p.due) {
			p.due = retry
		}
		if refusal, ok := errors.AsType[*scm.Refusal](g.err); ok {
			g.retryAt = refusal.RetryAt
		}
		if g.retryAt.After(p.due) {
			p.due = g.retryAt
		}
	}
	p.generated.Store(g)
	return g
}

// waits reports whether a rate limit still holds for next. Only another spec or token may get past it.
func (g *generation) waits(next *generation) bool {
	was, now := g.settings, next.settings
	return time.Now().Before(g.retryAt) && g.spec == next.spec &&
		!anyDiffers(g.Secrets, was.Secrets, now.Secrets) && !anyDiffers(g.ConfigMaps, was.ConfigMaps, now.ConfigMaps)
}

// outdatedBy reports whether the inputs of next could give another outcome. Most changes of a Secret cannot, and must
// not use up a service's rate limit.
func (g *generation) outdatedBy(next *generation) bool {
	was, now := g.settings, next.settings
	switch {
	case g.spec != next.spec, g.err != nil && g.mendedBy(next):
		return true
	case was == now:
		return false
	case !maps.Equal(was.generatorParams(), now.generatorParams()):
		return true
	}
	return g.ReadClusters && !slices.EqualFunc(was.clusters.All(), now.clusters.All(),
		func(a, b *destination.Cluster) bool {
			return a.Secret == b.Secret && a.Name == b.Name && a.Server == b.Server && a.Project == b.Project &&
				maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations)
		})
}

// mendedBy reports whether something that a failed generation has read is different for next.
func (g *generation) mendedBy(next *generation) bool {
	was, now := g.settings, next.settings
	secrets, configMaps := slices.Clone(g.Secrets), slices.Clone(g.ConfigMaps)
	if len(g.Refs) > 0 {
		if g.project != next.project {
			return true
		}
		secrets = slices.Concat(secrets, was.repositorySecrets(), now.repositorySecrets())
		configMaps = append(configMaps, argo.SettingsConfigMap, argo.KnownHostsConfigMap, argo.TLSCertsConfigMap)
	}
	return anyDiffers(secrets, was.Secrets, now.Secrets) || anyDiffers(configMaps, was.ConfigMaps, now.ConfigMaps)
}

func anyDiffers(names []string, was, now map[string]argo.Config) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return !maps.Equal(was[name].Data, now[name].Data) || !maps.Equal(was[name].Labels, now[name].Labels)
	})
}

func (s *settings) repositorySecrets() (names []string) {
	for name, secret := range s.Secrets {
		if kind := secret.Labels[argo.SecretTypeLabel]; kind == "repository" || kind == "repo-creds" {
			names = append(names, name)
		}
	}
	return names
}

// generatorParams returns the keys of argocd-cmd-params-cm that can bear on a set.
func (s *settings) generatorParams() map[string]string {
	params := maps.Clone(s.ConfigMaps[argo.ParamsConfigMap].Data)
	maps.DeleteFunc(params, func(key, _ string) bool {
		return !strings.HasPrefix(key, "application") && !strings.HasPrefix(key, "reposerver.")
	})
	return params
}
