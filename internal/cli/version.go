package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/plumbcd/plumb/internal/version"
)

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print Plumb's version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "plumb", version.String())
			return err
		},
	}
}
