package service

import (
	"cmp"
	"context"
	"net/http"
)

type webhook struct {
	client    *client
	URL       string
	Headers   []struct{ Name, Value string }
	BasicAuth *struct{ Username, Password string }
}

func (w *webhook) send(ctx context.Context, m Message, block struct{ Method, Path, Body string }) error {
	r := request{method: cmp.Or(block.Method, http.MethodGet), url: w.URL, header: http.Header{}}
	r.body = []byte(block.Body)
	if m.Block == nil {
		r.body = []byte(m.Text)
	}
	if block.Path != "" {
		r.url = join(w.URL, block.Path)
	}
	for _, h := range w.Headers {
		r.header.Set(h.Name, h.Value)
	}
	if auth := w.BasicAuth; auth != nil {
		(&http.Request{Header: r.header}).SetBasicAuth(auth.Username, auth.Password)
	}
	_, err := w.client.do(ctx, r)
	return err
}
