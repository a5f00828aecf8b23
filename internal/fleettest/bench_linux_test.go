package fleettest

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/shard"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
)

var (
	benchApps = flag.Int("apps", 0, "run TestBench with this many applications")
	benchIdle = flag.Duration("idle", 180*time.Second, "the length of TestBench's idle phase")
)

// TestBench is `make bench`. It prints figures, and fails only if the fleet does not converge.
func TestBench(t *testing.T) {
	if *benchApps == 0 {
		t.Skip("it needs a quiet machine: run `make bench`")
	}
	f := newFleet(t, newSite(t, testenv.Options{NoControllers: true}), *benchApps, false)
	p := f.newProcess(shard.DefaultDuration, false).start()
	f.owners(p)
	synced := func() { p.await(func() bool { return f.synced() == nil }) }
	fmt.Printf("%d applications, %d objects\n%-12s %9s %9s %9s %9s\n", len(f.apps), 9*len(f.apps),
		"phase", "wall s", "CPU s", "requests", "writes")

	report("first-sync", p.measure(func() { f.create(); synced() }))
	f.converge()
	var commits, repairs []figures
	for i := range 3 { // one of each tool
		app := (len(f.apps)/2 + i) % len(f.apps)
		f.commit(app)
		commits = append(commits, p.measure(func() { p.push(); p.await(func() bool { return f.live(app) }) }))
		f.converge()
	}
	report("one-commit", commits...)
	for i := range 3 {
		app := i % len(f.apps)
		repairs = append(repairs, p.measure(func() {
			drifted := f.drift(app)
			p.await(func() bool {
				return kube.Newer(f.configMaps.Get(f.apps[app], "web").Meta.ResourceVersion, drifted) && f.live(app)
			})
		}))
	}
	report("self-heal", repairs...)
	f.commit(f.all()...)
	report("all-commit", p.measure(func() { p.push(); synced() }))
	f.converge()
	_, memory := p.usage()

	p.kill()
	f.check(os.RemoveAll(p.dataDir))
	f.commit()
	report("restart", p.measure(func() { p.start(); synced() }))
	f.converge()
	report("idle", p.measure(func() { time.Sleep(*benchIdle) }))
	fmt.Printf("memory after all-commit, workers included: %.0f MiB\n", memory)
}

type figures struct{ wall, cpu, requests, writes float64 }

// measure times an action, and counts CPU and requests until the process is quiet again.
func (p *process) measure(action func()) (result figures) {
	var before time.Duration
	if p.running() {
		before, _ = p.usage()
	}
	began := time.Now()
	action()
	result.wall = time.Since(began).Seconds()
	cpu, _ := p.usage()
	for last := -time.Hour; cpu-last > 20*time.Millisecond && time.Since(began) < time.Hour; {
		time.Sleep(time.Second)
		last = cpu
		cpu, _ = p.usage()
	}
	result.cpu = (cpu - before).Seconds()
	for _, r := range p.requests() {
		if r.Received.After(began) {
			if result.requests++; r.writes() {
				result.writes++
			}
		}
	}
	return result
}

// await looks far more often than testenv.Eventually, and waits for as long as a large fleet needs.
func (p *process) await(done func() bool) {
	p.t.Helper()
	for began := time.Now(); !done(); time.Sleep(time.Millisecond + time.Since(began)/200) {
		if time.Since(began) > 15*time.Minute || !p.running() {
			p.t.Fatalf("the fleet has not converged: %v", p.synced())
		}
	}
}

// report prints the medians of some runs.
func report(phase string, runs ...figures) {
	var wall, cpu, requests, writes []float64
	for _, r := range runs {
		wall, cpu = append(wall, r.wall), append(cpu, r.cpu)
		requests, writes = append(requests, r.requests), append(writes, r.writes)
	}
	fmt.Printf("%-12s %9.3f %9.2f %9.0f %9.0f\n", phase, median(wall), median(cpu), median(requests), median(writes))
}
