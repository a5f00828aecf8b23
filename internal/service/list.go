package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
)

// A filter is a query, ready for use.
type filter struct {
	api.AppQuery
	selector labels.Selector
	words    []string
}

func newFilter(q api.AppQuery) (*filter, error) {
	selector, err := labels.Parse(q.Selector)
	q.Projects = slices.DeleteFunc(slices.Concat(q.Projects, q.Project), func(name string) bool { return name == "" })
	f := &filter{AppQuery: q, selector: selector, words: strings.Fields(strings.ToLower(q.Search))}
	return f, coded(api.InvalidArgument, "the selector is not valid: ", err)
}

func among(wanted []string, values ...string) bool {
	return len(wanted) == 0 || slices.ContainsFunc(values, func(v string) bool { return slices.Contains(wanted, v) })
}

func equalIfSet(wanted, value string) bool { return wanted == "" || wanted == value }

// selects applies all of the query but what it says of an Application's state.
func (f *filter) selects(app *argo.Application) bool {
	to := &app.Spec.Destination
	if !equalIfSet(f.Name, app.Meta.Name) || !equalIfSet(f.AppNamespace, app.Meta.Namespace) ||
		!among(f.Projects, app.Spec.ProjectName()) || !among(f.Clusters, to.Server, to.Name) ||
		!among(f.Namespaces, to.Namespace) || !f.selector.Matches(labels.Set(app.Meta.Labels)) {
		return false
	}
	if f.Repo != "" &&
		!slices.ContainsFunc(app.Spec.AllSources(), func(s argo.Source) bool { return s.RepoURL == f.Repo }) {
		return false
	}
	if len(f.words) == 0 {
		return true
	}
	parts := []string{app.Meta.Name, app.Spec.ProjectName(), to.Name, to.Server, to.Namespace}
	for _, s := range app.Spec.AllSources() {
		parts = append(parts, s.RepoURL, s.Path, s.Chart)
	}
	text := strings.ToLower(strings.Join(parts, " "))
	return !slices.ContainsFunc(f.words, func(word string) bool { return !strings.Contains(text, word) })
}

func (f *filter) selectsState(app *argo.Application) bool {
	return among(f.Sync, syncOf(app)) && among(f.Health, healthStatusOf(app)) && (!f.Attention || concernOf(app).urgent())
}

func syncOf(app *argo.Application) string {
	return string(cmp.Or(app.Status.Sync.Status, argo.SyncUnknown))
}

func healthStatusOf(app *argo.Application) string {
	return cmp.Or(app.Status.Health.Status, string(health.Unknown))
}

func lastSynced(app *argo.Application) time.Time {
	if state := app.Status.OperationState; state != nil {
		return state.StartedAt
	}
	return time.Time{}
}

// A row is an Application with the key that a list sorts it by, before its name.
type row struct {
	rank int64
	text string
	app  *argo.Application
}

var sortKeys = map[string]func(*argo.Application) (int64, string){
	"":          func(*argo.Application) (int64, string) { return 0, "" },
	"name":      func(*argo.Application) (int64, string) { return 0, "" },
	"attention": func(a *argo.Application) (int64, string) { return int64(concernOf(a)), "" },
	"project":   func(a *argo.Application) (int64, string) { return 0, a.Spec.ProjectName() },
	"sync":      func(a *argo.Application) (int64, string) { return 0, syncOf(a) },
	"health":    func(a *argo.Application) (int64, string) { return 0, healthStatusOf(a) },
	"created":   func(a *argo.Application) (int64, string) { return a.Meta.CreationTimestamp.Unix(), "" },
	"synced":    func(a *argo.Application) (int64, string) { return lastSynced(a).Unix(), "" },
}

func (a row) compare(b row) int {
	if order := cmp.Or(cmp.Compare(a.rank, b.rank), strings.Compare(a.text, b.text),
		strings.Compare(a.app.Meta.Name, b.app.Meta.Name)); order != 0 {
		return order
	}
	return strings.Compare(a.app.Meta.Namespace, b.app.Meta.Namespace)
}

// ListApps returns a page of the Applications that the caller may see.
func (c *Caller) ListApps(_ context.Context, q api.AppQuery) (*api.AppList, error) {
	by, reversed := strings.CutPrefix(q.Sort, "-")
	key := sortKeys[by]
	f, err := newFilter(q)
	switch {
	case err != nil:
		return nil, err
	case key == nil:
		return nil, invalid("sort must be one of %s", strings.Join(slices.Sorted(maps.Keys(sortKeys))[1:], ", "))
	case q.Offset < 0 || q.Limit < 0:
		return nil, invalid("offset and limit cannot be negative")
	}
	list := &api.AppList{Counts: api.AppCounts{Sync: map[string]int{}, Health: map[string]int{}}}
	all := c.store.Apps.All()
	rows := make([]row, 0, len(all))
	for _, app := range all {
		if !f.selects(app) || !c.CanApp("get", app) {
			continue
		}
		if list.Meta.ResourceVersion == "" || kube.Newer(app.Meta.ResourceVersion, list.Meta.ResourceVersion) {
			list.Meta.ResourceVersion = app.Meta.ResourceVersion
		}
		list.Counts.All++
		list.Counts.Sync[syncOf(app)]++
		list.Counts.Health[healthStatusOf(app)]++
		if concernOf(app).urgent() {
			list.Counts.Attention++
		}
		if f.selectsState(app) {
			rank, text := key(app)
			rows = append(rows, row{rank, text, app})
		}
	}
	if slices.SortFunc(rows, row.compare); reversed {
		slices.Reverse(rows)
	}
	list.Total, rows = len(rows), rows[min(q.Offset, len(rows)):]
	if q.Limit > 0 {
		rows = rows[:min(q.Limit, len(rows))]
	}
	list.Reasons = map[string]string{}
	for _, r := range rows {
		list.Items = append(list.Items, shown(r.app))
		if concernOf(r.app).urgent() {
			list.Reasons[store.NameOf(&r.app.Meta).String()] = Headline(r.app)
		}
	}
	return list, nil
}
