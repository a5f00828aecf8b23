package project

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // a small image has no zone files

	"github.com/robfig/cron/v3"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/internal/glob"
)

// Window returns an error if sync windows block the Application now. StartedAt is when a running sync began to
// write, and zero for one that has not. RecheckAt is when the answer may next change, and zero for never.
func (r *Rules) Window(
	app *argo.Application, cluster *destination.Cluster, now time.Time, manual bool, startedAt time.Time,
) (recheckAt time.Time, err error) {
	windows, err := r.Windows(app, cluster)
	if err != nil {
		return time.Time{}, err
	}
	for _, w := range windows {
		if _, until := w.Active(now); !until.IsZero() && (recheckAt.IsZero() || until.Before(recheckAt)) {
			recheckAt = until
		}
	}
	blockers := blocking(windows, now, manual)
	overruns := !startedAt.IsZero() && !slices.ContainsFunc(blockers, func(w Window) bool { return !w.SyncOverrun })
	if len(blockers) == 0 || overruns && len(blocking(windows, startedAt, manual)) == 0 {
		return recheckAt, nil
	}
	w, state := blockers[0], "closed"
	if w.Kind == "deny" {
		state = "active"
	}
	return recheckAt, r.refuse("a sync now: its %s window (%s for %s, %s) is %s", w.Kind, w.Schedule, w.Duration,
		w.zone, state)
}

// blocking returns the active deny windows, or else the allow windows if none of them is active.
func blocking(windows []Window, at time.Time, manual bool) []Window {
	var denying, closed []Window
	open := false
	for _, w := range windows {
		switch active, _ := w.Active(at); {
		case w.Kind == "deny" && active:
			denying = append(denying, w)
		case w.Kind == "allow" && active:
			open = true
		case w.Kind == "allow":
			closed = append(closed, w)
		}
	}
	blockers := denying
	if len(denying) == 0 && !open {
		blockers = closed
	}
	if manual && !slices.ContainsFunc(blockers, func(w Window) bool { return !w.ManualSync }) {
		return nil
	}
	return blockers
}

// Windows returns the sync windows that select an Application. Its cluster may be nil, if it is not known.
func (r *Rules) Windows(app *argo.Application, cluster *destination.Cluster) ([]Window, error) {
	var windows []Window
	for i, spec := range r.Spec.SyncWindows {
		selected, err := selects(spec, app, cluster)
		if selected {
			var w Window
			w, err = ParseWindow(spec)
			windows = append(windows, w)
		}
		if err != nil {
			return nil, r.refuse("a sync, because its sync window %d cannot be read: %w", i+1, err)
		}
	}
	return windows, nil
}

func selects(w argo.SyncWindow, app *argo.Application, cluster *destination.Cluster) (bool, error) {
	d := app.Spec.Destination
	clusters := []string{d.Server, d.Name}
	if cluster != nil {
		// How an Application spells its cluster does not take it out of a window.
		clusters = append(clusters, cluster.Server, cluster.Name)
	}
	var hits, misses int
	var malformed error
	for _, criterion := range []struct{ patterns, texts []string }{
		{w.Applications, []string{app.Meta.Name}},
		{w.Namespaces, []string{d.Namespace}},
		{w.Clusters, slices.DeleteFunc(clusters, func(s string) bool { return s == "" })},
	} {
		hit := slices.ContainsFunc(criterion.patterns, func(pattern string) bool {
			return slices.ContainsFunc(criterion.texts, func(text string) bool {
				matched, err := glob.Check(pattern, text)
				malformed = cmp.Or(malformed, err)
				return matched
			})
		})
		if hit {
			hits++
		} else if len(criterion.patterns) > 0 {
			misses++
		}
	}
	return hits > 0 && (misses == 0 || !w.AndOperator), malformed
}

// A Window is a sync window whose schedule has been read.
type Window struct {
	argo.SyncWindow

	starts cron.Schedule
	length time.Duration
	zone   *time.Location
}

// zones holds each time zone by its name. Only names that exist get in.
var zones sync.Map

// ParseWindow reads a window's kind, schedule, duration and time zone.
func ParseWindow(spec argo.SyncWindow) (w Window, err error) {
	w.SyncWindow = spec
	if spec.Kind != "allow" && spec.Kind != "deny" {
		return w, fmt.Errorf("the kind %q is neither allow nor deny", spec.Kind)
	}
	if !strings.Contains(spec.Schedule, " ") { // the parser panics on a lone TZ=
		return w, errors.New("the schedule needs five fields")
	}
	parser := cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)
	if w.starts, err = parser.Parse(spec.Schedule); err != nil {
		return w, fmt.Errorf("schedule: %w", err)
	}
	if w.length, err = time.ParseDuration(spec.Duration); err != nil || w.length < 0 {
		return w, fmt.Errorf("the duration %q is not one such as 1h30m", spec.Duration)
	}
	if zone, ok := zones.Load(spec.TimeZone); ok {
		w.zone, _ = zone.(*time.Location)
	} else if w.zone, err = time.LoadLocation(spec.TimeZone); err == nil {
		zones.Store(spec.TimeZone, w.zone)
	}
	return w, err
}

// Active reports whether the window is open at a time, and when that may next change (zero for never).
func (w Window) Active(at time.Time) (active bool, until time.Time) {
	start := w.starts.Next(at.Add(-w.length).In(w.zone))
	if start.IsZero() || start.After(at) {
		return false, start
	}
	return true, start.Add(w.length)
}
