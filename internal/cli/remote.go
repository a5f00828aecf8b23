package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os/user"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/cli/argocd"
	"github.com/plumbcd/plumb/internal/serve"
	"github.com/plumbcd/plumb/kube"
)

// addRemote adds the commands that drive a running installation.
func addRemote(root *cobra.Command) {
	argocd.AddTo(root, argocd.Host{Exit: func(code int, err error) error { return exitError{code, err} },
		Core: core})
}

func core(ctx context.Context, kubeContext string) (http.Handler, func(), error) {
	config, namespace, err := (&clusterFlags{context: kubeContext}).load()
	if err != nil {
		return nil, nil, err
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, nil, err
	}
	// Any other namespace would look like an installation with no Applications.
	if _, err := client.Get(ctx, kube.ConfigMaps, namespace, argo.SettingsConfigMap); apierrors.IsNotFound(err) {
		return nil, nil, fmt.Errorf("the namespace %s has no %s: choose the installation's, with "+
			"kubectl config set-context --current --namespace NAME", namespace, argo.SettingsConfigMap)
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
