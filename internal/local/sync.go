package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

const (
	// stopLimit is how long an interrupted sync may take to stop its hooks.
	stopLimit = 15 * time.Second
	// healthInterval is how often a wait looks at objects that it does not watch.
	healthInterval = 500 * time.Millisecond
)

func (part *part) acts() bool {
	return slices.ContainsFunc(part.report.Changes, func(c show.Change) bool { return c.Action != show.Keep })
}

// Acts reports whether the plan changes anything.
func (p *Plan) Acts() bool { return slices.ContainsFunc(p.parts, (*part).acts) }

// Run syncs the Apps one after another, and stops at the first that fails. If ctx ends, running hooks are stopped.
func (p *Plan) Run(ctx context.Context, out *show.Printer) error {
	for _, part := range p.parts {
		progress := &progress{out: out, app: part.App, shown: map[shown]bool{}}
		if part.acts() {
			if part.Title != "" {
				out.Printf(show.Bold, "=== %s ===\n", show.Line(part.Title))
			}
			if err := p.sync(ctx, part, progress); err != nil {
				return err
			}
		}
		if p.Wait {
			if err := p.await(ctx, part, progress); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Plan) sync(ctx context.Context, part *part, progress *progress) error {
	client := p.w.Cluster.client
	request := rollout.Request{
		Stale: part.stale, Options: part.options, Revision: part.inputRevision(),
		Prune: p.Prune, Force: p.Force, SkipHooks: p.SkipHooks, Confirmed: p.Confirmed,
	}
	var err error
	if slices.ContainsFunc(part.items, func(item *rollout.Item) bool { return item.Unserved != nil }) {
		err = p.load(ctx, part) // an earlier App may have brought the CRD
	}
	if request.Items = part.items; err == nil && part.options.On("CreateNamespace") {
		request.Namespace, err = appstate.NamespaceOf(ctx, client, part.Application, part.items)
	}
	if err != nil {
		return err
	}
	runner := rollout.Runner{
		Client: client, Applier: p.applier, Live: rollout.Direct(client), Health: p.w.settings.Custom.Health,
		Tune:     func(item *rollout.Item, options *apply.Options) { p.tune(part, item, options) },
		Save:     func(_ context.Context, state rollout.State) error { progress.results(state); return nil },
		Progress: progress.state,
	}
	state, err := runner.Run(ctx, request)
	if err != nil {
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopLimit)
		defer cancel()
		state = runner.Terminate(stopping, state, "the sync was stopped; what it has applied stays")
		progress.results(state)
		return fmt.Errorf("%w: %s", cmp.Or(context.Cause(ctx), err), part.say(state.Message))
	}
	if state.Phase != rollout.Succeeded {
		return errors.New(part.say("the sync failed: " + state.Message))
	}
	return nil
}

func (a *App) inputRevision() string {
	if len(a.inputs) == 0 {
		return "local"
	}
	return a.inputs[0].Snapshot.Revision
}

// await returns once each of a part's objects is healthy, or one is degraded.
func (p *Plan) await(ctx context.Context, part *part, progress *progress) error {
	live := rollout.Direct(p.w.Cluster.client)
	for _, item := range part.items {
		for !item.Hook {
			o, err := live.Get(ctx, item.Resource, item.Key)
			result := health.Result{Status: health.Missing}
			if o != nil {
				result, err = p.w.settings.Custom.Health.Assess(o)
			}
			condition := strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", item.Key, result.Status, result.Message), ": ")
			if err != nil {
				return fmt.Errorf("waiting for %s: %w", item.Key, cmp.Or(context.Cause(ctx), err))
			} else if result.Status == health.Degraded {
				return errors.New(part.say(condition))
			}
			if health.Worse(result.Status, health.Suspended) == health.Suspended {
				break
			}
			progress.waiting(condition)
			select {
			case <-ctx.Done(): // the next request says so
			case <-time.After(healthInterval):
			}
		}
	}
	return nil
}

// progress prints each thing that happens in a sync, once.
type progress struct {
	out   *show.Printer
	app   *App
	shown map[shown]bool
	last  string
}

type shown struct {
	key   manifest.Key
	stage rollout.Stage
	word  string
}

func (p *progress) state(state rollout.State) {
	if p.results(state); state.Phase == rollout.Running && state.Message != "" {
		p.waiting(state.Message)
	}
}

func (p *progress) waiting(message string) {
	if message != p.last {
		p.last = message
		p.out.Printf(show.Faint, "%s\n", show.Line(p.app.scrub(message)))
	}
}

func (p *progress) results(state rollout.State) {
	for _, r := range state.Results {
		word, style, detail := describe(r)
		if at := (shown{r.Key, r.Stage, word}); word != "" && !p.shown[at] {
			p.shown[at] = true
			p.out.Printf(style, "%-10s", word)
			p.out.Printf(show.Plain, " %s\n", show.Line(r.Key.String()+p.app.scrub(detail)))
		}
	}
}

func describe(r rollout.Result) (word string, style show.Style, detail string) {
	if r.Hook {
		detail = " (" + string(r.Stage) + " hook)"
	}
	switch {
	case r.Phase == rollout.Failed:
		return "failed", show.Red, detail + ": " + r.Message
	case r.Outcome == "" || r.Outcome == rollout.PruneSkipped || strings.HasSuffix(r.Message, "unchanged"):
		return "", show.Plain, ""
	case r.Outcome == rollout.Pruned:
		return "deleted", show.Red, ""
	case !r.Hook:
		return "applied", show.Green, ""
	case r.Phase == rollout.Running:
		return "started", show.Cyan, detail
	default:
		return "finished", show.Green, detail
	}
}
