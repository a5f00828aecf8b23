package diff_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// FuzzCompare holds that any two JSON objects give an answer, with or without a schema.
func FuzzCompare(f *testing.F) {
	kinds := []*schema.Type{nil, widgetType(f), deploymentType()}
	git, live := typicalDeployment(f)
	f.Add(text(git), text(live), "/spec/template/spec/containers/0", uint8(0))
	f.Add(`{"spec": {"env": [{"name": "a"}, {"name": "a"}, 1, null], "tags": [{}]}}`,
		`{"spec": {"env": {}, "ports": [[]]}}`, "/spec", uint8(7))
	f.Add(`{"kind": "Secret", "apiVersion": "v1", "stringData": {"a": 1}, "data": []}`,
		`{"metadata": {"managedFields": [1, {}]}}`, "/", uint8(2))
	f.Fuzz(func(t *testing.T, a, b, pointer string, flags uint8) {
		git, errA := manifest.FromJSON([]byte(a))
		live, errB := manifest.FromJSON([]byte(b))
		if errA != nil || errB != nil {
			t.Skip()
		}
		for _, kind := range kinds {
			exercise(t, git, live, kind, pointer, flags)
		}
	})
}

// TestAnyTwoObjects draws what a fuzzer is slow to find: objects that have the schema's field names in all the wrong
// shapes, with a record of ownership that nearly fits.
func TestAnyTwoObjects(t *testing.T) {
	kinds := []*schema.Type{nil, widgetType(t), deploymentType()}
	names := strings.Fields("spec template containers env ports tags selector name port value type strategy metadata")
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 0))
		var draw func(t *schema.Type, depth int) any
		draw = func(t *schema.Type, depth int) any {
			shape := schema.Kind(r.IntN(6))
			if t != nil && r.IntN(8) > 0 {
				shape = t.Kind
			}
			fields, items := map[string]any{}, []any{}
			for n := r.IntN(5); n > 0 && depth < 8 && shape == schema.List; n-- {
				items = append(items, draw(t.Item(), depth+1))
			}
			for _, name := range names {
				if depth < 8 && shape == schema.Object &&
					(t != nil && t.Fields[name] != nil && r.IntN(3) > 0 || r.IntN(20) == 0) {
					fields[name] = draw(t.Field(name), depth+1)
				}
			}
			switch shape {
			case schema.Object:
				return fields
			case schema.List:
				return items
			default:
				return []any{nil, "", "a", "b", int64(0), int64(1), 1.0, true}[r.IntN(8)]
			}
		}
		kind := kinds[r.IntN(len(kinds))]
		root := func() manifest.Object { return manifest.Object{"spec": draw(kinds[1+seed%2].Field("spec"), 1)} }
		live := root()
		if r.IntN(2) == 0 {
			live = applied(live, live, kind)
			live.Maps("metadata", "managedFields")[0]["manager"] = []any{"kubectl", "helm", diff.Manager}[r.IntN(3)]
		}
		pointer := []string{"/spec", "/spec/env/0", "/spec/ports/1/port",
			"/spec/template/spec/containers/0/env"}[r.IntN(4)]
		exercise(t, root(), applied(root(), live, kind), kind, pointer, uint8(r.IntN(256)))
	}
}

func exercise(t *testing.T, git, live manifest.Object, kind *schema.Type, pointer string, flags uint8) {
	t.Helper()
	before := text(git) + text(live)
	defer func() {
		if fault := recover(); fault != nil || text(git)+text(live) != before {
			t.Fatalf("the diff panicked or changed its arguments: %v\n%s\n%s", fault, text(git), text(live))
		}
	}()
	opts := diff.Options{Type: kind, Replace: flags&1 != 0, RemoveAdded: flags&2 != 0, SkipDoubtful: flags&4 != 0}
	if flags&8 != 0 {
		opts.Yield = func(path manifest.Path) bool { return len(path)%2 == 0 }
	}
	prepared := diff.Prepare(git, kind)
	if changes := diff.Compare(prepared, prepared, opts).Changes; len(changes) > 0 {
		t.Errorf("%s differs from itself: %v", text(prepared), changes)
	}
	ignore, _ := diff.NewIgnore(diff.Rule{JSONPointers: []string{pointer}, Managers: []string{"helm"}})
	spared, _, _ := diff.Spare(prepared, live, diff.Sparing{
		Type: kind, Ignore: ignore, Scaled: flags&16 != 0, Anew: flags&32 != 0, Sweeping: flags&64 != 0,
	})
	for _, desired := range []manifest.Object{git, spared, prepared} {
		plan := diff.Compare(desired, live, opts)
		merged := plan.Update(func(string) bool { return true })
		plan.NeedsUpdate()
		plan.Locate(pointer + ".spec.env[0].name")
		plan.Preview(plan.Changes)
		if plan.Key() != diff.Compare(desired, live, opts).Key() {
			t.Errorf("two plans for %s and %s differ", text(desired), text(live))
		}
		for i, confirmed := range plan.Confirm(live) {
			if change := plan.Changes[i]; confirmed || change.String() == "" {
				t.Errorf("the live object itself confirms %v", change)
			}
		}
		plan.Confirm(merged)
	}
	diff.RedactPair(git, live)
	diff.ScaleTarget(git)
}
