package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
	"github.com/plumbcd/plumb/schema"
)

const messageLimit = 2000

var errTerminating = errors.New("the operation is being terminated")

// step takes the operation as far as it can go without waiting.
func (p *pass) step(ctx context.Context) {
	state := p.edit()
	if limit := p.c.loader.Settings().SyncTimeout; limit > 0 {
		p.wakeBy(state.StartedAt.Add(limit))
	}
	if state.Operation.Sync == nil {
		p.end(argo.Error, "the operation asks for nothing: it has no sync")
		return
	}
	newAttempt := state.SyncResult == nil || !state.FinishedAt.IsZero()
	if !p.retryIsDue(state) {
		return
	}
	underWay := isUnderWay(state)
	if held := p.heldBack(!state.Operation.InitiatedBy.Automated, underWay); held != nil {
		state.Message = held.Error()
		return
	}
	desired, err := p.operationTarget(ctx, state)
	if err != nil {
		p.cannotGoOn(ctx, argo.Error, err, underWay)
		return
	}
	if p.target = desired; !underWay {
		state.SyncResult = &argo.SyncResult{Deployed: desired.Deployed, ManagedNamespaceMetadata: p.scope.NamespaceMetadata()}
		p.results = nil
	}
	if sync := state.Operation.Sync; !sync.DryRun && sync.AutoHealAttemptsCount == 0 && desired.Result != p.delivered {
		p.settled, p.delivered = nil, nil
	}
	request, err := p.request(ctx, state, desired, underWay)
	if err != nil {
		p.cannotGoOn(ctx, argo.Failed, err, underWay)
		return
	}
	// Whoever asks for a sync may just have changed an object, which would be passed over as unchanged.
	if newAttempt && !state.Operation.InitiatedBy.Automated {
		p.scope.View.CatchUp(ctx, request.Items)
	}
	p.roll(ctx, request)
}

func isUnderWay(state *argo.OperationState) bool {
	return state.SyncResult != nil && len(state.SyncResult.Resources) > 0
}

// cannotGoOn ends an attempt that has not begun. One that is under way waits, since only it can see its hooks out.
func (p *pass) cannotGoOn(ctx context.Context, phase argo.Phase, err error, underWay bool) {
	switch message := manifest.Summary(messageLimit, err); {
	case ctx.Err() != nil:
	case underWay:
		p.edit().Message, p.failed = "waiting until this is mended: "+p.scrub(message), true
	default:
		p.conclude(phase, message, false)
	}
}

// retryIsDue reports whether the operation may go on, and starts its next attempt if it has been waiting for one.
func (p *pass) retryIsDue(state *argo.OperationState) bool {
	if state.FinishedAt.IsZero() {
		return true
	}
	if at := retryTime(state); time.Now().Before(at) {
		p.wakeBy(at)
		return false
	}
	state.FinishedAt = time.Time{}
	// An automated sync gets to a newer revision by being displaced, which has the guards of automated sync.
	if state.Operation.Retry.Refresh && !state.Operation.InitiatedBy.Automated && p.desired != nil {
		state.SyncResult = &argo.SyncResult{Deployed: p.desired.Deployed}
	} else if state.SyncResult != nil {
		state.SyncResult.Resources = nil
	}
	return true
}

// operationTarget returns what an operation syncs: what it has begun with, or else what it asks for.
func (p *pass) operationTarget(ctx context.Context, state *argo.OperationState) (*appstate.Desired, error) {
	if p.scope == nil {
		return nil, p.fault
	}
	sync, want, notBefore := state.Operation.Sync, appstate.Wanted(p.app), p.work.notBefore
	switch {
	case state.SyncResult != nil && len(state.SyncResult.AllRevisions()) > 0:
		want = state.SyncResult.Deployed
	case len(sync.Sources) > 0:
		want = argo.Deployed{Sources: sync.Sources, Revisions: sync.Revisions}
	case sync.Source != nil && len(want.Sources) == 0:
		want = argo.Deployed{Source: sync.Source, Revision: sync.Revision}
	default:
		want.Revision, want.Revisions = sync.Revision, sync.Revisions
	}
	if len(sync.Manifests) == 0 {
		if argo.Equal(want, appstate.Wanted(p.app)) && (p.fault != nil || p.desired != nil) {
			return p.desired, p.fault
		} else if p.desired != nil && argo.Equal(want, p.desired.Deployed) && (p.fault == nil || isUnderWay(state)) {
			return p.desired, nil
		}
	}
	inputs, err := p.scope.Resolve(ctx, want, notBefore)
	if err != nil {
		return nil, err
	}
	if len(sync.Manifests) == 0 {
		return p.renderInputs(ctx, inputs, false)
	}
	given, err := givenManifests(sync.Manifests)
	if err != nil {
		return nil, err
	}
	return p.scope.Place(ctx, inputs, given)
}

// givenManifests reads the manifests that an operation brings along in place of its sources.
func givenManifests(texts []string) (*render.Result, error) {
	result := &render.Result{}
	for i, text := range texts {
		manifests, err := manifest.Decode(fmt.Sprintf("operation.sync.manifests[%d]", i), []byte(text))
		if err != nil {
			return nil, err
		}
		for _, m := range manifests {
			packed, err := m.Pack()
			if err != nil {
				return nil, err
			}
			result.Manifests = append(result.Manifests, packed)
		}
	}
	return result, nil
}

