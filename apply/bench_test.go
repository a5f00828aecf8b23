package apply_test

import (
	"testing"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/internal/testenv"
)

// BenchmarkEqualDeployment times a whole comparison, the schema check included, with the cluster's own schema and an
// object that the cluster has stored.
func BenchmarkEqualDeployment(b *testing.B) {
	cluster := testenv.Start(b, testenv.Options{NoControllers: true})
	target := apply.Target{Manifest: decode(b, workloadOf("Deployment", "replicas: 2",
		"serviceAccountName: web, securityContext: {runAsNonRoot: true}, volumes: [{name: a, configMap: {name: a}}]",
		`args: [--listen, ":80"], ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 90}],
    env: [{name: MODE, value: live}, {name: LOG, value: info}, {name: ZONE, value: east}, {name: CACHE, value: "64"}],
    resources: {requests: {cpu: 0.25, memory: 128Mi}, limits: {memory: 256Mi}},
    volumeMounts: [{name: a, mountPath: /etc/web}],
    livenessProbe: {httpGet: {path: /live, port: http}}, readinessProbe: {httpGet: {path: /ready, port: http}}`))}
	target.Object.Set(cluster.Namespace(b), "metadata", "namespace")
	applier := apply.New(cluster.Client, catalogOf(cluster))
	live := must(applier.Write(b.Context(), target, nil)).Object
	b.ReportAllocs()
	for b.Loop() {
		if verdict := applier.Compare(b.Context(), target, live); !verdict.InSync() {
			b.Fatal(verdict)
		}
	}
}
