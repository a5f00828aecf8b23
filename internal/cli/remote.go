package cli

import (
	"context"
	"log/slog"
	"net/http"
	"os/user"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/plumbcd/plumb/internal/cli/argocd"
	"github.com/plumbcd/plumb/internal/serve"
)

// newRemote returns the commands that drive a running installation.
func newRemote() []*cobra.Command {
	return argocd.Commands(argocd.Host{Exit: func(code int, err error) error { return exitError{code, err} },
		Core: core})
}

func core(ctx context.Context, kubeContext string) (http.Handler, func(), error) {
	config, namespace, err := (&clusterFlags{context: kubeContext}).load()
	if err != nil {
		return nil, nil, err
	}
	// What the server would log is no part of a command's output; its errors come back as answers.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	klog.SetSlogLogger(slog.Default())
	name := "kubeconfig"
	if current, err := user.Current(); err == nil {
		name += " of " + current.Username
	}
	return serve.Core(ctx, serve.Options{Cluster: config, Namespace: namespace}, name)
}
