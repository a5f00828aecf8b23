package serve

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/plumbcd/plumb/internal/install"
	"github.com/plumbcd/plumb/internal/store"
)

// seed completes an installation that Helm or Kustomize has made. Plumb serves whether or not that works.
func seed(ctx context.Context, s *store.Store) {
	if made, err := install.Seed(ctx, s.Client, s.Namespace); err != nil {
		slog.Warn("cannot give the installation a default project", "error", err)
	} else if len(made) > 0 {
		slog.Info("began a new installation", "made", fmt.Sprint(made))
	}
}
