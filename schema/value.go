package schema

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plumbcd/plumb/manifest"
)

// String returns the kind as messages give it, such as "a string".
func (k Kind) String() string {
	return [...]string{
		Any: "any value", Object: "a map", List: "a list", String: "a string", Integer: "an integer",
		Number: "a number", Boolean: "a boolean", IntOrString: "an integer or a string", Quantity: "a quantity",
	}[k]
}

// accepts reports whether a value has a JSON type that the kind allows.
func (k Kind) accepts(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return k == Any || k == Object
	case []any:
		return k == Any || k == List
	case string:
		return k == Any || k == String || k == IntOrString || k == Quantity
	case bool:
		return k == Any || k == Boolean
	case int64:
		return k == Any || k == Integer || k == Number || k == IntOrString || k == Quantity
	case float64:
		return k == Any || k == Number || k == Quantity ||
			(k == Integer || k == IntOrString) && value == math.Trunc(value)
	default:
		return true
	}
}

// refuses says what a scalar of the right type must be, if the server cannot read it.
func (t *Type) refuses(value any) (want, suggestion string) {
	switch value := value.(type) {
	case string:
		switch {
		case t.Kind == Quantity && !isQuantity(value):
			return "a quantity such as 250m, 1.5 or 128Mi", respellQuantity(value)
		case t.Format == "byte" && !isBase64(value):
			return "base64", "encode it"
		case t.Name == microTimeName && !isTime(metav1.RFC3339Micro, value):
			return "a time such as 2006-01-02T15:04:05.000000Z", ""
		case t.Format == "date-time" && !t.Custom && !isTime(time.RFC3339, value):
			return "a time such as 2006-01-02T15:04:05Z", ""
		}
	case int64:
		if t.isNarrow() && value != int64(int32(value)) { //nolint:gosec // The overflow is the test.
			return "between -2147483648 and 2147483647", ""
		}
	case float64:
		if t.isNarrow() && math.Abs(value) > math.MaxInt32 {
			return "between -2147483648 and 2147483647", ""
		} else if t.Kind == Integer && math.Abs(value) >= math.MaxInt64 {
			return "an integer that fits in 64 bits", ""
		}
	}
	return "", ""
}

// isNarrow reports whether a value is read into 32 bits. Older servers do not hold custom kinds to their format.
func (t *Type) isNarrow() bool {
	return !t.Custom && (t.Kind == IntOrString || t.Kind == Integer && t.Format == "int32")
}

func isQuantity(text string) bool {
	text = strings.TrimSpace(text)
	if i := strings.IndexAny(text, "eE"); i >= 0 && len(text)-i > 5 {
		if _, err := strconv.ParseInt(text[i+1:], 10, 64); err == nil {
			text = text[:i] + "e1" // ParseQuantity would work out every digit of the power
		}
	}
	_, err := resource.ParseQuantity(text)
	return err == nil
}

// respellQuantity suggests 128Mi for 128MiB, 128mi or 128 Mi, and 1G for 1GB.
func respellQuantity(text string) string {
	number := strings.TrimRight(text, " BbiIKkMmGgTt")
	unit := strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(text[len(number):])), "B")
	unit = strings.Replace(unit, "I", "i", 1)
	if unit == "K" {
		unit = "k"
	}
	if len(text) > 20 || unit == "" || strings.HasSuffix(text, "m") || !isQuantity(number+unit) {
		return ""
	}
	return "did you mean " + number + unit + "?"
}

func isBase64(text string) bool {
	_, err := base64.StdEncoding.DecodeString(text)
	return err == nil
}

func isTime(layout, text string) bool {
	_, err := time.Parse(layout, text)
	return err == nil
}

func badValue(m manifest.Manifest, path manifest.Path, value any, t *Type, want, suggestion string) Cause {
	if t.Format != "byte" {
		return &ValueError{Finding{"is " + m.Describe(path, value) + ", but must be " + want, suggestion}}
	}
	if m.Object.Kind() == "Secret" {
		suggestion += ", or move it to stringData"
	}
	return &ValueError{Finding{"is not " + want, suggestion}} // bytes are often keys, in any kind
}

func wrongType(m manifest.Manifest, path manifest.Path, value any, t *Type) Cause {
	problem := "is " + m.Describe(path, value) + ", but must be " + t.Kind.String()
	return &TypeError{Finding{problem, retype(value, t)}, t.Kind}
}

// retype says how to give a value the right type, where the slip is a common one.
func retype(value any, t *Type) string {
	switch value := value.(type) {
	case map[string]any:
		if t.Kind == List {
			return `start each item with "- "`
		}
		if t.Kind == String {
			return `quote it if it is text that holds ": " or starts with {`
		}
	case []any:
		if t.Kind == Object {
			return `remove the "- " before its fields`
		}
	case string:
		_, err := strconv.ParseFloat(value, 64)
		switch {
		case t.Kind == Boolean && (strings.EqualFold(value, "true") || strings.EqualFold(value, "false")),
			t.Kind == Number && err == nil, t.Kind == Integer && err == nil && !strings.Contains(value, "."):
			return "remove the quotes"
		case t.Kind == List && t.Elem != nil && t.Elem.Kind == String:
			return "put it in [ ]"
		case t.Kind == Object && strings.Contains(value, ":"):
			return "put a space after the colon"
		}
	default:
		if t.Kind == String || t.Kind == IntOrString {
			return "quote it"
		}
	}
	return ""
}
