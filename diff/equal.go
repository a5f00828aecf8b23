package diff

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plumbcd/plumb/schema"
)

// builtIn reports whether the server reads a value into a Go type, which drops empty collections and fills in defaults
// that no schema lists.
func builtIn(t *schema.Type) bool { return t != nil && !t.Custom }

func granularMap(t *schema.Type) bool  { return t == nil || !t.Atomic }
func granularList(t *schema.Type) bool { return t != nil && t.Kind == schema.List && !t.Atomic }

// isGranular reports whether a value's parts are owned one by one.
func isGranular(value any, t *schema.Type) bool {
	_, isMap := value.(map[string]any)
	_, isList := value.([]any)
	return isMap && granularMap(t) || isList && granularList(t)
}

// freeMap reports whether a type's keys are the user's own, as those of labels are.
func freeMap(t *schema.Type) bool {
	return t != nil && t.Kind == schema.Object && t.Elem != nil && len(t.Fields) == 0
}

func isZero(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == "" || value == false || value == int64(0) || value == 0.0
}

func isScalar(value any) bool {
	switch value.(type) {
	case string, int64, float64, bool:
		return true
	}
	return false
}

// neverStored reports whether the server drops a value whatever field it is in.
func neverStored(value any, t *schema.Type) bool {
	return value == nil || builtIn(t) && (t.Kind == schema.List || freeMap(t)) && !isScalar(value) && isZero(value)
}

// same reports whether writing desired in place of live is sure to store what is there now. Without a type it is
// equality, with nulls taken as absent.
func same(desired, live any, t *schema.Type) bool {
	switch desired := desired.(type) {
	case map[string]any:
		if live, ok := live.(map[string]any); ok {
			return sameMap(desired, live, t)
		}
	case []any:
		if live, ok := live.([]any); ok {
			return slices.EqualFunc(desired, live, func(d, l any) bool { return same(d, l, t.Item()) })
		}
	case nil:
	default:
		return isScalar(desired) && (desired == live || sameValue(desired, live, t))
	}
	return live == nil && neverStored(desired, t)
}

func sameMap(desired, live map[string]any, t *schema.Type) bool {
	shared := 0
	for name, value := range desired {
		other, ok := live[name]
		if !same(value, other, t.Field(name)) {
			return false
		} else if ok {
			shared++
		}
	}
	if shared == len(live) {
		return true
	}
	for name, value := range live {
		if _, ok := desired[name]; !ok && !isDefault(t, name, value) {
			return false
		}
	}
	return true
}

// sameValue compares scalars that are spelt differently.
func sameValue(desired, live any, t *schema.Type) bool {
	switch {
	case t != nil && t.Kind == schema.Quantity:
		a, okA := quantityOf(desired)
		b, okB := quantityOf(live)
		return okA && okB && a.Cmp(b) == 0
	case builtIn(t) && t.Format == "date-time":
		return sameInstant(desired, live)
	}
	return whole(desired) == whole(live)
}

// whole turns a float without a fraction into the integer that the server makes of it.
func whole(value any) any {
	if f, ok := value.(float64); ok && f == math.Trunc(f) && math.Abs(f) < 1<<63 {
		return int64(f)
	}
	return value
}

func quantityOf(value any) (resource.Quantity, bool) {
	var text string
	switch value := value.(type) {
	case string:
		text = strings.TrimSpace(value)
	case int64:
		text = strconv.FormatInt(value, 10)
	case float64:
		text = strconv.FormatFloat(value, 'f', -1, 64)
	}
	// A long exponent would take minutes to work out.
	if at := strings.IndexAny(text, "eE"); len(text) > 40 || at >= 0 && len(text)-at > 4 {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(text)
	return q, err == nil
}

func sameInstant(desired, live any) bool {
	textA, _ := desired.(string)
	textB, _ := live.(string)
	a, errA := time.Parse(time.RFC3339, textA)
	b, errB := time.Parse(time.RFC3339, textB)
	return errA == nil && errB == nil && a.Equal(b)
}

// respelt reports whether live is what a controller writes back after reading desired into its own Go types: the same
// durations, times and quantities in their usual spelling. amounts says that strings here are quantities, and padded
// that the writer may have added empty maps and lists for the fields of its types that were unset.
func respelt(desired, live any, t *schema.Type, amounts, padded bool) bool {
	switch desired := desired.(type) {
	case map[string]any:
		live, ok := live.(map[string]any)
		for name, value := range live {
			_, set := desired[name]
			ok = ok && (set || isDefault(t, name, value) || padded && !isScalar(value) && isZero(value))
		}
		for name, value := range desired {
			ok = ok && respelt(value, live[name], t.Field(name), amounts || holdsAmounts(name), padded)
		}
		return ok
	case []any:
		live, ok := live.([]any)
		return ok && slices.EqualFunc(desired, live, func(d, l any) bool {
			return respelt(d, l, t.Item(), false, padded)
		})
	}
	if same(desired, live, t) || sameInstant(desired, live) {
		return true
	}
	if text, ok := desired.(string); ok {
		if duration, err := time.ParseDuration(text); err == nil && live == duration.String() {
			return true
		}
	}
	q, ok := quantityOf(desired)
	return ok && (amounts || t != nil && t.Kind == schema.IntOrString) && live == q.String()
}

func holdsAmounts(field string) bool { return field == "limits" || field == "requests" }

// hiddenDefaults are the defaults that lie inside atomic values of stable built-in types, and that OpenAPI leaves out.
// They only spare a dry run.
var hiddenDefaults = map[[2]string]any{
	{"core.v1.ObjectFieldSelector", "apiVersion"}:                  "v1",
	{"core.v1.ResourceFieldSelector", "divisor"}:                   "0",
	{"core.v1.EndpointPort", "protocol"}:                           "TCP",
	{"core.v1.ServiceAccountTokenProjection", "expirationSeconds"}: int64(3600),
	{"core.v1.PersistentVolumeClaim", "apiVersion"}:                "v1",
	{"core.v1.PersistentVolumeClaim", "kind"}:                      "PersistentVolumeClaim",
	{"core.v1.PersistentVolumeClaim", "status"}:                    map[string]any{"phase": "Pending"},
	{"core.v1.PersistentVolumeClaimSpec", "volumeMode"}:            "Filesystem",
	{"networking.v1.NetworkPolicyPort", "protocol"}:                "TCP",
	{"rbac.v1.Subject", "apiGroup"}:                                "rbac.authorization.k8s.io",
	{"rbac.v1.RoleRef", "apiGroup"}:                                "rbac.authorization.k8s.io",
	{"admissionregistration.v1.RuleWithOperations", "scope"}:       "*",
	{"admissionregistration.v1.NamedRuleWithOperations", "scope"}:  "*",
}

// isDefault reports whether a field of t would get this value if it were left out.
func isDefault(t *schema.Type, name string, value any) bool {
	if value == nil || t == nil {
		return value == nil
	}
	field := t.Fields[name]
	if field == nil {
		return false
	}
	if hidden, ok := hiddenDefaults[[2]string{strings.TrimPrefix(t.Name, "io.k8s.api."), name}]; ok {
		return same(hidden, value, nil)
	}
	return field.Default != nil && same(field.Default, value, field)
}
