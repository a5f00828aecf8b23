package controller

import (
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/rollout"
)

// progressOf reads a rollout's state from where the status keeps it, which is where Argo CD does.
func progressOf(state *argo.OperationState) rollout.State {
	progress := rollout.State{Phase: rollout.Running, Message: state.Message}
	for _, r := range state.SyncResult.Resources {
		phase := rollout.Phase(r.HookPhase)
		if r.HookPhase == argo.Error {
			phase = rollout.Failed
		}
		outcome := rollout.Outcome(r.Status)
		if outcome == "" && phase != rollout.Running { // Argo CD gives a hook no status
			outcome = rollout.Synced
		}
		progress.Results = append(progress.Results, rollout.Result{
			Key: r.Key(), Version: r.Version, Stage: rollout.Stage(r.SyncPhase), Hook: r.HookType != "",
			Outcome: outcome, Phase: phase, Message: r.Message, Images: r.Images,
		})
	}
	return progress
}

func (p *pass) resultsOf(progress rollout.State) []argo.ResourceResult {
	results := make([]argo.ResourceResult, len(progress.Results))
	for i, r := range progress.Results {
		results[i] = argo.ResourceResult{
			Group: r.Key.Group, Version: r.Version, Kind: r.Key.Kind, Namespace: r.Key.Namespace, Name: r.Key.Name,
			Status: string(r.Outcome), Message: p.scrub(r.Message), HookPhase: argo.Phase(r.Phase),
			SyncPhase: string(r.Stage), Images: r.Images,
		}
		if r.Hook {
			results[i].HookType = string(r.Stage)
		}
	}
	return results
}

// scrub takes out of a message the Helm values that came from a Secret.
func (p *pass) scrub(message string) string {
	for _, desired := range []*appstate.Desired{p.desired, p.target} {
		if desired != nil {
			message = desired.Scrub(message)
		}
	}
	return message
}
