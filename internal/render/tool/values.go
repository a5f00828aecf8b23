package tool

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/plumbcd/plumb/manifest"
)

// The names by which faults refer to values that are in no file.
const (
	Values           = "helm.values"
	ValuesObject     = "helm.valuesObject"
	Parameters       = "helm.parameters"
	StringParameters = "helm.parameters (forceString)"
	FileParameters   = "helm.fileParameters"
)

// A layer is one file or parameter of a chart's values.
type layer struct {
	File
	// over returns values with the layer's own on top. It may change its argument.
	over func(values map[string]any) (map[string]any, error)
}

func fileLayer(f File) layer {
	return layer{f, func(values map[string]any) (map[string]any, error) {
		own, err := loader.LoadValues(bytes.NewReader(UTF8(f.Data)))
		if err != nil {
			return values, syntaxOr(f, "values must be a map")
		}
		return loader.MergeMaps(values, own), nil
	}}
}

func parameterLayer(field, name, value string, parse func(string, map[string]any) error) layer {
	return layer{File{Name: field, Generated: true}, func(values map[string]any) (map[string]any, error) {
		if parse(name+"="+escapeCommas(value), values) != nil { // its text may quote the value
			return values, fmt.Errorf("the Helm parameter %q cannot be set: "+
				"its name is no path into the values, or its value is no valid list", name)
		}
		return values, nil
	}}
}

// layers returns what the user gave in Helm's order: files, --set, --set-string, --set-file.
func (h Helm) layers() (layers []layer) {
	for _, f := range h.Values {
		layers = append(layers, fileLayer(f))
	}
	for _, p := range h.Parameters {
		if !p.ForceString {
			layers = append(layers, parameterLayer(Parameters, p.Name, p.Value, strvals.ParseInto))
		}
	}
	for _, p := range h.Parameters {
		if p.ForceString {
			layers = append(layers, parameterLayer(StringParameters, p.Name, p.Value, strvals.ParseIntoString))
		}
	}
	for _, f := range h.FileParameters {
		parse := func(set string, values map[string]any) error {
			return strvals.ParseIntoFile(set, values, func([]rune) (any, error) { return string(f.Data), nil })
		}
		layers = append(layers, parameterLayer(FileParameters, f.Name, "file", parse))
	}
	return layers
}

func merge(layers []layer) (map[string]any, error) {
	values, faults := map[string]any{}, make([]error, len(layers))
	for i, l := range layers {
		values, faults[i] = l.over(values)
	}
	return values, errors.Join(faults...)
}

// A placer returns the file or field that last sets the value at a path, and the line in it.
type placer func(manifest.Path) (file string, line int)

func placerOf(layers []layer) placer {
	alone := make([]map[string]any, len(layers))
	return func(path manifest.Path) (string, int) {
		for i, l := range slices.Backward(layers) {
			if alone[i] == nil {
				alone[i], _ = l.over(map[string]any{}) // it has been merged without a fault
			}
			switch {
			case path.In(alone[i]) == nil:
			case l.Generated:
				return l.Name, 0
			default:
				return l.Name, lineOf(l.File, path)
			}
		}
		return "", 0
	}
}

// escapeCommas keeps a comma from ending the value, except in a list.
func escapeCommas(value string) string {
	if strings.HasPrefix(value, "{") && strings.HasSuffix(value, "}") {
		return value
	}
	return strings.NewReplacer(`\,`, `\,`, ",", `\,`).Replace(value)
}
