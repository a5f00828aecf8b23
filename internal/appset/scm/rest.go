package scm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// get reads the JSON at a URL into a new T, whose fields match members in any case. An empty answer is not found.
func get[T any](ctx context.Context, h host, location string) (value T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return value, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := h.client.Do(request)
	if err != nil {
		return value, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNoContent {
		return value, errNotFound
	}
	if err := json.UnmarshalRead(response.Body, &value, json.MatchCaseInsensitiveNames(true)); err != nil {
		return value, fmt.Errorf("%s did not answer with the JSON of its API", request.URL.Redacted())
	}
	return value, nil
}

// at returns the URL of a path below the API. Slashes in the parts stay, and all else is escaped.
func (h host) at(parts ...string) string {
	return h.api + (&url.URL{Path: "/" + strings.Join(parts, "/")}).EscapedPath()
}

// A list is the member of an answer that holds its items.
type list[T any] struct {
	items   []T
	present bool
}

func (l *list[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	l.present = true
	return json.UnmarshalDecode(decoder, &l.items)
}

var errNoList = errors.New("the service's answer holds no list")

// or returns the items, or the request's error. An answer of another shape, such as a proxy's, is no empty list.
func (l *list[T]) or(err error) ([]T, error) {
	if !l.present {
		return nil, cmp.Or(err, errNoList)
	}
	return l.items, err
}
