// Package server serves package service over REST, with Argo CD's routes, JSON and status codes. It only translates:
// every rule is the service's.
package server

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/push"
	"github.com/plumbcd/plumb/internal/service"
)

// Options are what a server has beside the API. Each may be nil.
type Options struct {
	// Pushed is told of each push event, and must not block.
	Pushed func(push.Event)
	// Pages serves every path outside /api and /auth, once the root path has been stripped.
	Pages http.Handler
	// User is the sender of every request, for a handler that only its own process calls. It has no root path.
	User *access.User
}

type server struct {
	Options
	service *service.Service
	mux     *http.ServeMux
}

// New returns the handler of the API.
func New(svc *service.Service, options Options) http.Handler {
	s := &server{Options: options, service: svc, mux: http.NewServeMux()}
	unknown := route{path: "/api/", serve: func(x *exchange) error {
		return api.Errorf(api.NotFound, "Plumb serves no %s at this path", x.r.Method)
	}}
	for _, r := range append(s.routes(), unknown) {
		s.mux.HandleFunc(r.pattern(), func(w http.ResponseWriter, request *http.Request) { s.serve(r, w, request) })
	}
	s.mux.Handle("/auth/", svc.Access.Routes())
	s.mux.Handle("/", cmp.Or(s.Pages, http.NotFoundHandler()))
	return s
}

func (r route) pattern() string {
	if strings.HasPrefix(r.path, "/") {
		return r.method + " " + r.path
	}
	return r.method + " /api/v1/" + r.path
}

func isProbe(r *http.Request) bool { return r.URL.Path == "/healthz" || r.URL.Path == "/readyz" }

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	// Only the pages need to load anything, and they say what.
	w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	root := "/" + strings.Trim(s.service.Installation().Param("server.rootpath"), "/")
	switch {
	case strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc"):
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		w.Header().Set("Grpc-Status", "12")
		w.Header().Set("Grpc-Message", "this server is Plumb, which has no gRPC: use the plumb command, or REST")
	case root == "/" || s.User != nil || isProbe(r):
		s.mux.ServeHTTP(w, r)
	case strings.HasPrefix(r.URL.Path, root+"/"):
		http.StripPrefix(root, s.mux).ServeHTTP(w, r)
	case r.URL.Path == root || r.URL.Path == "/":
		http.Redirect(w, r, root+"/", http.StatusTemporaryRedirect)
	default:
		http.NotFound(w, r)
	}
}

func (s *server) serve(r route, w http.ResponseWriter, request *http.Request) {
	x := &exchange{w: w, r: request, route: r}
	w.Header().Set("Cache-Control", "no-store")
	user, err := s.User, error(nil)
	if user == nil {
		user, err = s.service.Access.Authenticate(request)
	}
	if err == nil {
		s.service.Access.Renew(w, request, user)
	} else if r.public && (request.Method == http.MethodGet || !errors.Is(err, access.ErrDenied)) {
		user, err = &access.User{Kind: access.Anonymous}, nil
	}
	if err == nil {
		x.caller = s.service.As(user)
		err = r.serve(x)
	}
	if err != nil {
		x.fail(err)
	}
}

func (s *server) healthz(x *exchange) error {
	if x.r.URL.Query().Get("full") == "true" {
		return s.readyz(x)
	}
	return x.text(http.StatusOK, "ok")
}

func (s *server) readyz(x *exchange) error {
	if s.service.Ready(x.r.Context()) != nil {
		return x.text(http.StatusServiceUnavailable, "the cluster cannot be watched; the log says why")
	}
	return x.text(http.StatusOK, "ok")
}

func (s *server) webhook(x *exchange) error {
	event, err := push.Parse(x.r, s.service.Installation())
	if err != nil {
		return x.text(push.Status(err), err.Error())
	}
	if s.Pushed != nil {
		s.Pushed(event)
	}
	return nil
}

func (s *server) login(x *exchange) error {
	var q api.Login
	if err := x.read(&q); err != nil {
		return err
	}
	token, err := x.caller.Login(x.r.Context(), q)
	if err != nil {
		return err
	}
	s.service.Access.SetCookie(x.w, x.r, token.Token)
	return x.answer(token)
}

func (s *server) logout(x *exchange) error {
	if err := s.service.Access.Logout(x.w, x.r); err != nil {
		return err
	}
	return x.answer(api.Token{})
}
