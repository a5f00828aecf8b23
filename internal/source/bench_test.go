package source

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/testenv"
)

// monorepo has ten files in each of its folders, and ten times as many commits as it has hundreds of files.
func monorepo(b *testing.B, files int) (r *testenv.Repo, push func()) {
	r, commits := testenv.NewRepo(b), 0
	var script strings.Builder
	commit := func(from string, first, count int) {
		commits++
		fmt.Fprintf(&script, "commit refs/heads/main\ncommitter A <a@example.com> %d +0000\ndata 0\n%s", 1e9+commits,
			from)
		for i := first; i < first+count; i++ {
			fmt.Fprintf(&script, "M 644 inline teams/%d/app-%d/%d.yaml\ndata <<.\nfile: %d\ncommit: %d\n.\n",
				i/1000, i/10, i%10, i, commits)
		}
	}
	run := func() {
		cmd := exec.Command("git", "-C", r.Dir, "fast-import", "--quiet")
		cmd.Env, cmd.Stdin = gitEnv, strings.NewReader(script.String())
		check(b, cmd.Run())
		script.Reset()
	}
	commit("", 0, files)
	for i := range files / 10 {
		commit("", i*7%files, 1)
	}
	run()
	return r, func() { commit("from refs/heads/main^0\n", 0, 1); run() }
}

func BenchmarkGit(b *testing.B) {
	const file = "teams/0/app-0/0.yaml"
	for _, files := range []int{1000, 100_000} {
		r, push := monorepo(b, files)
		s, ref := newStore(b, Options{}), Ref{URL: r.URL, Revision: "main"}
		tree := resolve(b, s, ref).Tree
		for _, c := range []struct {
			name string
			run  func(*testing.B)
		}{
			{"first fetch", func(b *testing.B) { resolve(b, newStore(b, Options{}), ref) }},
			{"poll", func(b *testing.B) { resolve(b, s, ref) }},
			{"known", func(b *testing.B) { _, _ = s.Resolve(b.Context(), ref, time.Time{}) }},
			{"stat", func(*testing.B) { _, _ = tree.Stat(file) }},
			{"push", func(b *testing.B) {
				b.StopTimer()
				push()
				gitOf(b, s, ref).packs.reader.close() // as after an idle time
				b.StartTimer()
				_, err := resolve(b, s, ref).Tree.ReadFile(file)
				check(b, err)
			}},
		} {
			b.Run(fmt.Sprintf("%d files/%s", files, c.name), func(b *testing.B) {
				for b.Loop() {
					c.run(b)
				}
			})
		}
	}
}

func BenchmarkIndex(b *testing.B) {
	index := bytes.NewBufferString("apiVersion: v1\nentries:\n")
	for i := 0; index.Len() < 30<<20; i++ {
		if i%100 == 0 {
			fmt.Fprintf(index, "  chart-%d:\n", i/100)
		}
		fmt.Fprintf(index, "  - annotations:\n%s    name: chart\n    urls:\n"+
			"    - https://charts.test/chart-1.%d.0.tgz\n    version: 1.%[2]d.0\n",
			strings.Repeat("      images: a line of the usual length\n", 40), i)
	}
	b.ReportAllocs()
	for b.Loop() {
		_, err := readIndex(bytes.NewReader(index.Bytes()))
		check(b, err)
	}
}