// request turns an operation into a rollout's request, or says why it must not run.
func (p *pass) request(
	ctx context.Context, state *argo.OperationState, desired *appstate.Desired, underWay bool,
) (rollout.Request, error) {
	sync, strategy := state.Operation.Sync, *cmp.Or(state.Operation.Sync.SyncStrategy, &argo.SyncStrategy{})
	request := rollout.Request{
		Options: sync.SyncOptions, Prune: sync.Prune, DryRun: sync.DryRun,
		SkipHooks: len(sync.Resources) > 0 || strategy.Apply != nil,
		Force:     cmp.Or(strategy.Apply, strategy.Hook, &argo.Force{}).Force,
		Confirmed: p.confirmedSince(state.StartedAt), Revision: desired.AllRevisions()[0], Started: state.StartedAt,
	}
	selected := func(key manifest.Key) bool {
		return len(sync.Resources) == 0 || slices.ContainsFunc(sync.Resources, func(r argo.ResourceRef) bool { return r.Selects(key) })
	}
	var faults []error
	for _, item := range desired.Items {
		if runs := !item.Hook || !request.SkipHooks && len(item.Stages) > 0; runs && selected(item.Key) {
			request.Items, faults = append(request.Items, item), append(faults, p.scope.Reach(item.Key))
		}
	}
	comparison := p.comparison
	if desired != p.desired {
		comparison = p.scope.Compare(ctx, desired)
	}
	request.Stale = p.present(comparison, func(o *appstate.Object) bool { return o.Stale && selected(o.Key) })
	if request.Options.On("FailOnSharedResource") && !underWay {
		faults = append(faults, p.scope.Shared(comparison.Objects)...)
	}
	if err := errors.Join(faults...); err != nil || !request.Options.On("CreateNamespace") {
		return request, err
	}
	var err error
	request.Namespace, err = p.scope.Namespace(ctx, desired.Items)
	return request, err
}

func (p *pass) confirmedSince(start time.Time) bool {
	at, err := time.Parse(time.RFC3339, p.app.Meta.Annotations[rollout.ConfirmAnnotation])
	return err == nil && !at.Before(start)
}

// roll runs the rollout, and records how far it got.
func (p *pass) roll(ctx context.Context, request rollout.Request) {
	record := func(progress rollout.State) {
		state := p.edit()
		state.Message, state.SyncResult.Resources = p.scrub(progress.Message), p.resultsOf(progress)
		if len(progress.Results) > maxListed {
			p.results = progress.Results
		}
	}
	runner := p.scope.Runner(request.Confirmed)
	runner.Save = func(ctx context.Context, progress rollout.State) error {
		record(progress)
		err := p.flush(ctx, false)
		if stored := p.latest.Status.OperationState; err == nil && stored != nil && stored.Phase == argo.Terminating {
			return errTerminating
		}
		return err
	}
	progress, err := progressOf(p.status.OperationState), error(nil)
	if p.results != nil {
		progress.Results = p.results
	}
	if p.unstored != nil || p.started && p.mustAnnounce() {
		err = runner.Save(ctx, progress)
	}
	if err == nil {
		progress, err = runner.Step(ctx, request, progress)
	}
	record(progress)
	switch {
	case errors.Is(err, errTerminating):
		p.terminate(ctx, "Operation terminated")
	case err != nil:
		p.failed = true
		p.conditions.Add(argo.SyncError, err)
		p.c.metrics.failed(stageSync)
	case progress.Phase != rollout.Running:
		p.conclude(argo.Phase(progress.Phase), progress.Message, p.isHopeless(progress.Err))
	case progress.Again > 0:
		p.wakeBy(time.Now().Add(progress.Again))
	}
	if progress.Unconfirmed && err == nil {
		p.conditions.Add(argo.ConfirmationWarning, errors.New(progress.Message))
	}
}

// mustAnnounce reports whether an operation is stored as Running before it writes. An automated sync that nobody
// listens to can do without, as a restart would simply start it again. But the status must first name each kind that
// is written, since that is how a restart finds objects that have left the source.
func (p *pass) mustAnnounce() bool {
	if !p.status.OperationState.Operation.InitiatedBy.Automated || p.scope.Settings.Notifies {
		return true
	}
	type spot struct{ group, kind, namespace string }
	named := map[spot]bool{}
	for _, r := range p.latest.Status.Resources {
		named[spot{r.Group, r.Kind, r.Namespace}] = true
	}
	return slices.ContainsFunc(p.status.Resources, func(r argo.ResourceStatus) bool {
		return !named[spot{r.Group, r.Kind, r.Namespace}]
	})
}

// isHopeless reports whether the default retries are spared because only a commit can mend a fault.
func (p *pass) isHopeless(err error) bool {
	_, wrongType := errors.AsType[*schema.TypeError](err)
	_, badValue := errors.AsType[*schema.ValueError](err)
	policy := p.app.Spec.SyncPolicy
	return (wrongType || badValue) && p.status.OperationState.Operation.InitiatedBy.Automated && policy != nil && policy.Retry == nil
}
