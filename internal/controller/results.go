package controller

import (
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/rollout"
)

// maxListed bounds the objects that an operation lists, since etcd stores no Application above 1.5 MiB.
const maxListed = 1000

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
	results := make([]argo.ResourceResult, 0, min(len(progress.Results), maxListed))
	for _, r := range progress.Results {
		// To write an object again changes nothing, but a hook or a forced Job would run again.
		if len(results) >= maxListed && r.Phase != rollout.Failed && !r.Hook && r.Key.Kind != "Job" {
			continue
		}
		result := argo.ResourceResult{
			Group: r.Key.Group, Version: r.Version, Kind: r.Key.Kind, Namespace: r.Key.Namespace, Name: r.Key.Name,
			Status: string(r.Outcome), Message: p.scrub(r.Message), HookPhase: argo.Phase(r.Phase),
			SyncPhase: string(r.Stage), Images: r.Images,
		}
		if r.Hook {
			result.HookType = string(r.Stage)
		}
		results = append(results, result)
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
