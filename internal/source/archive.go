package source

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxArchiveEntries = 100_000
	maxArchiveNames   = 32 << 20 // bytes of paths and link targets
)

// An archive is a downloaded set of files. Their names are in memory, and their contents back to back in one file of
// the data directory. No name in an archive ever becomes a name on disk.
type archive struct {
	repository *repository
	fill       func(context.Context, *remote, *unpacker) error
	root       *memoryNode
	discarded  atomic.Bool

	mu       sync.RWMutex
	file     string
	contents map[string]extent // by ID
	failed   *attempt[struct{}]
}

type extent struct{ offset, size int64 }

func (r *repository) newArchive(fill func(context.Context, *remote, *unpacker) error) (*archive, error) {
	a := &archive{repository: r, fill: fill}
	root, err := a.download()
	a.root = root
	return a, err
}

func (a *archive) download() (*memoryNode, error) {
	r := a.repository
	into := &unpacker{
		archive: a, root: newFolder(""), contents: map[string]extent{}, limit: r.store.options.MaxDownload,
	}
	err := r.call("", downloadTime, func(ctx context.Context, remote *remote) error {
		file, err := createTemp(r.dir)
		if err != nil {
			return err
		}
		defer file.Close()
		into.out = bufio.NewWriterSize(diskWriter{file, r.store}, 64<<10)
		if err = a.fill(ctx, remote, into); err == nil {
			err = into.out.Flush()
		}
		if err != nil {
			os.Remove(file.Name())
			return err
		}
		os.Remove(a.file)
		a.file, a.contents = file.Name(), into.contents
		return nil
	})
	into.root.seal()
	return into.root, err
}

// read returns the content with an ID. If the data directory has lost it, the archive is downloaded again.
func (a *archive) read(id string) ([]byte, error) {
	a.repository.touch()
	a.mu.RLock()
	data, ok := a.readFile(id)
	a.mu.RUnlock()
	if ok {
		return data, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if data, ok = a.readFile(id); ok {
		return data, nil
	}
	if a.failed == nil || !a.failed.serves(a.repository.lastAsked()) {
		started := time.Now()
		_, err := a.download()
		if a.discarded.Load() {
			time.AfterFunc(discardDelay, a.remove)
		}
		if data, ok = a.readFile(id); ok {
			return data, nil
		} else if err == nil {
			a.repository.content.expire(time.Now())
			err = fail(ErrUnavailable, "the content changed on the server while it was in use")
		}
		a.failed = &attempt[struct{}]{started: started, ended: time.Now(), err: a.repository.named(err)}
	}
	return nil, a.failed.err
}

func (a *archive) readFile(id string) ([]byte, bool) {
	file, err := os.Open(a.file)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	data := make([]byte, a.contents[id].size)
	_, err = file.ReadAt(data, a.contents[id].offset)
	return data, err == nil && contentID(data) == id
}

// discardDelay lets the renders that are reading an archive finish.
const discardDelay = time.Minute

func discard(archives []*archive) {
	for _, a := range archives {
		a.discarded.Store(true)
		time.AfterFunc(discardDelay, a.remove)
	}
}

func (a *archive) remove() {
	a.mu.RLock()
	defer a.mu.RUnlock()
	os.Remove(a.file)
}

func createTemp(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, diskError(err)
	}
	file, err := os.CreateTemp(dir, "file-")
	if err != nil {
		return nil, diskError(err)
	}
	return file, nil
}

// A diskWriter tells faults of the disk from those of the download.
type diskWriter struct {
	file  *os.File
	store *Store
}

func (w diskWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if w.store.wrote(int64(n)); err != nil {
		w.store.makeRoom()
		return n, diskError(err)
	}
	return n, nil
}

// An unpacker fills an archive.
type unpacker struct {
	archive     *archive
	root        *memoryNode
	contents    map[string]extent
	out         *bufio.Writer
	size, limit int64
}

func (u *unpacker) addFile(name string, executable bool, content io.Reader) error {
	hash := sha256.New()
	size, err := u.out.ReadFrom(io.TeeReader(capped(content, MaxFileSize, brief(name)), hash))
	if err != nil {
		return err
	}
	id, a := hex.EncodeToString(hash.Sum(nil)), u.archive
	u.contents[id], u.size = extent{u.size, size}, u.size+size
	u.root.put(name, &memoryNode{
		Entry: Entry{ID: id, Executable: executable}, read: func() ([]byte, error) { return a.read(id) },
	})
	if u.size > u.limit {
		return tooLarge("the unpacked archive", u.limit)
	}
	return nil
}

// addTar adds the entries of a tar file. Those of a chart lose their first folder.
func (u *unpacker) addTar(in io.Reader, compressed, isChart bool) error {
	in = capped(in, u.limit, "the archive")
	if compressed {
		unzipped, err := gzip.NewReader(in)
		if errors.Is(err, gzip.ErrHeader) || errors.Is(err, io.EOF) {
			return errors.New("the download is not a gzip archive")
		} else if err != nil {
			return err
		}
		in = capped(unzipped, u.limit, "the unpacked archive")
	}
	entries, names := 0, 0
	for files := tar.NewReader(in); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, in) // checksums are at the end
			return err
		} else if err != nil {
			return err
		}
		name, err := entryPath(header.Name, isChart)
		if err != nil {
			return err
		}
		entries, names = entries+1+u.root.missingFolders(name), names+len(header.Name)+len(header.Linkname)
		if entries > maxArchiveEntries || names > maxArchiveNames {
			return fmt.Errorf("the archive exceeds the limit of %d entries or %d MiB of names",
				maxArchiveEntries, maxArchiveNames>>20)
		}
		switch header.Typeflag {
		case tar.TypeDir:
			u.root.put(name, newFolder(""))
		case tar.TypeSymlink:
			u.root.put(name, newLink(header.Linkname))
		case tar.TypeLink:
			err = u.addHardLink(name, header.Linkname, isChart)
		case tar.TypeReg, tar.TypeGNUSparse:
			err = u.addFile(name, header.Mode&modeExecutable != 0, files)
		}
		if err != nil {
			return err
		}
	}
}

func (u *unpacker) addHardLink(name, target string, isChart bool) error {
	target, err := entryPath(target, isChart)
	if err != nil {
		return err
	}
	found, e, err := nodeTree{u.root}.walk(target)
	if err != nil || e.Dir {
		return fmt.Errorf("the archive's entry %q is a hard link to no file", name)
	}
	u.root.put(name, new(*found.(*memoryNode)))
	return nil
}

func entryPath(written string, isChart bool) (string, error) {
	name := written
	if isChart {
		name = strings.ReplaceAll(name, `\`, "/") // as Helm does, for charts packed on Windows
	}
	name = path.Clean(name)
	if path.IsAbs(name) || name == ".." || strings.HasPrefix(name, "../") {
		return "", fmt.Errorf("the archive's entry %q leads outside it", written)
	} else if strings.Count(name, "/") >= maxDepth {
		return "", fmt.Errorf("an entry of the archive %w", errTooDeep)
	}
	if isChart {
		_, name, _ = strings.Cut(name, "/")
	}
	return name, nil
}
