package push

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// relayed is an Event on its way from one replica to the others. It leaves out the files, which are only a hint.
type relayed struct {
	Provider      string       `json:"provider"`
	PullRequest   *PullRequest `json:"pullRequest,omitempty"`
	Locations     []string     `json:"locations,omitempty"`
	Refs          []string     `json:"refs,omitempty"`
	DefaultBranch string       `json:"defaultBranch,omitempty"`
	Tag           string       `json:"tag,omitempty"`
}

// Encode returns the event as one line for Decode.
func (e Event) Encode() []byte {
	line, _ := json.Marshal(relayed{e.Provider, e.PullRequest, e.locations, e.refs, e.defaultBranch, e.tag},
		jsontext.AllowInvalidUTF8(true)) // strings cannot fail
	return line
}

// Decode reads what Encode wrote. Anything else, such as nil, stands for an event that was lost: it affects every ref.
func Decode(line []byte) Event {
	var r relayed
	if json.Unmarshal(line, &r) != nil {
		return Event{lost: true}
	}
	return Event{
		Provider: r.Provider, PullRequest: r.PullRequest, locations: r.Locations, refs: r.Refs,
		defaultBranch: r.DefaultBranch, tag: r.Tag,
	}
}
