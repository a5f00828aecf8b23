package audit

import (
	"slices"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/controller"
)

func status(sync argo.SyncCode, health string) argo.Status {
	return argo.Status{Sync: argo.SyncStatus{Status: sync}, Health: argo.AppHealth{Status: health}}
}

func TestAHealthDifferenceNamesTheCustomKinds(t *testing.T) {
	widget := argo.ResourceStatus{Group: "example.com", Kind: "Widget", Name: "w"}
	a := judge("a", &argo.Application{Status: status(argo.Synced, "Degraded")},
		&controller.Forecast{Status: status(argo.Synced, "Healthy"), Objects: []argo.ResourceStatus{widget}})
	want := []string{"Argo CD may bundle a health script for example.com/Widget; see --scripts"}
	if a.Outcome != Differs || !slices.Equal(a.Why, want) {
		t.Errorf("%+v", a)
	}
}

func TestASourceThatNoPluginClaimsHereIsReported(t *testing.T) {
	app := &argo.Application{Status: status(argo.Synced, "Healthy")}
	app.Status.SourceType = "Plugin"
	f := &controller.Forecast{Status: app.Status}
	f.Status.Sync.Status = argo.SyncUnknown
	if a := judge("a", app, f); len(a.NotHonoured) != 1 || !strings.Contains(a.NotHonoured[0], "sidecar") {
		t.Errorf("%+v", a)
	}
}

func TestUsersTextStaysCodeInMarkdown(t *testing.T) {
	var out strings.Builder
	report := Report{Apps: []App{{Name: "a", Outcome: Differs, Why: []string{"x\n\n# evil\r<b>evil\x1b[2J"}}},
		NotHonoured: []string{"key\n@evil"}}
	if err := Formats["markdown"](&report, &out); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(out.String()) {
		if strings.Contains(line, "evil") && !strings.HasPrefix(line, "    ") || strings.ContainsAny(line, "\r\x1b") {
			t.Errorf("%q", line)
		}
	}
}
