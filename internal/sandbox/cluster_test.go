package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestMissingProgramIsNamed(t *testing.T) {
	assets := t.TempDir()
	if _, err := Start(Options{Assets: assets}); !strings.Contains(fmt.Sprint(err), filepath.Join(assets, "etcd")) {
		t.Errorf("got %v", err)
	}
}

// The test runs itself as the cluster's owner, and then kills the owner or the launcher.
func TestKillLeavesNoServer(t *testing.T) {
	if os.Getenv("SANDBOX_TEST_OWNER") != "" {
		own(t)
		return
	}
	for _, victim := range []string{"owner", "launcher"} {
		t.Run(victim, func(t *testing.T) {
			if victim == "launcher" && runtime.GOOS != "linux" {
				t.Skip("only Linux ends a process together with its parent")
			}
			owner := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKillLeavesNoServer$")
			owner.Env = append(os.Environ(), "SANDBOX_TEST_OWNER=1", "TMPDIR="+t.TempDir())
			_, err := owner.StdinPipe()
			must(t, err)
			output, err := owner.StdoutPipe()
			must(t, err)
			must(t, owner.Start())
			t.Cleanup(func() { _ = owner.Wait() }) // it is killed either way

			line, _ := bufio.NewReader(output).ReadString('\n')
			var address, kubeconfig string
			var pid int
			if _, err := fmt.Sscanf(line, "https://%s %q %d", &address, &kubeconfig, &pid); err != nil {
				t.Fatalf("the owner says %q", line)
			}
			if victim == "owner" {
				pid = owner.Process.Pid
			}
			process, err := os.FindProcess(pid)
			must(t, err)
			must(t, process.Kill())

			must(t, Await(t.Context(), func() error {
				if connection, err := net.Dial("tcp", address); err == nil {
					connection.Close()
					return errors.New("the API server still listens")
				}
				if _, err := os.Stat(filepath.Dir(kubeconfig)); victim == "owner" && !errors.Is(err, fs.ErrNotExist) {
					return errors.New("the cluster's files are still there")
				}
				return nil
			}))
		})
	}
}

func own(t *testing.T) {
	c, err := Start(Options{NoControllers: true})
	must(t, err)
	defer c.Close()
	fmt.Printf("%s %q %d\n", c.Config.Host, c.Kubeconfig, c.cmd.Process.Pid)
	bufio.NewScanner(os.Stdin).Scan()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
