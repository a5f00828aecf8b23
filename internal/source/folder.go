package source

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// Folder returns the tree below a local folder, as it is at the time of each call. It leaves out .git, and whatever
// is no file, folder or link.
func Folder(dir string) Tree {
	root, err := os.OpenRoot(dir) // closed by its finalizer
	return nodeTree{&localNode{root: root, path: ".", err: err}}
}

type localNode struct {
	root *os.Root
	path string
	err  error // from opening root
}

func (n *localNode) entry() (Entry, error) {
	if n.err != nil {
		return Entry{}, n.err
	}
	info, err := n.root.Lstat(n.path)
	if err != nil {
		return Entry{}, cause(err)
	}
	e := Entry{Name: info.Name(), Dir: info.IsDir(), Link: info.Mode()&fs.ModeSymlink != 0}
	switch {
	case e.Name == ".git":
		return Entry{}, fs.ErrNotExist
	case e.Dir:
	case e.Link:
		e.Target, err = n.root.Readlink(n.path)
		e.Target = filepath.ToSlash(e.Target)
		e.ID = contentID([]byte(e.Target))
	case info.Mode().IsRegular():
		// A file that cannot be read is an error only for the one who reads it.
		e.Executable, e.ID = info.Mode()&0o100 != 0, fmt.Sprint(info.Size(), "-", info.ModTime().UnixNano())
		if data, err := n.content(); err == nil {
			e.ID = contentID(data)
		}
	default:
		return Entry{}, fs.ErrNotExist
	}
	return e, cause(err)
}

func (n *localNode) child(name string) (node, error) {
	return &localNode{root: n.root, path: path.Join(n.path, name)}, n.err
}

func (n *localNode) children() ([]Entry, error) {
	found, err := fs.ReadDir(n.root.FS(), n.path)
	if err != nil {
		return nil, cause(err)
	}
	entries := make([]Entry, 0, len(found))
	for _, f := range found {
		e, err := (&localNode{root: n.root, path: path.Join(n.path, f.Name())}).entry()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (n *localNode) content() ([]byte, error) {
	f, err := n.root.Open(n.path)
	if err != nil {
		return nil, cause(err)
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() > MaxFileSize {
		return nil, errTooLarge
	}
	data, err := io.ReadAll(f)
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
