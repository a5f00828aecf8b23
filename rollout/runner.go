package rollout

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// parallel is how many requests one sync has under way at once.
const parallel = 16

// A Runner syncs and deletes sets in one cluster.
type Runner struct {
	Client  *kube.Client
	Applier *apply.Applier
	Live    Live
	Health  *health.Rules // nil for the built-in rules

	// Tune, if set, adjusts the options under which an item is written.
	Tune func(*Item, *apply.Options)
	// Owns, if set, reports whether a live object still belongs to the set. One that does not is never deleted.
	Owns func(manifest.Object) bool
	// Save, if set, stores a sync's state. It is called before each act that must not happen twice, and now and then
	// to show progress. If it fails, so does Step.
	Save func(context.Context, State) error
	// Progress, if set, is told the state after each Step of Run.
	Progress func(State)
}

// pollInterval is how often Run looks at a cluster that it does not watch.
const pollInterval = 250 * time.Millisecond

// Run syncs until the sync ends or ctx does. A controller that watches the cluster calls Step instead.
func (r *Runner) Run(ctx context.Context, request Request) (state State, err error) {
	if request.Started.IsZero() {
		request.Started = time.Now()
	}
	for {
		if state, err = r.Step(ctx, request, state); r.Progress != nil {
			r.Progress(state)
		}
		if err != nil || state.Phase != Running {
			return state, err
		}
		select {
		case <-ctx.Done():
			return state, ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// each runs f for every task, some at a time.
func each(tasks []*task, f func(*task)) {
	if len(tasks) == 1 {
		f(tasks[0])
		return
	}
	var group errgroup.Group
	group.SetLimit(parallel)
	for _, t := range tasks {
		group.Go(func() error { f(t); return nil })
	}
	_ = group.Wait() // no task returns an error
}
