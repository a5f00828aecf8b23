package source

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
)

// transports gives the URL of a repository for each way of reaching it, and configures the Store for that.
var transports = map[string]func(*testing.T, *Store, *testenv.Repo) string{
	"http": func(_ *testing.T, _ *Store, r *testenv.Repo) string { return r.URL },
	"http version 0": func(t *testing.T, _ *Store, r *testenv.Repo) string {
		server := httptest.NewServer(gitHandler(t, r.Dir, true))
		t.Cleanup(server.Close)
		return server.URL + "/repo.git"
	},
	"ssh":           func(t *testing.T, s *Store, r *testenv.Repo) string { return overSSH(s, serveSSH(t, false), r) },
	"ssh version 0": func(t *testing.T, s *Store, r *testenv.Repo) string { return overSSH(s, serveSSH(t, true), r) },
	"daemon":        func(t *testing.T, _ *Store, r *testenv.Repo) string { return "git://" + serveDaemon(t) + r.Dir },
	"file":          func(_ *testing.T, _ *Store, r *testenv.Repo) string { return "file://" + r.Dir },
}

func overSSH(s *Store, server *sshServer, r *testenv.Repo) string {
	s.Configure(install(map[string]data{
		"creds":                  {"url": "ssh://git@" + server.address, "sshPrivateKey": server.clientKey},
		argo.KnownHostsConfigMap: {"ssh_known_hosts": server.knownHosts},
	}))
	return "ssh://git@" + server.address + r.Dir
}

func TestEveryRevisionOverEveryTransport(t *testing.T) {
	t.Parallel()
	r := testenv.NewRepo(t)
	commits := data{}
	for _, name := range []string{"old", "older", "nine", "ten", "candidate", "pull", "tip"} {
		commits[name] = r.Commit(data{"app/v": name})
	}
	r.Git("tag", "-a", "-m", "release", "v1.9.0", commits["nine"])
	for ref, name := range (data{
		"tags/v1.10.0": "ten", "tags/v1.11.0-rc.1": "candidate", "tags/web/1.0.0": "nine", "tags/web/1.1.0": "ten",
		"heads/feature/x": "nine", "heads/1.2": "candidate", "heads/7.x": "ten", "pull/1/head": "pull",
		"heads/both": "nine", "tags/both": "ten", "heads/deadbeef": "ten",
	}) {
		r.Git("update-ref", "refs/"+ref, commits[name])
	}
	tagObject := r.Git("rev-parse", "v1.9.0")
	for name, reach := range transports {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, Options{AllowLocal: true})
			url, start := reach(t, s, r), time.Now()
			for _, c := range [][3]string{
				{"", "tip"}, {"HEAD", "tip"}, {"main", "tip"}, {"refs/heads/main", "tip"}, {"feature/x", "nine"},
				{"v1.9.0", "nine"}, {"refs/tags/v1.10.0", "ten"}, {"tags/both", "ten"}, {"both", "nine"},
				{"1.*", "ten"}, {">=1.0.0-0", "candidate"}, {"~1.9", "nine"}, {"1.2", "candidate"}, {"7.x", "ten"},
				{"*", "ten", "web/"}, {"1.0.0", "nine", "web/"}, {"refs/pull/1/head", "pull"}, {"pull/1/head", "pull"},
				{strings.ToUpper(commits["old"]), "old"}, {commits["older"][:7], "older"}, {commits["tip"][:12], "tip"},
				{tagObject, "nine"}, {"deadbeef", "ten"},
			} {
				got, err := s.Resolve(t.Context(), Ref{URL: url, Revision: c[0], TagPrefix: c[2]}, start)
				if err != nil || got.Revision != commits[c[1]] {
					t.Fatalf("%q is %s, %v; want the commit %s", c[0], got.Revision, err, c[1])
				}
				wantFile(t, got.Tree, "app/v", c[1])
			}
			for _, missing := range []string{
				"nope", "feature/y", "refs/pull/2/head", "3.*", "1.9.0", "abcdef0", strings.Repeat("1", 40),
				"--upload-pack=x",
			} {
				wantFailure(t, s, Ref{URL: url, Revision: missing}, ErrNotFound, missing)
			}
		})
	}
}

func TestFollowsChangesOverEveryTransport(t *testing.T) {
	t.Parallel()
	for name, reach := range transports {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, s := testenv.NewRepo(t), newStore(t, Options{AllowLocal: true})
			ref := Ref{URL: reach(t, s, r), Revision: "main"}
			wantFailure(t, s, ref, ErrNotFound, "main")
			var large string
			for range 2000 {
				large += rand.Text()
			}
			r.Commit(data{"a": "1", "large": large})
			first := resolve(t, s, ref)
			r.Commit(data{"a": "2"})
			g, _ := s.repository(ref)
			before := g.content.(*gitRepository).packs.size
			wantFile(t, resolve(t, s, ref).Tree, "a", "2")
			if grown := g.content.(*gitRepository).packs.size - before; grown > 2000 {
				t.Errorf("a small change took %d bytes", grown)
			}

			r.Git("checkout", "-q", "--orphan", "other")
			r.Commit(data{"a": "forced"})
			r.Git("branch", "-M", "main")
			r.Git("reflog", "expire", "--expire=now", "--all")
			r.Git("gc", "-q", "--prune=now")
			forced := resolve(t, s, ref)
			wantFile(t, forced.Tree, "a", "forced")
			wantFile(t, forced.Tree, "large", large)
			wantFile(t, first.Tree, "a", "1")

			r.Git("branch", "-M", "trunk")
			wantFailure(t, s, ref, ErrNotFound, "main")
			wantFile(t, resolve(t, s, Ref{URL: ref.URL}).Tree, "a", "forced")
		})
	}
}

