package source

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/testenv"
)

func eachFile(dir string, do func(path string)) {
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			do(path)
		}
		return nil
	})
}

func countFiles(dir string) (count int) {
	eachFile(dir, func(string) { count++ })
	return count
}

func gitOf(t testing.TB, s *Store, ref Ref) *gitRepository {
	r, err := s.repository(ref)
	check(t, err)
	return r.content.(*gitRepository)
}

func TestDamageHeals(t *testing.T) {
	t.Parallel()
	rewrite := func(suffix string, change func([]byte) []byte) func(string) {
		return func(dir string) {
			eachFile(dir, func(path string) {
				if content, _ := os.ReadFile(path); strings.HasSuffix(path, suffix) {
					os.Remove(path)
					_ = os.WriteFile(path, change(content), 0o600)
				}
			})
		}
	}
	garble := func(content []byte) []byte {
		_, _ = rand.Read(content[len(content)/8 : len(content)-20])
		return content
	}
	for name, damage := range map[string]func(string){
		"deleted":       func(dir string) { os.RemoveAll(filepath.Dir(dir)) },
		"emptied files": rewrite("", func([]byte) []byte { return nil }),
		"garbled packs": rewrite(".pack", garble),
		"garbled index": rewrite(".idx", garble),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, s := testenv.NewRepo(t), newStore(t, Options{})
			ref := Ref{URL: r.URL}
			for _, thenPush := range []bool{false, true} {
				files := data{}
				for i := range 20 {
					files[fmt.Sprint("dir", i, "/file")] = rand.Text()
				}
				r.Commit(files)
				tree := resolve(t, s, ref).Tree
				gitOf(t, s, ref).packs.reader.close()
				if damage(s.dir); thenPush {
					r.Commit(data{"new": "1"})
					tree = resolve(t, s, ref).Tree
				}
				before := r.Requests()
				var readers sync.WaitGroup
				for path, want := range files {
					readers.Go(func() {
						if got, err := tree.ReadFile(path); string(got) != want {
							t.Errorf("%s is %q, %v", path, got, err)
						}
					})
				}
				if readers.Wait(); r.Requests() > before+1 {
					t.Errorf("the repair took %d requests", r.Requests()-before)
				}
			}
		})
	}
}

func TestALostCacheIsNoMissingFile(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	r.Commit(data{"app/a": "1"})
	ref := Ref{URL: r.URL}
	tree := resolve(t, s, ref).Tree
	gitOf(t, s, ref).packs.reader.close()
	check(t, os.RemoveAll(s.dir))
	check(t, os.WriteFile(s.dir, nil, 0o600)) // nothing can be written below it, as on a full disk
	_, err := tree.Stat("app/a")
	if wantError(t, err, ErrUnavailable, "cannot use the data directory"); errors.Is(err, fs.ErrNotExist) {
		t.Error("it passes for a missing file")
	}
	check(t, os.Remove(s.dir))
	wantFile(t, resolve(t, s, ref).Tree, "app/a", "1")
}

func TestBadServers(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{Patience: 200 * time.Millisecond})
	r.Commit(data{"a": "1"})
	silent := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	key, _ := newClientKey(t)
	s.Configure(install(map[string]data{"creds": {"url": "ssh://git@" + silent, "sshPrivateKey": key,
		"insecure": "true"}}))
	for _, ref := range []Ref{
		{URL: "http://" + silent}, {URL: "https://" + silent}, {URL: "ssh://git@" + silent + "/x"},
		{URL: "git://" + silent + "/x"},
		{URL: "http://" + silent, Chart: "web"}, {URL: "oci://" + silent + "/x"},
	} {
		wantFailure(t, s, ref, ErrUnavailable, "the server did not answer in time")
	}

	s = newStore(t, Options{})
	url := serveHTTP(t, func(w http.ResponseWriter, req *http.Request) {
		switch strings.Split(req.URL.Path, "/")[1] {
		case "page":
			_, _ = io.WriteString(w, "<html>Sign in</html>")
		case "busy":
			w.WriteHeader(http.StatusTooManyRequests)
		case "loop":
			http.Redirect(w, req, req.RequestURI, http.StatusFound)
		case "cut":
			_, _ = io.WriteString(w, "00ff# service")
		default:
			http.NotFound(w, req)
		}
	})
	wantFailure(t, s, Ref{URL: url + "/page"}, nil, "not that of a git repository")
	wantFailure(t, s, Ref{URL: url + "/busy"}, ErrUnavailable, "HTTP 429")
	wantFailure(t, s, Ref{URL: url + "/loop"}, nil, "redirects in a loop")
	wantFailure(t, s, Ref{URL: url + "/cut"}, ErrUnavailable, "ended before")
	wantFailure(t, s, Ref{URL: url + "/gone"}, ErrNotFound, "repository not found (HTTP 404")

	// A caller can give up, others go on, and Close does not wait.
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := s.Resolve(ctx, Ref{URL: "http://" + silent, Revision: strings.Repeat("1", 40)}, time.Now())
	wantError(t, err, context.DeadlineExceeded, "")
	resolve(t, s, Ref{URL: r.URL})
}

