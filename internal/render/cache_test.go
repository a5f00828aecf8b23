package render

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

const random = "x{{ randAlpha 12 }}"

func TestRendersAgainOnlyForWhatWasRead(t *testing.T) {
	plain := files{"app/a.yaml": configMap("a", "one"), "app/b.yaml": "-> ../b.yaml", "b.yaml": "", "app/sub/c.yaml": ""}
	overlay := files{
		"app/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": "resources: [a.yaml]",
		"base/a.yaml": configMap("a", "one"),
	}
	chart := chartOf(random).with(files{"app/.helmignore": "*.md", "app/README.md": "one"})
	asks := chartOf(`x{{ .Capabilities.APIVersions.Has "a/v1" }}`)
	commit := func(base, changes files) func(*Request) {
		return func(r *Request) { r.Inputs = []Input{{r.Inputs[0].Source, base.with(changes).snapshot()}} }
	}
	serve := func(api string) func(*Request) { return func(r *Request) { r.APIVersions = []string{api} } }
	upgrade := func(r *Request) { r.KubeVersion = "1.35.0" }
	pin := func(r *Request) {
		r.Inputs = slices.Clone(r.Inputs)
		r.Inputs[0].Source.TargetRevision = "abc"
	}
	for name, tc := range map[string]struct {
		files  files
		spec   string
		change func(*Request)
		again  bool
	}{
		"another folder":         {plain, "", commit(plain, files{"other/a.yaml": "x"}), false},
		"below, without recurse": {plain, "", commit(plain, files{"app/sub/c.yaml": "#"}), false},
		"below, with recurse":    {plain, "directory: {recurse: true}", commit(plain, files{"app/sub/c.yaml": "#"}), true},
		"a new file":             {plain, "", commit(plain, files{"app/new.yaml": ""}), true},
		"a link's target":        {plain, "", commit(plain, files{"b.yaml": "#"}), true},
		"an override appears":    {overlay, "", commit(overlay, files{"app/.argocd-source.yaml": ""}), true},
		"a base":                 {overlay, "", commit(overlay, files{"base/a.yaml": configMap("a", "two")}), true},
		"beside a base":          {overlay, "", commit(overlay, files{"base/unused.yaml": "x"}), false},
		"an ignored file":        {chart, "", commit(chart, files{"app/README.md": "two"}), false},
		"a missing value file": {
			chart, "helm: {valueFiles: [/v.yaml], ignoreMissingValueFiles: true}", commit(chart, files{"v.yaml": ""}), true,
		},
		"the revision, if used": {
			chart, "helm: {parameters: [{name: a, value: $ARGOCD_APP_REVISION}]}", commit(chart, files{"x": ""}), true,
		},
		"a pinned sync":            {chart, "", pin, false},
		"a hard refresh":           {chart, "", func(r *Request) { r.Hard = true }, true},
		"the version, if not used": {chart, "", upgrade, false},
		"the version, if used":     {chartOf("{{ .Capabilities.KubeVersion }}"), "", upgrade, true},
		"the API asked about":      {asks, "", serve("a/v1"), true},
		"another API":              {asks, "", serve("b/v1"), false},
		"any API, if they are all": {chartOf("x{{ len .Capabilities.APIVersions }}"), "", serve("b/v1"), true},
	} {
		t.Run(name, func(t *testing.T) {
			req := request(t, tc.files, tc.spec)
			shared.Forget(req.Instance)
			first := mustRender(t, shared, req)
			tc.change(&req)
			if _, cached := shared.Cached(req); cached == tc.again {
				t.Errorf("cached: %t", cached)
			}
			if again := mustRender(t, shared, req) != first; again != tc.again {
				t.Errorf("rendered again: %t", again)
			}
		})
	}
}

