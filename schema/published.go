package schema

import (
	"context"
	"crypto/sha512"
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
