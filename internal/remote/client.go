// Package remote is the client of Plumb's REST API, with the logins of the argocd command.
package remote

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/version"
)

const (
	// answerLimit is several times the list of ten thousand Applications.
	answerLimit = 1 << 30
	errorLimit  = 1 << 20
	firstPause  = 250 * time.Millisecond
	lastPause   = 10 * time.Second
)

// ErrNoTLS means that the server answered a TLS greeting in plain HTTP.
var ErrNoTLS = errors.New("the server does not speak TLS; if that is meant, give --plaintext")

// A Client talks to one server.
type Client struct {
	// URL is that of the server's front page, with no slash at its end.
	URL    string
	Token  string
	Header http.Header
	// Retries is how often a request that only reads is sent again when the server cannot be reached.
	Retries int

	transport http.RoundTripper
}

// New returns a client. It sends nothing.
func New(s Server) (*Client, error) {
	address := s.Address
	if !strings.Contains(address, "://") {
		address = map[bool]string{false: "https://", true: "http://"}[s.PlainText] + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.User != nil || base.Scheme != "https" && base.Scheme != "http" {
		return nil, errors.New("the server's address is not of the form HOST[:PORT]")
	}
	config := &tls.Config{InsecureSkipVerify: s.Insecure}
	if len(s.CA) > 0 {
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return nil, err
		} else if !config.RootCAs.AppendCertsFromPEM(s.CA) {
			return nil, errors.New("the server's certificate is not in PEM")
		}
	}
	if len(s.ClientCert)+len(s.ClientKey) > 0 {
		pair, err := tls.X509KeyPair(s.ClientCert, s.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("--client-crt and --client-crt-key must be a certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = config
	// A stream may be silent for long; pings tell that from a connection that has died.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second}
	root := strings.TrimSuffix(path.Join("/", base.Path, s.RootPath), "/")
	return &Client{URL: base.Scheme + "://" + base.Host + root, Header: http.Header{}, transport: transport}, nil
}

// A Request is one call.
type Request struct {
	Method string
	// Path is below /api/v1 unless it begins with a slash. See Path.
	Path string
	// Query is a request of package api, or url.Values.
	Query any
	Body  any
}

// Path joins segments, each of which stays one segment whatever it holds.
func Path(segments ...string) string {
	escaped := make([]string, len(segments))
	for i, segment := range segments {
		if escaped[i] = url.PathEscape(segment); segment == "." || segment == ".." {
			escaped[i] = strings.Repeat("%2E", len(segment))
		}
	}
	return strings.Join(escaped, "/")
}

// Do sends a request, and reads the answer into a pointer, unless that is nil. A refusal is an *api.Error.
func (c *Client) Do(ctx context.Context, r Request, answer any) error {
	body, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer body.Close()
	if answer == nil {
		answer = new(jsontext.Value) // a proxy's login page must not pass for success
	}
	if err := json.UnmarshalRead(io.LimitReader(body, answerLimit), answer); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return fmt.Errorf("%s did not answer as Plumb's API does: %w", c.URL, err)
	}
	return nil
}

// A Stream is an answer that goes on.
type Stream[T any] struct {
	io.Closer
	decoder *jsontext.Decoder
}

// Open returns a stream once the server has accepted it.
func Open[T any](ctx context.Context, c *Client, path string, query any) (*Stream[T], error) {
	body, err := c.open(ctx, Request{Method: http.MethodGet, Path: path, Query: query})
	if err != nil {
		return nil, err
	}
	return &Stream[T]{body, jsontext.NewDecoder(body)}, nil
}

// Next waits for the next value. The end is io.EOF.
func (s *Stream[T]) Next() (*T, error) {
	for {
		var line api.Streamed[T]
		switch err := json.UnmarshalDecode(s.decoder, &line); {
		case errors.Is(err, io.EOF):
			return nil, io.EOF
		case err != nil:
			return nil, api.Errorf(api.Unavailable, "the stream broke off: %v", err)
		case line.Error != nil:
			return nil, &api.Error{Code: line.Error.Code, Message: line.Error.Message}
		case line.Result != nil:
			return line.Result, nil
		}
	}
}

// Is reports whether err is the server's refusal with a code. Unavailable includes a server that cannot be reached.
func Is(err error, code api.Code) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Code == code
}

// Pause waits before the next of several attempts, counted from 0.
func Pause(ctx context.Context, attempt int) error {
	select {
	case <-time.After(min(firstPause<<min(attempt, 10), lastPause)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) open(ctx context.Context, r Request) (io.ReadCloser, error) {
	for attempt := 0; ; attempt++ {
		body, err := c.send(ctx, r)
		// A write that may have arrived is not repeated: it could start a second sync.
		if attempt >= c.Retries || !Is(err, api.ResourceExhausted) &&
			(!Is(err, api.Unavailable) || r.Method != http.MethodGet) {
			return body, err
		}
		if err := Pause(ctx, attempt); err != nil {
			return nil, err
		}
	}
}

func (c *Client) send(ctx context.Context, r Request) (io.ReadCloser, error) {
	request, err := c.build(ctx, r)
	if err != nil {
		return nil, err
	}
	// The transport follows no redirect, so neither a token nor a password goes anywhere else.
	response, err := c.transport.RoundTrip(request)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	switch _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); {
	case plain:
		return nil, ErrNoTLS
	case untrusted:
		return nil, fmt.Errorf("%w; give --server-crt, or --insecure to go on regardless", err)
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case lacksCertificate(err):
		return nil, api.Errorf(api.Unavailable, "cannot reach %s: %v; a server on a loopback address, or with "+
			"server.insecure, may have no certificate: if that is meant, give --plaintext", c.URL, err)
	case err != nil:
		return nil, api.Errorf(api.Unavailable, "cannot reach %s: %v", c.URL, err)
	case response.StatusCode == http.StatusOK:
		return response.Body, nil
	}
	defer response.Body.Close()
	refusal := &api.Error{}
	if json.UnmarshalRead(io.LimitReader(response.Body, errorLimit), refusal) == nil && refusal.Message != "" {
		return nil, refusal
	}
	refusal = &api.Error{Code: api.Unknown, Message: c.URL + " answered " + response.Status}
	switch response.StatusCode {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		refusal.Code = api.Unavailable
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		refusal.Code = api.Unimplemented
		refusal.Message += "; if it is served under a path, give --grpc-web-root-path"
	}
	return nil, refusal
}

// lacksCertificate recognises the alert of a server that has no certificate to show. Its type is not exported.
func lacksCertificate(err error) bool {
	const internalError = tls.AlertError(80)
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && alert.Err.Error() == internalError.Error()
}

func (c *Client) build(ctx context.Context, r Request) (*http.Request, error) {
	if !strings.HasPrefix(r.Path, "/") {
		r.Path = "/api/v1/" + r.Path
	}
	query, given := r.Query.(url.Values)
	if !given && r.Query != nil {
		query = api.Query(r.Query)
	}
	var body bytes.Buffer
	if r.Body != nil {
		if err := json.MarshalWrite(&body, r.Body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, c.URL+r.Path, &body)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery, request.Header = query.Encode(), c.Header.Clone()
	if host := c.Header.Get("Host"); host != "" {
		request.Host = host
	}
	request.Header.Set("User-Agent", "plumb/"+version.String())
	request.Header.Set("Content-Type", "application/json")
	// A proxy in front may want the Authorization header for itself.
	if c.Token != "" && c.Header.Get("Authorization") != "" {
		request.AddCookie(&http.Cookie{Name: "argocd.token", Value: c.Token})
	} else if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	return request, nil
}
