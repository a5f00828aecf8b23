package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/manifest"
)

// blindRetry is when a sync looks again at an object that it cannot read, or cannot watch.
const blindRetry = 2 * time.Second

// await judges the running tasks of a wave, and returns what it still waits for. Unless all is set, or after a
// failure, it waits only for hooks.
func (p *pass) await(ctx context.Context, wave []*task, all bool) string {
	running := slices.DeleteFunc(slices.Clone(wave), func(t *task) bool {
		return !t.running() || t.pending() || !all && !t.isHook()
	})
	each(running, func(t *task) { t.reason = p.judge(ctx, t) })
	failed := p.failure() != nil
	running = slices.DeleteFunc(running, func(t *task) bool { return !t.running() || failed && !t.isHook() })
	if len(running) == 0 {
		return ""
	}
	return waitingFor(running[0].key, running[0].reason, len(running)-1)
}

func waitingFor(key manifest.Key, reason string, others int) string {
	message := fmt.Sprintf("waiting for %s %s", key, reason)
	if others > 0 {
		message += fmt.Sprintf(" (and for %d more)", others)
	}
	return message
}

// judge ends a task whose object has got where it is going. Otherwise it returns what is lacking.
func (p *pass) judge(ctx context.Context, t *task) string {
	live, err := p.Live.Get(ctx, t.resource(), t.key)
	// Another process may have written it, and the cache still have nothing, or a hook of an earlier sync.
	if err == nil && t.stale == nil && (live == nil || t.isHook() && !IsHeld(live)) {
		live, err = p.confirm(ctx, t)
	}
	if err != nil || !t.resource().Allows("watch") {
		p.mu.Lock()
		p.again = blindRetry
		p.mu.Unlock()
	}
	if err != nil {
		return "to be readable: " + manifest.Summary(messageLimit, err)
	}
	if t.stale != nil {
		ours := live != nil && (p.Owns == nil || p.Owns(live)) && !createdSince(live, p.Started.Add(time.Second))
		if ours || isDeleting(live) {
			return toBeDeleted(live)
		}
		t.result.Phase = Succeeded
		return ""
	}
	phase, message := p.progress(t, live)
	if t.result.Phase = phase; phase == Failed || t.isHook() && message != "" {
		t.result.Message = message
	}
	if t.isHook() && phase != Running {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.unsaved = true
	}
	if t.isHook() {
		return fmt.Sprintf("to finish, as a %s hook: %s", t.stage, message)
	}
	return "to be healthy: " + message
}

// progress says how far a written object has come.
func (r *Runner) progress(t *task, live manifest.Object) (Phase, string) {
	if live == nil {
		return Failed, "was deleted while the sync waited for it"
	}
	result, err := r.Health.Assess(live)
	if err != nil {
		result.Message = err.Error()
	}
	message := string(result.Status)
	if result.Message != "" {
		message += ", " + result.Message
	}
	switch {
	case result.Status == health.None, result.Status == health.Healthy:
		return Succeeded, result.Message
	case result.Status == health.Degraded, result.Status == health.Unknown && t.isHook():
		return Failed, message
	case t.isHook() && isDeleting(live):
		return Failed, "was deleted while it ran"
	default:
		return Running, message
	}
}

func isDeleting(o manifest.Object) bool { return o.Get("metadata", "deletionTimestamp") != nil }

func createdSince(o manifest.Object, moment time.Time) bool {
	created, err := time.Parse(time.RFC3339, o.String("metadata", "creationTimestamp"))
	return err == nil && !created.Before(moment.Truncate(time.Second))
}

func toBeDeleted(live manifest.Object) string {
	if finalizers := live.List("metadata", "finalizers"); len(finalizers) > 0 && isDeleting(live) {
		return fmt.Sprintf("to be deleted: it is held by the finalizers %v", finalizers)
	}
	return "to be deleted"
}
