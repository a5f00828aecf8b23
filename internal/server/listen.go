package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/plumbcd/plumb/internal/reply"
	"github.com/plumbcd/plumb/internal/service"
)

const (
	// greetingLimit is how long a client may take over its first byte, and over a request's header.
	greetingLimit = 10 * time.Second
	// tlsHandshake is the first byte of every TLS connection, and of no HTTP request.
	tlsHandshake = 0x16
)

// Listen serves a handler until ctx ends, in TLS and in plain HTTP on one port. A plain request is sent on to HTTPS,
// unless it is a health check, the listener is on a loopback address, or server.insecure is set. Listen first stores
// the keys that a new installation lacks.
func Listen(ctx context.Context, listener net.Listener, svc *service.Service, handler http.Handler) error {
	address, _ := listener.Addr().(*net.TCPAddr)
	plain := func() bool {
		return address != nil && address.IP.IsLoopback() || svc.Installation().Param("server.insecure") == "true"
	}
	if err := svc.Access.Initialize(ctx, !plain()); err != nil && ctx.Err() == nil {
		// Syncing needs none of this, and without its keys the API stays closed.
		slog.Error("cannot store the server's keys", "error", err)
	}
	config := svc.Access.TLSConfig()
	config.NextProtos = []string{"h2", "http/1.1"}
	return Serve(ctx, newSniffer(listener, config), secured(handler, plain))
}

func secured(handler http.Handler, plain func() bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil || isProbe(r) || plain() {
			handler.ServeHTTP(w, r)
		} else {
			http.Redirect(w, r, "https://"+r.Host+r.URL.RequestURI(), http.StatusTemporaryRedirect)
		}
	})
}

// Serve serves a handler on a listener as it is, until ctx ends.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	return serveWithin(ctx, listener, handler, reply.TransferLimit)
}

// serveWithin gives each request a time in which to arrive whole, whether or not its handler reads the body.
func serveWithin(ctx context.Context, listener net.Listener, handler http.Handler, limit time.Duration) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: greetingLimit, ReadTimeout: limit, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 256 << 10, ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving on %s: %w", listener.Addr(), err)
	}
	return nil
}

// A sniffer accepts connections, and speaks TLS on those whose client does. A silent client delays no other.
type sniffer struct {
	net.Listener
	config   *tls.Config
	accepted chan accepted
	closed   chan struct{}
	close    sync.Once
}

type accepted struct {
	conn net.Conn
	err  error
}

func newSniffer(listener net.Listener, config *tls.Config) *sniffer {
	s := &sniffer{Listener: listener, config: config, accepted: make(chan accepted), closed: make(chan struct{})}
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				go s.sniff(conn)
			} else if !s.offer(accepted{err: err}) {
				return
			}
		}
	}()
	return s
}

func (s *sniffer) offer(a accepted) bool {
	select {
	case s.accepted <- a:
		return true
	case <-s.closed:
		return false
	}
}

func (s *sniffer) sniff(raw net.Conn) {
	reader := bufio.NewReaderSize(raw, 16)
	_ = raw.SetReadDeadline(time.Now().Add(greetingLimit))
	first, err := reader.Peek(1)
	_ = raw.SetReadDeadline(time.Time{})
	var conn net.Conn = peeked{raw, reader}
	if err == nil && first[0] == tlsHandshake {
		conn = tls.Server(conn, s.config)
	}
	if err != nil || !s.offer(accepted{conn: conn}) {
		raw.Close()
	}
}

func (s *sniffer) Accept() (net.Conn, error) {
	select {
	case a := <-s.accepted:
		return a.conn, a.err
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *sniffer) Close() error {
	s.close.Do(func() { close(s.closed) })
	return s.Listener.Close()
}

type peeked struct {
	net.Conn
	reader *bufio.Reader
}

func (p peeked) Read(b []byte) (int, error) { return p.reader.Read(b) }
