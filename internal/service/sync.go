package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/project"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/rollout"
)

// wanted returns an Application's sources with the revisions that a request chooses, and whether any of those is
// another than the spec's.
func wanted(app *argo.Application, at api.Revisions) (want argo.Deployed, other bool, err error) {
	sources := app.Spec.AllSources()
	revisions := make([]string, len(sources))
	switch {
	case len(at.Revisions) != len(at.SourcePositions):
		return want, false, invalid("give as many revisions as source positions")
	case at.Revision != "" && len(sources) > 1:
		return want, false, invalid("the Application has several sources: give revisions with their source positions")
	case len(sources) == 1:
		revisions[0] = at.Revision
	}
	for i, position := range at.SourcePositions {
		if position < 1 || position > len(sources) {
			return want, false, invalid("source position %d is out of range: there are %d sources", position, len(sources))
		}
		revisions[position-1] = at.Revisions[i]
	}
	for i, revision := range revisions {
		other = other || !equalIfSet(revision, cmp.Or(sources[i].TargetRevision, "HEAD"))
	}
	return argo.NewDeployed(sources, revisions, len(app.Spec.Sources) > 0), other, nil
}

// automating reports whether automated sync would undo a sync to anything but the spec.
func automating(app *argo.Application) bool {
	_, paused := app.Pause(time.Now())
	return app.Spec.AutoSync() != nil && paused == nil
}

func holdsRollback(app *argo.Application) bool {
	return app.Meta.Annotations[argo.HoldRollbackAnnotation] == "true"
}

// UndoesRollback reports whether an Application must be paused before it can be rolled back.
func UndoesRollback(app *argo.Application) bool { return automating(app) && !holdsRollback(app) }

// Sync starts a sync, and returns at once.
func (c *Caller) Sync(ctx context.Context, q api.SyncApp) (*argo.Application, error) {
	app, err := c.app(ctx, q.AppRef, "sync")
	if err != nil {
		return nil, err
	}
	want, other, err := wanted(app, q.At)
	if err != nil {
		return nil, err
	}
	local := len(q.Manifests) > 0
	guarded := c.Installation().Setting("application.sync.requireOverridePrivilegeForRevisionSync") == "true"
	if local || other && guarded {
		if err := c.Check(access.Applications, "override", c.appName(app)); err != nil {
			return nil, err
		}
	}
	switch undone := automating(app) && !q.DryRun; {
	case undone && local:
		return nil, refused("cannot use local sync when Automatic Sync Policy is enabled unless for dry run")
	case undone && other && !holdsRollback(app):
		return nil, refused("Cannot sync to %s: auto-sync is on; pause it first", strings.Join(want.AllRevisions(), ","))
	}
	rules, err := c.maySync(app)
	if err != nil {
		return nil, err
	}
	if !local {
		if want, err = c.pin(ctx, rules, want); err != nil {
			return nil, coded(api.FailedPrecondition, "", err)
		}
	}
	operation := &argo.Operation{Info: q.Infos, Sync: &argo.SyncOperation{
		Source: want.Source, Sources: want.Sources, Revision: want.Revision, Revisions: want.Revisions,
		Prune: q.Prune, DryRun: q.DryRun, Resources: q.Resources, Manifests: q.Manifests, SyncStrategy: q.Strategy,
		SyncOptions: syncOptions(app, q),
	}}
	if rollout.Options(operation.Sync.SyncOptions).On("Replace") && !c.replaceAllowed() {
		return nil, refused("sync with replace was disabled on the API Server level via the server configuration")
	}
	if policy := cmp.Or(app.Spec.SyncPolicy, &argo.SyncPolicy{}); q.RetryStrategy != nil || policy.Retry != nil {
		operation.Retry = *cmp.Or(q.RetryStrategy, policy.Retry)
	}
	what := "sync to " + strings.Join(want.AllRevisions(), ",")
	if local {
		what = "sync locally"
	}
	if len(q.Resources) > 0 {
		what = "partial " + what
	}
	return c.start(ctx, app, operation, what)
}

func (s *Service) replaceAllowed() bool {
	return s.store.Installation().Param("server.sync.replace.allowed") != "false"
}

func syncOptions(app *argo.Application, q api.SyncApp) []string {
	if q.SyncOptions != nil {
		return q.SyncOptions.Items
	}
	return app.Spec.Options()
}

// maySync returns the rules of an Application's project, unless they block a manual sync now.
func (s *Service) maySync(app *argo.Application) (*project.Rules, error) {
	rules, err := s.rules(app)
	if err != nil {
		return nil, err
	}
	to, err := s.loader.Settings().Clusters.Find(app.Spec.Destination, rules.Name)
	if err != nil {
		return nil, coded(api.FailedPrecondition, "cannot sync: ", err)
	}
	_, err = rules.Window(app, to, time.Now(), true, time.Time{})
	return rules, coded(api.PermissionDenied, "cannot sync: blocked by sync window: ", err)
}

