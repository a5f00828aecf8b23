// Package web serves Plumb's pages. They are rendered on the server from what package service answers, so they obey
// its access rules and show no more than the API does. A small script morphs a page into the next, and into its own
// new version when a stream of server-sent events says that there is one.
package web

import (
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"runtime/debug"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/service"
)

const (
	securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'self'; form-action 'self'; frame-ancestors 'none'"
	// maxForm is above the largest Application that etcd stores, even with each byte escaped.
	maxForm = 5 << 20
)

// A handler returns the page to show, or nil if it has answered by itself.
type handler func(*request) (*page, error)

// New returns the handler of the pages. It expects any root path to have been stripped.
func New(svc *service.Service) http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, h handler) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { serve(svc, h, w, r) })
	}
	for path, h := range pages() {
		handle("GET "+path, h)
	}
	for path, h := range forms() {
		handle("GET "+path, h)
		handle("POST "+path, h)
	}
	handle("POST /refresh-applications", refreshSelection)
	handle("POST /applications/{namespace}/{name}/refresh", refreshApp)
	handle("POST /applications/{namespace}/{name}/resume", resumeApp)
	mux.HandleFunc("GET /assets/{name}", serveAsset)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", securityPolicy)
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func pages() map[string]handler {
	return map[string]handler{
		"/":                                      notFound,
		"/{$}":                                   forward("applications"),
		"/applications":                          listApps,
		"/applications/{name}":                   showApp,
		"/applications/{namespace}/{name}":       showApp,
		"/applications/{namespace}/{name}/log":   streamLog,
		"/applicationsets":                       listSets,
		"/applicationsets/{name}":                showSet,
		"/applicationsets/{namespace}/{name}":    showSet,
		"/settings":                              forward("settings/projects"),
		"/settings/projects":                     listProjects,
		"/settings/projects/{name}":              showProject,
		"/settings/repos":                        listRepositories,
		"/settings/clusters":                     listClusters,
		"/settings/accounts":                     listAccounts,
		"/settings/certs":                        listCertificates,
		"/user-info":                             showUser,
		"/watch/applications":                    watchApps,
		"/watch/applications/{namespace}/{name}": watchApp,
		"/watch/applicationsets":                 watchSets,
	}
}

// forms show what they would do on GET, and do it on POST.
func forms() map[string]handler {
	const app = "/applications/{namespace}/{name}/"
	return map[string]handler{
		loginPath:             login,
		"/user-info/password": changePassword,
		"/new-application":    createApp,
		"/sync-applications":  syncSelection,
		app + "edit":          withApp(editApp),
		app + "sync":          withApp(syncApp),
		app + "rollback":      withApp(rollBack),
		app + "terminate":     withApp(terminate),
		app + "pause":         withApp(pause),
		app + "delete":        withApp(deleteApp),
		app + "confirm":       withApp(confirmDeletion),
		app + "action":        withApp(runAction),
		app + "delete-object": withApp(deleteObject),

		"/applicationsets/{namespace}/{name}/confirm": confirmSetDeletion,
	}
}

func serve(svc *service.Service, h handler, w http.ResponseWriter, r *http.Request) {
	user, err := svc.Access.Authenticate(r)
	known := err == nil
	if known {
		svc.Access.Renew(w, r, user)
	} else {
		user = &access.User{Kind: access.Anonymous}
	}
	// A write from another site is ErrDenied, and must not log anybody in.
	if r.URL.Path == loginPath && !errors.Is(err, access.ErrDenied) {
		err = nil
	}
	x := &request{
		Caller: svc.As(user), Base: svc.Access.ReturnURL(""),
		Here: place{r.URL.EscapedPath()[1:], r.URL.Query()}, w: w, r: r, ctx: r.Context(), known: known,
	}
	var p *page
	if err == nil {
		err = readForm(w, r)
	}
	if err == nil {
		p, err = h(x)
	}
	if err != nil {
		p = x.failure(service.Explain(err))
	}
	if p != nil && x.ctx.Err() == nil {
		x.render(p)
	}
}

func readForm(w http.ResponseWriter, r *http.Request) error {
	if r.Body = http.MaxBytesReader(w, r.Body, maxForm); r.ParseForm() != nil {
		return invalid("the request is malformed, or larger than %d MiB", maxForm>>20)
	}
	return nil
}

// guarded turns a panic into an error. The server does so only for a handler's own goroutine, and the controller
// lives in the same process.
func guarded(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("a page has failed", "error", cause, "stack", string(debug.Stack()))
			err = errors.New("that has failed; the server's log says why")
		}
	}()
	return run()
}

// A problem is the page of an error.
type problem struct{ Title, Message, Advice string }

func (x *request) failure(err *api.Error) *page {
	view := problem{Title: "That did not work", Message: err.Message}
	switch {
	case err.Code == api.Unauthenticated, err.Code == api.PermissionDenied && x.Anonymous() && !x.posted():
		back := x.Base
		if !x.posted() {
			back += x.Here.With()
		}
		return x.redirect(place{loginPath[1:], url.Values{"return_url": {back}}}.With())
	case err.Code == api.PermissionDenied:
		view.Title = "Not there, or not yours"
		view.Advice = "Either it does not exist, or the access rules keep it from " + x.Caller.Name() + "."
	case err.Code == api.NotFound:
		view.Title, view.Advice = "Not found", "It may have been deleted or renamed."
	}
	return &page{template: "problem", Title: view.Title, status: err.Code.HTTPStatus(), view: view}
}

func notFound(*request) (*page, error) {
	return nil, api.Errorf(api.NotFound, "Plumb has no page at this address")
}

func forward(target string) handler {
	return func(x *request) (*page, error) { return x.redirect(target), nil }
}

func invalid(format string, args ...any) error {
	return api.Errorf(api.InvalidArgument, format, args...)
}
