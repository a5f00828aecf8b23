package generate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/internal/testenv"
)

func decodeSet(t testing.TB, spec string) *argo.ApplicationSet {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("{metadata: {name: set, namespace: argocd}, spec: {" + spec + "}}"))
	if err != nil {
		t.Fatal(err)
	}
	set, err := argo.DecodeApplicationSet(data)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func fixture() Inputs {
	cluster := func(name, region string) argo.Config {
		return argo.Config{
			Name: name, Labels: map[string]string{argo.SecretTypeLabel: "cluster", "region": region},
			Annotations: map[string]string{"kubectl.kubernetes.io/last-applied-configuration": "hunter2",
				"owner": "red"},
			Data: map[string]string{"name": strings.ToUpper(name), "server": "https://" + name + "/"},
		}
	}
	tree := source.FilesAndLinks(map[string]string{
		"apps/Web_UI/a": "", "apps/api/deep/a": "", "apps/.hidden/a": "", "apps/draft/a": "", "apps/file": "",
		"envs/dev/c.json":     `{"env": {"name": "dev", "size": 1}}`,
		"envs/eu/prod/c.yaml": "[{env: {name: a}}, {env: {name: b}}]",
		"envs/empty/c.yaml":   "", "regions.yaml": "regions: [{region: east}, {region: west}]",
		"saved/bom.yaml": "\ufeffa: 1\r\n", "saved/utf16.yaml": "\xff\xfea\x00:\x00 \x001\x00",
		"saved/dashes.yaml": "---\na: 1\n---\n",
		"bad/syntax.yaml":   "a: 1\nb: [", "bad/scalar.yaml": "text", "bad/two.yaml": "a: 1\n---\na: 2",
	}, map[string]string{"linked/c.json": "../envs/dev/c.json", "bad/out.yaml": "../../etc/passwd"})
	return Inputs{
		Installation: &argo.Installation{
			Namespace: "argocd", ConfigMaps: map[string]argo.Config{},
			Secrets: map[string]argo.Config{"one": cluster("one", "north"), "two": cluster("two", "south")},
		},
		Tree: func(context.Context, source.Ref) (source.Tree, error) { return tree, nil },
	}
}

// texts returns what a text becomes in each Application, or the error.
func texts(t *testing.T, inputs Inputs, generators, text string) string {
	t.Helper()
	mode := fmt.Sprintf("goTemplate: %v, ", !strings.HasPrefix(text, "flat "))
	result, err := Generate(t.Context(),
		decodeSet(t, fmt.Sprintf("%s generators: [%s], template: {metadata: {name: %q}}",
			mode, generators, strings.TrimPrefix(text, "flat "))), inputs)
	if err != nil {
		return "error: " + err.Error()
	}
	var all []string
	for _, app := range result.Apps {
		all = append(all, app.Meta.Name)
	}
	return strings.Join(all, "; ")
}

func expect(t *testing.T, inputs Inputs, cases [][3]string) {
	t.Helper()
	for _, tc := range cases {
		got := texts(t, inputs, tc[0], tc[1])
		if part, fails := strings.CutPrefix(tc[2], "error: "); got != tc[2] &&
			(!fails || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, part)) {
			t.Errorf("%s with %s:\n got %s\nwant %s", tc[0], tc[1], got, tc[2])
		}
	}
}

