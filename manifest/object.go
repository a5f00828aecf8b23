// Package manifest holds Kubernetes objects as plain JSON values, and remembers where each was written.
package manifest

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// An Object is a Kubernetes object. Its values are nil, bool, int64, float64, string, []any and map[string]any.
// Its readers return the zero value for whatever is absent or of another type, so they are safe on any input.
type Object map[string]any

// APIVersion returns the object's apiVersion.
func (o Object) APIVersion() string { return o.String("apiVersion") }

// Kind returns the object's kind.
func (o Object) Kind() string { return o.String("kind") }

// Name returns metadata.name.
func (o Object) Name() string { return o.String("metadata", "name") }

// Namespace returns metadata.namespace.
func (o Object) Namespace() string { return o.String("metadata", "namespace") }

// Annotation returns the value of one annotation.
func (o Object) Annotation(name string) string { return o.String("metadata", "annotations", name) }

// Label returns the value of one label.
func (o Object) Label(name string) string { return o.String("metadata", "labels", name) }

// GVK returns the object's group, version and kind.
func (o Object) GVK() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(o.APIVersion(), o.Kind())
}

// Key returns the object's identity.
func (o Object) Key() Key {
	gvk := o.GVK()
	return Key{Group: gvk.Group, Kind: gvk.Kind, Namespace: o.Namespace(), Name: o.Name()}
}

// Get returns the value under a chain of map keys, or nil.
func (o Object) Get(keys ...string) any {
	var value any = map[string]any(o)
	for _, key := range keys {
		parent, _ := value.(map[string]any)
		value = parent[key]
	}
	return value
}

// String returns the string under a chain of map keys.
func (o Object) String(keys ...string) string {
	s, _ := o.Get(keys...).(string)
	return s
}

// Bool returns the boolean under a chain of map keys.
func (o Object) Bool(keys ...string) bool {
	b, _ := o.Get(keys...).(bool)
	return b
}

// Int returns the integer under a chain of map keys, and whether there is one.
func (o Object) Int(keys ...string) (int64, bool) {
	n, ok := o.Get(keys...).(int64)
	return n, ok
}

// Map returns the map under a chain of map keys. It shares memory with o.
func (o Object) Map(keys ...string) Object {
	m, _ := o.Get(keys...).(map[string]any)
	return m
}

// List returns the list under a chain of map keys. It shares memory with o.
func (o Object) List(keys ...string) []any {
	list, _ := o.Get(keys...).([]any)
	return list
}

// Maps returns those items of a list that are maps. They share memory with o.
func (o Object) Maps(keys ...string) []Object {
	list := o.List(keys...)
	maps := make([]Object, 0, len(list))
	for _, item := range list {
		if m, ok := item.(map[string]any); ok {
			maps = append(maps, m)
		}
	}
	return maps
}

// Set stores value under a chain of map keys, and makes the maps on the way.
func (o Object) Set(value any, keys ...string) {
	parent := map[string]any(o)
	for _, key := range keys[:len(keys)-1] {
		child, _ := parent[key].(map[string]any)
		if child == nil {
			child = map[string]any{}
			parent[key] = child
		}
		parent = child
	}
	parent[keys[len(keys)-1]] = value
}

// Delete removes the value under a chain of map keys.
func (o Object) Delete(keys ...string) {
	delete(o.Map(keys[:len(keys)-1]...), keys[len(keys)-1])
}

// Clone returns a deep copy.
func (o Object) Clone() Object {
	if o == nil {
		return nil
	}
	return runtime.DeepCopyJSON(o)
}
