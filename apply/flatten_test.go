package apply_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// The property test judges objects as flat lists of paths, so that it shares no logic with package diff.

// A flat object maps each path, such as /spec/ports/[80]/name, to its value as JSON, or to container.
type flat map[string]string

const container = "{…}"

func flatten(o manifest.Object, t *schema.Type) flat {
	o = maps.Clone(o)
	meta := o.Map("metadata")
	o["metadata"] = map[string]any{"labels": meta["labels"], "annotations": meta["annotations"],
		"finalizers": meta["finalizers"]}
	delete(o, "status")
	f := flat{}
	f.add("", withoutNulls(map[string]any(o)), t)
	delete(f, "/metadata/annotations/"+segment(lastApplied))
	return f
}

func segment(name string) string { return strings.ReplaceAll(name, "/", "~") }

func itemSegments(items []any, t *schema.Type) (segments []string) {
	seen := map[string]int{}
	for _, item := range items {
		key := text(item)
		if len(t.Keys) > 0 {
			key = ""
			for _, name := range t.Keys {
				value := t.KeyValue(item, name)
				if value == "" {
					value = t.Item().Field(name).Default
				}
				key += fmt.Sprint(value, ",")
			}
		}
		seen[key]++
		segments = append(segments, fmt.Sprintf("[%s#%d]", segment(key), seen[key]))
	}
	return segments
}

func (f flat) add(path string, value any, t *schema.Type) {
	fields, isMap := value.(map[string]any)
	items, isList := value.([]any)
	switch {
	case isMap && (t == nil || !t.Atomic):
		f[path] = container
		for name, child := range fields {
			f.add(path+"/"+segment(name), child, t.Field(name))
		}
	case isList && t != nil && t.Kind == schema.List && !t.Atomic:
		if f[path] = container; len(items) == 0 {
			f[path+"/@"] = "[]"
		}
		for i, name := range itemSegments(items, t) {
			f.add(path+"/"+name, items[i], t.Item())
			f[path+"/"+name+"@"] = fmt.Sprintf("%04d", i)
		}
	default:
		f[path] = text(value)
	}
}

func isPosition(path string) bool { return strings.HasSuffix(path, "@") }
func parentOf(path string) string { return path[:max(0, strings.LastIndex(path, "/"))] }

func (f flat) hasEmptyList(path string) bool { return f[path+"/@"] == "[]" }

func (f flat) paths() []string { return slices.Sorted(maps.Keys(f)) }

// hasUnder reports whether f has the path or anything under it.
func (f flat) hasUnder(path string) bool {
	for other := range f {
		if other == path || strings.HasPrefix(other, path+"/") {
			return true
		}
	}
	return false
}

func text(value any) string { return string(must(json.Marshal(value, json.Deterministic(true)))) }

// parse reads a value of a flat object. An absent one is nil.
func parse(value string) any {
	return must(manifest.FromJSON([]byte(`{"value":` + cmp.Or(value, "null") + "}")))["value"]
}

func withoutNulls(value any) any {
	switch value := value.(type) {
	case map[string]any:
		out := map[string]any{}
		for name, child := range value {
			if child != nil {
				out[name] = withoutNulls(child)
			}
		}
		return out
	case []any:
		out := make([]any, len(value))
		for i, item := range value {
			out[i] = withoutNulls(item)
		}
		return out
	}
	return value
}

// graft returns into with the value that from has at a path, or the outermost value on the way there that into lacks.
// With erase, it takes the value out instead.
func graft(into, from any, t *schema.Type, path []string, erase bool) any {
	if len(path) == 0 && erase {
		return nil
	}
	if len(path) == 0 || into == nil {
		return from
	}
	if source, ok := from.([]any); ok {
		item, items := source[slices.Index(itemSegments(source, t), path[0])], into.([]any)
		if i := slices.Index(itemSegments(items, t), path[0]); i >= 0 {
			items[i] = graft(items[i], item, t.Item(), path[1:], erase)
			return items
		}
		return append(items, item)
	}
	name, fields := strings.ReplaceAll(path[0], "~", "/"), into.(map[string]any)
	fields[name] = graft(fields[name], from.(map[string]any)[name], t.Field(name), path[1:], erase)
	return fields
}
