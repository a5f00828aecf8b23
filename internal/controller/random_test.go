package controller_test

import (
	"testing"

	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
)

const randomChart = `{{ $password := randAlpha 16 }}
apiVersion: v1
kind: Secret
metadata: {name: s}
stringData: {password: {{ $password }}}
data: {key: {{ randAlpha 16 | b64enc }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: d}
spec:
  selector: {matchLabels: {app: d}}
  template:
    metadata: {labels: {app: d}, annotations: {checksum: x{{ sha256sum $password }}}}
    spec: {containers: [{name: main, image: web, env: [{name: TOKEN, value: x{{ randAlpha 8 }}}]}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: c}
data: {v: {{ .Values.v }}, mixed: {{ .Values.mixed }}-{{ $password }}}
`

func TestARestartKeepsAChartsRandomValues(t *testing.T) {
	t.Parallel()
	in := plumbtest.New(t)
	in.Repo.Commit(files{
		"app/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "app/templates/all.yaml": randomChart,
		"app/values.yaml": "{v: one, mixed: a}",
	})
	a := in.NewApp(healing)
	a.Expect("sync=Synced", "phase=Succeeded")
	written := func() [3]any {
		generation, _ := a.Live("apps/v1", "Deployment", "d").Int("metadata", "generation")
		return [3]any{generation, a.Live("v1", "Secret", "s").String("metadata", "resourceVersion"),
			a.Live("v1", "ConfigMap", "c").String("data", "mixed")}
	}
	before := written()

	in.Stop()
	setValue(t, a, "person", "drift")
	unrelated := in.Repo.Commit(files{"README.md": "hello"})
	in.Start(nil)
	wantValue(t, a, "c", "one")
	a.Expect("sync=Synced", "revision="+unrelated)
	if after := written(); after != before {
		t.Errorf("random values have changed from %v to %v", before, after)
	}

	// A real change that shows only in a field with a random part must not be taken for chance.
	in.Stop()
	changed := in.Repo.Commit(files{"app/values.yaml": "{v: one, mixed: b}"})
	in.Start(nil)
	a.Expect("sync=Synced", "revision="+changed)
	if mixed := a.Live("v1", "ConfigMap", "c").String("data", "mixed"); mixed[0] != 'b' {
		t.Errorf("mixed is %q", mixed)
	}
}
