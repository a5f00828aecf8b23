package local

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apischema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// listFrom is the number of objects of one kind and namespace from which one list costs less than asking for each.
const listFrom = 10

type spot struct {
	kind      apischema.GroupVersionKind
	namespace string
}

// A survey reads the live objects of one comparison in few requests.
type survey struct {
	rollout.Live
	lists map[spot]func() (map[string][]byte, error)
}

func newSurvey(ctx context.Context, client *kube.Client, items []*rollout.Item) *survey {
	s := &survey{Live: rollout.Direct(client), lists: map[spot]func() (map[string][]byte, error){}}
	wanted := map[spot]map[string]bool{}
	for _, item := range items {
		at := spot{item.Resource.GroupVersionKind, item.Key.Namespace}
		if wanted[at] == nil {
			wanted[at] = map[string]bool{}
		}
		names := wanted[at]
		if names[item.Key.Name] = true; len(names) != listFrom {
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

// read returns an item's live object, or nil. Whoever may not list its kind asks for the one object.
func (s *survey) read(ctx context.Context, item *rollout.Item) (manifest.Object, error) {
	if list := s.lists[spot{item.Resource.GroupVersionKind, item.Key.Namespace}]; list != nil {
		if found, err := list(); err == nil && found[item.Key.Name] == nil {
			return nil, nil
		} else if err == nil {
			return manifest.FromJSON(found[item.Key.Name])
		}
	}
	return s.Get(ctx, item.Resource, item.Key)
}

// A tracked object is one that is tied to an Application.
type tracked struct {
	resource kube.Resource
	key      manifest.Key
}

// findTracked lists the metadata of every kind, and returns the objects of each Application. With no status to say
// which kinds an Application had, only that finds the objects that have left its source.
func (w *Workspace) findTracked(ctx context.Context, namespaces []string) (map[string][]tracked, []string) {
	var resources []kube.Resource
	for _, r := range w.Cluster.api.Resources {
		preferred, _ := w.Cluster.api.Find(r.GroupKind().WithVersion(""))
		if r.Version == preferred.Version && r.Allows("list") && r.Allows("delete") &&
			r.GroupKind() != kube.CRDs.GroupKind() && !w.settings.Excludes(argo.InClusterServer, r.GroupKind()) {
			resources = append(resources, r)
		}
	}
	var mu sync.Mutex
	owned, unread := map[string][]tracked{}, map[string]bool{}
	for _, version := range w.Cluster.api.Down {
		unread[version] = true
	}
	list := func(r kube.Resource, namespace string) error {
		selection := kube.Selection{Resource: r, Namespace: namespace, MetadataOnly: true}
		_, err := w.Cluster.client.Each(ctx, selection, func(data []byte) error {
			header, err := kube.ReadHeader(data)
			key := manifest.Key{Group: r.Group, Kind: r.Kind, Namespace: header.Namespace, Name: header.Name}
			if owner := w.settings.Tracking.Owner(key, header.Labels, header.Annotations); owner != "" &&
				len(header.Owners) == 0 {
				mu.Lock()
				defer mu.Unlock()
				owned[owner] = append(owned[owner], tracked{r, key})
			}
			return err
		})
		return err
	}
	each(len(resources), func(i int) {
		r := resources[i]
		err := list(r, "")
		if apierrors.IsForbidden(err) && r.Namespaced {
			err = nil
			for _, namespace := range namespaces {
				err = cmp.Or(list(r, namespace), err)
			}
		}
		if err != nil {
			mu.Lock()
			defer mu.Unlock()
			unread[r.Kind] = true
		}
	})
	if kinds := slices.Sorted(maps.Keys(unread)); len(kinds) > 0 {
		return owned, []string{fmt.Sprintf("%s could not be listed (%s), so objects that have left the source may be missed",
			phrase.Count(len(kinds), "kind"), few(kinds))}
	}
	return owned, nil
}

func few(names []string) string { return phrase.List(names, 6) }
