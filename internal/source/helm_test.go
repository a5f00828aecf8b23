package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func packed(t testing.TB, prefix string, files, links data) []byte {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := tar.NewWriter(zipped)
	for name, content := range files {
		check(t, w.WriteHeader(&tar.Header{Name: prefix + name, Size: int64(len(content)), Mode: 0o644}))
		_, _ = io.WriteString(w, content)
	}
	for name, target := range links {
		check(t, w.WriteHeader(&tar.Header{Name: prefix + name, Typeflag: tar.TypeSymlink, Linkname: target}))
	}
	check(t, w.Close())
	check(t, zipped.Close())
	return out.Bytes()
}

func chart(t testing.TB, text string) []byte { return packed(t, "web/", data{"Chart.yaml": text}, nil) }

type chartServer struct {
	*httptest.Server
	mu       sync.Mutex
	index    chartIndex
	files    map[string][]byte
	requests []string
}

func serveCharts(t testing.TB) *chartServer {
	c := &chartServer{index: chartIndex{Entries: map[string][]chartVersion{}}, files: map[string][]byte{}}
	c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		body, found := c.files[r.URL.Path]
		if strings.HasSuffix(r.URL.Path, "/index.yaml") {
			body, _ = yaml.Marshal(c.index)
		} else if !found {
			http.NotFound(w, r)
			return
		}
		etag := `"` + contentID(body) + `"`
		note := r.URL.Path
		if _, password, ok := r.BasicAuth(); ok {
			note += "+" + password
		}
		if r.Header.Get("If-None-Match") == etag {
			note += "=same"
		}
		c.requests = append(c.requests, note)
		w.Header().Set("ETag", etag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
	}))
	t.Cleanup(c.Close)
	return c
}

func (c *chartServer) list(name, version, url string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.index.Entries[name] = append(c.index.Entries[name], chartVersion{version, []string{url}})
}

func (c *chartServer) put(path string, content []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.files[path] = content
}

func (c *chartServer) add(version string, archive []byte) {
	c.list("web", version, "web-"+version+".tgz")
	c.put("/web-"+version+".tgz", archive)
}

func (c *chartServer) wantRequests(t testing.TB, want string) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if got := strings.Join(c.requests, " "); got != want {
		t.Errorf("the requests were %q; want %q", got, want)
	}
	c.requests = nil
}

func TestChartVersions(t *testing.T) {
	t.Parallel()
	charts, s := serveCharts(t), newStore(t, Options{})
	for _, version := range []string{"1.9.0", "1.10.0", "1.11.0-rc.1", "v2.0.0"} {
		charts.add(version, chart(t, version))
	}
	at := func(revision string) Ref { return Ref{URL: charts.URL, Chart: "web", Revision: revision} }
	for _, c := range [][4]string{
		{"1.9.0", "1.9.0", "1.9.0", "/index.yaml /web-1.9.0.tgz"},
		{"1.9.0", "1.9.0", "1.9.0", ""},
		{"1.*", "1.10.0", "1.10.0", "/index.yaml=same /web-1.10.0.tgz"},
		{"~1.10", "1.10.0", "1.10.0", "/index.yaml=same"},
		{"^1.0.0-0", "1.11.0-rc.1", "1.11.0-rc.1", "/index.yaml=same /web-1.11.0-rc.1.tgz"},
		{"2.0.0", "2.0.0", "v2.0.0", "/index.yaml=same /web-v2.0.0.tgz"},
		{"", "v2.0.0", "v2.0.0", "/index.yaml=same /web-v2.0.0.tgz"},
	} {
		got := resolve(t, s, at(c[0]))
		if wantFile(t, got.Tree, "Chart.yaml", c[2]); got.Revision != c[1] {
			t.Errorf("%q is %s; want %s", c[0], got.Revision, c[1])
		}
		charts.wantRequests(t, c[3])
	}
	wantFailure(t, s, at("3.*"), ErrNotFound, `none of the 4 versions of web matches "3.*"`)
	wantFailure(t, s, at("3.0.0"), ErrNotFound, `the chart web has no version "3.0.0"`)
	wantFailure(t, s, Ref{URL: charts.URL, Chart: "db"}, ErrNotFound, `index.yaml lists no chart "db"`)
	charts.add("3.0.0", chart(t, "three"))
	wantFile(t, resolve(t, s, at("3.0.0")).Tree, "Chart.yaml", "three")

	charts.put("/web-3.0.0.tgz", chart(t, "again"))
	s.Forget(at("3.0.0"))
	again := resolve(t, s, at("3.0.0")).Tree
	check(t, os.RemoveAll(s.dir))
	wantFile(t, again, "Chart.yaml", "again")

	charts.put("/web-3.0.0.tgz", chart(t, "once more"))
	check(t, os.RemoveAll(s.dir))
	_, err := again.ReadFile("Chart.yaml")
	wantError(t, err, ErrUnavailable, "changed on the server")
	wantFile(t, resolve(t, s, at("3.0.0")).Tree, "Chart.yaml", "once more")
}