func TestGenerators(t *testing.T) {
	const ab = `{list: {elements: [{k: a}, {k: b}]}}`
	git := func(fields string) string { return `{git: {repoURL: r, revision: main, ` + fields + `}}` }
	pair := func(kind, first, second string) string {
		return `{` + kind + `: {mergeKeys: [k], generators: [` + first + `, ` + second + `]}}`
	}
	expect(t, fixture(), [][3]string{
		{`{list: {elements: [{k: a, values: {v: b}}]}}`, "flat {{k}}{{ values.v }}{{ other }}{{", "ab{{ other }}{{"},
		{`{list: {elements: [{k: 1}]}}`, "flat {{k}}", "error: generators[0].list: elements[0].k is a"},
		{`{list: {elements: [{k: 2}], elementsYaml: '[{k: 3}]'}}`, "{{if gt .k 2.0}}>{{end}}{{.k}}", "2; >3"},
		{`{list: {elements: []}}`, "x", ""},
		{`{}`, "x", "error: generators[0]: names no kind"},
		{`{list: {elements: [{u: {v: 'https://a'}}, {u: {v: b}}]}, selector: {matchLabels: {u.v: 'https://a'}}}`,
			"{{.u.v}}", "https://a"},
		{`{list: {elements: []}, selector: {matchExpressions: [{key: k, operator: in}]}}`, "x",
			"error: selector: the operator"},

		{`{clusters: {}}`, "flat {{nameNormalized}} {{server}}", "one https://one/; two https://two/; in-cluster " +
			argo.InClusterServer},
		{`{clusters: {selector: {matchExpressions: [{key: region, operator: NotIn, values: [north]}]}, ` +
			`values: {v: '{{.name}}'}}}`,
			`{{.values.v}}[{{index .metadata.labels "none"}}]{{.metadata.annotations}}`, "TWO[]map[owner:red]"},
		{`{clusters: {selector: {matchLabels: {region: north}}}}`, "flat {{metadata.labels.region}}", "north"},
		{`{clusters: {flatList: true}}`, "{{range .clusters}}{{.name}},{{end}}", "ONE,TWO,in-cluster,"},

		{git(`directories: [{path: apps/dr*, exclude: true}, {path: apps/*}]`),
			"flat {{path}} {{path.basenameNormalized}} {{path[0]}}", "apps/Web_UI web-ui apps; apps/api api apps"},
		{git(`directories: [{path: '*/*/d*'}], pathParamPrefix: p`), "{{.p.path.segments}}", "[apps api deep]"},
		{git(`directories: [{path: apps/*}, {path: 'apps/[', exclude: true}]`), "x", "error: is malformed"},
		{git(`files: [{path: envs/*/c.*}]`), "flat {{env.name}}@{{path.basename}}",
			"dev@dev; {{env.name}}@empty; a@prod; b@prod"},
		{git(`files: [{path: ./envs}, {path: envs/e*, exclude: true}]`), "{{.env.size}} {{.path.filename}}",
			"1 c.json"},
		{git(`files: [{path: linked/*}]`), "{{.env.name}}", "dev"},
		{git(`files: [{path: saved/*}]`), "{{.a}}", "1; 1; 1"},
		{git(`files: [{path: bad/syntax.yaml}]`), "x", "error: bad/syntax.yaml:"},
		{git(`files: [{path: bad/scalar.yaml}]`), "x", "error: holds a string"},
		{git(`files: [{path: bad/two.yaml}]`), "x", "error: bad/two.yaml"},
		{git(`files: [{path: bad/out.yaml}]`), "x", "error: outside the repository"},

		{pair("matrix", ab, `{list: {elements: [{j: '{{k}}1'}, {j: z}]}}`), "flat {{k}}{{j}}", "aa1; az; bb1; bz"},
		{pair("matrix", ab, ab), "flat {{k}}", "error: both generators give k"},
		{pair("matrix", `{list: {elements: [{k: a, m: {p: 1}}]}}`, `{list: {elements: [{k: b, m: {q: 2}}]}}`),
			"{{.k}}{{.m}}", "amap[p:1 q:2]"},
		{pair("matrix", git(`files: [{path: regions.yaml}]`), `{list: {elementsYaml: '{{toJson .regions}}'}}`),
			"{{.region}}", "east; west"},
		{pair("matrix", ab, `{clusters: {selector: {matchLabels: {region: north}}, values: {a: '{{.k}}', `+
			`b: '{{.name}}'}}}`),
			"{{.values.a}}{{.values.b}}", "aONE; bONE"},
		{pair("matrix", ab, `{list: {elements: [{j: c}]}}`), `{{$_ := set . "j" (print .j .k)}}{{.j}}`, "ca; cb"},
		{pair("matrix", ab, pair("merge", ab, pair("matrix", ab, ab))), "x", "error: nested only once"},
		{pair("matrix", ab, `{matrix: {generators: 1}}`), "x",
			"error: generators/0/matrix/generators/1/matrix/generators has the wrong type"},
		{`{matrix: {generators: [` + ab + `]}}`, "x", "error: must have two"},
		{pair("merge", `{list: {elements: [{k: a, v: true}, {k: b, v: true}]}}`,
			`{list: {elements: [{k: b, v: false}, {k: c}]}}`),
			"{{.k}}{{.v}}", "atrue; bfalse"},
		{pair("merge", ab, `{list: {elements: [{k: a}, {k: a}]}}`), "x", `error: generators[1] gives {"k":"a"} twice`},
	})

	inputs := fixture()
	inputs.Installation.ConfigMaps[argo.ParamsConfigMap] = argo.Config{
		Data: map[string]string{"applicationsetcontroller.enable.new.git.file.globbing": "True"},
	}
	expect(t, inputs, [][3]string{
		{git(`files: [{path: envs/*/c.*}]`), "{{.path.path}}", "envs/dev; envs/empty"},
		{git(`files: [{path: '**/prod/c.{yaml,yml}'}]`), "{{.env.name}}", "a; b"},
	})
}

