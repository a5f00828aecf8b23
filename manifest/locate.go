package manifest

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/plumbcd/plumb/internal/phrase"
)

// A tree is a parsed Origin.Text.
type tree struct {
	text string
	root *yaml.Node // nil if the text does not parse
}

// trees spares parsing a document again for each of its faults, and lets the collector take the trees back.
var trees = sync.Pool{New: func() any { return new(tree) }}

func (o Origin) root() *yaml.Node {
	t := trees.Get().(*tree)
	defer trees.Put(t)
	if t.text != o.Text {
		var err error
		t.text = o.Text
		if t.root, err = parseYAML(o.Text); err != nil {
			// These escapes and tabs are all that JSON allows and the YAML parser does not.
			t.root, _ = parseYAML(strings.NewReplacer(`\\`, `\\`, `\/`, "/", `\u`, "u", "\t", " ").Replace(o.Text))
		}
	}
	return t.root
}

// find follows a path through the text. It returns the key or item at which the last step that it could take starts,
// and the path's value if it took them all.
func (o Origin) find(path Path) (start, value *yaml.Node) {
	if value = o.root(); value == nil {
		return nil, nil
	}
	start = value
	for _, step := range slices.Concat(o.Within, path) {
		var next *yaml.Node
		if step.InList {
			next = findItem(target(value), step)
			value = next
		} else {
			next, value = findField(value, step.Field, map[*yaml.Node]bool{})
		}
		if next == nil {
			return start, nil
		}
		start = next
	}
	return start, target(value)
}

// findField returns the key and value that a map ends up with under a name. seen holds the maps already merged.
func findField(n *yaml.Node, name string, seen map[*yaml.Node]bool) (key, value *yaml.Node) {
	if n = target(n); n.Kind != yaml.MappingNode || seen[n] {
		return nil, nil
	}
	seen[n] = true
	for i := len(n.Content) - 2; i >= 0; i -= 2 {
		if key, value = n.Content[i], n.Content[i+1]; isMerge(key) {
			for _, source := range mergeSources(value) {
				if key, value = findField(source, name, seen); key != nil {
					return key, value
				}
			}
		} else if written, err := keyName(key); err == nil && written == name {
			return key, value
		}
	}
	return nil, nil
}

// findItem trusts a step's label over its index, because a tool such as Kustomize may have moved the items.
func findItem(list *yaml.Node, step Step) *yaml.Node {
	if list.Kind != yaml.SequenceNode {
		return nil
	}
	var indexed *yaml.Node
	if step.Index >= 0 && step.Index < len(list.Content) {
		indexed = list.Content[step.Index]
	}
	label, count, repeated := strings.Cut(step.Label, "#")
	if step.Label == "" || indexed != nil && answersTo(indexed, label) {
		return indexed
	}
	occurrence, _ := strconv.Atoi(count)
	for _, item := range list.Content {
		if answersTo(item, label) {
			if occurrence--; !repeated || occurrence == 0 {
				return item
			}
		}
	}
	if indexed != nil && scalarAt(indexed, "name") != "" {
		return nil // another item: the one sought was added later
	}
	return indexed
}

// answersTo reports whether a label names an item: as "field=value,…", as its name, or as any of its scalars.
func answersTo(item *yaml.Node, label string) bool {
	item = target(item)
	if item.Value == label || scalarAt(item, "name") == label {
		return true
	}
	if !strings.Contains(label, "=") {
		return slices.ContainsFunc(item.Content, func(n *yaml.Node) bool { return n.Value == label }) &&
			(scalarAt(item, "name") == "" || strings.HasPrefix(label, "/"))
	}
	matched := false
	for pair := range strings.SplitSeq(label, ",") {
		field, want, _ := strings.Cut(pair, "=")
		if got := scalarAt(item, field); got == want {
			matched = true
		} else if got != "" { // an absent key has its default
			return false
		}
	}
	return matched
}

