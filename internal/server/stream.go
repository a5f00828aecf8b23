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
)

const (
	// keepAlive is the longest silence between server-sent events, below what proxies commonly tolerate.
	keepAlive = 15 * time.Second
	// refusalTime is how long a stream with nothing to say holds back its status, in case it is refused.
	refusalTime = 500 * time.Millisecond
)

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
		pulse.Go(func() { out.pulse(ctx) })
		err := operation(x.caller, ctx, request, func(answer A) error {
			data, err := x.encode(api.Streamed[A]{Result: &answer})
			if err != nil {
				return err
			}
			return out.send(data)
		})
		stop()
		if pulse.Wait(); err == nil || x.r.Context().Err() != nil {
			return nil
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

// pulse tells the client of a quiet stream that it has begun, and then that it is alive, until ctx ends.
func (o *outlet) pulse(ctx context.Context) {
	beat := ""
	if o.events {
		beat = ":\n\n"
	}
	for wait := refusalTime; ; wait = keepAlive {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		if o.write(beat) != nil || !o.events {
			return
		}
	}
}
