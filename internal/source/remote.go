package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"
	"oras.land/oras-go/v2/registry/remote/auth"
)

// access is all that decides whether a server lets the client in, and whether the client trusts it.
type access struct {
	credentials
	trust string // the known hosts, or the host's certificates
}

// A remote is the way to one repository under one access.
type remote struct {
	access
	store *Store
	url   *url.URL  // without a password
	since time.Time // what was learnt before this is void

	greeting       atomic.Pointer[greeting] // of a git server over HTTP
	ssh            sshConnection
	registryTokens auth.Cache

	mu         sync.Mutex
	transports map[transportKey]*http.Transport
}

type transportKey struct {
	certificates string
	own          bool
}

func newRemote(store *Store, address *url.URL, a access) *remote {
	r := &remote{
		access: a, store: store, url: new(*address),
		transports: map[transportKey]*http.Transport{}, registryTokens: auth.NewCache(),
	}
	if user := address.User; user != nil && address.Scheme != "ssh" {
		r.url.User = nil
		if password, given := user.Password(); given || r.password == "" {
			r.username, r.password = user.Username(), password
		} else {
			r.username = cmp.Or(r.username, user.Username())
		}
	}
	if r.url.Scheme == "oci" {
		if r.url.Scheme = "https"; r.ociOverHTTP {
			r.url.Scheme = "http"
		}
	}
	return r
}

// client returns an HTTP client that sends no credentials of its own, and sends those of a request to one server only.
func (r *remote) client() *http.Client {
	return &http.Client{Transport: r, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		switch {
		case len(via) >= 10:
			return errors.New("the server redirects in a loop")
		case next.URL.Scheme != "https" && via[len(via)-1].URL.Scheme == "https":
			return errors.New("the server redirects from HTTPS to HTTP")
		case !sameServer(via[0].URL, next.URL):
			// net/http would keep it for another port, and for a subdomain.
			next.Header.Del("Authorization")
		}
		next.Header.Del("Referer")
		return nil
	}}
}

// RoundTrip sends a request with the certificates that its host calls for.
func (r *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	own := strings.EqualFold(req.URL.Hostname(), r.url.Hostname())
	transport, err := r.transport(transportKey{r.store.settings.Load().certificates[req.URL.Hostname()], own})
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(req)
}

func (r *remote) transport(key transportKey) (*http.Transport, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.transports[key]; t != nil {
		return t, nil
	}
	config := &tls.Config{InsecureSkipVerify: r.insecure && key.own}
	if key.certificates != "" {
		if config.RootCAs, _ = x509.SystemCertPool(); config.RootCAs == nil {
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM([]byte(key.certificates))
	}
	if r.clientCert != "" && key.own {
		pair, err := tls.X509KeyPair([]byte(r.clientCert), []byte(r.clientKey))
		if err != nil {
			return nil, errors.New("tlsClientCertData and tlsClientCertKey are not a certificate and its key in PEM")
		}
		// Unlike Certificates, this also serves a server that does not name the certificate's own CA.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	t := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: r.store.dial, TLSClientConfig: config, ForceAttemptHTTP2: true,
		IdleConnTimeout: r.store.options.Patience * 2 / 3, MaxResponseHeaderBytes: 1 << 20,
	}
	if r.proxy != "" {
		proxyFor := (&httpproxy.Config{HTTPProxy: r.proxy, HTTPSProxy: r.proxy, NoProxy: r.noProxy}).ProxyFunc()
		t.Proxy = func(req *http.Request) (*url.URL, error) { return proxyFor(req.URL) }
	}
	r.transports[key] = t
	return t, nil
}

// authorize adds the credentials to a request, if it is for their server.
func (r *remote) authorize(req *http.Request) error {
	if !sameServer(r.url, req.URL) {
		return nil
	}
	return r.sign(req)
}

// sign adds the credentials to a request, wherever it goes.
func (r *remote) sign(req *http.Request) error {
	username, password, bearer, err := r.secretFor(req.Context())
	if bearer != "" {
		req.Header.Set("Authorization", "Bearer "+bearer)
	} else if username != "" || password != "" {
		req.SetBasicAuth(cmp.Or(username, "x-access-token"), password)
	}
	return err
}

// do sends a request. An answer that is no success is an error.
func (r *remote) do(req *http.Request) (*http.Response, error) {
	if req.Header.Get("User-Agent") == "" {
		req.Header.Set("User-Agent", "plumb")
	}
	resp, err := r.client().Do(req)
	if err == nil && resp.StatusCode >= 300 && resp.StatusCode != http.StatusNotModified {
		resp.Body.Close()
		return nil, statusError(resp.StatusCode)
	}
	return resp, err
}

// get sends a GET request, after prepare has added to it.
func (r *remote) get(ctx context.Context, to *url.URL, prepare func(*http.Request) error) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, to.String(), nil)
	if err == nil {
		err = prepare(req)
	}
	if err != nil {
		return nil, err
	}
	return r.do(req)
}

// explain turns an error into one that may be shown: short, of a known kind, and free of credentials.
func (r *remote) explain(err error) error {
	if err == nil {
		return nil
	}
	f := *classify(err)
	basic := base64.StdEncoding.EncodeToString([]byte(cmp.Or(r.username, "x-access-token") + ":" + r.password))
	secrets := append(r.store.tokens.of(r.login), basic, r.password, r.bearerToken, r.azureSecret)
	if r.password == "" {
		secrets = append(secrets, r.username) // then it is a token
	}
	for _, secret := range secrets {
		if len(secret) > 3 {
			f.text = strings.ReplaceAll(f.text, secret, "***")
		}
	}
	f.text = brief(f.text)
	return &f
}

func (r *remote) close() {
	r.ssh.close()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.transports {
		t.CloseIdleConnections()
	}
}

// dial opens a connection that fails once the server has been silent for too long.
func (s *Store) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: s.options.Patience / 2}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return patientConn{conn, s.options.Patience}, nil
}

type patientConn struct {
	net.Conn
	patience time.Duration
}

func (c patientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience)) // fails only where Read will
	return c.Conn.Read(p)
}

func (c patientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience)) // also renews the wait of a Read under way
	return c.Conn.Write(p)
}
