package tool

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/plumbcd/plumb/internal/source"
)

// mounts is the file system that Kustomize sees: one folder at the top for each tree, and nothing else.
type mounts struct {
	filesys.FileSystem // nil: a build calls only CleanedAbs and ReadFile
	*session
	roots map[string]mount
	// made holds the files that differ from the trees'. Each read takes the next version, until one is left.
	made map[string][][]byte
}

type mount struct {
	tree int
	url  string // empty for the application's own repository
}

func (m *mounts) pathOf(at Place) string {
	for root, mounted := range m.roots {
		if mounted.tree == at.Tree {
			return path.Join(root, at.Path)
		}
	}
	return "/"
}

func (m *mounts) placeOf(name string) (Place, error) {
	top, rest, _ := strings.Cut(strings.TrimPrefix(path.Clean(name), "/"), "/")
	mounted, ok := m.roots["/"+top]
	if !ok {
		return Place{}, source.ErrOutside
	}
	return Place{mounted.tree, path.Clean(rest)}, nil
}

// find opens an absolute path. The reply's Path is absolute too.
func (m *mounts) find(name string) (Reply, error) {
	at, err := m.placeOf(name)
	if err != nil {
		return Reply{}, err
	}
	reply, err := m.open(at)
	reply.Path = m.pathOf(Place{at.Tree, reply.Path})
	return reply, err
}

// readAsUTF8 returns a text file in the one encoding that Kustomize knows, and has Kustomize see it so.
func (m *mounts) readAsUTF8(name string) []byte {
	reply, _ := m.find(name) // the build reports it
	text := UTF8(reply.Data)
	if !bytes.Equal(text, reply.Data) {
		m.made[reply.Path] = [][]byte{text}
	}
	return text
}

// shown replaces each absolute path in a text by the one that the user knows.
func (m *mounts) shown(text string) string {
	for root, mounted := range m.roots {
		if mounted.url == "" {
			text = strings.NewReplacer(root+"/", "", root, ".").Replace(text)
		} else {
			text = strings.ReplaceAll(text, root, mounted.url+"/")
		}
	}
	return text
}

// CleanedAbs follows links, and splits a file's path into its folder and name.
func (m *mounts) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name = path.Clean(name)
	if m.made[name] == nil {
		reply, err := m.find(name)
		if err != nil {
			return "", "", m.pathError(name, err)
		}
		if reply.Dir {
			return filesys.ConfirmedDir(reply.Path), "", nil
		}
		name = reply.Path
	}
	return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
}

// ReadFile returns a file's content.
func (m *mounts) ReadFile(name string) ([]byte, error) {
	name = path.Clean(name)
	if versions := m.made[name]; len(versions) > 0 {
		if len(versions) > 1 && slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name)) {
			m.made[name] = versions[1:]
		}
		return versions[0], nil
	}
	reply, err := m.find(name)
	if reply.Dir {
		err = errors.New("is a folder")
	}
	return reply.Data, m.pathError(name, err)
}

func (m *mounts) pathError(name string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(name + ": " + err.Error())
}
