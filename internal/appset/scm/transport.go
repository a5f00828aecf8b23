package scm

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/plumbcd/plumb/internal/retry"
)

const (
	requestTimeout  = time.Minute
	maxResponseSize = 64 << 20
	// longestPause is how long a request waits for a rate limit to pass. Beyond that, the set is tried again later.
	longestPause = 10 * time.Second
	attempts     = 3
)

var errNotFound = errors.New("not found")

// A Refusal is an answer that is no success. It holds nothing of the body, which may repeat a credential.
type Refusal struct {
	URL  string
	Code int
	// RetryAt is when a rate limit ends, if that is the cause.
	RetryAt time.Time
}

func (r *Refusal) Error() string {
	if !r.RetryAt.IsZero() {
		return fmt.Sprintf("%s is rate limited until %s", r.URL, r.RetryAt.UTC().Format(time.RFC3339))
	}
	return fmt.Sprintf("%s answered %d %s", r.URL, r.Code, http.StatusText(r.Code))
}

// Is makes a 404 match errNotFound.
func (r *Refusal) Is(target error) bool {
	return target == errNotFound && r.Code == http.StatusNotFound
}

// brief drops what the clients wrap around a refusal.
func brief(err error) error {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	return err
}

// A Transport logs in to one origin and no other, waits out short rate limits, bounds the size of an answer, and
// turns one that is no success into a *Refusal.
type Transport struct {
	Base          http.RoundTripper
	Origin        *url.URL
	Authorization string
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if t.Authorization != "" && request.URL.Scheme == t.Origin.Scheme && request.URL.Host == t.Origin.Host {
		request.Header.Set("Authorization", t.Authorization)
	}
	for attempt := 1; ; attempt++ {
		response, err := t.Base.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		// Azure DevOps answers a bad token with 203 and its login page.
		if response.StatusCode < http.StatusBadRequest && response.StatusCode != http.StatusNonAuthoritativeInfo {
			response.Body = http.MaxBytesReader(nil, response.Body, maxResponseSize)
			return response, nil
		}
		_ = response.Body.Close()
		place := request.URL.Scheme + "://" + request.URL.Host + request.URL.EscapedPath()
		refusal := &Refusal{place, response.StatusCode, retryAt(response)}
		pause := time.Until(refusal.RetryAt)
		if refusal.RetryAt.IsZero() || pause > longestPause || attempt == attempts || request.Method != http.MethodGet {
			return nil, refusal
		}
		select {
		case <-time.After(pause):
		case <-request.Context().Done():
			return nil, refusal
		}
	}
}

// retryAt reads the headers of GitHub, GitLab and Azure DevOps. It returns zero for what is no rate limit.
func retryAt(response *http.Response) time.Time {
	limits := []int{http.StatusTooManyRequests, http.StatusForbidden, http.StatusServiceUnavailable}
	if !slices.Contains(limits, response.StatusCode) {
		return time.Time{}
	}
	if pause, asks := retry.After(response.Header); asks {
		return time.Now().Add(pause)
	}
	header := func(name string) string { return cmp.Or(response.Header.Get("X-"+name), response.Header.Get(name)) }
	reset, err := strconv.ParseInt(header("RateLimit-Reset"), 10, 64)
	if err == nil && header("RateLimit-Remaining") == "0" {
		return time.Unix(reset, 0)
	}
	if response.StatusCode == http.StatusTooManyRequests {
		return time.Now().Add(time.Minute)
	}
	return time.Time{}
}
