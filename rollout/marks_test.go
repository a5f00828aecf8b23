package rollout

import (
	"fmt"
	"testing"

	"github.com/plumbcd/plumb/manifest"
)

func TestMarks(t *testing.T) {
	for name, tc := range map[string]struct {
		annotations map[string]any
		want        string
	}{
		"none":                    {nil, "0 false [] 0"},
		"the wave beats a weight": {map[string]any{waveAnnotation: " -2", helmWeightAnnotation: "5"}, "-2 false [] 0"},
		"a weight alone":          {map[string]any{helmWeightAnnotation: "5"}, "5 false [] 0"},
		"several stages":          {map[string]any{hookAnnotation: "PostSync, PreSync"}, "0 true [PreSync PostSync] 1"},
		"skipped":                 {map[string]any{hookAnnotation: "Skip"}, "0 true [] 1"},
		"install and upgrade":     {map[string]any{helmHookAnnotation: "pre-install,pre-upgrade"}, "0 true [PreSync] 1"},
		"a test is dropped":       {map[string]any{helmHookAnnotation: "test"}, "0 true [] 1"},
		"crd-install is plain":    {map[string]any{helmHookAnnotation: "crd-install"}, "0 false [] 0"},
		"ours beats Helm's":       {map[string]any{hookAnnotation: "Sync", helmHookAnnotation: "pre-install"}, "0 true [Sync] 1"},
		"a policy ends the default": {
			map[string]any{helmHookAnnotation: "post-delete", helmDeletePolicyAnnotation: "hook-succeeded,hook-failed"},
			"0 true [PostDelete] 6",
		},
	} {
		m := MarksOf(manifest.Object{"metadata": map[string]any{"annotations": tc.annotations}})
		if got := fmt.Sprint(m.Wave, m.Hook, m.Stages, m.policy); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}

func TestAnObjectsOptionsBeatThoseOfItsSet(t *testing.T) {
	options := Options{"Replace=true", "Prune=false", "validate=false"}.With(Options{"Replace=false", "Prune=maybe"})
	if got := fmt.Sprint(options.On("Replace"), options.Unknown()); got != "false [validate=false Prune=maybe]" {
		t.Errorf("got %s", got)
	}
}
