package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/plumbcd/plumb/internal/action"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/internal/service"
)

// A sheet is a form that says what it will do. It is a page of its own, which the script shows as a dialog.
type sheet struct {
	*request
	Title, Button string
	// Done is the notice of success, and Back where cancelling leads.
	Done, Back   string
	Danger, Wide bool
	// Seen stands for what the sheet shows. If that has changed by the time it is sent, it is shown again, with
	// Stale for its error.
	Seen, Stale string
	Error       string
	Data        any
}

// ask shows a sheet, or if it has been sent calls do and leads to where that says.
func (x *request) ask(template string, s sheet, do func() (target string, err error)) (*page, error) {
	s.request = x
	p := &page{template: template, Title: s.Title, view: &s}
	switch {
	case !x.posted():
	case s.Seen != x.Field("seen"):
		s.Error = cmp.Or(s.Stale, "This has changed since it was shown. Nothing was done: look at it again.")
		p.status = http.StatusConflict
	default:
		target, err := do()
		if err == nil {
			return x.redirect(target), nil
		}
		s.Error, p.status = explain(err), service.Explain(err).Code.HTTPStatus()
	}
	return p, nil
}

var errBlindPrune = invalid("Without a preview, Plumb cannot say what it would prune. Nothing was done.")

// A plan is a preview, sorted for reading.
type plan struct {
	*subject
	*api.Preview
	// Removals are all listed, since the user is asked about them.
	Removals     []api.PreviewStep
	Writes, Kept capped[api.PreviewStep]
	// Pauses is set if automated sync will be paused first.
	Pauses bool
}

// planOf takes an error for one more fault: what cannot be previewed may still be tried, and deleted.
func (s *subject) planOf(preview *api.Preview, err error) *plan {
	if err != nil {
		preview = &api.Preview{Faults: []api.Fault{{Message: explain(err)}}}
	}
	steps := func(actions ...string) []api.PreviewStep {
		return slices.DeleteFunc(slices.Clone(preview.Steps), func(step api.PreviewStep) bool {
			return !slices.Contains(actions, step.Action)
		})
	}
	return &plan{
		subject: s, Preview: preview, Removals: steps(api.Prune, api.Delete),
		Writes: first(steps(api.Create, api.Update, api.RunHook), maxDiffs), Kept: first(steps(api.Keep), maxDiffs),
	}
}

// sheet asks for consent to the plan's revisions and removals.
func (p *plan) sheet(verb, done string) sheet {
	s := sheet{Title: verb + " " + p.App.Meta.Name, Button: verb, Done: done, Back: p.Home.Path, Wide: true, Data: p}
	consent := []any{p.Revisions, p.Pauses}
	for _, step := range p.Removals {
		consent = append(consent, step.Key())
	}
	if s.Seen, s.Danger = digest(consent...), len(p.Removals) > 0; s.Danger {
		s.Button += " and remove " + phrase.Count(len(p.Removals), "object")
	}
	return s
}

func syncApp(s *subject) (*page, error) {
	q := api.SyncApp{AppRef: s.ref, Prune: s.On("prune"), DryRun: s.On("dryRun")}
	q.At.Revision = s.Field("revision")
	if force := (&argo.Force{Force: s.On("force")}); s.On("skipHooks") {
		q.Strategy = &argo.SyncStrategy{Apply: force}
	} else if force.Force {
		q.Strategy = &argo.SyncStrategy{Hook: force}
	}
	if o := parseNode(s.Field("node")); o.Name != "" {
		q.Resources = []argo.ResourceRef{{Group: o.Group, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}}
	}
	p := s.planOf(s.Caller.PreviewSync(s.ctx, q))
	form := p.sheet("Sync", "The sync has begun")
	if q.DryRun {
		form.Button, form.Danger = "Start a dry run", false
	}
	return s.ask("sync", form, func() (string, error) {
		if q.Prune && p.Revisions == nil {
			return "", errBlindPrune
		}
		_, err := s.Caller.Sync(s.ctx, q)
		return s.Home.With("tab", "sync"), err
	})
}

func rollBack(s *subject) (*page, error) {
	id, err := strconv.ParseInt(s.Field("id"), 10, 64)
	if err != nil {
		return nil, invalid("id must be the number of an entry in the history")
	}
	q := api.Rollback{AppRef: s.ref, ID: id, Prune: s.On("prune")}
	p := s.planOf(s.Caller.PreviewRollback(s.ctx, q))
	p.Pauses = service.UndoesRollback(s.App)
	return s.ask("rollback", p.sheet("Roll back", "The rollback has begun"), func() (string, error) {
		if q.Prune && p.Revisions == nil {
			return "", errBlindPrune
		}
		if p.Pauses {
			reason := fmt.Sprint("rolled back to #", id)
			if _, err := s.Caller.Pause(s.ctx, api.Pause{AppRef: s.ref, Reason: reason}); err != nil {
				return "", err
			}
		}
		_, err := s.Caller.Rollback(s.ctx, q)
		if err != nil && p.Pauses {
			if _, stuck := s.Caller.Resume(s.ctx, s.ref); stuck != nil {
				err = invalid("%s; automated sync stays paused: %s", explain(err), explain(stuck))
			}
		}
		return s.Home.With("tab", "sync"), err
	})
}

