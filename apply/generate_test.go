package apply_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

const podTemplate = `{metadata: {labels: {app: web}}, spec: {restartPolicy: %s, containers: [
  {name: a, image: "a:1", env: [{name: a, value: a}], ports: [{containerPort: 1}]}]}}`

var workload = `{selector: {matchLabels: {app: web}}, template: ` + fmt.Sprintf(podTemplate, "Always") + `}`

// starts are small valid objects. Everything else about them is drawn from the cluster's schemas.
var starts = []string{
	`{apiVersion: apps/v1, kind: Deployment, spec: ` + workload + `}`,
	`{apiVersion: apps/v1, kind: Deployment, spec: ` + workload + `}`,
	`{apiVersion: apps/v1, kind: StatefulSet, spec: ` + workload + `}`,
	`{apiVersion: apps/v1, kind: DaemonSet, spec: ` + workload + `}`,
	`{apiVersion: batch/v1, kind: CronJob, spec: {schedule: "@daily", jobTemplate: {spec: {template: ` +
		fmt.Sprintf(podTemplate, "Never") + `}}}}`,
	`{apiVersion: v1, kind: Service, spec: {ports: [{name: a, port: 1}]}}`,
	`{apiVersion: v1, kind: ConfigMap, data: {a: a}}`,
	`{apiVersion: v1, kind: Secret, stringData: {a: a}}`,
	`{apiVersion: v1, kind: ServiceAccount}`,
	`{apiVersion: v1, kind: ResourceQuota, spec: {hard: {cpu: 1}}}`,
	`{apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container}]}}`,
	`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}}}`,
	`{apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {defaultBackend: {service: {name: a,
    port: {number: 1}}}}}`,
	`{apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1}}`,
	`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler,
	  spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}`,
	`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: a}}`,
}

// words are values that the server accepts for a field, by its name or by its type's and its name.
var words = map[string][]any{
	"protocol": {"TCP", "UDP"}, "imagePullPolicy": {"Always", "IfNotPresent"}, "image": {"a:1", "a:2", "b:1"},
	"mountPath": {"/a", "/b"}, "ip": {"10.0.0.1", "10.0.0.2"}, "fieldPath": {"metadata.name", "metadata.uid"},
	"operator": {"Exists"}, "effect": {"NoSchedule", "NoExecute"}, "dnsPolicy": {"Default", "ClusterFirst"},
	"whenUnsatisfiable": {"DoNotSchedule", "ScheduleAnyway"}, "accessModes": {"ReadWriteOnce"},
	"scheme":           {"HTTP", "HTTPS"},
	"successThreshold": {int64(1)}, "sessionAffinity": {"ClientIP", "None"}, "pathType": {"ImplementationSpecific"},
	"policyTypes": {"Ingress", "Egress"}, "cidr": {"10.0.0.0/8"}, "concurrencyPolicy": {"Allow", "Forbid"},
	"externalIPs": {"10.1.0.1", "10.1.0.2"}, "externalTrafficPolicy": {"Cluster", "Local"}, "medium": {"Memory"},
	"loadBalancerSourceRanges": {"10.0.0.0/8"}, "terminationMessagePolicy": {"File", "FallbackToLogsOnError"},
	"finalizers": {"a.example/a", "a.example/b"}, "schedule": {"@daily", "@hourly"}, "Subject.kind": {"User", "Group"},
	"podManagementPolicy": {"Parallel", "OrderedReady"}, "internalTrafficPolicy": {"Cluster", "Local"},
	"DeploymentStrategy.type":        {"Recreate", "RollingUpdate"},
	"DaemonSetUpdateStrategy.type":   {"OnDelete", "RollingUpdate"},
	"StatefulSetUpdateStrategy.type": {"OnDelete", "RollingUpdate"}, "LimitRangeItem.type": {"Container", "Pod"},
	"SeccompProfile.type": {"RuntimeDefault", "Localhost"}, "ResourceFieldSelector.resource": {"limits.cpu"},
	"ServiceSpec.type": {"ClusterIP", "NodePort", "LoadBalancer", "ExternalName"},
	"RoleRef.kind":     {"Role", "ClusterRole"},
}

