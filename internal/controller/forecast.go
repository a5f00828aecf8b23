package controller

import (
	"cmp"
	"context"
	"fmt"

	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// A Forecast is what a controller that started now would find of an Application, and do. It holds no value of an object.
type Forecast struct {
	Status argo.Status
	// Objects are those of the status, each with its health.
	Objects []argo.ResourceStatus
	// Due is what it would begin with nobody asking, such as "automated sync", or "".
	Due string
	// Steps are those of the sync that is due, or else of a full one with pruning.
	Steps []Step
	// Refused is why that sync would fail before its first write, or "".
	Refused string
}

// A Step is what a sync would do to one object.
type Step struct {
	Action string // create, update, recreate, prune, keep, confirm or hook
	Key    manifest.Key
	Detail string
}

// Foresee looks at an Application as a pass does, and stops short of acting. It sends only reads and dry runs.
// It returns nil for an Application that is not to be reconciled.
func Foresee(ctx context.Context, loader *appstate.Loader, app *argo.Application) *Forecast {
	if skipped(app) {
		return nil
	}
	c := newController(ctx, loader, nil)
	c.stopped, c.shadow = true, true
	t := &tracker{c: c, name: store.NameOf(&app.Meta), memory: memory{session: loader.Open(func(bool) {})}}
	defer t.forget()
	p := newPass(t, app, work{reload: true})
	inputs, _ := p.resolve(ctx)
	p.look(ctx, inputs)
	due, operation := p.due()
	f := &Forecast{Status: p.status, Due: due}
	f.Status.Conditions = p.allConditions()
	if p.comparison != nil {
		f.Objects = p.scope.Resources(p.comparison, true)
	}
	if p.desired != nil && !p.deleting() {
		var err error
		if f.Steps, err = p.rehearse(ctx, operation); err != nil {
			f.Refused = p.scrub(manifest.Summary(messageLimit, err))
		}
	}
	return f
}

// due names what the pass would go on to do, with the operation if it is one.
func (p *pass) due() (string, *argo.OperationState) {
	switch state := p.status.OperationState; {
	case p.deleting():
		return "deletion", nil
	case p.app.Operation != nil && state != nil && !state.Phase.Done():
		return "the rest of a running sync", state
	case p.app.Operation != nil:
		return "requested sync", &argo.OperationState{Operation: *p.app.Operation}
	}
	switch operation := p.automate(); {
	case operation == nil:
		return "", nil
	case operation.Sync.AutoHealAttemptsCount > 0:
		return "self-heal", &argo.OperationState{Operation: *operation}
	default:
		return "automated sync", &argo.OperationState{Operation: *operation}
	}
}

// rehearse returns the steps of an operation, and what would make it fail before it begins.
func (p *pass) rehearse(ctx context.Context, state *argo.OperationState) (steps []Step, err error) {
	if state == nil || state.Operation.Sync == nil {
		state = &argo.OperationState{Operation: argo.Operation{
			Sync: &argo.SyncOperation{Prune: true, SyncOptions: p.app.Spec.Options()},
		}}
	}
	desired, err := p.operationTarget(ctx, state)
	if err != nil {
		return nil, err
	}
	request, err := p.request(ctx, state, desired, false)
	if err == nil {
		err = p.scope.Runner(false).Check(ctx, request)
	}
	comparison := p.comparison
	if desired != p.desired {
		comparison = p.scope.Compare(ctx, desired)
	}
	if request.Namespace != nil && (p.scope.NamespaceMetadata() == nil || p.scope.NamespaceMetadataChanged()) {
		steps = append(steps, Step{"create", request.Namespace.Key, "or set its metadata, if it is there"})
	}
	written := map[*rollout.Item]bool{}
	for _, item := range request.Items {
		if written[item] = true; item.RunsAt(rollout.PreSync) || item.RunsAt(rollout.Sync) || item.RunsAt(rollout.PostSync) {
			steps = append(steps, Step{"hook", item.Key, fmt.Sprint(item.Stages)})
		}
	}
	for _, o := range comparison.Objects {
		switch {
		case !written[o.Item] || o.Status != argo.OutOfSync:
		case o.Live == nil:
			steps = append(steps, Step{Action: "create", Key: o.Key})
		case len(o.Immutable) > 0 && o.Blocked == nil:
			steps = append(steps, Step{"recreate", o.Key, p.scrub(appstate.Blame(o.Changes))})
		default:
			steps = append(steps, Step{"update", o.Key, p.scrub(appstate.Blame(o.Changes))})
		}
	}
	for _, stale := range request.Stale {
		steps = append(steps, pruneStep(stale, request))
	}
	return steps, err
}

func pruneStep(stale rollout.Present, request rollout.Request) Step {
	key := stale.Object.Key()
	if why := stale.Spared("Prune", request.Options); why != "" || !request.Prune {
		return Step{"keep", key, cmp.Or(why, "the sync does not prune")}
	} else if why := stale.Confirmation("Prune", request.Options); why != "" {
		return Step{"confirm", key, "it is pruned once confirmed, since " + why}
	}
	return Step{Action: "prune", Key: key}
}

// lookOn ends a shadow's pass: its status goes over the stored one, in this process alone.
func (p *pass) lookOn() {
	if due, _ := p.due(); due != "" {
		p.conditions.Addf(argo.ShadowWarning, "Plumb would begin at once: %s", due)
	}
	if was := p.app.Status; was.Sync.Status != p.status.Sync.Status || was.Health.Status != p.status.Health.Status {
		p.conditions.Addf(argo.ShadowWarning, "the stored status is %s and %s", cmp.Or(was.Sync.Status, "none"),
			cmp.Or(was.Health.Status, "none"))
	}
	p.status.Conditions = p.allConditions()
	p.show(p.status)
}

func (p *pass) show(status argo.Status) {
	status.ReconciledAt = argo.Now()
	if p.stored = p.app; digest(status) == p.wanted {
		return
	}
	p.wanted = digest(status)
	p.c.store.Apps.Amend(p.name, p.app.Meta.UID, func(app *argo.Application) {
		stored := app.Status
		app.Status = status
		app.Status.OperationState, app.Status.History = stored.OperationState, stored.History
	})
}
