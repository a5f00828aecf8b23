package service

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const (
	// component is the name under which Argo CD's server writes objects and reports Events.
	component = store.ServerManager
	// conflictLimit bounds how often a write starts over because somebody else wrote first.
	conflictLimit = 8
)

// save is store.Put for a typed object, and returns what the cluster has stored. An update keeps the members that the type
// has no field for.
func save[T any](
	ctx context.Context, client *kube.Client, r kube.Resource, meta *argo.Meta, o *T, decode func([]byte) (*T, error),
) (_ *T, err error) {
	var data []byte
	if meta.ResourceVersion != "" {
		data, err = client.Call(ctx, r, meta.Namespace, meta.Name, kube.Request{})
	}
	if err == nil {
		data, err = keepingUnknown(data, o)
	}
	if err == nil {
		data, err = store.Put(ctx, client, r, meta, data)
	}
	if err != nil {
		return nil, err
	}
	return decode(data)
}

// keepingUnknown returns next as JSON, with those members of stored that a T cannot hold, and that no caller has
// therefore seen. What cannot be read as a T is replaced whole.
func keepingUnknown[T any](stored []byte, next *T) ([]byte, error) {
	var known T
	if json.Unmarshal(stored, &known) != nil {
		return json.Marshal(next)
	}
	var forms [3]map[string]any
	for i, value := range []any{jsontext.Value(stored), &known, next} {
		data, err := json.Marshal(value)
		if err == nil {
			forms[i], err = manifest.FromJSON(data)
		}
		if err != nil {
			return nil, err
		}
	}
	restore(forms[0], forms[1], forms[2])
	return manifest.Object(forms[2]).JSON()
}

// restore adds to next what stored has and known lacks. An item of a list gets it only if it is unchanged, since
// nothing says which of the stored ones a changed item stands for.
func restore(stored, known, next any) {
	switch next := next.(type) {
	case map[string]any:
		members, _ := stored.(map[string]any)
		seen, _ := known.(map[string]any)
		for name, member := range members {
			_, wasSeen := seen[name]
			if wanted, ok := next[name]; ok {
				restore(member, seen[name], wanted)
			} else if !wasSeen {
				next[name] = member
			}
		}
	case []any:
		items, _ := stored.([]any)
		seen, _ := known.([]any)
		whole := map[string][]any{}
		for i := range min(len(items), len(seen)) {
			key := string(valueOf(seen[i]))
			whole[key] = append(whole[key], items[i])
		}
		for i, item := range next {
			if key := string(valueOf(item)); len(whole[key]) > 0 {
				next[i], whole[key] = whole[key][0], whole[key][1:]
			}
		}
	}
}
