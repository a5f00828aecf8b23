package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/plumbcd/plumb/internal/local"
	"github.com/plumbcd/plumb/internal/show"
)

// interrupted is the exit code that shells give a program that Ctrl-C has ended.
const interrupted = 130

type syncFlags struct {
	pathFlags
	sync                         local.SyncOptions
	yes, dryRun, createNamespace bool
	timeout                      time.Duration
}

func newSync() *cobra.Command {
	var f syncFlags
	cmd := &cobra.Command{
		Use:   "sync PATH",
		Short: "Apply a folder, chart, overlay or Application to the cluster, with waves, hooks and pruning",
		Long: `Show what would change in the kubeconfig's cluster, ask, and then sync as the controller does.
Objects are tracked by the name of their Application, or by --app, so that a later sync can prune them.
Nothing is applied if any object has a fault. Ctrl-C stops the running hooks, and leaves what has been applied.
The exit code is 0 for success, 1 if the sync failed or was declined, and 2 if it could not start.

` + pathHelp,
		Example: `  plumb sync overlays/staging --app web --prune
  plumb sync charts/web --app web -n shop --create-namespace --yes --wait --timeout 5m
  plumb sync apps/web.yaml --dry-run`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if unknown := f.sync.Options.Unknown(); len(unknown) > 0 {
				return fmt.Errorf("%q is not a sync option", unknown[0])
			} else if args[0] == "-" && !f.yes && !f.dryRun {
				return errors.New("standard input holds the objects, so it cannot answer a question; give --yes")
			}
			if f.Whole = true; f.createNamespace {
				f.sync.Options = append(f.sync.Options, "CreateNamespace=true")
			}
			if err := f.connect(cmd.Context()); err != nil {
				return err
			}
			return f.withApps(cmd, args, func(w *local.Workspace, apps []*local.App) error { return f.run(cmd, w, apps) })
		},
	}
	flags := cmd.Flags()
	f.add(flags)
	f.addCluster(flags)
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the plan, and stop")
	flags.BoolVar(&f.sync.Prune, "prune", false, "delete the objects that have left the source")
	flags.BoolVar(&f.sync.AllowEmpty, "allow-empty", false, "prune even if the source has no objects at all")
	flags.BoolVar(&f.sync.Confirmed, "confirm-deletions", false, "allow the deletions that need a confirmation")
	flags.BoolVar(&f.sync.Force, "force", false, "recreate the objects that cannot be changed in place")
	flags.BoolVar(&f.sync.SkipHooks, "no-hooks", false, "run no hooks")
	flags.BoolVar(&f.createNamespace, "create-namespace", false, "create the namespace if it is missing")
	flags.StringArrayVar((*[]string)(&f.sync.Options), "sync-option", nil, "a sync `option`, such as PruneLast=true")
	flags.BoolVar(&f.sync.Wait, "wait", false, "wait until the objects are healthy")
	flags.DurationVar(&f.timeout, "timeout", 0, "stop the sync after this long (default: never)")
	return cmd
}

func (f *syncFlags) run(cmd *cobra.Command, w *local.Workspace, apps []*local.App) error {
	nameless := func(app *local.App) bool { return app.Meta.Name == "" && !app.Defines && app.Err == nil }
	if slices.ContainsFunc(apps, nameless) {
		return errors.New("give --app NAME: objects are tracked under that name, so that a later sync can prune them")
	}
	ctx, out := cmd.Context(), show.New(cmd.OutOrStdout())
	plan, err := w.Plan(ctx, apps, f.sync)
	if err != nil {
		return err
	}
	out.Changes(plan.Changes)
	if err := conclude(cmd, plan.Warnings, plan.Errors, 0, out.Err()); err != nil {
		return exitError{2, errors.New("nothing was applied")}
	}
	out.Printf(show.Bold, "Plan for %s: %s.\n", f.Cluster.Server, plan.Summary())
	if f.dryRun {
		return nil
	}
	if plan.Acts() && !f.yes {
		err = confirm(cmd)
	}
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, f.timeout, fmt.Errorf("timed out after %s", f.timeout))
		defer cancel()
	}
	if err == nil {
		err = plan.Run(ctx, out)
	}
	switch {
	case err != nil && cmd.Context().Err() != nil:
		return exitError{interrupted, err}
	case err != nil:
		return exitError{1, err}
	case plan.Acts():
		out.Printf(show.Green, "Synced.\n")
	}
	return nil
}

func confirm(cmd *cobra.Command) error {
	cmd.PrintErr("Apply these changes? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no answer is a no
		answers <- answer
	}()
	select {
	case <-cmd.Context().Done():
	case answer := <-answers:
		if word := strings.ToLower(strings.TrimSpace(answer)); word == "y" || word == "yes" {
			return nil
		} else if answer != "" {
			return errors.New("nothing was applied")
		}
	}
	cmd.PrintErrln()
	return errors.New("there was no answer, so nothing was applied; --yes syncs without asking")
}
