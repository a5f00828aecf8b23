package controller

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
)

// unwrittenStatus is a subject of the log, as the types of condition are.
const unwrittenStatus = "the status cannot be written"

// report stores the outcome of the pass. If that fails, it tries to store at least the reason.
func (p *pass) report(ctx context.Context) {
	// Only now is it known what has ended: a write in the middle of a pass lacks the conditions that come later.
	maps.DeleteFunc(p.logged, func(subject, _ string) bool {
		return p.conditions[subject] == nil && p.findings[subject] == nil && subject != unwrittenStatus
	})
	if p.c.shadow {
		p.lookOn()
		return
	}
	err := p.flush(ctx, true)
	if err == nil || ctx.Err() != nil || apierrors.IsNotFound(err) || errors.Is(err, store.ErrReplaced) {
		return
	}
	p.failed = true
	p.c.metrics.failed(stageStatus)
	err = fmt.Errorf("cannot write the status: %w", err)
	if p.logOnce(unwrittenStatus, slog.LevelError, err.Error()) {
		p.c.events.record(p.app, warning, "StatusRefreshed", err.Error())
	}
	p.reportOnly(ctx, err)
}

// reportOnly adds an error to the status that is stored, and ends a refresh, so that nobody waits for it.
func (p *pass) reportOnly(ctx context.Context, cause error) {
	message := appstate.Conditions{argo.UnknownError: {cause}}.Message(argo.UnknownError)
	if p.c.shadow {
		p.status.Conditions = []argo.Condition{condition(p.latest, argo.UnknownError, message)}
		p.show(p.status)
		return
	}
	stored, err := p.c.store.UpdateApp(ctx, p.latest, func(app *argo.Application) bool {
		conditions := slices.DeleteFunc(slices.Clone(app.Status.Conditions), func(c argo.Condition) bool {
			return c.Type == argo.UnknownError
		})
		conditions = append(conditions, condition(app, argo.UnknownError, message))
		changed := p.endRefresh(app) || !slices.Equal(conditions, app.Status.Conditions)
		app.Status.Conditions = conditions
		return changed
	})
	if err == nil {
		p.stored, p.wanted = stored, [32]byte{}
	}
}

func (p *pass) endRefresh(app *argo.Application) bool {
	if value, asked := app.Meta.Annotations[argo.RefreshAnnotation]; !p.refreshing || !asked || value != p.refresh {
		return false
	}
	delete(app.Meta.Annotations, argo.RefreshAnnotation)
	return true
}

// flush stores the status if it has changed. Only the last flush of a pass ends a refresh.
func (p *pass) flush(ctx context.Context, last bool) error {
	var wanted [32]byte
	p.status.Conditions = p.allConditions()
	stored, err := p.c.store.UpdateApp(ctx, p.latest, func(app *argo.Application) bool {
		p.overtaken = p.overtaken || app.Meta.ResourceVersion != p.latest.Meta.ResourceVersion
		was, finalizers, operation := app.Status, slices.Clone(app.Meta.Finalizers), app.Operation
		app.Status = p.status
		p.mergeOperation(app, was)
		if p.finalizers != nil {
			app.Meta.Finalizers = p.finalizers(app.Meta.Finalizers)
		}
		wanted = digest(app.Status)
		// A CRD may drop a field that is sent. Comparing with what was last sent keeps that from becoming a loop.
		unchanged := p.stored != nil && app.Meta.ResourceVersion == p.stored.Meta.ResourceVersion && wanted == p.wanted ||
			wanted == digest(was)
		app.Status.ReconciledAt = argo.Now()
		return last && p.endRefresh(app) || !unchanged || app.Operation != operation ||
			!slices.Equal(finalizers, app.Meta.Finalizers)
	})
	if err != nil {
		if p.touched {
			p.unstored = &progress{p.status.OperationState, p.status.History, p.consumed, p.started}
		}
		return err
	}
	if state := p.status.OperationState; p.started && stored.Operation != nil && sameRequest(*stored.Operation, state.Operation) {
		p.consumed = stored.Operation
	}
	p.announce(p.latest, stored)
	p.latest, p.wanted, p.unstored, p.started = stored, wanted, nil, false
	delete(p.logged, unwrittenStatus)
	// The pass goes on with the Application that it began with. What others have written since needs another.
	if p.stored = stored; p.overtaken {
		p.stored = nil
		p.wake(work{reload: true})
	}
	return nil
}

// mergeOperation reconciles the pass's operation with what others have stored meanwhile.
func (p *pass) mergeOperation(app *argo.Application, was argo.Status) {
	if !p.touched {
		app.Status.OperationState, app.Status.History = was.OperationState, was.History
		return
	}
	ours, theirs := p.status.OperationState, was.OperationState
	if ours.Phase.Done() {
		if app.Operation != nil && p.consumed != nil && argo.Equal(app.Operation, p.consumed) {
			app.Operation = nil
		}
		return
	}
	if theirs != nil && theirs.Phase == argo.Terminating {
		terminating := *ours
		terminating.Phase = argo.Terminating
		app.Status.OperationState = &terminating
	}
	if p.started && ours.Operation.InitiatedBy.Automated && (app.Operation == nil || argo.Equal(app.Operation, p.consumed)) {
		app.Operation = &ours.Operation
	}
}

// digest sums up a status, but for the time of its writing.
func digest(status argo.Status) [32]byte {
	status.ReconciledAt = time.Time{}
	hash := sha256.New()
	_ = json.MarshalWrite(hash, status, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // the write reports it
	return [32]byte(hash.Sum(nil))
}

// allConditions returns one condition of each type, and logs those that are new.
func (p *pass) allConditions() (conditions []argo.Condition) {
	all := appstate.Conditions{}
	for _, some := range []appstate.Conditions{p.conditions, p.findings} {
		for conditionType, faults := range some {
			all.Add(conditionType, faults...)
		}
	}
	for _, conditionType := range slices.Sorted(maps.Keys(all)) {
		c, level := condition(p.latest, conditionType, p.scrub(all.Message(conditionType))), slog.LevelWarn
		if c.IsError() {
			level = slog.LevelError
		}
		p.logOnce(conditionType, level, c.Message)
		conditions = append(conditions, c)
	}
	return conditions
}

// condition returns a condition that keeps its time if the Application already has it.
func condition(app *argo.Application, conditionType, message string) argo.Condition {
	for _, c := range app.Status.Conditions {
		if c.Type == conditionType && c.Message == message {
			return c
		}
	}
	return argo.Condition{Type: conditionType, Message: message, LastTransitionTime: argo.Now()}
}

// logOnce logs a message unless it is the last one on its subject, and reports whether it did.
func (p *pass) logOnce(subject string, level slog.Level, message string) bool {
	if p.logged[subject] == message {
		return false
	}
	if p.logged == nil {
		p.logged = map[string]string{}
	}
	p.logged[subject] = message
	slog.Log(p.c.ctx, level, subject, "application", p.name.String(), "message", message)
	return true
}

// announce records an Event for each change of sync status and health. The first status is no change.
func (p *pass) announce(before, after *argo.Application) {
	if was, is := before.Status.Sync.Status, after.Status.Sync.Status; was != is && was != "" {
		p.c.events.record(after, normal, "ResourceUpdated", fmt.Sprintf("Updated sync status: %s -> %s", was, is))
	}
	if was, is := before.Status.Health.Status, after.Status.Health.Status; was != is && was != "" {
		p.c.events.record(after, normal, "ResourceUpdated", fmt.Sprintf("Updated health status: %s -> %s", was, is))
	}
}
