package cli

import (
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/plumbcd/plumb/internal/serve"
	"github.com/plumbcd/plumb/internal/shard"
)

// installationFlags say where an installation is, and how its Applications are compared.
type installationFlags struct {
	serve.Options
	cluster clusterFlags
	scripts string
}

func (f *installationFlags) add(flags *pflag.FlagSet) {
	f.cluster.add(flags)
	flags.StringVarP(&f.Namespace, "namespace", "n", "argocd", "the namespace of the Applications and settings")
	flags.StringVar(&f.DataDir, "data-dir", "", "the folder for cached repositories (default: a temporary one)")
	flags.StringVar(&f.scripts, "scripts", "", "a folder of health and action scripts, laid out as resource_customizations")
	flags.DurationVar(&f.Render.CPULimit, "render-cpu-limit", 0, "the CPU time that one render may take (default 20s)")
}

// load completes the options.
func (f *installationFlags) load() (err error) {
	if f.Cluster, _, err = f.cluster.load(); err != nil || f.scripts == "" {
		return err
	}
	root, err := os.OpenRoot(f.scripts)
	if err == nil {
		f.Scripts = root.FS()
	}
	return err
}

func newServe() *cobra.Command {
	var (
		options               installationFlags
		listen, metricsListen string
		logFormat, logLevel   string
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the controller and the API",
		Long: "Keep the clusters of an installation equal to what its Applications' sources say.\n\n" +
			"The installation is Argo CD's resources, settings and Secrets in one namespace.",
		Example: "  plumb serve --kubeconfig ~/.kube/config --namespace argocd --listen 127.0.0.1:8080",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := setUpLogging(logFormat, logLevel); err != nil {
				return err
			}
			collectAt(50) // a controller has CPU to spare, and is sized by its memory
			if err := options.load(); err != nil {
				return err
			}
			if err := checkNeeds(cmd.Context(), options.Cluster); err != nil {
				return err
			}
			if options.Listener, err = net.Listen("tcp", listen); err != nil {
				return err
			}
			if options.MetricsListener, err = net.Listen("tcp", metricsListen); err != nil {
				return err
			}
			return serve.Run(cmd.Context(), options.Options)
		},
	}
	flags := cmd.Flags()
	options.add(flags)
	flags.BoolVar(&options.Shadow, "shadow", false, "only look on beside Argo CD: show Plumb's verdicts, and store nothing")
	flags.StringVar(&listen, "listen", ":8080", "the address for the API and push events")
	flags.StringVar(&metricsListen, "metrics-listen", ":8082", "the address for /metrics")
	flags.StringSliceVar(&options.Metrics.Labels, "metrics-application-labels", nil, "labels for argocd_app_labels")
	flags.StringSliceVar(&options.Metrics.Conditions, "metrics-application-conditions", nil,
		"types of condition for argocd_app_condition")
	flags.DurationVar(&options.LeaseDuration, "lease-duration", shard.DefaultDuration,
		"how long other replicas wait for this one when it falls silent")
	flags.StringVar(&logFormat, "log-format", "text", "text or json")
	flags.StringVar(&logLevel, "log-level", "info", "debug, info, warn or error")
	return cmd
}

func setUpLogging(format, levelName string) error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(levelName)); err != nil {
		return fmt.Errorf("--log-level: %w", err)
	}
	switch options := (&slog.HandlerOptions{Level: level}); format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, options)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, options)))
	default:
		return fmt.Errorf("--log-format is %q, but must be text or json", format)
	}
	klog.SetSlogLogger(slog.Default())
	return nil
}
