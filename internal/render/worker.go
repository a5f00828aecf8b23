package render

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/plumbcd/plumb/internal/render/plugin"
	"github.com/plumbcd/plumb/internal/render/tool"
)

const workerCommand = "render-worker"

// RunWorkerIfAsked serves and exits if this process was started as a worker, or as a plugin's sidecar: under the name
// argocd-cmp-server, or with that as its first argument. It comes first in main and in TestMain.
func RunWorkerIfAsked() {
	var err error
	switch args := os.Args; {
	case filepath.Base(args[0]) == plugin.Program:
		err = plugin.Main(args[1:])
	case len(args) > 1 && args[1] == plugin.Program:
		err = plugin.Main(args[2:])
	case len(args) > 1 && args[1] == workerCommand:
		err = work(slices.Contains(args, "warm"))
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "plumb:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func work(warm bool) error {
	os.Clearenv()
	signal.Ignore(os.Interrupt, syscall.SIGTERM)                    // the parent may still want this job's answer
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) // where memory runs out, a worker goes first
	debug.SetMaxStack(256 << 20)
	stdout, stderr := os.Stdout, os.Stderr
	os.Stdout, os.Stderr = nil, nil // the libraries print warnings
	defer func() { os.Stderr = stderr }()
	return tool.Serve(os.Stdin, stdout, warm)
}

// A server answers the calls of a job.
type server func(*tool.Call) tool.Reply

// A worker is the parent's end of a process that runs tools.
type worker struct {
	pid        int
	in         *gob.Decoder
	out        *gob.Encoder
	life       context.Context
	kill       context.CancelCauseFunc
	retirement *time.Timer
}

func startWorker(ctx context.Context, running *sync.WaitGroup, memoryLimit int, warm bool) (*worker, error) {
	program, err := "/proc/self/exe", error(nil) // stays this very program, even if its file is replaced
	if runtime.GOOS != "linux" {
		program, err = os.Executable()
	}
	w := &worker{}
	w.life, w.kill = context.WithCancelCause(ctx)
	cmd := exec.CommandContext(w.life, program, workerCommand)
	if cmd.Args[0] = os.Args[0]; warm {
		cmd.Args = append(cmd.Args, "warm")
	}
	// A job has one thread of work, and nearly all that it allocates is garbage soon after.
	cmd.Env = []string{"GOMAXPROCS=1", "GOGC=200", "GOMEMLIMIT=" + strconv.Itoa(memoryLimit/2), "GOTRACEBACK=none"}
	var stderr bytes.Buffer // only the runtime writes to it
	cmd.Dir, cmd.Stderr = "/", &stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err = errors.Join(err, inErr, outErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		w.kill(err)
		return nil, fmt.Errorf("cannot start a worker: %w", err)
	}
	w.pid, w.in, w.out = cmd.Process.Pid, gob.NewDecoder(bufio.NewReaderSize(stdout, 64<<10)), gob.NewEncoder(stdin)
	running.Go(func() {
		err := cmd.Wait()
		if bytes.Contains(stderr.Bytes(), []byte("stack overflow")) {
			w.kill(excess{errors.New("rendering recurses without end")})
		}
		w.kill(fmt.Errorf("the worker that was rendering stopped: %v", err)) //nolint:errorlint // err may be nil
	})
	return w, nil
}

func (w *worker) alive() bool { return w.life.Err() == nil }

func (w *worker) do(job *tool.Job, serve server) (tool.Outcome, error) {
	err := w.out.Encode(job)
	for err == nil {
		var call tool.Call
		if err = w.in.Decode(&call); err == nil && call.Op == tool.Done {
			return call.Outcome, nil
		} else if err == nil {
			err = w.out.Encode(serve(&call))
		}
	}
	select {
	case <-w.life.Done():
	case <-time.After(5 * time.Second): // it lives, but makes no sense
		w.kill(err)
	}
	return tool.Outcome{}, context.Cause(w.life)
}

// usage returns the CPU time and the resident memory of the process. Without /proc, the clock stands for the first.
func (w *worker) usage() (cpu time.Duration, memory int) {
	if runtime.GOOS != "linux" {
		return time.Duration(time.Now().UnixNano()), 0
	}
	process, err := procfs.NewProc(w.pid)
	if err != nil {
		return 0, 0
	}
	stat, _ := process.Stat() // it fails only once the process has gone
	return time.Duration(stat.CPUTime() * float64(time.Second)), stat.ResidentMemory()
}