func TestFunctionsAndLimits(t *testing.T) {
	const one = `{list: {elements: [{k: 'Feature/Über_long.name', id: 123456789012}]}}`
	expect(t, fixture(), [][3]string{
		{one, `{{normalize .k}} {{slugify .k}} {{slugify 13 .k}} {{slugify 13 false .k}}`,
			"feature--ber-long.name feature-ber-long-name feature-ber feature-ber"},
		{one, `{{(fromYaml "a: [1]").a | toYaml}} {{fromYamlArray "[b]"}} {{int .id}} {{seq 3}} {{indent 1 "a"}}`,
			"- 1 [b] 123456789012 1 2 3  a"},
		{one, `{{$a := 1}}{{range until 2}}{{$a = add $a 1}}{{else}}{{end}}{{$a}}{{$a = .none}}{{$a}}`, "3<no value>"},
		{one, `{{env "HOME"}}`, `error: item 1 of generators[0]: metadata.name: line 1: function "env" not defined`},
		{one, `{{repeat 2000000000 "ab"}}`, "error: larger than"},
		{one, `{{set . "self" (list .)}}`, "error: holds itself"},
		{one, `{{merge (dict "a" 1) (dict "a" 2 "b" 3)}}`, "map[a:1 b:3]"},
		{one, `{{until 2000000000}}`, "error: larger than"},
		{one, `{{range 2000000000}}some text{{end}}`, "error: larger than"},
		{one, `{{$a := "a"}}{{range 99}}{{$a = print $a $a}}{{end}}`, "error: larger than"},
	})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, endless := range []string{`{{range 9000000000000}}{{end}}`,
		`{{define "a"}}{{template "a"}}{{end}}{{template "a"}}`} {
		set := decodeSet(t, `goTemplate: true, generators: [`+one+`], template: {metadata: {name: '`+endless+`'}}`)
		if _, err := Generate(ctx, set, Inputs{}); !errors.Is(err, ErrTemplate) {
			t.Errorf("%s: got %v", endless, err)
		}
	}
}

