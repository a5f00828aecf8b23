package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ErrUnknownKind means that the cluster serves no such kind, or not in that version.
var ErrUnknownKind = errors.New("the cluster does not serve this kind")

// An API is everything that a cluster served at one moment. It never changes.
type API struct {
	// Version is that of Kubernetes, such as v1.34.3.
	Version string
	// Resources holds each kind in each version, a kind's preferred version first.
	Resources []Resource
	// APIVersions lists each group/version and group/version/Kind, sorted, as Helm's capabilities do.
	APIVersions []string
	// Down lists the group/versions of aggregated APIs that do not answer. Their kinds may be missing above.
	Down []string

	byKind map[schema.GroupVersionKind]Resource // the preferred version is also under the empty one
}

// Find returns the resource for a kind. The empty version stands for the preferred one.
func (a *API) Find(gvk schema.GroupVersionKind) (Resource, bool) {
	r, ok := a.byKind[gvk]
	return r, ok
}

func newAPI(version string, resources []Resource, down []string) *API {
	api := &API{
		Version: version, Resources: resources, APIVersions: slices.Clone(down), Down: down,
		byKind: make(map[schema.GroupVersionKind]Resource),
	}
	for _, r := range slices.Backward(resources) {
		api.byKind[r.GroupVersionKind], api.byKind[r.GroupKind().WithVersion("")] = r, r
		api.APIVersions = append(api.APIVersions, r.APIVersion(), r.APIVersion()+"/"+r.Kind)
	}
	slices.Sort(api.APIVersions)
	api.APIVersions = slices.Compact(api.APIVersions)
	return api
}

type discovery struct {
	client  *Client
	current atomic.Pointer[API]
	stale   atomic.Bool
	loading chan struct{} // a lock whose waiters can give up
	adding  sync.Mutex
}

func newDiscovery(c *Client) *discovery {
	return &discovery{client: c, loading: make(chan struct{}, 1)}
}

// API returns what the cluster serves. It asks only the first time, and after Rediscover.
func (c *Client) API(ctx context.Context) (*API, error) {
	d := c.discovery
	if api := d.current.Load(); api != nil && !d.stale.Load() {
		return api, nil
	}
	select {
	case d.loading <- struct{}{}:
		defer func() { <-d.loading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if stale := d.stale.Swap(false); !stale && d.current.Load() != nil {
		return d.current.Load(), nil
	}
	api, err := d.load(ctx)
	if err != nil {
		if d.stale.Store(true); apierrors.IsUnauthorized(err) {
			return nil, fmt.Errorf("%s refuses the credentials: %w", c.config.Host, err)
		}
		return nil, fmt.Errorf("asking the cluster what it serves: %w", err)
	}
	d.adding.Lock() // or an add under way would put the older API back
	defer d.adding.Unlock()
	d.current.Store(api)
	return api, nil
}

// Rediscover makes the next call of API ask the cluster again.
func (c *Client) Rediscover() { c.discovery.stale.Store(true) }

// Resource returns how the cluster serves a kind, or ErrUnknownKind. The empty version stands for the preferred one.
// A kind that is not known is asked for again, so one whose CRD has just been established is found.
func (c *Client) Resource(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	api, err := c.API(ctx)
	if err != nil {
		return Resource{}, err
	}
	if r, ok := api.Find(gvk); ok {
		return r, nil
	}
	if gvk.Version != "" && len(content.IsPathSegmentName(gvk.Group))+len(content.IsPathSegmentName(gvk.Version)) == 0 {
		if api, err = c.discovery.add(ctx, gvk.GroupVersion()); err != nil {
			return Resource{}, fmt.Errorf("asking the cluster about %s: %w", gvk.GroupVersion(), err)
		}
		if r, ok := api.Find(gvk); ok {
			return r, nil
		}
	}
	if other, ok := api.Find(gvk.GroupKind().WithVersion("")); ok {
		return Resource{}, fmt.Errorf("%w as %s; use %s", ErrUnknownKind, gvk.GroupVersion(), other.APIVersion())
	}
	return Resource{}, fmt.Errorf("%w (%s in %s); check its spelling, or install its CRD", ErrUnknownKind, gvk.Kind,
		gvk.GroupVersion())
}

// Kubernetes 1.29 has aggregated discovery as v2beta1, later releases as v2. The two have one shape.
const aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
	"application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList"

// groupList is the answer of aggregated discovery. An aggregated API that is down does not make it fail.
type groupList struct {
	Items []struct {
		Metadata struct {
			Name string `json:"name"`
		} `json:"metadata"`
		Versions []struct {
			Version   string `json:"version"`
			Freshness string `json:"freshness"`
			Resources []struct {
				Resource     string `json:"resource"`
				ResponseKind struct {
					Kind string `json:"kind"`
				} `json:"responseKind"`
				Scope string   `json:"scope"`
				Verbs []string `json:"verbs"`
			} `json:"resources"`
		} `json:"versions"`
	} `json:"items"`
}

func (d *discovery) load(ctx context.Context) (*API, error) {
	var version struct {
		GitVersion string `json:"gitVersion"`
	}
	if err := d.client.read(ctx, Request{Path: "/version"}, &version); err != nil {
		return nil, err
	}
	var resources []Resource
	var down []string
	for _, root := range []string{"/api", "/apis"} {
		var groups groupList
		if err := d.client.read(ctx, Request{Path: root, Accept: aggregated}, &groups); err != nil {
			return nil, err
		}
		for _, group := range groups.Items {
			for _, v := range group.Versions {
				gv := schema.GroupVersion{Group: group.Metadata.Name, Version: v.Version}
				if v.Freshness == "Stale" { // a chart that did not find it would drop objects, which would be pruned
					down = append(down, gv.String())
				}
				for _, r := range v.Resources {
					if kind := r.ResponseKind.Kind; kind != "" {
						resources = append(resources, Resource{gv.WithKind(kind), r.Resource, r.Scope == "Namespaced", r.Verbs})
					}
				}
			}
		}
	}
	return newAPI(version.GitVersion, resources, down), nil
}

// add asks about one group-version, which is answered sooner after a change than aggregated discovery is.
func (d *discovery) add(ctx context.Context, gv schema.GroupVersion) (*API, error) {
	var list struct {
		Resources []struct {
			Name       string   `json:"name"`
			Kind       string   `json:"kind"`
			Namespaced bool     `json:"namespaced"`
			Verbs      []string `json:"verbs"`
		} `json:"resources"`
	}
	if err := d.client.read(ctx, Request{Path: groupVersionPath(gv)}, &list); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	d.adding.Lock()
	defer d.adding.Unlock()
	api := d.current.Load()
	var added []Resource
	for _, r := range list.Resources {
		if _, known := api.Find(gv.WithKind(r.Kind)); !known && !strings.Contains(r.Name, "/") {
			added = append(added, Resource{gv.WithKind(r.Kind), r.Name, r.Namespaced, r.Verbs})
		}
	}
	if len(added) > 0 {
		api = newAPI(api.Version, slices.Concat(api.Resources, added), api.Down)
		d.current.Store(api)
	}
	return api, nil
}

func (c *Client) read(ctx context.Context, r Request, into any) error {
	data, err := c.Do(ctx, r)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
