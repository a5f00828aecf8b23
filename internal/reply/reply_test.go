package reply

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// A bounded writer fails the test if a write could wait for ever.
type bounded struct {
	*httptest.ResponseRecorder
	t        *testing.T
	deadline time.Time
}

func (b *bounded) SetWriteDeadline(at time.Time) error { b.deadline = at; return nil }

func (b *bounded) WriteString(text string) (int, error) { return b.Write([]byte(text)) }

func (b *bounded) Write(data []byte) (int, error) {
	if b.deadline.IsZero() {
		b.t.Errorf("%q is written with no deadline", data)
	}
	return b.ResponseRecorder.Write(data)
}

func TestSendCompressesWhatIsLarge(t *testing.T) {
	for size, want := range map[int]string{gzipFrom - 1: "", gzipFrom: "gzip"} {
		w, r := &bounded{ResponseRecorder: httptest.NewRecorder(), t: t}, httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Accept-Encoding", "br, gzip")
		text := strings.Repeat("x", size)
		Send(w, r, http.StatusTeapot, "text/plain", []byte(text))
		body, err := io.Reader(w.Body), error(nil)
		if got := w.Header().Get("Content-Encoding"); got != want || w.Code != http.StatusTeapot {
			t.Fatalf("%d bytes have the encoding %q and the status %d", size, got, w.Code)
		} else if got == "gzip" {
			if body, err = gzip.NewReader(body); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := io.ReadAll(body); err != nil || string(got) != text {
			t.Errorf("of %d bytes, %d arrive: %v", size, len(got), err)
		}
	}
}

func TestAStreamBoundsItsWritesButNotItsSilence(t *testing.T) {
	for events, want := range map[bool]string{false: "application/json 1\n", true: "text/event-stream data: 1\n\n"} {
		w := &bounded{ResponseRecorder: httptest.NewRecorder(), t: t}
		stream := NewStream(w, events)
		if stream.Begun() || stream.Send([]byte("1")) != nil || !stream.Begun() {
			t.Error("the stream does not begin with its first value")
		}
		stream.Close()
		if got := w.Header().Get("Content-Type") + " " + w.Body.String(); got != want || !w.deadline.IsZero() {
			t.Errorf("got %q, want %q; the deadline is %v", got, want, w.deadline)
		}
	}
}
