package appset

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/argo"
)

const twoSteps = `strategy: {type: RollingSync, deletionOrder: Reverse, rollingSync: {steps: [
	{matchExpressions: [{key: k, operator: In, values: [a]}]},
	{matchExpressions: [{key: k, operator: In, values: [b, c]}], maxUpdate: 10%}]}}`

// report does what the Application controller would: it ends an operation and a refresh, and writes a comparison.
func (r *rig) report(name, revision string, sync argo.SyncCode, health string, outcome argo.Phase) {
	r.Helper()
	app, err := r.store.FreshApp(r.Context(), r.namespace, name)
	if err != nil {
		r.Fatal(err)
	}
	status := argo.Status{
		ReconciledAt: argo.Now(), Health: argo.AppHealth{Status: health},
		Sync: argo.SyncStatus{Status: sync, Revision: revision,
			ComparedTo: &argo.ComparedTo{Source: app.Spec.Source, Destination: app.Spec.Destination}},
	}
	if app.Operation != nil {
		status.OperationState = &argo.OperationState{
			Operation: *app.Operation, Phase: outcome, StartedAt: status.ReconciledAt, FinishedAt: status.ReconciledAt,
		}
	}
	data, _ := json.Marshal(status)
	r.patch("Application", name, fmt.Sprintf(`{"operation": null, "metadata": {"annotations": null}, "status": %s}`,
		data))
}

func (r *rig) rollout() string {
	var all []string
	for _, status := range r.get("ApplicationSet", "set").Maps("status", "applicationStatus") {
		all = append(all, status.String("status"))
	}
	return strings.Join(all, " ")
}

// stays checks the Applications once the controller has acted on a rollout's state.
func (r *rig) stays(rollout, apps string) {
	r.Helper()
	r.until(rollout, r.rollout)
	r.refresh()
	if got := r.apps(); got != apps {
		r.Fatalf("got %s, want %s", got, apps)
	}
}

// rolledOut returns a rig whose Applications a, b and c are in steps, and d in none.
func rolledOut(t *testing.T) (r *rig, revision string) {
	r = newRig(t)
	revision = r.repo.Commit(nil)
	r.apply(list("a b c d") + ", " + twoSteps)
	r.until("a b c d", r.apps)
	for name := range strings.FieldsSeq("a b c") {
		r.report(name, revision, argo.Synced, healthy, "")
	}
	r.report("d", revision, argo.OutOfSync, "Missing", "")
	r.stays("Healthy Healthy Healthy Waiting", "a b c d")
	return r, revision
}

func TestARolloutWaitsForTheStepBeforeToSeeTheCommit(t *testing.T) {
	r, _ := rolledOut(t)
	r.until("false", r.field("Application", "a", "spec", "syncPolicy", "automated", "enabled"))
	revision := r.repo.Commit(nil)
	r.report("b", revision, argo.OutOfSync, healthy, "")
	r.until("normal", r.field("Application", "a", "metadata", "annotations", argo.RefreshAnnotation))
	r.report("c", revision, argo.OutOfSync, healthy, "")
	r.stays("Healthy Waiting Waiting Waiting", "a b c d")

	r.report("a", revision, argo.OutOfSync, healthy, "")
	r.stays("Pending Waiting Waiting Waiting", "a* b c d")
	r.until("map.prune:true revision:"+revision+".", r.field("Application", "a", "operation", "sync"))
	r.report("a", revision, argo.Synced, progressing, argo.Succeeded)
	r.stays("Progressing Waiting Waiting Waiting", "a b c d")
	r.until(".*rollout of step 1.*Progressing.*", r.health)

	r.stop()
	r.start()
	r.report("a", revision, argo.Synced, healthy, "")
	r.stays("Healthy Pending Waiting Waiting", "a b* c d")
	r.report("b", revision, argo.Synced, healthy, argo.Failed)
	r.stays("Healthy Progressing Waiting Waiting", "a b c d")
}

