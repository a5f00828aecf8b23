package manifest

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/internal/phrase"
)

// TypeName returns a value's type as messages give it, such as "a boolean" or "a map".
func TypeName(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case bool:
		return "a boolean"
	case int64, float64:
		return "a number"
	case string:
		return "a string"
	case []any:
		return "a list"
	default:
		return "a map"
	}
}

// Sensitive reports whether a message must not show the value at a path. That is all of a Secret but its name and
// namespace, since a slip of indentation can put its values anywhere, and likewise for an object of no kind.
func (o Object) Sensitive(path Path) bool {
	if kind := o.Kind(); kind != "" && !strings.EqualFold(kind, "Secret") {
		return len(path) > 0 && path[0].Field == "stringData"
	}
	return len(path) != 2 || path[0].Field != "metadata" || path[1].Field != "name" && path[1].Field != "namespace"
}

// Describe names the value at a path for a message, spelt as it was written: "the boolean False", "the number 0644".
// Of a sensitive value, a map or a list it gives only the type.
func (m Manifest) Describe(path Path, value any) string {
	if m.Object.Sensitive(path) {
		return TypeName(value)
	}
	switch value := value.(type) {
	case string:
		return "the string " + strconv.Quote(phrase.Cut(value, 40))
	case bool, int64, float64:
		text := fmt.Sprint(value)
		if written, ok := m.Written(path); ok {
			if same, _ := asJSON(resolve(written)); same == value { // a later patch may have changed it
				text = written
			}
		}
		return "the " + strings.TrimPrefix(TypeName(value), "a ") + " " + phrase.Cut(text, 40)
	default:
		return TypeName(value)
	}
}
