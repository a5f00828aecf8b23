package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// LocalCommit returns a revision of the git repository that dir is in. The revision may have any form that git knows,
// such as HEAD~2. The tree's root is that of the repository. The user's git configuration applies.
func LocalCommit(dir, revision string) (Snapshot, error) {
	c, err := openLocal(dir, revision, newObjectCache())
	if err != nil {
		return Snapshot{}, err
	}
	return Snapshot{Revision: c.id, Tree: c.tree}, nil
}

type localRepository struct {
	dir        string
	reader     objectReader
	submodules sync.Map // of nodes, by path and commit
}

func openLocal(dir, revision string, cache *objectCache) (*commit, error) {
	l := &localRepository{dir: dir}
	l.reader.command, l.reader.crowd = l.git, &readerCrowd{}
	if strings.ContainsAny(revision, "\r\n\x00") {
		return nil, noRevision(revision)
	}
	o, err := l.reader.read(revision + "^{commit}")
	if errors.Is(err, errNoObject) {
		return nil, noRevision(revision)
	} else if err != nil {
		return nil, fail(nil, "%s: %v", dir, err)
	}
	return newCommit(l, cache, o, "")
}

func (l *localRepository) git(args ...string) *exec.Cmd {
	return userGit(context.Background(), l.dir, append([]string{"--no-replace-objects"}, args...)...)
}

// UserGit runs git on the repository that dir is in, with the user's configuration, and returns what it prints.
func UserGit(ctx context.Context, dir string, args ...string) (string, error) {
	out, err := runGit(userGit(ctx, dir, args...), "")
	if err != nil && !errors.Is(err, errNoGit) {
		err = fmt.Errorf("git %s: %w", args[0], err)
	}
	return out, err
}

// userGit prepares such a command. In a git hook the environment names a repository, which must not take dir's place.
func userGit(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", dir}, args...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains([]string{
			"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY",
		}, name)
	})
	cmd.Env, cmd.WaitDelay = append(cmd.Env, "GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0"), time.Second
	return cmd
}

func (l *localRepository) object(_ *commit, id string) (object, error) {
	o, err := l.reader.read(id)
	if err != nil && !errors.Is(err, errTooLarge) {
		err = fail(nil, "%s: %v", l.dir, err)
	}
	return o, err
}

func (l *localRepository) submodule(c *commit, path, id string) (node, error) {
	if root, ok := l.submodules.Load(path + id); ok {
		return root.(node), nil
	}
	top, err := UserGit(context.Background(), l.dir, "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(strings.TrimSuffix(top, "\n"), path)
	if _, err := os.Stat(filepath.Join(dir, ".git")); err != nil {
		return nil, fmt.Errorf("the submodule %s is not checked out; run git submodule update --init", path)
	}
	inner, err := openLocal(dir, id, c.cache)
	if err != nil {
		return nil, fmt.Errorf("submodule %s: %w", path, err)
	}
	l.submodules.Store(path+id, inner.root)
	return inner.root, nil
}

func (l *localRepository) large() func([]byte) ([]byte, error) { return nil }

func (l *localRepository) skipsSubmodules() bool { return false }
