package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/settings"
	"github.com/plumbcd/plumb/rollout"
)

const defaultHistoryLimit = 10

// operate starts an operation if one is due, and takes the current one as far as it can go.
func (p *pass) operate(ctx context.Context) {
	state := p.status.OperationState
	switch {
	case p.unstored != nil && state.Phase.Done():
		p.wakeBy(time.Now().Add(firstRetry)) // its end must be stored before the next begins
		return
	case state != nil && !state.Phase.Done():
		p.resume(ctx)
	case p.app.Operation != nil:
		p.consumed = p.app.Operation
		operation := *p.app.Operation
		operation.Info = slices.Concat(operation.Info, p.notes(), p.rollbackNote(&operation))
		p.begin(operation)
	default:
		p.releaseStrayHooks(ctx)
		operation := p.automate()
		if operation == nil {
			return
		}
		p.begin(*operation)
	}
	if !p.status.OperationState.Phase.Done() {
		p.waiting.Store(true)
		p.step(ctx)
	}
	p.waiting.Store(!p.status.OperationState.Phase.Done())
	if p.compare(ctx); p.status.OperationState.Phase.Done() {
		p.noteSettled()
		p.noteFailure()
		if p.status.Sync.Status != argo.Synced || p.latest.Operation != nil && !argo.Equal(p.latest.Operation, p.consumed) {
			p.wake(work{live: true})
		}
	}
}

// resume picks up the operation that is under way, unless there is a reason to end it.
func (p *pass) resume(ctx context.Context) {
	state, limit := p.edit(), p.c.loader.Settings().SyncTimeout
	if p.app.Operation != nil && sameRequest(*p.app.Operation, state.Operation) {
		p.consumed = p.app.Operation
	}
	switch stored := p.app.Status.OperationState; {
	case stored != nil && stored.Phase == argo.Terminating, p.app.Operation == nil && !p.started:
		p.terminate(ctx, "Operation terminated")
	case limit > 0 && time.Since(state.StartedAt) >= limit:
		p.terminate(ctx, fmt.Sprintf("Operation terminated after %s, while %s", limit, state.Message))
	default:
		if next := p.successor(ctx); next != nil {
			p.terminate(ctx, "displaced by "+strings.Join(p.desired.AllRevisions(), ", "))
			p.begin(*next)
		}
	}
}

// sameRequest reports whether two operations are equal, but for the notes that the controller adds to its copy.
func sameRequest(a, b argo.Operation) bool {
	isNote := func(info argo.NameValue) bool { return strings.HasPrefix(info.Name, argo.OwnPrefix) }
	a.Info, b.Info = slices.DeleteFunc(slices.Clone(a.Info), isNote), slices.DeleteFunc(slices.Clone(b.Info), isNote)
	return argo.Equal(a, b)
}

// edit returns the operation's state as a copy that the pass may change.
func (p *pass) edit() *argo.OperationState {
	state := *p.status.OperationState
	if state.SyncResult != nil {
		result := *state.SyncResult
		state.SyncResult = &result
	}
	p.status.OperationState, p.touched = &state, true
	return &state
}

func (p *pass) begin(operation argo.Operation) {
	p.status.OperationState = &argo.OperationState{Operation: operation, Phase: argo.Running, StartedAt: argo.Now()}
	p.touched, p.started = true, true
	if operation.Sync != nil && len(operation.Sync.Resources) == 0 {
		p.delivered = nil
	}
	message := cmp.Or(operation.InitiatedBy.Username, "someone") + " initiated a sync"
	if operation.InitiatedBy.Automated && operation.Sync != nil {
		message = fmt.Sprintf("Initiated automated sync to '%s'", operation.Sync.Revision+strings.Join(operation.Sync.Revisions, ", "))
	}
	p.c.events.record(p.app, normal, "OperationStarted", message)
}

func (p *pass) terminate(ctx context.Context, message string) {
	state := p.edit()
	ended := rollout.State{Message: message}
	if p.scope != nil && state.SyncResult != nil {
		ended = p.scope.Runner(false).Terminate(ctx, progressOf(state), message)
		state.SyncResult.Resources = p.resultsOf(ended)
	}
	if ctx.Err() == nil {
		p.end(argo.Failed, ended.Message)
	}
}

