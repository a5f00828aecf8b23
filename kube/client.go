// Package kube is a small Kubernetes client for objects of any kind. It speaks JSON and holds no compiled-in types.
// Its errors are those of k8s.io/apimachinery/pkg/api/errors.
package kube

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// requestLimit is a little above the API server's own limit of one minute, so only a server that hangs meets it.
const requestLimit = 70 * time.Second

// A Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	config    *rest.Config
	rest      *rest.RESTClient
	discovery *discovery
}

// NewClient returns a client with no rate limit of its own: the server's priority and fairness is the limit, and a
// request that it turns away is sent again after the time that it names. NewClient sends no request.
func NewClient(config *rest.Config) (*Client, error) {
	statuses := runtime.NewScheme()
	metav1.AddToGroupVersion(statuses, schema.GroupVersion{Version: "v1"})
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer = serializer.NewCodecFactory(statuses).WithoutConversion()
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.QPS, config.RateLimiter, config.Timeout = -1, nil, 0
	config.WarningHandlerWithContext = rest.NoWarnings{}
	if config.UserAgent == "" {
		config.UserAgent = "plumb"
	}
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", config.Host, err)
	}
	c := &Client{config: config, rest: client}
	c.discovery = newDiscovery(c)
	return c, nil
}

// As returns a client that impersonates user, and shares what c has discovered.
func (c *Client) As(user string) (*Client, error) {
	config := rest.CopyConfig(c.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	other, err := NewClient(config)
	if err != nil {
		return nil, err
	}
	other.discovery = c.discovery
	return other, nil
}

// A Request is one call to the API server.
type Request struct {
	Method      string // GET if empty
	Path        string // not escaped
	Query       url.Values
	Accept      string // JSON if empty
	ContentType string // JSON if empty
	Body        []byte
}

// Do sends a request and returns the body of the answer.
func (c *Client) Do(ctx context.Context, r Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	// client-go logs the errors that it also returns, even that of a cancelled request. Those are the caller's to judge.
	result := c.build(r).Do(klog.NewContext(ctx, klog.Logger{}))
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

// Stream sends a request whose answer may go on for ever, such as a watch or a log.
func (c *Client) Stream(ctx context.Context, r Request) (io.ReadCloser, error) {
	return c.build(r).Stream(ctx)
}

func (c *Client) build(r Request) *rest.Request {
	if r.Method == "" {
		r.Method = "GET"
	}
	request := c.rest.Verb(r.Method).AbsPath(r.Path)
	for name, values := range r.Query {
		for _, value := range values {
			request.Param(name, value)
		}
	}
	if r.Accept != "" {
		request.SetHeader("Accept", r.Accept)
	}
	if r.Body != nil {
		if r.ContentType == "" {
			r.ContentType = runtime.ContentTypeJSON
		}
		request.SetHeader("Content-Type", r.ContentType).Body(r.Body)
	}
	return request
}
