// Package generate computes the Applications of an ApplicationSet. It writes nothing and keeps no state, and needs a
// cluster only for the generators that read one.
package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// The limits on one set.
const (
	MaxApplications = 50_000
	MaxDuration     = 10 * time.Minute
)

// Inputs are what generators read.
type Inputs struct {
	// Installation gives clusters, plugins, tokens and settings. Nil stands for an empty one.
	Installation *argo.Installation
	// Tree returns a git repository at a revision. It is called once for each.
	Tree func(context.Context, source.Ref) (source.Tree, error)
	// Client reads cluster decisions, and Secrets outside the control namespace. It may be nil.
	Client *kube.Client
	// EnvironmentTokens lets a generator without a token use GITHUB_TOKEN, GITLAB_TOKEN or GITEA_TOKEN. A set names
	// the server that gets the token, so this is not for sets from just anyone.
	EnvironmentTokens bool
}

// A Result is what a set generates, and what that depends on.
type Result struct {
	// Apps are in the generators' order. Two may have one name.
	Apps []*argo.Application
	// Refs are the repositories that were read.
	Refs []source.Ref
	// PullRequests are the generators of that kind that ran, with their parameters filled in.
	PullRequests []*argo.PullRequestGenerator
	// ReadClusters says whether the registered clusters matter.
	ReadClusters bool
	// Secrets and ConfigMaps name those of the control namespace that generators looked for.
	Secrets, ConfigMaps []string
	// Interval is how often the set should be generated again, and 0 for never.
	Interval time.Duration
}

// ErrTemplate marks a fault in making an Application from its parameters, as opposed to one of a generator.
var ErrTemplate = errors.New("template")

// Generate returns a set's Applications. With an error there are none, and the rest of the Result still holds.
func Generate(ctx context.Context, set *argo.ApplicationSet, inputs Inputs) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, MaxDuration)
	defer cancel()
	if inputs.Installation == nil {
		inputs.Installation = &argo.Installation{Namespace: set.Meta.Namespace}
	}
	engine, err := newEngine(ctx, &set.Spec)
	if err := cmp.Or(set.Fault, err); err != nil {
		return Result{}, err
	}
	r := &run{
		Inputs: inputs, set: set, engine: engine, trees: map[source.Ref]source.Tree{},
		clusters: sync.OnceValue(func() []*destination.Cluster {
			return destination.Parse(inputs.Installation, nil).All()
		}),
	}
	if err := r.generate(ctx); err != nil {
		r.result.Apps = nil
		return r.result, err
	}
	return r.result, nil
}

// A run is one generation of one set.
type run struct {
	Inputs
	*engine

	set      *argo.ApplicationSet
	trees    map[source.Ref]source.Tree
	clusters func() []*destination.Cluster
	result   Result
}

// params are the parameters of one Application: nested for Go templates, and else strings under dotted keys.
type params = map[string]any

func (r *run) generate(ctx context.Context) error {
	for i := range r.set.Spec.Generators {
		outputs, err := r.evaluate(ctx, &r.set.Spec.Generators[i], fmt.Sprintf("generators[%d]", i), 0)
		if err != nil {
			return err
		}
		for _, out := range outputs {
			if len(r.result.Apps)+len(out.all) > MaxApplications {
				return errTooMany
			}
			template := overlay(r.set.Spec.Template, out.template)
			for n, p := range out.all {
				app, err := r.application(template, p)
				if err != nil {
					return fmt.Errorf("%w for item %d of generators[%d]: %w", ErrTemplate, n+1, i, err)
				}
				r.result.Apps = append(r.result.Apps, app)
			}
		}
	}
	return nil
}

var errTooMany = fmt.Errorf("the set would have more than %d Applications", MaxApplications)

// An output is what one kind of generator gives.
type output struct {
	template manifest.Object
	all      []params
}

// A kind is one that a generator has.
type kind struct {
	name     string
	base     *argo.GeneratorBase
	interval time.Duration
	list     func() ([]params, error)
}