func TestARolloutWaitsForTheStepBeforeToSeeItsSpec(t *testing.T) {
	r, revision := rolledOut(t)
	r.patch("ApplicationSet", "set", `{"spec": {"template": {"spec": {"source": {"path": "new"}}}}}`)
	r.until("new", r.field("Application", "b", "spec", "source", "path"))
	r.until("new", r.field("Application", "a", "spec", "source", "path"))
	r.report("b", revision, argo.OutOfSync, healthy, "")
	r.stays("Waiting Waiting Waiting Waiting", "a b c d")
	r.report("a", revision, argo.Synced, healthy, "")
	r.stays("Healthy Pending Waiting Waiting", "a b* c d")
}

func TestAPauseHoldsARollout(t *testing.T) {
	r, _ := rolledOut(t)
	r.stop()
	r.report("a", r.repo.Commit(nil), argo.OutOfSync, healthy, "")
	r.patch("Application", "a", `{"metadata": {"annotations": {"`+argo.PausedAnnotation+`": "incident"}}}`)
	r.start()
	r.stays("Waiting Healthy Healthy Waiting", "a b c d")
	r.patch("Application", "a", `{"metadata": {"annotations": null}}`)
	r.until(`a\* b c d`, r.apps)
}

func TestARolloutThatOutgrowsItsSetGoesOnInOrder(t *testing.T) {
	r, _ := rolledOut(t)
	// Long revisions stand in for thousands of Applications.
	r.apply(list("a b c d e f g") + ", " + twoSteps)
	r.until("a b c d e f g", r.apps)
	for name := range strings.FieldsSeq("d e f g") {
		r.report(name, strings.Repeat("0", 420_000), argo.OutOfSync, "Missing", "")
	}
	r.until(".*has room for 6 of its 7 Applications.*Degraded.*", r.health)
	r.until("7", r.field("ApplicationSet", "set", "status", "resourcesCount"))

	r.stop()
	revision := r.repo.Commit(nil)
	for name := range strings.FieldsSeq("a b c") {
		r.report(name, revision, argo.OutOfSync, healthy, "")
	}
	r.start()
	r.stays("Pending Waiting Waiting Waiting Waiting Waiting", "a* b c d e f g")
	r.report("a", revision, argo.Synced, healthy, argo.Succeeded)
	r.stays("Healthy Pending Waiting Waiting Waiting Waiting", "a b* c d e f g")

	r.apply(list("a b c d e f") + ", " + twoSteps)
	r.until(".*rollout of step 2.*Progressing.*", r.health)
}

func TestDeletionInReverse(t *testing.T) {
	r, _ := rolledOut(t)
	r.cluster.Delete(t, version, "ApplicationSet", r.namespace, "set")
	r.until("a b! c! d", r.apps)
	r.release("b")
	r.until("a c! d", r.apps)
	r.release("c")
	r.until("a! d", r.apps)
	r.release("a")
	r.until("<nil>", r.field("ApplicationSet", "set", "kind"))
}

func TestARolloutThatStandsStillLooksUpOnce(t *testing.T) {
	for name, stall := range map[string]func(*rig, *pass){
		"a member lags": func(r *rig, p *pass) { p.refreshed = map[string][]string{"a": {r.repo.Commit(nil)}} },
		"git is down":   func(r *rig, _ *pass) { r.repo.SetDown(true) },
		"in a shadow":   func(_ *rig, p *pass) { p.forecast = &Forecast{} },
	} {
		t.Run(name, func(t *testing.T) {
			r, revision := rolledOut(t)
			set := r.store.Sets.Get(r.namespace, "set")
			r.stop()
			r.disowned.Store(true)
			r.start()
			r.report("a", revision, argo.OutOfSync, healthy, "")
			live, err := r.store.FreshApp(t.Context(), r.namespace, "a")
			if err != nil {
				t.Fatal(err)
			}
			p := &pass{Controller: r.Controller, settings: &settings{Installation: r.store.Installation()},
				set: set, memory: &memory{}}
			stall(r, p)
			asks := func() bool {
				before := r.repo.Requests()
				if members := []*member{{want: live, live: live}}; p.allCurrent(t.Context(), nil, members) {
					p.start(t.Context(), members)
				}
				return r.repo.Requests() > before
			}
			if !asks() {
				t.Fatal("the first pass does not ask")
			}
			if first := p.lookup.at; asks() && time.Since(first) < lookupLife {
				t.Error("a pass with no news asks again")
			}
			if p.lookup.at = time.Now().Add(-2 * lookupLife); !asks() {
				t.Error("an old answer still serves")
			}
		})
	}
}