func TestApplication(t *testing.T) {
	const base = `goTemplate: true, template: {metadata: {name: '{{.k}}', namespace: other, labels: {'{{.k}}': x}},
		spec: {project: p, destination: {name: c}, syncPolicy: {}, source: {repoURL: r, path: base, kustomize: {}}}}, `
	const list = base + `generators: [{list: {elements: [{k: a}]}}], `
	const meta = `{"name":"a","namespace":"argocd","labels":{"a":"x"}`
	const finalized = meta + `,"finalizers":["` + argo.ResourcesFinalizer + `"]}`
	for _, tc := range [][2]string{
		{list, finalized + `,"spec":{"project":"p","destination":{"name":"c"},"source":{"repoURL":"r","path":"base"}}`},
		{list + `syncPolicy: {preserveResourcesOnDeletion: true}`, meta + `},`},
		{base + `generators: [{list: {elements: [{k: a}], template: {metadata: {}, spec: {project: '', ` +
			`source: {repoURL: '', path: own}}}}}]`,
			`"project":"p","destination":{"name":"c"},"source":{"repoURL":"r","path":"own"}`},
		{list + `templatePatch: '{spec: {project: q, source: {path: null, ` +
			`helm: {valuesObject: {n1: 9007199254740993}}}}}'`,
			`"project":"p","destination":{"name":"c"},"source":{"repoURL":"r",` +
				`"helm":{"valuesObject":{"n1":9007199254740993}}}`},
		{list + `templatePatch: '{spec: {source: {$patch: replace, repoURL: s}}, operation: {sync: {}}}'`,
			`"source":{"repoURL":"s"}}}`},
		{list + `templatePatch: 'metadata: {finalizers: [mine]}'`, `["mine","` + argo.ResourcesFinalizer + `"]`},
		{list + `templatePatch: '{{if false}}x{{end}} '`, finalized},
		{list + `templatePatch: 'metadata: {labels: {b: 1}}'`, `metadata.labels.b must be a string`},
		{list + `templatePatch: '{{.none}}', goTemplateOptions: [missingkey=error]`,
			`templatePatch: line 1: at <.none>: map has no entry`},
		{list + `goTemplateOptions: [strict]`, `goTemplateOptions has "strict"`},
	} {
		result, err := Generate(t.Context(), decodeSet(t, tc[0]), Inputs{})
		if got := fmt.Sprint(identity(result.Apps), err); !strings.Contains(got, tc[1]) {
			t.Errorf("%s:\n got %s\nwant %s", tc[0], got, tc[1])
		}
	}
}

func TestAParameterStaysText(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		text := rapid.StringMatching(`(["'{}:\\\n a]|\{\{k\}\}|\{\{\.k\}\})*`).Draw(r, "text")
		for _, mode := range []string{`template: {spec: {source: {path: '{{k}}'}}}`,
			`goTemplate: true, template: {spec: {source: {path: '{{.k}}'}}}`} {
			result, err := Generate(t.Context(), decodeSet(t,
				fmt.Sprintf("%s, generators: [{list: {elements: [{k: %q}]}}]", mode, text)), Inputs{})
			if err != nil || result.Apps[0].Spec.Source.Path != text {
				r.Fatalf("got %s, %v", identity(result.Apps), err)
			}
		}
	})
}

func TestFilePatternsMatchAsGitDoes(t *testing.T) {
	files := map[string]string{}
	for name := range strings.FieldsSeq("a/a/a.b a/b/a a/b.b b/a/b/a.b ab b.a a/[a]") {
		files[name] = ""
	}
	repo := testenv.NewRepo(t)
	repo.Commit(files)
	rapid.Check(t, func(r *rapid.T) {
		text := rapid.StringMatching(`([ab?]|\*\*?|\[!?a\]|\.b){1,2}(/([ab?]|\*\*?|\[a-b\]|\.b){1,2}){0,2}`).Draw(r,
			"pattern")
		got, err := find(source.Files(files), []argo.PathPattern{{Path: text}}, pathspec,
			func(_ string, e source.Entry) (bool, error) { return !e.Dir, nil })
		if want := strings.Fields(repo.Git("ls-files", "--", text)); err != nil || !slices.Equal(got, want) {
			r.Fatalf("got %v, %v; git gives %v", got, err, want)
		}
	})
}

