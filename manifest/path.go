package manifest

import (
	"strconv"
	"strings"
)

// A Path leads from the root of an object to one of its values.
type Path []Step

// A Step enters a map by Field, or a list by Index.
type Step struct {
	Field  string
	InList bool
	Index  int
	// Label names a list item for people, such as "web", "port=53,protocol=UDP" or "MODE#2".
	Label string
}

// Fields returns the path through a chain of map keys.
func Fields(names ...string) Path {
	path := make(Path, len(names))
	for i, name := range names {
		path[i].Field = name
	}
	return path
}

// Field returns a new path that goes on into a map.
func (p Path) Field(name string) Path { return append(p[:len(p):len(p)], Step{Field: name}) }

// Item returns a new path that goes on into a list. The label may be empty.
func (p Path) Item(index int, label string) Path {
	return append(p[:len(p):len(p)], Step{InList: true, Index: index, Label: label})
}

// In returns what the path leads to in a JSON value, or nil. List items go by their index.
func (p Path) In(value any) any {
	for _, step := range p {
		fields, _ := value.(map[string]any)
		if items, _ := value.([]any); step.InList && 0 <= step.Index && step.Index < len(items) {
			value = items[step.Index]
		} else {
			value = fields[step.Field]
		}
	}
	return value
}

// String returns the path as messages show it: spec.containers[web].env[MODE#2].value.
func (p Path) String() string {
	var b strings.Builder
	for i, step := range p {
		switch {
		case step.InList && step.Label != "":
			b.WriteString("[" + step.Label + "]")
		case step.InList:
			b.WriteString("[" + strconv.Itoa(step.Index) + "]")
		case step.Field == "" || strings.ContainsAny(step.Field, ".[] \n"):
			b.WriteString("[" + strconv.Quote(step.Field) + "]")
		case i > 0:
			b.WriteString("." + step.Field)
		default:
			b.WriteString(step.Field)
		}
	}
	return b.String()
}
