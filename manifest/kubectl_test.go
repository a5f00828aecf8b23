package manifest

import (
	"reflect"
	"strings"
	"testing"

	yamlv2 "go.yaml.in/yaml/v2"
	"pgregory.net/rapid"
	sigsyaml "sigs.k8s.io/yaml"
)

// asKubectl reads one document with kubectl's own library.
func asKubectl(text string) (any, error) {
	data, err := sigsyaml.YAMLToJSON([]byte(text))
	if err != nil {
		return nil, err
	}
	o, err := FromJSON([]byte(`{"value":` + string(data) + `}`))
	return o["value"], err
}

var spellings = strings.Fields(`
	y N yes No on OFF true False tRue ~ null Null nULL = << 0 -0 +1 007 08 0o17 0x1F 0xg 0b11 0b-1 -0b1 1_000 _1 1_
	1.0 1. .5 -.5 ._5 1e3 1E-3 1e 1e400 1e20 1e21 -0.0 1.10 0x1p2 1.2.3 1:30 12e03 1.2345678901234567e18
	9223372036854775807 9223372036854775808 -9223372036854775809 2001-12-14 2001-12-14T21:59:43Z 128Mi --flag - a:b
	a#b +inf Infinity .inf .NaN http://h/p?q=1 é "1" '1' "a\tb\u00e9\x41" 'it''s' "" [] {} [a,1] [a,] {a:b} [a?b]
	[a:] [-] [-,a]`)

func TestScalarsAreReadAsKubectlReadsThem(t *testing.T) {
	for _, spelling := range spellings {
		for _, form := range []string{
			"a: %s\n", "%s: a\n", "- [%s]\n", "- {%s: %s}\n", "a: &a %s\nb: *a\n", "a: !!str %s\n", "a: !!float %s\n",
			"a: !!bool %s\n", "a: !other %s\n", "a: !!binary %s\n",
		} {
			text := strings.ReplaceAll(form, "%s", spelling)
			want, refused := asKubectl(text)
			got, err := DecodeValue("", []byte(text))
			if strings.Contains(text, "9223372036854775808") && refused != nil ||
				text == "[]: a\n" || text == "{}: a\n" {
				continue // kubectl refuses an unsigned key or float, and drops what follows an empty collection
			}
			if (err != nil) != (refused != nil) || !reflect.DeepEqual(got, want) {
				t.Errorf("%q: got %#v, %v; want %#v, %v", text, got, err, want, refused)
			}
		}
	}
}

