// Package serve puts the parts of `plumb serve` together.
package serve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/appset"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/cluster"
	"github.com/plumbcd/plumb/internal/controller"
	"github.com/plumbcd/plumb/internal/notify"
	"github.com/plumbcd/plumb/internal/push"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/settings"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
)

// Options say where Plumb runs.
type Options struct {
	Cluster   *rest.Config
	Namespace string
	// Listener and MetricsListener are closed when Run returns.
	Listener, MetricsListener net.Listener
	DataDir                   string
	// Scripts holds health and action scripts, laid out as Argo CD's resource_customizations. It may be nil.
	Scripts fs.FS
	Render  render.Options
}

// Run serves until ctx ends.
func Run(ctx context.Context, o Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer o.Listener.Close()
	defer o.MetricsListener.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	client, err := kube.NewClient(o.Cluster)
	if err != nil {
		return err
	}
	resources, err := store.Open(ctx, client, o.Namespace)
	if err != nil {
		return err
	}
	loader := &appstate.Loader{
		Store: resources, Sources: source.NewStore(o.DataDir, source.Options{Metrics: registry}),
		Renderer: render.New(o.Render), Clusters: cluster.NewPool(ctx, nil),
	}
	defer loader.Sources.Close()
	defer loader.Renderer.Close()
	loader.Follow(settings.Parser{Local: o.Cluster, Scripts: o.Scripts})
	apps := controller.Start(ctx, loader, nil, registry)
	notifier := notify.New(notify.Options{Store: resources, Metrics: registry, Commit: loader.Commit})
	sets := appset.New(resources, loader.Sources)
	registry.MustRegister(sets)

	routes := http.NewServeMux()
	routes.HandleFunc("POST /api/webhook", func(w http.ResponseWriter, r *http.Request) {
		event, err := push.Parse(r, resources.Installation())
		if err != nil {
			http.Error(w, err.Error(), push.Status(err))
			return
		}
		apps.Pushed(event)
		sets.Pushed(event)
	})
	metrics := http.NewServeMux()
	metrics.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	slog.Info("serving", "namespace", o.Namespace, "address", o.Listener.Addr().String(),
		"metrics", o.MetricsListener.Addr().String())
	servers, ctx := errgroup.WithContext(ctx)
	servers.Go(func() error { notifier.Run(ctx); return nil })
	servers.Go(func() error { sets.Run(ctx); return nil })
	servers.Go(func() error { resources.ReleaseProjects(ctx); return nil })
	servers.Go(func() error { return serveHTTP(ctx, o.Listener, routes) })
	servers.Go(func() error { return serveHTTP(ctx, o.MetricsListener, metrics) })
	err = servers.Wait()
	stop()
	apps.Wait()
	return err
}

func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving on %s: %w", listener.Addr(), err)
	}
	return nil
}
