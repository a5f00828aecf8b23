package web

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

const (
	pending    = "Pending"
	notReached = "Not reached"
	// maxTasks is how many objects a wave lists.
	maxTasks = 100
)

// A stage is one wave of one phase of a sync.
type stage struct {
	Phase string
	Wave  int
	State string
	Tasks capped[task]
}

// A task is one object's or hook's part in a sync.
type task struct {
	api.ObjectRef
	State, Message string
	Hook           bool

	phase string
	wave  int
}

func (s *subject) timeline(ctx context.Context) []*stage {
	if s.App.Status.OperationState == nil {
		return nil
	}
	plan, err := s.Caller.OperationPlan(ctx, s.ref)
	if err != nil {
		plan = &api.Preview{} // the status still tells what has happened
	}
	return stages(tasks(s.App, plan.Steps))
}

// tasks returns what a sync has done, and what of its plan it has not.
func tasks(app *argo.Application, plan []api.PreviewStep) (tasks []task) {
	type turn struct {
		manifest.Key
		phase string
	}
	state, left := app.Status.OperationState, map[turn]api.PreviewStep{}
	now := map[manifest.Key]argo.ResourceStatus{}
	for _, r := range app.Status.Resources {
		now[r.Key()] = r
	}
	var hooks []api.PreviewStep
	for _, step := range plan {
		if left[turn{step.Key(), step.Phase}] = step; step.Action == api.RunHook {
			hooks = append(hooks, step)
		}
	}
	for _, r := range cmp.Or(state.SyncResult, &argo.SyncResult{}).Resources {
		t := task{
			ObjectRef: api.RefOf(r.Key(), r.Version), State: stateOf(r, state.Phase), Message: r.Message,
			Hook: r.HookType != "", phase: cmp.Or(r.SyncPhase, "Sync"), wave: now[r.Key()].SyncWave,
		}
		if health := now[r.Key()].Health; t.State == string(argo.Running) && health != nil {
			t.Message = cmp.Or(health.Message, t.Message)
		}
		at := turn{r.Key(), t.phase}
		if _, planned := left[at]; !planned && t.Hook {
			at.Name = generateName(hooks, t)
		}
		if step, planned := left[at]; planned {
			t.wave = step.Wave
			delete(left, at)
		}
		tasks = append(tasks, t)
	}
	if state.Phase == argo.Succeeded {
		return tasks
	}
	outcome := pending
	if state.Phase.Done() {
		outcome = notReached
	}
	for _, step := range plan {
		if _, open := left[turn{step.Key(), step.Phase}]; open {
			tasks = append(tasks, task{
				ObjectRef: step.ObjectRef, State: outcome, Hook: step.Action == api.RunHook, phase: step.Phase, wave: step.Wave,
			})
		}
	}
	return tasks
}

// generateName returns the longest name of a planned hook from which a task's can have been made.
func generateName(hooks []api.PreviewStep, t task) (name string) {
	for _, hook := range hooks {
		if hook.Kind == t.Kind && hook.Phase == t.phase && strings.HasPrefix(t.Name, hook.Name) &&
			len(hook.Name) > len(name) {
			name = hook.Name
		}
	}
	return name
}

func stateOf(r argo.ResourceResult, operation argo.Phase) string {
	switch {
	case r.Status == "SyncFailed" || r.HookPhase == argo.Failed || r.HookPhase == argo.Error:
		return string(argo.Failed)
	case r.HookPhase == argo.Running && !operation.Done():
		return string(argo.Running)
	case r.HookPhase == argo.Running && operation != argo.Succeeded:
		return "Unfinished"
	default:
		return string(argo.Succeeded)
	}
}

// stages groups tasks by phase and wave. A stage has the state of its most pressing task, which comes first.
func stages(tasks []task) (stages []*stage) {
	phases := []string{"PreSync", "Sync", "PostSync", "SyncFail"}
	states := []string{string(argo.Failed), string(argo.Running), "Unfinished", pending, notReached, string(argo.Succeeded)}
	slices.SortStableFunc(tasks, func(a, b task) int {
		return cmp.Or(slices.Index(phases, a.phase)-slices.Index(phases, b.phase), cmp.Compare(a.wave, b.wave),
			slices.Index(states, a.State)-slices.Index(states, b.State))
	})
	for len(tasks) > 0 {
		head := tasks[0]
		end := slices.IndexFunc(tasks, func(t task) bool { return t.phase != head.phase || t.wave != head.wave })
		if end < 0 {
			end = len(tasks)
		}
		stages, tasks = append(stages, &stage{head.phase, head.wave, head.State, first(tasks[:end], maxTasks)}), tasks[end:]
	}
	return stages
}
