package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// DiffBase compares what the path gives in the working tree with what it gives at a revision. "REF..." stands for the
// commit at which HEAD left REF. Unless exhaustive, it renders only the Apps that a changed file can reach.
func (w *Workspace) DiffBase(ctx context.Context, revision string, exhaustive bool) (*show.Report, error) {
	for _, t := range w.targets {
		if t.path == "" || !w.repo.isGit {
			return nil, fmt.Errorf("--base needs a path in a git repository, and %s is not in one", t.typed)
		}
	}
	base, err := w.repo.commit(ctx, revision)
	if err != nil {
		return nil, err
	}
	edits, err := w.editsSince(ctx, base.Revision)
	if err != nil {
		return nil, err
	}
	if err := w.placeFiles(edits.tree); err != nil {
		return nil, err
	}
	w.Helm.IgnoreMissingValueFiles = len(w.Helm.ValueFiles) > 0 // they are there now, but may be new
	edits.exhaustive = exhaustive
	c := &comparison{Workspace: w, ctx: ctx, edits: edits, base: base.Tree}
	before, after, err := c.load()
	if err != nil {
		return nil, err
	}
	return w.compare(before, after, revision), nil
}

func (r *repository) commit(ctx context.Context, revision string) (source.Snapshot, error) {
	name := revision
	if branch, forked := strings.CutSuffix(strings.TrimSuffix(revision, "HEAD"), "..."); forked {
		fork, err := source.UserGit(ctx, r.root, "merge-base", "--end-of-options", branch, "HEAD")
		if err != nil {
			return source.Snapshot{}, fmt.Errorf("%s and HEAD have no commit in common in this clone: %w", branch, err)
		}
		name = strings.TrimSpace(fork)
	}
	snapshot, err := source.LocalCommit(r.root, name)
	if errors.Is(err, source.ErrNotFound) {
		err = fmt.Errorf("this clone has no revision %q; in CI, fetch it first", revision)
	}
	return snapshot, err
}

// A comparison loads the Apps of two revisions, and renders as few as it can.
type comparison struct {
	*Workspace
	ctx   context.Context
	edits *edits
	base  source.Tree

	now     sync.Map // id → *App, of the working tree
	pending sync.Map // the Apps of the working tree that need no render if the base has them too
}

// load leaves out the Apps that are the same in both revisions.
func (c *comparison) load() (before, after []*App, err error) {
	after, err = c.walk(c.ctx, side{c.edits.tree, c.renderNow, func(t target) error {
		if _, err := c.base.Stat(t.path); err != nil {
			return fmt.Errorf("%s is in neither revision, or git ignores it", t.typed)
		}
		return nil
	}})
	if err != nil {
		return nil, nil, err
	}
	if before, err = c.walk(c.ctx, side{c.base, c.renderBase, func(target) error { return nil }}); err != nil {
		before = []*App{{Application: &argo.Application{}, outcome: outcome{Err: err}}}
	}
	isChosen := func(apps []*App) bool { return len(apps) > 0 && apps[0].chosen }
	switch {
	case isChosen(after) && !isChosen(before):
		before = slices.DeleteFunc(before, func(app *App) bool { return app.Err == nil })
	case isChosen(before) && !isChosen(after):
		after = slices.DeleteFunc(after, func(app *App) bool { return app.Err == nil })
	case !isChosen(after):
		if err := c.checkChoice(after); err != nil {
			return nil, nil, err
		}
	}
	before, after = withoutTwins(before, after)
	each(len(after), func(i int) {
		if _, pending := c.pending.Load(after[i]); pending {
			c.render(c.ctx, c.edits.tree, after[i])
		}
	})
	each(len(before), func(i int) {
		if _, pending := c.pending.Load(before[i].twin); pending {
			c.render(c.ctx, c.base, before[i])
		}
	})
	return before, after, c.ctx.Err()
}

func (c *comparison) renderNow(app *App) {
	c.now.Store(app.id, app)
	// The path itself is always rendered, since that decides whether the folders below it count.
	if reach := c.edits.reachOf(app); reach.changed || reach.declares || app.Title == "" {
		c.render(c.ctx, c.edits.tree, app)
	} else {
		c.pending.Store(app, true)
	}
}

