package diff_test

import (
	"fmt"
	"testing"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// deploymentType is as much of a Deployment's schema as decides how the typical one is walked.
func deploymentType() *schema.Type {
	type fields = map[string]*schema.Type
	text := &schema.Type{Kind: schema.String}
	object := func(f fields) *schema.Type { return &schema.Type{Kind: schema.Object, Fields: f} }
	mapOf := func(elem *schema.Type) *schema.Type { return &schema.Type{Kind: schema.Object, Elem: elem} }
	keyed := func(f fields, keys ...string) *schema.Type {
		return &schema.Type{Kind: schema.List, Keys: keys, Elem: object(f)}
	}
	metadata := object(fields{"labels": mapOf(text), "annotations": mapOf(text)})
	amounts := mapOf(&schema.Type{Kind: schema.Quantity})
	probe := object(fields{"httpGet": object(fields{"scheme": text}), "timeoutSeconds": {Kind: schema.Integer}})
	return object(fields{"metadata": metadata, "spec": object(fields{
		"selector": {Kind: schema.Object, Atomic: true},
		"strategy": {Kind: schema.Object, RetainKeys: true, Fields: fields{"type": text, "rollingUpdate": object(nil)}},
		"template": object(fields{"metadata": metadata, "spec": object(fields{
			"dnsPolicy": text, "restartPolicy": text, "schedulerName": text,
			"volumes": keyed(fields{"name": text}, "name"),
			"containers": keyed(fields{
				"name": text, "imagePullPolicy": text, "terminationMessagePath": text, "terminationMessagePolicy": text,
				"livenessProbe": probe, "readinessProbe": probe,
				"resources":    object(fields{"limits": amounts, "requests": amounts}),
				"env":          keyed(fields{"name": text, "value": text}, "name"),
				"volumeMounts": keyed(fields{"mountPath": text}, "mountPath"),
				"ports": keyed(fields{"protocol": {Kind: schema.String, Default: "TCP"}}, "containerPort",
					"protocol"),
			}, "name"),
		})}),
	})})
}

// typicalDeployment returns a manifest as a chart renders it, and the live object with defaults, status and owners.
func typicalDeployment(t testing.TB) (git, live manifest.Object) {
	t.Helper()
	const labels = "{app.kubernetes.io/name: web, app.kubernetes.io/instance: shop, app.kubernetes.io/version: v1, " +
		"tier: front}"
	git = object(t, `apiVersion: apps/v1, kind: Deployment,
  metadata: {name: web, namespace: shop, labels: `+labels+`,
    annotations: {argocd.argoproj.io/tracking-id: "shop:apps/Deployment:shop/web"}},
  spec: {replicas: 2, selector: {matchLabels: {app.kubernetes.io/name: web}},
    template: {metadata: {labels: `+labels+`}, spec: {
    serviceAccountName: web, securityContext: {runAsNonRoot: true}, volumes: [{name: config, configMap: {name: web}}],
    containers: [{name: web, image: "shop.example/web:1.2.3", args: [--listen, ":8080"],
      ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9090}],
      env: [{name: MODE, value: live}, {name: LOG, value: info}, {name: REGION, value: east}, {name: CACHE,
    value: "64"}],
      resources: {requests: {cpu: 0.25, memory: 128Mi}, limits: {memory: 256Mi}}, volumeMounts: [{name: config,
    mountPath: /etc/web}],
      livenessProbe: {httpGet: {path: /live, port: http}}, readinessProbe: {httpGet: {path: /ready, port: http}}}]}}}`)
	live = git.Clone()
	live.Set("1", "metadata", "annotations", "deployment.kubernetes.io/revision")
	for name, value := range object(t, `uid: u, resourceVersion: "7", generation: 1, creationTimestamp: now,
  managedFields: [{manager: kube-controller-manager, subresource: status,
    fieldsV1: {"f:status": {"f:replicas": {}}}}]`) {
		if name != "apiVersion" && name != "kind" && name != "metadata" {
			live.Set(value, "metadata", name)
		}
	}
	live.Set(int64(2), "status", "replicas")
	live.Set("RollingUpdate", "spec", "strategy", "type")
	pod := live.Map("spec", "template", "spec")
	pod["dnsPolicy"], pod["restartPolicy"], pod["schedulerName"] = "ClusterFirst", "Always", "default-scheduler"
	c := pod.Maps("containers")[0]
	c["imagePullPolicy"] = "IfNotPresent"
	c["terminationMessagePath"], c["terminationMessagePolicy"] = "/dev/termination-log", "File"
	c.Set("250m", "resources", "requests", "cpu")
	for _, port := range c.Maps("ports") {
		port["protocol"] = "TCP"
	}
	for _, probe := range []string{"livenessProbe", "readinessProbe"} {
		c.Set("HTTP", probe, "httpGet", "scheme")
		c.Set(int64(1), probe, "timeoutSeconds")
	}
	return git, applied(git, live, deploymentType())
}

func benchmarkProof(b *testing.B, git, live manifest.Object, kind *schema.Type) {
	b.Helper()
	b.ReportAllocs()
	for b.Loop() {
		if plan := diff.Compare(diff.Prepare(git, kind), live, diff.Options{Type: kind}); len(plan.Changes) > 0 {
			b.Fatal(plan.Changes)
		}
	}
}

func BenchmarkEqualDeployment(b *testing.B) {
	git, live := typicalDeployment(b)
	benchmarkProof(b, git, live, deploymentType())
}

func BenchmarkFingerprint(b *testing.B) {
	_, live := typicalDeployment(b)
	for b.Loop() {
		diff.Fingerprint(live)
	}
}

func longList(b *testing.B, items int, value string) manifest.Object {
	b.Helper()
	o, env := object(b, ""), make([]any, items)
	for i := range env {
		env[i] = map[string]any{"name": fmt.Sprint("NAME_", i), "value": value}
	}
	o.Set(env, "spec", "env")
	return o
}

func BenchmarkLongList(b *testing.B) {
	kind := widgetType(b)
	for _, items := range []int{500, 5000, 50_000} {
		git, other := longList(b, items, "a"), longList(b, items, "b")
		live := applied(git, git, kind)
		b.Run(fmt.Sprint("equal/", items), func(b *testing.B) { benchmarkProof(b, git, live, kind) })
		b.Run(fmt.Sprint("all-changed/", items), func(b *testing.B) {
			for b.Loop() {
				diff.Compare(other, live, diff.Options{Type: kind}).Confirm(other)
			}
		})
	}
}

func BenchmarkLargeCRD(b *testing.B) {
	for _, kilobytes := range []int{100, 1000} {
		properties := map[string]any{}
		for i := range kilobytes * 10 {
			properties[fmt.Sprint("field", i)] = map[string]any{"type": "string",
				"description": fmt.Sprintf("%054d", i)}
		}
		git := object(b, "spec: {versions: [{name: v1}]}")
		git.Maps("spec", "versions")[0].Set(properties, "schema", "openAPIV3Schema", "properties")
		b.Run(fmt.Sprint(len(text(git))/1000, "kB"),
			func(b *testing.B) { benchmarkProof(b, git, applied(git, git, nil), nil) })
	}
}
