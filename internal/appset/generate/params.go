package generate

import (
	"fmt"
	"maps"
	"strconv"
)

// plain copies a decoded value into the form that templates get. Its numbers are float64, as in Argo CD: templates
// that compare or print them would otherwise give other Applications.
func plain(value any) any {
	switch v := value.(type) {
	case int64:
		return float64(v)
	case map[string]string:
		return maps.Clone(v)
	case map[string]any:
		m := make(map[string]any, len(v))
		for key, item := range v {
			m[key] = plain(item)
		}
		return m
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = plain(item)
		}
		return list
	}
	return value
}

func copyOf(p params) params {
	c, _ := plain(p).(params)
	return c
}

// flatten returns each scalar as text, under a dotted key.
func flatten(p params) map[string]string {
	flat := make(map[string]string, len(p))
	var walk func(key string, value any)
	walk = func(key string, value any) {
		if m, ok := members(value); ok {
			for name, item := range m {
				walk(key+"."+name, item)
			}
		} else if list, ok := value.([]any); ok {
			for i, item := range list {
				walk(key+"."+strconv.Itoa(i), item)
			}
		} else {
			flat[key] = fmt.Sprint(value)
		}
	}
	for key, value := range p {
		walk(key, value)
	}
	return flat
}

// members returns a map of either type that parameters hold.
func members(value any) (params, bool) {
	texts, ok := value.(map[string]string)
	if !ok {
		m, ok := value.(params)
		return m, ok
	}
	m := make(params, len(texts))
	for key, text := range texts {
		m[key] = text
	}
	return m, true
}

// override returns a copy of base with over merged into it, map by map.
func override(base, over any) any {
	if texts, ok := base.(map[string]string); ok {
		if more, ok := over.(map[string]string); ok {
			merged := make(map[string]string, len(texts)+len(more))
			maps.Copy(merged, texts)
			maps.Copy(merged, more)
			return merged
		}
	}
	under, baseIsMap := members(base)
	above, overIsMap := members(over)
	if !baseIsMap || !overIsMap {
		return plain(over)
	}
	merged := copyOf(under)
	for key, value := range above {
		merged[key] = override(under[key], value)
	}
	return merged
}

// shape returns a copy of nested parameters in the form of the set's template mode.
func (e *engine) shape(nested params) params {
	p := copyOf(nested)
	if !e.goTemplate {
		p, _ = members(flatten(p))
	}
	return p
}

// setValues adds a generator's values to its parameters.
func (e *engine) setValues(p params, values map[string]string) {
	if e.goTemplate && len(values) > 0 {
		p["values"] = maps.Clone(values)
		return
	}
	for key, value := range values {
		p["values."+key] = value
	}
}

// withValues adds a generator's values, which may use the other parameters, to each set.
func (e *engine) withValues(all []params, values map[string]string) ([]params, error) {
	for _, p := range all {
		rendered := make(map[string]string, len(values))
		for _, key := range sortedKeys(values) {
			var err error
			if rendered[key], err = e.text(values[key], p); err != nil {
				return nil, fmt.Errorf("values.%s: %w", key, err)
			}
		}
		e.setValues(p, rendered)
	}
	return all, nil
}