func TestChartCredentials(t *testing.T) {
	t.Parallel()
	charts, other, s := serveCharts(t), serveCharts(t), newStore(t, Options{})
	charts.list("near", "1.0.0", "../files/near.tgz")
	charts.put("/files/near.tgz", chart(t, "near"))
	charts.list("far", "1.0.0", other.URL+"/far.tgz")
	other.put("/far.tgz", chart(t, "far"))
	s.Configure(install(map[string]data{
		"helm": {"url": charts.URL + "/stable/", "type": "helm", "name": "stable", "password": "pw", "project": "team"},
	}))
	resolve(t, s, Ref{URL: "@stable", Chart: "near", Revision: "1.0.0", Project: "team"})
	charts.wantRequests(t, "/stable/index.yaml+pw /files/near.tgz+pw")
	far := Ref{URL: charts.URL + "/stable", Chart: "far", Revision: "1.0.0", Project: "team"}
	resolve(t, s, far)
	other.wantRequests(t, "/far.tgz")
	far.PassCredentials = true
	resolve(t, s, far)
	other.wantRequests(t, "/far.tgz+pw")
	wantFailure(t, s, Ref{URL: "alias:stable", Chart: "near"}, ErrNotFound,
		`no repository Secret has the name "stable"`)
}

func TestBadArchives(t *testing.T) {
	t.Parallel()
	charts, s := serveCharts(t), newStore(t, Options{MaxDownload: 4 << 20})
	deep := data{}
	for i := range 500 {
		deep[fmt.Sprint(i, strings.Repeat("/d", 250))] = ""
	}
	whole := chart(t, "whole")
	for i, c := range []struct {
		archive []byte
		says    string
	}{
		{packed(t, "web/", data{"../../escape": "x"}, nil), `"web/../../escape" leads outside it`},
		{packed(t, "/", data{"absolute": "x"}, nil), "leads outside it"},
		{packed(t, "web/", data{"zeros": strings.Repeat("0", 5<<20)}, nil),
			"unpacked archive is larger than the limit of 4 MiB"},
		{packed(t, "web/", deep, nil), "exceeds the limit of 100000 entries"},
		{[]byte("<html>Sign in, please</html>"), "not a gzip archive"},
		{whole[:len(whole)-6], "ended before"},
	} {
		version := fmt.Sprint(i, ".0.0")
		charts.add(version, c.archive)
		wantFailure(t, s, Ref{URL: charts.URL, Chart: "web", Revision: version}, nil, c.says)
	}
	if left := countFiles(s.dir); left != 0 {
		t.Errorf("%d files are left", left)
	}
}

const sampleIndex = `apiVersion: v1
entries:
  web:
  - annotations:
      changes: |
        - kind: added
          version: 9.9.9

        urls: none
    dependencies:
    - name: db
      version: 8.8.8
    description: "Two
      lines: here"
    urls:
    - web-1.10.tgz
    version: 1.10
  -
    name: &v 1.0.0
    # A comment
    urls: [web-1.0.0.tgz]
    version: *v
  db:
    - {version: 2.0.0, urls: [db.tgz]}
    - version: 3.0.0
      urls: broken
generated: "2020-01-01T00:00:00Z"
`

