package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/plumbcd/plumb/internal/local"
	"github.com/plumbcd/plumb/internal/show"
)

type diffFlags struct {
	pathFlags
	base, output, color string
	limit               int
	exhaustive          bool
}

func newDiff() *cobra.Command {
	var f diffFlags
	cmd := &cobra.Command{
		Use:   "diff [PATH...]",
		Short: "Show what a sync would change in the cluster, or what has changed since a revision",
		Long: `Compare the objects of PATH with the kubeconfig's cluster: field by field, with who last set each. With --base,
compare them with what PATH gives at a git revision, and use no cluster. A Secret's values are never shown.
The exit code is 0 without differences, 1 with differences, and 2 for errors.

` + pathHelp,
		Example: `  plumb diff overlays/production
  plumb diff apps/web.yaml --context production
  plumb diff --base HEAD charts/web -f production.yaml
  plumb diff --base origin/main... apps/ -o markdown > comment.md`,
		RunE: func(cmd *cobra.Command, args []string) error {
			err := errors.Join(oneOf("--output", f.output, "text", "markdown", "json"),
				oneOf("--color", f.color, "auto", "always", "never"))
			switch {
			case err != nil:
				return err
			case f.limit < show.MinCommentLimit:
				return fmt.Errorf("--max-size must be at least %d", show.MinCommentLimit)
			case !cmd.Flags().Changed("base"):
				return f.againstCluster(cmd, args)
			case f.base == "":
				return errors.New("--base is empty, but must name a revision")
			}
			return f.againstBase(cmd, args)
		},
	}
	flags := cmd.Flags()
	f.add(flags)
	f.addSchema(flags)
	f.addCluster(flags)
	flags.StringVar(&f.base, "base", "", "compare with this git `revision`; \"main...\" is where this branch left main")
	flags.BoolVar(&f.exhaustive, "exhaustive", false, "with --base, render even the Applications that no change can reach")
	flags.StringVarP(&f.output, "output", "o", "text", "the `format`: text, markdown or json")
	flags.StringVar(&f.color, "color", "auto", "`when` to use colour: auto, always or never")
	flags.IntVar(&f.limit, "max-size", show.CommentLimit, "the most `bytes` of Markdown")
	return cmd
}

func (f *diffFlags) againstCluster(cmd *cobra.Command, args []string) error {
	if f.schema != "" {
		return errors.New("--schema stands in for a cluster, so it needs --base")
	}
	if err := f.connect(cmd.Context()); err != nil {
		return fmt.Errorf("%w; to compare with a revision instead, give --base REF", err)
	}
	f.Whole = true
	return f.withApps(cmd, args, func(w *local.Workspace, apps []*local.App) error {
		plan, err := w.Plan(cmd.Context(), apps, local.SyncOptions{DiffOnly: true})
		if err != nil {
			return err
		}
		return f.print(cmd, &plan.Report)
	})
}

func (f *diffFlags) againstBase(cmd *cobra.Command, args []string) error {
	w, err := f.open(cmd, args)
	if err != nil {
		return err
	}
	defer w.Close()
	report, err := w.DiffBase(cmd.Context(), f.base, f.exhaustive)
	if err != nil {
		return err
	}
	return f.print(cmd, report)
}

func (f *diffFlags) print(cmd *cobra.Command, report *show.Report) (err error) {
	switch f.output {
	case "json":
		err = show.JSON(cmd.OutOrStdout(), report)
	case "markdown":
		_, err = io.WriteString(cmd.OutOrStdout(), report.Markdown(f.limit))
	default:
		out := show.New(cmd.OutOrStdout())
		out.Color = f.color == "always" || f.color == "auto" && out.Color
		if out.Changes(report.Changes); len(report.Changes) > 0 {
			out.Printf(show.Bold, "%s\n", report.Summary())
		}
		err = out.Err()
	}
	return conclude(cmd, report.Warnings, report.Errors, min(len(report.Changes), 1), err)
}
