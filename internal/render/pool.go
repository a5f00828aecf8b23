package render

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/plumbcd/plumb/internal/render/tool"
)

// A job moves to the slow lane once it has used longJob of CPU. If that lane is still full at slowJob, the job is
// stopped and queued there, as are later jobs on the same source. So slow jobs delay quick ones only briefly.
const (
	longJob = 300 * time.Millisecond
	slowJob = 3 * time.Second
	// wallFactor turns a limit on CPU time into one on the clock, for a job that waits or is starved.
	wallFactor = 15
	// overlayFactor raises the limit for a build without templates. It cannot be endless, but Kustomize's time grows
	// with the square of the objects.
	overlayFactor = 5
	watchInterval = 50 * time.Millisecond
)

var (
	errClosed = errors.New("the renderer is shutting down")
	errSlow   = errors.New("the job belongs in the slow lane")
)

// An excess is a limit that the same job would pass again.
type excess struct{ error }

// A lane holds one token for each job that runs in it.
type lane chan struct{}

type pool struct {
	Options
	quick, slow lane
	closed      context.Context
	cancel      context.CancelCauseFunc
	processes   sync.WaitGroup

	mu          sync.Mutex
	idle        []*worker
	slowSources map[string]bool
	used        bool
}

func newPool(o Options) *pool {
	p := &pool{Options: o, quick: make(lane, o.Workers), slow: make(lane, o.Workers), slowSources: map[string]bool{}}
	p.closed, p.cancel = context.WithCancelCause(context.Background())
	return p
}

func (p *pool) close() {
	p.mu.Lock()
	p.cancel(errClosed)
	p.mu.Unlock()
	p.processes.Wait()
}

func (p *pool) warm() {
	p.mu.Lock()
	wanted := p.used && len(p.quick) == 0
	p.mu.Unlock()
	if wanted {
		if w, err := p.take(true); err == nil { // a render will meet the same error, and report it
			p.give(w)
		}
	}
}

func (p *pool) take(warm bool) (*worker, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Err() != nil {
		return nil, errClosed
	}
	for p.used = true; len(p.idle) > 0; {
		w := p.idle[len(p.idle)-1]
		if p.idle = p.idle[:len(p.idle)-1]; w.retirement.Stop() && w.alive() {
			return w, nil
		}
	}
	return startWorker(p.closed, &p.processes, p.MemoryLimit, warm)
}

func (p *pool) give(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, w)
	w.retirement = time.AfterFunc(p.IdleTimeout, func() {
		w.kill(errClosed)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle = slices.DeleteFunc(p.idle, func(other *worker) bool { return other == w })
	})
}

func (p *pool) isSlow(source string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.slowSources[source]
}

func (p *pool) setSlow(source string, slow bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slow {
		p.slowSources[source] = true
	} else {
		delete(p.slowSources, source)
	}
}

// run has a worker do a job on some source, and answers its calls with serve.
func (p *pool) run(ctx context.Context, source string, job *tool.Job, serve server) (outcome tool.Outcome, err error) {
	for _, lane := range []lane{p.quick, p.slow} {
		select {
		case lane <- struct{}{}:
		case <-ctx.Done():
			return outcome, context.Cause(ctx)
		}
		t := &task{pool: p, source: source, lane: lane, limit: p.CPULimit}
		if job.Patch != nil || job.Kustomize != nil && !job.Kustomize.EnableHelm {
			t.limit *= overlayFactor
		}
		outcome, err = t.run(ctx, job, serve)
		if <-t.lane; !errors.Is(err, errSlow) {
			break
		}
	}
	return outcome, err
}

// A task is a job that holds a token of its lane.
type task struct {
	*pool
	source string
	lane   lane
	limit  time.Duration
	spent  time.Duration
}

func (t *task) run(ctx context.Context, job *tool.Job, serve server) (tool.Outcome, error) {
	if t.lane == t.quick && t.isSlow(t.source) {
		return tool.Outcome{}, errSlow
	}
	w, err := t.take(false)
	if err != nil {
		return tool.Outcome{}, err
	}
	finished, watched := make(chan struct{}), make(chan struct{})
	watch := time.AfterFunc(watchInterval, func() {
		defer close(watched)
		if err := t.watch(ctx, w, finished); err != nil {
			w.kill(err)
		}
	})
	outcome, err := w.do(job, serve)
	if close(finished); !watch.Stop() {
		<-watched
	}
	t.setSlow(t.source, t.spent >= slowJob)
	if err == nil && w.alive() {
		t.give(w)
	}
	return outcome, err
}

// watch returns the reason to stop a job, or nil once the job has finished.
func (t *task) watch(ctx context.Context, w *worker, finished <-chan struct{}) error {
	start := time.Now()
	before, _ := w.usage()
	for tick := time.Tick(watchInterval); ; {
		select {
		case <-finished:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-tick:
		}
		cpu, memory := w.usage()
		switch t.spent = max(cpu-before, time.Since(start)/wallFactor); {
		case memory > t.MemoryLimit:
			return excess{fmt.Errorf("rendering needs more than the limit of %d MiB of memory", t.MemoryLimit>>20)}
		case t.spent > t.limit:
			return fmt.Errorf("rendering timed out at the limit of %v of CPU time; look for an endless loop", t.limit)
		case t.spent >= slowJob:
			t.setSlow(t.source, true)
		}
		if t.spent >= longJob && t.lane == t.quick {
			select {
			case t.slow <- struct{}{}:
				<-t.quick
				t.lane = t.slow
			default:
				if t.spent >= slowJob {
					return errSlow
				}
			}
		}
	}
}
