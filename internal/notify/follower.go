package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/expr-lang/expr"
	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
)

const (
	// stateAnnotation maps the key of each message that must not be sent again to when it was sent.
	stateAnnotation = "notified.notifications.argoproj.io"
	// stateSize is how many keys it keeps, unless more than that would fire again.
	stateSize = 100
	// maxVersions bounds what waits to be evaluated. Past it, a new version takes the place of the one before.
	maxVersions = 64
)

// A mark is what a follower knows of a key, and the annotation does not yet say.
type mark struct {
	stage stage
	at    int64 // when it was delivered
}

type stage int

const (
	queued stage = iota
	delivered
	failed
	cleared // the condition has turned false, so it fires when it turns true
)

// A follower does the work for one Application. It has goroutines only while there is work.
type follower struct {
	*Notifier
	warned string // the last fault of its subscriptions

	mu       sync.Mutex
	latest   *argo.Application
	versions []*argo.Application // not yet evaluated
	working  bool
	again    bool // marks have changed since work last looked
	marks    map[string]*mark
	firing   map[string]bool // the keys whose conditions hold
	lanes    map[receiver][]*delivery
	claims   []func() // to give back once the marks are recorded, so that the next owner sends nothing again
}

func newFollower(n *Notifier) *follower {
	return &follower{Notifier: n, marks: map[string]*mark{}, lanes: map[receiver][]*delivery{}}
}

func (f *follower) log(app *argo.Application) *slog.Logger {
	return f.options.Log.With("app", app.Meta.Namespace+"/"+app.Meta.Name)
}

func (f *follower) take(app *argo.Application) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// A second look at all Applications can be overtaken by a change.
	if f.latest != nil && kube.Newer(f.latest.Meta.ResourceVersion, app.Meta.ResourceVersion) &&
		f.options.Store.Apps.Get(app.Meta.Namespace, app.Meta.Name) != app {
		return
	}
	f.latest = app
	f.versions = append(f.versions[:min(len(f.versions), maxVersions-1)], app)
	f.wake()
}

func (f *follower) forgetFailures() {
	f.mu.Lock()
	defer f.mu.Unlock()
	// Any mark that is left counts, since a write of the annotation can fail too.
	if len(f.marks) > 0 {
		maps.DeleteFunc(f.marks, func(_ string, m *mark) bool { return m.stage == failed })
		f.versions = append(f.versions, f.latest)
		f.wake()
	}
}

// wake is called with the lock held.
func (f *follower) wake() {
	f.again = true
	if !f.working {
		f.working = true
		f.busy.Go(f.work)
	}
}

func (f *follower) work() {
	for {
		f.mu.Lock()
		if !f.again {
			f.retireMarks()
			f.working = false
			f.mu.Unlock()
			return
		}
		versions, latest, claims := f.versions, f.latest, f.claims
		f.versions, f.claims, f.again = nil, nil, false
		f.mu.Unlock()
		for _, app := range versions {
			f.evaluate(app)
		}
		f.record(latest)
		for _, done := range claims {
			done()
		}
	}
}

// settled reports whether the status has caught up with a finished operation. Before that, the health is the old one.
func settled(app *argo.Application) bool {
	op := app.Status.OperationState
	return op == nil || !op.Phase.Done() || !op.FinishedAt.After(app.Status.ReconciledAt)
}

func (f *follower) evaluate(app *argo.Application) {
	if !settled(app) && app.Meta.DeletionTimestamp.IsZero() || !f.options.Owns(app.Meta.Namespace, app.Meta.Name) {
		return
	}
	c := f.config.Load()
	subscriptions, err := c.subscriptions(app, f.project(app))
	if fault := fmt.Sprint(err); fault != f.warned {
		if f.warned = fault; err != nil {
			f.log(app).Warn("a subscription cannot be served", "error", c.redact(err))
		}
	}
	if len(subscriptions) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(f.sending, attemptTimeout)
	defer cancel()
	vars, err := f.variables(ctx, c, app, receiver{})
	if err != nil {
		f.log(app).Error("cannot evaluate triggers", "error", c.redact(err))
		return
	}
	outcomes := map[string][]outcome{}
	for _, s := range subscriptions {
		if outcomes[s.trigger] == nil {
			outcomes[s.trigger] = f.test(c, s.trigger, app, vars)
		}
	}
	f.apply(app, subscriptions, outcomes)
}

