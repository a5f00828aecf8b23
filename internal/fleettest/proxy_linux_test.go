package fleettest

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
)

// A proxy stands between one process and the API server, and misbehaves as it is told.
type proxy struct {
	*httptest.Server

	mu         sync.Mutex
	meddler    meddler
	watching   context.Context
	cutWatches context.CancelFunc
}

// A meddler answers a request in the API server's place, or passes it to next.
type meddler func(w http.ResponseWriter, r *http.Request, next http.Handler)

func newProxy(t *testing.T, cluster *rest.Config) *proxy {
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(cluster)) // each request brings its own token
	if err != nil {
		t.Fatal(err)
	}
	target, _ := url.Parse(cluster.Host)
	quiet := log.New(io.Discard, "", 0)
	next := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, ErrorLog: quiet,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	p := &proxy{}
	p.watching, p.cutWatches = context.WithCancel(t.Context())
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		meddle, watching := p.meddler, p.watching
		p.mu.Unlock()
		if isWatch(r) {
			ctx, cancel := context.WithCancel(r.Context())
			defer context.AfterFunc(watching, cancel)()
			r = r.WithContext(ctx)
		}
		if meddle == nil {
			next.ServeHTTP(w, r)
		} else {
			meddle(w, r, next)
		}
	}))
	p.EnableHTTP2, p.Config.ErrorLog = true, quiet
	p.StartTLS()
	t.Cleanup(p.Close)
	return p
}

func isWatch(r *http.Request) bool { return r.URL.Query().Has("watch") }

func (p *proxy) authority() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Certificate().Raw})
}

// meddle sets what happens to requests from now on. Nil passes them all.
func (p *proxy) meddle(m meddler) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.meddler = m
}

// breakWatches ends the watches that are open.
func (p *proxy) breakWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutWatches()
	p.watching, p.cutWatches = context.WithCancel(context.Background())
}

// status is the API server's answer to a failure.
func status(code int, reason string) string {
	return fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"reason":%q,`+
		`"message":"a fault from the proxy"}`, code, reason)
}

func refuse(w http.ResponseWriter, code int, reason string) {
	w.Header().Set("Content-Type", "application/json")
	if code == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(code)
	fmt.Fprint(w, status(code, reason))
}
