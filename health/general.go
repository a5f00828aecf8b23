package health

import (
	"slices"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

// The conditions whose meaning is settled by use. Any other condition may mean anything, and is not read.
var (
	// summaries say whether the whole object works. The first that is present decides.
	summaries = []string{
		"Ready", "Available", "Healthy", "Succeeded", "Successful", "Complete", "Completed", "Synced", "Reconciled",
		"ReconcileSuccess",
	}
	faults = []string{"Stalled", "Degraded", "Failed", "Failure", "Error", "Invalid", "InvalidSpec"}
	pauses = []string{"Paused", "Suspended"}

	faultWords = []string{
		"error", "failed", "failure", "invalid", "denied", "forbidden", "unauthorized", "exceeded", "degraded",
		"unhealthy", "rejected",
	}
)

// general judges a custom resource that has no rule of its own. Degraded fails a sync, so it needs a sign of a fault:
// many controllers report Ready=False while all goes well. And it waits only on a condition that promises an end.
func general(o manifest.Object) Result {
	status := o.Map("status")
	if len(status.List("conditions")) == 0 {
		return Result{}
	}
	for _, name := range pauses {
		if c := condition(status, name); isTrue(c) {
			return judged(o, c, Suspended)
		}
	}
	for _, name := range faults {
		if c := condition(status, name); isTrue(c) {
			return judged(o, c, Degraded)
		}
	}
	// As on a Deployment, old replicas keep such an object Available after its rollout has failed.
	if c := condition(status, "Progressing"); c["reason"] == "ProgressDeadlineExceeded" {
		return judged(o, c, Degraded)
	}
	for _, name := range summaries {
		c := condition(status, name)
		switch reconciling := condition(status, "Reconciling"); {
		case c["status"] == "False" && namesFault(c):
			return judged(o, c, Degraded)
		case c["status"] == "False", c["status"] == "Unknown":
			return judged(o, c, Progressing)
		case !isTrue(c):
			continue
		case isTrue(reconciling):
			return judged(o, reconciling, Progressing)
		}
		// Crossplane's composite resources, which are of any group, stay Ready when an update is refused.
		if synced := condition(status, "Synced"); synced["status"] == "False" && namesFault(synced) {
			return judged(o, synced, Degraded)
		}
		return judged(o, c, Healthy)
	}
	if c := condition(status, "Reconciling"); isTrue(c) {
		return judged(o, c, Progressing)
	}
	return Result{}
}

// namesFault reports whether a condition's severity, or a word of its reason, is that of a fault.
func namesFault(c manifest.Object) bool {
	if severity := c.String("severity"); severity != "" {
		return severity == "Error"
	}
	reason := strings.ToLower(c.String("reason"))
	return strings.HasPrefix(reason, "err") ||
		slices.ContainsFunc(faultWords, func(word string) bool { return strings.Contains(reason, word) })
}
