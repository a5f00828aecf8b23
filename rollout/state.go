package rollout

import (
	"time"

	"github.com/plumbcd/plumb/manifest"
)

// A Phase is how far a sync, or one object in it, has come.
type Phase string

// The phases.
const (
	Running   Phase = "Running"
	Succeeded Phase = "Succeeded"
	Failed    Phase = "Failed"
)

// An Outcome is what a sync has done to an object. A hook that is about to be created has none yet.
type Outcome string

// The outcomes.
const (
	Synced       Outcome = "Synced"
	SyncFailed   Outcome = "SyncFailed"
	Pruned       Outcome = "Pruned"
	PruneSkipped Outcome = "PruneSkipped"
)

// A Result is the progress of one object at one stage.
type Result struct {
	Key     manifest.Key
	Version string
	Stage   Stage
	Hook    bool
	Outcome Outcome
	Phase   Phase
	Message string
	Images  []string
}

// A State is all that a sync needs to go on. The zero State starts one.
type State struct {
	Phase Phase
	// Message says what a running sync waits for, or why it failed.
	Message string
	Results []Result

	// Err is set by the Step that fails a sync before anything is written. It joins every fault.
	Err error
	// Again is set where the sync waits for something that no change of an object will announce.
	Again time.Duration
	// Unconfirmed is set where the sync waits for a Request that is Confirmed.
	Unconfirmed bool
}
