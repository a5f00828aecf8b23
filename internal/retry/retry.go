// Package retry says when to try again: after somebody else has written first, or after a server has asked for a pause.
package retry

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/internal/api"
)

const (
	attempts = 8
	// promptAttempts follow each other with no pause: most conflicts come from one write that a watch had not shown yet.
	promptAttempts = 3
	// A pause is a random part of a span that doubles. The span is counted in attempts, since that is for how long a
	// rival can get in the way, and so suits a near server and a far one.
	firstSpan       = 8
	shortestAttempt = 5 * time.Millisecond
	longestPause    = 3 * time.Second
)

// IsConflict reports whether a write has failed, at Kubernetes or at Plumb's API, because another came first.
func IsConflict(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Code == api.Aborted || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// OnConflict repeats a read and a write while others write first, up to a bound or the end of ctx, and returns the last
// error. again is false for the first attempt, which may start from a copy that is at hand.
func OnConflict(ctx context.Context, attempt func(again bool) error) error {
	for n := 1; ; n++ {
		began := time.Now()
		err := attempt(n > 1)
		if err == nil || !IsConflict(err) || n == attempts {
			return err
		} else if n < promptAttempts {
			continue
		}
		span := min(max(time.Since(began), shortestAttempt)*firstSpan<<(n-promptAttempts), longestPause)
		select {
		case <-time.After(rand.N(span)): //nolint:gosec // only spreads out rivals
		case <-ctx.Done():
			return err
		}
	}
}

// After returns the pause that an answer's Retry-After asks for, in seconds or as a date, and whether it asks for one.
// A date is read by the server's own clock, if the answer tells it.
func After(header http.Header) (time.Duration, bool) {
	value := cmp.Or(header.Get("X-Retry-After"), header.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, math.MaxInt32)) * time.Second, true
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(date.Sub(now), 0), true
}
