package argocd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/remote"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// reconnectLimit is how many attempts in a row may fail, which takes about two minutes, before a wait gives up.
const reconnectLimit = 16

// watch calls take with an object now and after each change, or with nil when there is none, until take is content.
// It outlasts a restart of the server. object returns an event's object, or nil for a deletion.
func watch[E, T any](c *call, kind string, query any, object func(*E) *T, take func(*T) (bool, error)) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	content := false
	attempt := func() (heard bool, err error) {
		stream, err := remote.Open[E](c.ctx, client, "stream/"+kind, query)
		if err != nil {
			return false, err
		}
		defer stream.Close()
		// A stream says nothing of an object that was gone before it began.
		present, err := items[*T](c, kind, query)
		if err == nil && len(present) == 0 {
			content, err = take(nil)
		}
		for err == nil && !content {
			var event *E
			if event, err = stream.Next(); err == nil {
				heard = true
				content, err = take(object(event))
			}
		}
		return heard, err
	}
	for failures := 0; ; failures++ {
		heard, err := attempt()
		if failures = either(heard, 0, failures); content || failures == reconnectLimit ||
			!errors.Is(err, io.EOF) && !remote.Is(err, api.Unavailable) {
			return err
		}
		if err := remote.Pause(c.ctx, failures); err != nil {
			return err
		}
	}
}

// follow is watch for an Application. It skips what a replica that lags behind the version since may send.
func (c *call) follow(ref api.AppRef, since string, take func(*argo.Application) (bool, error)) error {
	object := func(e *api.AppEvent) *argo.Application { return either(e.Type == api.Deleted, nil, e.Application) }
	return watch(c, "applications", ref, object, func(app *argo.Application) (bool, error) {
		if app != nil && since != "" && kube.Newer(since, app.Meta.ResourceVersion) {
			return false, nil
		}
		return take(app)
	})
}

// A goal is what a wait is for.
type goal struct {
	sync, operation bool
	health          []string // any of these
}

func (g goal) reachedBy(sync, health string) bool {
	return (!g.sync || sync == string(argo.Synced)) && (g.health == nil || slices.Contains(g.health, health))
}

func waitForApps(c *call) error {
	g := goal{sync: c.on("sync"), operation: c.on("operation")}
	for name, health := range map[string]string{"health": "Healthy", "suspended": "Suspended", "degraded": "Degraded"} {
		if c.on(name) {
			g.health = append(g.health, health)
		}
	}
	if !g.sync && !g.operation && g.health == nil {
		g = goal{sync: true, operation: true, health: []string{"Healthy"}}
	}
	chosen, err := parseChoice(c.list("resource"))
	if err != nil {
		return err
	}
	names, err := c.chosen(api.AppQuery{})
	if err == nil && len(names) == 0 {
		c.note("no Application matches the selector")
	}
	for i := 0; i < len(names) && err == nil; i++ {
		if c.on("delete") {
			err = c.waitUntilGone(names[i])
		} else {
			err = (&waiter{call: c, goal: g, chosen: chosen}).wait(c.ref(names[i]))
		}
	}
	return err
}

func (c *call) waitUntilGone(name string) error {
	seen := false
	late, err := c.within(func() error {
		return c.follow(c.ref(name), "", func(app *argo.Application) (bool, error) {
			seen = seen || app != nil
			return app == nil, nil
		})
	})
	if late {
		return fmt.Errorf("timed out (%ds) waiting for app %q to be deleted", c.number("timeout"), name)
	} else if err == nil && !seen {
		c.note("the Application was gone before the wait began, or you may not see it")
	}
	return c.done(err, "Application '%s' deleted", name)
}

// A waiter waits for one Application, and prints its progress.
type waiter struct {
	*call
	goal    goal
	chosen  choice
	started *argo.Application // as it was when this command gave it an operation

	app     *argo.Application
	outcome *argo.OperationState // of that operation
	stale   bool                 // an operation has run, so the comparison may be from before its end
	printed map[manifest.Key]state
}

func (w *waiter) wait(ref api.AppRef) error {
	if w.started != nil {
		w.app, w.stale = w.started, !w.on("dry-run")
	}
	w.printed = map[manifest.Key]state{}
	late, err := w.within(func() (err error) {
		if w.app == nil {
			// Plumb reacts to a change within moments, but a pipeline's next command may be quicker still.
			if w.app, err = w.refreshed(ref, ""); err == nil && !compared(w.app) {
				w.app, err = w.refreshed(ref, "normal")
			}
			if err != nil {
				w.app = nil
				return err
			}
		}
		if err = w.follow(refOf(w.app), w.app.Meta.ResourceVersion, w.take); err == nil && w.stale {
			var app *argo.Application
			if app, err = w.refreshed(ref, "normal"); err == nil {
				w.app = app
			}
		}
		return err
	})
	if late {
		err = fmt.Errorf("timed out (%ds) waiting for app %q match desired state; see plumb app why %[2]s",
			w.number("timeout"), ref.Name)
	}
	if w.app == nil || w.ctx.Err() != nil {
		return err
	} else if w.forMachines() {
		return cmp.Or(err, w.show(w.app, nil))
	}
	w.say("")
	w.printSummary(w.app)
	if w.goal.operation {
		w.printOperation(cmp.Or(w.outcome, w.app.Status.OperationState))
	}
	return cmp.Or(err, w.printResources(w.app))
}

