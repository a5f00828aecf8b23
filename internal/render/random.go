package render

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"reflect"
	"slices"

	"github.com/plumbcd/plumb/manifest"
)

// RecoverRandom renders a request a second time. In each field that comes out differently, such as a generated
// password or its checksum, Render gives the live value from then on. live returns nil for an object that is absent,
// and is asked only about those that have such a field. RecoverRandom reports whether it has recovered any.
func (r *Renderer) RecoverRandom(
	ctx context.Context, req Request, live func(manifest.Key) (manifest.Object, error),
) (bool, error) {
	first, err := r.Render(ctx, req)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b := newBuild(ctx, r, &req, &remotes{ctx: ctx, req: &req})
	second, err := b.run()
	if err = cmp.Or(ctx.Err(), err); err != nil || b.volatile {
		return false, err
	}
	others := map[manifest.Key]manifest.Object{}
	for _, packed := range second.Manifests {
		if m, err := packed.Unpack(); err == nil {
			others[m.Object.Key()] = m.Object
		}
	}
	result, changed := *first, false
	result.Manifests = slices.Clone(first.Manifests)
	for i, packed := range result.Manifests {
		m, err := packed.Unpack()
		other := others[m.Object.Key()]
		if err != nil || other == nil || reflect.DeepEqual(m.Object, other) {
			continue
		}
		present, err := live(m.Object.Key())
		if err != nil {
			return false, err
		}
		recovered(map[string]any(m.Object), map[string]any(other), map[string]any(withStringData(present)))
		if data, err := m.Object.JSON(); err == nil && !bytes.Equal(data, packed.JSON) {
			result.Manifests[i].JSON, changed = data, true
		}
	}
	if changed {
		r.cache.add(req.Instance, keyOf(&req), b.record, answer{result: &result})
	}
	return changed, nil
}

// recovered returns ours, changed in place to hold the live value wherever the other render has another scalar.
func recovered(ours, other, live any) any {
	switch ours := ours.(type) {
	case map[string]any:
		other, _ := other.(map[string]any)
		live, _ := live.(map[string]any)
		for name, value := range ours {
			ours[name] = recovered(value, other[name], live[name])
		}
	case []any:
		other, _ := other.([]any)
		live, _ := live.([]any)
		for i, item := range ours {
			ours[i] = recovered(item, counterpart(ours, i, other), counterpart(ours, i, live))
		}
	default:
		if reflect.TypeOf(ours) == reflect.TypeOf(other) && reflect.TypeOf(ours) == reflect.TypeOf(live) && ours != other {
			return live
		}
	}
	return ours
}

// counterpart returns the item of another list that stands for list[i], or nil. A webhook may have added some.
func counterpart(list []any, i int, other []any) any {
	nameOf := func(item any) string {
		fields, _ := item.(map[string]any)
		return manifest.Object(fields).String("name")
	}
	name := nameOf(list[i])
	if len(other) == len(list) && nameOf(other[i]) == name {
		return other[i]
	}
	if at := slices.IndexFunc(other, func(item any) bool { return nameOf(item) == name }); name != "" && at >= 0 {
		return other[at]
	}
	return nil
}

// withStringData returns a Secret with its data in both of the forms that a manifest may use.
func withStringData(o manifest.Object) manifest.Object {
	if key := o.Key(); key.Group != "" || key.Kind != "Secret" {
		return o
	}
	o = o.Clone()
	for name := range o.Map("data") {
		value, _ := base64.StdEncoding.DecodeString(o.String("data", name)) // the server has checked it
		o.Set(string(value), "stringData", name)
	}
	return o
}
