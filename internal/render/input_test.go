package render

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render/tool"
	"github.com/plumbcd/plumb/manifest"
)

func TestFilesAsEditorsSaveThem(t *testing.T) {
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	variants := map[string]func(string) string{
		"CRLF": crlf,
		"BOM":  func(text string) string { return "\uFEFF" + text },
		"UTF-16": func(text string) string {
			wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(text))
			return wide
		},
	}
	two := configMap("a", "|\n    x\n    y") + "---\n" + configMap("b", "two")
	for spec, repo := range map[string]files{
		"": {
			"app/a.yaml": two, "app/skip.yaml": "# " + skipMarker + "\n{{\n",
			"app/b.jsonnet": "{apiVersion: 'v1', kind: 'Secret',\nmetadata: {name: 'c'}}\n",
		},
		"helm: {valueFiles: [more.yaml]}": chartOf("{{ .Values.a }}{{ .Values.b }}{{ .Values.c }}").with(files{
			"app/values.yaml": "a: one\n", "app/more.yaml": "---\nb: two\n---\nb: three\n", "app/templates/two.yaml": two,
			"app/.helmignore": "*.bak\n", "app/templates/x.bak": "{{\n", "app/values.schema.json": "{}\n",
			"app/.argocd-source.yaml": "helm:\n  values: 'c: four'\n",
		}),
		"kustomize: {namePrefix: p-}": {
			"app/kustomization.yaml": "resources:\n- a.yaml\npatches:\n- path: p.yaml\n" +
				"configMapGenerator:\n- {name: c, envs: [c.env]}\n",
			"app/a.yaml": two, "app/p.yaml": configMap("a", "patched") + "---\n" + configMap("b", "too"),
			"app/c.env": "A=1\nB=2\n",
		},
	} {
		want := printed(mustRender(t, shared, request(t, repo, spec)), nil)
		for name, save := range variants {
			saved := files{}
			for file, text := range repo {
				saved[file] = save(text)
			}
			if got := printed(shared.Render(t.Context(), request(t, saved, spec))); got != want {
				t.Errorf("%s, %q: got:\n%swant:\n%s", name, spec, got, want)
			}
		}
	}
}

func TestPatchesLeaveOtherValuesAlone(t *testing.T) {
	tricky := rapid.SampledFrom([]string{
		"yes", "0644", "1e3", "2020-01-01", "null", "a\u0085b", "\u2028", "a\n---\n", " a\n\n",
	})
	rapid.Check(t, func(r *rapid.T) {
		value := rapid.OneOf(tricky, rapid.String()).Draw(r, "value")
		object, _ := manifest.Object{
			"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"},
			"data": map[string]any{"v": value},
		}.JSON()
		req := request(t, files{"app/a.json": string(object)}, "")
		req.Patches = []argo.KustomizePatch{{Patch: "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {w: x}}"}}
		result, err := shared.Render(t.Context(), req)
		if err != nil || valueOf(t, result) != value {
			r.Fatal(printed(result, err))
		}
	})
}

func TestLinkLoopInAChart(t *testing.T) {
	_, err := shared.Render(t.Context(), request(t, chartOf("a").with(files{"app/a": "-> .", "app/b": "-> ."}), ""))
	wantError(t, err, "too many levels of symbolic links")
}

func TestSettingsFrom(t *testing.T) {
	got, ignored := SettingsFrom(&argo.Installation{ConfigMaps: map[string]argo.Config{argo.SettingsConfigMap: {
		Data: map[string]string{
			"kustomize.buildOptions": "--enable-helm --load_restrictor none --enable-exec --helm-command /bin/helm",
			"kustomize.path.v3":      "/bin/kustomize", "helm.valuesFileSchemes": "https, secrets", "jsonnet.enable": "false",
		},
	}}})
	want := Settings{
		Kustomize: tool.KustomizeOptions{EnableHelm: true, Unrestricted: true}, NoJsonnet: true,
		DeniedSchemes: []string{"http"},
	}
	wantIgnored := []string{
		"kustomize.buildOptions: --enable-exec is not supported", "kustomize.buildOptions: --helm-command is not supported",
		"helm.valuesFileSchemes: secrets needs a Helm plugin, and none is run",
		"kustomize.path.v3: only the built-in Kustomize is run",
	}
	if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(ignored, wantIgnored) {
		t.Errorf("got %+v and %q", got, ignored)
	}
}

func TestAMisspeltRefDoesNotGiveTheDefaults(t *testing.T) {
	chart := chartOf("{{ .Values.v }}").with(files{"values.yaml": "v: default"})
	for _, helm := range []string{
		"valueFiles: [$valeus/values.yaml]", "valueFiles: [$valeus/*.yaml]",
		"valueFiles: [$valeus/prod.yaml], ignoreMissingValueFiles: true",
		"fileParameters: [{name: v, path: $valeus/values.yaml}]",
	} {
		req := request(t, chart, "helm: {"+helm+"}")
		req.Inputs = append(req.Inputs, Input{argo.Source{Ref: "values"}, files{"values.yaml": "v: prod"}.snapshot()})
		_, err := shared.Render(t.Context(), req)
		wantError(t, err, "no source has ref: valeus")
	}
}