func TestPlugin(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.Header.Get("Authorization") != "Bearer hunter2" || r.URL.Path != "/api/v1/getparams.execute":
			http.Error(w, r.Header.Get("Authorization"), http.StatusForbidden)
		case strings.Contains(string(body), "broken"):
			_, _ = io.WriteString(w, `{"error": "down"}`)
		default:
			_, _ = fmt.Fprintf(w, `{"output": {"parameters": [{"got": %s}]}}`, body)
		}
	}))
	defer server.Close()
	inputs := fixture()
	inputs.Installation.Secrets["s"] = argo.Config{Data: map[string]string{"good": "hunter2\n", "bad": "x"}}
	for name, token := range map[string]string{"good": "$s:good", "bad": "$s:bad", "plain": "hunter2"} {
		inputs.Installation.ConfigMaps[name] = argo.Config{Data: map[string]string{"baseUrl": server.URL,
			"token": token}}
	}
	plugin := func(name, input string) string {
		return `{plugin: {configMapRef: {name: ` + name + `}, input: {parameters: {k: ` + input + `}}}}`
	}
	expect(t, inputs, [][3]string{
		{plugin("good", "a"),
			"{{.got.applicationSetName}} {{.got.input.parameters.k}} {{.generator.input.parameters.k}}",
			"set a a"},
		{plugin("good", "[a]"), "flat {{got.input.parameters.k.0}}", "a"},
		{plugin("good", "broken"), "x", "error: no list of maps at output.parameters"},
		{plugin("bad", "a"), "x", "error: answered 403 Forbidden"},
		{plugin("plain", "a"), "x", "error: token must be $key"},
		{plugin("none", "a"), "x", "error: ConfigMap none: it must exist"},
	})
}

func TestCodeHostsAndWhoMayUseThem(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/pulls"):
			_, _ = fmt.Fprintf(w, `[{"number": 7, "title": %q, "labels": [{"name": "l"}],
				"head": {"ref": "Fix/ü_%s", "sha": "0123456789"}}]`, r.Header.Get("Authorization"),
				strings.Repeat("a", 50))
		case strings.HasSuffix(r.URL.Path, "/repos"):
			_, _ = io.WriteString(w, `[{"id": 12345678, "name": "r", "owner": {"login": "o"}, `+
				`"default_branch": "A", "topics": ["x", "y"]}]`)
		default:
			_, _ = io.WriteString(w, `{"name": "A", "commit": {"sha": "0123456789"}}`)
		}
	}))
	defer server.Close()
	t.Setenv("GITHUB_TOKEN", "ambient")
	pulls := func(more string) string {
		return `{pullRequest: {github: {api: '` + server.URL + `', owner: o, repo: r, ` + more + `}}}`
	}
	const ref = "tokenRef: {secretName: s, key: k}"
	with := func(namespace string, settings ...string) Inputs {
		inputs, data := fixture(), map[string]string{}
		for _, setting := range settings {
			key, value, _ := strings.Cut(setting, "=")
			data["applicationsetcontroller."+key] = value
		}
		inputs.Installation.Namespace, inputs.EnvironmentTokens = namespace, true
		inputs.Installation.ConfigMaps[argo.ParamsConfigMap] = argo.Config{Data: data}
		inputs.Installation.Secrets["s"] = argo.Config{Data: map[string]string{"k": "t", "blank": ""}}
		return inputs
	}
	expect(t, with("argocd"), [][3]string{
		{pulls(ref), "{{.number}} {{.branch_slug}} {{.head_short_sha}} {{.labels}} {{.title}}",
			"7 fix-u 01234567 [l] Bearer t"},
		{pulls(""), "{{.title}}", "Bearer ambient"},
		{pulls("tokenRef: {secretName: s, key: blank}"), "x", "error: is empty"},
		{pulls("appSecretName: s"), "x", "error: no repo-creds Secret s"},
		{`{scmProvider: {github: {api: '` + server.URL + `', organization: o}}}`,
			"flat {{repository_id}} {{branchNormalized}} {{short_sha_7}} {{labels}}", "12345678 a 0123456 x,y"},
		{`{scmProvider: {awsCodeCommit: {}}}`, "x", "error: awsCodeCommit is not supported"},
	})
	const refused = "error: lacks the label"
	for value, want := range map[string]string{"true": refused, "true\n": refused, "yes": refused, "False": "x"} {
		expect(t, with("argocd", "enable.tokenref.strict.mode="+value), [][3]string{{pulls(ref), "x", want}})
	}
	expect(t, with("argocd", "enable.scm.providers=false"),
		[][3]string{{pulls(""), "x", "error: turns this generator off"}})
	expect(t, with("argocd", "allowed.scm.providers=https://other"), [][3]string{{pulls(""), "x", "error: is not in"}})
	expect(t, with("control"), [][3]string{{pulls(""), "x", "error: outside the control namespace"}})
	expect(t, with("control", "allowed.scm.providers="+server.URL), [][3]string{
		{pulls(""), "[{{.title}}]", "[]"},
		{pulls(ref), "x", "error: there is no Secret s"},
	})
}