func TestIndexAsItIsSaved(t *testing.T) {
	want := map[string][]chartVersion{
		"web": {{"1.10", []string{"web-1.10.tgz"}}, {"1.0.0", []string{"web-1.0.0.tgz"}}},
		"db":  {{"2.0.0", []string{"db.tgz"}}, {"3.0.0", nil}},
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleIndex)
	for name, text := range (data{
		"plain": sampleIndex, "BOM": "\ufeff" + sampleIndex, "UTF-16": wide,
		"document": "---\n" + sampleIndex + "...\n",
		"CRLF":     strings.ReplaceAll(sampleIndex, "\n", "\r\n"),
		"JSON": `{"entries": {"db": [{"version": "2.0.0", "urls": ["db.tgz"]}, {"version": "3.0.0"}], "web": [
			{"version": "1.10", "urls": ["web-1.10.tgz"], "name": "web"},
			{"version": "1.0.0", "urls": ["web-1.0.0.tgz"]}]}}`,
	}) {
		if got, err := readIndex(strings.NewReader(text)); err != nil || !reflect.DeepEqual(got.Entries, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for _, text := range []string{"", "<html>Sign in</html>", "{}"} {
		_, err := readIndex(strings.NewReader(text))
		wantError(t, err, nil, "not the index of a Helm repository")
	}
}

func TestThinningKeepsTheVersions(t *testing.T) {
	text := rapid.StringOfN(rapid.SampledFrom([]rune("ab-:# \n&\"")), 0, 12, -1)
	extra := rapid.OneOf(text.AsAny(), rapid.SliceOfN(text, 0, 2).AsAny(),
		rapid.SliceOfN(rapid.MapOfN(rapid.SampledFrom([]string{"version", "urls", "x"}), text, 0, 3), 0, 2).AsAny())
	version := rapid.Custom(func(t *rapid.T) map[string]any {
		fields := rapid.MapOfN(rapid.SampledFrom([]string{"a", "name", "vv", "z", "x-y"}), extra, 0, 4).Draw(t,
			"fields")
		fields["version"], fields["urls"] = text.Draw(t, "version"), rapid.SliceOfN(text, 0, 2).Draw(t, "urls")
		return fields
	})
	rapid.Check(t, func(t *rapid.T) {
		var whole bytes.Buffer
		encoder := yaml.NewEncoder(&whole)
		encoder.SetIndent(rapid.SampledFrom([]int{2, 4}).Draw(t, "indent"))
		if rapid.Bool().Draw(t, "compact") {
			encoder.CompactSeqIndent()
		}
		entries := rapid.MapOfN(rapid.SampledFrom([]string{"web", "db"}), rapid.SliceOfN(version, 0, 3), 0, 2).Draw(t,
			"entries")
		var want chartIndex
		if encoder.Encode(map[string]any{"entries": entries}) != nil || yaml.Unmarshal(whole.Bytes(), &want) != nil {
			t.Skip("the library cannot read what it wrote")
		}
		got, err := readIndex(bytes.NewReader(whole.Bytes()))
		if err != nil || !reflect.DeepEqual(got.Entries, want.Entries) {
			t.Fatalf("got %+v, %v from\n%s", got, err, whole.Bytes())
		}
	})
}

func TestValueFile(t *testing.T) {
	t.Parallel()
	server, s := serveCharts(t), newStore(t, Options{})
	server.put("/values.yaml", []byte("a: 1"))
	start := time.Now()
	for range 2 {
		got, err := s.ValueFile(t.Context(), server.URL+"/values.yaml?token=x", start)
		if err != nil || string(got) != "a: 1" {
			t.Errorf("got %q, %v", got, err)
		}
	}
	server.wantRequests(t, "/values.yaml")
	_, err := s.ValueFile(t.Context(), server.URL+"/missing.yaml?token=x", start)
	wantError(t, err, ErrNotFound, "/missing.yaml: not found")
	// The renderer holds value files to this setting. It does not concern a kustomization's resources.
	s.Configure(install(map[string]data{"argocd-cm": {"helm.valuesFileSchemes": "secrets, file"}}))
	_, err = s.ValueFile(t.Context(), server.URL+"/values.yaml?token=x", start)
	check(t, err)
	_, err = s.ValueFile(t.Context(), "file://"+t.TempDir(), start)
	wantError(t, err, nil, `the scheme "file" is not allowed`)
}
