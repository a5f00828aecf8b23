package store

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
)

// A Name identifies an object of a known kind.
type Name struct{ Namespace, Name string }

// NameOf returns the name of the object that has this metadata.
func NameOf(meta *argo.Meta) Name { return Name{Namespace: meta.Namespace, Name: meta.Name} }

func (n Name) String() string { return n.Namespace + "/" + n.Name }

// A Mirror is a watched, typed copy of one kind. Its objects are shared: read them, never change them.
type Mirror[T any] struct {
	resource kube.Resource
	decode   func([]byte) (*T, error)
	scope    atomic.Pointer[string] // the namespace that Run follows

	// changing keeps changes, and so the calls of subscribers, in order. Readers never wait for it.
	changing    sync.Mutex
	subscribers []func(old, current *T)
	written     map[Name]bool // during a list, what has been written since it began
	lead        *lead         // set by catchUp, until the next list

	mu    sync.RWMutex
	items map[Name]item[T]
	err   error

	answered chan struct{}
	answer   sync.Once
}

type item[T any] struct {
	value        *T
	uid, version string
	// stored is value as it was before amend, if that is set.
	stored *T
	amend  func(*T)
}

// NewMirror returns an empty mirror, which Run fills. An object that does not decode is logged, and counts as absent.
func NewMirror[T any](resource kube.Resource, decode func([]byte) (*T, error)) *Mirror[T] {
	return &Mirror[T]{resource: resource, decode: decode, items: map[Name]item[T]{}, answered: make(chan struct{})}
}

// Get returns one object, or nil.
func (m *Mirror[T]) Get(namespace, name string) *T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.items[Name{namespace, name}].value
}

// All returns every object, in no order.
func (m *Mirror[T]) All() []*T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	all := make([]*T, 0, len(m.items))
	for _, it := range m.items {
		all = append(all, it.value)
	}
	return all
}

// Subscribe calls changed for each object that is there, then for every change in order. old is nil for a new
// object, and current for a deleted one. changed may read mirrors, but must not block or write.
func (m *Mirror[T]) Subscribe(changed func(old, current *T)) {
	m.changing.Lock()
	defer m.changing.Unlock()
	m.subscribers = append(m.subscribers, changed)
	for _, value := range m.All() {
		changed(nil, value)
	}
}

// Wait blocks until the first list has been answered, and returns why the mirror is not current, if it is not.
func (m *Mirror[T]) Wait(ctx context.Context) error {
	select {
	case <-m.answered:
	case <-ctx.Done():
		return ctx.Err()
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.err
}

// Run follows one namespace, or all if it is empty, until ctx ends. It keeps the objects whose namespace admit
// accepts; a nil admit accepts all.
func (m *Mirror[T]) Run(ctx context.Context, client *kube.Client, namespace string, admit func(string) bool) {
	m.scope.Store(&namespace)
	var listed map[Name]bool
	client.Follow(ctx, kube.Selection{Resource: m.resource, Namespace: namespace}, func(event kube.Event) {
		name := Name{event.Object.Namespace, event.Object.Name}
		switch event.Type {
		case kube.Listing:
			listed = map[Name]bool{}
			m.changing.Lock()
			m.written, m.lead = map[Name]bool{}, nil
			m.changing.Unlock()
		case kube.Put:
			if admit == nil || admit(name.Namespace) {
				m.put(event.Object, event.JSON, listed != nil)
				if listed != nil {
					listed[name] = true
				}
			}
		case kube.Deleted:
			m.remove(name)
		case kube.Listed:
			m.remove(m.others(listed)...)
			m.changing.Lock()
			m.written = nil
			m.changing.Unlock()
			listed = nil
			m.report(nil)
		case kube.Failed, kube.Resumed:
			m.report(event.Err)
		}
	})
}

// Written takes in the server's answer to an update, so that the writer reads its own write before the watch tells.
// It returns that version of the object, or nil if the mirror has moved on.
func (m *Mirror[T]) Written(object []byte) *T {
	header, err := kube.ReadHeader(object)
	if err != nil {
		return nil
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	name := Name{header.Namespace, header.Name}
	// An object that has been deleted meanwhile must not come back.
	if m.items[name].uid == header.UID {
		m.putLocked(header, object, false)
		if m.written != nil {
			m.written[name] = true
		}
	}
	if held := m.items[name]; held.version == header.ResourceVersion {
		return held.value
	}
	return nil
}

func (m *Mirror[T]) put(header kube.Header, object []byte, listing bool) {
	m.changing.Lock()
	defer m.changing.Unlock()
	if !m.lead.outdates(Name{header.Namespace, header.Name}, header.ResourceVersion) {
		m.putLocked(header, object, listing)
	}
}

func (m *Mirror[T]) putLocked(header kube.Header, object []byte, listing bool) {
	name := Name{header.Namespace, header.Name}
	held, known := m.items[name]
	// A list is believed even where it goes back, as it does after etcd has been restored, but not over a later write.
	listing = listing && !m.written[name]
	if known && (held.version == header.ResourceVersion || !listing && !kube.Newer(header.ResourceVersion, held.version)) {
		return
	}
	value, err := m.decode(object)
	if err != nil {
		slog.Error("cannot read an object", "kind", m.resource.Kind, "name", name.String(), "error", err)
		value = nil
	}
	if held.uid != header.UID {
		held.amend = nil
	}
	m.set(name, item[T]{uid: header.UID, version: header.ResourceVersion, stored: value, amend: held.amend})
}

// Amend lays an edit over this and each later version of an object, in place of the last edit, and in this process
// alone. amend gets a shallow copy; nil is no edit.
func (m *Mirror[T]) Amend(name Name, uid string, amend func(*T)) {
	m.changing.Lock()
	defer m.changing.Unlock()
	if held, known := m.items[name]; known && held.uid == uid && (amend != nil || held.amend != nil) {
		held.amend = amend
		m.set(name, held)
	}
}

// Stored is Get without the edit of Amend.
func (m *Mirror[T]) Stored(namespace, name string) *T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.items[Name{namespace, name}].stored
}

func (m *Mirror[T]) remove(names ...Name) {
	m.changing.Lock()
	defer m.changing.Unlock()
	for _, name := range names {
		m.set(name, item[T]{})
	}
}

func (m *Mirror[T]) set(name Name, it item[T]) {
	if it.value = it.stored; it.stored != nil && it.amend != nil {
		it.value = new(*it.stored)
		it.amend(it.value)
	}
	m.mu.Lock()
	old := m.items[name].value
	if it.value == nil {
		delete(m.items, name)
	} else {
		m.items[name] = it
	}
	m.mu.Unlock()
	if old != nil || it.value != nil {
		for _, changed := range m.subscribers {
			changed(old, it.value)
		}
	}
}

func (m *Mirror[T]) others(listed map[Name]bool) []Name {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var names []Name
	for name := range m.items {
		if !listed[name] {
			names = append(names, name)
		}
	}
	return names
}

func (m *Mirror[T]) report(err error) {
	m.mu.Lock()
	if err != nil && m.err == nil {
		slog.Warn("cannot watch", "resource", m.resource.Plural, "error", err)
	}
	m.err = err
	m.mu.Unlock()
	m.answer.Do(func() { close(m.answered) })
}
