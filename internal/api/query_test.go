package api

import (
	"net/url"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func survives[T any](t *rapid.T, sent T) {
	var got T
	query, err := url.ParseQuery(Query(sent).Encode())
	if err != nil || Bind(query, &got) != nil || !reflect.DeepEqual(got, sent) {
		t.Fatalf("%+v comes back as %+v from %s", sent, got, query.Encode())
	}
}

func TestBindReadsWhatQueryWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringN(1, 20, -1)
		ref := AppRef{Name: text.Draw(t, "name"), Project: rapid.String().Draw(t, "project")}
		survives(t, DeleteApp{AppRef: ref, Cascade: rapid.Ptr(rapid.Bool(), true).Draw(t, "cascade")})
		survives(t, GetManifests{AppRef: ref, At: Revisions{
			Revisions:       rapid.SliceOfN(text, 1, 3).Draw(t, "revisions"),
			SourcePositions: rapid.SliceOfN(rapid.Int(), 1, 3).Draw(t, "positions"),
		}})
		survives(t, LogQuery{
			ResourceRef: ResourceRef{AppRef: ref}, SinceTime: rapid.Int64().Draw(t, "since"),
			UntilTime: time.Unix(0, rapid.Int64Min(1).Draw(t, "until")).UTC(),
		})
	})
}

func TestBindLeavesTheBodyAlone(t *testing.T) {
	var q PatchResource
	if err := Bind(url.Values{"patch": {"x"}, "RESOURCENAME": {"web"}}, &q); err != nil || q.Patch != "" ||
		q.ResourceName != "web" {
		t.Errorf("got %+v, %v", q, err)
	}
	if Body(&q) != any(&q.Patch) {
		t.Error("the body is not the patch")
	}
}