// renderBase gives an App the outcome of its twin where that must be the same. Random values then agree too.
func (c *comparison) renderBase(app *App) {
	found, _ := c.now.Load(app.id)
	twin, _ := found.(*App)
	if twin != nil && app.Err == nil && sameInputs(app, twin) && !c.edits.reachOf(twin).changed {
		app.twin, app.outcome = twin, twin.outcome
		app.Warnings = nil
	} else {
		c.render(c.ctx, c.base, app)
	}
}

func sameInputs(a, b *App) bool {
	return maps.Equal(a.Meta.Annotations, b.Meta.Annotations) && (a.isPath() && argo.Equal(a.Spec, b.Spec) ||
		!a.isPath() && string(a.Stored.Spec) == string(b.Stored.Spec))
}

func withoutTwins(before, after []*App) (changedBefore, changedAfter []*App) {
	present, paired := map[*App]bool{}, map[*App]bool{}
	for _, app := range after {
		present[app] = true
	}
	for _, app := range before {
		if paired[app.twin] = present[app.twin]; !paired[app.twin] {
			changedBefore = append(changedBefore, app)
		}
	}
	for _, app := range after {
		if !paired[app] {
			changedAfter = append(changedAfter, app)
		} else if app.Err != nil { // it was broken before, and no change has reached it
			app.outcome = outcome{Warnings: []string{"is unchanged, but cannot be rendered, so no Application that " +
				"it may declare is compared: " + manifest.Summary(500, app.Err)}}
			changedAfter = append(changedAfter, app)
		}
	}
	return changedBefore, changedAfter
}

func (w *Workspace) compare(before, after []*App, revision string) *show.Report {
	report := &show.Report{}
	report.Warnings, report.Errors = w.Problems(after)
	all := w.placed(slices.Concat(before, after))
	old, failed := map[string][]manifest.Manifest{}, map[string]bool{}
	for i, app := range before {
		if old[app.id] = all[i]; app.Err != nil {
			report.Warnings = append(report.Warnings, app.say(fmt.Sprintf(
				"cannot be rendered at %s, so all its objects count as new: %s", revision, manifest.Summary(500, app.Err))))
			old[app.id] = nil
		}
	}
	for i, app := range after {
		if failed[app.id] = app.Err != nil; app.Err == nil {
			report.Changes = append(report.Changes, w.changes(app, old[app.id], all[len(before)+i])...)
		}
		delete(old, app.id)
	}
	for _, app := range before {
		lost := false // it may only seem to be gone, because what declares it has failed
		for parent := app.Parent; parent != nil; parent = parent.Parent {
			lost = lost || failed[parent.id]
		}
		if !lost {
			report.Changes = append(report.Changes, w.changes(app, old[app.id], nil)...)
		}
	}
	return report
}

func (w *Workspace) changes(app *App, before, after []manifest.Manifest) []show.Change {
	pairs := map[manifest.Key][2]manifest.Manifest{}
	for i, manifests := range [][]manifest.Manifest{before, after} {
		for _, m := range manifests {
			key := m.Object.Key()
			if key.Name == "" {
				key.Name = m.Object.String("metadata", "generateName")
			}
			pair := pairs[key]
			pair[i] = m
			pairs[key] = pair
		}
	}
	keys := slices.SortedFunc(maps.Keys(pairs), manifest.Key.Compare)
	changes := make([]show.Change, len(keys))
	each(len(keys), func(i int) {
		was, is := pairs[keys[i]][0], pairs[keys[i]][1]
		switch {
		case was.Object == nil:
			changes[i] = w.change(app, show.Create, keys[i], is)
		case is.Object == nil:
			changes[i] = w.change(app, show.Delete, keys[i], was)
		case reflect.DeepEqual(was.Object, is.Object):
			return
		default:
			changes[i] = w.change(app, show.Update, keys[i], is)
		}
		changes[i].Patch = show.Unified(was.Object, is.Object)
	})
	return slices.DeleteFunc(changes, func(c show.Change) bool { return c.Action == "" })
}

func (w *Workspace) change(app *App, action show.Action, key manifest.Key, m manifest.Manifest) show.Change {
	c := show.NewChange(action, key)
	c.App = app.Title
	c.File, _ = w.locate(app, m.Origin.File)
	return c
}
