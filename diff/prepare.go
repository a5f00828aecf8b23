package diff

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// counters are the annotations in which the cluster counts a workload's revisions.
var counters = []string{"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"}

var serverAnnotations = append([]string{lastApplied}, counters...)

// serverMetadata is what the server sets in metadata. It is found in manifests that were exported from a cluster.
var serverMetadata = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	"managedFields", "selfLink",
}

// injectors are the annotations that ask a controller to fill in an object's CA bundles.
var injectors = []string{
	"cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret", "cert-manager.io/inject-apiserver-ca",
	"service.beta.openshift.io/inject-cabundle",
}

// Prepare returns the object that a manifest asks for: without status, server-set metadata, nulls and the blanks that
// mean "unset", and with a Secret's stringData in data. The result shares memory with o, which stays as it is.
func Prepare(o manifest.Object, t *schema.Type) manifest.Object {
	annotations := draft{fields: o.Map("metadata", "annotations")}
	annotations.drop(serverAnnotations...)
	meta := draft{fields: o.Map("metadata")}
	meta.drop(serverMetadata...)
	if annotations.changed {
		meta.set("annotations", annotations.fields)
	}
	out := draft{fields: o}
	out.drop("status")
	if meta.changed {
		out.set("metadata", meta.fields)
	}
	switch {
	case o.Kind() == "Secret" && o.APIVersion() == "v1":
		encodeStringData(&out)
	case o.Kind() == "ClusterRole" && o["aggregationRule"] != nil:
		out.drop("rules")
	}
	injected := slices.ContainsFunc(injectors, func(name string) bool {
		return o.Annotation(name) != "" && o.Annotation(name) != "false"
	})
	fields, _ := cleaner{injected}.object(out.fields, t, nil)
	return fields
}

func (d *draft) drop(names ...string) {
	for _, name := range names {
		if _, ok := d.fields[name]; ok {
			d.set(name, nil)
		}
	}
}

// encodeStringData leaves what is not text where it is, for the schema check or the server to refuse.
func encodeStringData(secret *draft) {
	plain, isMap := secret.fields["stringData"].(map[string]any)
	encoded, valid := secret.fields["data"].(map[string]any)
	if !isMap || !valid && secret.fields["data"] != nil {
		return
	}
	data, rest := draft{fields: encoded}, map[string]any{}
	for name, value := range plain {
		if text, ok := value.(string); ok {
			data.set(name, base64.StdEncoding.EncodeToString([]byte(text)))
		} else if value != nil {
			rest[name] = value
		}
	}
	if data.changed {
		secret.set("data", data.fields)
	}
	if secret.set("stringData", nil); len(rest) > 0 {
		secret.set("stringData", rest)
	}
}

type cleaner struct{ injected bool }

func (c cleaner) value(value any, t *schema.Type, keys []string) (any, bool) {
	switch value := value.(type) {
	case map[string]any:
		return c.object(value, t, keys)
	case []any:
		if keys = nil; t != nil {
			keys = t.Keys
		}
		var out []any
		for i, item := range value {
			if cleaned, changed := c.value(item, t.Item(), keys); changed {
				if out == nil {
					out = slices.Clone(value)
				}
				out[i] = cleaned
			}
		}
		if out != nil {
			return out, true
		}
	}
	return nil, false
}

// object cleans a map. keys names the fields that identify it in its list, if it is in one.
func (c cleaner) object(fields map[string]any, t *schema.Type, keys []string) (map[string]any, bool) {
	out := draft{fields: fields}
	for name, value := range fields {
		switch value.(type) {
		case nil:
			out.set(name, nil)
		case map[string]any, []any:
			if cleaned, changed := c.value(value, t.Field(name), nil); changed {
				out.set(name, cleaned)
			}
		default:
			if builtIn(t) && t.Fields[name] != nil && c.unset(name, value, t, keys) {
				out.set(name, nil)
			}
		}
	}
	// The server ignores the old name of this field wherever the new one is set, as it is in every live object.
	if isPodSpec(t) && !isZero(fields["serviceAccount"]) && isZero(fields["serviceAccountName"]) {
		out.set("serviceAccountName", fields["serviceAccount"])
	}
	return out.fields, out.changed
}

// unset reports whether a scalar in a built-in type leaves its field to the cluster.
func (c cleaner) unset(name string, value any, t *schema.Type, keys []string) bool {
	if text, ok := value.(string); ok && name == "caBundle" {
		return c.injected || len(text) < 16 && isPlaceholder(text)
	}
	if !isZero(value) {
		return false
	}
	if slices.Contains(keys, name) { // the server stores it as the default, or not at all
		return t.Fields[name].Default != value
	}
	switch name {
	case "clusterIP", "nodePort", "healthCheckNodePort", "volumeName", "nodeName":
		return true
	}
	return false
}

// isPlaceholder reports whether a CA bundle is blank, or the line end that generators once had to put there.
func isPlaceholder(bundle string) bool {
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(bundle))
	text := strings.TrimSpace(string(decoded))
	return err == nil && (text == "" || text == `\n`)
}

func isPodSpec(t *schema.Type) bool { return t != nil && t.Name == "io.k8s.api.core.v1.PodSpec" }
