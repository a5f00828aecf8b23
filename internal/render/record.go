package render

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/plumbcd/plumb/internal/render/tool"
	"github.com/plumbcd/plumb/internal/source"
)

// A record is all that one render learnt beyond its key. While each part of it holds, so does the render's answer.
type record struct {
	reads   []read       // of the sources' trees and, numbered after them, of those that were fetched
	remotes []remoteRead // in the order of the fetched trees
	facts   []fact
	apis    map[string]bool // the ones that were asked about
	allAPIs *[]string
	// roots holds the IDs of the sources' trees in which the reads last held.
	roots atomic.Pointer[string]
}

// movedTo returns the record as another application would have made it. That one looks for its own override file.
func (rec *record) movedTo(from, to string) *record {
	moved := &record{
		reads: slices.Clone(rec.reads), remotes: rec.remotes, facts: rec.facts, apis: rec.apis, allAPIs: rec.allAPIs,
	}
	for i, r := range moved.reads {
		if dir, name := path.Split(r.Path); name == overrideFile(from) {
			moved.reads[i].Path = dir + overrideFile(to)
		}
	}
	return moved
}

// A read is what was seen at a path.
type read struct {
	tool.Place
	depth depth
	seen  string
	// direct says that no link was followed, so that the read holds whenever a folder above it is unchanged.
	direct bool
	// folderID is that of a folder that was listed.
	folderID string
}

type depth uint8

const (
	presence depth = iota // whether it is there, and whether it is a folder
	content               // of a file; of a folder only its presence
	listing               // the names and types in a folder
	subtree               // all below a folder
)

// A fact is the value of a build variable of one source, or of another name that Renderer.fact knows.
type fact struct {
	input       int
	name, value string
}

const (
	factApp         = "application"
	factKubeVersion = "kube version"
	factPlugins     = "plugins"
)

func (r *Renderer) fact(req *Request, input int, name string) string {
	switch name {
	case factApp:
		return req.App
	case factKubeVersion:
		return req.KubeVersion
	case factPlugins:
		return r.plugins.Load().ID
	default:
		return variable(req, input, name)
	}
}

// holds checks a record against a request. Without outside, it trusts pinned remote inputs and no others.
func (r *Renderer) holds(rec *record, req *Request, outside *remotes) bool {
	for _, f := range rec.facts {
		if r.fact(req, f.input, f.name) != f.value {
			return false
		}
	}
	if rec.allAPIs != nil && !slices.Equal(*rec.allAPIs, req.APIVersions) {
		return false
	}
	for api, served := range rec.apis {
		if slices.Contains(req.APIVersions, api) != served {
			return false
		}
	}
	trees := treesOf(req)
	if roots, last := rootIDs(trees), rec.roots.Load(); last == nil || roots == "" || roots != *last {
		if !rec.readsHold(trees, 0) {
			return false
		}
		rec.roots.Store(&roots)
	}
	if outside == nil {
		return !slices.ContainsFunc(rec.remotes, func(r remoteRead) bool { return !r.pinned })
	}
	for _, remote := range rec.remotes {
		now := outside.wait(remote.Remote)
		if now.err != nil || now.sum != remote.sum {
			return false
		}
		if now.snapshot.Tree != nil {
			if trees = append(trees, now.snapshot.Tree); !rec.readsHold(trees, len(trees)-1) {
				return false
			}
		}
	}
	return true
}

func treesOf(req *Request) []source.Tree {
	trees := make([]source.Tree, len(req.Inputs))
	for i, in := range req.Inputs {
		trees[i] = in.Snapshot.Tree
	}
	return trees
}

// rootIDs is empty if a tree has no ID, as a local folder has not.
func rootIDs(trees []source.Tree) (ids string) {
	for _, tree := range trees {
		root, err := tree.Stat(".")
		if err != nil || root.ID == "" {
			return ""
		}
		ids += root.ID
	}
	return ids
}

