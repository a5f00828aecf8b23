package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// A client talks to the API server with the standard library alone, so that the launcher builds in seconds.
type client struct {
	server, token string
	http          http.Client
}

func newClient(server, token string, authority []byte) *client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	return &client{server: server, token: token, http: http.Client{Transport: transport}}
}

// open sends a request, whose body is a merge patch if it has one, and returns the body of a successful answer.
func (c *client) open(ctx context.Context, method, path string, patch []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(patch))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("User-Agent", "kubelet")
	if patch != nil {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		response.Body.Close()
		return nil, fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return response.Body, nil
}

// send makes a request and discards the answer.
func (c *client) send(ctx context.Context, method, path string, patch []byte) error {
	body, err := c.open(ctx, method, path, patch)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(io.Discard, body)
	return err
}

func (c *client) patch(ctx context.Context, path string, patch any) error {
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return c.send(ctx, http.MethodPatch, path, data)
}