func TestMergesFollowKubectl(t *testing.T) {
	const anchors = "a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\n"
	for _, text := range []string{"c: {<<: *a, p: 3}", "c: {p: 3, <<: *a}", "c: {<<: [*a, *b]}", "c: {<<: *a, <<: *b}",
		"c: {'<<': *a}", "c: {<<: {<<: *b, s: 1}}", "c: 1\nc: 2"} {
		want, _ := asKubectl(anchors + text)
		if got, err := DecodeValue("", []byte(anchors+text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func anyValue(depth int) *rapid.Generator[any] {
	text := rapid.OneOf(rapid.SampledFrom(spellings), rapid.String(), rapid.StringMatching(`[ab \n\t#:'"\\-]{0,12}`),
		rapid.StringMatching(`([a-c']{1,30}[ \n]{1,2}){0,12}`))
	choices := []*rapid.Generator[any]{
		text.AsAny(), text.AsAny(), rapid.Int64().AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil),
		rapid.Map(rapid.Int32(), func(n int32) any { return float64(n) + 0.25 }),
	}
	if depth > 0 {
		child := anyValue(depth - 1)
		list, object := rapid.SliceOfN(child, 0, 3).AsAny(), rapid.MapOfN(text, child, 0, 3).AsAny()
		choices = append(choices, list, object, list, object, object)
	}
	return rapid.OneOf(choices...)
}

func TestWrittenValuesAreReadBack(t *testing.T) {
	values := anyValue(3)
	rapid.Check(t, func(t *rapid.T) {
		o := Object{"value": values.Draw(t, "value")}
		text, err := o.YAML()
		if err != nil {
			t.Fatal(err)
		}
		ours, err := DecodeValue("", text)
		theirs, _ := asKubectl(string(text))
		if !reflect.DeepEqual(ours, map[string]any(o)) || !reflect.DeepEqual(theirs, ours) {
			t.Fatalf("%s\nours %#v, %v\ntheirs %#v", text, ours, err, theirs)
		}
		if text, err = yamlv2.Marshal(map[string]any(o)); err == nil { // which folds long lines
			checkQuickParser(t, string(text))
		}
	})
}

// checkQuickParser holds that whatever the quick parser accepts, both libraries accept with the same value.
func checkQuickParser(t interface{ Fatalf(string, ...any) }, text string) {
	got, ok := parseQuickly(text)
	if !ok {
		return
	}
	if want, err := asKubectl(text); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%q\n got %#v\nwant %#v, %v", text, got, want, err)
	}
	if _, err := parseYAML(text); err != nil && !strings.Contains(text, "#") { // the library trips over some comments
		t.Fatalf("%q: the quick parser accepts what is %v", text, err)
	}
}

func TestQuickParserAgreesWithKubectl(t *testing.T) {
	starts := rapid.SampledFrom([]string{
		"", "", "a: ", "b: ", "c:", "d: ", "- ", "- ", "-", "- e: ", "- - ", `"f": `, "# ",
	})
	pieces := rapid.SampledFrom([]string{
		"", "", "", "x", "z w", "1", "no", " ", " #c", "#", "|", "|-", "|+", ">", ">-", "|2",
		`"`, "'", "''", `\`, `\ `, `\n`, `"q"`, "'r'", "[", "]", "{", "}", ",", "[a, b]", "{g: h}",
		":", ": ", "-", "?", "\t", "é", "---", "...", "%", "&", "<<",
	})
	indents := rapid.SampledFrom([]int{0, 0, 0, 1, 2, 2, 2, 4})
	line := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(" ", indents.Draw(t, "indent")) + starts.Draw(t, "start") +
			strings.Join(rapid.SliceOfN(pieces, 0, 3).Draw(t, "pieces"), "") + "\n"
	})
	rapid.Check(t, func(t *rapid.T) {
		// Keeping only the lines that leave the text acceptable reaches far longer documents than chance would.
		text := ""
		for range 60 {
			next := text + line.Draw(t, "line")
			if rapid.Bool().Draw(t, "two") {
				next += line.Draw(t, "second")
			}
			checkQuickParser(t, next)
			if _, ok := parseQuickly(next); ok {
				text = next
			}
		}
	})
}

func TestQuickParserTakesUsualManifests(t *testing.T) {
	if _, ok := parseQuickly(deployment); !ok {
		t.Error("it gave up")
	}
	checkQuickParser(t, deployment)
	checkQuickParser(t, " - e: \"\n  \"f\": \n") // a key that starts where a long scalar ends
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		deployment, jsonMap("a"), "a: &a {b: c}\nd: {<<: *a}\n---\n- !!int 1\n",
		"a: >+\n  b\n   c\n\nd: \"e\\\n  f\"\n",
		"apiVersion: v1\nkind: PodList\nitems: [{metadata: {name: a, name: b}}]\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkQuickParser(t, text)
		_, _ = DecodeRendered("a.yaml", []byte(text))
		manifests, _ := Decode("a.json", []byte(text))
		for _, m := range manifests {
			if _, err := m.Pack(); err != nil {
				t.Fatal(err)
			}
			m.Excerpt(m.Line(Fields("metadata", "name")), 1)
			m.DuplicateKeys()
		}
	})
}

const deployment = `# The shop's front end.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {app: web, "tier": 'front'}
  annotations:
    note: a long line that
      was folded
    quoted: "one\ttwo
      three"
spec:
  replicas: 3 # at least
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - name: web
        image: registry.example/shop/web:1.2.3
        args: [--port, "8080"]
        command:
          - sh
          - |
            echo one
            	echo two
        env:
          - name: MODE
            value: live
          - name: MODE
            value: False
        ports:
          - containerPort: 8080
          - containerPort: 53
            protocol: UDP
        resources:
          requests:
            cpu: 0.25
            memory: 128Mi
      volumes: []
`

func BenchmarkDecode(b *testing.B) {
	for name, text := range map[string]string{
		"deployment":       deployment,
		"with an anchor":   deployment + "x: &a b\n",
		"10000 documents":  strings.Repeat(deployment+"---\n", 10_000),
		"50000 list items": configMap("a") + "list:\n" + strings.Repeat("- name: a\n  value: b\n", 50_000),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				mustDecode(b, text)
			}
		})
	}
	b.Run("kubectl's library", func(b *testing.B) {
		b.SetBytes(int64(len(deployment)))
		for b.Loop() {
			_, _ = asKubectl(deployment)
		}
	})
}
