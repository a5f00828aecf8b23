package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"unicode"

	"github.com/plumbcd/plumb/internal/phrase"
)

// The causes that callers tell apart, with errors.Is.
var (
	// ErrNotFound means that the server answered, and has no such repository, revision, chart or file.
	ErrNotFound = errors.New("not found")
	// ErrUnavailable means that the network, the server or the local disk failed, so that trying again may help.
	ErrUnavailable = errors.New("unavailable")
	// ErrDenied means that the server wants other credentials.
	ErrDenied = errors.New("access denied")
)

// A failure holds text and one of the causes above, and nothing else. In particular it never wraps fs.ErrNotExist,
// so that a damaged cache cannot pass for a file that left git.
type failure struct {
	kind error
	text string
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.kind }

func fail(kind error, format string, args ...any) error {
	return &failure{kind: kind, text: fmt.Sprintf(format, args...)}
}

// diskError reports a fault of the data directory. It names no file, as those differ from one attempt to the next.
func diskError(err error) error {
	if link, ok := errors.AsType[*os.LinkError](err); ok {
		err = link.Err
	}
	return fail(ErrUnavailable, "cannot use the data directory: %v", cause(err))
}

func statusError(status int) error {
	text := fmt.Sprintf("HTTP %d %s", status, http.StatusText(status))
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fail(ErrDenied, "authentication failed (%s)", text)
	case status == http.StatusNotFound || status == http.StatusGone:
		return fail(ErrNotFound, "not found (%s)", text)
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return fail(ErrUnavailable, "the server failed (%s)", text)
	}
	return fail(nil, "the server answered %s", text)
}

// classify gives any error its kind, and a text that is the same each time: no local ports, and no signed URLs.
func classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		if request, ok := errors.AsType[*url.Error](err); ok && errors.Is(request.Err, f) {
			return f
		}
		return &failure{f.kind, err.Error()}
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	op, isNetwork := errors.AsType[*net.OpError](err)
	dns, isDNS := errors.AsType[*net.DNSError](err)
	timeout, isTimeout := errors.AsType[net.Error](err)
	switch {
	case isDNS:
		return &failure{ErrUnavailable, "cannot look up the host " + dns.Name}
	case isTimeout && timeout.Timeout():
		return &failure{ErrUnavailable, "the server did not answer in time"}
	case isNetwork && op.Op == "remote error":
		return &failure{ErrDenied, "the server refused the connection: " + op.Err.Error()}
	case isNetwork:
		return &failure{ErrUnavailable, "cannot reach the server: " + op.Err.Error()}
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.Canceled):
		return &failure{ErrUnavailable, "the connection ended before the answer was whole"}
	}
	return &failure{nil, err.Error()}
}

// about says what an error concerns.
func about(what string, err error) error {
	if err == nil {
		return nil
	}
	f := classify(err)
	return fail(f.kind, "%s: %s", what, f.text)
}

// brief makes text from elsewhere one short line.
func brief(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsGraphic(c) }), " ")
	return phrase.Cut(strings.ToValidUTF8(text, ""), 400)
}

// A cappedReader fails once more than limit bytes have come.
type cappedReader struct {
	in          io.Reader
	what        string
	limit, read int64
}

func capped(in io.Reader, limit int64, what string) io.Reader {
	return &cappedReader{in: in, what: what, limit: limit}
}

func (r *cappedReader) Read(p []byte) (int, error) {
	n, err := r.in.Read(p)
	if r.read += int64(n); r.read > r.limit {
		return 0, tooLarge(r.what, r.limit)
	}
	return n, err
}

func tooLarge(what string, limit int64) error {
	return fail(nil, "%s is larger than the limit of %d MiB", what, limit>>20)
}
