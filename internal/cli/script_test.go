package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/testenv"
)

func TestMain(m *testing.M) {
	render.RunWorkerIfAsked()
	testscript.Main(m, map[string]func(){"plumb": func() { os.Exit(Main()) }, "browser": browse})
}

// TestScripts runs testdata/script. Beside testscript's own commands there are:
//
//	cluster             make an installation in $NS and an empty namespace $DEST, and set $KUBECONFIG
//	apply FILE [NS]     apply a file, after expanding its variables, by default in $NS
//	commit DIR          commit a folder as all that the repository $REPO holds, and set $REV
//	serve               run plumb serve for $NS at $SERVER, until the script ends
//	admin               log in there as admin, whose password is $PASSWORD
//	token NAME          make a ServiceAccount in $DEST, and set $TOKEN
//	provider            run an OIDC provider at $ISSUER, for the public client "cli"
//	expand FILE...      expand the variables in files
//	exits CODE ARGS...  run plumb, which must end with a code
//	await REGEXP ARGS…  run plumb until its output matches
//	capture NAME [RE]   set a variable to the last output, or to the first group of an expression in it
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Values[scriptKey{}] = &script{t: env.T().(testing.TB)}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"cluster": scripted((*script).cluster), "apply": scripted((*script).apply),
			"commit": scripted((*script).commit),
			"serve":  scripted((*script).serve), "expand": scripted((*script).expand),
			"exits": scripted((*script).exits),
			"await": scripted((*script).await), "capture": scripted((*script).capture),
			"admin": scripted((*script).admin),
			"token": scripted((*script).token), "provider": scripted((*script).provider),
		},
	})
}

type scriptKey struct{}

// A script is what one file's commands share.
type script struct {
	*testscript.TestScript
	t    testing.TB
	repo *testenv.Repo
}

func scripted(run func(*script, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		s := ts.Value(scriptKey{}).(*script)
		s.TestScript = ts
		run(s, args)
	}
}

func (s *script) cluster([]string) {
	cluster := testenv.Shared(s.t)
	control := cluster.Install(s.t)
	// Scripts run side by side, and their Applications share names.
	cluster.Patch(s.t, "v1", "ConfigMap", control, "argocd-cm", "script", `{"data":{"installationID":"`+control+`"}}`)
	s.Setenv("NS", control)
	s.Setenv("DEST", cluster.Namespace(s.t))
	s.Setenv("KUBECONFIG", s.MkAbs(".kubeconfig"))
	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	s.Check(err)
	config.Contexts[config.CurrentContext].Namespace = s.Getenv("NS")
	s.Check(clientcmd.WriteToFile(*config, s.Getenv("KUBECONFIG")))
}

func (s *script) expanded(file string) string { return os.Expand(s.ReadFile(file), s.Getenv) }

func (s *script) apply(args []string) {
	testenv.Shared(s.t).Apply(s.t, append(args, s.Getenv("NS"))[1], s.expanded(args[0]))
}

func (s *script) expand(files []string) {
	for _, file := range files {
		s.Check(os.WriteFile(s.MkAbs(file), []byte(s.expanded(file)), 0o644))
	}
}

func (s *script) commit(args []string) {
	if s.repo == nil {
		s.repo = testenv.NewRepo(s.t)
		s.Setenv("REPO", s.repo.URL)
	}
	s.repo.Git("rm", "-r", "--quiet", "--ignore-unmatch", ".")
	files := map[string]string{}
	s.Check(fs.WalkDir(os.DirFS(s.MkAbs(args[0])), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = s.ReadFile(filepath.Join(args[0], path))
		}
		return err
	}))
	s.Setenv("REV", s.repo.Commit(files))
}

func (s *script) serve([]string) {
	cmd := exec.Command("plumb", "serve", "--kubeconfig", s.Getenv("KUBECONFIG"), "--namespace", s.Getenv("NS"),
		"--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "--data-dir", s.MkAbs(".data"))
	log, err := cmd.StderrPipe()
	s.Check(err)
	s.Check(cmd.Start())
	s.Defer(func() { _, _ = cmd.Process.Signal(os.Interrupt), cmd.Wait() })
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if found := regexp.MustCompile(`msg=serving .*\baddress=(\S+)`).FindStringSubmatch(lines.Text()); found != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			s.Setenv("SERVER", found[1])
			return
		}
		s.Logf("%s", lines.Text())
	}
	s.Fatalf("plumb serve has ended")
}

func (s *script) exits(args []string) {
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](s.Exec("plumb", args[1:]...)); ok {
		code = exit.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		s.Fatalf("the exit code is %d, want %s", code, args[0])
	}
}

func (s *script) await(args []string) {
	wanted := regexp.MustCompile("(?m)" + args[0])
	testenv.Eventually(s.t, func() error {
		_ = s.Exec("plumb", args[1:]...)
		if output := s.ReadFile("stdout") + s.ReadFile("stderr"); !wanted.MatchString(output) {
			return fmt.Errorf("plumb %s: no match for %s in %q", strings.Join(args[1:], " "), wanted, output)
		}
		return nil
	})
}

func (s *script) capture(args []string) {
	found := regexp.MustCompile(append(args, `(?s)^\s*(.*?)\s*$`)[1]).FindStringSubmatch(s.ReadFile("stdout"))
	if found == nil {
		s.Fatalf("the output has nothing to capture")
	}
	s.Setenv(args[0], found[1])
}
