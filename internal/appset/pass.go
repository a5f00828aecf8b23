package appset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plumbcd/plumb/internal/appset/generate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/glob"
	"github.com/plumbcd/plumb/internal/project"
	"github.com/plumbcd/plumb/internal/store"
)

const parallelWrites = 16

// errOutdated means that the set has changed since the pass began. Its change brings another pass.
var errOutdated = errors.New("the set has changed")

var errBadName = errors.New("nothing is deleted until each name is 1 to 253 of a-z, 0-9, dash and dot")

// A pass is one reconciliation of one set.
type pass struct {
	*Controller
	*memory

	settings *settings
	set      *argo.ApplicationSet
	// problems is what the pass could not do.
	problems []problem
	// forecast, if set, takes the writes in place of the cluster.
	forecast *Forecast
}

// A problem is shown in the set's conditions. App is the Application that it holds back, if any.
type problem struct {
	app, reason string
	err         error
	// transient says that trying again may help, where otherwise an event will come.
	transient bool
}

// A write brings one Application to what the set wants.
type write struct {
	app, reason string
	fields      []string // that an update changes
	send        func(context.Context) error
}

// runAlone keeps a fault in the handling of one set from ending the process.
func (p *pass) runAlone(ctx context.Context) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("internal error: %v\n%s", fault, debug.Stack())
		}
	}()
	return p.run(ctx)
}

