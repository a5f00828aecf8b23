package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	maxHaves = 8   // each costs the server a walk of its tree
	maxPacks = 100 // before they are merged
)

// errPack marks a pack that git could not store: the data directory is damaged or full, or the pack is bad.
var errPack = fail(ErrUnavailable, "git cannot store what it fetched")

// packs is a bare repository with objects and no refs. Which commits it holds whole is known only here.
type packs struct {
	dir    string
	limit  int64
	wrote  func(bytes int64)
	reader objectReader

	mu                 sync.Mutex   // held while the folder changes
	held               []string     // the newest last
	epoch              atomic.Int64 // counts the times that objects were removed
	count              int
	size, sizeAtMerger int64
	merging            bool
}

func newPacks(r *repository) *packs {
	p := &packs{dir: filepath.Join(r.dir, "git"), limit: r.store.options.MaxDownload, wrote: r.store.wrote}
	p.reader.command = func(args ...string) *exec.Cmd { return gitCommand(r.ctx, p.dir, args...) }
	p.reader.crowd = &r.store.readers
	return p
}

func (p *packs) packDir() string { return filepath.Join(p.dir, "objects", "pack") }

// create does the work of `git init --bare`, without its process.
func (p *packs) create() error {
	err := cmp.Or(os.MkdirAll(p.packDir(), 0o700), os.MkdirAll(filepath.Join(p.dir, "refs"), 0o700))
	if err == nil {
		err = os.WriteFile(filepath.Join(p.dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o600)
	}
	if err != nil {
		return diskError(err)
	}
	return nil
}

// empty removes everything. The caller holds mu.
func (p *packs) empty() {
	os.RemoveAll(p.dir)
	p.reader.close()
	p.held, p.count, p.size, p.sizeAtMerger = nil, 0, 0, 0
	p.epoch.Add(1)
}

// distrust empties the folder if it should hold a commit that could not be read, and nothing has changed since.
func (p *packs) distrust(commit string, epoch int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if epoch == p.epoch.Load() && slices.Contains(p.held, commit) {
		p.empty()
	}
}

func (p *packs) haves() []string { return p.held[max(0, len(p.held)-maxHaves):] }

func (p *packs) hold(commit string) {
	if !slices.Contains(p.held, commit) {
		p.held = append(p.held, commit)
	}
}

// receive stores the pack that fetch writes. The caller holds mu.
func (p *packs) receive(ctx context.Context, fetch func(io.Writer) error) error {
	if p.count == 0 {
		if err := p.create(); err != nil {
			return err
		}
	}
	// git starts up while the server works.
	cmd := gitCommand(ctx, p.dir, "index-pack", "--stdin", "--fix-thin")
	s, err := startStream(cmd)
	if err != nil {
		return err
	}
	pack := &packWriter{to: s.in, limit: p.limit}
	err = fetch(pack)
	if s.close(); err == nil && cmd.ProcessState.Success() {
		p.count, p.size = p.count+1, p.size+pack.size
		p.wrote(pack.size)
		return nil
	}
	partial, _ := filepath.Glob(filepath.Join(p.packDir(), "tmp_*"))
	removeAll(partial)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err == nil || errors.Is(err, errPack) {
		reason := cmp.Or(s.stderr.String(), cmd.ProcessState.String())
		return fmt.Errorf("%w: %s", errPack, strings.ReplaceAll(reason, p.dir, ""))
	}
	return err
}

type packWriter struct {
	to          io.Writer
	limit, size int64
}

func (w *packWriter) Write(data []byte) (int, error) {
	if w.size += int64(len(data)); w.size > w.limit {
		return 0, tooLarge("the fetch", w.limit)
	}
	if _, err := w.to.Write(data); err != nil {
		return 0, errPack
	}
	return len(data), nil
}

// crowded reports whether a merge is due, and if so leaves it to the caller, who holds mu.
func (p *packs) crowded() bool {
	due := !p.merging && p.count > 1 && (p.count > maxPacks || p.size > 2*p.sizeAtMerger+p.limit/8)
	p.merging = p.merging || due
	return due
}

// merge replaces the packs with one that holds only the commits to keep. Fetches and reads go on meanwhile.
func (p *packs) merge(ctx context.Context, keep map[string]bool) {
	p.mu.Lock()
	p.held = slices.DeleteFunc(p.held, func(id string) bool { return !keep[id] })
	var revisions strings.Builder
	for _, id := range p.held {
		revisions.WriteString("--shallow " + id + "\n")
	}
	for _, id := range p.held {
		revisions.WriteString(id + "\n")
	}
	old, _ := filepath.Glob(filepath.Join(p.packDir(), "pack-*"))
	epoch, count, size := p.epoch.Load(), p.count, p.size
	p.mu.Unlock()

	name, err := runGit(gitCommand(ctx, p.dir, "pack-objects", "--revs", "--quiet", "--delta-base-offset",
		"--window=0", filepath.Join(p.packDir(), "pack")), revisions.String())
	name = filepath.Join(p.packDir(), "pack-"+strings.TrimSpace(name))

	p.mu.Lock()
	defer p.mu.Unlock()
	p.merging = false
	merged, statErr := os.Stat(name + ".pack")
	switch {
	case epoch != p.epoch.Load():
	case err != nil || statErr != nil:
		p.empty()
	default:
		removeAll(slices.DeleteFunc(old, func(file string) bool { return strings.HasPrefix(file, name) }))
		p.reader.close() // it holds the old packs open
		p.epoch.Add(1)
		p.count, p.size, p.sizeAtMerger = p.count-count+1, p.size-size+merged.Size(), merged.Size()
	}
}

// removeAll removes files as far as it can. What stays goes with its repository's folder.
func removeAll(files []string) {
	for _, file := range files {
		os.Remove(file)
	}
}
