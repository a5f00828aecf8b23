package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/plumbcd/plumb/internal/source/gitwire"
)

// Plumb speaks to git servers itself, and leaves only the objects to the git program. A lookup then costs one request
// and no process, a fetch one of each, and no credential ever leaves this process except for its server.

// A conversation is what is done with a git server once it has been greeted. refs is set by servers of version 0.
type conversation func(server gitwire.Server, refs map[string]gitwire.Ref, send gitwire.Send) error

func (r *remote) listRefs(ctx context.Context, prefixes []string) (found map[string]gitwire.Ref, err error) {
	err = r.converse(ctx, prefixes, func(s gitwire.Server, refs map[string]gitwire.Ref, send gitwire.Send) (err error) {
		if found = refs; s.Stateless {
			found, err = s.ListRefs(send, prefixes)
		}
		return err
	})
	return found, err
}

func (r *remote) fetchPack(ctx context.Context, fetch gitwire.Fetch, pack io.Writer) error {
	return r.converse(ctx, nil, func(server gitwire.Server, _ map[string]gitwire.Ref, send gitwire.Send) error {
		return server.Fetch(send, fetch, pack)
	})
}

func (r *remote) converse(ctx context.Context, prefixes []string, talk conversation) error {
	var s *stream
	var err error
	switch r.url.Scheme {
	case "ssh":
		s, err = r.runSSH(ctx, "git-upload-pack")
	case "git":
		s, err = r.dialDaemon(ctx)
	case "file":
		s, err = runUploadPack(ctx, r.url.Path)
	default:
		return r.converseHTTP(ctx, prefixes, talk)
	}
	if err != nil {
		return err
	}
	defer s.close()
	server, refs, err := gitwire.Greet(s.out, prefixes)
	if err == nil {
		err = talk(server, refs, func(request []byte) (io.Reader, error) {
			_, err := s.in.Write(request)
			return s.out, err
		})
	}
	if err == nil {
		_, _ = io.WriteString(s.in, "0000") // a courtesy: the server logs no broken connection
	}
	return s.explain(ctx, err)
}

// A greeting is remembered, so that later requests over HTTP need none.
type greeting struct {
	server gitwire.Server
	base   *url.URL // after redirects
}

func (r *remote) converseHTTP(ctx context.Context, prefixes []string, talk conversation) error {
	var refs map[string]gitwire.Ref
	known := r.greeting.Load()
	remembered := known != nil && (known.server.Stateless || prefixes == nil)
	if !remembered {
		var err error
		if known, refs, err = r.greetHTTP(ctx, prefixes); err != nil {
			return err
		}
		r.greeting.Store(known)
	}
	var answer *http.Response
	err := talk(known.server, refs, func(request []byte) (io.Reader, error) {
		to := known.base.JoinPath("git-upload-pack").String()
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, to, bytes.NewReader(request))
		if err != nil {
			return nil, err
		}
		req.Header.Set("Content-Type", "application/x-git-upload-pack-request")
		req.Header.Set("Accept", "application/x-git-upload-pack-result")
		req.Header["Idempotency-Key"] = nil // not sent, but lets net/http replace a connection that went stale
		if err = r.prepareGit(req); err != nil {
			return nil, err
		}
		if !known.server.Stateless {
			req.Header.Del("Git-Protocol")
		}
		if answer, err = r.do(req); err != nil { //nolint:bodyclose // closed below
			return nil, err
		}
		return answer.Body, nil
	})
	if answer != nil {
		finish(answer.Body, err)
	}
	if err == nil || errors.Is(err, gitwire.ErrNoObject) || errors.Is(err, gitwire.ErrNoTip) {
		return err
	}
	r.greeting.Store(nil)
	if remembered && (answer == nil || prefixes != nil) && !errors.Is(classify(err), ErrUnavailable) {
		return r.converseHTTP(ctx, prefixes, talk) // the repository may have moved, or the server changed
	}
	return err
}

func (r *remote) greetHTTP(ctx context.Context, prefixes []string) (*greeting, map[string]gitwire.Ref, error) {
	to := r.url.JoinPath("info/refs")
	to.RawQuery = "service=git-upload-pack"
	resp, err := r.get(ctx, to, r.prepareGit) //nolint:bodyclose // closed by finish
	if errors.Is(err, ErrNotFound) {
		return nil, nil, fmt.Errorf("repository %w", err)
	} else if err != nil {
		return nil, nil, err
	}
	server, refs, err := gitwire.Greet(resp.Body, prefixes)
	finish(resp.Body, err)
	base := *resp.Request.URL
	base.Path, base.RawQuery = strings.TrimSuffix(base.Path, "/info/refs"), ""
	base.RawPath = strings.TrimSuffix(base.RawPath, "/info/refs")
	if errors.Is(err, gitwire.ErrProtocol) {
		err = errors.New("the server's answer is not that of a git repository; check the URL and the credentials")
	}
	return &greeting{server, &base}, refs, err
}

func (r *remote) prepareGit(req *http.Request) error {
	req.Header.Set("User-Agent", gitwire.Agent)
	req.Header.Set("Git-Protocol", gitwire.Version)
	return r.authorize(req)
}

// finish closes a body. After a success it first reads the little that is left, which keeps the connection usable.
func finish(body io.ReadCloser, err error) {
	if err == nil {
		_, _ = io.CopyN(io.Discard, body, 512)
	}
	body.Close()
}

// A stream is a running git-upload-pack, or another program of the server.
type stream struct {
	in          io.Writer
	out         io.Reader
	stderr      head
	wait, close func()
}

// explain replaces a sudden end with the program's last words.
func (s *stream) explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		if s.wait(); s.stderr.String() != "" {
			return gitwire.Refusal(s.stderr.String())
		}
	}
	return err
}

func (r *remote) dialDaemon(ctx context.Context) (*stream, error) {
	conn, err := r.store.dial(ctx, "tcp", net.JoinHostPort(r.url.Hostname(), port(r.url)))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	hello := "git-upload-pack " + r.url.Path + "\x00host=" + r.url.Host + "\x00\x00" + gitwire.Version + "\x00"
	_, _ = io.WriteString(conn, gitwire.Packet(hello)) // a failure shows in the first read
	return &stream{in: conn, out: conn, wait: func() {}, close: func() { stop(); conn.Close() }}, nil
}

func runUploadPack(ctx context.Context, dir string) (*stream, error) {
	ctx, cancel := context.WithCancel(ctx)
	cmd := gitCommand(ctx, "", "upload-pack", "--", dir)
	cmd.Env = append(cmd.Env, "GIT_PROTOCOL="+gitwire.Version)
	s, err := startStream(cmd)
	if err != nil {
		cancel()
		return nil, err
	}
	s.close = func() { cancel(); s.wait() }
	return s, nil
}

// A head keeps the start of what is written to it.
type head struct {
	mu   sync.Mutex
	text []byte
}

func (h *head) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.text = append(h.text, p[:min(len(p), 2048-len(h.text))]...)
	return len(p), nil
}

func (h *head) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return string(bytes.TrimSpace(h.text))
}
