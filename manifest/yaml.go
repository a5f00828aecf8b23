package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML returns the object as one document with sorted keys, which Decode reads back as the same object.
func (o Object) YAML() ([]byte, error) { return EncodeValue(map[string]any(o)) }

// EncodeValue writes any of an Object's values as one YAML document.
func EncodeValue(value any) ([]byte, error) {
	var out bytes.Buffer
	enc := yaml.NewEncoder(&out)
	enc.SetIndent(2)
	enc.CompactSeqIndent()
	err := errors.Join(enc.Encode(toNode(value)), enc.Close())
	return out.Bytes(), err
}

// toNode chooses each string's quoting itself, since the library follows YAML 1.2 and kubectl does not.
func toNode(value any) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode}
	switch value := value.(type) {
	case Object:
		return toNode(map[string]any(value))
	case map[string]any:
		n.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(value)) {
			n.Content = append(n.Content, toNode(key), toNode(value[key]))
		}
	case []any:
		n.Kind = yaml.SequenceNode
		for _, item := range value {
			n.Content = append(n.Content, toNode(item))
		}
	case string:
		n.SetString(value)
		// The library writes a wrong indentation hint for a block that starts with white space.
		if !staysString(value) || value == "<<" || value == "=" || strings.ContainsAny(value[:1], " \t\n") ||
			strings.ContainsAny(value, "\u2028\u2029") {
			n.Style = yaml.DoubleQuotedStyle
		}
	case nil:
		n.Value = "null"
	default:
		n.Value = fmt.Sprint(value)
	}
	return n
}

// parseYAML returns the root of the one document in text. An empty document is a null.
func parseYAML(text string) (*yaml.Node, error) {
	var doc, extra yaml.Node
	// The library's messages name another place for a fault on the first line, so no text is put there.
	dec := yaml.NewDecoder(io.MultiReader(strings.NewReader("\n"), strings.NewReader(text)))
	if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
		return &yaml.Node{Kind: yaml.ScalarNode}, nil
	} else if err != nil {
		return nil, err
	}
	if err := dec.Decode(&extra); err == nil {
		return nil, errors.New("did not find expected <document start>")
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return doc.Content[0], nil
}

// lineOf returns the file's line for a node from parseYAML, given the line at which the text starts.
func lineOf(n *yaml.Node, start int) int { return start + max(n.Line-2, 0) }

// A converter turns one document's nodes into values.
type converter struct {
	*reader
	doc    document
	alias  *yaml.Node // the outermost alias being expanded
	halted bool
}

func (c *converter) failAt(n *yaml.Node, err error) {
	if c.alias != nil {
		n, c.halted = c.alias, true // or each use would repeat the fault
	}
	line := lineOf(n, c.doc.line)
	if c.rendered {
		err = fmt.Errorf("line %d of the output: %w", line, err)
	}
	c.fail(line, err)
}

// admit reports whether a node is within the limits.
func (c *converter) admit(n *yaml.Node, depth int) bool {
	if c.alias != nil {
		c.aliased += len(n.Value) + 32
	}
	switch {
	case c.halted:
	case depth > MaxDepth:
		c.failAt(n, errTooDeep)
	case c.aliased > MaxAliasSize:
		c.failAt(n, fmt.Errorf("aliases expand to more than %d MiB", MaxAliasSize>>20))
	default:
		return true
	}
	c.halted = true
	return false
}

func (c *converter) value(n *yaml.Node, depth int) any {
	if !c.admit(n, depth) {
		return nil
	}
	switch n.Kind {
	case yaml.AliasNode:
		if c.alias == nil {
			c.alias = n
			defer func() { c.alias = nil }()
		}
		return c.value(n.Alias, depth)
	case yaml.MappingNode:
		return c.mapping(n, depth)
	case yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			list[i] = c.value(item, depth+1)
		}
		return list
	default:
		value, err := scalar(n)
		if err == nil {
			value, err = asJSON(value)
		}
		if err != nil {
			c.failAt(n, err)
		}
		return value
	}
}

func (c *converter) mapping(n *yaml.Node, depth int) map[string]any {
	m := make(map[string]any, len(n.Content)/2)
	for i := 0; i < len(n.Content) && c.admit(target(n.Content[i]), depth); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		if isMerge(key) {
			c.merge(m, value, depth+1)
		} else if name, err := keyName(key); err != nil {
			c.failAt(key, err)
		} else {
			m[name] = c.value(value, depth+1)
		}
	}
	return m
}

// merge follows kubectl, where a merge overwrites the keys above it, and the first of several maps wins.
func (c *converter) merge(into map[string]any, n *yaml.Node, depth int) {
	for _, source := range slices.Backward(mergeSources(n)) {
		from, ok := c.value(source, depth).(map[string]any)
		if !ok && !c.halted {
			c.failAt(source, errors.New("a merge key (<<) needs a map or a list of maps"))
		}
		maps.Copy(into, from)
	}
}

func isMerge(key *yaml.Node) bool { return key.Value == "<<" && key.Tag == "!!merge" }

func mergeSources(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

// target returns the node that an alias stands for, and any other node as it is.
func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