// favoured are the fields that edits go to most often, since reports are mostly about them.
var favoured = strings.Fields(`spec template jobTemplate containers initContainers env valueFrom value ports volumes
	strategy updateStrategy type resources limits livenessProbe httpGet tcpSocket exec hostAliases imagePullSecrets
	tolerations labels annotations serviceAccountName nodeSelector securityContext emptyDir configMap
	volumeClaimTemplates hostPort protocol fieldRef secretKeyRef`)

// spared are never drawn: the server assigns them, so that no two objects agree on them, or they identify the object.
var spared = strings.Fields(`apiVersion status selector clusterIP clusterIPs nodePort healthCheckNodePort ipFamilies
	ipFamilyPolicy ephemeralContainers immutable`)

// A generator draws values and edits from a schema. It draws from small pools, so that keys often collide.
type generator struct{ *rand.Rand }

func pick[T any](g generator, items []T) T  { return items[g.IntN(len(items))] }
func (g generator) chance(percent int) bool { return g.IntN(100) < percent }

func (g generator) fieldNames(t *schema.Type) []string {
	switch {
	case strings.HasSuffix(t.Name, ".ObjectMeta"):
		return []string{"annotations", "finalizers", "labels"}
	case len(t.Fields) > 0:
		return slices.DeleteFunc(slices.Sorted(maps.Keys(t.Fields)), func(name string) bool {
			return slices.Contains(spared, name) || name == "kind" && t.Fields["metadata"] != nil
		})
	case t.Elem != nil && t.Elem.Kind == schema.Quantity:
		return []string{"cpu", "memory"}
	}
	return []string{"a", "b", "c.d"}
}

func (g generator) fieldName(t *schema.Type) string {
	names := g.fieldNames(t)
	if liked := slices.DeleteFunc(slices.Clone(names),
		func(name string) bool { return !slices.Contains(favoured, name) }); len(liked) > 0 && g.chance(65) {
		return pick(g, liked)
	}
	return pick(g, names)
}

func hintFor(t *schema.Type, name string) []any {
	if hint := words[t.Name[strings.LastIndex(t.Name, ".")+1:]+"."+name]; hint != nil {
		return hint
	}
	return words[name]
}

var (
	anything = &schema.Type{Kind: schema.Object, Open: true, Custom: true}
	texts    = []any{"a", "b", "c"}
	numbers  = []any{int64(1), int64(2), int64(3)}
)

func (g generator) value(t *schema.Type, hint []any, depth int) any {
	if t == nil || t.Kind == schema.Any {
		if depth < 2 && g.chance(30) {
			return g.value(anything, nil, depth+1)
		}
		return pick(g, []any{"a", "", int64(1<<53 + 1), 1.5, true, false, []any{"a", int64(1)},
			[]any{map[string]any{"a": "b"}}})
	}
	switch {
	case t.Kind == schema.List:
		items := []any{}
		for range 1 + g.IntN(2) {
			items = append(items, g.value(t.Elem, hint, depth))
		}
		return items
	case t.Kind == schema.Object:
		fields, names := map[string]any{}, slices.Clone(t.Required)
		if t.Fields["name"] != nil && !strings.HasSuffix(t.Name, ".ObjectMeta") {
			names = append(names, "name")
		}
		if t.Fields["image"] != nil && t.Fields["ports"] != nil {
			names = append(names, "image")
		}
		for n := 1 + g.IntN(3)/2; n > 0 && depth < 3; n-- {
			names = append(names, g.fieldName(t))
		}
		for _, name := range names {
			fields[name] = g.value(t.Field(name), hintFor(t, name), depth+1)
		}
		return fields
	case hint != nil:
		return pick(g, hint)
	case t.Format == "byte":
		return pick(g, []any{"YQ==", "Yg=="})
	case t.Kind == schema.String && t.Custom:
		return pick(g, []any{"a", "b", `<é "&">`})
	}
	return pick(g, map[schema.Kind][]any{
		schema.String: texts, schema.Integer: numbers, schema.Number: {1.5, int64(2), 2.0},
		schema.Boolean:     {true, false},
		schema.IntOrString: {int64(1), int64(2), "a", "50%"},
		schema.Quantity:    {int64(1), "1000m", 0.5, "500m", "1.5Gi", "2048Mi"},
	}[t.Kind])
}

