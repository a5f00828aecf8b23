package schema

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// A customDefinition is what Plumb reads of a CRD.
type customDefinition struct {
	Metadata struct {
		UID        string `json:"uid"`
		Generation int64  `json:"generation"`
	} `json:"metadata"`
	Spec struct {
		Group string `json:"group"`
		Names struct {
			Kind string `json:"kind"`
		} `json:"names"`
		KeepsUnknown bool `json:"preserveUnknownFields"`
		Versions     []struct {
			Name   string `json:"name"`
			Served bool   `json:"served"`
			Schema struct {
				Root *definition `json:"openAPIV3Schema"`
			} `json:"schema"`
		} `json:"versions"`
	} `json:"spec"`
}

// FromCRD is [FromCRDIn] without a source.
func FromCRD(crd manifest.Object) map[GroupVersionKind]*Type {
	return FromCRDIn(context.Background(), nil, crd)
}

// FromCRDIn returns the type of each version that a CRD serves, or none if the CRD is malformed. A CRD leaves out what
// metadata holds. If source is nil or cannot say, only labels, annotations and finalizers are described there.
func FromCRDIn(ctx context.Context, source Source, crd manifest.Object) map[GroupVersionKind]*Type {
	var parsed customDefinition
	data, err := json.Marshal(map[string]any(crd), lenient)
	if err != nil || json.Unmarshal(data, &parsed, lenient) != nil {
		return nil
	}
	return parsed.types(metadataIn(ctx, source))
}

func (crd *customDefinition) types(metadata *Type) map[GroupVersionKind]*Type {
	b := newBuilder(nil, true)
	b.metadata = metadata
	types := map[GroupVersionKind]*Type{}
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		root := version.Schema.Root
		if root == nil {
			root = &definition{KeepsUnknown: true}
		}
		root.Type, root.Embedded = "object", true
		gvk := GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}
		types[gvk] = b.build(root, crd.Spec.KeepsUnknown)
	}
	return types
}

func metadataIn(ctx context.Context, source Source) *Type {
	if source != nil {
		if t, err := source.Type(ctx, kube.ConfigMaps.GroupVersionKind); err == nil && t.Field("metadata") != nil {
			return t.Field("metadata")
		}
	}
	text := &Type{Kind: String}
	texts := &Type{Kind: Object, Elem: text}
	return &Type{Kind: Object, Open: true, Fields: map[string]*Type{
		"labels": texts, "annotations": texts, "finalizers": {Kind: List, Elem: text},
	}}
}
