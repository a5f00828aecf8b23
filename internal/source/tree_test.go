package source

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/plumbcd/plumb/internal/testenv"
)

var (
	sampleFiles = data{"a/b/file": "deep", "a/b.txt": "text", "a/b-c": "", "top": "top", "sp ace/ü\n": "odd"}
	sampleLinks = data{
		"a/up": "../top", "dir": "a/b", "a/b/root": "../..", "chain": "a/up", "dangling": "nothing",
		"a/out": "../../secret", "absolute": "/secret", "loop": "loop",
	}
)

// sampleTrees returns the same content from every kind of storage.
func sampleTrees(t *testing.T) map[string]Tree {
	r := testenv.NewRepo(t)
	r.Commit(sampleFiles)
	for name, target := range sampleLinks {
		check(t, os.Symlink(target, filepath.Join(r.Dir, name)))
	}
	r.Commit(nil)
	local, err := LocalCommit(filepath.Join(r.Dir, "a"), "HEAD")
	check(t, err)
	charts := serveCharts(t)
	charts.add("1.0.0", packed(t, "web/", sampleFiles, sampleLinks))
	s := newStore(t, Options{})
	return map[string]Tree{
		"folder": Folder(r.Dir), "memory": FilesAndLinks(sampleFiles, sampleLinks), "local commit": local.Tree,
		"git": resolve(t, s, Ref{URL: r.URL}).Tree, "chart": resolve(t, s, Ref{URL: charts.URL, Chart: "web"}).Tree,
	}
}

func names(t testing.TB, tree Tree, dir string) string {
	t.Helper()
	entries, err := tree.ReadDir(dir)
	check(t, err)
	var all []string
	for _, e := range entries {
		if e.Dir {
			e.Name += "/"
		} else if e.Link {
			e.Name += ">" + e.Target
		}
		all = append(all, e.Name)
	}
	return strings.Join(all, " ")
}

func TestTreesBehaveAlike(t *testing.T) {
	t.Parallel()
	trees := sampleTrees(t)
	for name, tree := range trees {
		t.Run(name, func(t *testing.T) {
			for path, want := range (data{
				"./a//b/file": "deep", "chain": "top", "dir/file": "deep", "dir/../b.txt": "text",
				"dir/root/top": "top",
				"a/b-c":        "", "sp ace/ü\n": "odd",
			}) {
				wantFile(t, tree, path, want)
			}
			for path, kind := range map[string]error{
				"nothing": fs.ErrNotExist, "dangling": fs.ErrNotExist, "top/below": fs.ErrNotExist,
				".git/HEAD": fs.ErrNotExist,
				"../top":    ErrOutside, "/top": ErrOutside, "absolute": ErrOutside, "dir/root/..": ErrOutside,
				"loop": errLinkLoop, "a": errIsDir,
			} {
				_, err := tree.ReadFile(path)
				wantError(t, err, kind, path)
			}
			_, err := tree.Stat("dir/../out")
			wantError(t, err, ErrOutside, "the symlink a/out leads outside the repository")
			if got := names(t, tree, "a"); got != "b/ b-c b.txt out>../../secret up>../top" {
				t.Errorf("a holds %s", got)
			}
			if e, err := tree.Stat("dir"); err != nil || !e.Dir || e.Link || e.Path != "a/b" || e.Name != "dir" {
				t.Errorf("dir is %+v, %v", e, err)
			}
		})
	}
	steps := rapid.SampledFrom([]string{"a", "b", "file", "top", "up", "dir", "root", "out", "loop", "..", ".", "x"})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOfN(steps, 1, 6).Draw(t, "steps"), "/")
		want, wantErr := trees["memory"].Stat(name)
		for kind, tree := range trees {
			got, err := tree.Stat(name)
			if got.Path != want.Path || got.Dir != want.Dir || (err == nil) != (wantErr == nil) ||
				errors.Is(err, ErrOutside) != errors.Is(wantErr, ErrOutside) {
				t.Fatalf("%s gives %+v, %v; memory gives %+v, %v", kind, got, err, want, wantErr)
			}
		}
	})
}

func TestIDsFollowContent(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	before := data{"a/same": "1", "a/b/changed": "1", "c/same": "1"}
	after := maps.Clone(before)
	after["a/b/changed"] = "2"
	for kind, build := range map[string]func(data) Tree{
		"memory": Files[string],
		"git":    func(files data) Tree { r.Commit(files); return resolve(t, s, Ref{URL: r.URL}).Tree },
	} {
		old, current := build(before), build(after)
		for _, name := range []string{".", "a", "a/b", "a/b/changed", "a/same", "c"} {
			was, _ := old.Stat(name)
			is, _ := current.Stat(name)
			stays := slices.Contains([]string{"same", "c"}, path.Base(name))
			if is.ID == "" || (was.ID == is.ID) != stays {
				t.Errorf("%s: the id of %s went from %q to %q", kind, name, was.ID, is.ID)
			}
		}
	}
}

func TestLocalFaults(t *testing.T) {
	t.Parallel()
	r := testenv.NewRepo(t)
	r.Commit(data{"a": "1"})
	r.Commit(data{"a": "2"})
	parent, err := LocalCommit(r.Dir, "main~1")
	check(t, err)
	wantFile(t, parent.Tree, "a", "1")
	for _, revision := range []string{"no such", "--help", "main\nmain"} {
		_, err = LocalCommit(r.Dir, revision)
		wantError(t, err, ErrNotFound, "unable to resolve")
	}
	_, err = LocalCommit(filepath.Join(r.Dir, "missing"), "HEAD")
	wantError(t, err, nil, "No such file or directory")
	_, err = Folder(filepath.Join(r.Dir, "missing")).ReadDir(".")
	wantError(t, err, fs.ErrNotExist, "missing")
}

func TestNamesThatGitWouldNotCheckOut(t *testing.T) {
	var tree string
	for _, name := range []string{"b", "..", ".", ".GIT", "x/y", "", "a", "b"} {
		tree += "100644 " + name + "\x00" + strings.Repeat("1", 20)
	}
	if entries, err := parseTree([]byte(tree), 20); err != nil || len(entries) != 2 || entries[0].name != "a" {
		t.Errorf("got %+v, %v", entries, err)
	}
	_, err := parseTree([]byte(tree[:len(tree)-1]), 20)
	wantError(t, err, errMalformed, "")
}
