package schema

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/kube"
)

const snapshotFormat = "plumb.dev/schema/v1"

// A snapshotFile is the saved form of a cluster's schema.
type snapshotFile struct {
	Format     string                 `json:"format"`
	Kubernetes string                 `json:"kubernetes"`
	APIs       map[string]*savedGroup `json:"apis"` // by apiVersion
}

type savedGroup struct {
	Namespaced map[string]bool `json:"namespaced"` // by kind
	OpenAPI    jsontext.Value  `json:"openapi,omitzero"`

	document func() (*document, error)
}

// Save writes the schema and scope of every kind that the cluster serves, as JSON for [Load]. An unchanged cluster
// gives the same bytes. It returns the group-versions whose schema could not be read, and which have none
// in the file.
func (c *Catalog) Save(ctx context.Context, w io.Writer) (skipped []error, err error) {
	c.client.Rediscover()
	api, err := c.client.API(ctx)
	if err != nil {
		return nil, err
	}
	file := snapshotFile{Format: snapshotFormat, Kubernetes: api.Version, APIs: map[string]*savedGroup{}}
	for _, r := range api.Resources {
		group := file.APIs[r.APIVersion()]
		if group == nil {
			group = &savedGroup{Namespaced: map[string]bool{}}
			file.APIs[r.APIVersion()] = group
			if group.OpenAPI, err = c.essentials(ctx, documentPath(r.GroupVersionKind)); ctx.Err() != nil {
				return nil, ctx.Err()
			} else if err != nil {
				skipped = append(skipped, fmt.Errorf("%s: %w", r.APIVersion(), err))
			}
		}
		group.Namespaced[r.Kind] = r.Namespaced
	}
	if len(skipped) > 0 && len(skipped) == len(file.APIs) {
		return nil, fmt.Errorf("no schema could be read: %w", skipped[0])
	}
	return skipped, json.MarshalWrite(w, file, lenient, json.Deterministic(true))
}

// essentials returns a group-version's OpenAPI without what Plumb does not read.
func (c *Catalog) essentials(ctx context.Context, path string) (jsontext.Value, error) {
	ctx, cancel := context.WithTimeout(ctx, loadLimit)
	defer cancel()
	data, err := c.download(ctx, path)
	if err != nil {
		return nil, err
	}
	var api openAPI
	if err := json.Unmarshal(data, &api, lenient); err != nil {
		return nil, err
	}
	return json.Marshal(api, lenient, json.Deterministic(true))
}

// A Snapshot is a cluster's saved schema. It is a Source that needs no cluster, and is safe for concurrent use.
type Snapshot struct {
	file snapshotFile
}

// Load reads what [Catalog.Save] wrote. Each group-version is parsed when it is first needed.
func Load(data []byte) (*Snapshot, error) {
	var s Snapshot
	if err := json.Unmarshal(data, &s.file, lenient); err != nil || s.file.Format != snapshotFormat ||
		slices.Contains(slices.Collect(maps.Values(s.file.APIs)), nil) {
		return nil, errors.New("not a saved schema, or a damaged one; save it again")
	}
	for _, group := range s.file.APIs {
		group.document = sync.OnceValues(func() (*document, error) {
			if group.OpenAPI == nil {
				return &document{}, nil
			}
			return parseDocument(group.OpenAPI)
		})
	}
	return &s, nil
}

// Version returns that of Kubernetes, such as v1.34.3.
func (s *Snapshot) Version() string { return s.file.Kubernetes }

// APIVersions lists each group/version and group/version/Kind, sorted, as Helm's capabilities do.
func (s *Snapshot) APIVersions() []string {
	var versions []string
	for version, group := range s.file.APIs {
		versions = append(versions, version)
		for kind := range group.Namespaced {
			versions = append(versions, version+"/"+kind)
		}
	}
	slices.Sort(versions)
	return versions
}

// Type returns a kind's type.
func (s *Snapshot) Type(_ context.Context, gvk GroupVersionKind) (*Type, error) {
	group, err := s.group(gvk)
	if err != nil {
		return nil, err
	}
	doc, err := group.document()
	if err == nil && doc.kinds[gvk] == nil {
		err = ErrNoSchema
	}
	if err != nil {
		return nil, fmt.Errorf("reading the saved schema of %s in %s: %w", gvk.Kind, gvk.GroupVersion(), err)
	}
	return doc.kinds[gvk], nil
}

// Namespaced reports whether a kind's objects live in namespaces.
func (s *Snapshot) Namespaced(_ context.Context, gvk GroupVersionKind) (bool, error) {
	group, err := s.group(gvk)
	return err == nil && group.Namespaced[gvk.Kind], err
}

func (s *Snapshot) group(gvk GroupVersionKind) (*savedGroup, error) {
	version := gvk.GroupVersion().String()
	advice := "check its spelling, or save the schema again once its CRD is installed"
	if group := s.file.APIs[version]; group != nil {
		if _, ok := group.Namespaced[gvk.Kind]; ok {
			return group, nil
		}
		if kind, _ := closest(gvk.Kind, maps.Keys(group.Namespaced)); kind != "" {
			advice = "did you mean " + kind + "?"
		}
	}
	var others []string
	for other, group := range s.file.APIs {
		if _, ok := group.Namespaced[gvk.Kind]; ok {
			others = append(others, other)
		}
	}
	if slices.Sort(others); len(others) > 0 {
		advice = "use " + strings.Join(others, " or ")
	}
	return nil, fmt.Errorf("%w (%s in %s); %s", kube.ErrUnknownKind, gvk.Kind, version, advice)
}