// compared reports whether the status is about the sources that the spec has now.
func compared(app *argo.Application) bool {
	to := app.Status.Sync.ComparedTo
	return to != nil && argo.Equal(new(to.Wanted()).AllSources(), app.Spec.AllSources())
}

func (w *waiter) take(app *argo.Application) (bool, error) {
	if app == nil {
		return false, errors.New("the Application has been deleted")
	}
	w.app = app
	last, all := app.Status.OperationState, states(app)
	all = slices.DeleteFunc(all, func(s state) bool { return !w.chosen.has(s.Key) })
	degraded := w.progress(all)
	if w.started != nil {
		// The next operation may be waiting already, so the end of this one shows as a new result.
		same := argo.Equal(last, w.started.Status.OperationState)
		if app.Operation == nil && same && (last == nil || !argo.Equal(&last.Operation, w.started.Operation)) {
			return false, errors.New("the operation was withdrawn before it began")
		}
		ended := last != nil && last.Phase.Done() && (app.Operation == nil || !same)
		if ended {
			w.outcome = last
		}
		return ended, nil
	}
	running := app.Operation != nil || last != nil && (last.FinishedAt.IsZero() ||
		!made(&last.Operation.Sync).DryRun && app.Status.ReconciledAt.Before(last.FinishedAt))
	reached := w.goal.reachedBy(string(app.Status.Sync.Status), app.Status.Health.Status)
	if w.chosen != nil {
		if len(all) == 0 {
			return false, errors.New("none of the Application's objects matches --resource")
		}
		// An object that has no health, such as a ConfigMap, is as healthy as it can be.
		reached = !slices.ContainsFunc(all, func(s state) bool {
			return s.hook == "" && !w.goal.reachedBy(s.sync, cmp.Or(s.health, "Healthy"))
		})
	}
	if reached && (!running || !w.goal.operation) {
		return true, nil
	}
	return false, degraded
}

// progress prints the objects whose state has changed. It returns an error if one has turned Degraded while the
// goal is health.
func (w *waiter) progress(all []state) (degraded error) {
	var rows []row
	header := either(len(w.printed) == 0, "TIMESTAMP,GROUP,KIND,NAMESPACE,NAME,STATUS,HEALTH,HOOK,MESSAGE", "")
	for _, s := range all {
		old, known := w.printed[s.Key]
		if known && s.health == "Degraded" && old.health != "Degraded" && old.health != "Unknown" &&
			slices.Contains(w.goal.health, "Healthy") {
			degraded = fmt.Errorf("application '%s' health state has transitioned from %s to Degraded: %s/%s",
				w.app.Meta.Name, old.health, s.Kind, s.Name)
		}
		if w.printed[s.Key] = s; s != old {
			rows = append(rows, append(row{time.Now().Format("2006-01-02T15:04:05-07:00")}, s.row()...))
		}
	}
	if len(rows) > 0 && !w.forMachines() {
		w.table(header, rows)
	}
	return degraded
}

// A state is what the status and the last operation say of an object or a hook.
type state struct {
	manifest.Key
	sync, health, hook, message string
}

func (s state) row() row {
	return row{s.Group, s.Kind, s.Namespace, s.Name, s.sync, s.health, s.hook, s.message}
}

// states lists the objects of the last operation in its order, and then the others.
func states(app *argo.Application) (all []state) {
	index := map[manifest.Key]int{}
	if last := app.Status.OperationState; last != nil && last.SyncResult != nil {
		for _, r := range last.SyncResult.Resources {
			s := state{r.Key(), string(r.HookPhase), r.Status, r.HookType, r.Message}
			if i, again := index[s.Key]; again {
				all[i] = s
			} else {
				index[s.Key], all = len(all), append(all, s)
			}
		}
	}
	for _, r := range app.Status.Resources {
		i, known := index[r.Key()]
		if !known {
			i, all = len(all), append(all, state{Key: r.Key()})
		}
		if all[i].hook == "" {
			all[i].sync, all[i].health = string(r.Status), made(&r.Health).Status
		}
	}
	return all
}