func TestCacheAgreesWithAFreshRender(t *testing.T) {
	paths := []string{
		"app/a.yaml", "app/b.yaml", "app/sub/a.yaml", "app/kustomization.yaml", "app/Chart.yaml", "app/values.yaml",
		"app/templates/a.yaml", "app/.helmignore", "app/.argocd-source.yaml", "lib/a.yaml", "lib/kustomization.yaml",
	}
	contents := []string{
		configMap("a", "one"), configMap("b", "'{{ .Values.v }}'"), "v: two", "resources: [a.yaml]", "resources: [../lib]",
		"{apiVersion: v2, name: c, version: 1.0.0}", "directory: {recurse: true}", "a.yaml", "-> ../lib/a.yaml", "-> ../..",
	}
	rapid.Check(t, func(r *rapid.T) {
		repo := files{"app/keep": ""}
		for range 8 {
			name := rapid.SampledFrom(paths).Draw(r, "path")
			if repo = maps.Clone(repo); rapid.IntRange(0, 3).Draw(r, "action") == 0 {
				delete(repo, name)
			} else {
				repo[name] = rapid.SampledFrom(contents).Draw(r, "content")
			}
			req := request(t, repo, "")
			got := printed(shared.Render(t.Context(), req))
			req.Instance, req.Hard = "fresh", true
			if want := printed(shared.Render(t.Context(), req)); got != want {
				r.Fatalf("got:\n%swant:\n%s", got, want)
			}
		}
	})
}

func TestLocalFolderIsReadAnew(t *testing.T) {
	dir := t.TempDir()
	req := request(t, files{}, "")
	for _, value := range []string{"one", "two"} {
		req.Inputs[0].Source.Path, req.Inputs[0].Snapshot = ".", source.Snapshot{Tree: source.Folder(dir)}
		if err := os.WriteFile(filepath.Join(dir, "a.yaml"), []byte(configMap("a", value)), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := valueOf(t, mustRender(t, shared, req)); got != value {
			t.Errorf("got %s, want %s", got, value)
		}
	}
}

func TestEqualRequestsShareOneRender(t *testing.T) {
	req := request(t, chartOf(random), "")
	results := make([]*Result, 8)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() { results[i], _ = shared.Render(t.Context(), req) })
	}
	if group.Wait(); results[0] == nil || len(slices.Compact(results)) != 1 {
		t.Errorf("got %v", results)
	}
}

func TestApplicationsShareOnlyWhatIsNotTheirOwn(t *testing.T) {
	overlay := files{"app/kustomization.yaml": "resources: [a.yaml]", "app/a.yaml": configMap("a", "one")}
	const override = "kustomize: {namePrefix: own-}"
	for name, tc := range map[string]struct {
		files  files
		spec   string
		shares bool
	}{
		"an overlay":            {overlay, "", true},
		"the name":              {overlay, "kustomize: {commonLabels: {a: $ARGOCD_APP_NAME}}", false},
		"the first's override":  {overlay.with(files{"app/.argocd-source-first.yaml": override}), "", false},
		"the second's override": {overlay.with(files{"app/.argocd-source-second.yaml": override}), "", false},
		"a chart":               {chartOf(random), "helm: {releaseName: same}", false},
	} {
		r, req := renderer(t, Options{}), request(t, tc.files, tc.spec)
		req.Instance = "first"
		first := mustRender(t, r, req)
		req.Instance = "second"
		second := mustRender(t, r, req)
		if shares := &first.Manifests[0] == &second.Manifests[0]; shares != tc.shares || mustRender(t, r, req) != second {
			t.Errorf("%s: shares: %t", name, shares)
		}
	}
}

func TestAlternatingRevisionsAreKept(t *testing.T) {
	a, b := request(t, chartOf("a"+random), ""), request(t, chartOf("b"+random), "")
	first, second := valueOf(t, mustRender(t, shared, a)), valueOf(t, mustRender(t, shared, b))
	runtime.GC()
	if valueOf(t, mustRender(t, shared, a)) != first || valueOf(t, mustRender(t, shared, b)) != second {
		t.Error("the random values changed")
	}
}

func TestFullCacheKeepsOnlyWhatIsHeld(t *testing.T) {
	r := New(Options{CacheSize: 1})
	defer r.Close()
	req := request(t, files{"app/a.yaml": configMap("a", "one")}, "")
	held := mustRender(t, r, req)
	for i := range 20 {
		other := req
		other.Instance = fmt.Sprint(i)
		mustRender(t, r, other)
	}
	eventually(t, "the others are dropped", func() bool {
		runtime.GC()
		r.cache.mu.Lock()
		defer r.cache.mu.Unlock()
		return len(r.cache.byApp) == 1
	})
	if mustRender(t, r, req) != held {
		t.Error("a result in use was rendered again")
	}
}

func TestFailureIsKept(t *testing.T) {
	req := request(t, chartOf("{{ fail (randAlpha 12) }}"), "")
	_, first := shared.Render(t.Context(), req)
	if _, second := shared.Render(t.Context(), req); first == nil || second.Error() != first.Error() {
		t.Errorf("got %v, then %v", first, second)
	}
}

