package service

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/plumbcd/plumb/internal/retry"
	"github.com/plumbcd/plumb/manifest"
)

const (
	maxResponse  = 8 << 20
	maxRedirects = 10
)

// A client makes the requests of one service.
type client struct {
	// Names match in any case and without underscores, so this is also email's insecure_skip_verify.
	InsecureSkipVerify bool

	certs  map[string]string
	byHost sync.Map // host name to *http.Transport
}

func (c *client) tlsConfig(host string) *tls.Config {
	config := &tls.Config{ServerName: host, InsecureSkipVerify: c.InsecureSkipVerify}
	if pem := c.certs[host]; pem != "" {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(pem))
	}
	return config
}

// RoundTrip gives each host its own roots.
func (c *client) RoundTrip(r *http.Request) (*http.Response, error) {
	host := r.URL.Hostname()
	transport, ok := c.byHost.Load(host)
	if !ok {
		transport, _ = c.byHost.LoadOrStore(host, &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.tlsConfig(host), IdleConnTimeout: time.Minute,
		})
	}
	return transport.(*http.Transport).RoundTrip(r)
}

// keepHeadersHome keeps credentials, in any header or in the Referer, from going where a receiver redirects.
func keepHeadersHome(r *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errors.New("too many redirects")
	}
	if r.URL.Host != via[0].URL.Host || r.URL.Scheme == "http" && via[0].URL.Scheme == "https" {
		r.Header = http.Header{"Content-Type": r.Header["Content-Type"]}
	}
	return nil
}

type request struct {
	method string // POST if empty
	url    string
	header http.Header
	body   []byte
	// explains is set for a known API, whose error messages are worth showing. Any other server may echo the request.
	explains bool
}

// do returns the body of a successful response.
func (c *client) do(ctx context.Context, r request) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, cmp.Or(r.method, http.MethodPost), r.url, bytes.NewReader(r.body))
	if err != nil || req.URL.Host == "" || req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		return nil, errors.New("the URL or the method is malformed")
	}
	req.Header = r.header
	response, err := (&http.Client{Transport: c, CheckRedirect: keepHeadersHome}).Do(req)
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		return nil, &TemporaryError{Err: err}
	}
	defer response.Body.Close()
	// The status says whether the message arrived. Failing on a body that breaks off would send it twice.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxResponse))
	if response.StatusCode/100 == 2 {
		return body, nil
	}
	return nil, refusal(response, body, r.explains)
}

func refusal(response *http.Response, body []byte, explains bool) error {
	code := response.StatusCode
	err := fmt.Errorf("the receiver answered %d %s", code, http.StatusText(code))
	if answer, _ := manifest.FromJSON(body); explains {
		why := cmp.Or(answer.String("message"), answer.String("description"), answer.String("error", "message"))
		if why != "" {
			err = fmt.Errorf("%w: %s", err, why)
		}
	}
	pause, _ := retry.After(response.Header)
	if code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || pause > 0 {
		return &TemporaryError{err, pause}
	}
	return err
}

// call sends a value as JSON, unless it is nil. The authorization may be empty.
func (c *client) call(ctx context.Context, method, url, authorization string, value any) ([]byte, error) {
	r := request{method: method, url: url, header: http.Header{"Content-Type": {"application/json"}}, explains: true}
	if authorization != "" {
		r.header.Set("Authorization", authorization)
	}
	if value != nil {
		var err error
		if r.body, err = encode(value); err != nil {
			return nil, err
		}
	}
	return c.do(ctx, r)
}

func (c *client) post(ctx context.Context, url, authorization string, value any) error {
	_, err := c.call(ctx, http.MethodPost, url, authorization, value)
	return err
}

func join(base, path string) string {
	return strings.TrimRight(base, "/") + "/" + strings.TrimLeft(path, "/")
}
