package appset

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/internal/store"
)

// A Change is a write to an Application that a set would make.
type Change struct {
	Action string // create, update, delete, or in a RollingSync refresh or sync
	App    string
	// Fields are those that an update would change. Their values may be secret.
	Fields []string
}

// A Forecast is what a pass over a set would do.
type Forecast struct {
	Changes []Change
	// Problem is what the set's conditions would report, or "".
	Problem string
}

// Foresee plans each set of a store as a pass does, and writes nothing.
func Foresee(ctx context.Context, s *store.Store, sources *source.Store) map[store.Name]Forecast {
	c, in := New(s, sources), s.Installation()
	c.queue.ShutDown()
	for _, app := range s.Apps.All() {
		c.appChanged(nil, app)
	}
	current, forecasts := &settings{in, destination.Parse(in, nil)}, map[store.Name]Forecast{}
	for _, set := range s.Sets.All() {
		p := &pass{Controller: c, settings: current, set: set, memory: &memory{}}
		forecasts[store.NameOf(&set.Meta)] = p.foresee(ctx)
	}
	return forecasts
}

func (p *pass) foresee(ctx context.Context) Forecast {
	if !p.set.Meta.DeletionTimestamp.IsZero() {
		return Forecast{Problem: "the set is being deleted, and Plumb would finish that"}
	}
	p.forecast = &Forecast{}
	g := p.generation(ctx)
	if g.err == nil {
		_ = p.converge(ctx, g.Apps) // only a write fails it
		p.roll(ctx, g.Apps)
	}
	_, p.forecast.Problem = p.summary(g.err)
	return *p.forecast
}

func (f *Forecast) add(writes []write) {
	actions := map[string]string{
		"CreateApplicationError": "create", "UpdateApplicationError": "update", "DeleteApplicationError": "delete",
		"RefreshApplicationError": "refresh", syncReason: "sync",
	}
	for _, w := range writes {
		f.Changes = append(f.Changes, Change{actions[w.reason], w.app, w.fields})
	}
}

// lookOn is a shadow's pass: what the set would do shows as a condition, in this process alone.
func (p *pass) lookOn(ctx context.Context) {
	f := p.foresee(ctx)
	var lines []string
	for _, change := range f.Changes {
		lines = append(lines, "Plumb would "+change.Action+" "+change.App)
	}
	lines = phrase.Few(lines, smallDeletion)
	message := strings.TrimSpace(strings.Join(append(lines, f.Problem), "\n"))
	if message == p.shown || ctx.Err() != nil {
		return
	}
	if p.shown = message; message != "" {
		slog.Warn(argo.ShadowWarning, "set", store.NameOf(&p.set.Meta).String(), "message", message)
	}
	condition := argo.SetCondition{Type: argo.ShadowWarning, Status: "True", Message: message, LastTransitionTime: argo.Now()}
	p.store.Sets.Amend(store.NameOf(&p.set.Meta), p.set.Meta.UID, func(set *argo.ApplicationSet) {
		if message != "" {
			set.Status.Conditions = append(slices.Clip(set.Status.Conditions), condition)
		}
	})
}

// fieldsOf returns the paths that a merge patch sets or removes.
func fieldsOf(patch map[string]any) (paths []string) {
	for _, name := range slices.Sorted(maps.Keys(patch)) {
		inner, _ := patch[name].(map[string]any)
		if len(inner) == 0 {
			paths = append(paths, name)
		}
		for _, path := range fieldsOf(inner) {
			paths = append(paths, name+"."+path)
		}
	}
	return paths
}