func TestClusterDecisions(t *testing.T) {
	cluster, inputs := testenv.Shared(t), fixture()
	inputs.Client, inputs.Installation.Namespace = cluster.Client, cluster.Namespace(t)
	cluster.Apply(t, inputs.Installation.Namespace, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: placements.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Placement, plural: placements}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, `+
		`x-kubernetes-preserve-unknown-fields: true}}}]
---
apiVersion: example.com/v1
kind: Placement
metadata: {name: p, labels: {a: b}}
status: {decisions: [{cluster: TWO, why: near}, {cluster: unknown}]}`)
	inputs.Installation.ConfigMaps["duck"] = argo.Config{Data: map[string]string{
		"apiVersion": "example.com/v1", "kind": "placements", "statusListKey": "decisions", "matchKey": "cluster",
	}}
	expect(t, inputs, [][3]string{
		{`{clusterDecisionResource: {configMapRef: duck, name: p, values: {v: w}}}`,
			"{{.server}} {{.why}} {{.values.v}}", "https://two near w"},
		{`{clusterDecisionResource: {configMapRef: duck, labelSelector: {matchLabels: {a: b}}}}`, "flat {{name}}",
			"TWO"},
		{`{clusterDecisionResource: {configMapRef: duck, name: q}}`, "x", "error: none of the placements"},
	})
}

func BenchmarkGenerate(b *testing.B) {
	for _, count := range []int{2000, 20_000} {
		files := map[string]string{}
		for i := range count / 2 {
			files[fmt.Sprintf("apps/app-%d/config.yaml", i)] = "team: red\nvalues: {replicas: 2}"
		}
		inputs, tree := fixture(), source.Files(files)
		inputs.Tree = func(context.Context, source.Ref) (source.Tree, error) { return tree, nil }
		set := decodeSet(b, `goTemplate: true,
			generators: [{matrix: {generators: [{git: {repoURL: r, files: [{path: apps/*/config.yaml}]}},
				{clusters: {selector: {matchExpressions: [{key: region, operator: Exists}]}}}]}}],
			template: {metadata: {name: '{{.path.basename}}-{{.nameNormalized}}', labels: {team: '{{.team | upper}}'}},
				spec: {project: default, destination: {server: '{{.server}}', namespace: '{{.team}}'},
					source: {repoURL: r, path: '{{.path.path}}'}, syncPolicy: {automated: {prune: true}}}},
			templatePatch: 'spec: {source: {helm: {valuesObject: {{toJson .values}} }}}'`)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if result, err := Generate(b.Context(), set, inputs); len(result.Apps) != count {
					b.Fatal(len(result.Apps), err)
				}
			}
		})
	}
}

// An endless tree has the same folders in each of its folders.
type endless struct {
	source.Tree
	folders []source.Entry
}

func (e endless) ReadDir(string) ([]source.Entry, error) { return e.folders, nil }

func TestAnEndlessTreeIsRefused(t *testing.T) {
	tree := endless{folders: slices.Repeat([]source.Entry{{Name: "d", Dir: true}}, 50_000)}
	inputs := Inputs{Tree: func(context.Context, source.Ref) (source.Tree, error) { return tree, nil }}
	got := texts(t, inputs, "{git: {repoURL: r, files: [{path: '*.json'}]}}", "x")
	if !strings.Contains(got, "more than the limit") {
		t.Errorf("got %q", got)
	}
}
