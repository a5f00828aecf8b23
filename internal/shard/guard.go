package shard

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/net/http2"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const (
	// longestWrite is where the API server ends any write.
	longestWrite = 34 * time.Second
	// slowSpell is how long writes keep longestWrite after one has been slow.
	slowSpell = 10 * time.Minute
)

// Guard wraps the transport to a cluster, so that a write which carries a claim lands only while that claim holds.
func Guard(next http.RoundTripper) http.RoundTripper { return guard{next} }

type guard struct{ next http.RoundTripper }

func (g guard) WrappedRoundTripper() http.RoundTripper { return g.next }

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	c := claimOf(request.Context())
	if c == nil || request.Method == http.MethodGet {
		return g.next.RoundTrip(request)
	}
	if request.URL.Query().Has("dryRun") {
		_, _ = c.check(0) // the real write is likely to follow, so the renewal may as well run beside this
		return g.next.RoundTrip(request)
	}
	response, again, err := g.send(c, request)
	if !again || request.GetBody == nil {
		return response, err
	}
	if err == nil {
		response.Body.Close()
	}
	second := *request
	if second.Body, err = request.GetBody(); err != nil {
		return nil, err
	}
	response, _, err = g.send(c, &second)
	return response, err
}

// send makes one attempt at a write, and reports whether it may have failed only for the little time that it had.
func (g guard) send(c *claim, request *http.Request) (response *http.Response, again bool, err error) {
	claimed, r := request.Context(), c.replica
	limit := r.writeLimit()
	if err := errors.Join(claimed.Err(), c.await(claimed, limit)); err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, false, err
	}
	limit = min(limit, r.writeLimit()) // a slow spell may have ended during the wait
	// Cancelling does not undo a write that the server has received. It is seen out, so that a hand-over follows it.
	sending, cancel := context.WithCancel(context.WithoutCancel(claimed))
	stop := context.AfterFunc(claimed, func() { time.AfterFunc(limit, cancel) })
	started := time.Now()
	response, err = g.next.RoundTrip(c.fence(request.WithContext(sending), limit))
	stop()
	context.AfterFunc(claimed, cancel)
	took := time.Since(started)
	again = limit < longestWrite && ranOutOfTime(response, err, took, limit)
	if again || limit > r.interval() && took > r.interval()/4 {
		r.noteSlowWrite()
	}
	return response, again, err
}

// ranOutOfTime knows how the server ends a request: with 429 after a quarter of its time in the queue, and after all
// of it with 504, 500 or by breaking off. A cluster that cannot be reached does none of these.
func ranOutOfTime(response *http.Response, err error, took, limit time.Duration) bool {
	switch {
	case err != nil:
		_, broken := errors.AsType[http2.StreamError](err)
		return took >= limit && (broken || utilnet.IsProbableEOF(err))
	case response.StatusCode == http.StatusTooManyRequests:
		return took >= limit/4
	default:
		return took >= limit && response.StatusCode >= http.StatusInternalServerError
	}
}

// writeLimit is the time that a write gets.
func (r *Replica) writeLimit() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if age(r.slow) < slowSpell {
		return longestWrite
	}
	return min(r.interval(), longestWrite)
}

// allowance is how long the Lease must outlast its holder's last write. It shrinks only once the last long one has had
// time to connect and to end.
func (r *Replica) allowance() time.Duration {
	if age(r.slow) < slowSpell+2*longestWrite {
		return max(r.interval(), longestWrite)
	}
	return r.interval()
}

func (r *Replica) noteSlowWrite() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if age(r.slow) >= slowSpell {
		slog.Info("writes are slow, so this replica lengthens its Lease", "duration", 2*r.interval()+longestWrite)
	}
	r.slow = time.Now()
}

// fence makes the server end the write within limit of getting its headers, and checks the claim again as the body
// follows them. So however the process is paused, either the body never goes out or the server's clock already runs.
func (c *claim) fence(request *http.Request, limit time.Duration) *http.Request {
	address, query := *request.URL, request.URL.Query()
	query.Set("timeout", limit.String())
	address.RawQuery, request.URL = query.Encode(), &address
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = fencedBody{request.Body, c, limit}
	}
	if get := request.GetBody; get != nil {
		request.GetBody = func() (io.ReadCloser, error) {
			body, err := get()
			return fencedBody{body, c, limit}, err
		}
	}
	return request
}

type fencedBody struct {
	io.ReadCloser
	claim *claim
	limit time.Duration
}

func (b fencedBody) Read(p []byte) (int, error) {
	if _, err := b.claim.check(b.limit); err != nil {
		return 0, err
	}
	return b.ReadCloser.Read(p)
}
