// Package cli holds the commands of the plumb program. They only read flags and print; the work is done elsewhere.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/show"
)

// Main runs the program and returns its exit code.
func Main() int {
	render.RunWorkerIfAsked()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := newRoot().ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	exit := exitError{code: 2, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "plumb:", show.Safe(exit.err.Error()))
	}
	return exit.code
}

// An exitError ends the program with a code of its own. Without err, it ends silently.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprintf("exit code %d: %v", e.code, e.err) }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "plumb",
		Short:         "Plumb keeps Kubernetes clusters equal to what git says",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newRender(), newCheck(), newDiff(), newSync(), newSchema(),
		newAudit(),
		newHealth(),
		newInstall(),
		newServe(),
		newVersion(),
	)
	addRemote(root)
	return root
}

// collectAt sets by how many percent the heap grows between collections, unless the user has.
func collectAt(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}
