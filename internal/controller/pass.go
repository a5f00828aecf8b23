package controller

import (
	"context"
	"log/slog"
	"time"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
)

const (
	// After a failure, passes come again at intervals that double from the one to the other.
	firstRetry, lastRetry = time.Second, time.Minute
	// A render that fails slowly, as an endless template does, rests some times as long as it took.
	renderRest, longestRest = 10, 10 * time.Minute
)

// A pass is one look at an Application: load, compare, operate, report.
type pass struct {
	*tracker
	work work
	// app is the Application as the pass found it, and latest as the pass has last stored it.
	app, latest *argo.Application
	// overtaken is set where somebody else has written to it since.
	overtaken bool
	// status is what the pass will store.
	status argo.Status
	// refresh is the value of the refresh annotation, if refreshing.
	refresh    string
	refreshing bool

	// fault is why the sources could not be loaded. Within sourceGrace, desired is then the last that could.
	fault      error
	comparison *appstate.Comparison
	// target is what the operation syncs, which may be another revision than desired.
	target *appstate.Desired
	// conditions come from the pass itself, findings from its last comparison.
	conditions, findings appstate.Conditions

	// touched is set where the pass has changed the operation's state, and started where it began the operation itself.
	touched, started bool
	// consumed is the requested operation that the state answers.
	consumed   *argo.Operation
	finalizers func([]string) []string
	failed     bool
	rest       time.Duration
	alarm      time.Time
}

func newPass(t *tracker, app *argo.Application, w work) *pass {
	p := &pass{tracker: t, work: w, app: app, latest: app, status: app.Status, conditions: appstate.Conditions{}}
	if p.refresh, p.refreshing = app.Meta.Annotations[argo.RefreshAnnotation]; p.refreshing {
		p.work.notBefore = time.Now()
	}
	if shown := t.c.store.Apps.Get(t.name.Namespace, t.name.Name); t.c.shadow && shown != nil {
		p.latest = shown
	}
	if u := t.unstored; u != nil {
		p.status.OperationState, p.status.History, p.consumed = u.state, u.history, u.consumed
		p.touched, p.started = true, u.started
	}
	if t.scope == nil && app.Status.Sync.Status == argo.Synced && app.Status.Sync.ComparedTo != nil {
		was, to := app.Status.Sync, app.Status.Sync.ComparedTo
		if to.Destination == app.Spec.Destination {
			t.settled = &argo.Deployed{Revision: was.Revision, Revisions: was.Revisions, Source: to.Source, Sources: to.Sources}
		}
	}
	return p
}

func (p *pass) run(ctx context.Context) {
	started := time.Now()
	inputs, onlyRevision := p.resolve(ctx)
	if onlyRevision {
		p.catchUpLater()
		return
	}
	p.behind.Store(false)
	if p.scope != nil {
		if !p.work.later {
			defer p.c.background.hurry()()
		}
		defer p.c.enter(ctx, p.scope.To.Server)()
	}
	defer p.session.Rest()
	p.look(ctx, inputs)
	switch {
	case p.c.shadow:
	case p.deleting():
		p.finalize(ctx)
	default:
		p.operate(ctx)
	}
	if ctx.Err() != nil {
		return
	}
	p.report(ctx)
	if state := p.status.OperationState; p.scope != nil && p.desired != nil && (state == nil || state.Phase.Done()) {
		p.scope.KeepOnly(p.desired)
	}
	p.c.metrics.reconciled(p.app, p.server(), time.Since(started))
	p.setAlarm()
}

// look renders and compares.
func (p *pass) look(ctx context.Context, inputs *appstate.Inputs) {
	first := p.desired == nil
	p.render(ctx, inputs)
	p.waiting.Store(p.app.Operation != nil || p.deleting())
	if p.compare(ctx); !first {
		return
	}
	if changed, err := p.recoverRandom(ctx, inputs); err != nil {
		p.desired, p.fault, inputs = nil, err, nil
	} else if !changed {
		return
	}
	p.render(ctx, inputs)
	p.compare(ctx)
}

func (p *pass) deleting() bool { return !p.app.Meta.DeletionTimestamp.IsZero() }

func (p *pass) server() string {
	if p.scope == nil {
		return p.app.Spec.Destination.Server
	}
	return p.scope.To.Server
}

