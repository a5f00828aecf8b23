package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/plumbcd/plumb/internal/sandbox"
)

// A plumb is a running `plumb serve`.
type plumb struct {
	url, metricsURL, log string
	cancel               func()
	done                 chan struct{}
}

// startPlumb returns when Plumb listens. It calls ended when Plumb exits.
func startPlumb(ctx context.Context, dir, kubeconfig string, ended func(error)) (*plumb, error) {
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "plumb.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	lifetime, cancel := context.WithCancel(ctx)
	cmd := exec.CommandContext(lifetime, program("plumb"), "serve", "--kubeconfig", kubeconfig,
		"--namespace", controlNamespace, "--listen", addresses[0], "--metrics-listen", addresses[1],
		"--data-dir", filepath.Join(dir, "data"))
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, endWithParent
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 10*time.Second
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, err
	}
	p := &plumb{
		url: "http://" + addresses[0], metricsURL: "http://" + addresses[1] + "/metrics", log: log.Name(),
		cancel: cancel, done: make(chan struct{}),
	}
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // ProcessState says the same
		ended(fmt.Errorf("plumb serve ended (%s)", cmd.ProcessState))
	}()
	if err := sandbox.Await(ctx, p.answers); err != nil {
		defer p.stop()
		return nil, p.explain(ctx, err)
	}
	return p, nil
}

func freeAddresses(n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // only at the end, so that the ports differ
		addresses[i] = listener.Addr().String()
	}
	return addresses, nil
}

func (p *plumb) answers() error {
	response, err := web.Head(p.url)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// explain adds Plumb's log to an error, since the log is about to be removed.
func (p *plumb) explain(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); errors.Is(cause, context.Canceled) {
		return errors.New("interrupted")
	} else if cause != nil {
		err = cause
	}
	log, readErr := os.ReadFile(p.log)
	return errors.Join(fmt.Errorf("%w\n\nPlumb's log ends:\n%s", err, log[max(0, len(log)-8<<10):]), readErr)
}

func (p *plumb) stop() {
	p.cancel()
	<-p.done
}

var web = http.Client{Timeout: 30 * time.Second}
