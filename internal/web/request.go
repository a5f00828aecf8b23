package web

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/service"
)

// A request is one visit to a page. Views embed it, so templates see its exported members.
type request struct {
	Caller *service.Caller
	// Base is the path of the front page. Every link is relative to it.
	Base string
	Here place

	w     http.ResponseWriter
	r     *http.Request
	ctx   context.Context
	known bool // the caller has been let in
}

// Field returns a value of the form or the query.
func (x *request) Field(name string) string { return strings.TrimSpace(x.r.Form.Get(name)) }

// On reports whether a box is ticked.
func (x *request) On(name string) bool { return x.Field(name) != "" && x.Field(name) != "false" }

// Anonymous reports whether the caller has been let in without a login, and could log in.
func (x *request) Anonymous() bool { return x.known && x.Caller.User.Kind == access.Anonymous }

func (x *request) posted() bool { return x.r.Method == http.MethodPost }

func (x *request) redirect(target string) *page {
	http.Redirect(x.w, x.r, x.Base+target, http.StatusSeeOther)
	return nil
}

// A place is an address below the base path. All the state of a page is in its query.
type place struct {
	Path  string
	query url.Values
}

// Get returns a parameter.
func (p place) Get(name string) string { return p.query.Get(name) }

// List returns the values of a parameter, which may be repeated or, as in Argo CD's links, hold commas.
func (p place) List(name string) []string {
	return strings.FieldsFunc(strings.Join(p.query[name], ","), func(r rune) bool { return r == ',' })
}

// Has reports whether a list holds a value.
func (p place) Has(name, value string) bool { return slices.Contains(p.List(name), value) }

// Set returns the place with pairs of names and values set. An empty value removes its parameter.
func (p place) Set(pairs ...string) place {
	query := url.Values{}
	maps.Copy(query, p.query)
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return strings.Join(values, "") == "" })
	return place{p.Path, query}
}

// With is Set as a link.
func (p place) With(pairs ...string) string {
	return strings.TrimSuffix(p.Path+"?"+p.Set(pairs...).query.Encode(), "?")
}

// Toggle returns a link with a value added to a list, or taken out if it is there.
func (p place) Toggle(name, value string) string {
	values := slices.DeleteFunc(p.List(name), func(v string) bool { return v == value })
	if !p.Has(name, value) {
		values = append(values, value)
	}
	return p.With(name, strings.Join(values, ","))
}

// Below returns a place under this one's path, without its query.
func (p place) Below(name string) place { return place{Path: p.Path + "/" + name} }

func placeOf(section, namespace, name string) place {
	return place{Path: section + "/" + url.PathEscape(namespace) + "/" + url.PathEscape(name)}
}

// digest returns a short name for some values, fit for an id or a URL.
func digest(values ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", values))
	return hex.EncodeToString(sum[:6])
}
