package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/plumbcd/plumb/internal/local"
)

func newRender() *cobra.Command {
	var f pathFlags
	cmd := &cobra.Command{
		Use:   "render [PATH...]",
		Short: "Print the objects that a folder, chart, overlay or Application gives",
		Long: "Print the objects of PATH as YAML, as the controller renders them. It needs no cluster.\n" +
			"If anything cannot be rendered, nothing is printed. Secrets are printed with their values.\n\n" + pathHelp,
		Example: `  plumb render overlays/production
  plumb render charts/web --namespace shop --release web -f production.yaml --set image.tag=1.4.2
  plumb render apps/root.yaml --app checkout`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.withApps(cmd, args, func(w *local.Workspace, apps []*local.App) error {
				warnings, faults := w.Problems(apps)
				text, err := w.YAML(apps)
				if err == nil && len(faults) == 0 {
					_, err = io.WriteString(cmd.OutOrStdout(), text)
				}
				return conclude(cmd, warnings, faults, 0, err)
			})
		},
	}
	f.add(cmd.Flags())
	f.addSchema(cmd.Flags())
	return cmd
}
