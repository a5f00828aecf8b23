package web

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/service"
)

const maxEvents = 200

// patience is how long a page waits for its content, and brevity for what it can do without. A repository or a cluster
// that does not answer must not take the page with it.
var patience, brevity = 10 * time.Second, 3 * time.Second

// A subject is a request about one Application.
type subject struct {
	*request
	App *argo.Application
	// Home is the Application's page.
	Home place
	ref  api.AppRef
}

func (x *request) appRef() api.AppRef {
	return api.AppRef{Name: x.r.PathValue("name"), AppNamespace: x.r.PathValue("namespace")}
}

func (x *request) subject() (*subject, error) {
	app, err := x.Caller.GetApp(x.ctx, api.GetApp{AppRef: x.appRef()})
	if err != nil {
		return nil, err
	}
	return &subject{x, app, appPlace(app), api.AppRef{Name: app.Meta.Name, AppNamespace: app.Meta.Namespace}}, nil
}

func withApp(h func(*subject) (*page, error)) handler {
	return func(x *request) (*page, error) {
		s, err := x.subject()
		if err != nil {
			return nil, err
		}
		return h(s)
	}
}

// May reports whether the caller may take an action on the Application.
func (s *subject) May(action string) bool { return s.Caller.CanApp(action, s.App) }

// Running reports whether a sync runs, or is about to.
func (s *subject) Running() bool { return service.Syncing(s.App) }

// Deleting reports whether the Application is being deleted.
func (s *subject) Deleting() bool { return !s.App.Meta.DeletionTimestamp.IsZero() }

// Paused says why automated sync rests, if it does.
func (s *subject) Paused() string { return paused(s.App) }

// AwaitsConfirmation reports whether a prune or the deletion waits for somebody's word.
func (s *subject) AwaitsConfirmation() bool {
	return slices.ContainsFunc(s.App.Status.Conditions, func(c argo.Condition) bool {
		return c.Type == argo.ConfirmationWarning
	})
}

// Owner returns the ApplicationSet that made the Application, if one did.
func (s *subject) Owner() string {
	for _, owner := range s.App.Meta.OwnerReferences {
		if owner.Kind == argo.ApplicationSets.Kind {
			return owner.Name
		}
	}
	return ""
}

type appView struct {
	*subject
	Tab     string
	Reasons []api.Reason
	Commits []commit
	// Error says why the tab has no content.
	Error string

	Tree     *treeView
	Object   *objectView
	Diffs    capped[api.ResourceDiff]
	Timeline []*stage
	History  []deployment
	Events   capped[api.Event]
	Log      *logView
	YAML     capped[codeLine]
}

// tabOf chooses the tab, also from the parameters of Argo CD's links.
func tabOf(x *request) string {
	switch tab := x.Field("tab"); {
	case x.Field("node") != "":
		return "resources"
	case slices.Contains([]string{"diff", "sync", "history", "events", "logs", "details"}, tab):
		return tab
	case x.On("operation"):
		return "sync"
	case x.Field("rollback") != "":
		return "history"
	default:
		return "resources"
	}
}

func showApp(x *request) (*page, error) {
	s, err := x.subject()
	if err != nil {
		return nil, err
	}
	// Argo CD's links open an Application's own details as a node. Only one that manages itself has such a node here.
	self := argo.ResourceRef{
		Group: argo.Applications.Group, Kind: argo.Applications.Kind, Namespace: s.ref.AppNamespace, Name: s.ref.Name,
	}
	isSelf := func(r argo.ResourceStatus) bool { return self.Selects(r.Key()) }
	if self.Selects(parseNode(x.Field("node")).Key()) && !slices.ContainsFunc(s.App.Status.Resources, isSelf) {
		return x.redirect(s.Home.With("tab", "details")), nil
	}
	v := &appView{subject: s, Tab: tabOf(x)}
	x.Here.Path = s.Home.Path
	ctx, cancel := context.WithTimeout(x.ctx, patience)
	defer cancel()
	brief, cancelBrief := context.WithTimeout(x.ctx, brevity)
	defer cancelBrief()
	var parts sync.WaitGroup
	parts.Go(func() {
		_ = guarded(func() error { // the rest of the page is still of use
			v.Commits = s.commits(brief, s.App.Spec.AllSources(), s.App.Status.Sync.AllRevisions(), nil)
			return nil
		})
	})
	parts.Go(func() { _ = guarded(func() error { v.Reasons = s.reasons(brief); return nil }) })
	v.Error = explain(v.fill(ctx))
	parts.Wait()
	return &page{template: "application", Title: s.App.Meta.Name, Watch: "watch/" + s.Home.Path, view: v}, nil
}

// reasons puts first what is most worth reading. It falls back on what the status says.
func (s *subject) reasons(ctx context.Context) []api.Reason {
	why, err := s.Caller.Why(ctx, s.ref)
	if err != nil {
		if text := service.Headline(s.App); text != "" {
			return []api.Reason{{Severity: "warning", Text: text}}
		}
		return nil
	}
	rank := func(r api.Reason) int {
		switch {
		case len(r.Faults) > 0:
			return 0
		case r.Severity == "warning" && s.Running(): // differences are no news then
			return 2
		default:
			return 1
		}
	}
	slices.SortStableFunc(why.Reasons, func(a, b api.Reason) int { return rank(a) - rank(b) })
	return why.Reasons
}

