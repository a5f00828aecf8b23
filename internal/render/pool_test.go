package render

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/source"
)

const endless = "{{ range 1000000000 }}{{ range 1000000000 }}{{ end }}{{ end }}"

func renderer(t *testing.T, o Options) *Renderer {
	r := New(o)
	t.Cleanup(r.Close)
	return r
}

func idleWorkers(r *Renderer) []*worker {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	return append([]*worker(nil), r.pool.idle...)
}

func TestEndlessTemplateTimesOut(t *testing.T) {
	r, req := renderer(t, Options{CPULimit: 200 * time.Millisecond}), request(t, chartOf(endless), "")
	_, err := r.Render(t.Context(), req)
	wantError(t, err, "app: rendering timed out at the limit of 200ms")
	if len(r.cache.byApp) > 0 {
		t.Error("a time-out was kept")
	}
	mustRender(t, r, request(t, chartOf("fixed"), ""))
}

func TestEndlessTemplateBlocksNoOther(t *testing.T) {
	r := renderer(t, Options{Workers: 1, CPULimit: time.Hour})
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() {
		_, err := r.Render(ctx, request(t, chartOf(endless), ""))
		stopped <- err
	}()
	eventually(t, "it runs", func() bool { return len(r.pool.quick)+len(r.pool.slow) > 0 })
	mustRender(t, r, request(t, chartOf("other"), ""))
	cancel()
	wantError(t, <-stopped, "context canceled")
}

func TestMemoryIsLimited(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("memory is read from /proc")
	}
	hog := `{{ $all := list }}{{ range 600 }}{{ $all = append $all (repeat 1000000 "x") }}{{ end }}` + endless
	_, err := renderer(t, Options{MemoryLimit: 150 << 20}).Render(t.Context(), request(t, chartOf(hog), ""))
	wantError(t, err, "more than the limit of 150 MiB of memory")
}

func TestValueThatHoldsItself(t *testing.T) {
	var o Options
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		o.MemoryLimit = 4 << 30 // the detector shadows each byte of the stack with several
	}
	_, err := renderer(t, o).Render(t.Context(), request(t, chartOf(`{{ $d := dict }}{{ set $d "d" $d }}`), ""))
	wantError(t, err, "app: rendering recurses without end")
}

func TestSlowServerHoldsNoWorker(t *testing.T) {
	r := renderer(t, Options{Workers: 1})
	var asked, done sync.WaitGroup
	answer := make(chan struct{})
	for i := range 3 {
		req := remoteBase(t, fmt.Sprint("v", i))
		req.Fetch = func(context.Context, source.Ref) (source.Snapshot, error) {
			asked.Done()
			<-answer
			return baseWith("late").snapshot(), nil
		}
		asked.Add(1)
		done.Go(func() {
			if got := printed(r.Render(t.Context(), req)); !strings.Contains(got, `"v":"late"`) {
				t.Error(got)
			}
		})
	}
	asked.Wait()
	mustRender(t, r, request(t, chartOf("other"), ""))
	close(answer)
	done.Wait()
}

func TestWorkersComeAndGo(t *testing.T) {
	r := renderer(t, Options{IdleTimeout: time.Hour})
	mustRender(t, r, request(t, files{"app/a.yaml": ""}, ""))
	if r.Warm(); len(idleWorkers(r)) > 0 {
		t.Fatal("plain files started a worker")
	}
	t.Setenv("PLUMB_TEST_TOKEN", "coral-heron")
	mustRender(t, r, request(t, chartOf("one"), ""))
	w := idleWorkers(r)[0]
	if env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", w.pid)); strings.Contains(string(env), "coral-heron") {
		t.Error("the worker has the environment")
	}

	process, _ := os.FindProcess(w.pid)
	if err := process.Kill(); err != nil {
		t.Fatal(err)
	}
	<-w.life.Done()
	if r.Warm(); len(idleWorkers(r)) != 1 || idleWorkers(r)[0] == w {
		t.Fatal("no worker took the place of the dead one")
	}

	r.pool.IdleTimeout = time.Millisecond
	mustRender(t, r, request(t, chartOf("two"), ""))
	r.pool.processes.Wait()

	r.Close()
	_, err := r.Render(t.Context(), request(t, chartOf("three"), ""))
	wantError(t, err, "shutting down")
}
