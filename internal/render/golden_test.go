package render

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

var update = flag.Bool("update", false, "rewrite the wanted output of the cases in testdata")

// A goldenCase is a file "case NAME" of an archive: this in YAML, then "===", then the output.
// The archive's other files are the repository, but for those under "remote/HOST/PATH@REVISION/" and "web/".
type goldenCase struct {
	Source   argo.Source
	Sources  []argo.Source
	Settings map[string]string
	Files    files
	Values   []ExtraValues
	Patches  []argo.KustomizePatch
}

func TestGolden(t *testing.T) {
	archives, _ := filepath.Glob("testdata/*.txtar")
	for _, file := range archives {
		archive, err := txtar.ParseFile(file)
		if err != nil {
			t.Fatal(err)
		}
		repo := files{}
		for _, f := range archive.Files {
			repo[f.Name] = string(f.Data)
		}
		for i, f := range archive.Files {
			name, isCase := strings.CutPrefix(f.Name, "case ")
			if !isCase {
				continue
			}
			t.Run(filepath.Base(file)+"/"+name, func(t *testing.T) {
				spec, want, _ := strings.Cut(string(f.Data), "===\n")
				var c goldenCase
				fromYAML(t, spec, &c)
				got := printed(shared.Render(t.Context(), c.request(repo.with(c.Files))))
				if archive.Files[i].Data = []byte(spec + "===\n" + got); got != want && !*update {
					t.Errorf("got:\n%swant:\n%s", got, want)
				}
			})
		}
		if *update {
			if err := os.WriteFile(file, txtar.Format(archive), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func (c goldenCase) request(repo files) Request {
	req := Request{
		App: "demo", Instance: "team_demo", Namespace: "shop", Project: "default", Hard: true,
		KubeVersion: "v1.34.3-eks-1", APIVersions: []string{"widgets.example/v1"}, Values: c.Values, Patches: c.Patches,
		Fetch: func(_ context.Context, ref source.Ref) (source.Snapshot, error) {
			name := strings.TrimSuffix(ref.URL+"/"+ref.Chart, "/") + "@" + ref.Revision
			found := files{}
			for file, content := range repo {
				if rest, ok := strings.CutPrefix(file, "remote/"+strings.Replace(name, "://", ":", 1)+"/"); ok {
					found[rest] = content
				}
			}
			if len(found) == 0 {
				return source.Snapshot{}, errors.New(name + " is not found")
			}
			return found.snapshot(), nil
		},
		Download: func(_ context.Context, url string) ([]byte, error) {
			if content, ok := repo["web/"+strings.TrimPrefix(url, "https://")]; ok {
				return []byte(content), nil
			}
			return nil, errors.New(url + " answers 404")
		},
	}
	req.Settings, _ = SettingsFrom(&argo.Installation{
		ConfigMaps: map[string]argo.Config{argo.SettingsConfigMap: {Data: c.Settings}},
	})
	if c.Sources == nil {
		c.Source.Path = cmp.Or(c.Source.Path, "app")
		c.Sources = []argo.Source{c.Source}
	}
	for _, s := range c.Sources {
		req.Inputs = append(req.Inputs, Input{s, source.Snapshot{Revision: "0123456789abcdef", Tree: repo.snapshot().Tree}})
	}
	return req
}

func printed(result *Result, err error) string {
	var out strings.Builder
	for _, fault := range manifest.Split(err) {
		fmt.Fprintln(&out, "error:", fault)
	}
	if result != nil {
		fmt.Fprintf(&out, "%q\n", result.Types)
		for _, m := range result.Manifests {
			object := strings.NewReplacer(`"apiVersion":"v1",`, "", `"kind":"ConfigMap",`, "").Replace(string(m.JSON))
			fmt.Fprintf(&out, "%s:%d %s\n", m.Origin.File, m.Origin.Line, object)
		}
		for _, warning := range result.Warnings {
			fmt.Fprintln(&out, "warning:", warning)
		}
	}
	return out.String()
}