func TestCallersShareRequests(t *testing.T) {
	t.Parallel()
	r, registry := testenv.NewRepo(t), prometheus.NewRegistry()
	s := newStore(t, Options{Metrics: registry})
	costs := func(what string, want int, revision string, notBefore time.Time, succeeds bool) {
		t.Helper()
		before := r.Requests()
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				_, err := s.Resolve(t.Context(), Ref{URL: r.URL, Revision: revision, Project: fmt.Sprint(i % 5)},
					notBefore)
				if (err == nil) != succeeds {
					t.Errorf("%s: got the error %v", what, err)
				}
			})
		}
		if callers.Wait(); r.Requests()-before != want {
			t.Errorf("%s took %d requests; want %d", what, r.Requests()-before, want)
		}
	}
	r.Commit(data{"a": "1"})
	costs("the first fetch", 3, "main", time.Now(), true)
	costs("a poll", 1, "main", time.Now(), true)
	head := r.Commit(data{"a": "2"})
	costs("what is known", 0, "main", time.Time{}, true)
	costs("a push", 2, "main", time.Now(), true)
	r.SetDown(true)
	costs("a known commit", 0, head, time.Now(), true)
	down := time.Now()
	costs("a dead server", 2, "main", down, false) // on the connection that was kept, and on a new one
	costs("a server that stays dead", 1, "main", time.Now(), false)
	r.SetDown(false)
	costs("a known failure", 0, "main", down, false)
	costs("the recovery", 2, "main", time.Now(), true)

	families, err := registry.Gather()
	check(t, err)
	var counts []string
	for _, family := range families {
		for _, m := range family.Metric {
			if m.Counter != nil {
				counts = append(counts, fmt.Sprint(family.GetName(), " ", m.Counter.GetValue()))
			}
		}
	}
	want := []string{"argocd_git_lsremote_fail_total 2", "argocd_git_request_total 2", "argocd_git_request_total 6"}
	if !slices.Equal(counts, want) {
		t.Errorf("the counters are %q", counts)
	}
}

func TestPinnedCommitsShareAnOutage(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	var commits []string
	for i := range 8 {
		commits = append(commits, r.Commit(data{"a": fmt.Sprint(i)}))
	}
	r.SetDown(true)
	start := time.Now()
	for _, id := range commits {
		_, err := s.Resolve(t.Context(), Ref{URL: r.URL, Revision: id}, start)
		wantError(t, err, ErrUnavailable, r.URL)
	}
	if r.Requests() != 1 && time.Since(start) < failureLife {
		t.Errorf("it took %d requests", r.Requests())
	}
	r.SetDown(false)
	var callers sync.WaitGroup
	for i, id := range append(commits, strings.Repeat("a", 40)) {
		callers.Go(func() {
			got, err := s.Resolve(t.Context(), Ref{URL: r.URL, Revision: id}, time.Now())
			if (got.Revision == id) != (i < 8) {
				t.Errorf("commit %d: got %q, %v", i, got.Revision, err)
			}
		})
	}
	callers.Wait()
}

func TestFollowsAMovedRepository(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	var mu sync.Mutex
	home := "/old"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if rest, old := strings.CutPrefix(req.RequestURI, "/old"); old && home != "/old" {
			http.Redirect(w, req, home+rest, http.StatusMovedPermanently)
		} else if req.Method == http.MethodGet && !strings.HasSuffix(req.URL.Path, "/info/refs") {
			http.NotFound(w, req)
		} else {
			gitHandler(t, r.Dir, false).ServeHTTP(w, req)
		}
	}))
	defer server.Close()
	for _, place := range []string{"/old", "/new.git"} {
		mu.Lock()
		home = place
		mu.Unlock()
		r.Commit(data{"a": place})
		wantFile(t, resolve(t, s, Ref{URL: server.URL + "/old"}).Tree, "a", place)
	}
}

func TestMetadataAndConnections(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	s.Configure(install(map[string]data{
		"used":   {"url": r.URL, "name": "used"},
		"unused": {"url": "https://user:hunter2@z.test/charts", "type": "helm", "project": "team"},
	}))
	r.Git("commit", "--allow-empty", "--author=A U Thor <a@example.com>", "--date=2020-01-02T03:04:05+02:00", "-m",
		"Say\n\nMore")
	r.Git("tag", "-a", "-m", "release", "v1")
	r.Git("tag", "stable")
	got, err := s.Metadata(t.Context(), Ref{URL: r.URL, Revision: r.Git("rev-parse", "HEAD")})
	check(t, err)
	if text := fmt.Sprintf("%s|%v|%s|%v", got.Author, got.Date, got.Message, got.Tags); text !=
		"A U Thor <a@example.com>|2020-01-02 01:04:05 +0000 UTC|Say\n\nMore|[stable v1]" {
		t.Errorf("got %q", text)
	}
	all := s.Connections()
	if len(all) != 2 || all[0].Name != "used" || all[0].Checked.IsZero() || all[0].Err != nil ||
		all[1] != (Connection{URL: "https://z.test/charts", Type: "helm", Project: "team"}) {
		t.Errorf("got %+v", all)
	}
	r.SetDown(true)
	wantFailure(t, s, Ref{URL: r.URL}, ErrUnavailable, r.URL)
	wantError(t, s.Connections()[0].Err, ErrUnavailable, "")
}
