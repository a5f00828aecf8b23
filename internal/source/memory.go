package source

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// Files returns a tree that holds the given contents, by path.
func Files[T string | []byte](files map[string]T) Tree { return FilesAndLinks(files, nil) }

// FilesAndLinks is Files with symbolic links, given as targets by path.
func FilesAndLinks[T string | []byte](files map[string]T, links map[string]string) Tree {
	root := newFolder("")
	for name, content := range files {
		data := []byte(content)
		root.put(name, &memoryNode{
			Entry: Entry{ID: contentID(data)},
			read:  func() ([]byte, error) { return data, nil },
		})
	}
	for name, target := range links {
		root.put(name, newLink(target))
	}
	root.seal()
	return nodeTree{root}
}

// A memoryNode is part of a tree whose structure is held in memory.
type memoryNode struct {
	Entry
	below map[string]*memoryNode
	read  func() ([]byte, error)
}

func newFolder(name string) *memoryNode {
	return &memoryNode{Entry: Entry{Name: name, Dir: true}, below: map[string]*memoryNode{}}
}

func newLink(target string) *memoryNode {
	return &memoryNode{Entry: Entry{Link: true, Target: target, ID: contentID([]byte(target))}}
}

// put adds a node and the folders that lead to it, in place of whatever is in their way.
func (n *memoryNode) put(name string, added *memoryNode) {
	steps := strings.Split(path.Clean("/" + name)[1:], "/")
	added.Name = steps[len(steps)-1]
	for _, step := range steps[:len(steps)-1] {
		if next := n.below[step]; next == nil || !next.Dir {
			n.below[step] = newFolder(step)
		}
		n = n.below[step]
	}
	if old := n.below[added.Name]; added.Name != "" && (old == nil || !old.Dir || !added.Dir) {
		n.below[added.Name] = added
	}
}

// seal gives each folder its ID.
func (n *memoryNode) seal() {
	if !n.Dir {
		return
	}
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(n.below)) {
		child := n.below[name]
		child.seal()
		fmt.Fprintf(hash, "%q %t %t %t %s\n", name, child.Dir, child.Link, child.Executable, child.ID)
	}
	n.ID = hex.EncodeToString(hash.Sum(nil))
}

func (n *memoryNode) entry() (Entry, error)    { return n.Entry, nil }
func (n *memoryNode) content() ([]byte, error) { return n.read() }

func (n *memoryNode) child(name string) (node, error) {
	if found := n.below[name]; found != nil {
		return found, nil
	}
	return nil, fs.ErrNotExist
}

func (n *memoryNode) children() ([]Entry, error) {
	entries := make([]Entry, 0, len(n.below))
	for _, name := range slices.Sorted(maps.Keys(n.below)) {
		entries = append(entries, n.below[name].Entry)
	}
	return entries, nil
}

// missingFolders returns how many folders put would add on the way to name.
func (n *memoryNode) missingFolders(name string) int {
	for {
		step, rest, nested := strings.Cut(name, "/")
		if n = n.below[step]; !nested || n == nil || !n.Dir {
			return strings.Count(name, "/")
		}
		name = rest
	}
}
