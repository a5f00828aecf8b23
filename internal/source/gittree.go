package source

import (
	"cmp"
	"encoding/hex"
	"errors"
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/plumbcd/plumb/internal/source/gitwire"
)

const (
	modeMask       = 0o170000
	modeFolder     = 0o040000
	modeLink       = 0o120000
	modeSubmodule  = 0o160000
	modeExecutable = 0o100

	cacheSize     = 16 << 20
	maxCachedFile = 32 << 10
	maxLinkSize   = 4096
)

var errMalformed = errors.New("the repository holds a malformed object")

// A database is where the objects of commits are.
type database interface {
	object(c *commit, id string) (object, error)
	// submodule returns the root of the commit id, which c holds at path.
	submodule(c *commit, path, id string) (node, error)
	// skipsSubmodules reports whether every submodule is an empty folder.
	skipsSubmodules() bool
	// large returns the reader of files kept in Git LFS, or nil if their pointers stay as they are.
	large() func(pointer []byte) ([]byte, error)
}

type commit struct {
	id     string
	want   string // what to ask the server for
	db     database
	cache  *objectCache
	root   *gitNode
	tree   Tree
	repair sync.Mutex
	// modules is the id of .gitmodules, or empty if there is none, once that is known.
	modules atomic.Pointer[string]
}

func newCommit(db database, cache *objectCache, o object, want string) (*commit, error) {
	first, _, _ := strings.Cut(string(o.data[:min(len(o.data), 80)]), "\n")
	id := strings.TrimPrefix(first, "tree ")
	if len(id) != len(o.id) || !gitwire.IsHex(id) {
		return nil, errMalformed
	}
	c := &commit{id: o.id, want: want, db: db, cache: cache}
	c.root = &gitNode{commit: c, treeEntry: &treeEntry{id: id, mode: modeFolder}}
	c.tree = nodeTree{c.root}
	return c, nil
}

// submoduleMark returns the part of a folder's ID that git's own leaves out: whether the submodules in it are filled
// depends on .gitmodules and on a setting.
func (c *commit) submoduleMark() (string, error) {
	if c.modules.Load() == nil {
		switch file, err := c.root.child(".gitmodules"); {
		case err == nil:
			c.modules.Store(new(file.(*gitNode).id))
		case errors.Is(err, fs.ErrNotExist):
			c.modules.Store(new(""))
		default:
			return "", err
		}
	}
	if id := *c.modules.Load(); id != "" && !c.db.skipsSubmodules() {
		return "+" + id, nil
	}
	return "", nil
}

type treeEntry struct {
	name, id string
	mode     uint32
}

type gitNode struct {
	*treeEntry
	commit *commit
	parent *gitNode
}

func (n *gitNode) kind() uint32 { return n.mode & modeMask }

func (n *gitNode) path() string {
	if n.parent == nil {
		return ""
	}
	return path.Join(n.parent.path(), n.name)
}

func (n *gitNode) entry() (Entry, error) {
	e := Entry{Name: n.name, ID: n.id}
	switch n.kind() {
	case modeFolder, modeSubmodule:
		mark, err := n.commit.submoduleMark()
		if err != nil {
			return e, err
		}
		e.Dir, e.ID = true, e.ID+mark
	case modeLink:
		target, err := n.load("blob")
		if err != nil {
			return e, err
		} else if len(target.data) > maxLinkSize {
			return e, errMalformed
		}
		e.Link, e.Target = true, string(target.data)
	default:
		e.Executable = n.mode&modeExecutable != 0
	}
	if n.commit.db.large() != nil {
		e.ID += "+lfs" // the same object now has another content
	}
	return e, nil
}

func (n *gitNode) child(name string) (node, error) {
	if n.kind() == modeSubmodule {
		root, err := n.commit.db.submodule(n.commit, n.path(), n.id)
		if err != nil {
			return nil, err
		}
		return root.child(name)
	}
	tree, err := n.load("tree")
	if err != nil {
		return nil, err
	}
	i, found := slices.BinarySearchFunc(tree.entries, name, func(e treeEntry, name string) int {
		return cmp.Compare(e.name, name)
	})
	if !found {
		return nil, fs.ErrNotExist
	}
	return &gitNode{&tree.entries[i], n.commit, n}, nil
}

