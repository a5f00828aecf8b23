package appstate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// Desired is what an Application's sources declare.
type Desired struct {
	argo.Deployed
	Extra string // see Inputs
	// Result is the same pointer for as long as the render is the same.
	Result *render.Result
	// Items leaves out the objects of excluded kinds, which Excluded lists.
	Items              []*rollout.Item
	Excluded, Repeated []manifest.Key

	api   *kube.API
	reads []manifest.Key // see Inputs
}

// Scrub takes out of a text the Helm values that came from Secrets.
func (d *Desired) Scrub(text string) string { return d.Result.Scrub(text) }

// placed is a render, placed in the session's cluster.
type placed struct {
	result *render.Result
	api    *kube.API
	set    *rollout.Set
}

// keptSets is two, since a running operation may be at another revision than the comparison.
const keptSets = 2

// Unchanged reports, with no render, whether inputs would give the same objects as desired.
func (sc *Scope) Unchanged(in *Inputs, desired *Desired) bool {
	result, cached := sc.session.loader.Renderer.Cached(in.request)
	return cached && result == desired.Result && in.api == desired.api && in.Extra == desired.Extra
}

// Current reports whether desired was placed among the kinds that the cluster serves now.
func (sc *Scope) Current(ctx context.Context, desired *Desired) bool {
	api, err := sc.View.Client.API(ctx)
	return err == nil && api == desired.api && len(sc.session.recent) > 0
}

// Render turns inputs into objects. A hard render takes nothing from a cache.
func (sc *Scope) Render(ctx context.Context, in *Inputs, hard bool) (*Desired, error) {
	request := in.request
	if request.Hard = hard; hard {
		sc.allowRemotes(&request, in.asked, true)
		sc.Writer.Applier.Forget()
		sc.session.recent, sc.session.verdicts = nil, nil
	}
	result, err := sc.session.loader.Renderer.Render(ctx, request)
	if err != nil {
		return nil, err
	}
	return sc.Place(ctx, in, result)
}

// RecoverRandom makes later renders of the inputs agree with the compared objects in their random values, and reports
// whether they have any. An object that has some and cannot be read is an error.
func (sc *Scope) RecoverRandom(ctx context.Context, in *Inputs, comparison *Comparison) (bool, error) {
	return sc.session.loader.Renderer.RecoverRandom(ctx, in.request, func(key manifest.Key) (manifest.Object, error) {
		for _, key.Namespace = range []string{cmp.Or(key.Namespace, sc.App.Spec.Destination.Namespace), ""} {
			at, found := slices.BinarySearchFunc(comparison.Objects, key, func(o Object, key manifest.Key) int {
				return o.Key.Compare(key)
			})
			if !found {
				continue
			}
			// Only the Application's own objects count, so that no value of another's reaches its manifests.
			if o := &comparison.Objects[at]; o.Live != nil && o.Live.Owner == sc.Instance {
				return o.Live.Object(), nil
			} else if o.Live == nil && o.Err != nil {
				return nil, fmt.Errorf("the random values of %s cannot be kept, as it cannot be read: %w", key, o.Err)
			}
		}
		return nil, nil
	})
}

// Place fits rendered manifests to the Application's destination.
func (sc *Scope) Place(ctx context.Context, in *Inputs, result *render.Result) (*Desired, error) {
	p, err := sc.placed(ctx, result)
	if err != nil {
		return nil, err
	}
	desired := &Desired{
		Deployed: in.Deployed, Extra: in.Extra, Result: result, Repeated: p.set.Repeated, api: p.api, reads: in.reads,
	}
	for _, item := range p.set.Items {
		if sc.Settings.Excludes(sc.To.Server, item.Key.GroupKind()) {
			desired.Excluded = append(desired.Excluded, item.Key)
		} else {
			desired.Items = append(desired.Items, item)
		}
	}
	sc.declare(in.reads)
	return desired, nil
}

// PlaceAgain fits an earlier render to the cluster and the settings as they are now.
func (sc *Scope) PlaceAgain(ctx context.Context, old *Desired) (*Desired, error) {
	return sc.Place(ctx, &Inputs{Deployed: old.Deployed, Extra: old.Extra, reads: old.reads}, old.Result)
}

// KeepOnly lets go of the render that an operation needed beside desired.
func (sc *Scope) KeepOnly(desired *Desired) {
	s := sc.session
	at := slices.IndexFunc(s.recent, func(p *placed) bool { return p.result == desired.Result })
	if at >= 0 && len(s.recent) > 1 {
		s.recent = []*placed{s.recent[at]}
		sc.declare(desired.reads)
	}
}

func (sc *Scope) placed(ctx context.Context, result *render.Result) (*placed, error) {
	s := sc.session
	api, err := sc.View.Client.API(ctx)
	if err != nil {
		return nil, err
	}
	if len(s.recent) > 0 && s.recent[0].api != api {
		s.recent, s.verdicts = nil, nil // a CRD may have changed, and its schema with it
	}
	p := &placed{result: result, api: api}
	if at := slices.IndexFunc(s.recent, func(p *placed) bool { return p.result == result }); at >= 0 {
		p = s.recent[at]
		s.recent = slices.Delete(s.recent, at, at+1)
	} else {
		where := s.place
		p.set, err = rollout.Load(ctx, sc.View.Client, result.Manifests, rollout.Placement{
			Namespace: where.namespace, Schemas: sc.View.Schemas,
			Track: func(o manifest.Object) { where.Tracking.Mark(o, where.instance, where.namespace) },
		})
		if err != nil {
			return nil, err
		}
	}
	s.recent = slices.Insert(s.recent[:min(len(s.recent), keptSets-1)], 0, p)
	return p, nil
}

// declare tells the cache which objects concern the Application.
func (sc *Scope) declare(reads []manifest.Key) {
	s, keys := sc.session, slices.Clone(reads)
	if s.place.namespace != "" && sc.Rules.Orphans().Enabled {
		keys = append(keys, manifest.Key{Namespace: s.place.namespace})
	}
	for _, p := range s.recent {
		for _, item := range p.set.Items {
			keys = append(keys, item.Key)
		}
	}
	slices.SortFunc(keys, manifest.Key.Compare)
	s.view.Declare(slices.Compact(keys))
}