func deleteApp(s *subject) (*page, error) {
	q := api.DeleteApp{AppRef: s.ref, Cascade: new(!s.On("keep"))}
	form := s.planOf(s.Caller.PreviewDeletion(s.ctx, q)).sheet("Delete", "The deletion has begun")
	form.Danger = true
	return s.ask("delete", form, func() (string, error) {
		if s.Field("name") != s.App.Meta.Name {
			return "", invalid("type the name %s to confirm", s.App.Meta.Name)
		}
		_, err := s.Caller.DeleteApp(s.ctx, q)
		return "applications", err
	})
}

func confirmDeletion(s *subject) (*page, error) {
	if !s.AwaitsConfirmation() {
		return nil, api.Errorf(api.FailedPrecondition, "nothing waits for a confirmation")
	}
	var p *plan
	if s.Deleting() {
		p = s.planOf(s.Caller.PreviewDeletion(s.ctx, api.DeleteApp{AppRef: s.ref}))
	} else {
		p = s.planOf(s.Caller.PreviewOperation(s.ctx, s.ref))
	}
	p.Writes, p.Kept, p.Unchanged = capped[api.PreviewStep]{}, capped[api.PreviewStep]{}, 0
	form := p.sheet("Confirm", "The deletion is confirmed")
	form.Title = "Confirm what " + s.App.Meta.Name + " deletes"
	return s.ask("confirm", form, func() (string, error) {
		_, err := s.Caller.ConfirmDeletion(s.ctx, s.ref)
		return s.Home.Path, err
	})
}

func terminate(s *subject) (*page, error) {
	form := sheet{
		Title: "Terminate the sync of " + s.App.Meta.Name, Button: "Terminate", Done: "The sync is ending",
		Back: s.Home.With("tab", "sync"), Danger: true,
	}
	return s.ask("terminate", form, func() (string, error) {
		_, err := s.Caller.Terminate(s.ctx, s.ref)
		return form.Back, err
	})
}

func pause(s *subject) (*page, error) {
	form := sheet{Title: "Pause " + s.App.Meta.Name, Button: "Pause", Done: "Automated sync is paused", Back: s.Home.Path}
	return s.ask("pause", form, func() (string, error) {
		q := api.Pause{AppRef: s.ref, Reason: s.Field("reason")}
		if text := s.Field("for"); text != "" {
			length, err := time.ParseDuration(text)
			if err != nil {
				return "", invalid("the length must be a duration such as 4h")
			}
			q.Until = time.Now().Add(length)
		}
		_, err := s.Caller.Pause(s.ctx, q)
		return form.Back, err
	})
}

func runAction(s *subject) (*page, error) {
	q := api.RunAction{ResourceRef: s.objectRef(), Action: s.Field("run")}
	list, err := s.Caller.Actions(s.ctx, q.ResourceRef)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(list.Actions, func(a action.Action) bool { return a.Name == q.Action })
	if at < 0 {
		return nil, api.Errorf(api.NotFound, "%s has no action %q", q.Key(), q.Action)
	}
	chosen := list.Actions[at]
	for _, param := range chosen.Params {
		q.Parameters = append(q.Parameters, argo.NameValue{Name: param.Name, Value: s.Field("param." + param.Name)})
	}
	name := cmp.Or(chosen.DisplayName, chosen.Name)
	form := sheet{
		Title: name + " " + q.Key().String(), Button: name, Done: "The action has run",
		Back: s.Home.With("node", s.Field("node")), Data: chosen,
	}
	return s.ask("action", form, func() (string, error) {
		_, err := s.Caller.RunAction(s.ctx, q)
		return form.Back, err
	})
}

func deleteObject(s *subject) (*page, error) {
	q := api.DeleteResource{ResourceRef: s.objectRef(), Force: s.On("force"), Orphan: s.On("orphan")}
	tree, err := s.Caller.ResourceTree(s.ctx, s.ref.Resources())
	if err != nil {
		return nil, err
	}
	top := link(tree, s.App).byKey[q.Key()]
	if top == nil || top.UID == "" {
		return nil, api.Errorf(api.NotFound, "%s is not in the cluster", q.Key())
	}
	var doomed []api.PreviewStep
	top.walk(func(b *branch) {
		if b == top || !q.Orphan {
			doomed = append(doomed, api.PreviewStep{ObjectRef: b.ObjectRef, Action: api.Delete})
		}
	})
	form := sheet{
		Title: "Delete " + q.Key().String(), Button: "Delete", Done: "The deletion has begun", Danger: true, Wide: true,
		Back: s.Home.With("node", s.Field("node")), Seen: digest(top.UID),
		Data: &plan{subject: s, Preview: &api.Preview{}, Removals: doomed},
	}
	return s.ask("delete-object", form, func() (string, error) {
		_, err := s.Caller.DeleteResource(s.ctx, q)
		return s.Home.Path, err
	})
}
