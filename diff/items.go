package diff

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/schema"
)

// An itemKey identifies an item of a list: by its keys, and among items with equal keys by its turn.
type itemKey struct {
	id  string
	nth int
}

// An index finds the items of a list by their keys.
type index struct {
	keys []itemKey
	at   map[itemKey]int // nil for a short list, which is quicker to search
}

const shortList = 12

// indexOf indexes a list. Items of an atomic list have no keys, so they go by name if they have one, or else by turn.
func indexOf(t *schema.Type, items []any) index {
	x := index{keys: make([]itemKey, len(items))}
	var seen map[string]int
	if len(items) > shortList {
		x.at, seen = make(map[itemKey]int, len(items)), make(map[string]int, len(items))
	}
	for i, item := range items {
		var key itemKey
		switch {
		case !granularList(t):
			key.id = t.ItemLabel(item)
		case len(t.Keys) > 0:
			key.id, _ = t.ItemKey(item)
		default:
			key.id = string(appendJSON(nil, item))
		}
		if seen != nil {
			key.nth = seen[key.id]
			seen[key.id], x.at[key] = key.nth+1, i
		} else {
			for _, earlier := range x.keys[:i] {
				if earlier.id == key.id {
					key.nth++
				}
			}
		}
		x.keys[i] = key
	}
	return x
}

// find returns the position of an item, or -1.
func (x index) find(key itemKey) int {
	if x.at == nil {
		return slices.Index(x.keys, key)
	}
	if i, ok := x.at[key]; ok {
		return i
	}
	return -1
}

func (x index) has(id string) bool     { return x.find(itemKey{id, 0}) >= 0 }
func (x index) repeats(id string) bool { return x.find(itemKey{id, 1}) >= 0 }

// pick returns the item of the indexed list that has a key, or nil.
func (x index) pick(items []any, key itemKey) any {
	if i := x.find(key); i >= 0 {
		return items[i]
	}
	return nil
}

// appendMember appends the name under which managedFields lists an item: k:{"name":"web"}, or v:"web" in a set.
func appendMember(text []byte, t *schema.Type, item any) []byte {
	if len(t.Keys) == 0 {
		return appendJSON(append(text, "v:"...), item)
	}
	keys := t.Keys
	if !slices.IsSorted(keys) {
		keys = slices.Sorted(slices.Values(keys))
	}
	text, separator := append(text, "k:{"...), ""
	for _, key := range keys {
		if value := t.KeyValue(item, key); value != nil {
			text = append(appendString(append(text, separator...), key), ':')
			text, separator = appendJSON(text, value), ","
		}
	}
	return append(text, '}')
}

func appendString(text []byte, s string) []byte {
	text, _ = jsontext.AppendQuote(text, s) // it replaces invalid UTF-8, as the server does
	return text
}

func appendJSON(text []byte, value any) []byte {
	switch value := whole(value).(type) {
	case string:
		return appendString(text, value)
	case int64:
		return strconv.AppendInt(text, value, 10)
	}
	data, _ := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // only NaN fails
	return append(text, data...)
}

// unescaped returns a node of managedFields with its items named as appendMember names them. Servers differ in which
// characters they escape.
func unescaped(node map[string]any) map[string]any {
	out := draft{fields: node}
	for name, child := range node {
		if len(name) > 2 && strings.Contains(name, `\u`) {
			if value := jsontext.Value(name[2:]); value.Format(jsontext.PreserveRawStrings(false)) == nil {
				out.set(name, nil)
				out.set(name[:2]+string(value), child)
			}
		}
	}
	return out.fields
}

// objectFields returns what an apply of o would own, as managedFields writes it.
func objectFields(o map[string]any, t *schema.Type) map[string]any {
	fields := fieldsOf(o, t)
	delete(fields, "f:apiVersion")
	delete(fields, "f:kind")
	meta, _ := fields["f:metadata"].(map[string]any)
	delete(meta, "f:name")
	delete(meta, "f:namespace")
	if len(meta) == 0 {
		delete(fields, "f:metadata")
	}
	return fields
}

func fieldsOf(value any, t *schema.Type) map[string]any {
	node := map[string]any{}
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			list, isList := child.([]any)
			if emptyList := isList && len(list) == 0 && granularList(t.Field(name)); granularMap(t) && !emptyList {
				node["f:"+name] = fieldsOf(child, t.Field(name))
			}
		}
	case []any:
		if !granularList(t) {
			break
		}
		x := indexOf(t, value)
		for i, item := range value {
			child := map[string]any{} // items that repeat a key are owned as one value
			if len(t.Keys) > 0 && !x.repeats(x.keys[i].id) {
				if child = fieldsOf(item, t.Elem); len(child) > 0 {
					child["."] = map[string]any{}
				}
			}
			node[string(appendMember(nil, t, item))] = child
		}
	}
	return node
}
