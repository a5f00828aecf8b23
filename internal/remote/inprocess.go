package remote

import (
	"context"
	"net"
	"net/http"
)

// InProcess returns a client of a handler in this process, until ctx ends. It opens no port, so nobody else on the
// machine can use the handler.
func InProcess(ctx context.Context, handler http.Handler) *Client {
	listener := &pipes{ctx, make(chan net.Conn)}
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return &Client{URL: "http://localhost", Header: http.Header{}, transport: &http.Transport{
		DialContext: listener.dial, DisableCompression: true,
	}}
}

type pipes struct {
	ctx   context.Context
	conns chan net.Conn
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error   { return nil }
func (p *pipes) Addr() net.Addr { return &net.UnixAddr{Name: "in process"} }
