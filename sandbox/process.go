package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

type process struct {
	name   string
	cmd    *exec.Cmd
	log    string
	killed atomic.Bool
	done   chan struct{}
}

// launch starts one of the control plane's programs.
func (c *cluster) launch(name string, flags []string) (*process, error) {
	program, err := c.program(name)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(c.path(name + ".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := &exec.Cmd{
		Path: program, Args: append([]string{name}, flags...), Dir: c.dir, Stdout: log, Stderr: log,
		// The caller's environment is left out: a proxy or an ETCD_ variable would change what the programs do.
		// Collecting garbage less often makes them start sooner.
		Env:         []string{"GOGC=300"},
		SysProcAttr: childAttributes(),
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{name: name, cmd: cmd, log: log.Name(), done: make(chan struct{})}
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // ProcessState says the same
		if !p.killed.Load() {
			c.crashed(fmt.Errorf("%s ended (%s)\n%s", name, cmd.ProcessState, p.lastWords()))
		}
	}()
	return p, nil
}

func (c *cluster) program(name string) (string, error) {
	if c.assets != "" {
		return filepath.Abs(filepath.Join(c.assets, name))
	}
	self, err := os.Executable()
	return filepath.Join(filepath.Dir(self), "controlplane"), err
}

// kill ends the program at once: its data is thrown away, so a graceful stop would only cost time.
func (p *process) kill() {
	p.killed.Store(true)
	_ = p.cmd.Process.Kill() // it fails only if the program has ended
	<-p.done
}

// lastWords returns the end of the program's log.
func (p *process) lastWords() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-10):], "\n")
}

// reservePort takes a loopback port for as long as this process lives, without listening on it. Only a program that
// asks to share the port can listen there, so nothing else gets it before the API server does, or while it is stopped.
func reservePort() (int, error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return 0, err
	}
	unix.CloseOnExec(socket)
	if err := unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, err
	}
	if err := unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1); err != nil {
		return 0, err
	}
	address, err := unix.Getsockname(socket)
	if err != nil {
		return 0, err
	}
	return address.(*unix.SockaddrInet4).Port, nil
}
