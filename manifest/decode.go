package manifest

import (
	"errors"
	"fmt"
	"strings"
)

// Decode returns the objects in a file of YAML or JSON, read as kubectl reads them. Lists give their items. Empty
// documents and those that are plainly no manifests are skipped.
//
// The error joins one *Error for each fault. The sound objects are returned even then, so that a caller can check
// them too, but they are not the whole file: never prune by them.
func Decode(file string, data []byte) ([]Manifest, error) {
	return (&decoder{reader: reader{file: file}}).decode(data)
}

// DecodeRendered is Decode for the output of the template in file. Origins and errors have no line, since the text is
// not the file's, and a document that is no manifest is a fault.
func DecodeRendered(file string, data []byte) ([]Manifest, error) {
	return (&decoder{reader: reader{file: file, rendered: true}}).decode(data)
}

// DecodeValues returns the value of each document that is not empty, by the rules of Decode but of any shape.
func DecodeValues(file string, data []byte) ([]any, error) {
	var values []any
	r := reader{file: file}
	r.read(data, func(doc document) { values = append(values, doc.value) })
	if len(r.faults) > 0 {
		return nil, errors.Join(r.faults...)
	}
	return values, nil
}

// DecodeValue is DecodeValues for a file of one document. An empty file gives nil.
func DecodeValue(file string, data []byte) (any, error) {
	values, err := DecodeValues(file, data)
	if len(values) == 0 {
		return nil, err
	}
	if len(values) > 1 {
		return nil, &Error{File: file, Err: fmt.Errorf("found %d documents, but only one is allowed", len(values))}
	}
	return values[0], nil
}

// A decoder picks the manifests out of a file's documents.
type decoder struct {
	reader
	manifests []Manifest
}

func (d *decoder) decode(data []byte) ([]Manifest, error) {
	d.read(data, func(doc document) {
		origin := Origin{File: d.file, Line: doc.line, Text: doc.text}
		if d.rendered {
			origin.Line = 0
		}
		items, isArray := doc.value.([]any)
		if !isArray {
			d.add(doc.value, origin, d.rendered)
		}
		for i, item := range items {
			origin.Within = Path{}.Item(i, "")
			d.add(item, origin, d.rendered)
		}
	})
	return d.manifests, errors.Join(d.faults...)
}

// add takes a value that may be a manifest or a List. Where one is expected, any other value is a fault.
func (d *decoder) add(value any, origin Origin, expected bool) {
	o, isMap := value.(map[string]any)
	m := Manifest{Object: o, Origin: origin}
	switch text, _ := value.(string); {
	case strings.HasPrefix(text, "version https://git-lfs."): // skipping it could prune the objects that it stands for
		d.reject(m, nil, "found a Git LFS pointer in place of the file's content")
	case value == nil || isMap && len(o) == 0 || !expected && !resemblesManifest(o):
	case !isMap:
		d.reject(m, nil, "found "+TypeName(value)+" where an object with apiVersion and kind belongs")
	case isList(o):
		d.addItems(m)
	case d.identified(m):
		d.manifests = append(d.manifests, m)
	}
}

// resemblesManifest reports whether o has two of the three fields that every manifest has, in any case of letters.
func resemblesManifest(o Object) bool {
	found := 0
	for key := range o {
		if strings.EqualFold(key, "apiVersion") || strings.EqualFold(key, "kind") ||
			strings.EqualFold(key, "metadata") {
			found++
		}
	}
	return found >= 2 || o.Kind() == "List" && o["items"] != nil
}

func isList(o Object) bool {
	_, hasItems := o["items"]
	return o.Kind() == "List" || hasItems && strings.HasSuffix(o.Kind(), "List")
}

func (d *decoder) addItems(list Manifest) {
	value, present := list.Object["items"]
	items, ok := value.([]any)
	if !present {
		d.reject(list, Fields("items"), "is missing")
	} else if !ok && value != nil {
		d.reject(list, Fields("items"), "is "+TypeName(value)+", but must be a list")
	}
	for i, item := range items {
		// The API server leaves the type out of the items of a typed list.
		kind := strings.TrimSuffix(list.Object.Kind(), "List")
		if o, _ := item.(map[string]any); kind != "" && len(o) > 0 && o["kind"] == nil && o["apiVersion"] == nil {
			o["apiVersion"], o["kind"] = list.Object["apiVersion"], kind
		}
		origin := list.Origin
		origin.Within = origin.Within.Field("items").Item(i, "")
		d.add(item, origin, true)
	}
}

// identified checks the fields that say which object m is.
func (d *decoder) identified(m Manifest) bool {
	before := len(d.faults)
	d.needString(m, true, "apiVersion")
	d.needString(m, true, "kind")
	if version := m.Object.APIVersion(); version != "" && m.Object.GVK().Version == "" {
		d.reject(m, Fields("apiVersion"), "must be a version, or a group and a version, such as v1 or apps/v1")
	}
	if metadata := m.Object["metadata"]; metadata != nil && m.Object.Map("metadata") == nil {
		d.reject(m, Fields("metadata"), "is "+TypeName(metadata)+", but must be a map")
	} else {
		d.needString(m, m.Object.String("metadata", "generateName") == "", "metadata", "name")
		d.needString(m, false, "metadata", "generateName")
		d.needString(m, false, "metadata", "namespace")
	}
	return len(d.faults) == before
}

func (d *decoder) needString(m Manifest, required bool, keys ...string) {
	switch value := m.Object.Get(keys...); value.(type) {
	case nil, string:
		if required && (value == nil || value == "") {
			d.reject(m, Fields(keys...), "is missing")
		}
	case map[string]any, []any:
		d.reject(m, Fields(keys...), "is "+TypeName(value)+", but must be a string")
	default:
		d.reject(m, Fields(keys...), "is "+m.Describe(Fields(keys...), value)+", but must be a string; quote it")
	}
}

func (d *decoder) reject(m Manifest, path Path, problem string) {
	d.faults = append(d.faults, m.Fault(path, errors.New(problem)))
}
