package schema

import (
	"testing"

	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/manifest"
)

// An aggregated API server may publish anything.
func TestOddDocuments(t *testing.T) {
	doc, err := parseDocument([]byte(`{"components": {"schemas": {"none": null, "loop": {"$ref": "#/loop"}, "a": {
		"x-kubernetes-group-version-kind": [{"version": "v1", "kind": "A"}], "type": "object", "properties": {
			"null": null, "lost": {"$ref": "#/lost"}, "loop": {"$ref": "#/loop"}, "list": {"type": "array"},
			"self": {"allOf": [{"$ref": "#/a"}], "default": {}}, "flag": {"type": "boolean"}}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	o, _ := manifest.FromJSON([]byte(`{"null": 1, "lost": 1, "loop": 1, "list": [1], "self": {"self": {"flag": 1}}}`))
	faults := Check(manifest.Manifest{Object: o}, doc.kinds[GroupVersionKind{Version: "v1", Kind: "A"}])
	if len(faults) != 1 || faults[0].Path.String() != "self.self.flag" {
		t.Errorf("got %v", faults)
	}
}

func BenchmarkParseCoreDocument(b *testing.B) {
	data, err := NewCatalog(testenv.Shared(b).Client).download(b.Context(), "api/v1")
	if err != nil {
		b.Fatal(err)
	}
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := parseDocument(data); err != nil {
			b.Fatal(err)
		}
	}
}