func (v *appView) fill(ctx context.Context) (err error) {
	switch v.Tab {
	case "diff":
		v.Diffs, err = v.diffs(ctx, api.ObjectRef{})
	case "sync":
		v.Timeline = v.timeline(ctx)
	case "history":
		v.History = v.history(ctx)
	case "events":
		v.Events, err = newestEvents(v.Caller.Events(ctx, api.EventQuery{AppRef: v.ref}))
	case "details":
		v.YAML = codeLines(editable(v.App, true))
	default:
		tree, err := v.Caller.ResourceTree(ctx, v.ref.Resources())
		if err != nil {
			return err
		}
		objects := link(tree, v.App)
		if v.Tab == "logs" {
			v.Log = v.log(&branch{Children: objects.roots})
			return nil
		}
		if node := v.Field("node"); node != "" {
			v.Object = v.object(ctx, objects, parseNode(node))
		}
		v.Tree = objects.draw(v.Here)
	}
	return err
}

func newestEvents(list *api.List[api.Event], err error) (capped[api.Event], error) {
	if err != nil {
		return capped[api.Event]{}, err
	}
	slices.Reverse(list.Items)
	return first(list.Items, maxEvents), nil
}

// Differing counts the objects that are OutOfSync.
func (v *appView) Differing() (n int) {
	for _, r := range v.App.Status.Resources {
		if r.Status == argo.OutOfSync && !r.Hook {
			n++
		}
	}
	return n
}

// Warnings returns the conditions that no reason covers.
func (v *appView) Warnings() []argo.Condition {
	return slices.DeleteFunc(slices.Clone(v.App.Status.Conditions), func(c argo.Condition) bool {
		covered := len(v.Reasons) > 0 && (c.IsError() || c.Type == argo.ManifestWarning && len(v.Reasons[0].Faults) > 0)
		return covered || c.Type == argo.DeletionWarning || c.Type == argo.ConfirmationWarning ||
			c.Type == argo.DriftWarning || c.Type == argo.SyncHeldWarning && v.Paused() != ""
	})
}

// Refreshing reports whether a refresh has been asked for, and has not ended.
func (v *appView) Refreshing() bool { return v.App.Meta.Annotations[argo.RefreshAnnotation] != "" }

// Links returns the addresses of the Application's Ingresses and link annotations, its own among them.
func (v *appView) Links() []string {
	links := slices.Clone(v.App.Status.Summary.ExternalURLs)
	for name, value := range v.App.Meta.Annotations {
		if strings.HasPrefix(name, "link.argocd.argoproj.io/") {
			links = append(links, value)
		}
	}
	slices.Sort(links)
	return slices.DeleteFunc(slices.Compact(links), func(link string) bool { return webLink(link) == "" })
}

func refreshApp(x *request) (*page, error) {
	_, err := x.Caller.RequestRefresh(x.ctx, api.GetApp{AppRef: x.appRef(), Refresh: x.Field("refresh")})
	return x.backToApp(err)
}

func resumeApp(x *request) (*page, error) {
	_, err := x.Caller.Resume(x.ctx, x.appRef())
	return x.backToApp(err)
}

func (x *request) backToApp(err error) (*page, error) {
	if err != nil {
		return nil, err
	}
	home := placeOf("applications", x.r.PathValue("namespace"), x.r.PathValue("name"))
	return x.redirect(place{home.Path, x.Here.query}.With()), nil
}

// Post returns the address of a button that leads back to this very view.
func (v *appView) Post(action string) string {
	return place{v.Home.Below(action).Path, v.Here.query}.With()
}

// A commit is the revision of one source, with what git says of it.
type commit struct {
	api.RevisionMetadata
	Source         argo.Source
	Revision, Link string
}

// Target returns the branch, tag or version that the source follows.
func (c commit) Target() string { return cmp.Or(c.Source.TargetRevision, "HEAD") }

// commits describes the revisions of the spec, or of an entry of the history.
func (s *subject) commits(ctx context.Context, sources []argo.Source, revisions []string, entry *int64) []commit {
	commits := make([]commit, len(sources))
	for i, source := range sources {
		c := &commits[i]
		if c.Source = source; i >= len(revisions) || revisions[i] == "" {
			continue
		}
		c.Revision, c.Link = revisions[i], commitLink(source.RepoURL, revisions[i])
		q := api.GetRevision{AppRef: s.ref, Revision: c.Revision, SourceIndex: i, VersionID: entry}
		if metadata, err := s.Caller.RevisionMetadata(ctx, q); err == nil { // a chart, or a lost commit, has none
			c.RevisionMetadata = *metadata
		}
	}
	return commits
}

// A deployment is an entry of the history.
type deployment struct {
	argo.HistoryEntry
	Commits []commit
	// Current is set on the last entry, unless a later sync has failed: that is when it is most worth returning to.
	Current bool
}

func (s *subject) history(ctx context.Context) []deployment {
	ctx, cancel := context.WithTimeout(ctx, brevity)
	defer cancel()
	var history []deployment
	state := s.App.Status.OperationState
	failed := state != nil && state.Phase.Done() && state.Phase != argo.Succeeded
	for _, entry := range slices.Backward(s.App.Status.History) {
		commits := s.commits(ctx, entry.AllSources(), entry.AllRevisions(), &entry.ID)
		history = append(history, deployment{entry, commits, len(history) == 0 && !failed})
	}
	return history
}
