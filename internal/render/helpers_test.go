package render

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// shared saves most tests the start of a worker.
var shared *Renderer

func TestMain(m *testing.M) {
	RunWorkerIfAsked()
	shared = New(Options{PluginDir: "testdata/no-plugins"})
	code := m.Run()
	shared.Close()
	os.Exit(code)
}

type files map[string]string

func (f files) with(changes files) files {
	changed := maps.Clone(f)
	maps.Copy(changed, changes)
	return changed
}

// snapshot makes a link of each file whose content is "-> target".
func (f files) snapshot() source.Snapshot {
	plain, links := files{}, files{}
	for name, content := range f {
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			links[name] = strings.TrimSpace(target)
		} else {
			plain[name] = content
		}
	}
	tree := source.FilesAndLinks(plain, links)
	root, _ := tree.Stat(".")
	return source.Snapshot{Revision: root.ID[:40], Tree: tree}
}

func fromYAML(t testing.TB, text string, into any) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = json.Unmarshal(data, into, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		t.Fatal(err)
	}
}

// request renders the folder app, for an instance of the test's own. spec holds the other fields of the source.
func request(t testing.TB, f files, spec string) Request {
	var s argo.Source
	fromYAML(t, spec, &s)
	s.RepoURL, s.Path = "https://git.example/repo", "app"
	return Request{
		App: "demo", Instance: strings.ReplaceAll(t.Name(), "/", "-"), Namespace: "shop", Project: "default",
		Inputs: []Input{{s, f.snapshot()}}, KubeVersion: "v1.34.3",
	}
}

func mustRender(t testing.TB, r *Renderer, req Request) *Result {
	t.Helper()
	result, err := r.Render(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// valueOf returns data.v of the first object.
func valueOf(t testing.TB, result *Result) string {
	t.Helper()
	o, err := manifest.FromJSON(result.Manifests[0].JSON)
	if err != nil {
		t.Fatal(err)
	}
	return o.String("data", "v")
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  v: %s\n", name, value)
}

// chartOf returns a chart whose one ConfigMap holds the value of a template.
func chartOf(template string) files {
	return files{
		"app/Chart.yaml":        "apiVersion: v2\nname: demo\nversion: 1.0.0\n",
		"app/templates/cm.yaml": configMap("config", template),
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out until %s", what)
		}
	}
}
