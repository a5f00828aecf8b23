// Command sandbox runs a throwaway Kubernetes control plane on loopback, with simulated Pods.
//
// When the cluster is ready, it prints the path of a kubeconfig. It then reads commands for the API server from
// standard input, one a line (stop, start, pause, resume), and answers each with "ok". When its input closes or a
// signal arrives, it ends its programs and removes their files, so it never outlives whoever started it.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

type options struct {
	assets      string
	auditLog    string
	controllers bool
}

func main() {
	// Linux sends the parent-death signal when the thread that started a program ends, not the process.
	runtime.LockOSThread()

	var opts options
	flag.StringVar(&opts.assets, "assets", os.Getenv("KUBEBUILDER_ASSETS"),
		"`folder` with etcd, kube-apiserver and kube-controller-manager (else the controlplane beside this program)")
	flag.StringVar(&opts.auditLog, "audit-log", "", "`file` that gets a line of JSON for each request by a user")
	flag.BoolVar(&opts.controllers, "controllers", true, "run the controller manager and simulate Pods")
	flag.Parse()

	if err := run(opts); err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(opts options) error {
	ctx, stop := signal.NotifyContext(context.Background(),
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)

	commands := make(chan string)
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			commands <- lines.Text()
		}
		end(nil)
	}()

	dir, err := os.MkdirTemp("", "plumb-sandbox-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c := &cluster{options: opts, dir: dir, crashed: end}
	defer c.close()
	if err := c.start(ctx); err != nil {
		return err
	}
	fmt.Println(c.path(adminKubeconfig))

	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case command := <-commands:
			if err := c.control(ctx, command); err != nil {
				return err
			}
			fmt.Println("ok")
		}
	}
}
