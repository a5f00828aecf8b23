package cli

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/plumbcd/plumb/internal/audit"
	"github.com/plumbcd/plumb/internal/serve"
)

func newAudit() *cobra.Command {
	var (
		installation installationFlags
		format       string
	)
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Say what would happen if Plumb took over from Argo CD",
		Long: "Read an installation, and report where Plumb's verdicts differ from Argo CD's, what it would write,\n" +
			"and which settings it would not honour. Nothing is stored, and a read-only account is enough.\n\n" +
			"The exit code is 0 if a takeover would change nothing, 1 if there is something to look at,\n" +
			"and 2 if the installation cannot be read.",
		Example: "  plumb audit --namespace argocd\n  plumb audit --output markdown > audit.md",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			write := audit.Formats[format]
			if write == nil {
				return fmt.Errorf("--output is %q, but must be text, json or markdown", format)
			}
			if err := installation.load(); err != nil {
				return err
			}
			slog.SetDefault(slog.New(slog.DiscardHandler)) // the report says it all
			klog.SetSlogLogger(slog.Default())
			if err := checkNeeds(cmd.Context(), installation.Cluster); err != nil {
				return err
			}
			loader, done, err := serve.Inspect(cmd.Context(), installation.Options)
			if err != nil {
				return err
			}
			defer done()
			report, err := audit.Run(cmd.Context(), loader)
			if err != nil {
				return err
			}
			if err := write(report, cmd.OutOrStdout()); err != nil || report.Clean() {
				return err
			}
			return exitError{code: 1}
		},
	}
	installation.add(cmd.Flags())
	cmd.Flags().StringVarP(&format, "output", "o", "text", "text, json or markdown")
	return cmd
}
