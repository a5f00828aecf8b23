package testenv

import (
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/sandbox"
)

func TestRepoIsServed(t *testing.T) {
	r := NewRepo(t)
	r.Commit(map[string]string{"app/a.yaml": "a", "app/b.yaml": "b"})
	r.Symlink("app/a.yaml", "link")
	head := r.Remove("app/b.yaml")

	clone := t.TempDir()
	r.Git("clone", r.URL, clone)
	if got := r.Git("-C", clone, "ls-tree", "-r", "--name-only", head); got != "app/a.yaml\nlink" || r.Requests() == 0 {
		t.Errorf("cloned %q in %d requests", got, r.Requests())
	}

	reachable := func(url string) bool {
		_, err := sandbox.Git(clone, "-c", "core.askPass=true", "ls-remote", url)
		return err == nil
	}
	if r.SetDown(true); reachable(r.URL) {
		t.Error("it answers while it is down")
	}
	r.SetDown(false)
	if r.RequireAuth("user", "secret"); reachable(r.URL) {
		t.Error("it answers without a password")
	}
	if !reachable(strings.Replace(r.URL, "//", "//user:secret@", 1)) {
		t.Error("it refuses the right password")
	}
}
