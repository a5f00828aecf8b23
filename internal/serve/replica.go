package serve

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/plumbcd/plumb/internal/appset"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/controller"
	"github.com/plumbcd/plumb/internal/metrics"
	"github.com/plumbcd/plumb/internal/notify"
	"github.com/plumbcd/plumb/internal/push"
	"github.com/plumbcd/plumb/internal/shard"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/internal/takeover"
)

// A replica is the parts that act on this process's share of the Applications and ApplicationSets.
type replica struct {
	*shard.Replica
	store    *store.Store
	apps     *controller.Controller
	sets     *appset.Controller
	notifier *notify.Notifier
	guard    *takeover.Guard

	working context.Context
	stop    context.CancelFunc
}

// newReplica returns a replica that does nothing until run.
func newReplica(o Options, loader *appstate.Loader, registry prometheus.Registerer) *replica {
	identity, seat := shard.Identify(o.Listener)
	r := &replica{store: loader.Store, Replica: shard.New(shard.Options{
		Client: loader.Store.Client, Namespace: o.Namespace, Identity: identity, Seat: seat, Duration: o.LeaseDuration,
	})}
	r.working, r.stop = context.WithCancel(context.Background())
	r.guard = takeover.NewGuard(r.store, registry)
	r.apps = controller.Start(r.working, loader, r.guard.Claim(takeover.Applications, r.Claim), registry)
	r.notifier = notify.New(notify.Options{
		Store: r.store, Metrics: registry, Commit: loader.Commit,
		Owns: r.guard.Owns(takeover.Notifications, r.Owns), Claim: r.guard.Claim(takeover.Notifications, r.Claim),
	})
	r.sets = appset.New(r.store, loader.Sources)
	r.sets.Owns, r.sets.Claim = r.guard.Owns(takeover.Sets, r.Owns), r.guard.Claim(takeover.Sets, r.Claim)
	o.Metrics.Owns = func(app *argo.Application) bool { return r.Owns(app.Meta.Namespace, app.Meta.Name) }
	registry.MustRegister(r.sets, metrics.New(loader, o.Metrics))
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "plumb_replicas", Help: "Replicas that this one knows of, itself included.",
	}, func() float64 { return float64(r.Peers() + 1) })
	return r
}

// run works until ctx ends, and hands the share over once all work has stopped. The listener must stay open until it
// returns: whoever gets that port takes it as proof that this process has stopped.
func (r *replica) run(ctx context.Context) error {
	defer context.AfterFunc(ctx, r.stop)()
	sharing, leave := context.WithCancel(context.WithoutCancel(ctx))
	var work sync.WaitGroup
	work.Go(func() { r.guard.Run(r.working, r.turned) })
	work.Go(r.apps.Wait)
	work.Go(func() { r.sets.Run(r.working) })
	work.Go(func() { r.notifier.Run(r.working) })
	go func() { work.Wait(); leave() }()
	err := r.Run(sharing, shard.Handlers{
		CatchUp: r.store.CatchUp,
		Changed: func() { r.apps.Resync(); r.sets.Rescan(); r.notifier.Resync() },
		Heard:   func(message []byte) { r.look(push.Decode(message)) },
	})
	r.stop()
	<-sharing.Done()
	return err
}

// turned looks again at the work of a part that has been given to Argo CD, or taken over from it.
func (r *replica) turned(part takeover.Part) {
	switch part {
	case takeover.Applications:
		r.apps.Resync()
		if turn := r.guard.Turn(part); turn != nil {
			go r.store.ReleaseProjects(turn)
		}
	case takeover.Sets:
		r.sets.Rescan()
	case takeover.Notifications:
		r.notifier.Resync()
	}
}

// pushed brings an event to every replica.
func (r *replica) pushed(event push.Event) {
	if !event.Ignored() {
		r.Tell(event.Encode())
		r.look(event)
	}
}

func (r *replica) look(event push.Event) {
	r.apps.Pushed(event)
	r.sets.Pushed(event)
}
