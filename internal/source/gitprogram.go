package source

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/plumbcd/plumb/internal/source/gitwire"
)

const (
	readerIdleTime = 5 * time.Second
	readTime       = time.Minute
	maxReaders     = 24
)

var (
	errNoGit    = errors.New("the git program is not on the PATH; install git")
	errNoObject = errors.New("an object is missing")
)

// gitCommand prepares git to work on a bare repository of the data directory, with nobody's configuration.
func gitCommand(ctx context.Context, gitDir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", append([]string{
		"-c", "core.fsync=none", "-c", "core.deltaBaseCacheLimit=16m", "-c", "core.bigFileThreshold=16m",
		"-c", "core.packedGitWindowSize=8m", "-c", "core.packedGitLimit=64m", "-c", "pack.writeReverseIndex=false",
	}, args...)...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_NO_REPLACE_OBJECTS=1", "GIT_ALLOC_LIMIT=512m", // a small delta can describe a huge object
	}
	if gitDir != "" {
		cmd.Env = append(cmd.Env, "GIT_DIR="+gitDir)
	}
	cmd.Dir, cmd.WaitDelay = "/", time.Second // git fails in a working directory that has been deleted
	return cmd
}

// startStream starts a program. The stream's close ends its input, and waits for it.
func startStream(cmd *exec.Cmd) (*stream, error) {
	s := &stream{wait: sync.OnceFunc(func() { _ = cmd.Wait() })}
	cmd.Stderr = &s.stderr
	in, err := cmd.StdinPipe()
	if err == nil {
		s.out, err = cmd.StdoutPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errNoGit
	} else if err != nil {
		return nil, fail(ErrUnavailable, "cannot run git: %v", err)
	}
	s.in, s.close = in, func() { in.Close(); s.wait() }
	return s, nil
}

// runGit returns what a command prints, or the first line of its complaint.
func runGit(cmd *exec.Cmd, input string) (string, error) {
	var stderr head
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", errNoGit
	} else if err != nil {
		reason, _, _ := strings.Cut(stderr.String(), "\n")
		return "", errors.New(cmp.Or(brief(strings.TrimPrefix(reason, "fatal: ")), err.Error()))
	}
	return string(out), nil
}

type object struct {
	id, kind string
	data     []byte
}

// An objectReader is one `git cat-file --batch`, which runs while it is needed.
type objectReader struct {
	command func(args ...string) *exec.Cmd
	crowd   *readerCrowd

	mu      sync.Mutex
	process *os.Process
	stream  *stream
	out     *bufio.Reader
	idle    *time.Timer
}

// A readerCrowd bounds the processes when many repositories are read in a short time, as at the start.
type readerCrowd struct {
	mu      sync.Mutex
	started []*objectReader // the oldest first
}

func (c *readerCrowd) admit(r *objectReader) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = append(slices.DeleteFunc(c.started, func(other *objectReader) bool { return other == r }), r)
	if len(c.started) > maxReaders {
		go c.started[0].close()
		c.started = slices.Delete(c.started, 0, 1)
	}
}

// read returns the object that name stands for. name is one line.
func (r *objectReader) read(name string) (object, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stream == nil {
		cmd := r.command("cat-file", "--batch")
		s, err := startStream(cmd)
		if err != nil {
			return object{}, err
		}
		r.process, r.stream, r.out = cmd.Process, s, bufio.NewReader(s.out)
		r.idle = time.AfterFunc(readerIdleTime, r.close)
		r.crowd.admit(r)
	}
	defer r.idle.Reset(readerIdleTime)
	process := r.process
	defer time.AfterFunc(readTime, func() { _ = process.Kill() }).Stop()
	o, err := r.ask(name)
	if err != nil && !errors.Is(err, errNoObject) {
		s := r.stream
		if r.stop(); !errors.Is(err, errTooLarge) && s.stderr.String() != "" {
			err = errors.New(brief(s.stderr.String()))
		}
	}
	return o, err
}

func (r *objectReader) ask(name string) (object, error) {
	if _, err := io.WriteString(r.stream.in, name+"\n"); err != nil {
		return object{}, err
	}
	header, err := r.out.ReadString('\n')
	if err != nil {
		return object{}, err
	}
	fields := strings.Fields(header)
	if len(fields) != 3 || !gitwire.IsHex(fields[0]) {
		return object{}, errNoObject
	}
	size, err := strconv.Atoi(fields[2])
	if err != nil {
		return object{}, errNoObject
	} else if size > MaxFileSize {
		return object{}, errTooLarge
	}
	data := make([]byte, size+1)
	if _, err := io.ReadFull(r.out, data); err != nil {
		return object{}, err
	}
	o := object{id: fields[0], kind: fields[1], data: data[:size:size]}
	// git trusts the index of a pack, so a damaged one could give the wrong object.
	hash := sha1.New()
	fmt.Fprintf(hash, "%s %d\x00", o.kind, size)
	if hash.Write(o.data); gitwire.IsID(o.id) && hex.EncodeToString(hash.Sum(nil)) != o.id {
		return object{}, errors.New("an object is damaged")
	}
	return o, nil
}

func (r *objectReader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop()
}

func (r *objectReader) stop() {
	if r.stream != nil {
		r.idle.Stop()
		_ = r.process.Kill() // it may have ended
		r.stream.close()
		r.stream, r.out = nil, nil
	}
}
