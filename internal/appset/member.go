package appset

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/argo"
)

// Where an Application stands in a RollingSync. The last two are also kinds of health.
const (
	waiting     = "Waiting"
	pending     = "Pending"
	progressing = "Progressing"
	healthy     = "Healthy"
)

var usualMessages = map[string]string{
	waiting:     "It has changes, and waits for its turn",
	pending:     "Its sync has been asked for",
	progressing: "It is not yet synced and healthy",
	healthy:     "It is synced and healthy",
}

// specInfo names the entry of an operation's info that says which spec the sync was for.
const specInfo = "Spec"

const defaultRetries = 5

// A member is an Application in a RollingSync. Where it stands is read from the Application itself, so a restart or
// a lost write of the set's status changes nothing.
type member struct {
	want, live *argo.Application // live is nil until it exists
	step       int               // -1 for none

	phase, message string
	// ready says that it waits only for its turn.
	ready bool
}

func (m *member) revisions() []string {
	if m.live == nil {
		return nil
	}
	return m.live.Status.Sync.AllRevisions()
}

func (m *member) refreshing() bool {
	_, asked := m.live.Meta.Annotations[argo.RefreshAnnotation]
	return asked
}

// pausedUntil returns the end of a pause, or zero if it has none.
func (m *member) pausedUntil() time.Time {
	until, _ := m.live.Pause(time.Now())
	return until
}

// assess sets the phase. Held says that the Application could not be brought to its generated spec.
func (m *member) assess(held bool, previous argo.RolloutStatus) {
	if held || m.live == nil || deleting(m.live) {
		m.phase, m.message = waiting, "It is not yet as the set generates it"
		return
	}
	status, last := &m.live.Status, m.live.Status.OperationState
	sameSpec, revisions := m.lastSync()
	attempted := sameSpec && slices.Equal(revisions, m.revisions())
	// A change in the cluster after a rollout is no new rollout.
	drifted := sameSpec && previous.Status == healthy && slices.Equal(previous.TargetRevisions, m.revisions())
	switch {
	case last != nil && !last.Phase.Done():
		m.phase = progressing
	case m.live.Operation != nil:
		m.phase = pending
	case !m.compared() && previous.Status == progressing:
		m.phase = progressing // it keeps its place under maxUpdate
	case !m.compared():
		m.phase, m.message = waiting, "It has not been compared with its sources yet"
	case last != nil && status.ReconciledAt.Before(last.FinishedAt):
		m.phase = progressing // its health is from before the sync
	case attempted && last.Phase != argo.Succeeded && !drifted:
		m.phase, m.message = progressing, "Its sync failed; sync it by hand, or commit a fix"
	case (status.Sync.Status == argo.Synced || drifted) && status.Health.Status == healthy:
		m.phase = healthy
	case status.Sync.Status == argo.Synced || attempted:
		m.phase = progressing
	case m.live.HasPause() && (m.pausedUntil().IsZero() || time.Now().Before(m.pausedUntil())):
		m.phase, m.message = waiting, "It is paused"
	case m.wouldEmpty():
		m.phase, m.message = waiting, "Its sync would prune every object; set allowEmpty, or sync it by hand"
	default:
		m.phase, m.ready = waiting, true
	}
}

// compared reports whether the status is an answer about the present spec.
func (m *member) compared() bool {
	sync, spec := m.live.Status.Sync, &m.live.Spec
	if sync.ComparedTo == nil || sync.Status != argo.Synced && sync.Status != argo.OutOfSync {
		return false
	}
	compared := argo.Spec{Source: sync.ComparedTo.Source, Sources: sync.ComparedTo.Sources}
	return sync.ComparedTo.Destination == spec.Destination && sameSources(compared.AllSources(), spec.AllSources())
}

func sameSources(a, b []argo.Source) bool {
	return reflect.DeepEqual(a, b) || argo.Equal(a, b)
}

func (m *member) specDigest() string {
	spec := &m.live.Spec
	data, _ := json.Marshal([]any{spec.AllSources(), spec.Destination}, json.Deterministic(true)) // read from JSON
	return fmt.Sprintf("%x", sha256.Sum256(data))[:16]
}

// lastSync reports whether the last operation was a whole sync of the present spec, and its revisions.
func (m *member) lastSync() (sameSpec bool, revisions []string) {
	last := m.live.Status.OperationState
	if last == nil || last.Operation.Sync == nil || last.Operation.Sync.DryRun ||
		len(last.Operation.Sync.Resources) > 0 {
		return false, nil
	}
	for _, info := range last.Operation.Info {
		if info.Name == specInfo {
			asked := argo.Deployed{Revision: last.Operation.Sync.Revision, Revisions: last.Operation.Sync.Revisions}
			return info.Value == m.specDigest(), asked.AllRevisions()
		}
	}
	if last.SyncResult == nil {
		return false, nil
	}
	return sameSources(last.SyncResult.AllSources(), m.live.Spec.AllSources()), last.SyncResult.AllRevisions()
}

func (m *member) wouldEmpty() bool {
	automated, resources := m.want.Spec.AutoSync(), m.live.Status.Resources
	return automated != nil && automated.Prune && !automated.AllowEmpty && len(resources) > 0 &&
		!slices.ContainsFunc(resources, func(r argo.ResourceStatus) bool { return !r.RequiresPruning })
}

// operation returns a sync of the very revisions that the steps before have passed, whatever is committed meanwhile.
func (m *member) operation() *argo.Operation {
	compared := m.live.Status.Sync
	operation := &argo.Operation{
		Sync:        &argo.SyncOperation{Revision: compared.Revision, Revisions: compared.Revisions},
		InitiatedBy: argo.Initiator{Username: "applicationset-controller", Automated: true},
		Info: []argo.NameValue{{Name: "Reason", Value: "A step of the set's RollingSync"},
			{Name: specInfo, Value: m.specDigest()}},
		Retry: argo.Retry{Limit: defaultRetries},
	}
	if policy := m.want.Spec.SyncPolicy; policy != nil {
		operation.Sync.SyncOptions = policy.SyncOptions
		operation.Sync.Prune = m.want.Spec.AutoSync() != nil && policy.Automated.Prune
		if policy.Retry != nil {
			operation.Retry = *policy.Retry
		}
	}
	// A retry that moved on to a newer commit would skip the steps before.
	operation.Retry.Refresh = false
	return operation
}
