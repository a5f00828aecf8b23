// Package notify sends the notifications that argocd-notifications-cm and the subscribe annotations ask for.
//
// Each version that the store holds of a followed Application is evaluated, in order, so no phase is missed.
// What a trigger fires goes into a lane of its own for that Application and receiver, and is recorded in the
// Application once it has been delivered.
package notify

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/shard"
	"github.com/plumbcd/plumb/internal/store"
)

// Options are what a Notifier needs. Only Store is required.
type Options struct {
	Store *store.Store
	// Commit reads a commit of one of an Application's sources. It must check the source against the project.
	Commit  func(ctx context.Context, app *argo.Application, source argo.Source, revision string) (Commit, error)
	Metrics prometheus.Registerer
	// Owns reports whether this replica notifies for an Application. Call Resync when its answers change.
	Owns func(namespace, name string) bool
	// Claim is held from the sending of a message until it has been recorded.
	Claim shard.ClaimFunc
	Log   *slog.Logger
}

const (
	// tick is how often failed messages, and triggers that read the clock, get another look.
	tick = time.Minute
	// grace is how long a stopping Notifier goes on with the messages that it has, and then with recording them.
	grace = 3 * time.Second
	// parallelWrites keeps a burst of notifications from crowding out syncs at the API server.
	parallelWrites = 4
)

// A Notifier follows the Applications of a store.
type Notifier struct {
	options                 Options
	config                  atomic.Pointer[config]
	deliveries, evaluations *prometheus.CounterVec
	writes                  chan struct{}
	firstRetry              time.Duration

	// Set by Run. They end one after the other.
	running, sending, recording context.Context
	busy                        sync.WaitGroup

	mu        sync.Mutex
	stopped   bool
	followers map[string]*follower // by UID
	gates     map[receiver]*gate
}

// New returns a Notifier, which does nothing until Run.
func New(options Options) *Notifier {
	options.Log = cmp.Or(options.Log, slog.Default())
	if options.Owns == nil {
		options.Owns = func(string, string) bool { return true }
	}
	if options.Claim == nil {
		options.Claim = shard.Alone
	}
	metrics := promauto.With(options.Metrics)
	n := &Notifier{
		options: options, writes: make(chan struct{}, parallelWrites), firstRetry: time.Second,
		followers: map[string]*follower{}, gates: map[receiver]*gate{},
		deliveries: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "argocd_notifications_deliveries_total", Help: "Attempts to deliver a notification.",
		}, []string{"trigger", "service", "succeeded"}),
		evaluations: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "argocd_notifications_trigger_eval_total", Help: "Evaluations of a trigger's conditions.",
		}, []string{"name", "triggered"}),
	}
	n.config.Store(&config{})
	return n
}

// Run notifies until ctx ends, and then takes a few seconds at most to finish what it has begun. Call it once.
func (n *Notifier) Run(ctx context.Context) {
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSending()
	defer stopRecording()
	n.running, n.sending, n.recording = ctx, sending, recording

	s := n.options.Store
	s.OnInstallation(n.configure)
	s.Projects.Subscribe(func(old, current *argo.Project) {
		if current != nil && (old == nil || !maps.Equal(old.Meta.Annotations, current.Meta.Annotations)) &&
			subscribes(current.Meta) {
			n.lookAt(func(app *argo.Application) bool { return app.Spec.ProjectName() == current.Meta.Name })
		}
	})
	s.Apps.Subscribe(n.changed)

	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			n.revisit(n.config.Load().readsClock)
		case <-ctx.Done():
		}
	}
	n.mu.Lock()
	n.stopped = true
	n.mu.Unlock()
	defer time.AfterFunc(grace, stopSending).Stop()
	defer time.AfterFunc(2*grace, stopRecording).Stop()
	n.busy.Wait()
}

// Resync looks at all Applications again. It does not block.
func (n *Notifier) Resync() { n.revisit(true) }

func (n *Notifier) configure(in *argo.Installation) {
	previous, s := n.config.Load(), settingsOf(in)
	if reflect.DeepEqual(previous.settings, s) {
		return
	}
	c, faults := compile(s, previous)
	for _, fault := range faults {
		n.options.Log.Warn("a notification setting has a fault", "configMap", configMapName, "fault", fault)
	}
	n.config.Store(c)
	n.Resync()
}

// Faults returns the settings, and the subscriptions of each Application, that would not be honoured.
func Faults(s *store.Store) []string {
	c, faults := compile(settingsOf(s.Installation()), &config{})
	for i := range faults {
		faults[i] = configMapName + " " + faults[i]
	}
	for _, app := range s.Apps.All() {
		if project := s.Project(app.Spec.ProjectName()); c.maySubscribe(app, project) {
			if _, err := c.subscriptions(app, project); err != nil {
				faults = append(faults, "the subscriptions of the Application "+app.Meta.Name+": "+c.redact(err))
			}
		}
	}
	return faults
}

func (n *Notifier) project(app *argo.Application) *argo.Project {
	return n.options.Store.Project(app.Spec.ProjectName())
}

// changed hands a version of an Application to its follower. It is called in order, and does not block.
func (n *Notifier) changed(old, current *argo.Application) {
	wanted := current != nil && n.config.Load().maySubscribe(current, n.project(current))
	n.mu.Lock()
	defer n.mu.Unlock()
	// What a follower has been given, it still delivers.
	if old != nil && (current == nil || current.Meta.UID != old.Meta.UID) {
		delete(n.followers, old.Meta.UID)
	}
	if current == nil || n.stopped {
		return
	}
	f := n.followers[current.Meta.UID]
	if f == nil && wanted {
		f = newFollower(n)
		n.followers[current.Meta.UID] = f
	}
	if f != nil {
		f.take(current)
	}
}

// revisit gives failed messages another chance, and with all set it looks at every Application.
func (n *Notifier) revisit(all bool) {
	n.mu.Lock()
	for _, f := range n.followers {
		if !n.stopped {
			f.forgetFailures()
		}
	}
	n.mu.Unlock()
	if all {
		n.lookAt(func(*argo.Application) bool { return true })
	}
}

func (n *Notifier) lookAt(selected func(*argo.Application) bool) {
	if len(n.config.Load().triggers) == 0 {
		return
	}
	apps := n.options.Store.Apps
	for _, app := range apps.All() {
		if !selected(app) {
			continue
		}
		n.changed(nil, app)
		// A deletion meanwhile would leave the new follower behind.
		if now := apps.Get(app.Meta.Namespace, app.Meta.Name); now == nil || now.Meta.UID != app.Meta.UID {
			n.changed(app, nil)
		}
	}
}
