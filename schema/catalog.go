package schema

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/kube"
)

// ErrNoSchema means that the cluster serves a kind, but does not describe it.
var ErrNoSchema = errors.New("the cluster publishes no schema for this kind")

// A Source describes the kinds of a cluster. For a kind that it does not serve, the error is kube.ErrUnknownKind.
type Source interface {
	Type(ctx context.Context, gvk GroupVersionKind) (*Type, error)
	Namespaced(ctx context.Context, gvk GroupVersionKind) (bool, error)
}

const (
	// maxAge bounds how long a change that nobody reports, such as an upgrade of the cluster, goes unseen.
	maxAge = 10 * time.Minute
	// For publishDelay after a CRD changes, its OpenAPI may still be the old one, and is trusted only for unsettledAge.
	publishDelay, unsettledAge = 10 * time.Second, time.Second
)

// A Catalog reads the types of one cluster as they are needed. It is safe for concurrent use.
type Catalog struct {
	client *kube.Client
	index  cell[map[string]string] // a group-version's path, such as apis/apps/v1, to its document's hash
	kinds  sync.Map                // a GroupVersionKind to its *kindEntry

	mu        sync.Mutex
	documents map[string]*published // by path
	changed   map[string]time.Time  // by group
}

// known is a kind's type. One that came from a CRD has that CRD's uid and generation.
type known struct {
	t          *Type
	uid        string
	generation int64
}

type kindEntry struct {
	cell[known]
	reloaded time.Time // when Reload was last called; guarded by the Catalog's mu
}

type published struct {
	hash string
	cell[*document]
}

// NewCatalog returns a catalog that has read nothing yet.
func NewCatalog(client *kube.Client) *Catalog {
	return &Catalog{client: client, documents: map[string]*published{}, changed: map[string]time.Time{}}
}

// Type returns a kind's type. The pointer stays the same until the schema is read anew. A failure concerns only its own
// group-version, is remembered for a while, and is hidden if the type is known from earlier.
func (c *Catalog) Type(ctx context.Context, gvk GroupVersionKind) (*Type, error) {
	return c.lookUp(ctx, gvk, false)
}

// Reload is Type after asking the cluster whether the schema has changed. Call it before believing that a field is
// unknown. Concurrent calls share their requests, and an unchanged schema is not downloaded again.
func (c *Catalog) Reload(ctx context.Context, gvk GroupVersionKind) (*Type, error) {
	return c.lookUp(ctx, gvk, true)
}

// Forget makes the next use of a group's kinds ask the cluster. Call it when a CRD changes.
func (c *Catalog) Forget(group string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed[group] = time.Now()
}

// Namespaced reports whether a kind's objects live in namespaces.
func (c *Catalog) Namespaced(ctx context.Context, gvk GroupVersionKind) (bool, error) {
	r, err := c.client.Resource(ctx, gvk)
	return r.Namespaced, err
}

func (c *Catalog) lookUp(ctx context.Context, gvk GroupVersionKind, reload bool) (*Type, error) {
	entry, err := c.entry(ctx, gvk)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	since := trustedSince(c.changed[gvk.Group])
	if reload {
		entry.reloaded = time.Now()
		since = entry.reloaded
	}
	c.mu.Unlock()
	result, err := entry.get(ctx, since, func(ctx context.Context, old known) (known, error) {
		// This load also answers those who asked after its caller did, so it looks again at what is wanted.
		c.mu.Lock()
		changed, reloaded := c.changed[gvk.Group], entry.reloaded
		c.mu.Unlock()
		fresh, err := c.load(ctx, gvk, old, later(trustedSince(changed), reloaded), !later(changed, reloaded).IsZero())
		if err != nil && !errors.Is(err, ErrNoSchema) {
			fresh = old
		}
		return fresh, err
	})
	if result.t == nil {
		return nil, fmt.Errorf("reading the schema of %s in %s: %w", gvk.Kind, gvk.GroupVersion(), err)
	}
	return result.t, nil
}

// trustedSince returns the time of the oldest answer that may still be used, given when its group last changed.
func trustedSince(changed time.Time) time.Time {
	now, age := time.Now(), maxAge
	if now.Sub(changed) < publishDelay {
		age = unsettledAge
	}
	return later(now.Add(-age), changed)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// entry makes entries only for kinds that exist, so that misspelt ones take no memory.
func (c *Catalog) entry(ctx context.Context, gvk GroupVersionKind) (*kindEntry, error) {
	entry, ok := c.kinds.Load(gvk)
	if !ok {
		if _, err := c.client.Resource(ctx, gvk); err != nil {
			return nil, err
		}
		entry, _ = c.kinds.LoadOrStore(gvk, new(kindEntry))
	}
	return entry.(*kindEntry), nil
}

// load prefers OpenAPI, which clusters share. The server publishes that a moment after a CRD changes, so the CRD itself
// is read where the kind is missing or may have just changed.
func (c *Catalog) load(
	ctx context.Context, gvk GroupVersionKind, old known, since time.Time, unsure bool,
) (known, error) {
	if !unsure && old.uid == "" {
		if t, err := c.fromOpenAPI(ctx, gvk, since); !errors.Is(err, ErrNoSchema) {
			return known{t: t}, err
		}
		since = time.Now()
	}
	// Only a group with a dot can have CRDs.
	if strings.Contains(gvk.Group, ".") && (old.t == nil || old.t.Custom) {
		result, err := c.fromCRD(ctx, gvk, old)
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return result, err
		}
	}
	t, err := c.fromOpenAPI(ctx, gvk, since)
	return known{t: t}, err
}

func (c *Catalog) fromCRD(ctx context.Context, gvk GroupVersionKind, old known) (known, error) {
	resource, err := c.client.Resource(ctx, gvk)
	if err != nil {
		return known{}, err
	}
	read := func(accept string) (crd customDefinition, err error) {
		data, err := c.client.Call(ctx, kube.CRDs, "", resource.Plural+"."+gvk.Group, kube.Request{Accept: accept})
		if err == nil {
			err = json.Unmarshal(data, &crd, lenient)
		}
		return crd, err
	}
	if old.uid != "" {
		crd, err := read("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
		if err != nil || crd.Metadata.UID == old.uid && crd.Metadata.Generation == old.generation {
			return old, err
		}
	}
	crd, err := read("")
	if err != nil {
		return known{}, err
	}
	t := crd.types(metadataIn(ctx, c))[gvk]
	if t == nil {
		return known{}, ErrNoSchema
	}
	return known{t: t, uid: crd.Metadata.UID, generation: crd.Metadata.Generation}, nil
}
