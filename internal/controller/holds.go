package controller

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/internal/store"
)

// heldRollbackNote, in an operation's info, holds the revisions that a rollback has left.
const heldRollbackNote = argo.OwnPrefix + "rolled-back-from"

// heldBack returns why a sync must wait, or nil.
func (p *pass) heldBack(manual, underWay bool) error {
	if p.scope == nil {
		return nil
	}
	var began time.Time
	if underWay {
		began = p.status.OperationState.StartedAt
	}
	recheck, err := p.scope.Rules.Window(p.app, p.scope.To, time.Now(), manual, began)
	if err != nil {
		p.wakeBy(recheck)
		return err
	}
	if underWay {
		return nil
	}
	return p.awaitDependencies()
}

// paused returns why automated sync rests, or nil.
func (p *pass) paused() error {
	until, why := p.app.Pause(time.Now())
	p.wakeBy(until)
	return why
}

// rollbackNote marks an operation as a rollback that holds, if the Application asks for that and it names a revision.
func (p *pass) rollbackNote(operation *argo.Operation) []argo.NameValue {
	sync := operation.Sync
	if p.app.Meta.Annotations[argo.HoldRollbackAnnotation] != "true" || sync == nil {
		return nil
	}
	from := argo.NameValue{Name: heldRollbackNote, Value: strings.Join(p.status.Sync.AllRevisions(), ",")}
	// A dry run or a selective sync must not end a hold, since its state takes the place of the rollback's.
	if p.rollbackHolds() != nil && (sync.DryRun || len(sync.Resources) > 0) {
		return []argo.NameValue{from}
	}
	if to := sync.Revision + strings.Join(sync.Revisions, ","); sync.DryRun || to == "" || to == from.Value {
		return nil
	}
	return []argo.NameValue{from}
}

// rollbackHolds returns an error while the sources are still at the revisions that a held rollback has left.
func (p *pass) rollbackHolds() error {
	from := note(p.status.OperationState, heldRollbackNote)
	if p.app.Meta.Annotations[argo.HoldRollbackAnnotation] != "true" || from == "" ||
		from != strings.Join(p.status.Sync.AllRevisions(), ",") {
		return nil
	}
	return fmt.Errorf("a rollback from %s holds until the next commit", from)
}

func dependenciesOf(app *argo.Application) (names []store.Name) {
	for _, entry := range argo.SplitList(app.Meta.Annotations[argo.DependsOnAnnotation]) {
		namespace, name, qualified := strings.Cut(entry, "/")
		if !qualified {
			namespace, name = app.Meta.Namespace, entry
		}
		names = append(names, store.Name{Namespace: namespace, Name: name})
	}
	return names
}

// dependency returns another Application of the same project, or nil, and wakes this one when that changes.
func (p *pass) dependency(name store.Name) *argo.Application {
	p.dependOn(name)
	if app := p.c.store.Apps.Get(name.Namespace, name.Name); app != nil && app.Spec.ProjectName() == p.app.Spec.ProjectName() {
		return app
	}
	return nil
}

func (p *pass) awaitDependencies() error {
	if cycle := p.cycle([]string{p.name.Name}, p.app, map[store.Name]bool{}); cycle != nil {
		return errors.New("the dependencies form a cycle: " + strings.Join(cycle, " -> "))
	}
	for _, name := range dependenciesOf(p.app) {
		if lack := p.lackOf(p.dependency(name)); lack != "" {
			return fmt.Errorf("waiting for the Application %s, which %s", name.Name, lack)
		}
	}
	return nil
}

// cycle returns a chain of dependencies that leads back to the pass's Application, or nil.
func (p *pass) cycle(chain []string, app *argo.Application, seen map[store.Name]bool) []string {
	for _, name := range dependenciesOf(app) {
		longer := append(slices.Clip(chain), name.Name)
		if name == p.name {
			return longer
		}
		if next := p.dependency(name); next != nil && !seen[name] {
			seen[name] = true
			if cycle := p.cycle(longer, next, seen); cycle != nil {
				return cycle
			}
		}
	}
	return nil
}

// lackOf says why a dependency is not ready, or returns "".
func (p *pass) lackOf(other *argo.Application) string {
	switch {
	case other == nil:
		return "is not in the project " + p.app.Spec.ProjectName()
	case other.Operation != nil:
		return "is syncing"
	case other.Status.Sync.ComparedTo == nil || !argo.Equal(appstate.Wanted(other), other.Status.Sync.ComparedTo.Wanted()):
		return "has not been compared yet"
	case other.Status.Sync.Status != argo.Synced:
		return "is " + string(other.Status.Sync.Status)
	case other.Status.Health.Status != string(health.Healthy):
		return "is " + other.Status.Health.Status
	case p.isAheadOf(other):
		p.c.wake(store.NameOf(&other.Meta), work{reload: true})
		return "has not seen this commit yet"
	default:
		return ""
	}
}

// isAheadOf reports whether a dependency follows the same branch, and reports on another commit of it. One commit may
// change both, and then its health is that of the commit before.
func (p *pass) isAheadOf(other *argo.Application) bool {
	ours, theirs := p.status.Sync.AllRevisions(), other.Status.Sync.AllRevisions()
	for i, a := range p.app.Spec.AllSources() {
		for j, b := range other.Spec.AllSources() {
			if i < len(ours) && j < len(theirs) && ours[i] != theirs[j] && a.TargetRevision == b.TargetRevision &&
				a.Chart == b.Chart && a.TagPrefix == b.TagPrefix && source.NormalizeURL(a.RepoURL) == source.NormalizeURL(b.RepoURL) {
				return true
			}
		}
	}
	return false
}
