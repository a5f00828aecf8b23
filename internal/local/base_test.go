package local

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/internal/testenv"
)

func TestMain(m *testing.M) {
	render.RunWorkerIfAsked()
	os.Exit(m.Run())
}

const ownURL = "https://git.invalid/team/gitops"

func application(name, spec string) string {
	return "---\napiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: " + name + "}\nspec:\n  " +
		strings.ReplaceAll(spec, "OWN", "repoURL: '"+ownURL+"'") + "\n"
}

func configMap(name, colour string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {colour: '" + colour + "'}}\n"
}

func chartOf(name string) string { return "apiVersion: v2\nversion: 1.0.0\nname: " + name + "\n" }

func open(t testing.TB, o Options) *Workspace {
	t.Helper()
	w, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func diffBase(t testing.TB, repo *testenv.Repo, exhaustive bool) *show.Report {
	t.Helper()
	w := open(t, Options{Paths: []string{filepath.Join(repo.Dir, "apps")}, Repos: []string{ownURL}})
	defer w.Close()
	report, err := w.DiffBase(t.Context(), "HEAD", exhaustive)
	if err != nil || len(report.Errors)+len(report.Warnings) > 0 {
		t.Fatalf("got %v and %+v", err, report)
	}
	return report
}

func write(t testing.TB, repo *testenv.Repo, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(repo.Dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// Each file that says "red" reaches one Application, each in another way.
func TestEveryWayOfReadingAFileIsSeen(t *testing.T) {
	reaches := map[string]string{
		"plain/map.yaml": "plain", "deep/a/b/map.yaml": "deep", "targets/file.yaml": "linked-file",
		"targets/folder/map.yaml": "linked-folder", "my base/map.yaml": "overlay", "component/map.yaml": "component",
		"values/named.yaml": "named", "values/rooted.yaml": "rooted", "values/ref.yaml": "ref", "globbed/a.yaml": "globbed",
		"values/colour.txt": "parameter", "values/overridden.yaml": "overridden", "dependency/values.yaml": "dependent",
		"lib/colour.libsonnet": "jsonnet", "child/map.yaml": "child", "grandchild/map.yaml": "grandchild",
	}
	files := map[string]string{
		"apps/all.yaml": application("plain", "source: {OWN, path: ./plain/}") +
			application("deep", "source: {OWN, path: deep, directory: {recurse: true}}") +
			application("linked-file", "source: {OWN, path: links}") +
			application("linked-folder", "source: {OWN, path: alias}") +
			application("overlay", "source: {OWN, path: overlay}") +
			application("component", "source: {OWN, path: bare, kustomize: {components: [../component]}}") +
			application("named", "source: {OWN, path: chart, helm: {valueFiles: [../values/named.yaml]}}") +
			application("rooted", "source: {OWN, path: chart, helm: {valueFiles: [/values/rooted.yaml]}}") +
			application("globbed", "source: {OWN, path: chart, helm: {valueFiles: ['../globbed/*.yaml']}}") +
			application("ref", "sources: [{OWN, ref: v}, {OWN, path: chart, helm: {valueFiles: [$v/values/ref.yaml]}}]") +
			application("parameter", "source: {OWN, path: chart, helm: {fileParameters: "+
				"[{name: colour, path: /values/colour.txt}]}}") +
			application("overridden", "source: {OWN, path: overridden}") +
			application("dependent", "source: {OWN, path: dependent}") +
			application("jsonnet", "source: {OWN, path: jsonnet}") +
			application("parent", "source: {OWN, path: parent}"),
		"overlay/kustomization.yaml":     "resources: [../middle]",
		"middle/kustomization.yaml":      "resources: ['../my base']",
		"my base/kustomization.yaml":     "resources: [map.yaml]",
		"bare/kustomization.yaml":        "resources: []\nnamePrefix: a-",
		"component/kustomization.yaml":   "{kind: Component, resources: [map.yaml]}",
		"chart/Chart.yaml":               chartOf("chart"),
		"chart/templates/map.yaml":       configMap("chart", "{{ .Values.colour }}"),
		"overridden/Chart.yaml":          chartOf("overridden"),
		"overridden/templates/map.yaml":  configMap("chart", "{{ .Values.colour }}"),
		"overridden/.argocd-source.yaml": "helm: {valueFiles: [/values/overridden.yaml]}",
		"dependent/Chart.yaml": chartOf("dependent") +
			"dependencies: [{name: dependency, version: 1.0.0, repository: 'file://../dependency'}]",
		"dependency/Chart.yaml":         chartOf("dependency"),
		"dependency/templates/map.yaml": configMap("chart", "{{ .Values.colour }}"),
		"jsonnet/main.jsonnet": "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'a'}, " +
			"data: import '../lib/colour.libsonnet'}",
		"parent/apps.yaml":           application("child", "source: {OWN, path: child}"),
		"child/Chart.yaml":           chartOf("child"),
		"child/templates/apps.yaml":  application("grandchild", "source: {OWN, path: grandchild}"),
		"child/templates/plain.yaml": `{{ .Files.Get "map.yaml" }}`,
		"links/.keep":                "",
	}
	for name := range reaches {
		switch files[name] = "{colour: 'red'}"; {
		case strings.HasSuffix(name, "map.yaml") || strings.HasPrefix(name, "targets/"):
			files[name] = configMap("map", "red")
		case strings.HasSuffix(name, ".txt"):
			files[name] = "red"
		}
	}
	repo := testenv.NewRepo(t)
	repo.Commit(files)
	repo.Symlink("../targets/file.yaml", "links/map.yaml")
	repo.Symlink("targets/folder", "alias")
	for _, name := range slices.Sorted(maps.Keys(reaches)) {
		write(t, repo, name, strings.ReplaceAll(files[name], "red", "blue"))
		changes := diffBase(t, repo, false).Changes
		if len(changes) != 1 || changes[0].App != "Application "+reaches[name] {
			t.Errorf("a change to %s gave %+v", name, changes)
		}
		write(t, repo, name, files[name])
	}
	for name := range reaches {
		write(t, repo, name, strings.ReplaceAll(files[name], "red", "green"))
	}
	if quick, all := diffBase(t, repo, false), diffBase(t, repo, true); !reflect.DeepEqual(quick, all) {
		t.Errorf("got %+v, but with every render %+v", quick, all)
	}
}

func TestAChartThatAGeneratorNamesIsSeen(t *testing.T) {
	repo := testenv.NewRepo(t)
	repo.Commit(map[string]string{
		"apps/all.yaml":              application("a", "source: {OWN, path: overlay}"),
		"overlay/kustomization.yaml": "generators: [chart.yaml]",
		"overlay/chart.yaml": "{apiVersion: builtin, kind: HelmChartInflationGenerator, metadata: {name: web}, " +
			"name: web, chartHome: ../charts}",
		"charts/web/Chart.yaml":         chartOf("web"),
		"charts/web/templates/map.yaml": configMap("web", "red"),
	})
	write(t, repo, "charts/web/templates/map.yaml", configMap("web", "blue"))
	w := open(t, Options{Paths: []string{filepath.Join(repo.Dir, "apps")}, Repos: []string{ownURL}, EnableHelm: true})
	defer w.Close()
	if report, err := w.DiffBase(t.Context(), "HEAD", false); err != nil || len(report.Changes) != 1 {
		t.Errorf("got %v and %+v", err, report)
	}
}

// If the broken Application were rendered, there would be a warning.
func TestWhatNoChangeReachesIsNotRendered(t *testing.T) {
	repo := testenv.NewRepo(t)
	repo.Commit(map[string]string{
		"apps/all.yaml": application("a", "source: {OWN, path: a}") +
			application("broken", "source: {OWN, path: a-broken}"),
		"a/map.yaml":      configMap("a", "red"),
		"a-broken/a.yaml": "a: [",
	})
	write(t, repo, "a/map.yaml", configMap("a", "blue"))
	if changes := diffBase(t, repo, false).Changes; len(changes) != 1 {
		t.Errorf("got %+v", changes)
	}
}

func TestAComponentIsNotRenderedAlone(t *testing.T) {
	repo := testenv.NewRepo(t)
	repo.Commit(map[string]string{"apps/part/kustomization.yml": "{kind: Component, patches: [{path: absent.yaml}]}"})
	diffBase(t, repo, true)
}

func TestAFaultyValueNamesItsFlagOrField(t *testing.T) {
	repo := testenv.NewRepo(t)
	repo.Commit(map[string]string{
		"chart/Chart.yaml": chartOf("chart"), "chart/values.yaml": "shards: 1",
		"chart/values.schema.json": `{"properties": {"shards": {"type": "integer"}}}`,
		"app.yaml":                 application("a", "source: {OWN, path: chart, helm: {valuesObject: {shards: x}}}"),
	})
	set := argo.Helm{Parameters: []argo.HelmParameter{{Name: "shards", Value: "x"}}}
	for want, o := range map[string]Options{
		"--set":                            {Paths: []string{"chart"}, Helm: set},
		"Application a: helm.valuesObject": {Paths: []string{"app.yaml"}, Repos: []string{ownURL}},
	} {
		o.Paths[0] = filepath.Join(repo.Dir, o.Paths[0])
		w := open(t, o)
		apps, err := w.Load(t.Context())
		_, faults := w.Problems(apps)
		want += ": shards breaks the chart's values.schema.json: got string, want integer"
		if w.Close(); err != nil || !slices.Equal(faults, []string{want}) {
			t.Errorf("got %v and %q, want %q", err, faults, want)
		}
	}
}

func BenchmarkDiffBase(b *testing.B) {
	repo, files := testenv.NewRepo(b), map[string]string{}
	for i := range 1000 {
		name := fmt.Sprint("app-", i)
		files["apps/"+name+".yaml"] = application(name, "source: {OWN, path: services/"+name+"}")
		files["services/"+name+"/kustomization.yaml"] = "resources: [a.yaml, b.yaml, c.yaml, d.yaml]"
		for _, file := range []string{"a", "b", "c", "d"} {
			files["services/"+name+"/"+file+".yaml"] = configMap(name+file, "red")
		}
	}
	repo.Commit(files)
	write(b, repo, "services/app-500/a.yaml", configMap("app-500a", "blue"))
	for b.Loop() {
		if changes := diffBase(b, repo, false).Changes; len(changes) != 1 {
			b.Fatalf("got %+v", changes)
		}
	}
}
