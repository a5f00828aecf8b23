package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/plumbcd/plumb/manifest"
)

// messageLimit bounds a message that lists faults. Each object's own result names its faults too.
const messageLimit = 2000

// progressInterval is how long a Step works before it saves only to show its progress.
const progressInterval = time.Second

// A pass is one call of Step.
type pass struct {
	*Runner
	Request
	tasks   []*task
	spared  []*task   // prunes that the options rule out
	results []*Result // in the order in which they began, with those of objects that are gone
	saved   time.Time

	unconfirmed bool // a prune waits for a confirmation

	mu      sync.Mutex
	unsaved bool // a hook has ended since the last save
	again   time.Duration
}

// Step takes a sync as far as it can go without waiting. An error means that the sync was interrupted, not that it
// has failed: call Step again with the state that it returns.
func (r *Runner) Step(ctx context.Context, request Request, state State) (State, error) {
	p := r.begin(request, state)
	if len(state.Results) == 0 {
		if err := p.check(ctx); ctx.Err() != nil {
			return state, ctx.Err()
		} else if err != nil {
			state = p.state(Failed, manifest.Summary(messageLimit, err))
			state.Err = err
			return state, nil
		}
	}
	waiting, err := p.advance(ctx)
	if err == nil && waiting == "" {
		return p.finish(ctx)
	}
	if err == nil {
		err = p.releaseHooks(ctx, waiting)
	}
	return p.state(Running, waiting), err
}

// Check returns the faults for which Step would fail a sync before its first write. It writes nothing.
func (r *Runner) Check(ctx context.Context, request Request) error {
	return r.begin(request, State{}).check(ctx)
}

func (r *Runner) begin(request Request, state State) *pass {
	p := &pass{Runner: r, Request: request, saved: time.Now()}
	type slot struct {
		key   manifest.Key
		stage Stage
	}
	known := make(map[slot]*Result, len(state.Results))
	for _, result := range state.Results {
		known[slot{result.Key, result.Stage}] = &result
		p.results = append(p.results, &result)
	}
	p.tasks, p.spared = request.plan()
	for _, t := range slices.Concat(p.tasks, p.spared) {
		t.result, t.resumed = known[slot{t.key, t.stage}]
	}
	return p
}

// start gives a task its result, if it has none.
func (p *pass) start(t *task) {
	if t.result == nil {
		t.result = &Result{Key: t.key, Version: t.resource().Version, Stage: t.stage, Hook: t.isHook(), Phase: Running}
		p.results = append(p.results, t.result)
	}
}

func (t *task) end(outcome Outcome, phase Phase, message string) {
	t.result.Outcome, t.result.Phase, t.result.Message = outcome, phase, message
}

func (t *task) fail(err error) { t.end(SyncFailed, Failed, manifest.Summary(messageLimit, err)) }

func (t *task) pending() bool { return t.result == nil || t.result.Outcome == "" }

func (t *task) running() bool { return t.result != nil && t.result.Phase == Running }

func (p *pass) state(phase Phase, message string) State {
	state := State{Phase: phase, Message: message, Again: p.again, Unconfirmed: p.unconfirmed}
	state.Results = make([]Result, len(p.results))
	for i, result := range p.results {
		state.Results[i] = *result
	}
	return state
}

func (p *pass) save(ctx context.Context, message string) error {
	if p.Save != nil && !p.DryRun {
		if err := p.Save(ctx, p.state(Running, message)); err != nil {
			return err
		}
	}
	p.saved, p.unsaved = time.Now(), false
	return ctx.Err()
}

// failure joins what has gone wrong so far.
func (p *pass) failure() error {
	var faults []error
	for _, result := range p.results {
		if result.Phase == Failed && result.Outcome == SyncFailed {
			faults = append(faults, errors.New(result.Message)) // it names its object
		} else if result.Phase == Failed {
			faults = append(faults, fmt.Errorf("%s: %s", result.Key, result.Message))
		}
	}
	return errors.Join(faults...)
}

// advance works through the waves, and returns what it waits for, or "" at the end.
func (p *pass) advance(ctx context.Context) (waiting string, err error) {
	for _, t := range p.spared {
		p.start(t)
		t.end(PruneSkipped, Succeeded, p.whySpared())
	}
	waves := runs(p.tasks, sameWave)
	last := slices.IndexFunc(waves, func(wave []*task) bool { return wave[0].stage == SyncFail }) - 1
	if last < -1 {
		last = len(waves) - 1
	}
	// Once hooks are involved, a restart must find the sync under way, or it might see no reason for one.
	if hasHooks(p.tasks) && !slices.ContainsFunc(p.tasks, func(t *task) bool { return t.result != nil }) {
		if waves[0][0].stage != PreSync || !hasHooks(waves[0]) {
			err = p.save(ctx, "starting")
		}
	}
	for i := 0; i < len(waves) && waiting == "" && err == nil; i++ {
		wave, failed := waves[i], p.failure() != nil
		if onFailure := wave[0].stage == SyncFail; onFailure == failed {
			waiting, err = p.runWave(ctx, wave)
		} else if onFailure {
			break
		}
		if err == nil {
			// Nothing follows the last wave, so only hooks give a reason to wait for it.
			waiting = cmp.Or(waiting, p.await(ctx, wave, i < last || len(waves) > 1 && hasHooks(wave)))
		}
	}
	return waiting, errors.Join(err, ctx.Err())
}

func hasHooks(tasks []*task) bool { return slices.ContainsFunc(tasks, (*task).isHook) }

// runWave starts the tasks of a wave that have not started, tier by tier.
func (p *pass) runWave(ctx context.Context, wave []*task) (waiting string, err error) {
	pending := slices.DeleteFunc(slices.Clone(wave), func(t *task) bool { return !t.pending() })
	if len(pending) == 0 {
		return "", nil
	}
	if !p.DryRun {
		if waiting = p.awaitConfirmation(pending); waiting != "" {
			return waiting, nil
		}
		if waiting, err = p.clearHooks(ctx, pending); waiting != "" || err != nil {
			return waiting, err
		}
	}
	for _, tier := range runs(pending, sameTier) {
		tier = slices.DeleteFunc(slices.Clone(tier), func(t *task) bool { return !t.pending() })
		for _, t := range tier {
			p.start(t)
		}
		// A hook is announced before it is created, so that after a restart it is known for this sync's own.
		if hasHooks(tier) || time.Since(p.saved) > progressInterval {
			if err := p.save(ctx, fmt.Sprintf("running %s", wave[0].position)); err != nil {
				return "", err
			}
		}
		each(tier, func(t *task) { t.fault = p.perform(ctx, t) })
		for _, t := range tier {
			if err := cmp.Or(ctx.Err(), t.fault); err != nil {
				return "", err
			}
		}
	}
	return "", nil
}

func (p *pass) finish(ctx context.Context) (State, error) {
	phase, policy, message := Succeeded, onSuccess, "successfully synced (all tasks run)"
	if err := p.failure(); err != nil {
		phase, policy, message = Failed, onFailure, manifest.Summary(messageLimit, err)
	}
	err := p.releaseHooks(ctx, "cleaning up hooks")
	if err == nil {
		err = p.deleteHooks(ctx, policy)
	}
	if err != nil {
		return p.state(Running, "cleaning up hooks"), err
	}
	for _, result := range p.results {
		if result.Phase == Running && phase == Succeeded {
			result.Phase = Succeeded
		}
	}
	return p.state(phase, message), nil
}
