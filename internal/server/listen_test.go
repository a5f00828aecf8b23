package server

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestAStalledBodyEndsAndAStreamDoesNot(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	stalled := make(chan struct{})
	go func() {
		_ = serveWithin(t.Context(), listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			_ = http.NewResponseController(w).Flush()
			select {
			case <-stalled:
				_, _ = io.WriteString(w, "alive")
			case <-r.Context().Done():
			}
		}), 50*time.Millisecond)
	}()
	stream, err := http.Get("http://" + listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: plumb\r\nContent-Length: 9\r\n\r\n")
	if answer, err := io.ReadAll(conn); err != nil || !strings.Contains(string(answer), "401") {
		t.Errorf("a request whose body never comes gets %q, %v", answer, err)
	}
	close(stalled)
	if text, err := io.ReadAll(stream.Body); string(text) != "alive" {
		t.Errorf("a stream that is older than the limit gives %q, %v", text, err)
	}
}