// compare looks at the cluster, and puts what it finds into the status.
func (p *pass) compare(ctx context.Context) {
	spec, status, wanted := &p.app.Spec, &p.status, appstate.Wanted(p.app)
	status.Sync.ComparedTo = &argo.ComparedTo{
		Source: wanted.Source, Sources: wanted.Sources, Destination: spec.Destination, IgnoreDifferences: spec.IgnoreDifferences,
	}
	status.ControllerNamespace = p.c.store.Namespace
	if p.scope == nil {
		status.Sync.Status = argo.SyncUnknown
		p.setHealth(health.Result{Status: health.Unknown})
		return
	}
	// The scope reads the status, which this pass may have changed.
	current := *p.app
	current.Status, p.scope.App = p.status, &current
	p.comparison = p.scope.Compare(ctx, p.desired)
	p.findings = p.scope.Findings(p.desired, p.comparison)
	if len(p.findings[argo.ComparisonError]) > 0 {
		p.c.metrics.failed(stageCompare)
	}
	p.failed = p.failed || len(p.findings[argo.ComparisonError])+len(p.findings[argo.ComparisonWarning]) > 0
	status.Sync.Status, status.Summary = p.comparison.Sync, p.comparison.Summary()
	status.Resources = p.scope.Resources(p.comparison, p.scope.Settings.PersistHealth)
	for _, r := range status.Resources {
		if r.Health != nil {
			r.Health.Message = p.scrub(r.Health.Message)
		}
	}
	if status.ResourceHealthSource = "appTree"; p.scope.Settings.PersistHealth {
		status.ResourceHealthSource = ""
	}
	p.setHealth(p.comparison.Health)
	p.noteOrphans(ctx)
	if p.desired == nil {
		return
	}
	status.Sync.Revision, status.Sync.Revisions = p.desired.Revision, p.desired.Revisions
	if status.SourceType, status.SourceTypes = "", p.desired.Result.Types; len(spec.Sources) == 0 {
		status.SourceType, status.SourceTypes = p.desired.Result.Types[0], nil
	}
	p.finalizers = deleteHookFinalizers(p.desired)
}

func (p *pass) setHealth(result health.Result) {
	now := argo.AppHealth{Status: string(result.Status), Message: p.scrub(result.Message), LastTransitionTime: argo.Now()}
	if was := p.latest.Status.Health; was.Status == now.Status && !was.LastTransitionTime.IsZero() {
		now.LastTransitionTime = was.LastTransitionTime
	}
	p.status.Health = now
}

func (p *pass) noteOrphans(ctx context.Context) {
	orphans := p.scope.Orphans(ctx)
	p.c.metrics.orphaned(p.app, p.scope.Rules.Orphans().Enabled, len(orphans))
	if len(orphans) > 0 && p.scope.Rules.Orphans().Warn {
		p.findings.Addf(argo.OrphanedResourceWarning, "Application has %d orphaned resources, such as %s", len(orphans), orphans[0])
	}
}

// wakeBy asks for another pass no later than at, unless that is zero.
func (p *pass) wakeBy(at time.Time) {
	if !at.IsZero() && (p.alarm.IsZero() || at.Before(p.alarm)) {
		p.alarm = at
	}
}

func (p *pass) setAlarm() {
	next := work{live: true}
	if p.failed {
		// The wait grows with the trouble's age, and not with the passes that events have brought meanwhile.
		if p.troubledSince.IsZero() {
			p.troubledSince = time.Now()
		}
		p.wakeBy(time.Now().Add(max(firstRetry, min(time.Since(p.troubledSince), lastRetry), p.rest)))
		if p.fault != nil || p.status.OperationState != nil && !p.status.OperationState.Phase.Done() {
			next.notBefore = time.Now()
		}
	} else {
		p.troubledSince = time.Time{}
	}
	p.wakeAt(p.alarm, next)
}

func (p *pass) panicked(ctx context.Context, err error, stack []byte) {
	slog.Error("a reconciliation crashed", "application", p.name.String(), "error", err, "stack", string(stack))
	p.c.metrics.failed(stageInternal)
	p.forget()
	p.reportOnly(ctx, err)
	p.failed, p.troubledSince = true, time.Now().Add(-lastRetry)
	p.setAlarm()
}
