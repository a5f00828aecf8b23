package schema

import (
	"path"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/manifest"
)

// A GroupVersionKind names a kind in one version.
type GroupVersionKind = runtimeschema.GroupVersionKind

// The definitions whose Go types read more than their OpenAPI says.
const (
	quantityName     = "io.k8s.apimachinery.pkg.api.resource.Quantity"
	rawExtensionName = "io.k8s.apimachinery.pkg.runtime.RawExtension"
	microTimeName    = "io.k8s.apimachinery.pkg.apis.meta.v1.MicroTime"
)

// customTitle marks the OpenAPI documents that the server makes from CRDs.
const customTitle = "Kubernetes CRD Swagger"

// An openAPI is what Plumb reads of one group-version's document.
type openAPI struct {
	Info struct {
		Title string `json:"title"`
	} `json:"info"`
	Components struct {
		Schemas map[string]*definition `json:"schemas"`
	} `json:"components"`
}

// A definition is what Plumb reads of an OpenAPI schema object.
type definition struct {
	Ref        string                 `json:"$ref,omitzero"`
	AllOf      []*definition          `json:"allOf,omitzero"`
	Type       string                 `json:"type,omitzero"`
	Format     string                 `json:"format,omitzero"`
	Default    jsontext.Value         `json:"default,omitzero"`
	Nullable   bool                   `json:"nullable,omitzero"`
	Properties map[string]*definition `json:"properties,omitzero"`
	Required   []string               `json:"required,omitzero"`
	Items      *definition            `json:"items,omitzero"`
	Additional *additional            `json:"additionalProperties,omitzero"`

	Kinds []struct {
		Group   string `json:"group"`
		Version string `json:"version"`
		Kind    string `json:"kind"`
	} `json:"x-kubernetes-group-version-kind,omitzero"`
	ListType      string   `json:"x-kubernetes-list-type,omitzero"`
	ListKeys      []string `json:"x-kubernetes-list-map-keys,omitzero"`
	MapType       string   `json:"x-kubernetes-map-type,omitzero"`
	PatchStrategy string   `json:"x-kubernetes-patch-strategy,omitzero"`
	PatchKey      string   `json:"x-kubernetes-patch-merge-key,omitzero"`
	IntOrString   bool     `json:"x-kubernetes-int-or-string,omitzero"`
	KeepsUnknown  bool     `json:"x-kubernetes-preserve-unknown-fields,omitzero"`
	Embedded      bool     `json:"x-kubernetes-embedded-resource,omitzero"`
}

// additional is the value of additionalProperties: a schema, or else a boolean.
type additional struct {
	schema  *definition
	allowed bool
}

func (a *additional) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() == '{' {
		return json.UnmarshalDecode(dec, &a.schema)
	}
	return json.UnmarshalDecode(dec, &a.allowed)
}

func (a *additional) MarshalJSONTo(enc *jsontext.Encoder) error {
	if a.schema != nil {
		return json.MarshalEncode(enc, a.schema)
	}
	return json.MarshalEncode(enc, a.allowed)
}

// lenient also saves the time that looking for repeated names takes.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// A document holds the kinds of one group-version.
type document struct {
	kinds map[GroupVersionKind]*Type
}

func parseDocument(data []byte) (*document, error) {
	var api openAPI
	if err := json.Unmarshal(data, &api, lenient); err != nil {
		return nil, err
	}
	b := newBuilder(api.Components.Schemas, api.Info.Title == customTitle)
	doc := &document{kinds: map[GroupVersionKind]*Type{}}
	for name, d := range api.Components.Schemas {
		if d != nil {
			for _, gvk := range d.Kinds {
				doc.kinds[GroupVersionKind(gvk)] = b.named(name)
			}
		}
	}
	return doc, nil
}

// A builder makes Types as kube-openapi's schemaconv makes the types of server-side apply.
type builder struct {
	definitions map[string]*definition
	custom      bool
	metadata    *Type // for the resources in a CRD, whose schemas leave it out
	built       map[string]*Type
	scalars     map[scalarKey]*Type
}

type scalarKey struct {
	kind          Kind
	format, value string
	nullable      bool
}

func newBuilder(definitions map[string]*definition, custom bool) *builder {
	return &builder{definitions: definitions, custom: custom, built: map[string]*Type{}, scalars: map[scalarKey]*Type{}}
}

