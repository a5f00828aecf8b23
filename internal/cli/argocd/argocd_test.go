package argocd

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"
	"pgregory.net/rapid"

	"github.com/plumbcd/plumb/internal/show"
)

// The scripts in ../testdata run each command against a real server. These tests are for what one does not do at will.

func newRoot() *cobra.Command {
	root := &cobra.Command{Use: "plumb", SilenceErrors: true, SilenceUsage: true}
	AddTo(root, Host{Exit: func(code int, err error) error { return ending{code, err} }})
	return root
}

func isolate(t *testing.T) {
	t.Setenv("ARGOCD_CONFIG_DIR", t.TempDir())
	for _, name := range []string{"ARGOCD_SERVER", "ARGOCD_AUTH_TOKEN", "ARGOCD_OPTS", "KUBECTL_EXTERNAL_DIFF"} {
		t.Setenv(name, "")
	}
}

func run(t *testing.T, input, line string) (output string, code int) {
	root, out := newRoot(), &strings.Builder{}
	root.SetArgs(strings.FieldsFunc(line, func(r rune) bool { return r == ' ' }))
	root.SetIn(strings.NewReader(input))
	root.SetOut(out)
	root.SetErr(out)
	end, _ := errors.AsType[ending](root.ExecuteContext(t.Context()))
	if end.err != nil {
		out.WriteString(end.err.Error())
	}
	return out.String(), end.code
}

// serve answers each path that ends in a key with the next of its answers, and then with the last again.
func serve(t *testing.T, answers map[string][]string) {
	isolate(t)
	counts := map[string]*atomic.Int32{}
	for suffix := range answers {
		counts[suffix] = new(atomic.Int32)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for suffix, list := range answers {
			if strings.HasSuffix(r.URL.Path, suffix) {
				answer := list[min(int(counts[suffix].Add(1)), len(list))-1]
				if status, err := strconv.Atoi(answer); err == nil {
					w.WriteHeader(status)
				}
				fmt.Fprint(w, answer)
				return
			}
		}
		fmt.Fprint(w, "{}")
	}))
	t.Cleanup(server.Close)
	t.Setenv("ARGOCD_SERVER", server.URL)
}

func appAt(version int, rest string) string {
	return fmt.Sprintf(`{"metadata": {"name": "web", "resourceVersion": "%d"}, %s}`, version, rest)
}

func events(apps ...string) string {
	return strings.Join(mapped(apps, func(app string) string { return `{"result": {"application": ` + app + "}}\n" }),
		"")
}

func TestSyncWaitsForItsOwnOperation(t *testing.T) {
	const (
		operation = `"operation": {"sync": {"revision": "new"}}, `
		earlier   = `"status": {"operationState": {"phase": "Succeeded", "finishedAt": "2026-01-01T00:00:00Z"}}`
		failure   = `"status": {"operationState": {"phase": "Failed", "message": "the hook failed"}}`
	)
	for name, tc := range map[string]struct {
		streams []string
		code    int
		want    string
	}{
		"a replica that lags, and a restart": {
			[]string{events(appAt(4, earlier), appAt(5, operation+earlier)) + `{"res`, "503",
				events(appAt(6, failure))},
			exitFailed, "the hook failed",
		},
		"the next operation is waiting": {[]string{events(appAt(7, operation+failure))}, exitFailed, "the hook failed"},
		"withdrawn":                     {[]string{events(appAt(6, earlier))}, exitError, "withdrawn"},
		"no longer allowed": {[]string{`{"error": {"grpc_code": 7, "message": "denied"}}`}, exitError,
			"denied"},
	} {
		t.Run(name, func(t *testing.T) {
			serve(t, map[string][]string{
				"/web": {appAt(4, earlier)}, "/sync": {appAt(5, operation+earlier)}, "stream/applications": tc.streams,
				"v1/applications": {`{"items": [{}]}`},
			})
			if output, code := run(t, "", "app sync web"); code != tc.code || !strings.Contains(output, tc.want) {
				t.Errorf("exit code %d, want %d and %q:\n%s", code, tc.code, tc.want, output)
			}
		})
	}
}

func TestABlankFilterChoosesNothing(t *testing.T) {
	serve(t, nil)
	for _, line := range []string{"app sync web --project=", "app sync --selector=\t", "app delete --selector=\t"} {
		if output, code := run(t, "", line); code != exitFailed || !strings.Contains(output, "--") {
			t.Errorf("%s: exit code %d: %s", line, code, output)
		}
	}
}

