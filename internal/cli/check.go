package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/plumbcd/plumb/internal/local"
	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/internal/version"
)

func newCheck() *cobra.Command {
	var f pathFlags
	var output string
	var offline, strict, skipUnknown bool
	cmd := &cobra.Command{
		Use:   "check [PATH...]",
		Short: "List every wrong type, unknown field and missing key, with file and line",
		Long: `Check the objects of PATH against the schema of the kubeconfig's cluster, or of --schema, and against the CRDs
among them. With neither, check what can be checked, and say what could not.
The exit code is 0 if all is well, 1 for findings, and 2 if the check could not be made.

` + pathHelp,
		Example: `  plumb check apps/
  plumb check charts/web -f production.yaml --schema cluster.json
  plumb check apps/ --schema cluster.json -o github
  helm template web ./web | plumb check -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := oneOf("--output", output, "text", "json", "sarif", "github"); err != nil {
				return err
			}
			if f.Lenient = true; f.schema == "" && !offline {
				if err := f.connect(cmd.Context()); err != nil && !errors.Is(err, errNoCluster) {
					return fmt.Errorf("%w; to check without it, give --schema FILE or --offline", err)
				}
			}
			return f.withApps(cmd, args, func(w *local.Workspace, apps []*local.App) error {
				result, code := w.Check(cmd.Context(), apps, skipUnknown), 0
				if result.Count(show.Error) > 0 || strict && len(result.Findings)+len(result.Unchecked) > 0 {
					code = 1
				}
				return conclude(cmd, nil, result.Errors, code, printFindings(cmd.OutOrStdout(), output, result))
			})
		},
	}
	flags := cmd.Flags()
	f.add(flags)
	f.addSchema(flags)
	f.addCluster(flags)
	flags.StringVarP(&output, "output", "o", "text", "the `format`: text, json, sarif or github")
	flags.BoolVar(&offline, "offline", false, "use no cluster, even if there is a kubeconfig")
	flags.BoolVar(&strict, "strict", false, "exit with 1 for warnings too, and for objects that could not be checked")
	flags.BoolVar(&skipUnknown, "ignore-missing-schemas", false, "pass over the kinds that the cluster does not serve")
	return cmd
}

func printFindings(w io.Writer, format string, result *show.Findings) error {
	switch format {
	case "json":
		return show.JSON(w, result)
	case "sarif":
		return result.SARIF(w, version.String())
	case "github":
		_, err := fmt.Fprintf(w, "%s%s\n", result.Annotations(), result.Summary())
		return err
	}
	out := show.New(w)
	out.Findings(result.Findings)
	for _, text := range result.Unchecked {
		out.Printf(show.Yellow, "could not check %s\n", show.Line(text))
	}
	out.Printf(show.Bold, "%s\n", result.Summary())
	return out.Err()
}
