package source

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
)

// Folder returns the tree below a local folder, for one look at it: what it has found once, it does not look for
// again. It leaves out .git, the hidden paths, and whatever is no file, folder or link.
func Folder(dir string, hidden ...string) Tree {
	f := &folder{dir: dir, id: rand.Text(), hidden: make(map[string]bool, len(hidden))}
	_, f.err = os.Stat(dir)
	for _, name := range hidden {
		f.hidden[path.Clean(name)] = true
	}
	return nodeTree{&localNode{folder: f, path: ".", Entry: Entry{Dir: true}}}
}

type folder struct {
	dir, id string
	err     error // why dir cannot be read
	hidden  map[string]bool
	nodes   sync.Map // of *localNode, by path
}

type localNode struct {
	Entry
	folder *folder
	path   string
}

func (f *folder) onDisk(name string) string { return filepath.Join(f.dir, filepath.FromSlash(name)) }

// found returns the node of something that is on the disk.
func (f *folder) found(name string, mode fs.FileMode) (n *localNode, err error) {
	n = &localNode{folder: f, path: name, Entry: Entry{Name: path.Base(name), Dir: mode.IsDir()}}
	switch {
	case n.Name == ".git" || f.hidden[name] || mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
		return nil, fs.ErrNotExist
	case mode&fs.ModeSymlink != 0:
		if n.Target, err = os.Readlink(f.onDisk(name)); err != nil {
			return nil, cause(err)
		}
		n.Link, n.Target, n.ID = true, filepath.ToSlash(n.Target), f.id+name
	case !n.Dir:
		n.Executable, n.ID = mode&0o100 != 0, f.id+name
	}
	f.nodes.Store(name, n)
	return n, nil
}

func (n *localNode) entry() (Entry, error) { return n.Entry, n.folder.err }

func (n *localNode) child(name string) (node, error) { return n.folder.node(path.Join(n.path, name)) }

func (f *folder) node(name string) (*localNode, error) {
	if known, ok := f.nodes.Load(name); ok {
		return known.(*localNode), nil
	}
	info, err := os.Lstat(f.onDisk(name))
	if err != nil {
		return nil, cause(err)
	}
	return f.found(name, info.Mode())
}

func (n *localNode) children() ([]Entry, error) {
	found, err := os.ReadDir(n.folder.onDisk(n.path))
	if err != nil {
		return nil, cause(err)
	}
	entries := make([]Entry, 0, len(found))
	for _, f := range found {
		if child, err := n.folder.node(path.Join(n.path, f.Name())); err == nil {
			entries = append(entries, child.Entry)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return entries, nil
}

func (n *localNode) content() ([]byte, error) {
	f, err := os.Open(n.folder.onDisk(n.path))
	if err != nil {
		return nil, cause(err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, cause(err)
	} else if info.Size() > MaxFileSize {
		return nil, errTooLarge
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(f, data)
	return data, cause(err)
}

// cause strips the path from a file system's error, since the tree adds its own.
func cause(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err
	}
	return err
}

func contentID(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
