// Package reply writes the answers of the API and of the pages, whole or as a stream, and gives up on a client that
// does not take them.
package reply

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// TransferLimit is how long a client may take to send a body, or to take an answer or one event of a stream.
	TransferLimit = time.Minute
	// gzipFrom is the size from which an answer is worth compressing.
	gzipFrom = 2 << 10
	// keepAlive is the longest silence between server-sent events, below what proxies commonly tolerate.
	keepAlive = 15 * time.Second
)

var packers = sync.Pool{New: func() any {
	packer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return packer
}}

// Send writes a whole answer. A failure means that the client has gone, so nobody is left to tell.
func Send(w http.ResponseWriter, r *http.Request, status int, contentType string, body []byte) {
	header := w.Header()
	if len(body) >= gzipFrom && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		var packed bytes.Buffer
		packer := packers.Get().(*gzip.Writer)
		packer.Reset(&packed)
		_, _ = packer.Write(body)
		_ = packer.Close()
		packer.Reset(nil)
		packers.Put(packer)
		header.Set("Content-Encoding", "gzip")
		body = packed.Bytes()
	}
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Vary", "Accept-Encoding")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(TransferLimit)) // not every writer has one
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// A Stream is an answer that goes on: in lines of JSON, or in server-sent events. It must be closed.
type Stream struct {
	w      http.ResponseWriter
	events bool

	mu    sync.Mutex
	stop  context.CancelFunc // set once the stream has begun
	pulse sync.WaitGroup
}

// NewStream returns a stream that has not begun, so that the request can still be refused.
func NewStream(w http.ResponseWriter, events bool) *Stream { return &Stream{w: w, events: events} }

// Begun reports whether the header has been sent.
func (s *Stream) Begun() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stop != nil
}

// Send writes one value, which holds no line break.
func (s *Stream) Send(data []byte) error {
	if s.events {
		return s.Write("data: " + string(data) + "\n\n")
	}
	return s.Write(string(data) + "\n")
}

// Write sends a text as it is, and at once. The first call begins the stream, even with no text.
func (s *Stream) Write(text string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop == nil {
		s.begin()
	}
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(TransferLimit)) // not every writer has one
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	if _, err := io.WriteString(s.w, text); err != nil {
		return err
	}
	return control.Flush()
}

func (s *Stream) begin() {
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.w.Header().Set("X-Accel-Buffering", "no")
	if !s.events {
		s.w.Header().Set("Content-Type", "application/json")
		return
	}
	s.w.Header().Set("Content-Type", "text/event-stream")
	s.pulse.Go(func() {
		for err := error(nil); err == nil; err = s.Write(":\n\n") {
			select {
			case <-time.After(keepAlive):
			case <-ctx.Done():
				return
			}
		}
	})
}

// Close returns once the stream writes nothing more of its own.
func (s *Stream) Close() {
	if s.Begun() {
		s.stop()
	}
	s.pulse.Wait()
}
