// Package schema reads what a cluster's OpenAPI says of each kind: its fields, list keys and defaults.
// It checks manifests against that. No schema is compiled in.
//
// A [Catalog] reads types from a cluster, a [Snapshot] from a file that a Catalog saved, and [FromCRD] from a CRD that
// is not installed yet. [Check] finds the faults that the API server would refuse, each with its file, line and field.
package schema

// A Kind is the JSON type of a value.
type Kind uint8

// The kinds of value. Any accepts every value.
const (
	Any Kind = iota
	Object
	List
	String
	Integer
	Number
	Boolean
	IntOrString
	Quantity // a resource quantity of a built-in kind, which the server respells
)

// A Type describes a value. Types can form cycles, are shared, and never change once built.
// A nil *Type means that nothing is known; its methods accept that.
type Type struct {
	Kind Kind
	// Name is the definition's name in OpenAPI, such as io.k8s.api.core.v1.PodSpec. Inline types have none.
	Name   string
	Format string // such as byte, date-time, int32
	// Default is what the schema says an absent value becomes, or nil.
	Default  any
	Nullable bool
	// Custom is set on the types that a CRD declares. The server stores their values as given, and enforces Required.
	Custom bool

	Fields   map[string]*Type // the declared fields of an Object
	Required []string
	// Elem is the type of a List's items, or of the values under an Object's free keys.
	Elem *Type
	// Open is set where an Object keeps fields that it does not declare.
	Open bool

	// Atomic is set on an Object or List that is owned and replaced as one value.
	Atomic bool
	// Keys names the fields that identify an item of a List. A List that is neither atomic nor keyed is a set.
	Keys []string
	// RetainKeys marks a union: an Object, or a List of them, whose members exclude each other.
	RetainKeys bool
}

// Field returns the type of the value under a key of an Object, or nil.
func (t *Type) Field(name string) *Type {
	if t == nil || t.Kind != Object {
		return nil
	}
	if field, ok := t.Fields[name]; ok {
		return field
	}
	return t.Elem
}

// Item returns the type of a List's items, or nil.
func (t *Type) Item() *Type {
	if t == nil || t.Kind != List {
		return nil
	}
	return t.Elem
}