func (r *run) kinds(ctx context.Context, g *argo.Generator, place string, depth int) []kind {
	const external = 30 * time.Minute
	polled := 3 * time.Minute
	if d, err := time.ParseDuration(r.setting("requeue.after")); err == nil && d >= time.Second {
		polled = d
	}
	var kinds []kind
	add := func(name string, base *argo.GeneratorBase, interval time.Duration, list func() ([]params, error)) {
		kinds = append(kinds, kind{name, base, interval, list})
	}
	if g := g.List; g != nil {
		add("list", &g.GeneratorBase, 0, func() ([]params, error) { return r.list(g) })
	}
	if g := g.Clusters; g != nil {
		add("clusters", &g.GeneratorBase, 0, func() ([]params, error) { return r.selectClusters(g) })
	}
	if g := g.Git; g != nil {
		add("git", &g.GeneratorBase, polled, func() ([]params, error) { return r.git(ctx, g) })
	}
	if g := g.SCMProvider; g != nil {
		add("scmProvider", &g.GeneratorBase, external, func() ([]params, error) { return r.repositories(ctx, g) })
	}
	if g := g.ClusterDecisionResource; g != nil {
		add("clusterDecisionResource", &g.GeneratorBase, polled, func() ([]params, error) {
			return r.decisions(ctx, g)
		})
	}
	if g := g.PullRequest; g != nil {
		add("pullRequest", &g.GeneratorBase, external, func() ([]params, error) { return r.pullRequests(ctx, g) })
	}
	if g := g.Matrix; g != nil {
		add("matrix", &g.GeneratorBase, 0, func() ([]params, error) { return r.matrix(ctx, g, place+".matrix", depth) })
	}
	if g := g.Merge; g != nil {
		add("merge", &g.GeneratorBase, 0, func() ([]params, error) { return r.merge(ctx, g, place+".merge", depth) })
	}
	if g := g.Plugin; g != nil {
		add("plugin", &g.GeneratorBase, external, func() ([]params, error) { return r.plugin(ctx, g) })
	}
	return kinds
}

// A fault is an error of the generator at a place in the set's spec.
type fault struct {
	place string
	err   error
}

func (f *fault) Error() string { return f.place + ": " + f.err.Error() }
func (f *fault) Unwrap() error { return f.err }

// at gives an error its place, unless a nested generator has.
func at(place string, err error) error {
	if _, placed := errors.AsType[*fault](err); placed {
		return err
	}
	return &fault{place, err}
}

func (r *run) evaluate(ctx context.Context, g *argo.Generator, place string, depth int) ([]output, error) {
	kinds := r.kinds(ctx, g, place, depth)
	// The server drops a misspelt kind. To take what is left for an empty result would delete Applications.
	if len(kinds) == 0 {
		return nil, at(place, errors.New("names no kind of generator; is it misspelt?"))
	}
	var outputs []output
	for _, k := range kinds {
		if seconds := k.base.RequeueAfterSeconds; seconds != nil {
			k.interval = time.Duration(*seconds) * time.Second
		}
		if k.interval > 0 && (r.result.Interval == 0 || k.interval < r.result.Interval) {
			r.result.Interval = k.interval
		}
		all, err := k.list()
		if err != nil {
			return nil, at(place+"."+k.name, err)
		}
		if all, err = selected(all, g.Selector); err != nil {
			return nil, at(place+".selector", err)
		}
		outputs = append(outputs, output{k.base.Template, all})
	}
	return outputs, nil
}

func selected(all []params, selector argo.Selector) ([]params, error) {
	if _, err := selector.Matches(nil); err != nil || selector.Empty() {
		return all, err
	}
	return slices.DeleteFunc(all, func(p params) bool {
		matches, _ := selector.Matches(flatten(p))
		return !matches
	}), nil
}

func (r *run) secret(name string) argo.Config {
	r.result.Secrets = append(r.result.Secrets, name)
	return r.Installation.Secrets[name]
}

func (r *run) configMap(name string) argo.Config {
	r.result.ConfigMaps = append(r.result.ConfigMaps, name)
	return r.Installation.ConfigMaps[name]
}
