package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apischema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// SyncOptions say how a plan is carried out.
type SyncOptions struct {
	// Options come after those of each Application.
	Options                 rollout.Options
	Prune, Force, SkipHooks bool
	// Confirmed allows the deletions that need a confirmation, and AllowEmpty the pruning of all of an App's objects.
	Confirmed, AllowEmpty bool
	// Wait goes on until each App is healthy.
	Wait bool
	// DiffOnly asks only how the cluster differs: it lists no hook, and asks for no leave to prune.
	DiffOnly bool
}

// A Plan is what a sync would do.
type Plan struct {
	show.Report
	SyncOptions

	w       *Workspace
	applier *apply.Applier
	parts   []*part
	defined map[apischema.GroupKind]bool // by the CRDs of any part
}

// A part is the plan of one App.
type part struct {
	*App
	instance string
	options  rollout.Options
	ignores  appstate.Ignores
	items    []*rollout.Item
	stale    []rollout.Present
	report   show.Report
}

// Plan compares the Apps with the cluster. It writes nothing.
func (w *Workspace) Plan(ctx context.Context, apps []*App, options SyncOptions) (*Plan, error) {
	p := &Plan{
		SyncOptions: options, w: w, applier: apply.New(w.Cluster.client, w.Cluster.Schemas),
		defined: map[apischema.GroupKind]bool{},
	}
	if err := p.choose(ctx, apps); err != nil {
		return nil, err
	}
	var items []*rollout.Item
	namespaces := map[string]bool{}
	for _, part := range p.parts {
		items, namespaces[part.Spec.Destination.Namespace] = append(items, part.items...), true
	}
	for _, item := range items {
		if namespaces[item.Key.Namespace] = true; rollout.IsCRD(item.Key) {
			p.defined[rollout.DefinedKind(item.Manifest().Object)] = true
		}
	}
	delete(namespaces, "")
	var owned map[string][]tracked
	var search sync.WaitGroup
	if slices.ContainsFunc(p.parts, func(part *part) bool { return part.instance != "" }) {
		search.Go(func() {
			var warnings []string
			owned, warnings = w.findTracked(ctx, slices.Sorted(maps.Keys(namespaces)))
			p.Warnings = append(p.Warnings, warnings...)
		})
	}
	live := newSurvey(ctx, w.Cluster.client, items)
	each(len(p.parts), func(i int) { p.compare(ctx, p.parts[i], live) })
	search.Wait()
	declared := map[manifest.Key]bool{}
	for _, item := range items { // an object that moves from one App to another is not stale
		declared[item.Key] = true
	}
	for _, part := range p.parts {
		p.findStale(ctx, part, owned, declared)
		p.Changes = append(p.Changes, part.report.Changes...)
		p.Warnings, p.Errors = append(p.Warnings, part.report.Warnings...), append(p.Errors, part.report.Errors...)
	}
	return p, ctx.Err()
}

// choose makes a part of each App that deploys to this cluster.
func (p *Plan) choose(ctx context.Context, apps []*App) error {
	var elsewhere []string
	p.Warnings, p.Errors = p.w.Problems(apps)
	for _, app := range apps {
		if app.Defines || app.Err != nil {
			continue
		} else if to := app.Spec.Destination; !p.w.Cluster.holds(app) {
			elsewhere = append(elsewhere, app.Meta.Name+" ("+cmp.Or(to.Name, to.Server, "no cluster")+")")
			continue
		}
		part := &part{App: app, instance: p.w.instance(app), options: slices.Concat(app.Spec.Options(), p.Options)}
		if err := p.load(ctx, part); err != nil {
			return errors.New(app.say(err.Error()))
		}
		p.parts = append(p.parts, part)
	}
	if len(elsewhere) == 0 {
		return nil
	}
	text := fmt.Sprintf("left out, since they go to another cluster than %s: %s; choose one with --app, "+
		"and its cluster with --context", p.w.Cluster.Server, few(elsewhere))
	if len(p.parts) == 0 {
		p.Errors = append(p.Errors, "all Applications are "+text)
	} else {
		p.Warnings = append(p.Warnings, "some Applications are "+text)
	}
	return nil
}

// load places a part's objects as the controller does.
func (p *Plan) load(ctx context.Context, part *part) error {
	settings, namespace := p.w.settings, part.Spec.Destination.Namespace
	placement, rules := rollout.Placement{Namespace: namespace}, part.Spec.IgnoreDifferences
	if part.instance != "" {
		placement.Track = func(o manifest.Object) { settings.Tracking.Mark(o, part.instance, namespace) }
	} else {
		rules = []argo.IgnoreDifferences{anyTracking(settings.Tracking)}
	}
	set, err := rollout.Load(ctx, p.w.Cluster.client, part.Manifests, placement)
	if err != nil {
		return err
	}
	part.items = slices.DeleteFunc(set.Items, func(item *rollout.Item) bool {
		excluded := settings.Excludes(cmp.Or(part.Spec.Destination.Server, argo.InClusterServer), item.Key.GroupKind())
		if excluded {
			part.warn("%s is left out, since the settings exclude its kind", item.Key)
		}
		return excluded
	})
	for _, key := range set.Repeated {
		part.warn("%s is declared more than once; the last counts", key)
	}
	return part.ignores.Update(settings.Custom, rules)
}

// anyTracking ignores the marks that tie an object to an Application, for objects whose Application is not known.
func anyTracking(tracking argo.Tracking) argo.IgnoreDifferences {
	pointer := func(section, name string) string {
		return "/metadata/" + section + "/" + strings.ReplaceAll(name, "/", "~1")
	}
	rule := argo.IgnoreDifferences{Group: "*", Kind: "*", JSONPointers: []string{
		pointer("annotations", argo.TrackingAnnotation), pointer("annotations", argo.InstallationAnnotation),
	}}
	if tracking.Label != "" {
		rule.JSONPointers = append(rule.JSONPointers, pointer("labels", tracking.Label))
	}
	return rule
}

func (part *part) warn(format string, args ...any) {
	part.report.Warnings = append(part.report.Warnings, part.say(fmt.Sprintf(format, args...)))
}

// tune completes the options under which an item is compared and written.
func (p *Plan) tune(part *part, item *rollout.Item, options *apply.Options) {
	part.ignores.Tune(part.Application, item, options)
	options.Force = options.Force || p.Force
	options.DeleteContents = options.Force && p.Confirmed
}
