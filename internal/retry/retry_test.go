package retry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/internal/api"
)

func TestOnConflict(t *testing.T) {
	conflict := fmt.Errorf("writing: %w", apierrors.NewConflict(schema.GroupResource{}, "a", io.EOF))
	for name, tc := range map[string]struct {
		fault           error
		failures, calls int
		ended, pauses   bool
	}{
		"no conflict":     {fault: io.EOF, failures: 1, calls: 1},
		"two conflicts":   {fault: conflict, failures: 2, calls: 3},
		"made by another": {fault: apierrors.NewAlreadyExists(schema.GroupResource{}, "a"), failures: 1, calls: 2},
		"at the API":      {fault: api.Errorf(api.Aborted, "changed"), failures: 5, calls: 6, pauses: true},
		"without end":     {fault: conflict, failures: 100, calls: 8, pauses: true},
		"given up":        {fault: conflict, failures: 100, calls: 3, ended: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if tc.ended {
				cancel()
			}
			began, calls := time.Now(), 0
			err := OnConflict(ctx, func(again bool) error {
				if calls++; again != (calls > 1) {
					t.Errorf("%s: again is %t in call %d", name, again, calls)
				} else if calls <= tc.failures {
					return tc.fault
				}
				return nil
			})
			paused := time.Since(began) > 0
			if calls != tc.calls || errors.Is(err, tc.fault) != (calls <= tc.failures) || paused != tc.pauses {
				t.Errorf("%s: got %v after %d calls and %s", name, err, calls, time.Since(began))
			}
		})
	}
}

func TestAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const then = "Sun, 06 Nov 1994 08:49:00 GMT"
		for _, tc := range []struct {
			value, date string
			want        time.Duration
			asks        bool
		}{
			{"7", "", 7 * time.Second, true}, {"0", "", 0, true}, {"", "", 0, false}, {"-1", "", 0, false},
			{"soon", then, 0, false}, {"99999999999999999999", "", math.MaxInt32 * time.Second, true},
			{"Sun, 06 Nov 1994 08:49:37 GMT", then, 37 * time.Second, true},
			{"Sunday, 06-Nov-94 08:49:37 GMT", then, 37 * time.Second, true},
			{time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), "", time.Hour, true}, {then, "", 0, true},
		} {
			got, asks := After(http.Header{"Retry-After": {tc.value}, "Date": {tc.date}})
			if got != tc.want || asks != tc.asks {
				t.Errorf("%+v: got %s, %t", tc, got, asks)
			}
		}
	})
}
