package web

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/phrase"
)

const (
	pageSize = 50
	// maxSelection bounds the Applications of one bulk sync or refresh.
	maxSelection = 500
)

type listView struct {
	*request
	*api.AppList
	// Filter is the address of the first page.
	Filter         place
	Projects       []string
	From, To       int
	Previous, Next string

	Filtered, MayCreate, MaySync bool
}

// selection reads the filters that do not depend on an Application's state, under the names of Argo CD's links.
func selection(at place) api.AppQuery {
	return api.AppQuery{
		Search: at.Get("search"), Projects: at.List("proj"), Clusters: at.List("cluster"),
		Namespaces: at.List("namespace"), Selector: at.Get("labels"),
	}
}

func listApps(x *request) (*page, error) {
	q := selection(x.Here)
	q.Sync, q.Health, q.Attention = x.Here.List("sync"), x.Here.List("health"), x.On("attention")
	q.Sort, q.Limit = cmp.Or(x.Field("sort"), "attention"), pageSize
	number, _ := strconv.ParseUint(x.Field("page"), 10, 20) // anything else is the first page
	q.Offset = max(0, int(number)-1) * pageSize
	list, err := x.Caller.ListApps(x.ctx, q)
	if err == nil && q.Offset > 0 && q.Offset >= list.Total {
		q.Offset = max(0, list.Total-1) / pageSize * pageSize
		list, err = x.Caller.ListApps(x.ctx, q)
	}
	if err != nil {
		return nil, err
	}
	view := &listView{
		request: x, AppList: list, Filter: x.Here.Set("page", ""), Projects: x.projectNames(),
		From: q.Offset + 1, To: q.Offset + len(list.Items), Filtered: x.Here.With("page", "", "sort", "") != x.Here.Path,
	}
	view.MaySync = slices.ContainsFunc(list.Items, func(app *argo.Application) bool {
		return x.Caller.CanApp(access.Sync, app)
	})
	view.MayCreate = slices.ContainsFunc(slices.Concat(view.Projects, []string{"default"}), func(project string) bool {
		return x.Caller.Can(access.Applications, access.Create, project+"/*")
	})
	if q.Offset > 0 {
		view.Previous = x.Here.With("page", strconv.Itoa(q.Offset/pageSize))
	}
	if view.To < list.Total {
		view.Next = x.Here.With("page", strconv.Itoa(q.Offset/pageSize+2))
	}
	// The counts follow Applications in every state.
	watch := place{"watch/applications", view.Filter.query}.With("sort", "", "sync", "", "health", "", "attention", "")
	return &page{template: "applications", Title: "Applications", Watch: watch, view: view}, nil
}

func (x *request) projectNames() (names []string) {
	if projects, err := x.Caller.ListProjects(x.ctx, api.Named{}); err == nil { // they are only suggestions
		for _, project := range projects.Items {
			names = append(names, project.Meta.Name)
		}
	}
	return names
}

// selected returns the Applications that are ticked, each as "namespace/name".
func (x *request) selected() ([]string, error) {
	names := slices.Compact(slices.Sorted(slices.Values(x.r.Form["app"])))
	if len(names) == 0 || len(names) > maxSelection {
		return nil, invalid("select between 1 and %d applications", maxSelection)
	}
	return names, nil
}

// forEach calls do for some Applications, and returns an error that names those for which it failed.
func forEach(names []string, do func(api.AppRef) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	faults := make([]error, len(names))
	for i, name := range names {
		group.Go(func() error {
			var ref api.AppRef
			ref.AppNamespace, ref.Name, _ = strings.Cut(name, "/")
			if err := guarded(func() error { return do(ref) }); err != nil {
				faults[i] = fmt.Errorf("%s: %s", ref.Name, firstLine(explain(err)))
			}
			return nil
		})
	}
	_ = group.Wait() // each error is kept above
	if faults = slices.DeleteFunc(faults, func(err error) bool { return err == nil }); len(faults) > 0 {
		return api.Errorf(api.FailedPrecondition, "%d of %s began. These did not:\n%s",
			len(names)-len(faults), phrase.Count(len(names), "application"), errors.Join(faults...))
	}
	return nil
}

// listBack returns the list as it was filtered when its form was sent.
func (x *request) listBack() string {
	if back := x.Field("back"); strings.HasPrefix(back, "applications?") {
		return back
	}
	return "applications"
}

func refreshSelection(x *request) (*page, error) {
	names, err := x.selected()
	if err == nil {
		err = forEach(names, func(ref api.AppRef) error {
			_, err := x.Caller.RequestRefresh(x.ctx, api.GetApp{AppRef: ref})
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return x.redirect(x.listBack()), nil
}

// syncSelection never prunes, since it has no room to name what would go.
func syncSelection(x *request) (*page, error) {
	names, err := x.selected()
	if err != nil {
		return nil, err
	}
	list, err := x.Caller.ListApps(x.ctx, api.AppQuery{})
	if err != nil {
		return nil, err
	}
	apps := slices.DeleteFunc(list.Items, func(app *argo.Application) bool {
		_, found := slices.BinarySearch(names, app.Meta.Namespace+"/"+app.Meta.Name)
		return !found
	})
	title := "Sync " + phrase.Count(len(apps), "application")
	s := sheet{Title: title, Button: title, Done: "The syncs have begun", Back: x.listBack(), Data: apps}
	return x.ask("sync-selection", s, func() (string, error) {
		return s.Back, forEach(names, func(ref api.AppRef) error {
			_, err := x.Caller.Sync(x.ctx, api.SyncApp{AppRef: ref})
			return err
		})
	})
}