func (b *builder) named(name string) *Type {
	if t, ok := b.built[name]; ok {
		return t
	}
	t := &Type{Name: name}
	b.built[name] = t
	switch d := b.definitions[name]; {
	case name == quantityName:
		t.Kind = Quantity
	case name == rawExtensionName:
		t.Kind, t.Open, t.Atomic = Object, true, true
	case d != nil && b.custom && strings.HasPrefix(name, "io.k8s.apimachinery."):
		builtIn := newBuilder(b.definitions, false)
		builtIn.built = b.built
		builtIn.fill(t, d, false)
	case d != nil:
		b.fill(t, d, false)
	}
	return t
}

// build returns the type of a field or item. open says that a schema around it keeps unknown fields.
func (b *builder) build(d *definition, open bool) *Type {
	if d == nil {
		d = &definition{}
	}
	ref := d.Ref
	if len(d.AllOf) == 1 && d.AllOf[0] != nil && ref == "" {
		ref = d.AllOf[0].Ref
	}
	if ref != "" {
		return refine(b.named(path.Base(ref)), d)
	}
	key := scalarKey{kindOf(d), d.Format, string(d.Default), d.Nullable}
	if t := b.scalars[key]; t != nil {
		return t
	}
	t := &Type{}
	if b.fill(t, d, open); t.Kind != Object && t.Kind != List && t.Kind != Any {
		b.scalars[key] = t
	}
	return t
}

// refine returns a named type with what one use of it adds.
func refine(named *Type, d *definition) *Type {
	if d.Default == nil && !d.Nullable && d.MapType == "" && !retainsKeys(d) {
		return named
	}
	t := *named
	t.Default, t.Nullable, t.RetainKeys = defaultOf(d), d.Nullable, retainsKeys(d)
	if d.MapType != "" {
		t.Atomic = d.MapType == "atomic"
	}
	return &t
}

func (b *builder) fill(t *Type, d *definition, open bool) {
	t.Kind, t.Format, t.Default, t.Nullable, t.Custom = kindOf(d), d.Format, defaultOf(d), d.Nullable, b.custom
	t.RetainKeys, t.Atomic = retainsKeys(d), d.MapType == "atomic"
	open = open || d.KeepsUnknown
	switch t.Kind {
	case Object:
		b.fillObject(t, d, open)
	case List:
		t.Atomic, t.Keys = listRules(d)
		t.Elem = b.build(d.Items, open)
	default:
	}
}

// fillObject sets all that it can before it descends, since a cycle may lead to a copy of t.
func (b *builder) fillObject(t *Type, d *definition, open bool) {
	isResource := d.Embedded && b.metadata != nil
	declares := len(d.Properties) > 0 || isResource
	t.Required = d.Required
	t.Open = d.Additional == nil && (open || !declares) || d.Additional != nil && d.Additional.allowed
	if declares {
		t.Fields = make(map[string]*Type, len(d.Properties))
	}
	for name, property := range d.Properties {
		t.Fields[name] = b.build(property, open)
	}
	if isResource {
		text := b.build(&definition{Type: "string"}, false)
		t.Fields["apiVersion"], t.Fields["kind"], t.Fields["metadata"] = text, text, b.metadata
	}
	if d.Additional != nil && d.Additional.schema != nil {
		t.Elem = b.build(d.Additional.schema, open)
	}
}

func kindOf(d *definition) Kind {
	if d.IntOrString || d.Format == "int-or-string" {
		return IntOrString
	}
	switch d.Type {
	case "object":
		return Object
	case "array":
		return List
	case "string":
		return String
	case "integer":
		return Integer
	case "number":
		return Number
	case "boolean":
		return Boolean
	default:
		return Any
	}
}

func listRules(d *definition) (atomic bool, keys []string) {
	switch {
	case d.ListType == "map":
		return len(d.ListKeys) == 0, d.ListKeys
	case d.ListType != "":
		return d.ListType != "set", nil
	case !strings.HasPrefix(d.PatchStrategy, "merge"):
		return true, nil
	case d.PatchKey != "":
		return false, []string{d.PatchKey}
	default:
		return false, nil
	}
}

func retainsKeys(d *definition) bool { return strings.Contains(d.PatchStrategy, "retainKeys") }

func defaultOf(d *definition) any {
	if d.Default == nil {
		return nil
	}
	// The value was read as JSON once already. A number out of range leaves no default.
	wrapper, _ := manifest.FromJSON([]byte(`{"default":` + string(d.Default) + `}`))
	return wrapper["default"]
}
