package fleettest

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plumbcd/plumb/internal/shard"
	"github.com/plumbcd/plumb/internal/testenv"
)

var faults = flag.Bool("faults", false, "run TestFaults")

// TestFaults is `make faults`. Each fault strikes a new fleet while commits stream in. No event follows its end, so
// Plumb has to find its way back by itself.
func TestFaults(t *testing.T) {
	if !*faults {
		t.Skip("it takes minutes: run `make faults`")
	}
	s := newSite(t, testenv.Options{})
	for _, fault := range []struct {
		name   string
		strike func(*process)
	}{
		{"kill", killOften},
		{"api-server-restart", restartAPIServer},
		{"expired-watches", expireWatches},
		{"lagging-watches", delayWatches},
		{"429", func(p *process) { failRequests(p, 0.4, false, http.StatusTooManyRequests, "TooManyRequests") }},
		{"500", func(p *process) { failRequests(p, 0.2, false, http.StatusInternalServerError, "InternalError") }},
		{"500-always", func(p *process) { failRequests(p, 1, false, http.StatusInternalServerError, "InternalError") }},
		{"500-after-the-write", func(p *process) {
			failRequests(p, 0.2, true, http.StatusInternalServerError, "InternalError")
		}},
		{"git-down", cutGitOff},
		{"force-push", forcePush},
		{"full-disk", fillDisk},
		{"corrupt-disk", corruptDisk},
	} {
		t.Run(fault.name, func(t *testing.T) {
			f := newFleet(t, s, 6, true)
			f.create()
			p := f.newProcess(shard.DefaultDuration, true).start()
			f.converge()
			p.underCommits(time.Second)
			fault.strike(p)
			ended := time.Now()
			f.converge()
			took := time.Since(ended)
			f.release(p)
			f.converge()
			p.terminate()
			hooks, prunes := f.verify()
			t.Logf("%d commits, %d hooks, %d prunes; converged %.1f s after the fault",
				f.releases, hooks, prunes, took.Seconds())
			if log := p.log.String(); strings.Contains(log, "crashed") || strings.Contains(log, "DATA RACE") {
				t.Error("the log tells of a crash or a data race")
			}
		})
	}
}

func (p *process) underCommits(length time.Duration) { p.stream(length, 400*time.Millisecond, p) }

// midSync returns at some point of a sync of every application.
func (p *process) midSync() {
	p.release(p)
	time.Sleep(time.Duration(100+p.random.IntN(400)) * time.Millisecond)
}

func killOften(p *process) {
	for i := range 10 {
		p.midSync()
		p.kill()
		if i%2 == 0 {
			p.commit(p.some()...)
			p.check(os.RemoveAll(p.dataDir))
		}
		p.start().underCommits(time.Duration(p.random.IntN(1000)) * time.Millisecond)
	}
}

func restartAPIServer(p *process) {
	for range 2 {
		p.midSync()
		p.StopAPIServer(p.t)
		p.underCommits(2 * time.Second)
		p.StartAPIServer(p.t)
		p.underCommits(3 * time.Second)
	}
}

func expireWatches(p *process) {
	for range 4 {
		p.midSync()
		p.proxy.meddle(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if isWatch(r) {
				fmt.Fprintf(w, `{"type":"ERROR","object":%s}`+"\n", status(http.StatusGone, "Expired"))
			} else {
				next.ServeHTTP(w, r)
			}
		})
		p.proxy.breakWatches()
		p.underCommits(time.Second)
		p.proxy.meddle(nil)
		p.underCommits(time.Second)
	}
}

// delayWatches holds up each piece of a watch, so that Plumb's cache is behind its own writes.
func delayWatches(p *process) {
	over := make(chan struct{})
	defer close(over)
	p.proxy.meddle(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isWatch(r) {
			w = slowWriter{w, over}
		}
		next.ServeHTTP(w, r)
	})
	p.proxy.breakWatches()
	p.underCommits(8 * time.Second)
}

type slowWriter struct {
	http.ResponseWriter
	over <-chan struct{}
}

func (w slowWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w slowWriter) Write(data []byte) (int, error) {
	select {
	case <-time.After(700 * time.Millisecond):
	case <-w.over:
	}
	return w.ResponseWriter.Write(data)
}

// failRequests fails a share of all requests. If late, they take effect first.
func failRequests(p *process, share float64, late bool, code int, reason string) {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(*seed, 1))
	for range 2 {
		p.midSync()
		p.proxy.meddle(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			mu.Lock()
			spared := random.Float64() >= share
			mu.Unlock()
			if spared {
				next.ServeHTTP(w, r)
				return
			} else if late && !isWatch(r) {
				next.ServeHTTP(httptest.NewRecorder(), r)
			}
			refuse(w, code, reason)
		})
		p.underCommits(6 * time.Second)
		p.proxy.meddle(nil)
		p.converge()
	}
}

func cutGitOff(p *process) {
	for _, restart := range []bool{false, true} {
		p.midSync()
		p.repo.SetDown(true)
		if restart {
			p.kill()
			p.start()
		}
		p.underCommits(4 * time.Second)
		p.repo.SetDown(false)
	}
}

// forcePush takes commits back, and drops them from the server. Every other time, others take their place.
func forcePush(p *process) {
	for i := range 6 {
		base, kept := p.head, make([]string, len(p.apps))
		for app := range p.apps {
			kept[app] = p.wanted(app)
		}
		p.midSync()
		for app, name := range kept {
			p.history[app] = append(p.history[app], release{name, time.Now()})
		}
		p.repo.Git("reset", "--quiet", "--hard", base)
		p.repo.Git("reflog", "expire", "--expire=now", "--all")
		p.repo.Git("update-ref", "-d", "ORIG_HEAD")
		p.repo.Git("prune", "--expire=now")
		if p.head = base; i%2 == 0 {
			p.commit(p.some()...)
		}
		if i%3 == 2 {
			p.kill()
			p.start()
		}
		p.push()
		time.Sleep(time.Duration(p.random.IntN(1500)) * time.Millisecond)
	}
}

// fillDisk lets no file of Plumb's, or of the programs that it starts, grow past a few bytes.
func fillDisk(p *process) {
	var normal unix.Rlimit
	p.check(unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, nil, &normal))
	for _, room := range []uint64{0, 200} {
		p.midSync()
		p.check(unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: room, Max: normal.Max}, nil))
		p.underCommits(4 * time.Second)
		if p.synced() == nil {
			p.t.Error("the limit has not kept Plumb from fetching")
		}
		p.check(unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &normal, nil))
	}
}

func corruptDisk(p *process) {
	scramble := func(data []byte) []byte {
		for i := len(data) / 3; i < len(data); i += 1 + p.random.IntN(20) {
			data[i] ^= 0x55
		}
		return data
	}
	for _, damage := range []func([]byte) []byte{scramble, func(data []byte) []byte { return data[:len(data)/2] }} {
		p.midSync()
		// Files come and go meanwhile, so errors are to be expected.
		_ = filepath.WalkDir(p.dataDir, func(path string, _ fs.DirEntry, _ error) error {
			if data, err := os.ReadFile(path); err == nil && os.Chmod(path, 0o600) == nil {
				_ = os.WriteFile(path, damage(data), 0o600)
			}
			return nil
		})
		p.underCommits(3 * time.Second)
		p.converge()
	}
	p.midSync()
	_ = os.RemoveAll(p.dataDir)
	p.underCommits(3 * time.Second)
}