// flakyTree fails to read one file while down is set.
type flakyTree struct {
	source.Tree
	file string
	down *bool
}

func (f flakyTree) ReadFile(name string) ([]byte, error) {
	if *f.down && name == f.file {
		return nil, errors.New("git died")
	}
	return f.Tree.ReadFile(name)
}

func TestFailedReadIsNotKept(t *testing.T) {
	req, down := request(t, chartOf("one").with(files{"app/.helmignore": ""}), ""), true
	shared.Forget(req.Instance)
	req.Inputs[0].Snapshot.Tree = flakyTree{req.Inputs[0].Snapshot.Tree, "app/.helmignore", &down}
	_, err := shared.Render(t.Context(), req)
	wantError(t, err, "app/.helmignore: git died")
	down = false
	mustRender(t, shared, req)
}

func remoteBase(t *testing.T, revision string) Request {
	return request(t, files{"app/kustomization.yaml": "resources: ['https://git.example/a/b?ref=" + revision + "']"}, "")
}

func baseWith(value string) files {
	return files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": configMap("a", value)}
}

func TestRemoteBaseIsFollowed(t *testing.T) {
	req, remote, refusal := remoteBase(t, "main"), baseWith("one"), errors.New("not permitted")
	shared.Forget(req.Instance)
	var err error
	req.Fetch = func(context.Context, source.Ref) (source.Snapshot, error) { return remote.snapshot(), err }
	first := mustRender(t, shared, req)
	if _, cached := shared.Cached(req); cached {
		t.Error("a branch was taken to be unchanged")
	}
	if remote = remote.with(files{"unrelated": ""}); mustRender(t, shared, req) != first {
		t.Error("an unrelated commit was rendered")
	}
	remote, err = baseWith("two"), refusal
	_, got := shared.Render(t.Context(), req)
	wantError(t, got, refusal.Error())
	if err = nil; valueOf(t, mustRender(t, shared, req)) != "two" {
		t.Error("the new commit was not rendered")
	}
}

func TestPinnedRemoteCountsAsCached(t *testing.T) {
	remote := baseWith("one").snapshot()
	req := remoteBase(t, remote.Revision)
	req.Fetch = func(context.Context, source.Ref) (source.Snapshot, error) { return remote, nil }
	want := mustRender(t, shared, req)
	if got, _ := shared.Cached(req); got != want {
		t.Error("it is not cached")
	}
}

func TestLookup(t *testing.T) {
	const word = `{{ $word := (lookup "v1" "Secret" "shop" "login").data.word | b64dec }}`
	req, stored := request(t, chartOf(word+"{{ $word }}"), ""), "Y29yYWwtaGVyb24="
	var version atomic.Int64
	req.Lookup = func(context.Context, string, string, string, string) (manifest.Object, error) {
		return manifest.Object{
			"metadata": map[string]any{"resourceVersion": fmt.Sprint(version.Add(1))}, "data": map[string]any{"word": stored},
		}, nil
	}
	first := mustRender(t, shared, req)
	if valueOf(t, first) != "coral-heron" || len(first.Warnings) > 0 || mustRender(t, shared, req) != first {
		t.Errorf("got %s", printed(first, nil))
	}
	if stored = "YW1iZXItb3R0ZXI="; valueOf(t, mustRender(t, shared, req)) != "amber-otter" {
		t.Error("the change was missed")
	}
	req.Inputs[0].Snapshot = chartOf(word + `{{ fail (print "bad " $word) }}`).snapshot()
	_, err := shared.Render(t.Context(), req)
	wantError(t, err, "app/templates/cm.yaml:6: bad ***")
}

func BenchmarkCached(b *testing.B) {
	repo := chartOf("one")
	for i := range 300 {
		repo[fmt.Sprintf("app/templates/%d/t.yaml", i)] = ""
	}
	req := request(b, repo, "helm: {values: 'a: b'}")
	mustRender(b, shared, req)
	commits := []source.Snapshot{repo.with(files{"x": "1"}).snapshot(), repo.with(files{"x": "2"}).snapshot()}
	for i := 0; b.Loop(); i++ {
		req.Inputs[0].Snapshot = commits[i%2]
		if _, cached := shared.Cached(req); !cached {
			b.Fatal("it is not cached")
		}
	}
}
