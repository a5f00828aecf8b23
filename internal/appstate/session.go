// Package appstate finds out what an Application wants and what its cluster holds, within the bounds of its project.
// It writes nothing. The controller, the API and the command line all get their answers here:
//
//	session.Bind → scope.Resolve → scope.Render → scope.Compare
package appstate

import (
	"errors"
	"sync/atomic"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/cluster"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/internal/project"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/settings"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// A Loader holds what all Applications share.
type Loader struct {
	Store    *store.Store
	Sources  *source.Store
	Renderer *render.Renderer
	Clusters *cluster.Pool

	settings atomic.Pointer[settings.Settings]
}

// Follow keeps the loader's settings current. It must be called before the loader is used.
func (l *Loader) Follow(parser settings.Parser) {
	l.Store.OnInstallation(func(in *argo.Installation) {
		s := parser.Parse(in, l.Settings())
		l.Sources.Configure(in)
		s.Warnings = append(s.Warnings, l.Sources.Warnings()...)
		l.Clusters.SetRules(s.Custom.Health)
		l.settings.Store(s)
	})
}

// Settings returns the current settings.
func (l *Loader) Settings() *settings.Settings { return l.settings.Load() }

// A Session remembers what has been worked out for one Application, so that the next look costs only what has changed.
// It is not safe for concurrent use.
type Session struct {
	loader *Loader
	wake   func(matters bool)

	view     *cluster.View
	place    place
	recent   []*placed // the sets in use, the latest first
	verdicts map[manifest.Key]verdict
	ignores  Ignores
}

// place is everything by which a manifest becomes an object of one cluster.
type place struct {
	cluster.Identity
	instance, namespace string
}

// Open starts a session. wake is called when an object of the Application changes, and must not block; matters is
// false where that cannot alter the status.
func (l *Loader) Open(wake func(matters bool)) *Session { return &Session{loader: l, wake: wake} }

// Close ends the session, and lets go of its cluster.
func (s *Session) Close() {
	if s.view != nil {
		s.view.Close()
	}
	*s = Session{loader: s.loader, wake: s.wake}
}

// Forget drops the cached renders of an Application that is gone.
func (s *Session) Forget() { s.loader.Renderer.Forget(s.place.instance) }

// Rest ends one look at the Application: it frees memory, and the watches that the look did not need.
func (s *Session) Rest() {
	for _, p := range s.recent {
		p.set.Compact()
	}
	if s.view != nil {
		s.view.Settle()
	}
}

// A Scope is one version of an Application, bound to its project and its cluster.
type Scope struct {
	App      *argo.Application
	Instance string
	Settings *settings.Settings
	Rules    *project.Rules
	To       *destination.Cluster
	View     *cluster.View
	// Writer acts as the project says.
	Writer cluster.Writer

	session *Session
}

// Bind checks that an Application's project admits it and its destination.
func (s *Session) Bind(app *argo.Application) (*Scope, error) {
	current, to := s.loader.Settings(), app.Spec.Destination
	sc := &Scope{App: app, Instance: app.InstanceName(current.Namespace), Settings: current, session: s}
	err := errors.Join(app.Stored.Fault, current.Fault)
	if err != nil {
		return nil, err
	}
	if sc.To, err = current.Clusters.Find(to, app.Spec.ProjectName()); err != nil {
		s.Close()
		return nil, err
	}
	if sc.Rules, err = project.Resolve(app.Spec.ProjectName(), s.loader.Store.Project, current.Installation); err != nil {
		return nil, err
	}
	user, err := sc.Rules.ServiceAccount(sc.To, to.Namespace, app)
	if err = errors.Join(sc.Rules.AdmitsApp(app), sc.Rules.PermitsDestination(sc.To, to.Namespace), err); err != nil {
		return nil, err
	}
	if at := (place{cluster.IdentityOf(sc.To, current.Tracking), sc.Instance, to.Namespace}); s.view == nil || at != s.place {
		view, err := s.loader.Clusters.View(sc.To, current.Tracking, sc.Instance, s.wake)
		if err != nil {
			return nil, err
		}
		s.Close()
		s.view, s.place = view, at
	}
	if err := s.ignores.Update(current.Custom, app.Spec.IgnoreDifferences); err != nil {
		return nil, err
	}
	sc.View = s.view
	if sc.Writer, err = s.view.As(user); err != nil {
		return nil, err
	}
	return sc, nil
}

// Runner returns what syncs and deletes the Application's objects. Unless confirmed, it recreates no Namespace or CRD
// that holds another Application's objects.
func (sc *Scope) Runner(confirmed bool) *rollout.Runner {
	return &rollout.Runner{
		Client: sc.Writer.Client, Applier: sc.Writer.Applier, Live: sc.View, Health: sc.Settings.Custom.Health,
		Owns: func(o manifest.Object) bool { return sc.Settings.Tracking.OwnerOf(o) == sc.Instance },
		Tune: func(item *rollout.Item, options *apply.Options) {
			sc.tune(item, options)
			options.DeleteContents = options.Force && (confirmed || sc.Guard(item.Manifest().Object) == "")
		},
	}
}

// Reach returns why the Application may neither read nor write an object, or nil.
func (sc *Scope) Reach(key manifest.Key) error {
	if sc.Settings.Excludes(sc.To.Server, key.GroupKind()) {
		return errors.New(key.String() + " is of a kind that the settings exclude")
	}
	return sc.Rules.PermitsObject(sc.To, key)
}
