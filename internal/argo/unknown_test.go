package argo

import (
	"runtime"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

func TestKeepUnknownFindsTheItemThatWasEdited(t *testing.T) {
	type item struct {
		ID    string `json:"id,omitempty"`
		Kind  string `json:"kind,omitzero"`
		Name  string `json:"name,omitempty"`
		Value string `json:"value,omitempty"`
		Tags  []int  `json:"tags,omitempty"`
	}
	for name, tc := range map[string]struct{ stored, next, want string }{
		"moved and edited": {
			`[{"name":"a","value":"1","x":1},{"name":"b","value":"2","x":2}]`,
			`[{"name":"b","value":"1"},{"name":"a","value":"2"}]`,
			`[{"name":"b","value":"1","x":2},{"name":"a","value":"2","x":1}]`,
		},
		"renamed": {
			`[{"name":"a","value":"1","x":1}]`, `[{"name":"b","value":"1"}]`, `[{"name":"b","value":"1","x":1}]`,
		},
		"emptied beside a copy": {
			`[{"name":"a","tags":[1,2,3],"x":1}]`, `[{"name":"b","tags":[1,2,3]},{"name":"a"}]`,
			`[{"name":"b","tags":[1,2,3]},{"name":"a","x":1}]`,
		},
		"equally alike": {
			`[{"kind":"k","value":"1","x":1},{"kind":"k","value":"2"}]`, `[{"kind":"k","value":"3"},{"kind":"k"}]`,
			`[{"kind":"k","value":"3","x":1},{"kind":"k"}]`,
		},
		"added beside its like": {
			`[{"kind":"k","x":1}]`, `[{"kind":"k","value":"1"},{"kind":"k"}]`,
			`[{"kind":"k","value":"1"},{"kind":"k","x":1}]`,
		},
		"replaced":       {`[{"name":"a","x":1}]`, `[{"name":"b"}]`, `[{"name":"b"}]`},
		"another id":     {`[{"id":"a","value":"1","x":1}]`, `[{"id":"b","value":"1"}]`, `[{"id":"b","value":"1"}]`},
		"a large number": {`[{"id":"a","x":9007199254740993}]`, `[{"id":"a"}]`, `[{"id":"a","x":9007199254740993}]`},
		"none is left":   {`[{"id":"a","x":1}]`, `[]`, `[]`},
		"none was there": {``, `[{"id":"a"}]`, `[{"id":"a"}]`},
	} {
		var next []item
		if err := json.Unmarshal([]byte(tc.next), &next); err != nil {
			t.Fatal(err)
		}
		if got, err := KeepUnknown([]byte(tc.stored), &next); string(got) != tc.want {
			t.Errorf("%s: got %s (%v), want %s", name, got, err, tc.want)
		}
	}
}

func TestKeepUnknownNeedsMemoryInProportionToFreeFormValues(t *testing.T) {
	for name, values := range map[string]string{
		"a long key": `{"` + strings.Repeat("k", 100_000) + `":[` + strings.Repeat("1,", 5000) + `"old"]}`,
		"deep lists": strings.Repeat(`{"a":1,"b":[`, 1000) + `"old"` + strings.Repeat("]}", 1000),
	} {
		stored := `{"sources":[{"helm":{"parameters":[{"name":"a","x":1}],"valuesObject":` + values + `}}]}`
		var next Spec
		if err := json.Unmarshal([]byte(strings.Replace(stored, "old", "new", 1)), &next); err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got, err := KeepUnknown([]byte(stored), &next)
		runtime.ReadMemStats(&after)
		if text := string(got); !strings.Contains(text, `"x":1`) || !strings.Contains(text, `"new"`) {
			t.Errorf("%s: got %.100s (%v)", name, text, err)
		}
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 100 {
			t.Errorf("%s: %d bytes took %d MiB", name, len(stored), used)
		}
	}
}
