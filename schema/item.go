package schema

import (
	"fmt"
	"strconv"
	"strings"
)

// KeyValue returns the value of one of a List's Keys in an item: its own, or else the default, or else nil.
func (t *Type) KeyValue(item any, key string) any {
	fields, _ := item.(map[string]any)
	if value := fields[key]; value != nil {
		return value
	}
	if field := t.Item().Field(key); field != nil {
		return field.Default
	}
	return nil
}

// ItemKey returns a text that is equal for two items of a keyed List exactly when their keys are, with defaults filled
// in. It reports false if the list has no keys, or if the item is no map or lacks a key that has no default.
func (t *Type) ItemKey(item any) (key string, complete bool) {
	if t == nil || len(t.Keys) == 0 {
		return "", false
	}
	_, complete = item.(map[string]any)
	text := make([]byte, 0, 64)
	for _, name := range t.Keys {
		switch value := t.KeyValue(item, name).(type) {
		case string:
			if len(t.Keys) == 1 && !strings.HasPrefix(value, "\x00") {
				return value, complete // the usual case, at no cost
			}
			text = strconv.AppendQuote(append(text, 0), value)
		case int64:
			text = strconv.AppendInt(append(text, 0), value, 10)
		default:
			text, complete = fmt.Append(append(text, 0), value), complete && value != nil
		}
	}
	return string(text), complete
}

// ItemLabel names an item of a List for people: by its one key ("web"), by its several ("port=53,protocol=UDP"), or
// without keys by its name field. It is empty for an item that only its index can name.
func (t *Type) ItemLabel(item any) string {
	fields, _ := item.(map[string]any)
	var parts []string
	if t != nil {
		written := false
		for _, key := range t.Keys {
			value := t.KeyValue(item, key)
			switch value.(type) {
			case string, int64, float64, bool:
				written = written || fields[key] != nil
				if len(t.Keys) == 1 {
					parts = append(parts, fmt.Sprint(value))
				} else {
					parts = append(parts, fmt.Sprintf("%s=%v", key, value))
				}
			}
		}
		if !written {
			parts = nil
		}
	}
	label := strings.Join(parts, ",")
	if label == "" {
		label, _ = fields["name"].(string)
	}
	if len(label) > 253 || strings.ContainsFunc(label, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return ""
	}
	return label
}

// ItemLabels returns each item's label, with repeats counted from the second: MODE, MODE#2.
func (t *Type) ItemLabels(items []any) []string {
	labels, seen := make([]string, len(items)), make(map[string]int, len(items))
	for i, item := range items {
		label := t.ItemLabel(item)
		if seen[label]++; label != "" && seen[label] > 1 {
			label += "#" + strconv.Itoa(seen[label])
		}
		labels[i] = label
	}
	return labels
}
