package kube

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/manifest"
)

// pageSize bounds the memory that a list takes, here and in the server.
const pageSize = "500"

// lenient reads whatever the server stored, and skips checks that cost time.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// A Selection is some of the objects of one resource.
type Selection struct {
	Resource
	Namespace      string // empty for all
	Labels, Fields string // selectors
	// MetadataOnly leaves out all but the objects' metadata.
	MetadataOnly bool
}

func (s Selection) request(query url.Values, partialKind string) (Request, error) {
	if s.Labels != "" {
		query.Set("labelSelector", s.Labels)
	}
	if s.Fields != "" {
		query.Set("fieldSelector", s.Fields)
	}
	path, err := s.Path(s.Namespace, "")
	request := Request{Path: path, Query: query}
	if s.MetadataOnly {
		request.Accept = "application/json;as=" + partialKind + ";g=meta.k8s.io;v=v1,application/json"
	}
	return request, err
}

// Each calls visit with the JSON of every selected object, page by page, and returns the list's resourceVersion.
// The JSON is visit's to keep.
func (c *Client) Each(ctx context.Context, s Selection, visit func(object []byte) error) (string, error) {
	// The items of a built-in kind's list do not say what they are.
	typeMeta := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,`, s.APIVersion(), s.Kind)
	query := url.Values{"limit": {pageSize}}
	for {
		var page struct {
			Metadata struct {
				ResourceVersion string `json:"resourceVersion"`
				Continue        string `json:"continue"`
			} `json:"metadata"`
			Items []jsontext.Value `json:"items"`
		}
		request, err := s.request(query, "PartialObjectMetadataList")
		if err != nil {
			return "", err
		}
		data, err := c.Do(ctx, request)
		if err != nil {
			return "", err
		}
		if err := json.Unmarshal(data, &page, lenient); err != nil {
			return "", fmt.Errorf("reading a list of %s: %w", s.Plural, err)
		}
		for _, item := range page.Items {
			if bytes.HasPrefix(item, []byte(`{"metadata"`)) {
				item = slices.Concat(typeMeta, item[1:])
			}
			if err := visit(item); err != nil {
				return "", err
			}
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// List returns every selected object.
func (c *Client) List(ctx context.Context, s Selection) ([]manifest.Object, error) {
	var objects []manifest.Object
	_, err := c.Each(ctx, s, func(data []byte) error {
		o, err := manifest.FromJSON(data)
		objects = append(objects, o)
		return err
	})
	return objects, err
}
