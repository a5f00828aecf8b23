// Command demo runs Plumb against a throwaway cluster and a git repository made from examples/.
package main

import (
	"context"
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/plumbcd/plumb/internal/sandbox"
	"github.com/plumbcd/plumb/kube"
)

const controlNamespace = "argocd"

type demo struct {
	cluster *sandbox.Cluster
	plumb   *plumb
	repo    *repository
}

func main() {
	once := flag.Bool("once", false, "exit when everything has been shown, instead of staying up")
	hook := flag.String("announce-to", "", "act as a post-receive hook that sends push events to this `URL`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(),
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	var err error
	if *hook != "" {
		err = announce(*hook, flag.Arg(0), os.Stdin)
	} else {
		err = run(ctx, *once)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, once bool) error {
	dir, err := os.MkdirTemp("", "plumb-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	var d demo
	fmt.Println("Starting a real Kubernetes control plane on loopback. Its Pods are simulated.")
	if d.cluster, err = sandbox.Start(sandbox.Options{}); err != nil {
		return err
	}
	defer d.cluster.Close()
	if err := d.prepareCluster(ctx); err != nil {
		return err
	}

	fmt.Println("Starting plumb serve, and a git repository made from examples/.")
	running, ended := context.WithCancelCause(ctx)
	defer ended(nil)
	if d.plumb, err = startPlumb(running, dir, d.cluster.Kubeconfig, ended); err != nil {
		return err
	}
	defer d.plumb.stop()
	if d.repo, err = newRepository(dir, d.plumb.url+"/api/webhook"); err != nil {
		return err
	}
	defer d.repo.server.Close()

	if err := d.tour(running); err != nil {
		return d.plumb.explain(running, err)
	}
	password, err := d.password(running)
	if err != nil || once {
		return err
	}
	fmt.Printf(instructions, d.plumb.url, password, d.repo.clone, d.cluster.Kubeconfig,
		filepath.Dir(program("plumb")), filepath.Join(dir, "logins"),
		strings.TrimPrefix(d.plumb.url, "http://"), d.plumb.metricsURL, d.plumb.log)
	if <-running.Done(); ctx.Err() != nil {
		return nil
	}
	return d.plumb.explain(running, nil)
}

// prepareCluster installs what a cluster that ran Argo CD would have, and the webhook of one example.
func (d *demo) prepareCluster(ctx context.Context) error {
	if err := d.cluster.InstallCRDs(ctx); err != nil {
		return err
	}
	if err := d.cluster.CreateNamespace(ctx, controlNamespace); err != nil {
		return err
	}
	if err := d.cluster.Install(ctx, controlNamespace); err != nil {
		return err
	}
	_, err := d.cluster.Webhook(ctx, "mutating-webhook",
		sandbox.Webhook{Mutating: true, Resources: []string{"deployments"}, Admit: enforcePolicy})
	return err
}

// password returns the one that Plumb has made for admin.
func (d *demo) password(ctx context.Context) ([]byte, error) {
	secret, err := d.cluster.Client.Get(ctx, kube.Secrets, controlNamespace, "argocd-initial-admin-secret")
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(secret.String("data", "password"))
}

func program(name string) string { return filepath.Join(sandbox.Root(), "bin", name) }

const instructions = `
The demo stays up. Open it in a browser:

    %s
    username: admin    password: %s

In another terminal, push a change:

    cd %s
    git grep -n replicas        # edit one of these, or anything else
    git commit -am "Scale up" && git push

Point kubectl at the cluster, and see Plumb undo a change made by hand:

    export KUBECONFIG=%s
    kubectl get applications -n argocd
    kubectl delete deployment web -n plain && kubectl get deployments -n plain

Use the command line, with the same password:

    export PATH="%s:$PATH" ARGOCD_CONFIG_DIR=%s
    plumb login %s --plaintext --username admin
    plumb app list && plumb app why plain

Metrics:  %s
Log:      %s

docs/getting-started.md goes on from here. Press Ctrl-C to stop and remove everything.
`
