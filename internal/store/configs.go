package store

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/retry"
	"github.com/plumbcd/plumb/kube"
)

// ServerManager is the field manager under which Argo CD's API writes.
const ServerManager = "argocd-server"

// A storedConfig is a ConfigMap, whose values are strings, or a Secret, whose values are bytes in base64.
type storedConfig[V string | []byte] struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	Meta       argo.Meta    `json:"metadata"`
	Type       string       `json:"type,omitzero"`
	Data       map[string]V `json:"data"`
	Rest       argo.Rest    `json:",embed"`
}

// config returns a copy whose labels and data are not nil.
func (o *storedConfig[V]) config() argo.Config {
	config := argo.Config{
		Name: o.Meta.Name, Labels: map[string]string{}, Annotations: maps.Clone(o.Meta.Annotations),
		Data: make(map[string]string, len(o.Data)),
	}
	maps.Copy(config.Labels, o.Meta.Labels)
	for key, value := range o.Data {
		config.Data[key] = string(value)
	}
	return config
}

// helmReleaseType marks the Secrets in which Helm keeps its releases. They are large, and no settings.
const helmReleaseType = "helm.sh/release.v1"

func decodeConfig[V string | []byte](data []byte) (*argo.Config, error) {
	var o storedConfig[V]
	if err := json.Unmarshal(data, &o); err != nil || o.Type == helmReleaseType {
		return nil, err
	}
	return new(o.config()), nil
}

// EditConfigMap changes a ConfigMap of the control namespace, which it makes if need be, and returns the result. edit
// gets what the cluster holds now, and is called again if somebody else writes first.
func (s *Store) EditConfigMap(ctx context.Context, name string, edit func(*argo.Config) error) (argo.Config, error) {
	return editConfig[string](ctx, s, kube.ConfigMaps, name, edit)
}

// EditSecret is EditConfigMap for a Secret.
func (s *Store) EditSecret(ctx context.Context, name string, edit func(*argo.Config) error) (argo.Config, error) {
	return editConfig[[]byte](ctx, s, kube.Secrets, name, edit)
}

func editConfig[V string | []byte](
	ctx context.Context, s *Store, r kube.Resource, name string, edit func(*argo.Config) error,
) (config argo.Config, err error) {
	err = retry.OnConflict(ctx, func(bool) error {
		o := storedConfig[V]{APIVersion: r.APIVersion(), Kind: r.Kind, Meta: argo.Meta{Name: name, Namespace: s.Namespace}}
		data, err := s.Client.Call(ctx, r, s.Namespace, name, kube.Request{})
		if err == nil {
			err = json.Unmarshal(data, &o)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading the %s %s: %w", r.Kind, name, err)
		}
		config = o.config()
		if err := edit(&config); err != nil || config.Equal(o.config()) {
			return err
		}
		o.Meta.Labels, o.Meta.Annotations, o.Data = config.Labels, config.Annotations, map[string]V{}
		for key, value := range config.Data {
			o.Data[key] = V(value)
		}
		if data, err = json.Marshal(o); err == nil {
			_, err = Put(ctx, s.Client, r, &o.Meta, data)
		}
		if err != nil {
			return fmt.Errorf("writing the %s %s: %w", r.Kind, name, err)
		}
		return nil
	})
	return config, err
}

// Put creates an object as the API does, or updates it if its metadata has a resourceVersion.
func Put(ctx context.Context, client *kube.Client, r kube.Resource, meta *argo.Meta, body []byte) ([]byte, error) {
	request := kube.Request{Method: http.MethodPut, Body: body, Query: url.Values{"fieldManager": {ServerManager}}}
	if meta.ResourceVersion != "" {
		return client.Call(ctx, r, meta.Namespace, meta.Name, request)
	}
	request.Method = http.MethodPost
	return client.Call(ctx, r, meta.Namespace, "", request)
}