func scalarAt(n *yaml.Node, keys ...string) string {
	for _, key := range keys {
		if _, n = findField(n, key, map[*yaml.Node]bool{}); n == nil {
			return ""
		}
	}
	return target(n).Value
}

// Line returns the line of the file at which a field was written, or else the nearest field around it.
// It returns 0 where the origin has no lines.
func (m Manifest) Line(path Path) int {
	if m.Origin.Line == 0 {
		return 0
	}
	if start, _ := m.Origin.find(path); start != nil {
		return lineOf(start, m.Origin.Line)
	}
	return m.Origin.Line
}

// Written returns a scalar as it was spelt, such as False or 0644, without quotes.
// It reports false if the text has no scalar there, and for a Secret.
func (m Manifest) Written(path Path) (string, bool) {
	if m.Object.Sensitive(path) {
		return "", false
	}
	if _, value := m.Origin.find(path); value != nil && value.Kind == yaml.ScalarNode {
		return value.Value, true
	}
	return "", false
}

// A SourceLine is one line of a file.
type SourceLine struct {
	Number int
	Text   string
}

// Excerpt returns the lines of the manifest's document from context lines above a line to as many below, cut to a
// readable width. It returns none where the document may hold a Secret.
func (m Manifest) Excerpt(line, context int) []SourceLine {
	if m.Origin.Line == 0 || m.Object.Sensitive(nil) || m.Origin.mayHoldSecret() {
		return nil
	}
	var lines []SourceLine
	number := m.Origin.Line
	for text := range strings.Lines(m.Origin.Text) {
		if number >= line-context && number <= line+context {
			lines = append(lines, SourceLine{Number: number, Text: phrase.Cut(strings.TrimRight(text, " \t\n"), 160)})
		}
		number++
	}
	return lines
}

// mayHoldSecret looks for a Secret anywhere in the text: beside the object in a List, or inside it as a template.
func (o Origin) mayHoldSecret() bool {
	var holds func(n *yaml.Node) bool
	holds = func(n *yaml.Node) bool {
		return strings.HasPrefix(scalarAt(n, "kind"), "Secret") && scalarAt(n, "apiVersion") != "" ||
			n.Value == "stringData" || slices.ContainsFunc(n.Content, holds)
	}
	root := o.root()
	return root == nil || holds(root)
}

// A DuplicateKey is a key that a map has twice. The later value wins.
type DuplicateKey struct {
	Path Path
	// Line is that of the later key, and Earlier that of the one it overrides. A template's output has neither.
	Line, Earlier int
}

// DuplicateKeys returns the keys that the manifest's text repeats within a map. Overriding a merged key is no repeat.
func (m Manifest) DuplicateKeys() []DuplicateKey {
	if len(m.Origin.Within) == 0 {
		if _, ok := parseQuickly(m.Origin.Text); ok {
			return nil // it gives up at a repeated key
		}
	}
	var found []DuplicateKey
	var walk func(n *yaml.Node, path Path)
	walk = func(n *yaml.Node, path Path) {
		if n.Kind == yaml.SequenceNode {
			for i, item := range n.Content {
				walk(item, append(path, Step{InList: true, Index: i, Label: scalarAt(item, "name")}))
			}
			return
		}
		earlier := make(map[string]*yaml.Node, len(n.Content)/2)
		for i := 0; i < len(n.Content); i += 2 {
			key := n.Content[i]
			name, _ := keyName(key)
			if first := earlier[name]; first != nil && !isMerge(key) {
				repeat := DuplicateKey{Path: path.Field(name)}
				if m.Origin.Line > 0 {
					repeat.Line, repeat.Earlier = lineOf(key, m.Origin.Line), lineOf(first, m.Origin.Line)
				}
				found = append(found, repeat)
			}
			earlier[name] = key
			walk(n.Content[i+1], append(path, Step{Field: name}))
		}
	}
	if _, root := m.Origin.find(nil); root != nil {
		walk(root, make(Path, 0, 16))
	}
	return found
}
