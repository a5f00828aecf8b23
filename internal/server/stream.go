package server

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/service"
)

// keepAlive is the longest silence between server-sent events, below what proxies commonly tolerate.
const keepAlive = 15 * time.Second

// stream returns the route of an operation that answers many times: a line each, or server-sent events.
func stream[Q, A any](path string, operation func(*caller, context.Context, Q, func(A) error) error) route {
	return route{method: http.MethodGet, path: path, serve: func(x *exchange) error {
		var request Q
		if err := x.read(&request); err != nil {
			return err
		}
		out := &outlet{w: x.w, events: strings.Contains(x.r.Header.Get("Accept"), "text/event-stream")}
		ctx, stop := context.WithCancel(x.r.Context())
		var pulse sync.WaitGroup
		begin := func() {
			if out.write("") == nil && out.events {
				pulse.Go(func() { out.pulse(ctx) })
			}
		}
		err := operation(x.caller, service.WhenAdmitted(ctx, begin), request, func(answer A) error {
			data, err := x.encode(api.Streamed[A]{Result: &answer})
			if err != nil {
				return err
			}
			return out.send(data)
		})
		stop()
		if pulse.Wait(); err == nil || x.r.Context().Err() != nil {
			return nil //nolint:nilerr // the caller has gone, and there is nobody to tell
		} else if !out.begun {
			return err
		}
		explained := x.explain(err)
		status := explained.Code.HTTPStatus()
		data, _ := json.Marshal(api.Streamed[A]{Error: &api.StreamError{
			Code: explained.Code, HTTPCode: status, Message: explained.Message, HTTPStatus: http.StatusText(status),
		}}, jsontext.AllowInvalidUTF8(true))
		_ = out.send(data) // the stream ends either way
		return nil
	}}
}

// An outlet writes one stream.
type outlet struct {
	w      http.ResponseWriter
	events bool

	mu    sync.Mutex
	begun bool
}

func (o *outlet) send(data []byte) error {
	if o.events {
		return o.write("data: " + string(data) + "\n\n")
	}
	return o.write(string(data) + "\n")
}

func (o *outlet) write(text string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.begun {
		o.w.Header().Set("X-Accel-Buffering", "no")
		if o.w.Header().Set("Content-Type", "application/json"); o.events {
			o.w.Header().Set("Content-Type", "text/event-stream")
		}
		o.begun = true
	}
	control := http.NewResponseController(o.w)
	_ = control.SetWriteDeadline(time.Now().Add(transferLimit)) // a handler called in process has no connection
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	if _, err := o.w.Write([]byte(text)); err != nil {
		return err
	}
	return control.Flush()
}

// pulse tells the client of a quiet stream of events that it is alive, until ctx ends.
func (o *outlet) pulse(ctx context.Context) {
	for err := error(nil); err == nil; err = o.write(":\n\n") {
		select {
		case <-time.After(keepAlive):
		case <-ctx.Done():
			return
		}
	}
}
