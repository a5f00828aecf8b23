// Package serve puts the parts of `plumb serve` together.
package serve

import (
	"context"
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

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/cluster"
	"github.com/plumbcd/plumb/internal/metrics"
	"github.com/plumbcd/plumb/internal/push"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/server"
	"github.com/plumbcd/plumb/internal/service"
	"github.com/plumbcd/plumb/internal/settings"
	"github.com/plumbcd/plumb/internal/shard"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/internal/takeover"
	"github.com/plumbcd/plumb/internal/web"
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
	Metrics metrics.Options
	// LeaseDuration is how long other replicas wait for this one when it falls silent. Zero is the default.
	LeaseDuration time.Duration
	// Shadow makes Plumb only look on: no request that stores anything leaves the process.
	Shadow bool
}

// controllers are the parts that work with nobody asking.
type controllers interface {
	run(context.Context) error
	pushed(push.Event)
}

// Run serves until ctx ends.
func Run(ctx context.Context, o Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer o.Listener.Close()
	defer o.MetricsListener.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	loader, closeLoader, err := open(ctx, o, registry)
	if err != nil {
		return err
	}
	defer closeLoader()
	servers, running := errgroup.WithContext(ctx)
	var work controllers
	if o.Shadow {
		work = newShadow(running, o, loader, registry)
	} else {
		seed(ctx, loader.Store)
		work = newReplica(o, loader, registry)
	}
	svc := service.New(ctx, loader, access.New(loader.Store))
	api := server.New(svc, server.Options{Pushed: work.pushed, Pages: web.New(svc)})
	monitor := http.NewServeMux()
	monitor.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	monitor.Handle("GET /healthz", api)
	monitor.Handle("GET /readyz", api)

	slog.Info("serving", "namespace", o.Namespace, "address", o.Listener.Addr().String(),
		"metrics", o.MetricsListener.Addr().String(), "shadow", o.Shadow)
	listening, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	servers.Go(func() error { defer hangUp(); return work.run(running) })
	servers.Go(func() error { return server.Listen(listening, o.Listener, svc, api) })
	servers.Go(func() error { return server.Serve(running, o.MetricsListener, monitor) })
	return servers.Wait()
}

// open reads the installation, and returns what all parts share.
func open(ctx context.Context, o Options, registry prometheus.Registerer) (_ *appstate.Loader, done func(), _ error) {
	config, count := rest.CopyConfig(o.Cluster), metrics.CountRequests(registry)
	guard := shard.Guard
	if o.Shadow {
		guard = takeover.ReadOnly
	}
	config.Wrap(guard)
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, nil, err
	}
	resources, err := store.Open(ctx, client, o.Namespace)
	if err != nil {
		return nil, nil, err
	}
	loader := &appstate.Loader{
		Store: resources, Sources: source.NewStore(o.DataDir, source.Options{Metrics: registry}),
		Renderer: render.New(o.Render),
		Clusters: cluster.NewPool(ctx, func(server string, next http.RoundTripper) http.RoundTripper {
			return guard(count(server, next))
		}),
	}
	loader.Follow(settings.Parser{Local: o.Cluster, Scripts: o.Scripts})
	return loader, func() { loader.Renderer.Close(); loader.Sources.Close() }, nil
}

// Core returns the API for calls within this process, with no controller and no login: the named user may do whatever
// the cluster lets o.Cluster do. It needs no listener, and works until ctx ends. Call done last.
func Core(ctx context.Context, o Options, user string) (api http.Handler, done func(), err error) {
	loader, done, err := open(ctx, o, nil)
	if err != nil {
		return nil, nil, err
	}
	svc := service.New(ctx, loader, access.New(loader.Store))
	return server.New(svc, server.Options{User: access.Core(user)}), done, nil
}
