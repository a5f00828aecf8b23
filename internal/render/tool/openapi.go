package tool

import (
	_ "embed"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/kustomize/kyaml/openapi"
)

// mergeKeys is the part of Kustomize's built-in OpenAPI that decides how a patch merges lists. Parsing all of that
// document would cost each worker more than a dozen builds. TestMergeKeys derives the file, and keeps it true.
//
// A line starts a definition ("name group/version/kind…"), or with a tab gives one of its fields
// ("name shape definition strategy key keys", with "-" for none).
//
//go:embed mergekeys.txt
var mergeKeys string

var mergeKeysLoaded bool

// useOpenAPI prepares Kustomize's global schema for a build. One that names its own starts afresh.
func useOpenAPI(own bool) {
	if mergeKeysLoaded && !own {
		return
	}
	openapi.ResetOpenAPI()
	if mergeKeysLoaded = !own; mergeKeysLoaded {
		openapi.SuppressBuiltInSchemaUse()
		openapi.AddDefinitions(parseMergeKeys())
	}
}

func parseMergeKeys() spec.Definitions {
	definitions := spec.Definitions{}
	var fields map[string]spec.Schema
	for line := range strings.Lines(mergeKeys) {
		words := strings.Fields(line)
		if line[0] == '\t' {
			fields[words[0]] = fieldSchema(words[1], words[2], words[3], words[4], words[5])
			continue
		}
		var kinds []any
		for _, word := range words[1:] {
			gvk := strings.Split(word, "/")
			kinds = append(kinds, map[string]any{"group": gvk[0], "version": gvk[1], "kind": gvk[2]})
		}
		var definition spec.Schema
		fields = map[string]spec.Schema{}
		definition.Properties, definition.Extensions = fields, spec.Extensions{"x-kubernetes-group-version-kind": kinds}
		definitions[words[0]] = definition
	}
	return definitions
}

func fieldSchema(shape, definition, strategy, key, keys string) spec.Schema {
	field := &spec.Schema{}
	if definition != "-" {
		field = spec.RefSchema("#/definitions/" + definition)
	}
	switch shape {
	case "list":
		field = spec.ArrayProperty(field)
	case "map":
		field = spec.MapProperty(field)
	}
	if strategy != "-" {
		field.AddExtension("x-kubernetes-patch-strategy", strategy)
	}
	if key != "-" {
		field.AddExtension("x-kubernetes-patch-merge-key", key)
	}
	if keys != "-" {
		var list []any
		for name := range strings.SplitSeq(keys, ",") {
			list = append(list, name)
		}
		field.AddExtension("x-kubernetes-list-map-keys", list)
	}
	return *field
}