type outcome struct {
	fires     bool
	key       string // of the state, but for the receiver
	templates []string
}

func (f *follower) test(c *config, trigger string, app *argo.Application, vars map[string]any) []outcome {
	var outcomes []outcome
	for _, condition := range c.triggers[trigger] {
		value, err := expr.Run(condition.when, vars)
		o := outcome{fires: value == true, key: condition.id, templates: condition.Send}
		if o.fires && condition.value != nil {
			if value, err = expr.Run(condition.value, vars); err == nil && value != "" {
				o.key = fmt.Sprint(value) + ":" + o.key
			}
		}
		// It is usual for a condition to read a field that is not there yet.
		if err != nil && f.options.Log.Enabled(f.sending, slog.LevelDebug) {
			f.log(app).Debug("a trigger's expression failed", "trigger", trigger, "error", c.redact(err))
		}
		f.evaluations.WithLabelValues(trigger, strconv.FormatBool(o.fires)).Inc()
		outcomes = append(outcomes, o)
	}
	return outcomes
}

func (f *follower) apply(app *argo.Application, subscriptions []subscription, outcomes map[string][]outcome) {
	state := stateOf(app)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.firing = map[string]bool{}
	for _, s := range subscriptions {
		for _, o := range outcomes[s.trigger] {
			key := o.key + ":" + s.service + ":" + s.recipient
			_, handled := state[key]
			if m := f.marks[key]; m != nil {
				handled = m.stage != cleared
			}
			if o.fires {
				f.firing[key] = true
			}
			switch {
			case o.fires && !handled:
				f.marks[key] = &mark{stage: queued}
				f.enqueue(&delivery{s, app, o.templates, f.marks[key], time.Now()})
			case !o.fires && handled:
				f.marks[key] = &mark{stage: cleared}
			}
		}
	}
}

// stateOf reads the annotation. One that is damaged counts as empty.
func stateOf(app *argo.Application) map[string]int64 {
	var state map[string]int64
	if json.Unmarshal([]byte(app.Meta.Annotations[stateAnnotation]), &state) != nil || state == nil {
		return map[string]int64{}
	}
	return state
}

// amend writes the marks into an Application's state, and reports whether that changed it.
func (f *follower) amend(state map[string]int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := maps.Clone(state)
	for key, m := range f.marks {
		if m.stage != delivered {
			delete(state, key)
		} else if _, ok := state[key]; !ok {
			state[key] = m.at
		}
	}
	if maps.Equal(before, state) {
		return false
	}
	oldestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(state[a], state[b]), cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(state), oldestFirst) {
		if len(state) > stateSize && !f.firing[key] && f.marks[key] == nil {
			delete(state, key)
		}
	}
	return true
}

func (f *follower) record(app *argo.Application) {
	if !f.amend(stateOf(app)) {
		return
	}
	f.writes <- struct{}{}
	defer func() { <-f.writes }()
	ctx, cancel := context.WithTimeout(f.recording, attemptTimeout)
	defer cancel()
	_, err := f.options.Store.UpdateApp(ctx, app, func(app *argo.Application) bool {
		state := stateOf(app)
		if !f.amend(state) {
			return false
		}
		if len(state) == 0 {
			delete(app.Meta.Annotations, stateAnnotation)
			return true
		}
		if app.Meta.Annotations == nil {
			app.Meta.Annotations = map[string]string{}
		}
		text, err := json.Marshal(state, json.Deterministic(true))
		app.Meta.Annotations[stateAnnotation] = string(text)
		return err == nil
	})
	if err != nil && !apierrors.IsNotFound(err) && !errors.Is(err, store.ErrReplaced) {
		f.log(app).Warn("cannot record the notifications that were sent", "error", err)
	}
}

// retireMarks drops the marks that the annotation agrees with. It is called with the lock held, when no older version
// waits and no write is under way.
func (f *follower) retireMarks() {
	if len(f.marks) == 0 {
		return
	}
	state := stateOf(f.latest)
	maps.DeleteFunc(f.marks, func(key string, m *mark) bool {
		_, recorded := state[key]
		return m.stage == delivered && recorded || m.stage == cleared && !recorded
	})
}
