package schema

import (
	"context"
	"crypto/sha512"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"
	"weak"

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

	mu        sync.Mutex
	kinds     map[GroupVersionKind]*cell[known]
	documents map[string]*published // by path
	changed   map[string]time.Time  // by group
}

// known is a kind's type. One that came from a CRD has that CRD's uid and generation.
type known struct {
	t          *Type
	uid        string
	generation int64
}

type published struct {
	hash string
	cell[*document]
}

// NewCatalog returns a catalog that has read nothing yet.
func NewCatalog(client *kube.Client) *Catalog {
	return &Catalog{
		client: client, kinds: map[GroupVersionKind]*cell[known]{}, documents: map[string]*published{},
		changed: map[string]time.Time{},
	}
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
	c.mu.Lock()
	entry, changed := c.kinds[gvk], c.changed[gvk.Group]
	c.mu.Unlock()
	if entry == nil { // Only kinds that exist get an entry, so that misspelt ones take no memory.
		if _, err := c.client.Resource(ctx, gvk); err != nil {
			return nil, err
		}
		entry = c.entry(gvk)
	}
	now := time.Now()
	since := now.Add(-maxAge)
	if reload {
		since = now
	} else if now.Sub(changed) < publishDelay {
		since = now.Add(-unsettledAge)
	}
	if changed.After(since) {
		since = changed
	}
	result, err := entry.get(ctx, since, func(ctx context.Context, old known) (known, error) {
		fresh, err := c.load(ctx, gvk, old, since, reload || !changed.IsZero())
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

func (c *Catalog) entry(gvk GroupVersionKind) *cell[known] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kinds[gvk] == nil {
		c.kinds[gvk] = new(cell[known])
	}
	return c.kinds[gvk]
}

// load prefers OpenAPI, which clusters share. The server publishes that a moment after a CRD changes, so the CRD itself
// is read where the kind is missing or may have just changed.
func (c *Catalog) load(ctx context.Context, gvk GroupVersionKind, old known, since time.Time, unsure bool) (known, error) {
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

func (c *Catalog) fromOpenAPI(ctx context.Context, gvk GroupVersionKind, since time.Time) (*Type, error) {
	index, err := c.index.get(ctx, since, c.readIndex)
	if err != nil {
		return nil, err
	}
	path := documentPath(gvk)
	hash, listed := index[path]
	if !listed {
		return nil, ErrNoSchema
	}
	c.mu.Lock()
	entry := c.documents[path]
	if entry == nil || entry.hash != hash {
		entry = &published{hash: hash}
		c.documents[path] = entry
	}
	c.mu.Unlock()
	if hash != "" {
		since = time.Time{} // a hash names one content for ever
	}
	doc, err := entry.get(ctx, since, func(ctx context.Context, _ *document) (*document, error) {
		return c.readDocument(ctx, path, hash)
	})
	if err != nil {
		return nil, err
	}
	if doc.kinds[gvk] == nil {
		return nil, ErrNoSchema
	}
	return doc.kinds[gvk], nil
}

func documentPath(gvk GroupVersionKind) string {
	if gvk.Group == "" {
		return "api/" + gvk.Version
	}
	return "apis/" + gvk.Group + "/" + gvk.Version
}

func (c *Catalog) readIndex(ctx context.Context, _ map[string]string) (map[string]string, error) {
	var index struct {
		Paths map[string]struct {
			URL string `json:"serverRelativeURL"`
		} `json:"paths"`
	}
	data, err := c.client.Do(ctx, kube.Request{Path: "/openapi/v3"})
	if err == nil {
		err = json.Unmarshal(data, &index, lenient)
	}
	hashes := make(map[string]string, len(index.Paths))
	for path, entry := range index.Paths {
		_, hashes[path], _ = strings.Cut(entry.URL, "?hash=")
	}
	return hashes, err
}

// download names no hash. With an old one the server redirects, and forgets any prefix of a proxy in front of it.
func (c *Catalog) download(ctx context.Context, path string) ([]byte, error) {
	data, err := c.client.Do(ctx, kube.Request{Path: "/openapi/v3/" + path})
	if apierrors.IsNotFound(err) {
		return nil, ErrNoSchema
	}
	return data, err
}

// shared maps a hash to a weak.Pointer[document], for as long as any catalog holds that document.
var shared sync.Map

func (c *Catalog) readDocument(ctx context.Context, path, hash string) (*document, error) {
	if doc := sharedDocument(hash); doc != nil {
		return doc, nil
	}
	data, err := c.download(ctx, path)
	if err != nil {
		return nil, err
	}
	// The hash is computed as the server does it, not believed, so that no cluster can plant a schema in another.
	hash = fmt.Sprintf("%X", sha512.Sum512(data))
	if doc := sharedDocument(hash); doc != nil {
		return doc, nil
	}
	doc, err := parseDocument(data)
	if err != nil {
		return nil, err
	}
	pointer := weak.Make(doc)
	shared.Store(hash, pointer)
	runtime.AddCleanup(doc, func(hash string) { shared.CompareAndDelete(hash, pointer) }, hash)
	return doc, nil
}

func sharedDocument(hash string) *document {
	if pointer, ok := shared.Load(hash); ok {
		return pointer.(weak.Pointer[document]).Value()
	}
	return nil
}
