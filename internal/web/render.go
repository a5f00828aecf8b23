package web

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"io/fs"
	"log/slog"
	"mime"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/reply"
)

//go:embed templates assets
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(functions()).ParseFS(files, "templates/*.html"))
})

// assetVersion changes with any asset, so that browsers may keep them for good.
var assetVersion = sync.OnceValue(func() string {
	names, _ := fs.Glob(files, "assets/*") // the pattern is valid
	var contents []any
	for _, name := range names {
		data, _ := files.ReadFile(name) // it has just been listed
		contents = append(contents, data)
	}
	return digest(contents...)
})

// A page is a template with its data.
type page struct {
	Title string
	// Watch is the address of a stream that tells when the page has changed.
	Watch string

	template string
	view     any
	status   int
}

// A frame is what the templates above and below every page see.
type frame struct {
	*request
	*page
	Settings       *api.Settings
	Theme, Version string
}

// In reports whether the page belongs to a part of the menu.
func (f frame) In(section string) bool { return strings.HasPrefix(f.Here.Path+"/", section+"/") }

func (x *request) render(p *page) {
	f := frame{request: x, page: p, Version: assetVersion()}
	f.Settings, _ = x.Caller.Settings(x.ctx, api.Empty{}) // it cannot fail
	if cookie, err := x.r.Cookie("plumb.theme"); err == nil {
		f.Theme = cookie.Value
	}
	var html bytes.Buffer
	all := templates()
	err := cmp.Or(all.ExecuteTemplate(&html, "top", f), all.ExecuteTemplate(&html, p.template, p.view),
		all.ExecuteTemplate(&html, "bottom", f))
	if err != nil {
		slog.Error("cannot render a page", "path", x.r.URL.Path, "error", err)
		http.Error(x.w, "this page cannot be shown; the server's log says why", http.StatusInternalServerError)
		return
	}
	reply.Send(x.w, x.r, cmp.Or(p.status, http.StatusOK), "text/html; charset=utf-8", html.Bytes())
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	data, err := files.ReadFile("assets/" + r.PathValue("name"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	// During an upgrade, a replica may be asked for another's version.
	if r.URL.Query().Get("v") == assetVersion() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	reply.Send(w, r, http.StatusOK, cmp.Or(mime.TypeByExtension(path.Ext(r.URL.Path)), "text/plain"), data)
}