func (n *gitNode) children() ([]Entry, error) {
	if n.kind() == modeSubmodule {
		root, err := n.commit.db.submodule(n.commit, n.path(), n.id)
		if err != nil {
			return nil, err
		}
		return root.children()
	}
	tree, err := n.load("tree")
	entries := make([]Entry, len(tree.entries))
	for i := 0; i < len(entries) && err == nil; i++ {
		entries[i], err = (&gitNode{&tree.entries[i], n.commit, n}).entry()
	}
	if err != nil {
		return nil, err
	}
	return entries, nil
}

func (n *gitNode) content() ([]byte, error) {
	blob, err := n.load("blob")
	if read := n.commit.db.large(); read != nil && err == nil {
		return read(blob.data)
	}
	return blob.data, err
}

func (n *gitNode) load(kind string) (cached, error) {
	c := n.commit
	key := cacheKey{c.db, n.id, kind}
	if found, ok := c.cache.get(key); ok {
		return found, nil
	}
	o, err := c.db.object(c, n.id)
	switch {
	case err != nil:
		return cached{}, err
	case o.kind != kind:
		return cached{}, errMalformed
	case kind == "tree":
		entries, err := parseTree(o.data, len(n.id)/2)
		if err == nil {
			c.cache.add(key, cached{entries: entries, size: len(o.data) + len(entries)*(40+len(n.id)/2)})
		}
		return cached{entries: entries}, err
	case len(o.data) <= maxCachedFile:
		c.cache.add(key, cached{data: o.data, size: len(o.data)})
	}
	return cached{data: o.data}, nil
}

// parseTree returns a tree's entries by name, without those that git would refuse to check out.
func parseTree(data []byte, idSize int) ([]treeEntry, error) {
	var entries []treeEntry
	for rest := string(data); rest != ""; rest = rest[idSize:] {
		var head string
		head, rest, _ = strings.Cut(rest, "\x00")
		octal, name, _ := strings.Cut(head, " ")
		mode, err := strconv.ParseUint(octal, 8, 32)
		if err != nil || len(rest) < idSize {
			return nil, errMalformed
		}
		reserved := name == "" || name == "." || name == ".." || strings.EqualFold(name, ".git")
		if !reserved && !strings.Contains(name, "/") {
			id := hex.EncodeToString([]byte(rest[:idSize]))
			entries = append(entries, treeEntry{strings.Clone(name), id, uint32(mode)})
		}
	}
	slices.SortStableFunc(entries, func(a, b treeEntry) int { return cmp.Compare(a.name, b.name) })
	return slices.Clone(slices.CompactFunc(entries, func(a, b treeEntry) bool { return a.name == b.name })), nil
}

// An objectCache holds the trees and small files that were read last, up to a total size.
type objectCache struct {
	mu   sync.Mutex
	lru  *simplelru.LRU[cacheKey, cached]
	size int
}

// A cacheKey names the database too: knowing the id of an object gives no right to read it.
type cacheKey struct {
	db       database
	id, kind string
}

type cached struct {
	data    []byte
	entries []treeEntry
	size    int
}

func newObjectCache() *objectCache {
	c := &objectCache{}
	c.lru, _ = simplelru.NewLRU(math.MaxInt, func(_ cacheKey, gone cached) { c.size -= gone.size }) // the size is valid
	return c
}

func (c *objectCache) get(key cacheKey) (cached, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lru.Get(key)
}

func (c *objectCache) add(key cacheKey, value cached) {
	const overhead = 256
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lru.Remove(key)
	value.size += overhead
	c.lru.Add(key, value)
	for c.size += value.size; c.size > cacheSize && c.lru.Len() > 1; {
		c.lru.RemoveOldest()
	}
}