func TestWaitFailsWhenAnObjectTurnsDegraded(t *testing.T) {
	with := func(health string) string {
		return appAt(1, `"status": {"resources": [{"kind": "Pod", "name": "a", "health": {"status": "`+health+`"}}]}`)
	}
	serve(t, map[string][]string{
		"/web": {with("Progressing")}, "v1/applications": {`{"items": [{}]}`},
		"stream/applications": {events(with("Progressing"), with("Degraded"))},
	})
	if output, code := run(t, "", "app wait web --health"); code != exitError ||
		!strings.Contains(output, "to Degraded") {
		t.Errorf("exit code %d:\n%s", code, output)
	}
}

func TestServerTextStaysText(t *testing.T) {
	const text = `"marked\u001b]0;x\u0007\u009b\r\n::error::x"`
	app := appAt(1, `"spec": {"project": `+text+`}, "status": {"conditions": [{"type": "a", "message": `+text+`}]}`)
	serve(t, map[string][]string{
		"/web": {app}, "v1/applications": {`{"items": [` + app + `]}`},
		"/logs": {`{"result": {"content": ` + text + `}}{"error": {"message": ` + text + `}}`},
		"/why": {`{"summary": ` + text + `, "reasons": [{"details": [` + text + `], "advice": ` + text +
			`}]}`},
		"/managed-resources": {`{"items": [{"modified": true, "name": ` + text + `}]}`},
	})
	for _, line := range []string{"list", "list -o json", "get web", "get web -o yaml", "logs web", "why web",
		"diff web"} {
		output, _ := run(t, "", "app "+line)
		if !strings.Contains(output, "marked") ||
			regexp.MustCompile(`(?m)[\x07\x1b\r\x9b]|^\s*::`).MatchString(output) {
			t.Errorf("app %s prints %q", line, output)
		}
	}
}

func TestLoginSendsNoPasswordUnasked(t *testing.T) {
	for _, concession := range []string{"--insecure", "--plaintext"} {
		isolate(t)
		var logins atomic.Int32
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				logins.Add(1)
			}
			fmt.Fprint(w, `{"token": "a.b.c"}`)
		}))
		either(concession == "--insecure", server.StartTLS, server.Start)()
		t.Cleanup(server.Close)
		line := "login --username a --password b " + server.Listener.Addr().String()
		if output, code := run(t, "", line); code != exitFailed || !strings.Contains(output, concession) ||
			logins.Load() != 0 {
			t.Errorf("exit code %d after %d logins:\n%s", code, logins.Load(), output)
		}
		_, agreed := run(t, "y\n", line)
		if output, later := run(t, "", "account whoami"); agreed != 0 || later != 0 || logins.Load() != 1 {
			t.Errorf("%s was not remembered:\n%s", concession, output)
		}
	}
}

func TestExamplesAreValid(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
		for example := range strings.Lines(cmd.Example) {
			words, _ := shlex.Split(example)
			found, rest, err := newRoot().Find(words[1:])
			if err == nil {
				err = found.ParseFlags(rest)
			}
			if err != nil || found.Use != cmd.Use || !fits(found.Flags().Args(), strings.Fields(cmd.Use)[1:]) {
				t.Errorf("%s: %v", example, err)
			}
		}
	}
	visit(newRoot())
}

// TestNormalDiff applies the diff as patch would, and checks the line numbers of both sides.
func TestNormalDiff(t *testing.T) {
	lines := rapid.SliceOfN(rapid.StringMatching(`[a-t@+-]\n`), 0, 40)
	header := regexp.MustCompile(`^(\d+),?\d*([acd])(\d+)`)
	rapid.Check(t, func(t *rapid.T) {
		before, after := lines.Draw(t, "before"), lines.Draw(t, "after")
		if rapid.Bool().Draw(t, "alike") {
			after = slices.Concat(after[:len(after)/8], before, after[len(after)/8:len(after)/4])
		}
		var got []string
		at := 0
		for line := range strings.Lines(normalDiff(show.Hunks(strings.Join(before, ""), strings.Join(after, "")))) {
			switch m := header.FindStringSubmatch(line); {
			case m != nil:
				from, _ := strconv.Atoi(m[1])
				from -= either(m[2] == "a", 0, 1)
				got, at = append(got, before[at:from]...), from
				if m[3] != strconv.Itoa(len(got)+either(m[2] == "d", 0, 1)) {
					t.Fatalf("%s comes after %d new lines", line, len(got))
				}
			case line[0] == '<' && before[at] == line[2:]:
				at++
			case line[0] == '>':
				got = append(got, line[2:])
			}
		}
		if got = append(got, before[at:]...); !slices.Equal(got, after) {
			t.Fatalf("got %q", got)
		}
	})
}

// BenchmarkBuild is what these commands add to the start of every other.
func BenchmarkBuild(b *testing.B) {
	for b.Loop() {
		newRoot()
	}
}
