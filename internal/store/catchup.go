package store

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/kube"
)

// CatchUp sees to it that no Application or ApplicationSet is shown as older than it was when it was called, however
// far their watches lag. One that has been deleted is dropped; one that is new is absent until the watch tells of it.
func (s *Store) CatchUp(ctx context.Context) error {
	if err := s.Apps.catchUp(ctx, s.Client); err != nil {
		return err
	}
	return s.Sets.catchUp(ctx, s.Client)
}

// A lead is what a mirror knows ahead of its watch.
type lead struct {
	// version is the moment that the mirror has caught up with.
	version string
	// awaited holds the version that each object had then, unless the mirror had that already.
	awaited map[Name]string
}

// outdates reports whether a version of an object had been changed or deleted by then.
func (l *lead) outdates(name Name, version string) bool {
	return l != nil && !kube.Newer(version, l.version) && version != l.awaited[name]
}

func (m *Mirror[T]) catchUp(ctx context.Context, client *kube.Client) error {
	scope := m.scope.Load()
	if scope == nil {
		return nil // its first list is still to come
	}
	listed := map[Name]kube.Header{}
	selection := kube.Selection{Resource: m.resource, Namespace: *scope, MetadataOnly: true}
	version, err := client.Each(ctx, selection, func(object []byte) error {
		h, err := kube.ReadHeader(object)
		listed[Name{h.Namespace, h.Name}] = kube.Header{UID: h.UID, ResourceVersion: h.ResourceVersion}
		return err
	})
	if (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) && len(m.All()) == 0 {
		return nil // an installation may do without the kind
	} else if err != nil {
		return err
	}
	behind, ok := m.advance(*scope, version, listed)
	if !ok {
		return m.catchUp(ctx, client)
	}
	for _, name := range behind {
		object, err := client.Call(ctx, m.resource, name.Namespace, name.Name, kube.Request{})
		if err == nil {
			m.Written(object)
		} else if !apierrors.IsNotFound(err) {
			return err
		}
		m.dropOlder(name, listed[name].ResourceVersion) // as it still is, if it has been deleted since the list
	}
	return nil
}

// advance drops the objects that a list shows to be gone, and returns those of which it has a newer version.
// It refuses the list of a scope that the mirror no longer follows, which may lack whole namespaces.
func (m *Mirror[T]) advance(scope, version string, listed map[Name]kube.Header) (behind []Name, ok bool) {
	m.changing.Lock()
	defer m.changing.Unlock()
	if *m.scope.Load() != scope {
		return nil, false
	}
	if m.lead == nil || kube.Newer(version, m.lead.version) {
		m.lead = &lead{version, map[Name]string{}}
		for name, header := range listed {
			if header.ResourceVersion != m.items[name].version {
				m.lead.awaited[name] = header.ResourceVersion
			}
		}
	}
	for name, held := range m.items {
		switch header := listed[name]; {
		case kube.Newer(held.version, version):
		case header.UID != held.uid:
			m.set(name, item[T]{})
		case header.ResourceVersion != held.version:
			behind = append(behind, name)
		}
	}
	return behind, true
}

func (m *Mirror[T]) dropOlder(name Name, version string) {
	m.changing.Lock()
	defer m.changing.Unlock()
	if held, known := m.items[name]; known && kube.Newer(version, held.version) {
		m.set(name, item[T]{})
	}
}
