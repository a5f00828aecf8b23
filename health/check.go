package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/manifest"
)

// A check is a built-in rule or a part of one. It gives None to leave the answer to the next part.
type check func(manifest.Object) Result

// A table holds rules by "group,group/Kind,Kind". The kind * stands for the rest of a group.
type table map[string]check

var builtIns = sync.OnceValue(func() map[schema.GroupKind]check {
	rules := map[schema.GroupKind]check{}
	for _, t := range []table{kubernetesRules(), projectRules(), operatorRules()} {
		for key, rule := range t {
			groups, kinds, _ := strings.Cut(key, "/")
			for group := range strings.SplitSeq(groups, ",") {
				for kind := range strings.SplitSeq(kinds, ",") {
					rules[schema.GroupKind{Group: group, Kind: kind}] = rule
				}
			}
		}
	}
	return rules
})

func builtIn(kind schema.GroupKind) check {
	rules := builtIns()
	if rule := rules[kind]; rule != nil {
		return rule
	}
	switch rule := rules[schema.GroupKind{Group: kind.Group, Kind: "*"}]; {
	case rule != nil:
		return rule
	case !strings.Contains(kind.Group, "."): // no custom resource
		return none
	case strings.HasSuffix(kind.Group, ".crossplane.io"), strings.HasSuffix(kind.Group, ".upbound.io"):
		return rules[schema.GroupKind{Group: "crossplane.io", Kind: "*"}]
	case strings.HasSuffix(kind.Group, ".cnrm.cloud.google.com"):
		return rules[schema.GroupKind{Group: "cnrm.cloud.google.com", Kind: "*"}]
	}
	return general
}

func none(manifest.Object) Result { return Result{} }

func waiting(manifest.Object) Result {
	return Result{Progressing, "Waiting for the controller to report"}
}

func always(status Status) check {
	return func(o manifest.Object) Result { return Result{status, o.String("status", "message")} }
}

// first gives the first answer of its checks.
func first(checks ...check) check {
	return func(o manifest.Object) Result {
		for _, c := range checks {
			if result := c(o); result.Status != None {
				return result
			}
		}
		return Result{}
	}
}

// when gives status if a condition fits one of the patterns: "Ready=True", "Ready=*" or "Ready=False/Reason|Reason".
// A condition that is about an older spec gives Progressing.
func when(status Status, patterns ...string) check {
	checks := make([]check, len(patterns))
	for i, pattern := range patterns {
		name, rest, _ := strings.Cut(pattern, "=")
		value, rest, byReason := strings.Cut(rest, "/")
		reasons := strings.Split(rest, "|")
		checks[i] = func(o manifest.Object) Result {
			for _, item := range o.List("status", "conditions") {
				c, _ := item.(map[string]any)
				if c["type"] == name && (value == "*" || c["status"] == value) &&
					(!byReason || slices.Contains(reasons, manifest.Object(c).String("reason"))) {
					return judged(o, c, status)
				}
			}
			return Result{}
		}
	}
	return first(checks...)
}

// fieldIs gives status if a field has one of the values, in any case of letters. The value * is any value but "".
// The path "@name" is an annotation.
func fieldIs(status Status, path string, values ...string) check {
	keys := strings.Split(path, ".")
	if name, ok := strings.CutPrefix(path, "@"); ok {
		keys = []string{"metadata", "annotations", name}
	}
	return func(o manifest.Object) Result {
		value := o.Get(keys...)
		if value == nil || value == "" {
			return Result{}
		}
		text := fmt.Sprint(value)
		if !slices.ContainsFunc(values, func(v string) bool { return v == "*" || strings.EqualFold(v, text) }) {
			return Result{}
		}
		if keys[0] != "status" {
			return Result{status, keys[len(keys)-1] + " is " + text}
		}
		why := cmp.Or(o.String("status", "message"), o.String("status", "phaseReason"), o.String("status", "reason"))
		return Result{status, cmp.Or(why, path+" is "+text)}
	}
}

// phases judges by one field: its good and its bad values, each joined by "|". With any other, or none, it waits.
func phases(path, good, bad string) check {
	return first(observed, fieldIs(Healthy, path, strings.Split(good, "|")...),
		fieldIs(Degraded, path, strings.Split(bad, "|")...), fieldIs(Progressing, path, "*"), waiting)
}

// ready judges by one condition, for controllers that make it False only for a fault.
func ready(name string) check {
	return first(when(Healthy, name+"=True"), when(Degraded, name+"=False"), when(Progressing, name+"=*"), waiting)
}

// anyGeneration is for conditions that are rewritten only when their value changes, and so keep an old generation.
func anyGeneration(c check) check {
	return func(o manifest.Object) Result { return c(manifest.Object{"status": o["status"]}) }
}

// observed waits for a status that is about the latest spec.
func observed(o manifest.Object) Result {
	if stale(o, nil) {
		return unobserved
	}
	return Result{}
}

// condition returns the condition of one type in a status, or nil.
func condition(status manifest.Object, name string) manifest.Object {
	for _, item := range status.List("conditions") {
		if c, _ := item.(map[string]any); c["type"] == name {
			return c
		}
	}
	return nil
}

func isTrue(c manifest.Object) bool { return c["status"] == "True" }

// explain returns what a condition says of itself.
func explain(c manifest.Object) string {
	return cmp.Or(c.String("message"), c.String("reason"), c.String("type")+" is "+c.String("status"))
}

// judged gives status on the word of c, unless c is about an older spec: neither an old success nor an old failure
// may decide a sync.
func judged(o, c manifest.Object, status Status) Result {
	switch {
	case !stale(o, c) || status == Suspended:
		return Result{status, explain(c)}
	case status == Healthy:
		return unobserved
	}
	return Result{Progressing, unobserved.Message + "; before it: " + explain(c)}
}

// stale reports whether condition c, or failing that the status, names an older generation than the object's.
func stale(o, c manifest.Object) bool {
	// A controller may leave either number alone while the condition does not change, so the newer one counts.
	seen := max(number(c, "observedGeneration"), number(o, "status", "observedGeneration"))
	if seen <= 0 || seen >= number(o, "metadata", "generation") {
		return false
	}
	// Without a status subresource each report makes a new generation, so the controller never catches up.
	return !slices.ContainsFunc(o.Maps("metadata", "managedFields"), func(entry manifest.Object) bool {
		return entry["subresource"] == nil && entry.Get("fieldsV1", "f:status", "f:conditions") != nil
	}) || seen+1 < number(o, "metadata", "generation")
}
