package main

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// An example is an Application in examples/applications, whose folder and namespace have the same name.
type example struct {
	name, about string
	// The tour ends by finding this text in the JSON of this live object, so it does not rest on Plumb's word.
	kind          schema.GroupVersionKind
	object, holds string
}

var (
	deployment = schema.FromAPIVersionAndKind("apps/v1", "Deployment")
	configMap  = kube.ConfigMaps.GroupVersionKind
	backup     = schema.FromAPIVersionAndKind("example.com/v1", "Backup")
)

const broken = "boolean-for-string"

var examples = []example{
	{"plain", "a directory of manifests", deployment, "web", `"availableReplicas":2`},
	{"helm", "a Helm chart", deployment, "shop", `"availableReplicas":3`},
	{"kustomize", "a Kustomize overlay", deployment, "production-api", `"image":"httpd:2.4"`},
	{"mutating-webhook", "a webhook rewrites it, and a port has no protocol", deployment, "web", mirror + "nginx:1.28"},
	{"newer-fields", "a sidecar, and a CRD that gains a field", backup, "nightly", `"keep":7`},
	{"values-object", "free-form values in helm.valuesObject", configMap, "settings", `size: 20Mi`},
	{"duplicate-env", "a repeated environment variable", deployment, "web",
		`"value":"default"},{"name":"LABEL","value":"was-$(MODE)"},{"name":"MODE","value":"changed"`},
	{broken, "a boolean where a string belongs", deployment, "web", `"value":"false"`},
}

var fix = edit{broken + "/templates/web.yaml", "{{ .Values.newCheckout }}", "{{ .Values.newCheckout | quote }}"}

// The hard part of each case is the comparison with an object that is already there.
var upgrades = []edit{
	{"mutating-webhook/deployment.yaml", "nginx:1.27", "nginx:1.28"},
	{"newer-fields/backup.yaml", "schedule: {type: string}",
		"schedule: {type: string}\n                keep: {type: integer}"},
	{"newer-fields/backup.yaml", `schedule: "@daily"`, `schedule: "@daily"` + "\n  keep: 7"},
	{"duplicate-env/deployment.yaml", "value: override", "value: changed"},
}

const mirror = "mirror.example.com/"

// enforcePolicy does to a Deployment what a policy engine would: it moves each image to a mirror, and adds an agent.
func enforcePolicy(o manifest.Object) error {
	pod := o.Map("spec", "template", "spec")
	if !slices.ContainsFunc(pod.Maps("containers"), func(c manifest.Object) bool { return c["name"] == "agent" }) {
		pod.Set(append(pod.List("containers"), map[string]any{"name": "agent", "image": "agent:1"}), "containers")
	}
	for _, container := range pod.Maps("containers") {
		container["image"] = mirror + strings.TrimPrefix(container.String("image"), mirror)
	}
	return nil
}
