package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

// Program is the name under which a sidecar's manifest runs its server.
const Program = "argocd-cmp-server"

// Main runs a sidecar until it is told to stop. It takes the flags and variables of Argo CD's.
func Main(args []string) error {
	flags := pflag.NewFlagSet(Program, pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true // those of tracing
	configDir := flags.String("config-dir-path", "/home/argocd/cmp-server/config", "the folder that holds plugin.yaml")
	format := flags.String("logformat", cmp.Or(os.Getenv("ARGOCD_CMP_SERVER_LOGFORMAT"), "json"), "json or text")
	flags.String("loglevel", "", "has no effect: only the start and each failure are logged")
	if err := flags.Parse(args); errors.Is(err, pflag.ErrHelp) {
		return nil
	} else if err != nil {
		return err
	}
	if *format == "json" {
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	}
	timeout, err := time.ParseDuration(cmp.Or(os.Getenv("ARGOCD_EXEC_TIMEOUT"), "90s"))
	if err != nil || timeout <= 0 {
		return fmt.Errorf("ARGOCD_EXEC_TIMEOUT is %q, but must be a duration such as 90s", os.Getenv("ARGOCD_EXEC_TIMEOUT"))
	}
	config, err := ReadConfig(filepath.Join(*configDir, "plugin.yaml"))
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	workDir := cmp.Or(os.Getenv("ARGOCD_CMP_WORKDIR"), os.TempDir())
	return (&Server{Config: config, SocketDir: SocketDir(), WorkDir: workDir, Timeout: timeout}).Serve(ctx)
}
