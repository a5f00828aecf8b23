package testenv

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/plumbcd/plumb/internal/sandbox"
)

// A Repo is a real git repository with the branch main, served over HTTP until the test ends. A commit is served as
// soon as it is made.
type Repo struct {
	*sandbox.GitServer
	// Dir is the working tree.
	Dir string

	t testing.TB
}

// NewRepo returns a repository without commits.
func NewRepo(t testing.TB) *Repo {
	t.Helper()
	r := &Repo{Dir: t.TempDir(), t: t}
	r.Git("init", "--quiet", "--initial-branch=main", "--template=")
	var err error
	r.GitServer, err = sandbox.ServeGit(filepath.Join(r.Dir, ".git"))
	check(t, err)
	t.Cleanup(r.Close)
	return r
}

// Git runs git in the working tree and returns its output, trimmed.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	output, err := sandbox.Git(r.Dir, args...)
	check(r.t, err)
	return output
}

// Commit writes files, given by path, commits the whole working tree even if nothing changed, and returns the SHA.
func (r *Repo) Commit(files map[string]string) string {
	r.t.Helper()
	for path, text := range files {
		check(r.t, os.WriteFile(r.vacate(path), []byte(text), 0o644))
	}
	r.Git("add", "--all", "--force")
	r.Git("commit", "--quiet", "--allow-empty", "--message=Change the files")
	return r.Git("rev-parse", "HEAD")
}

// Remove commits the removal of files or folders, and returns the SHA.
func (r *Repo) Remove(paths ...string) string {
	r.t.Helper()
	r.Git(append([]string{"rm", "--quiet", "-r", "--"}, paths...)...)
	return r.Commit(nil)
}

// Symlink commits a symbolic link at path that points to target, and returns the SHA.
func (r *Repo) Symlink(target, path string) string {
	r.t.Helper()
	check(r.t, os.Symlink(target, r.vacate(path)))
	return r.Commit(nil)
}

// vacate makes room for a new file, so that nothing is written through an old link, and returns its full path.
func (r *Repo) vacate(path string) string {
	r.t.Helper()
	path = filepath.Join(r.Dir, path)
	check(r.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(r.t, os.RemoveAll(path))
	return path
}
