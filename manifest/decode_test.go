package manifest

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const head = "apiVersion: v1\nkind: ConfigMap\n"

func configMap(name string) string { return head + "metadata: {name: " + name + "}\n" }

func jsonMap(name string) string {
	return `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "` + name + `"}}`
}

func mustDecode(t testing.TB, text string) []Manifest {
	t.Helper()
	manifests, err := Decode("a.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return manifests
}

func TestDecodeFindsEachObjectAndItsLine(t *testing.T) {
	const list = "apiVersion: v1\nkind: List\nitems:\n"
	for name, tc := range map[string]struct{ text, want string }{
		"stream":            {"# top\n" + configMap("a") + "--- # next\n\n" + configMap("b"), "a:2 b:7"},
		"empty documents":   {"---\n---\n# none\n---\nnull\n---\n{}\n---\n" + configMap("a") + "---", "a:9"},
		"end markers":       {"%YAML 1.2\n---\n" + configMap("a") + "...\n" + configMap("b"), "a:3 b:7"},
		"text after marker": {"--- " + jsonMap("a") + "\n--- !!map\n" + configMap("b"), "a:1 b:2"},
		"joined files":      {"\uFEFF" + configMap("a") + "\uFEFF---\n" + configMap("b"), "a:1 b:5"},
		"json stream":       {jsonMap("a") + jsonMap("b") + "\n\n" + jsonMap("c"), "a:1 b:1 c:3"},
		"json array":        {"[\n\t" + jsonMap("a") + ",\n\t" + jsonMap(`b\/\ud83d\ude00`) + "\n]", "a:2 b/😀:3"},
		"flow yaml":         {"{apiVersion: v1, kind: Pod, metadata: {name: a}}", "a:1"},
		"list":              {list + "- " + jsonMap("a") + "\n-\n- " + jsonMap("b"), "a:4 b:6"},
		"nested list":       {list + "- {kind: List, items: [" + jsonMap("a") + "]}", "a:4"},
		"typed list":        {"apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: a}", "a:4"},
		"null list":         {"apiVersion: v1\nkind: PodList\nitems:\n", ""},
		"kind ends in List": {"apiVersion: a.example/v1\nkind: AllowList\nmetadata: {name: a}", "a:1"},
		"generated name":    {head + "metadata: {generateName: a-}", ":1"},
		"no manifests":      {"replicas: 2\n---\n[east, west]\n---\ntext\n---\napiVersion: v2\nname: chart", ""},
		"empty":             {"", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, m := range mustDecode(t, tc.text) {
				got = append(got, fmt.Sprintf("%s:%d", m.Object.Name(), m.Line(nil)))
			}
			if strings.Join(got, " ") != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := configMap("a") + "---\n" + configMap("é") + "data:\n  text: |\n    a\n    b\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{
		windows, "\uFEFF" + windows, little, big, strings.TrimSpace(clean), strings.ReplaceAll(clean, "\n", "\r"),
	} {
		if got, want := mustDecode(t, text), mustDecode(t, clean); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %v, want %v", text, got, want)
		}
	}
}

func TestDecodeFaults(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n"
	for _, tc := range []struct{ text, want string }{
		{"apiVersion: v1\nknd: Pod\nmetadata: {name: a}", "a.yaml:1: a: kind is missing"},
		{"apiversion: v1\nKind: Pod", "a.yaml:1: apiVersion is missing"},
		{"kind: Pod\nmetadata: {name: a}", "a.yaml:1: Pod a: apiVersion is missing"},
		{"apiVersion: a/b/c\nkind: Pod\nmetadata: {name: a}", "a.yaml:1: Pod a: apiVersion must be a version"},
		{head + "metadata:\n  labels: {}", "a.yaml:3: ConfigMap: metadata.name is missing"},
		{head + "metadata:\n  name: 007", "a.yaml:4: ConfigMap: metadata.name is the number 007, but must be a string"},
		{head + "metadata:\n  name: a\n  namespace: no", "a.yaml:5: ConfigMap a: metadata.namespace is the boolean no"},
		{head + "metadata: [a]", "a.yaml:3: ConfigMap: metadata is a list, but must be a map"},
		{"apiVersion: v1\nkind: List\nitem: []", "a.yaml:1: List: items is missing"},
		{"apiVersion: v1\nkind: List\nitems: {a: b}", "a.yaml:3: List: items is a map, but must be a list"},
		{"apiVersion: v1\nkind: List\nitems:\n- hush", "a.yaml:4: found a string where an object"},
		{"---\n" + configMap("a") + "data:\n    a: b\n  c: d\ne: f", "a.yaml:7: ConfigMap a: invalid YAML: the line"},
		{"a:\n  b: c\n\td: e\n", "a.yaml:3: invalid YAML: a tab"},
		{"a: b\nc: 'hush\nd: e\n", "a.yaml:2: invalid YAML: a quote is never closed"},
		{"a: b\nc: [d\ne: f\ng: h\n", "a.yaml:2: invalid YAML: did not find expected ',' or ']'"},
		{"  a: b\nc: d\n", "a.yaml:2: invalid YAML: text follows"},
		{"a: b\nc: caf\xe9 noir\nd: e\n", "a.yaml:2: invalid YAML: the text is not UTF-8"},
		{"a: b\nc: {{ hush }}\n", "a.yaml:2: a map or list is used as a key"},
		{"version https://git-lfs.github.com/spec/v1\nsize 12", "a.yaml:1: found a Git LFS pointer"},
		{"a: .inf", "a.yaml:1: the value is read as infinity"},
		{"a:\n  <<: hush", "a.yaml:2: a merge key (<<) needs a map"},
		{"a: &a b\n---\nc: *a", "a.yaml:3: invalid YAML: a value starts with *"},
		{secret + "  a: *hush\n  b: c", "a.yaml:5: Secret s: invalid YAML: a value starts with *"},
		{secret + "  a: !!int hush", "a.yaml:5: the value does not fit its tag !!int"},
		{secret + "  a: !hush!hush x", "a.yaml:5: Secret s: invalid YAML: found undefined tag handle"},
		{secret + "  a: &hush [*hush]", "a.yaml:5: values are nested more than"},
	} {
		_, err := Decode("a.yaml", []byte(tc.text))
		if _, ok := errors.AsType[*Error](err); !ok || !strings.HasPrefix(err.Error(), tc.want) ||
			strings.Contains(err.Error(), "hush") {
			t.Errorf("%q\n got %v\nwant %s", tc.text, err, tc.want)
		}
	}
}

func TestJSONFaultNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"a\": 1,\n\"b\": \"hush\"\n\"c\": 2\n}\n": "a.json:4: invalid JSON",
		"// note\n{\n\"a\": 1\n}":                      "a.json:1: invalid JSON",
		"{\n\"a\": [1,\n":                              "a.json:2: invalid JSON",
	} {
		if _, err := Decode("a.json", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestEveryFaultIsReportedAtOnce(t *testing.T) {
	manifests, err := Decode("a.yaml", []byte("a: [\n---\n"+configMap("a")+"---\n"+head))
	if len(manifests) != 1 || len(Split(err)) != 2 {
		t.Errorf("got %d manifests and %v", len(manifests), err)
	}
}

func TestDecodeRendered(t *testing.T) {
	manifests, err := DecodeRendered("t.yaml", []byte("---"+configMap("a")+"data: {on: False}"))
	if err != nil {
		t.Fatal(err)
	}
	m, path := manifests[0], Fields("data", "true")
	if got := m.Describe(path, false); got != "the boolean False" || m.Line(path) != 0 {
		t.Errorf("got %q at line %d", got, m.Line(path))
	}
	for text, want := range map[string]string{
		configMap("a") + "spec:\n  env:\n  - name: A\n    value: b\n   c: d\n": "t.yaml: ConfigMap a: invalid YAML " +
			"at line 8 of the output, after spec.env[A].value: the line",
		configMap("a") + "data:\n  hush: b\n c: d\n": "t.yaml: ConfigMap a: invalid YAML " +
			"at line 6 of the output, after data:",
		"replicas: 2": "t.yaml: apiVersion is missing",
	} {
		if _, err := DecodeRendered("t.yaml", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	for _, tc := range []struct{ text, want string }{
		{strings.Repeat(" ", MaxFileSize+1), "the file is larger than 64 MiB"},
		{"a: " + strings.Repeat("b", MaxDocumentSize), "the document is larger than 16 MiB"},
		{strings.Repeat("a\n---\n", MaxDocuments+1), "more than 100000 documents"},
		{strings.Repeat("{}", MaxDocuments+1), "more than 100000 documents"},
		{strings.Repeat("[", 600) + strings.Repeat("]", 600), "nested more than 500 deep"},
		{strings.Repeat("- ", 600) + "a", "nested more than 500 deep"},
		{strings.Repeat("[", 20000), "nested more than 500 deep"},
		{laughs, "aliases expand to more than 32 MiB"},
		{"a: &a " + strings.Repeat("b", 1<<20) + "\nb: [" + strings.Repeat("*a,", 40) + "]", "aliases expand"},
	} {
		_, err := Decode("a.yaml", []byte(tc.text))
		if len(Split(err)) != 1 || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%.20q: got %.200v, want %s", tc.text, err, tc.want)
		}
	}
}

func TestDecodeValueWantsOneDocument(t *testing.T) {
	if value, err := DecodeValue("v.yaml", []byte("---\n[1.0, off]\n---\n")); err != nil ||
		!reflect.DeepEqual(value, []any{int64(1), false}) {
		t.Errorf("got %#v, %v", value, err)
	}
	if _, err := DecodeValue("v.yaml", []byte("a\n---\nb")); err == nil {
		t.Error("two documents were accepted")
	}
}