// readsHold checks the reads of the trees from first on.
func (rec *record) readsHold(trees []source.Tree, first int) bool {
	unchanged := tool.Place{Tree: -1}
	for _, r := range rec.reads {
		if r.Tree < first || r.Tree >= len(trees) ||
			r.direct && r.Tree == unchanged.Tree && strings.HasPrefix(r.Path, unchanged.Path) {
			continue
		}
		e, err := trees[r.Tree].Stat(r.Path)
		if r.depth == listing && r.direct && err == nil && e.ID != "" && e.ID == r.folderID && e.Path == r.Path {
			unchanged = tool.Place{Tree: r.Tree, Path: strings.TrimPrefix(r.Path+"/", "./")}
			continue
		}
		var entries []source.Entry
		if r.depth == listing && err == nil {
			entries, err = trees[r.Tree].ReadDir(r.Path)
		}
		if describe(r.depth, e, entries, err) != r.seen {
			return false
		}
	}
	return true
}

// describe gives equal texts exactly when a reader at that depth sees the same.
func describe(d depth, e source.Entry, entries []source.Entry, err error) string {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return ""
	case err != nil:
		return "!" + err.Error()
	case d == listing:
		names := make([]byte, 0, 24*len(entries))
		for _, child := range entries {
			if names = append(names, child.Name...); child.Dir {
				names = append(names, '/')
			} else if child.Link {
				names = append(names, "//"...)
			}
			names = append(names, 0)
		}
		sum := sha256.Sum256(names)
		return string(sum[:])
	case e.Dir && d != subtree:
		return e.Path + "/"
	case d == presence:
		return e.Path
	default:
		return e.Path + "\x00" + e.ID
	}
}

// A recorder reads trees, and keeps the record of it.
type recorder struct {
	trees  []source.Tree
	record *record
	noted  map[notedRead]bool
	// broken is the first failure that says nothing about the content. A tool may swallow it, but the render must not.
	broken error
}

type notedRead struct {
	tool.Place
	depth depth
}

func (r *recorder) note(at tool.Place, d depth, e source.Entry, entries []source.Entry, err error) error {
	if id := (notedRead{at, d}); !r.noted[id] {
		r.noted[id] = true
		seen := read{Place: at, depth: d, seen: describe(d, e, entries, err), direct: err == nil && e.Path == at.Path}
		if d == listing {
			seen.folderID = e.ID
		}
		r.record.reads = append(r.record.reads, seen)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if r.broken == nil && err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, source.ErrOutside) {
		r.broken = fileFault(at.Path, err)
	}
	return err
}

// stat, like the other readers, returns errors without the path.
func (r *recorder) stat(at tool.Place, d depth) (source.Entry, error) {
	e, err := r.trees[at.Tree].Stat(at.Path)
	return e, r.note(at, d, e, nil, err)
}

// open reads a file. It returns no data for a folder.
func (r *recorder) open(at tool.Place) (e source.Entry, data []byte, err error) {
	if e, err = r.trees[at.Tree].Stat(at.Path); err == nil && !e.Dir {
		data, err = r.trees[at.Tree].ReadFile(at.Path)
	}
	return e, data, r.note(at, content, e, nil, err)
}

func (r *recorder) readFile(at tool.Place) ([]byte, error) {
	e, data, err := r.open(at)
	if err == nil && e.Dir {
		err = errors.New("is a folder")
	}
	return data, err
}

func (r *recorder) list(at tool.Place) (entries []source.Entry, err error) {
	e, err := r.trees[at.Tree].Stat(at.Path)
	if err == nil && !e.Dir {
		return nil, errors.Join(r.note(at, presence, e, nil, nil), errors.New("is no folder"))
	} else if err == nil {
		entries, err = r.trees[at.Tree].ReadDir(at.Path)
	}
	return entries, r.note(at, listing, e, entries, err)
}

func (r *recorder) isFile(at tool.Place) bool {
	e, err := r.stat(at, presence)
	return err == nil && !e.Dir || errors.Is(err, source.ErrOutside) // for whoever reads it to refuse
}

func below(dir tool.Place, name string) tool.Place {
	return tool.Place{Tree: dir.Tree, Path: path.Join(dir.Path, name)}
}