// conclude ends an attempt: with another in sight if it has failed and may be retried, or else for good.
func (p *pass) conclude(phase argo.Phase, message string, hopeless bool) {
	state := p.edit()
	retry := state.Operation.Retry
	if phase == argo.Succeeded || hopeless || retry.Limit >= 0 && state.RetryCount >= retry.Limit {
		if phase != argo.Succeeded && state.RetryCount > 0 {
			message += fmt.Sprintf(" (retried %d times)", state.RetryCount)
		}
		p.end(phase, message)
		return
	}
	state.RetryCount++
	state.FinishedAt = argo.Now()
	at := retryTime(state)
	state.Message = fmt.Sprintf("%s. Retrying attempt #%d at %s", p.scrub(message), state.RetryCount, at.Format(time.RFC3339))
	p.wakeBy(at)
	p.c.metrics.failed(stageSync)
	slog.Warn("a sync failed", "application", p.name.String(), "message", state.Message)
}

// retryTime is when an operation that waits for a retry goes on. Argo CD's defaults stand in for a faulty duration.
func retryTime(state *argo.OperationState) time.Time {
	backoff := *cmp.Or(state.Operation.Retry.Backoff, &argo.Backoff{})
	first, _ := settings.ParseDuration(backoff.Duration, 5*time.Second)
	longest, _ := settings.ParseDuration(backoff.MaxDuration, 3*time.Minute)
	delay := float64(first) * math.Pow(float64(max(*cmp.Or(backoff.Factor, new(2)), 1)), float64(state.RetryCount-1))
	// The stored time has lost its fraction of a second, so the least delay that is sure to be one is a second.
	return state.FinishedAt.Add(max(time.Duration(min(delay, float64(longest))), time.Second))
}

func (p *pass) end(phase argo.Phase, message string) {
	state := p.edit()
	p.results = nil
	state.Phase, state.Message, state.FinishedAt = phase, p.scrub(message), argo.Now()
	sync, what := state.Operation.Sync, "Sync operation"
	if sync != nil && len(sync.Resources) > 0 {
		what = "Partial sync operation"
	}
	if state.SyncResult != nil {
		what += " to " + strings.Join(state.SyncResult.AllRevisions(), ", ")
	}
	p.c.metrics.synced(p.app, p.server(), state)
	if phase != argo.Succeeded {
		p.c.metrics.failed(stageSync)
		slog.Error("a sync failed", "application", p.name.String(), "message", state.Message)
		p.c.events.record(p.app, warning, "OperationCompleted", what+" failed: "+state.Message)
		return
	}
	slog.Info("synced", "application", p.name.String(), "revision", state.SyncResult.AllRevisions())
	p.c.events.record(p.app, normal, "OperationCompleted", what+" succeeded")
	if !sync.DryRun && len(sync.Resources) == 0 && sync.AutoHealAttemptsCount == 0 {
		p.remember(state)
		p.delivered = p.target.Result
	}
}

// remember appends a sync to the history.
func (p *pass) remember(state *argo.OperationState) {
	entry := argo.HistoryEntry{
		Deployed: state.SyncResult.Deployed, DeployStartedAt: state.StartedAt, DeployedAt: state.FinishedAt,
		InitiatedBy: state.Operation.InitiatedBy,
	}
	if n := len(p.status.History); n > 0 {
		entry.ID = p.status.History[n-1].ID + 1
	}
	history := append(slices.Clone(p.status.History), entry)
	limit := max(*cmp.Or(p.app.Spec.RevisionHistoryLimit, new(defaultHistoryLimit)), 0)
	p.status.History = history[max(len(history)-limit, 0):]
}

// releaseStrayHooks lets go of hooks that no operation will read any more, as after one was overwritten.
func (p *pass) releaseStrayHooks(ctx context.Context) {
	if p.comparison == nil {
		return
	}
	var err error
	for _, o := range p.comparison.Objects {
		if o.Live != nil && o.Live.Held {
			err = errors.Join(err, p.scope.Runner(false).Release(ctx, o.Live.Resource(), o.Live.Object()))
		}
	}
	p.conditions.Add(argo.SyncError, err)
	p.failed = p.failed || err != nil
}

// releaseHooksOfDeleted does the same for an Application that went away with no finalizer to wait for its operation.
func (t *tracker) releaseHooksOfDeleted(ctx context.Context) {
	if t.scope == nil || t.c.shadow {
		return
	}
	for _, entry := range t.scope.View.Owned() {
		if !entry.Held {
			continue
		}
		if err := t.scope.Runner(false).Release(ctx, entry.Resource(), entry.Object()); err != nil {
			slog.Error("cannot release a hook", "application", t.name.String(), "error", err)
		}
	}
}
