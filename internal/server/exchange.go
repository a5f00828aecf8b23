package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"mime"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/reply"
	"github.com/plumbcd/plumb/internal/service"
)

const (
	// maxBody is above what Kubernetes stores in one object, and maxPublicBody above any login.
	maxBody, maxPublicBody = 4 << 20, 16 << 10
)

// An exchange is one request and its answer.
type exchange struct {
	w      http.ResponseWriter
	r      *http.Request
	route  route
	caller *caller
}

// call returns the route of an operation that answers once.
func call[Q, A any](method, path string, operation func(*caller, context.Context, Q) (A, error)) route {
	return route{method: method, path: path, serve: func(x *exchange) error {
		var request Q
		if err := x.read(&request); err != nil {
			return err
		}
		answer, err := operation(x.caller, x.r.Context(), request)
		if err != nil {
			return err
		}
		return x.answer(answer)
	}}
}

// read fills a request from the body, the query and the path, the later winning.
func (x *exchange) read(request any) error {
	if err := x.readBody(api.Body(request)); err != nil {
		return err
	}
	query, err := url.ParseQuery(x.r.URL.RawQuery)
	if x.route.public && x.r.Method == http.MethodPost {
		query = nil // a password has no place in a URL
	}
	inPath := url.Values{}
	for segment := range strings.SplitSeq(x.route.path, "/") {
		if name := strings.Trim(segment, "{.}"); name != segment {
			inPath.Set(strings.ReplaceAll(name, "_", "."), x.r.PathValue(name))
		}
	}
	if err = errors.Join(err, api.Bind(query, request), api.Bind(inPath, request)); err != nil {
		return api.Errorf(api.InvalidArgument, "%.200s", err)
	}
	return nil
}

// A refusal is an error whose status is HTTP's own.
type refusal struct {
	error
	status int
}

func (r refusal) Unwrap() error { return r.error }

func (x *exchange) readBody(into any) error {
	if x.r.Method == http.MethodGet || x.r.Method == http.MethodDelete || x.r.Body == nil {
		return nil
	}
	limit := int64(maxBody)
	if x.route.public {
		limit = maxPublicBody
	}
	body, err := io.ReadAll(http.MaxBytesReader(x.w, x.r.Body, limit))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return refusal{
			api.Errorf(api.ResourceExhausted, "the request is larger than %d KiB", limit>>10),
			http.StatusRequestEntityTooLarge,
		}
	} else if err != nil {
		return api.Errorf(api.InvalidArgument, "the request's body cannot be read: %v", err)
	}
	if body = bytes.TrimPrefix(body, []byte("\ufeff")); len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	if mediaType, _, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type")); !x.accepts(mediaType) {
		return refusal{
			api.Errorf(api.InvalidArgument, "Invalid content type: send application/json"), http.StatusUnsupportedMediaType,
		}
	}
	return decode(body, into)
}

// accepts reports whether a body may have a media type. An empty server.api.content.types accepts any.
func (x *exchange) accepts(mediaType string) bool {
	types, set := x.caller.Installation().ConfigMaps[argo.ParamsConfigMap].Data["server.api.content.types"]
	return mediaType == "application/json" ||
		set && (types == "" || slices.Contains(strings.Split(strings.ToLower(types), ";"), mediaType))
}

// decode reads JSON as leniently as Argo CD does. Its errors name a place, and never repeat a value.
func decode(body []byte, into any) error {
	err := json.Unmarshal(body, into, json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true))
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return api.Errorf(api.InvalidArgument, "body%.200s has the wrong type or form; it must be %s",
			strings.ReplaceAll(string(wrong.JSONPointer), "/", "."), typeName(wrong.GoType))
	} else if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return api.Errorf(api.InvalidArgument, "the body is not valid JSON in UTF-8, at byte %d", syntax.ByteOffset)
	}
	return err
}

func typeName(t reflect.Type) string {
	switch {
	case t == nil:
		return "something else"
	case t == reflect.TypeFor[time.Time]():
		return "an RFC 3339 time"
	case t == reflect.TypeFor[[]byte]():
		return "base64"
	}
	return cmp.Or(map[reflect.Kind]string{
		reflect.String: "a string", reflect.Bool: "true or false", reflect.Slice: "a list",
		reflect.Int: "a whole number", reflect.Int64: "a whole number",
	}[t.Kind()], "an object")
}

// encode returns a value as JSON, trimmed to the request's fields.
func (x *exchange) encode(value any) ([]byte, error) {
	data, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if fields := x.r.URL.Query().Get("fields"); err == nil && fields != "" {
		return trim(data, fields)
	}
	return data, err
}

func (x *exchange) answer(value any) error {
	data, err := x.encode(value)
	if err == nil {
		x.write(http.StatusOK, "application/json", data)
	}
	return err
}

func (x *exchange) text(status int, line string) error {
	x.write(status, "text/plain; charset=utf-8", []byte(line+"\n"))
	return nil
}

func (x *exchange) write(status int, contentType string, data []byte) {
	reply.Send(x.w, x.r, status, contentType, data)
}

// explain returns an error as the client gets it, and logs it unless the request itself was at fault.
func (x *exchange) explain(err error) *api.Error {
	explained := service.Explain(err)
	if explained.Code == api.Unknown {
		slog.Warn("a request has failed", "route", x.route.pattern(), "error", explained.Message)
	}
	return explained
}

func (x *exchange) fail(err error) {
	explained := x.explain(err)
	status := explained.Code.HTTPStatus()
	if own, ok := errors.AsType[refusal](err); ok {
		status = own.status
	}
	data, _ := json.Marshal(struct {
		Text string `json:"error"`
		*api.Error
	}{explained.Message, explained}, jsontext.AllowInvalidUTF8(true))
	x.write(status, "application/json", data)
}
