package serve

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plumbcd/plumb/internal/appset"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/controller"
	"github.com/plumbcd/plumb/internal/metrics"
	"github.com/plumbcd/plumb/internal/push"
)

// Inspect reads an installation through connections that store nothing. They work until ctx ends. Call done last.
func Inspect(ctx context.Context, o Options) (_ *appstate.Loader, done func(), _ error) {
	o.Shadow = true
	return open(ctx, o, nil)
}

// A shadow stands in for a replica. It looks at everything, takes no Lease and sends no notification.
type shadow struct {
	apps *controller.Controller
	sets *appset.Controller
}

func newShadow(ctx context.Context, o Options, loader *appstate.Loader, registry prometheus.Registerer) *shadow {
	s := &shadow{controller.Shadow(ctx, loader, registry), appset.New(loader.Store, loader.Sources)}
	s.sets.Shadow = true
	registry.MustRegister(s.sets, metrics.New(loader, o.Metrics))
	return s
}

func (s *shadow) run(ctx context.Context) error {
	s.sets.Run(ctx)
	s.apps.Wait()
	return nil
}

func (s *shadow) pushed(event push.Event) {
	if !event.Ignored() {
		s.apps.Pushed(event)
		s.sets.Pushed(event)
	}
}
