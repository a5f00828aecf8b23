package manifest

// A Manifest is an object together with the place where it was written.
type Manifest struct {
	Object Object
	Origin Origin
}

// An Origin says where an object was written. It keeps the text, so that a field's line is found only when needed.
type Origin struct {
	// File is relative to the root of the repository or folder.
	File string
	// Line is the line of File at which Text starts, from 1. It is 0 where Text is not a part of File, as with the
	// output of a template.
	Line int
	// Text is the YAML or JSON document that holds the object. It may be empty.
	Text string
	// Within leads from the root of the document to the object, for an item of a List.
	Within Path
}

// A Packed manifest holds its object as JSON, which takes a tenth of the memory.
type Packed struct {
	JSON   []byte
	Origin Origin
}

// Pack returns the manifest in its compact form.
func (m Manifest) Pack() (Packed, error) {
	data, err := m.Object.JSON()
	return Packed{JSON: data, Origin: m.Origin}, err
}

// Unpack returns a new copy of the manifest, which the caller may change.
func (p Packed) Unpack() (Manifest, error) {
	o, err := FromJSON(p.JSON)
	return Manifest{Object: o, Origin: p.Origin}, err
}
