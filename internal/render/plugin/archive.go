package plugin

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/source"
)

// The limits on the repository that a plugin gets.
const (
	maxArchiveSize    = 1 << 30
	maxArchiveEntries = 1_000_000
)

func writeCall(w io.Writer, call Call, tree source.Tree) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	if err := errors.Join(json.MarshalWrite(buffered, call), buffered.WriteByte('\n')); err != nil {
		return err
	}
	a := &archive{Writer: tar.NewWriter(buffered), tree: tree}
	if err := a.addFolder("."); err != nil {
		return err // without the end of the archive, so the sidecar runs nothing
	}
	return errors.Join(a.Close(), buffered.Flush())
}

type archive struct {
	*tar.Writer
	tree          source.Tree
	size, entries int
}

func (a *archive) addFolder(dir string) error {
	entries, err := a.tree.ReadDir(dir)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = a.add(path.Join(dir, entries[i].Name), entries[i])
	}
	return err
}

func (a *archive) add(name string, e source.Entry) error {
	if a.entries++; a.entries > maxArchiveEntries || a.size > maxArchiveSize {
		return fmt.Errorf("the repository has more than %d files or %d MiB", maxArchiveEntries, maxArchiveSize>>20)
	}
	switch {
	case e.Dir:
		if err := a.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name}); err != nil {
			return err
		}
		return a.addFolder(name)
	case e.Link:
		// A link that leads outside becomes a loop, so that it fails where it is used, and nowhere else.
		if _, err := a.tree.Stat(name); errors.Is(err, source.ErrOutside) {
			e.Target = e.Name
		}
		return a.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: e.Target})
	}
	data, err := a.tree.ReadFile(name)
	if err != nil {
		return err
	}
	a.size += len(data)
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(data)), Mode: 0o644}
	if e.Executable {
		header.Mode = 0o755
	}
	if err := a.WriteHeader(header); err != nil {
		return err
	}
	_, err = a.Write(data)
	return err
}

// extract unpacks an archive below dir, and nowhere else.
func extract(r io.Reader, dir string, keepModes bool) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for files := tar.NewReader(r); err == nil; {
		var header *tar.Header
		if header, err = files.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			break
		}
		switch header.Typeflag {
		case tar.TypeDir:
			err = root.Mkdir(header.Name, 0o755)
		case tar.TypeSymlink:
			err = root.Symlink(header.Linkname, header.Name)
		default:
			mode := os.FileMode(0o644)
			if keepModes {
				mode = header.FileInfo().Mode().Perm()
			}
			var file *os.File
			if file, err = root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); err == nil {
				_, err = io.Copy(file, files) //nolint:gosec // the sender bounds the archive
				err = errors.Join(err, file.Close())
			}
		}
	}
	return fmt.Errorf("cannot unpack the repository: %w", err)
}