// pin returns want with the commits and versions that its revisions stand for now.
func (s *Service) pin(ctx context.Context, rules *project.Rules, want argo.Deployed) (argo.Deployed, error) {
	sources, revisions, now := want.AllSources(), make([]string, len(want.AllSources())), time.Now()
	copy(revisions, want.AllRevisions())
	for i, one := range sources {
		snapshot, err := s.snapshot(ctx, rules, one, revisions[i], now)
		if err != nil {
			return want, err
		}
		revisions[i] = snapshot.Revision
	}
	return argo.NewDeployed(sources, revisions, len(want.Sources) > 0), nil
}

// refOf returns a source at a revision, or at its own, if the project may read it.
func refOf(rules *project.Rules, one argo.Source, revision string) (source.Ref, error) {
	ref := source.RefOf(one, rules.Name)
	ref.Revision = cmp.Or(revision, ref.Revision)
	return ref, coded(api.PermissionDenied, "", rules.PermitsSource(one.RepoURL))
}

func (s *Service) snapshot(
	ctx context.Context, rules *project.Rules, one argo.Source, revision string, notBefore time.Time,
) (source.Snapshot, error) {
	ref, err := refOf(rules, one, revision)
	if err != nil {
		return source.Snapshot{}, err
	}
	return s.loader.Sources.Resolve(ctx, ref, notBefore)
}

func (c *Caller) start(
	ctx context.Context, app *argo.Application, operation *argo.Operation, what string,
) (*argo.Application, error) {
	operation.InitiatedBy.Username = c.Name()
	return c.changeAudited(ctx, app, operationStarted, "initiated "+what, func(app *argo.Application) error {
		if !app.Meta.DeletionTimestamp.IsZero() {
			return refused("application is deleting")
		} else if app.Operation != nil {
			return refused("another operation is already in progress")
		}
		app.Operation = operation
		return nil
	})
}

// Rollback syncs to an entry of the history, without hooks.
func (c *Caller) Rollback(ctx context.Context, q api.Rollback) (*argo.Application, error) {
	app, err := c.app(ctx, q.AppRef, "sync")
	if err != nil {
		return nil, err
	}
	if UndoesRollback(app) {
		return nil, refused("rollback cannot be initiated when auto-sync is enabled; pause it first")
	}
	to, err := deployment(app, q.ID)
	if err != nil {
		return nil, err
	}
	if _, err := c.maySync(app); err != nil {
		return nil, err
	}
	return c.start(ctx, app, &argo.Operation{Sync: &argo.SyncOperation{
		Source: to.Source, Sources: to.Sources, Revision: to.Revision, Revisions: to.Revisions,
		Prune: q.Prune, DryRun: q.DryRun, SyncOptions: app.Spec.Options(),
		SyncStrategy: &argo.SyncStrategy{Apply: &argo.Force{}},
	}}, fmt.Sprintf("rollback to %d", q.ID))
}

// deployment returns what an entry of the history deployed.
func deployment(app *argo.Application, id int64) (argo.Deployed, error) {
	at := slices.IndexFunc(app.Status.History, func(entry argo.HistoryEntry) bool { return entry.ID == id })
	if at < 0 || len(app.Status.History[at].AllSources()) == 0 {
		return argo.Deployed{}, invalid("application %s does not have deployment with id %d", app.Meta.Name, id)
	}
	entry := &app.Status.History[at]
	return argo.NewDeployed(entry.AllSources(), entry.AllRevisions(), len(entry.Sources) > 0), nil
}

// SyncWindows returns the windows that select an Application, and whether they let it be synced by hand now.
func (c *Caller) SyncWindows(ctx context.Context, ref api.AppRef) (*api.AppWindows, error) {
	app, err := c.app(ctx, ref, "get")
	if err != nil {
		return nil, err
	}
	rules, err := c.rules(app)
	if err != nil {
		return nil, err
	}
	to, _ := c.loader.Settings().Clusters.Find(app.Spec.Destination, rules.Name) // windows select without it too
	windows, err := rules.Windows(app, to)
	if err != nil {
		return nil, coded(api.FailedPrecondition, "invalid sync windows: ", err)
	}
	_, blocked := rules.Window(app, to, time.Now(), true, time.Time{})
	answer := &api.AppWindows{CanSync: blocked == nil}
	for _, window := range windows {
		answer.Assigned = append(answer.Assigned, window.SyncWindow)
		if active, _ := window.Active(time.Now()); active {
			answer.Active = append(answer.Active, window.SyncWindow)
		}
	}
	return answer, nil
}
