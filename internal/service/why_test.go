package service

import (
	"slices"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
)

func TestHeadlineLeavesOutTheRevisionsOfAFailedSync(t *testing.T) {
	var app argo.Application
	app.Status.Conditions = []argo.Condition{{
		Type: argo.SyncError, Message: "Failed last sync attempt to [" + strings.Repeat("a", 40) + " 1.2.3]: one\ntwo",
	}}
	if got := Headline(&app); got != "The last sync failed: one" {
		t.Errorf("got %q", got)
	}
}

func TestAFailedSyncDoesNotRepeatKnownFaults(t *testing.T) {
	known := []api.Fault{{Message: "a.yaml:1: wrong"}, {Message: "b.yaml:2: wrong"}}
	for message, want := range map[string][]string{
		"a.yaml:1: wrong\nb.yaml:2: wrong (retried 2 times)": nil,
		"a.yaml:1: wrong\nand 1 more":                        nil,
		"a.yaml:1: wrong\nthe hook failed":                   {"the hook failed"},
	} {
		var app argo.Application
		app.Status.Sync.Status = argo.OutOfSync
		app.Status.OperationState = &argo.OperationState{Phase: argo.Failed, Message: message}
		got := statusReasons(&app, known)
		if len(got) != 1 || got[0].Text != "The last sync failed" || !slices.Equal(got[0].Details, want) {
			t.Errorf("%q: got %+v", message, got)
		}
	}
}