func TestSizeLimits(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{MaxDownload: 1 << 20})
	noise := make([]byte, 2<<20)
	_, _ = rand.Read(noise)
	r.Commit(data{"noise": string(noise)})
	wantFailure(t, s, Ref{URL: r.URL}, nil, "the fetch is larger than the limit of 1 MiB")
	if left := countFiles(s.dir); left != 1 {
		t.Errorf("%d files are left beside HEAD", left-1)
	}
	check(t, os.WriteFile(filepath.Join(r.Dir, "noise"), nil, 0o600))
	check(t, os.Truncate(filepath.Join(r.Dir, "noise"), MaxFileSize+1))
	r.Commit(data{"small": "1"})
	for _, tree := range []Tree{resolve(t, s, Ref{URL: r.URL}).Tree, Folder(r.Dir)} {
		_, err := tree.ReadFile("noise")
		wantError(t, err, errTooLarge, "100 MiB")
		wantFile(t, tree, "small", "1")
	}
}

func TestPacksAreMerged(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	ref := Ref{URL: r.URL}
	var trees []Tree
	for i := range 5 {
		r.Commit(data{"a": fmt.Sprint(i), "same": "same"})
		trees = append(trees, resolve(t, s, ref).Tree)
	}
	g := gitOf(t, s, ref)
	g.commits.expire(time.Now(), 4)
	g.packs.mu.Lock()
	g.packs.count += maxPacks
	g.packs.mu.Unlock()
	r.Commit(data{"a": "5"})
	trees = append(trees, resolve(t, s, ref).Tree)
	eventually(t, "one pack and its index are left", func() bool { return countFiles(g.packs.packDir()) == 2 })
	before := r.Requests()
	for i, tree := range trees[1:] {
		wantFile(t, tree, "a", fmt.Sprint(i+1))
		wantFile(t, tree, "same", "same")
	}
	if r.Requests() != before {
		t.Error("a commit in use was dropped")
	}
	if wantFile(t, trees[0], "a", "0"); r.Requests() != before+1 {
		t.Error("an unused commit was kept")
	}
}

func TestWhatIsUnusedGoes(t *testing.T) {
	t.Parallel()
	r, dir := testenv.NewRepo(t), t.TempDir()
	r.Commit(data{"a": "1"})
	neighbour := NewStore(dir, Options{})
	defer neighbour.Close()
	resolve(t, neighbour, Ref{URL: r.URL})
	abandoned, users := filepath.Join(dir, "sources", rand.Text()), filepath.Join(dir, "sources", "shop")
	check(t, errors.Join(os.Mkdir(abandoned, 0o700), os.Mkdir(users, 0o700)))

	s := NewStore(dir, Options{KeepUnused: time.Second})
	defer s.Close()
	eventually(t, "it resolves", func() bool {
		_, err := s.Resolve(t.Context(), Ref{URL: r.URL}, time.Now())
		return err == nil
	})
	eventually(t, "the repository is dropped", func() bool {
		return len(s.Connections()) == 0 && countFiles(s.dir) == 0
	})
	s.Close()
	if _, err := os.Stat(abandoned); err == nil || countFiles(neighbour.dir) == 0 {
		t.Error("it must remove the folder of a Store that has ended, and no other")
	}
	if neighbour.Close(); countFiles(dir) != 0 {
		t.Error("Close left files")
	}
	_, err := os.Stat(users)
	check(t, err)
}

// age makes a repository, or one of its commits, look unused for an hour.
func age(g *gitRepository, commit string) {
	then := time.Now().Add(-time.Hour)
	if commit == "" {
		g.used.Store(then.Unix())
		return
	}
	g.commits.mu.Lock()
	defer g.commits.mu.Unlock()
	g.commits.slots[commit].used = then
}

