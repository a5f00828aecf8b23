package server

import (
	"context"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/reply"
	"github.com/plumbcd/plumb/internal/service"
)

// stream returns the route of an operation that answers many times: a line each, or server-sent events.
func stream[Q, A any](path string, operation func(*caller, context.Context, Q, func(A) error) error) route {
	return route{method: http.MethodGet, path: path, serve: func(x *exchange) error {
		var request Q
		if err := x.read(&request); err != nil {
			return err
		}
		out := reply.NewStream(x.w, strings.Contains(x.r.Header.Get("Accept"), "text/event-stream"))
		defer out.Close()
		ctx := service.WhenAdmitted(x.r.Context(), func() { _ = out.Write("") }) // a client that has gone ends ctx
		err := operation(x.caller, ctx, request, func(answer A) error {
			data, err := x.encode(api.Streamed[A]{Result: &answer})
			if err != nil {
				return err
			}
			return out.Send(data)
		})
		if err == nil || ctx.Err() != nil {
			return nil //nolint:nilerr // the caller has gone, and there is nobody to tell
		} else if !out.Begun() {
			return err
		}
		explained := x.explain(err)
		status := explained.Code.HTTPStatus()
		data, _ := json.Marshal(api.Streamed[A]{Error: &api.StreamError{
			Code: explained.Code, HTTPCode: status, Message: explained.Message, HTTPStatus: http.StatusText(status),
		}}, jsontext.AllowInvalidUTF8(true))
		_ = out.Send(data) // the stream ends either way
		return nil
	}}
}
