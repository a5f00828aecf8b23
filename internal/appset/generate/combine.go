package generate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

// maxNesting lets a matrix or merge hold another, but that one no third.
const maxNesting = 2

func (r *run) child(ctx context.Context, g *argo.Generator, parent string, index, depth int) ([]params, error) {
	place := fmt.Sprintf("%s.generators[%d]", parent, index)
	if depth >= maxNesting {
		return nil, errors.New("a matrix or merge can be nested only once")
	}
	outputs, err := r.evaluate(ctx, g, place, depth+1)
	if err != nil {
		return nil, err
	}
	if len(outputs) > 1 {
		return nil, at(place, errors.New("has several kinds of generator, but must have one"))
	}
	return outputs[0].all, nil
}

func (r *run) matrix(ctx context.Context, g *argo.CombiningGenerator, place string, depth int) ([]params, error) {
	if len(g.Generators) != 2 {
		return nil, fmt.Errorf("has %d generators, but must have two", len(g.Generators))
	}
	firsts, err := r.child(ctx, &g.Generators[0], place, 0, depth)
	if err != nil {
		return nil, err
	}
	second, err := newDependent(r.engine, g.Generators[1])
	if err != nil {
		return nil, err
	}
	var product []params
	// The second generator runs once for each form that it takes, which is usually one.
	results := map[string][]params{}
	for _, first := range firsts {
		filled, err := second.fill(first)
		if err != nil {
			return nil, at(place+".generators[1]", err)
		}
		form := identity(filled)
		seconds, done := results[form]
		if !done {
			if seconds, err = r.child(ctx, filled, place, 1, depth); err != nil {
				return nil, err
			}
			results[form] = seconds
		}
		if len(product)+len(seconds) > MaxApplications {
			return nil, errTooMany
		}
		for _, p := range seconds {
			crossed, err := r.cross(first, p)
			if err != nil {
				return nil, err
			}
			product = append(product, crossed)
		}
	}
	return product, nil
}

func identity(value any) string {
	data, _ := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // it came from JSON
	return string(data)
}

func (e *engine) cross(first, second params) (params, error) {
	if !e.goTemplate {
		var clashes []string
		for key, value := range first {
			if other, both := second[key]; both && fmt.Sprint(other) != fmt.Sprint(value) {
				clashes = append(clashes, key)
			}
		}
		if len(clashes) > 0 {
			return nil, fmt.Errorf("both generators give %s, with different values; for git, set pathParamPrefix",
				slices.Min(clashes))
		}
	}
	crossed, _ := override(second, first).(params)
	return crossed, nil
}

// A dependent is the second generator of a matrix, which may use the parameters of the first.
type dependent struct {
	engine, strict *engine
	spec           argo.Generator
	// fields is the spec less its selector and values, which are not filled in as the rest is.
	fields manifest.Object
	values map[string]manifest.Object // by kind
}

func newDependent(e *engine, g argo.Generator) (*dependent, error) {
	d := &dependent{engine: e, strict: e.with("missingkey=error"), spec: g, values: map[string]manifest.Object{}}
	g.Selector = argo.Selector{}
	err := recode(g, &d.fields)
	for kind := range d.fields {
		if values := d.fields.Map(kind, "values"); values != nil {
			d.values[kind] = values
			d.fields.Delete(kind, "values")
		}
	}
	return d, err
}

func (d *dependent) fill(first params) (*argo.Generator, error) {
	if len(first) == 0 {
		return &d.spec, nil
	}
	fields, err := d.engine.object(d.fields, first)
	if err != nil {
		return nil, err
	}
	for kind, values := range d.values {
		for key := range values {
			// A value that needs more than the first generator gives is left for the second to fill in.
			text, err := d.strict.text(values.String(key), first)
			if err != nil {
				text = values.String(key)
			}
			manifest.Object(fields).Set(text, kind, "values", key)
		}
	}
	filled := &argo.Generator{Selector: d.spec.Selector}
	return filled, recode(fields, filled)
}

func (r *run) merge(ctx context.Context, g *argo.CombiningGenerator, place string, depth int) ([]params, error) {
	if len(g.Generators) < 2 || len(g.MergeKeys) == 0 {
		return nil, errors.New("must have mergeKeys, and two generators or more")
	}
	var merged []params
	var base map[string]int
	for i := range g.Generators {
		all, err := r.child(ctx, &g.Generators[i], place, i, depth)
		if err != nil {
			return nil, err
		}
		index := make(map[string]int, len(all))
		for n, p := range all {
			keys := params{}
			for _, key := range g.MergeKeys {
				keys[key] = p[key]
			}
			id := identity(keys)
			if _, repeated := index[id]; repeated {
				return nil, fmt.Errorf("generators[%d] gives %s twice, but mergeKeys must be unique", i, id)
			}
			index[id] = n
			if match, ok := base[id]; ok {
				merged[match], _ = override(merged[match], p).(params)
			}
		}
		if i == 0 {
			merged, base = all, index
		}
	}
	return merged, nil
}