func TestAboveItsLimitTheCacheKeepsOnlyWhatIsInUse(t *testing.T) {
	t.Parallel()
	const size = 256 << 10
	busy, idle, s := testenv.NewRepo(t), testenv.NewRepo(t), newStore(t, Options{MaxDisk: 7 * size / 2})
	push := func(r *testenv.Repo) (Snapshot, string) {
		noise := make([]byte, size)
		_, _ = rand.Read(noise)
		r.Commit(data{"noise": string(noise)})
		return resolve(t, s, Ref{URL: r.URL}), string(noise)
	}
	push(idle)
	first, was := push(busy)
	second, _ := push(busy)
	g := gitOf(t, s, Ref{URL: busy.URL})
	age(gitOf(t, s, Ref{URL: idle.URL}), "")
	age(g, first.Revision)
	age(g, second.Revision)

	last, is := push(busy)
	eventually(t, "one commit is left", func() bool { return sizeOf(s.dir) < 2*size })
	before := busy.Requests()
	if wantFile(t, last.Tree, "noise", is); busy.Requests() != before {
		t.Error("the commit in use was dropped")
	}
	wantFile(t, first.Tree, "noise", was)
}

func TestARepositoryOutlivesAllItsCommits(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	r.Commit(data{"a": "1"})
	ref := Ref{URL: r.URL}
	g := gitOf(t, s, ref)
	age(g, resolve(t, s, ref).Revision)
	s.expire(time.Now().Add(-time.Minute))
	g.compacting.Wait()
	if _, err := g.packs.reader.read(r.Git("rev-parse", "HEAD")); !errors.Is(err, errNoObject) {
		t.Errorf("the unused commit is still there: %v", err)
	}
	wantFile(t, resolve(t, s, ref).Tree, "a", "1")
}

func TestTheUsersGitIsNotNeededOrHeeded(t *testing.T) {
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	r.Commit(data{"a": "1"})
	home := t.TempDir()
	check(t, os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[broken"), 0o600))
	path := os.Getenv("PATH")
	url := serveHTTP(t, gitHandler(t, r.Dir, false).ServeHTTP)
	t.Setenv("HOME", home)
	t.Setenv("GIT_OBJECT_DIRECTORY", filepath.Join(home, "missing"))
	t.Setenv("PATH", home)
	wantFailure(t, s, Ref{URL: url}, nil, "the git program is not on the PATH")
	t.Setenv("PATH", path)
	wantFile(t, resolve(t, s, Ref{URL: url}).Tree, "a", "1")
}

func TestReadersAreBounded(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	r.Commit(data{"a": "1"})
	url := serveHTTP(t, gitHandler(t, r.Dir, false).ServeHTTP)
	first := resolve(t, s, Ref{URL: url}).Tree
	for i := range maxReaders {
		resolve(t, s, Ref{URL: fmt.Sprint(url, "/", i)})
	}
	if slices.Contains(s.readers.started, &gitOf(t, s, Ref{URL: url}).packs.reader) {
		t.Error("the oldest reader was not closed")
	}
	wantFile(t, first, "a", "1")
}

func TestTheWorkingDirectoryIsNotNeeded(t *testing.T) {
	r, s, gone := testenv.NewRepo(t), newStore(t, Options{AllowLocal: true}), t.TempDir()
	r.Commit(data{"a": "1"})
	addSubmodules(r, map[string][2]string{"self": {r.Dir, r.Git("rev-parse", "HEAD")}})
	t.Chdir(gone)
	check(t, os.Remove(gone))
	wantFile(t, resolve(t, s, Ref{URL: r.Dir}).Tree, "self/a", "1")
	local, err := LocalCommit(r.Dir, "HEAD")
	check(t, err)
	wantFile(t, local.Tree, "a", "1")
}

func TestATemporaryFolderHasNoNameThatOthersCanKnow(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	left := filepath.Join(temporary, "plumb-sources-"+strings.Repeat("A", 26))
	if err := os.Mkdir(left, 0o700); err != nil {
		t.Fatal(err)
	}
	var work sync.WaitGroup
	dir, release := claimFolder("", &work)
	work.Wait()
	seen, _ := os.ReadDir(temporary)
	if filepath.Dir(dir) != temporary || len(seen) != 1 || strings.Contains(seen[0].Name(), filepath.Base(dir)) {
		t.Errorf("the folder is %s, beside %v; want only a lock there, which does not give its name away", dir, seen)
	}
	release()
	if seen, _ = os.ReadDir(temporary); len(seen) > 0 {
		t.Errorf("%v is left", seen)
	}
}
