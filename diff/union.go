package diff

import (
	"slices"
	"strings"

	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// unions lists fields that exclude each other wherever they are found together, in custom resources too.
var unions = [][]string{
	{"value", "valueFrom"},
	{"exec", "httpGet", "tcpSocket", "grpc", "sleep"},
	{"configMapKeyRef", "secretKeyRef", "fieldRef", "resourceFieldRef", "fileKeyRef"},
	{"subPath", "subPathExpr"},
}

// builtInUnions do so only in built-in types.
var builtInUnions = [][]string{{"minAvailable", "maxUnavailable"}, {"url", "service"}, {"service", "resource"}}

// displaced reports whether a live field that git does not set must give way, because git chooses another member of
// its union. Unions that are not found here come to light when the server refuses the write: see Options.Yield.
func (w *walker) displaced(name string, desired, live map[string]any, t *schema.Type) bool {
	if t == nil || t.Fields[name] == nil {
		return false
	}
	isNew := func(member string) bool {
		return live[member] == nil && desired[member] != nil && desired[member] != ""
	}
	rivals := func(union []string) bool { return slices.Contains(union, name) && slices.ContainsFunc(union, isNew) }
	if slices.ContainsFunc(unions, rivals) || builtIn(t) && slices.ContainsFunc(builtInUnions, rivals) {
		return true
	}
	retains := t.RetainKeys
	if len(w.path) > 1 && w.path[len(w.path)-2].list != nil {
		retains = retains || w.path[len(w.path)-2].list.RetainKeys
	}
	for member := range desired {
		if retains && isNew(member) {
			return true
		}
	}
	// A member is named after the value that selects it: rollingUpdate goes with "type: RollingUpdate".
	for _, selector := range []string{"type", "strategy"} {
		was, _ := live[selector].(string)
		now, _ := desired[selector].(string)
		rest, begins := strings.CutPrefix(strings.ToLower(name), strings.ToLower(was))
		// Of the fields that are named after a Service's type, the server keeps only loadBalancerIP under another.
		selected := retains || begins && (rest == "" || builtIn(t) && name != "loadBalancerIP")
		if was != "" && now != "" && was != now && selected && !slices.Contains(assigned, name) {
			return true
		}
	}
	return false
}

// clearAccountAlias keeps a Pod's service account from coming back through its older field name.
func (w *walker) clearAccountAlias(desired, live map[string]any, merged *draft) {
	const name, alias = "serviceAccountName", "serviceAccount"
	if !isZero(live[name]) && isZero(merged.fields[name]) && isZero(desired[alias]) {
		merged.set(alias, nil)
		w.plan.needsUpdate = true
	}
}

// newPortNames returns the names of the ports that git has and the cluster lacks. A live port of such a name is the
// same port under another number, since names must be unique. A Service's port may go without one only if it is alone.
func newPortNames(t *schema.Type, desired []any, wanted, present index) (names map[string]bool) {
	ofService := slices.Contains(t.Keys, "port")
	if !builtIn(t) || !ofService && !slices.Contains(t.Keys, "containerPort") {
		return nil
	}
	for i, item := range desired {
		if name := portName(item); present.find(wanted.keys[i]) < 0 && (name != "" || ofService) {
			if names == nil {
				names = map[string]bool{}
			}
			names[name] = true
		}
	}
	return names
}

func portName(item any) string {
	fields, _ := item.(map[string]any)
	return manifest.Object(fields).String("name")
}
