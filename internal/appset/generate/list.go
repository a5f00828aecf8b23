package generate

import (
	"fmt"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

func (r *run) list(g *argo.ListGenerator) ([]params, error) {
	var all []params
	for i, element := range g.Elements {
		if !r.goTemplate {
			if err := onlyStrings(element, ""); err != nil {
				return nil, fmt.Errorf("elements[%d].%w", i, err)
			}
		}
		all = append(all, r.shape(element))
	}
	more, err := r.decode("elementsYaml", []byte(g.ElementsYaml))
	return append(all, more...), err
}

func onlyStrings(element params, prefix string) error {
	for _, key := range sortedKeys(element) {
		switch value := element[key].(type) {
		case string:
			continue
		case params:
			if prefix+key == "values" {
				if err := onlyStrings(value, "values."); err != nil {
					return err
				}
				continue
			}
		}
		return fmt.Errorf("%s%s is %s, but must be a string without goTemplate", prefix, key,
			manifest.TypeName(element[key]))
	}
	return nil
}

// decode reads YAML or JSON that holds a set of parameters, or a list of them. It returns nil for an empty text.
func (e *engine) decode(file string, data []byte) ([]params, error) {
	value, err := manifest.DecodeValue(file, data)
	if err != nil || value == nil {
		return nil, err
	}
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	all := make([]params, len(items))
	for i, item := range items {
		p, isMap := item.(params)
		if !isMap {
			return nil, fmt.Errorf("%s holds %s where a map of parameters belongs", file, manifest.TypeName(item))
		}
		all[i] = e.shape(p)
	}
	return all, nil
}
