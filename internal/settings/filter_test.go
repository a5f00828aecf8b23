package settings

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/internal/argo"
)

func TestExclusionWinsAndAnInclusionExcludesTheRestOfItsCluster(t *testing.T) {
	filter, err := parseFilter(&argo.Installation{ConfigMaps: map[string]argo.Config{argo.SettingsConfigMap: {Data: map[string]string{
		"resource.exclusions": "\ufeff- apiGroups: ['*.example']\r\n  kinds: [Report]\r\n",
		"resource.inclusions": "[{apiGroups: [a.example], clusters: ['https://edge*']}]",
	}}}})
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		server, kind string
		excluded     bool
	}{
		{"https://core", "Deployment.apps", false},
		{"https://core", "Report.a.example", true},
		{"https://core", "Lease.coordination.k8s.io", true},
		{"https://core", "Event", true},
		{"https://edge-1", "Deployment.apps", true},
		{"https://edge-1", "Thing.a.example", false},
		{"https://edge-1", "Report.a.example", true},
	} {
		if got := filter.Excludes(tc.server, schema.ParseGroupKind(tc.kind)); got != tc.excluded {
			t.Errorf("%s in %s: excluded is %t", tc.kind, tc.server, got)
		}
	}
}
