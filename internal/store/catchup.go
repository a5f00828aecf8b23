package store

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/kube"
)

// CatchUp makes the Applications and ApplicationSets at least as new as they were when it was called, however far
// their watches lag.
func (s *Store) CatchUp(ctx context.Context) error {
	if err := s.Apps.catchUp(ctx, s.Client); err != nil {
		return err
	}
	return s.Sets.catchUp(ctx, s.Client)
}

func (m *Mirror[T]) catchUp(ctx context.Context, client *kube.Client) error {
	versions, namespaces := map[Name]string{}, map[string]bool{}
	m.mu.RLock()
	for name, it := range m.items {
		versions[name], namespaces[name.Namespace] = it.version, true
	}
	m.mu.RUnlock()
	for namespace := range namespaces {
		selection := kube.Selection{Resource: m.resource, Namespace: namespace, MetadataOnly: true}
		_, err := client.Each(ctx, selection, func(object []byte) error {
			header, err := kube.ReadHeader(object)
			held, known := versions[Name{namespace, header.Name}]
			if err != nil || !known || !kube.Newer(header.ResourceVersion, held) {
				return err
			}
			if object, err = client.Call(ctx, m.resource, namespace, header.Name, kube.Request{}); err == nil {
				m.Written(object)
			} else if !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
