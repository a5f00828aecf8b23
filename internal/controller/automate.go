package controller

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
)

const (
	defaultRetryLimit = 5

	// Repeated repairs of one object wait healFirst, then healFactor times as long each, up to healLongest.
	healFirst, healFactor, healLongest = 2 * time.Second, 3, 5 * time.Minute
	// healCooldown is how long after its wait a repair counts as a first again.
	healCooldown = 330 * time.Second

	// extraNote, in an operation's info, holds the digest of the inputs that are neither in a source nor in the spec.
	extraNote = argo.OwnPrefix + "inputs"
)

// automate returns the automated sync that is due, or nil. Where one is held back, a condition says why.
func (p *pass) automate() *argo.Operation {
	p.noteSettled()
	if p.app.Spec.AutoSync() == nil || p.fault != nil || p.noteFailure() || p.status.Sync.Status != argo.OutOfSync {
		return nil
	}
	drifted := p.repairable()
	if len(drifted) == 0 && !p.scope.NamespaceMetadataChanged() {
		return nil
	}
	isDrift := p.isDrift()
	if isDrift && !p.app.Spec.AutoSync().SelfHeal {
		return nil
	}
	operation := p.automatedSync()
	if operation != nil && isDrift {
		return p.heal(operation, drifted)
	}
	return operation
}

// isDrift reports whether what differs has come to differ after the sources were synced, or seen Synced. Repairing
// that runs no hook and makes no history.
func (p *pass) isDrift() bool {
	last := p.status.OperationState
	if note(last, extraNote) != p.desired.Extra || p.scope.NamespaceMetadataChanged() {
		return false
	}
	// A commit elsewhere in the repository changes nothing about that, though without selfHeal only it brings a repair.
	return p.attempted(last) || p.settled != nil && argo.Equal(*p.settled, p.desired.Deployed) ||
		p.app.Spec.AutoSync().SelfHeal && p.delivered == p.desired.Result
}

// noteSettled remembers the sources of an Application that is Synced, and forgets them once other objects are wanted.
func (p *pass) noteSettled() {
	if p.desired != nil && p.status.Sync.Status == argo.Synced {
		p.settled, p.delivered = &p.desired.Deployed, p.desired.Result
	} else if was := p.app.Status.Sync.ComparedTo; was != nil && was.Destination != p.app.Spec.Destination {
		p.settled, p.delivered = nil, nil
	}
}

// noteFailure reports whether a sync of these very sources has failed, which automated sync does not try again.
func (p *pass) noteFailure() bool {
	last := p.status.OperationState
	if p.app.Spec.AutoSync() == nil || p.status.Sync.Status != argo.OutOfSync || !p.attempted(last) || last.Phase == argo.Succeeded {
		return false
	}
	p.conditions.Addf(argo.SyncError, "Failed last sync attempt to [%s]: %s", strings.Join(p.desired.AllRevisions(), " "), last.Message)
	return true
}

// attempted reports whether an operation was a sync of what the Application wants now.
func (p *pass) attempted(state *argo.OperationState) bool {
	return p.desired != nil && state != nil && state.SyncResult != nil && state.Operation.Sync != nil &&
		!state.Operation.Sync.DryRun && argo.Equal(state.SyncResult.Deployed, p.desired.Deployed) &&
		note(state, extraNote) == p.desired.Extra && !p.scope.NamespaceMetadataChanged()
}

func note(state *argo.OperationState, name string) string {
	if state != nil {
		for _, info := range state.Operation.Info {
			if info.Name == name {
				return info.Value
			}
		}
	}
	return ""
}

// repairable returns the objects that an automated sync would change.
func (p *pass) repairable() (objects []*appstate.Object) {
	for i := range p.comparison.Objects {
		o := &p.comparison.Objects[i]
		prunable := o.Stale && p.app.Spec.AutoSync().Prune && !o.Live.Deleting &&
			p.scope.Options().With(o.Live.Marks.Options).Value("Prune") != "false"
		if o.Drifted() && (!o.Stale || prunable) {
			objects = append(objects, o)
		}
	}
	return objects
}

// automatedSync returns a full sync of the current sources, or nil and a condition if none may start.
func (p *pass) automatedSync() *argo.Operation {
	policy := p.app.Spec.SyncPolicy
	empty := !slices.ContainsFunc(p.comparison.Objects, func(o appstate.Object) bool { return o.Item != nil })
	if empty && policy.Automated.Prune && !policy.Automated.AllowEmpty && len(p.repairable()) > 0 {
		p.conditions.Add(argo.SyncError, errors.New("the source is empty, so auto-sync would wipe out all resources; "+
			"set syncPolicy.automated.allowEmpty if that is meant"))
		return nil
	}
	if held := cmp.Or(p.paused(), p.rollbackHolds(), p.heldBack(false, false)); held != nil {
		p.conditions.Add(argo.SyncHeldWarning, held)
		return nil
	}
	return &argo.Operation{
		InitiatedBy: argo.Initiator{Automated: true}, Info: p.notes(),
		Retry: *cmp.Or(policy.Retry, &argo.Retry{Limit: defaultRetryLimit}),
		Sync: &argo.SyncOperation{
			Revision: p.desired.Revision, Revisions: p.desired.Revisions, Source: p.desired.Source, Sources: p.desired.Sources,
			Prune: policy.Automated.Prune, SyncOptions: policy.SyncOptions,
		},
	}
}

// notes returns what an operation must record for automated sync to judge it later.
func (p *pass) notes() []argo.NameValue {
	if p.desired == nil || p.desired.Extra == "" {
		return nil
	}
	return []argo.NameValue{{Name: extraNote, Value: p.desired.Extra}}
}

// heal narrows a sync to the drifted objects. It backs off where the last repair of one of them has been undone.
func (p *pass) heal(operation *argo.Operation, drifted []*appstate.Object) *argo.Operation {
	last, repairs := p.status.OperationState, 0
	var again []*appstate.Object
	for _, o := range drifted {
		ref := argo.ResourceRef{Group: o.Key.Group, Kind: o.Key.Kind, Namespace: o.Key.Namespace, Name: o.Key.Name}
		operation.Sync.Resources = append(operation.Sync.Resources, ref)
		if last != nil && last.Operation.Sync != nil &&
			(len(last.Operation.Sync.Resources) == 0 || slices.Contains(last.Operation.Sync.Resources, ref)) {
			again, repairs = append(again, o), last.Operation.Sync.AutoHealAttemptsCount
		}
	}
	if repairs > 0 {
		due := last.FinishedAt.Add(time.Duration(min(float64(healFirst)*math.Pow(healFactor, float64(repairs-1)), float64(healLongest))))
		if time.Now().Before(due) {
			p.wakeBy(due)
			for _, o := range again {
				p.conditions.Addf(argo.DriftWarning, "%s keeps drifting after %d repairs: %s; the next is at %s", o.Key, repairs,
					whatDrifted(o), due.Format(time.RFC3339))
			}
			// Another object's first repair does not wait for this one's.
			if len(again) == len(drifted) {
				return nil
			}
		} else if time.Since(due) > healCooldown {
			repairs = 0
		}
	}
	if operation.Sync.AutoHealAttemptsCount = repairs + 1; len(drifted) > maxListed {
		operation.Sync.Resources, operation.Sync.SyncStrategy = nil, &argo.SyncStrategy{Apply: &argo.Force{}}
	}
	return operation
}

func whatDrifted(o *appstate.Object) string {
	switch {
	case o.Stale:
		return "it was made again"
	case o.Live == nil:
		return "it is missing"
	default:
		return appstate.Blame(o.Changes)
	}
}
