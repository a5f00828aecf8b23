package kube

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Resource is a kind in one version, and how the server serves it.
type Resource struct {
	schema.GroupVersionKind
	Plural     string
	Namespaced bool
	Verbs      []string
}

// The resources that every cluster has and that Plumb itself relies on.
var (
	ConfigMaps = BuiltIn("v1", "ConfigMap", "configmaps", true)
	Secrets    = BuiltIn("v1", "Secret", "secrets", true)
	Events     = BuiltIn("v1", "Event", "events", true)
	Pods       = BuiltIn("v1", "Pod", "pods", true)
	Namespaces = BuiltIn("v1", "Namespace", "namespaces", false)
	Leases     = BuiltIn("coordination.k8s.io/v1", "Lease", "leases", true)
	CRDs       = BuiltIn("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false)
)

// BuiltIn returns a resource that needs no discovery, because every supported cluster serves it.
func BuiltIn(apiVersion, kind, plural string, namespaced bool) Resource {
	return Resource{GroupVersionKind: schema.FromAPIVersionAndKind(apiVersion, kind), Plural: plural, Namespaced: namespaced}
}

// APIVersion returns the group and version as an object spells them.
func (r Resource) APIVersion() string { return r.GroupVersion().String() }

// Allows reports whether the server offers a verb, such as "watch". It says nothing of permissions.
func (r Resource) Allows(verb string) bool { return r.Verbs == nil || slices.Contains(r.Verbs, verb) }

// Path returns the path of one object, or without a name that of the collection. It refuses a name or a namespace
// that would lead to another path.
func (r Resource) Path(namespace, name string) (string, error) {
	result := groupVersionPath(r.GroupVersion())
	for _, segment := range []string{namespace, name} {
		if faults := content.IsPathSegmentName(segment); len(faults) > 0 {
			return "", fmt.Errorf("the name %q %s", segment, strings.Join(faults, " and "))
		}
	}
	if r.Namespaced && namespace != "" {
		result += "/namespaces/" + namespace
	} else if r.Namespaced && name != "" {
		return "", fmt.Errorf("%s %s has no namespace", r.Kind, name)
	}
	result += "/" + r.Plural
	if name != "" {
		result += "/" + name
	}
	return result, nil
}

func groupVersionPath(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.Group + "/" + gv.Version
}
