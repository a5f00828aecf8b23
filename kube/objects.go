package kube

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plumbcd/plumb/manifest"
)

// WriteOptions are the options of every request that stores an object.
type WriteOptions struct {
	Manager string
	DryRun  bool
	// Validation is Ignore, Warn or Strict: what the server does about unknown fields. Empty leaves it to the server.
	Validation  string
	Subresource string
}

func (o WriteOptions) query() url.Values {
	query := url.Values{}
	if o.Manager != "" {
		query.Set("fieldManager", o.Manager)
	}
	if o.DryRun {
		query.Set("dryRun", "All")
	}
	if o.Validation != "" {
		query.Set("fieldValidation", o.Validation)
	}
	return query
}

var errNoName = errors.New("the object has no name")

// Call sends a request about one object, or without a name about its collection, and returns the answer as JSON.
// The request's Path, if any, names a subresource.
func (c *Client) Call(ctx context.Context, r Resource, namespace, name string, request Request) ([]byte, error) {
	if name == "" && request.Method != "" && request.Method != http.MethodGet && request.Method != http.MethodPost {
		return nil, errNoName // it would act on the whole collection
	}
	path, err := r.Path(namespace, name)
	if err != nil {
		return nil, err
	}
	if request.Path != "" {
		path += "/" + request.Path
	}
	request.Path = path
	return c.Do(ctx, request)
}

func decoded(data []byte, err error) (manifest.Object, error) {
	if err != nil {
		return nil, err
	}
	return manifest.FromJSON(data)
}

// Get reads one object.
func (c *Client) Get(ctx context.Context, r Resource, namespace, name string) (manifest.Object, error) {
	if name == "" {
		return nil, errNoName
	}
	return decoded(c.Call(ctx, r, namespace, name, Request{}))
}

// Create stores a new object.
func (c *Client) Create(ctx context.Context, r Resource, o manifest.Object, opts WriteOptions) (manifest.Object, error) {
	return c.write(ctx, r, o, "", Request{Method: http.MethodPost, Query: opts.query()})
}

// Update replaces an object. Its resourceVersion, if it has one, guards against a concurrent write.
func (c *Client) Update(ctx context.Context, r Resource, o manifest.Object, opts WriteOptions) (manifest.Object, error) {
	return c.write(ctx, r, o, o.Name(), Request{Method: http.MethodPut, Path: opts.Subresource, Query: opts.query()})
}

// Apply sends a forced server-side apply.
func (c *Client) Apply(ctx context.Context, r Resource, o manifest.Object, opts WriteOptions) (manifest.Object, error) {
	query := opts.query()
	query.Set("force", "true")
	return c.write(ctx, r, o, o.Name(), Request{
		Method: http.MethodPatch, Path: opts.Subresource, Query: query, ContentType: string(types.ApplyYAMLPatchType),
	})
}

func (c *Client) write(
	ctx context.Context, r Resource, o manifest.Object, name string, request Request,
) (result manifest.Object, err error) {
	if request.Body, err = o.JSON(); err != nil {
		return nil, err
	}
	return decoded(c.Call(ctx, r, o.Namespace(), name, request))
}

// Patch sends a patch of the given type.
func (c *Client) Patch(
	ctx context.Context, r Resource, namespace, name string, kind types.PatchType, patch []byte, opts WriteOptions,
) (manifest.Object, error) {
	return decoded(c.Call(ctx, r, namespace, name, Request{
		Method: http.MethodPatch, Path: opts.Subresource, Query: opts.query(), ContentType: string(kind), Body: patch,
	}))
}

// DeleteOptions say how an object is deleted. UID and ResourceVersion, where set, must be those of the object.
type DeleteOptions struct {
	Propagation     string // Foreground, Background or Orphan; empty leaves it to the kind
	UID             string
	ResourceVersion string
	DryRun          bool
	Now             bool // with no grace period
}

// Delete asks for an object's deletion. Finalizers may keep it for a while longer.
func (c *Client) Delete(ctx context.Context, r Resource, namespace, name string, opts DeleteOptions) error {
	type preconditions struct {
		UID             string `json:"uid,omitempty"`
		ResourceVersion string `json:"resourceVersion,omitempty"`
	}
	body := struct {
		Propagation   string        `json:"propagationPolicy,omitempty"`
		Preconditions preconditions `json:"preconditions,omitzero"`
		DryRun        []string      `json:"dryRun,omitempty"`
		Grace         *int          `json:"gracePeriodSeconds,omitzero"`
	}{Propagation: opts.Propagation, Preconditions: preconditions{opts.UID, opts.ResourceVersion}}
	if opts.DryRun {
		body.DryRun = []string{"All"}
	}
	if opts.Now {
		body.Grace = new(0)
	}
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	_, err = c.Call(ctx, r, namespace, name, Request{Method: http.MethodDelete, Body: data})
	return err
}