func zeroOf(t *schema.Type) any {
	if t == nil {
		return ""
	}
	return map[schema.Kind]any{
		schema.Object: map[string]any{}, schema.List: []any{}, schema.String: "", schema.Integer: int64(0),
		schema.Boolean: false, schema.IntOrString: int64(0), schema.Quantity: "0",
	}[t.Kind]
}

// edit makes one change somewhere in a map, in place.
func (g generator) edit(fields map[string]any, t *schema.Type) {
	if t == nil || t.Kind != schema.Object {
		t = anything
	}
	name := g.fieldName(t)
	present := slices.DeleteFunc(g.fieldNames(t), func(name string) bool { return fields[name] == nil })
	if len(present) > 0 && g.chance(45) {
		name = pick(g, present)
	}
	if fields["spec"] != nil && g.chance(80) {
		name = "spec"
	}
	field := t.Field(name)
	deeper := 70
	if slices.Contains([]string{"spec", "template", "jobTemplate", "containers"}, name) {
		deeper = 98
	}
	child, isMap := fields[name].(map[string]any)
	items, isList := fields[name].([]any)
	switch {
	case isMap && (g.chance(deeper) || name == "metadata"):
		g.edit(child, field)
	case isList && len(items) > 0 && g.chance(deeper):
		fields[name] = g.editList(items, field, hintFor(t, name))
	case fields[name] != nil && g.chance(60):
		delete(fields, name)
	case g.chance(6):
		fields[name] = nil
	case g.chance(12):
		fields[name] = zeroOf(field)
	default:
		fields[name] = g.value(field, hintFor(t, name), 0)
	}
}

func (g generator) editList(items []any, t *schema.Type, hint []any) []any {
	i := g.IntN(len(items))
	item, isMap := items[i].(map[string]any)
	switch n := g.IntN(100); {
	case isMap && n < 55:
		g.edit(item, t.Item())
	case isMap && n < 63:
		twin := map[string]any(manifest.Object(item).Clone())
		g.edit(twin, t.Item())
		items = slices.Insert(items, g.IntN(len(items)+1), any(twin))
	case n < 80 || len(items) == 1:
		items = slices.Insert(items, g.IntN(len(items)+1), g.value(t.Item(), hint, 0))
	case n < 90:
		items = slices.Delete(items, i, i+1)
	default:
		g.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	}
	return items
}

// definition draws a CRD's schema for an object, with a field of each shape that a CRD can have.
func (g generator) definition(depth int) map[string]any {
	type node = map[string]any
	scalar := func() node {
		return pick(g, []node{
			{"type": "string"}, {"type": "integer"}, {"type": "boolean"}, {"type": "number"},
			{"x-kubernetes-int-or-string": true},
			{"type": "string", "default": "b"}, {"type": "boolean", "default": true},
			{"type": "string", "nullable": true},
		})
	}
	inner := func(extra node) node {
		object := g.definition(depth + 1)
		maps.Copy(object, extra)
		return object
	}
	keyed := func(keys ...any) node {
		item := inner(node{"required": []any{"key"}})
		properties := item["properties"].(node)
		properties["key"], properties["side"] = node{"type": "string"}, node{"type": "integer", "default": int64(1)}
		return node{"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys, "items": item}
	}
	shapes := []func() node{
		func() node { return inner(nil) },
		func() node { return inner(node{"default": node{}}) },
		func() node { return inner(node{"x-kubernetes-map-type": "atomic"}) },
		func() node { return keyed("key") },
		func() node { return keyed("side", "key") },
		func() node { return node{"type": "array", "items": inner(nil)} },
		func() node { return node{"type": "object", "additionalProperties": inner(nil)} },
		func() node { return node{"type": "object", "additionalProperties": node{"type": "string"}} },
		func() node {
			return node{"type": "array", "x-kubernetes-list-type": "set", "items": node{"type": "string"}}
		},
		func() node { return node{"type": "object", "x-kubernetes-preserve-unknown-fields": true} },
	}
	properties := node{"p": scalar(), "q": scalar()}
	for i, shape := range shapes {
		if depth == 0 || depth == 1 && g.chance(20) {
			properties[fmt.Sprint("f", i)] = shape()
		}
	}
	return node{"type": "object", "properties": properties}
}
