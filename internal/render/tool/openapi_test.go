package tool

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/kustomize/kyaml/openapi"
)

var update = flag.Bool("update", false, "rewrite mergekeys.txt")

// TestMergeKeys fails when an upgrade of Kustomize changes its schema. Then run it with -update.
func TestMergeKeys(t *testing.T) {
	useOpenAPI(true)
	all := openapi.Schema().Definitions
	words := func(value any) string {
		return cmp.Or(strings.NewReplacer("[", "", "]", "", "<nil>", "", " ", ",").Replace(fmt.Sprint(value)), "-")
	}
	refersTo := func(field spec.Schema) (shape, definition string) {
		shape = "one"
		if field.Items != nil && field.Items.Schema != nil {
			shape, field = "list", *field.Items.Schema
		} else if field.AdditionalProperties != nil && field.AdditionalProperties.Schema != nil {
			shape, field = "map", *field.AdditionalProperties.Schema
		}
		return shape, path.Base(field.Ref.String())
	}
	// A definition is needed if it leads to a field with a patch strategy.
	needed := map[string]bool{}
	matters := func(field spec.Schema) bool {
		_, definition := refersTo(field)
		return needed[definition] || field.Extensions["x-kubernetes-patch-strategy"] != nil
	}
	for before := -1; before != len(needed); {
		before = len(needed)
		for name, definition := range all {
			if slices.ContainsFunc(slices.Collect(maps.Values(definition.Properties)), matters) {
				needed[name] = true
			}
		}
	}
	short := strings.NewReplacer("io.k8s.api.", "", "io.k8s.apimachinery.pkg.apis.", "").Replace
	var want strings.Builder
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		want.WriteString(short(name))
		kinds, _ := all[name].Extensions["x-kubernetes-group-version-kind"].([]any)
		for _, kind := range kinds {
			gvk := kind.(map[string]any)
			fmt.Fprintf(&want, " %s/%s/%s", cmp.Or(gvk["group"], ""), gvk["version"], gvk["kind"])
		}
		want.WriteString("\n")
		for _, fieldName := range slices.Sorted(maps.Keys(all[name].Properties)) {
			if field := all[name].Properties[fieldName]; matters(field) {
				shape, definition := refersTo(field)
				if !needed[definition] {
					definition = "-"
				}
				fmt.Fprintf(&want, "\t%s %s %s %s %s %s\n", fieldName, shape, short(definition),
					cmp.Or(field.Extensions["x-kubernetes-patch-strategy"], "-"),
					words(field.Extensions["x-kubernetes-patch-merge-key"]),
					words(field.Extensions["x-kubernetes-list-map-keys"]))
			}
		}
	}
	if *update {
		if err := os.WriteFile("mergekeys.txt", []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if mergeKeys != want.String() {
		t.Error("mergekeys.txt differs from Kustomize's schema")
	}
}
