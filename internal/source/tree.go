// Package source turns a repository and a revision into a read-only tree of files. A repository is a git server,
// a Helm repository or an OCI registry.
package source

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

const (
	// MaxFileSize is the size of the largest file that a Tree hands out.
	MaxFileSize = 100 << 20

	maxLinks = 40 // on one path, as in Linux
	maxDepth = 256
)

var (
	// ErrOutside is the cause of an error about a path or link that leaves the root of its tree.
	ErrOutside = errors.New("leads outside the repository")

	errLinkLoop = errors.New("too many levels of symbolic links")
	errTooDeep  = fmt.Errorf("is nested more than %d folders deep", maxDepth)
	errTooLarge = fmt.Errorf("is larger than the limit of %d MiB", MaxFileSize>>20)
	errIsDir    = errors.New("is a folder")
	errNotDir   = errors.New("is not a folder")
)

// An Entry is a file, folder or symbolic link.
type Entry struct {
	Name       string
	Dir, Link  bool
	Executable bool
	// ID changes exactly when the content does; for a folder, when anything below it does.
	// In a local tree it is empty for folders, and no two trees have a file's in common.
	ID string
	// Target is what a link points to, as written.
	Target string
	// Path is where the entry really is, once links are followed. Only Stat sets it.
	Path string
}

// A Tree is a read-only set of files, safe for concurrent use. Paths have slashes and start at the root, which is ".".
// Links are followed as long as they stay inside the root. Errors are *fs.PathError, and wrap fs.ErrNotExist or
// ErrOutside where one of them is the cause.
type Tree interface {
	// Stat describes the file or folder that path leads to.
	Stat(path string) (Entry, error)
	// ReadDir lists a folder, sorted by name. Links in it are listed, not followed.
	ReadDir(path string) ([]Entry, error)
	// ReadFile returns a file's content, which the caller must not change.
	ReadFile(path string) ([]byte, error)
}

// A node is one entry of some storage. It knows nothing of paths, and follows no links.
type node interface {
	entry() (Entry, error)
	child(name string) (node, error) // of a folder; fs.ErrNotExist if there is none
	children() ([]Entry, error)      // of a folder, sorted by name
	content() ([]byte, error)        // of a file
}

// nodeTree gives every storage the same rules for paths and links.
type nodeTree struct{ root node }

func (t nodeTree) Stat(name string) (Entry, error) {
	_, e, err := t.walk(name)
	return e, pathError("stat", name, err)
}

func (t nodeTree) ReadDir(name string) ([]Entry, error) {
	n, e, err := t.walk(name)
	if err == nil && !e.Dir {
		err = errNotDir
	}
	if err != nil {
		return nil, pathError("open", name, err)
	}
	entries, err := n.children()
	return entries, pathError("read", name, err)
}

func (t nodeTree) ReadFile(name string) ([]byte, error) {
	n, e, err := t.walk(name)
	if err == nil && e.Dir {
		err = errIsDir
	}
	if err != nil {
		return nil, pathError("open", name, err)
	}
	data, err := n.content()
	return data, pathError("read", name, err)
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// walk finds the node that name leads to. As in a file system, ".." after a link leaves the link's target.
func (t nodeTree) walk(name string) (node, Entry, error) {
	if path.IsAbs(name) {
		return nil, Entry{}, ErrOutside
	}
	nodes := append(make([]node, 0, 8), t.root)
	names := make([]string, 0, 8)
	outside, links := ErrOutside, 0
	var described node // the one that e is the entry of
	var e Entry
	for rest := name; rest != ""; {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		switch {
		case step == "" || step == ".":
			continue
		case step == ".." && len(names) == 0:
			return nil, Entry{}, outside
		case step == "..":
			nodes, names = nodes[:len(nodes)-1], names[:len(names)-1]
			continue
		case len(names) == maxDepth:
			return nil, Entry{}, errTooDeep
		}
		next, err := nodes[len(nodes)-1].child(step)
		if err != nil {
			return nil, Entry{}, err
		}
		e, err = next.entry()
		described = next
		switch {
		case err != nil:
			return nil, Entry{}, err
		case e.Link:
			outside = fmt.Errorf("the symlink %s %w", path.Join(path.Join(names...), step), ErrOutside)
			if path.IsAbs(e.Target) {
				return nil, Entry{}, outside
			}
			if links++; links > maxLinks {
				return nil, Entry{}, errLinkLoop
			}
			rest = e.Target + "/" + rest
		case !e.Dir && strings.Trim(rest, "/") != "":
			return nil, Entry{}, fs.ErrNotExist
		default:
			nodes, names = append(nodes, next), append(names, step)
		}
	}
	last := nodes[len(nodes)-1]
	var err error
	if last != described {
		e, err = last.entry()
	}
	e.Name, e.Path = path.Base(name), "."
	if len(names) > 0 {
		e.Path = strings.Join(names, "/")
	}
	return last, e, err
}