func (p *pass) run(ctx context.Context) error {
	if p.Shadow {
		p.lookOn(ctx)
		return nil
	}
	if !p.set.Meta.DeletionTimestamp.IsZero() {
		return p.finalize(ctx)
	}
	if p.deletesInReverse() && !slices.Contains(p.set.Meta.Finalizers, argo.ResourcesFinalizer) {
		// The change brings the next pass.
		return p.patchMeta(ctx, "finalizers", append(slices.Clip(p.set.Meta.Finalizers), argo.ResourcesFinalizer))
	}
	g := p.generation(ctx)
	rollout := p.lastRollout()
	if g.err == nil {
		if err := p.converge(ctx, g.Apps); errors.Is(err, errOutdated) {
			return nil
		} else if err != nil {
			return err
		}
		rollout = p.roll(ctx, g.Apps)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var errs []error
	if _, asked := p.set.Meta.Annotations[refreshAnnotation]; asked {
		errs = append(errs, p.patchMeta(ctx, "annotations", map[string]any{refreshAnnotation: nil}))
	}
	if i := slices.IndexFunc(p.problems, func(pr problem) bool { return pr.transient }); i >= 0 {
		errs = append(errs, p.problems[i].err)
	}
	return errors.Join(append(errs, p.writeStatus(ctx, p.status(g.err, rollout)))...)
}

// A policy is what a set may do besides creating Applications.
type policy struct{ update, delete bool }

func (p *pass) policy() (policy, error) {
	name := p.setting("policy")
	override, err := strconv.ParseBool(p.setting("enable.policy.override"))
	if override || err != nil && name == "" {
		name = cmp.Or(p.set.Spec.SyncPolicy.ApplicationsSync, name)
	}
	allowed, known := map[string]policy{
		"sync": {true, true}, "create-only": {}, "create-update": {update: true}, "create-delete": {delete: true},
	}[cmp.Or(name, "sync")]
	if !known {
		return allowed, fmt.Errorf("the policy %q is none of sync, create-only, create-update and create-delete", name)
	}
	return allowed, nil
}

func (p *pass) setting(key string) string { return generate.Setting(p.settings.Installation, key) }

func (p *pass) invalid(app string, err error) {
	if app != "" {
		err = fmt.Errorf("the Application %s: %w", app, err)
	}
	p.problems = append(p.problems, problem{app: app, reason: "ApplicationValidationError", err: err})
}

// converge makes the live Applications equal to the generated ones.
func (p *pass) converge(ctx context.Context, generated []*argo.Application) error {
	allowed, err := p.policy()
	ignored, ignoreErr := compileIgnored(p.set.Spec.IgnoreApplicationDifferences)
	if err := errors.Join(err, ignoreErr, p.checkStrategy(), p.checkNamespace()); err != nil {
		p.invalid("", err)
		return nil
	}
	count := make(map[string]int, len(generated))
	for _, app := range generated {
		count[app.Meta.Name]++
	}
	var creations, writes []write
	for _, want := range generated {
		name := want.Meta.Name
		live := p.store.Apps.Get(want.Meta.Namespace, name)
		switch err := p.check(want, count[name]); {
		case err != nil:
			p.invalid(name, err)
		case live == nil:
			creations = append(creations, p.creation(want))
		case deleting(live):
			// Only the end of the set's own Applications brings a pass.
			if parent, _ := parentOf(live); parent != store.NameOf(&p.set.Meta) {
				err := fmt.Errorf("the Application %s waits until another of that name has been deleted", name)
				p.problems = append(p.problems, problem{name, "CreateApplicationError", err, true})
			}
		case p.settled[name] == nil || !sameApp(p.settled[name], live):
			writes = append(writes, p.update(ctx, want, live, allowed, ignored)...)
		}
	}
	if !allowed.delete {
		return p.send(ctx, append(writes, creations...))
	}
	living := slices.DeleteFunc(p.appsOf(store.NameOf(&p.set.Meta)), deleting)
	doomed := slices.DeleteFunc(slices.Clone(living), func(app *argo.Application) bool {
		return count[app.Meta.Name] > 0
	})
	if err := guardDeletion(p.set.Meta.Annotations, doomed, len(living)); err != nil {
		// Creations wait too: they would make the same deletion a smaller share.
		p.problems = append(p.problems, problem{reason: argo.DeletionNeedsConfirmation, err: err})
		return p.send(ctx, writes)
	}
	// An Application that looks unwanted may be one whose successor could not be made.
	unmade := func(pr problem) bool { return pr.transient || errors.Is(pr.err, errBadName) }
	if err := p.send(ctx, append(writes, creations...)); err != nil || slices.ContainsFunc(p.problems, unmade) {
		return err
	}
	return p.send(ctx, p.deletions(doomed))
}

func deleting(app *argo.Application) bool { return !app.Meta.DeletionTimestamp.IsZero() }

func (p *pass) checkNamespace() error {
	namespace := p.set.Meta.Namespace
	if namespace == p.settings.Namespace ||
		glob.AnyName(argo.SplitList(p.settings.Param("application.namespaces")), namespace) {
		return nil
	}
	return fmt.Errorf("application.namespaces in argocd-cmd-params-cm does not list the namespace %s", namespace)
}

func (p *pass) check(app *argo.Application, copies int) error {
	if faults := validation.IsDNS1123Subdomain(app.Meta.Name); len(faults) > 0 {
		return errBadName
	}
	if copies > 1 {
		return fmt.Errorf("the set generates this duplicate name %d times", copies)
	}
	if p.store.Project(app.Spec.Project) == nil {
		return fmt.Errorf("project %s %w", app.Spec.Project, project.ErrNotFound)
	}
	_, err := p.settings.clusters.Find(app.Spec.Destination, app.Spec.Project)
	return err
}

// send makes the writes, and notes those that fail. It first asks the server whether the set is still what they were
// planned from: a watch can lag, and generators can take minutes.
func (p *pass) send(ctx context.Context, writes []write) error {
	if len(writes) == 0 {
		return nil
	}
	if generate.Restricted(p.setting("dryrun"), false) {
		err := fmt.Errorf("applicationsetcontroller.dryrun holds back changes to %d Applications", len(writes))
		p.problems = append(p.problems, problem{reason: "DryRun", err: err})
		return nil
	}
	if p.forecast != nil {
		p.forecast.add(writes)
		return nil
	}
	if err := p.confirmCurrent(ctx); err != nil {
		return err
	}
	var group errgroup.Group
	var mu sync.Mutex
	group.SetLimit(parallelWrites)
	for _, w := range writes {
		group.Go(func() error {
			if err := w.send(ctx); err != nil {
				mu.Lock()
				defer mu.Unlock()
				p.problems = append(p.problems,
					problem{w.app, w.reason, fmt.Errorf("the Application %s: %w", w.app, err), true})
			}
			return nil
		})
	}
	return group.Wait()
}
