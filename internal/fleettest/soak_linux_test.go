package fleettest

import (
	"flag"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/shard"
	"github.com/plumbcd/plumb/internal/testenv"
)

var soak = flag.Duration("soak", 0, "run TestSoak for this long")

// TestSoak is `make soak`. After a first quarter in which caches fill, it compares the second with the fourth.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("it takes 20 minutes: run `make soak`")
	}
	f := newFleet(t, newSite(t, testenv.Options{}), 9, true)
	f.create()
	p := f.newProcess(shard.DefaultDuration, false).start()
	f.converge()

	metric := func(name string, unit float64) func(metrics) float64 {
		return func(m metrics) float64 { return m.value(name) / unit }
	}
	gauges := []struct {
		name    string
		read    func(metrics) float64
		slack   float64 // allowed on top of a tenth
		samples [4][]float64
	}{
		{name: "heap target, MiB", read: metric("go_memstats_next_gc_bytes", 1<<20), slack: 4},
		{name: "resident, MiB", read: metric("process_resident_memory_bytes", 1<<20), slack: 5},
		{name: "goroutines", read: metric("go_goroutines", 1), slack: 5},
		{name: "open files", read: metric("process_open_fds", 1), slack: 4},
		{name: "data directory, KiB", read: func(metrics) float64 { return p.diskUse() / (1 << 10) }, slack: 1 << 10},
	}
	for began := time.Now(); time.Since(began) < *soak; {
		quarter := 4 * time.Since(began) / *soak
		f.drift(f.random.IntN(len(f.apps)))
		f.stream(3*time.Second, 3*time.Second, p)
		m := p.metrics()
		for i := range gauges {
			g := &gauges[i]
			g.samples[quarter] = append(g.samples[quarter], g.read(m))
		}
	}
	f.converge()
	p.terminate()
	hooks, prunes := f.verify()
	t.Logf("%d commits, %d hooks, %d prunes. The median of each quarter:", f.releases, hooks, prunes)
	for _, g := range gauges {
		var medians [4]float64
		for quarter, samples := range g.samples {
			medians[quarter] = median(samples)
		}
		t.Logf("%-20s %7.1f", g.name, medians)
		if medians[1] <= 0 || medians[3] > 1.1*medians[1]+g.slack {
			t.Errorf("%s is not flat", g.name)
		}
	}
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

// diskUse returns the size of the data directory, in whole blocks.
func (p *process) diskUse() (bytes float64) {
	const block = 4 << 10
	_ = filepath.WalkDir(p.dataDir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil { // a file may have gone meanwhile
				bytes += float64((info.Size() + block - 1) / block * block)
			}
		}
		return nil
	})
	return bytes
}
