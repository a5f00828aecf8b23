package service

import (
	"context"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
)

const (
	// component is the name under which Argo CD's server writes objects and reports Events.
	component = "argocd-server"
	// conflictLimit bounds how often a write starts over because somebody else wrote first.
	conflictLimit = 8
)

// put creates an object, or updates it if its metadata has a resourceVersion.
func put(ctx context.Context, client *kube.Client, r kube.Resource, meta *argo.Meta, body []byte) ([]byte, error) {
	request := kube.Request{Method: http.MethodPut, Body: body, Query: url.Values{"fieldManager": {component}}}
	if meta.ResourceVersion != "" {
		return client.Call(ctx, r, meta.Namespace, meta.Name, request)
	}
	request.Method = http.MethodPost
	return client.Call(ctx, r, meta.Namespace, "", request)
}

// save is put for a typed object, and returns what the cluster has stored.
func save[T any](
	ctx context.Context, client *kube.Client, r kube.Resource, meta *argo.Meta, o *T, decode func([]byte) (*T, error),
) (*T, error) {
	data, err := json.Marshal(o)
	if err == nil {
		data, err = put(ctx, client, r, meta, data)
	}
	if err != nil {
		return nil, err
	}
	return decode(data)
}
