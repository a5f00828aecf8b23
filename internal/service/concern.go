package service

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/argo"
)

// A concern is the most pressing thing about an Application's status. Lower is worse.
type concern int

const (
	broken concern = iota
	syncFailed
	degraded
	unknownState
	drifted
	changing
	calm
)

// urgent reports whether somebody should have a look.
func (c concern) urgent() bool { return c < changing }

func concernOf(app *argo.Application) concern {
	status := &app.Status
	switch state := health.Status(status.Health.Status); {
	case slices.ContainsFunc(status.Conditions, argo.Condition.IsError):
		return broken
	case failedSync(app) != nil:
		return syncFailed
	case state == health.Degraded:
		return degraded
	case Syncing(app) || !app.Meta.DeletionTimestamp.IsZero() || status.Sync.Status == "":
		return changing
	case status.Sync.Status == argo.SyncUnknown || state == health.Unknown:
		return unknownState
	case status.Sync.Status == argo.OutOfSync || state == health.Missing:
		return drifted
	case state == health.Progressing:
		return changing
	default:
		return calm
	}
}

// Syncing reports whether a sync runs, or is about to.
func Syncing(app *argo.Application) bool {
	return app.Operation != nil || app.Status.OperationState != nil && !app.Status.OperationState.Phase.Done()
}

// failedSync returns the state of the last sync, if that was real and failed, and still matters.
func failedSync(app *argo.Application) *argo.OperationState {
	state := app.Status.OperationState
	if state == nil || Syncing(app) || state.Phase == argo.Succeeded ||
		state.Operation.Sync != nil && state.Operation.Sync.DryRun {
		return nil
	}
	if app.Status.Sync.Status == argo.Synced && (state.SyncResult == nil ||
		!slices.Equal(state.SyncResult.AllRevisions(), app.Status.Sync.AllRevisions())) {
		return nil // a later commit has settled it
	}
	return state
}

const lastSyncFailed = "The last sync failed"

// failedAttempt is how a SyncError begins. Its revisions would fill a line.
var failedAttempt = regexp.MustCompile(`^Failed last sync attempt to \[[^]]*]`)

// Headline says in one line, from the status alone, what keeps an Application from being Synced and Healthy.
// It is empty if nothing does.
func Headline(app *argo.Application) string {
	status := &app.Status
	switch concernOf(app) {
	case broken:
		message := status.Conditions[slices.IndexFunc(status.Conditions, argo.Condition.IsError)].Message
		return firstLine(failedAttempt.ReplaceAllLiteralString(message, lastSyncFailed))
	case syncFailed:
		return lastSyncFailed + ": " + firstLine(status.OperationState.Message)
	case degraded:
		return firstLine(cmp.Or(status.Health.Message, "An object is Degraded"))
	case unknownState:
		return "The state of some objects is not known"
	case drifted:
		return driftHeadline(app)
	case changing:
		switch {
		case !app.Meta.DeletionTimestamp.IsZero():
			return "It is being deleted"
		case Syncing(app):
			return "A sync is running"
		case status.Sync.Status == "":
			return "It has not been compared yet"
		}
		return "Some objects are not ready yet"
	default:
		return ""
	}
}

func driftHeadline(app *argo.Application) string {
	differing := slices.DeleteFunc(slices.Clone(app.Status.Resources), func(r argo.ResourceStatus) bool {
		return r.Status == argo.Synced || r.Hook
	})
	switch {
	case len(differing) == 0:
		return "It differs from the source"
	case len(differing) > 1:
		return fmt.Sprintf("%d objects differ from the source, among them %s", len(differing), differing[0].Key())
	case differing[0].RequiresPruning:
		return differing[0].Key().String() + " has left the source"
	default:
		return differing[0].Key().String() + " differs from the source"
	}
}
