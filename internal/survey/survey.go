// Package survey reads many live objects from the server in few requests.
package survey

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// ListFrom is the number of objects of one kind and namespace from which one list costs less than asking for each.
const ListFrom = 10

type spot struct {
	kind      schema.GroupVersionKind
	namespace string
}

// A Survey reads the live objects of one comparison. It is safe for concurrent use.
type Survey struct {
	rollout.Live
	lists map[spot]func() (map[string][]byte, error)
}

// New returns a survey of the items. It sends no request yet.
func New(ctx context.Context, client *kube.Client, items []*rollout.Item) *Survey {
	s := &Survey{Live: rollout.Direct(client), lists: map[spot]func() (map[string][]byte, error){}}
	wanted := map[spot]map[string]bool{}
	for _, item := range items {
		at := spot{item.Resource.GroupVersionKind, item.Key.Namespace}
		if wanted[at] == nil {
			wanted[at] = map[string]bool{}
		}
		names := wanted[at]
		if names[item.Key.Name] = true; len(names) != ListFrom {
			continue
		}
		s.lists[at] = sync.OnceValues(func() (map[string][]byte, error) {
			found := map[string][]byte{}
			selection := kube.Selection{Resource: item.Resource, Namespace: at.namespace}
			_, err := client.Each(ctx, selection, func(data []byte) error {
				header, err := kube.ReadHeader(data)
				if names[header.Name] {
					found[header.Name] = data
				}
				return err
			})
			return found, err
		})
	}
	return s
}

// Read returns an item's live object, or nil. Whoever may not list its kind asks for the one object.
func (s *Survey) Read(ctx context.Context, item *rollout.Item) (manifest.Object, error) {
	if list := s.lists[spot{item.Resource.GroupVersionKind, item.Key.Namespace}]; list != nil {
		if found, err := list(); err == nil && found[item.Key.Name] == nil {
			return nil, nil
		} else if err == nil {
			return manifest.FromJSON(found[item.Key.Name])
		}
	}
	return s.Get(ctx, item.Resource, item.Key)
}
