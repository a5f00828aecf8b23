package push

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/plumbcd/plumb/internal/source"
)

func TestAnEventSurvivesTheRelay(t *testing.T) {
	event := Event{
		Provider: "github", PullRequest: &PullRequest{Host: "github.com", Owner: "o", Repo: "r", ID: "1"},
		locations: []string{"github.com/o/r"}, refs: []string{"refs/heads/two\nlines"}, defaultBranch: "main", tag: "v1",
	}
	if line := event.Encode(); bytes.Contains(line, []byte("\n")) || !reflect.DeepEqual(Decode(line), event) {
		t.Errorf("%+v became %s", event, line)
	}
	if lost := Decode(nil); lost.Ignored() || !lost.Affects(source.Ref{URL: "https://example.com/any.git"}) {
		t.Error("an event that was lost should affect everything")
	}
}
