package shard

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// create makes a ConfigMap under a claim. The transport that Guard uses goes through wrap.
func (g *group) create(claimed context.Context, wrap func(http.RoundTripper) http.RoundTripper) error {
	config := rest.CopyConfig(g.cluster.Config)
	config.Wrap(wrap)
	config.Wrap(Guard)
	client, err := kube.NewClient(config)
	if err == nil {
		_, err = client.Create(claimed, kube.ConfigMaps, manifest.Object{
			"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "work", "namespace": g.namespace},
		}, kube.WriteOptions{})
	}
	return err
}

// A pausedBody is that of a process which is paused between the last check of its claim and the socket.
type pausedBody struct {
	io.ReadCloser
	pause func()
}

func (b pausedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF { // the transport reads to the end before it sends the last part
		b.pause()
	}
	return n, err
}

func TestAWriteThatIsPausedAfterItsLastCheckNeverLands(t *testing.T) {
	g := newGroup(t)
	a := g.join("a", "", 2*brief)
	g.settle(a)
	claimed, done := g.claim(a, names[0])
	defer done()
	paused, resumed, answered := make(chan struct{}), make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { a.cut.Store(true); close(paused); <-resumed })
	answer := sync.OnceFunc(func() { close(answered) })
	go func() {
		_ = g.create(claimed, func(next http.RoundTripper) http.RoundTripper {
			return testenv.Transport(func(r *http.Request) (*http.Response, error) {
				defer answer()
				r = r.WithContext(g.Context()) // a paused process cancels nothing
				r.Body = pausedBody{r.Body, pause}
				return next.RoundTrip(r)
			})
		})
	}()
	<-paused
	g.settle(g.join("b", "", forever))
	close(resumed)
	<-answered
	if _, err := g.cluster.Client.Get(g.Context(), kube.ConfigMaps, g.namespace, "work"); !apierrors.IsNotFound(err) {
		t.Errorf("looking for what was written after the takeover gave %v, want that it is not found", err)
	}
}

func TestASlowWriteSucceedsUnderALongerLease(t *testing.T) {
	g := newGroup(t)
	g.cluster.Webhook(t, g.namespace, testenv.Webhook{
		Resources: []string{"configmaps"}, Admit: func(manifest.Object) error { time.Sleep(2 * brief); return nil },
	})
	a := g.join("a", "", 2*brief)
	g.settle(a)
	claimed, done := g.claim(a, names[0])
	defer done()
	if err := g.create(claimed, nil); err != nil {
		t.Fatal(err)
	}
	l, err := g.cluster.Client.Get(g.Context(), kube.Leases, g.namespace, g.leases()[0])
	if got := l.Get("spec", "leaseDurationSeconds"); err != nil || got != int64(37) {
		t.Errorf("the Lease lasts %v seconds (%v), want 37: two thirds of 4, and 34 for a write", got, err)
	}
}

func TestOnlyTheServersOwnEndingsCountAsWantOfTime(t *testing.T) {
	const limit = 4 * time.Second
	for _, tc := range []struct {
		code int
		err  error
		took time.Duration
		want bool
	}{
		{code: http.StatusGatewayTimeout, took: limit, want: true},
		{code: http.StatusInternalServerError, took: limit / 2},
		{code: http.StatusTooManyRequests, took: limit / 4, want: true},
		{code: http.StatusTooManyRequests},
		{code: http.StatusConflict, took: limit},
		{err: http2.StreamError{Code: http2.ErrCodeInternal}, took: limit, want: true},
		{err: io.EOF, took: limit, want: true},
		{err: &net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}, took: 2 * limit},
		{err: errLapsed, took: 2 * limit},
	} {
		if got := ranOutOfTime(&http.Response{StatusCode: tc.code}, tc.err, tc.took, limit); got != tc.want {
			t.Errorf("%+v gives %t", tc, got)
		}
	}
}
