package diff

import (
	"slices"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

// The masks say nothing of a value's length. The longer one stands for a value that differs from its counterpart.
const mask, otherMask = "++++++++", "++++++++++++"

var (
	publicFields = []string{"apiVersion", "kind", "type", "immutable"}
	secretCopies = []string{
		lastApplied, "openshift.io/token-secret.value", "objectset.rio.cattle.io/applied",
		"banzaicloud.com/last-applied",
	}
)

// isSecret also knows a Secret whose kind is misspelt.
func isSecret(o manifest.Object) bool {
	return strings.EqualFold(o.Kind(), "Secret") || o["stringData"] != nil
}

// Redact returns a copy of an object that is safe to show: a Secret's values become runs of "+", also in the copies
// that annotations such as last-applied hold.
func Redact(o manifest.Object) manifest.Object {
	redacted, _ := RedactPair(o, nil)
	return redacted
}

// RedactPair redacts two versions of an object. Their masks differ where their values do. Either may be nil.
func RedactPair(a, b manifest.Object) (manifest.Object, manifest.Object) {
	if !isSecret(a) && !isSecret(b) {
		return a.Clone(), b.Clone()
	}
	return redact(a, nil), redact(b, a)
}

func redact(o, other manifest.Object) manifest.Object {
	if o == nil {
		return nil
	}
	out, _ := maskAt(nil, map[string]any(o), map[string]any(other)).(map[string]any)
	return manifest.Object(out).Clone()
}

// maskAt masks the value at a path in a Secret. All but the fields that are known to be public is masked, since a
// misspelt stringData holds secrets too.
func maskAt(path manifest.Path, value, other any) any {
	if value == nil {
		return nil
	}
	top := ""
	if len(path) > 0 {
		top = path[0].Field
	}
	inAnnotations := top == "metadata" && len(path) > 1 && path[1].Field == "annotations"
	fields, isMap := value.(map[string]any)
	text, _ := value.(string)
	switch {
	case top == "metadata" && len(path) > 1 && !inAnnotations:
		return value
	case isMap && (len(path) == 0 || len(path) == 1 && (top == "data" || top == "stringData" || top == "metadata") ||
		len(path) == 2 && inAnnotations):
		others, _ := other.(map[string]any)
		out := make(map[string]any, len(fields))
		for name, child := range fields {
			out[name] = maskAt(path.Field(name), child, others[name])
		}
		return out
	case inAnnotations && len(path) == 3 && isScalar(value) && !holdsSecret(path[2].Field, text):
		return value
	case inAnnotations && len(path) == 3:
		if copied, err := manifest.FromJSON([]byte(text)); err == nil && isSecret(copied) {
			return string(appendJSON(nil, maskAt(nil, map[string]any(copied), nil)))
		}
	case len(path) == 1 && isScalar(value) && slices.Contains(publicFields, top):
		return value
	}
	if other != nil && !same(value, other, nil) {
		return otherMask
	}
	return mask
}

// holdsSecret reports whether an annotation is one in which a tool keeps a copy of the object, or of a token.
func holdsSecret(name, text string) bool {
	return slices.Contains(secretCopies, name) ||
		strings.Contains(text, `"data"`) || strings.Contains(text, `"stringData"`)
}
