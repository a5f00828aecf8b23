package cli

import (
	"bytes"
	"os"

	"github.com/spf13/cobra"
)

func newSchema() *cobra.Command {
	var f pathFlags
	save := &cobra.Command{
		Use:   "save FILE",
		Short: "Save the cluster's schema to a file, for checks with no cluster",
		Long: `Save the schema of every kind that the kubeconfig's cluster serves, CRDs included, to FILE.
"-" is standard output. The file holds no object, and an unchanged cluster gives the same bytes: keep it in git.`,
		Example: `  plumb schema save cluster.json --context production
  plumb check apps/ --schema cluster.json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.connect(cmd.Context()); err != nil {
				return err
			}
			var saved bytes.Buffer
			skipped, err := f.Cluster.Schemas.Save(cmd.Context(), &saved)
			if err != nil {
				return err
			}
			var warnings []string
			for _, fault := range skipped {
				warnings = append(warnings, "left out "+fault.Error())
			}
			if args[0] == "-" {
				_, err = saved.WriteTo(cmd.OutOrStdout())
			} else {
				err = os.WriteFile(args[0], saved.Bytes(), 0o644) //nolint:gosec // it is meant to be shared
			}
			return conclude(cmd, warnings, nil, 0, err)
		},
	}
	f.addKubeconfig(save.Flags())
	cmd := &cobra.Command{
		Use: "schema", Short: "Work with a cluster's schema", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(save)
	return cmd
}
