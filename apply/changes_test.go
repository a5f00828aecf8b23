package apply_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/diff"
)

// origins are the ways in which an object may have come to be before its first sync.
var origins = [][2]string{
	{"", ""}, {apply.Manager, "client-side"}, {apply.Manager, "create"}, {"helm", "create"}, {"helm", "server-side"},
	{"kubectl-client-side-apply", "client-side"},
}

const (
	httpProbe   = "livenessProbe: {httpGet: {port: 80}}"
	socketProbe = "livenessProbe: {tcpSocket: {port: 80}}"
	fromField   = "env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]"
	onePort     = "ports: [{name: web, port: 80}]"
)

func autoscaler(version, spec string) string {
	return object("autoscaling/"+version, "HorizontalPodAutoscaler",
		"spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 3, "+spec+"}")
}

// TestChangesInGit takes an object from one commit to the next, whoever made it.
func TestChangesInGit(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ name, first, second, changes, path, want string }{
		{
			"a key goes", configMap("a: a, b: b"), configMap("a: a"), "data.b", "{.data}", `{"a":"a"}`,
		}, {
			"a key of stringData goes", object("v1", "Secret", "stringData: {a: a, b: b}"),
			object("v1", "Secret", "stringData: {a: a}"), "data.b", "{.data}", `{"a":"YQ=="}`,
		}, {
			"a struct goes with its defaults", app(httpProbe), app(""), "containers[web].livenessProbe",
			"{POD.containers[0].livenessProbe}", "",
		}, {
			"a probe gets another handler", app(httpProbe), app(socketProbe),
			"containers[web].livenessProbe.httpGet containers[web].livenessProbe.tcpSocket",
			"{POD.containers[0].livenessProbe.*.port}", "80",
		}, {
			"a volume leaves its default source", pod("volumes: [{name: v}]"),
			pod("volumes: [{name: v, secret: {secretName: s}}]"),
			"volumes[v].emptyDir volumes[v].secret", "{POD.volumes[0].secret.secretName}{POD.volumes[0].emptyDir}", "s",
		}, {
			"the strategy becomes Recreate", deployment(""), deployment("strategy: {type: Recreate}"),
			"spec.strategy.rollingUpdate spec.strategy.type", "{.spec.strategy}", `{"type":"Recreate"}`,
		}, {
			"the update strategy becomes OnDelete", workloadOf("StatefulSet", "", "", ""),
			workloadOf("StatefulSet", "updateStrategy: {type: OnDelete}", "", ""),
			"spec.updateStrategy.rollingUpdate spec.updateStrategy.type", "{.spec.updateStrategy}",
			`{"type":"OnDelete"}`,
		}, {
			"the service account goes", pod("serviceAccountName: a"), pod(""), "serviceAccountName",
			"{POD.serviceAccountName}{POD.serviceAccount}", "",
		}, {
			"the service account changes under its old name", pod("serviceAccount: a"), pod("serviceAccount: b"),
			"serviceAccount serviceAccountName", "{POD.serviceAccountName}", "b",
		}, {
			"a variable is repeated", app("env: [{name: A, value: a}]"),
			app("env: [{name: A, value: a}, {name: B, value: $(A)}, {name: A, value: b}]"),
			"containers[web].env[B] containers[web].env[A#2]", "{POD.containers[0].env[*].value}", "a $(A) b",
		}, {
			"a repeated variable goes", app("env: [{name: A, value: a}, {name: A, value: b}]"),
			app("env: [{name: A, value: b}]"),
			"containers[web].env[A].value containers[web].env[A#2]", "{POD.containers[0].env[*].value}", "b",
		}, {
			"a repeated host alias changes", pod("hostAliases: [{ip: 10.0.0.1, hostnames: [a]}, {ip: 10.0.0.1, " +
				"hostnames: [b]}]"),
			pod("hostAliases: [{ip: 10.0.0.1, hostnames: [a]}, {ip: 10.0.0.1, hostnames: [c]}]"),
			"hostAliases[10.0.0.1#2].hostnames[0]", "{POD.hostAliases[*].hostnames[0]}", "a c",
		}, {
			"repeated pull secrets go", pod("imagePullSecrets: [{name: a}, {name: a}, {name: b}]"),
			pod("imagePullSecrets: [{name: b}]"),
			"imagePullSecrets[a] imagePullSecrets[a#2]", "{POD.imagePullSecrets[*].name}", "b",
		}, {
			"a pull secret with blanks stays one", pod(`imagePullSecrets: [{name: ""}]`),
			pod(`imagePullSecrets: [{name: ""}], hostname: a`), "hostname", "{POD.imagePullSecrets}", "[{}]",
		}, {
			"a port without protocol gets a twin", app("ports: [{containerPort: 53}]"),
			app("ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]"),
			"containers[web].ports[containerPort=53,protocol=UDP]", "{POD.containers[0].ports[*].protocol}", "TCP UDP",
		}, {
			"init containers swap", pod("initContainers: [{name: a, image: a}, {name: b, image: b}]"),
			pod("initContainers: [{name: b, image: b}, {name: a, image: a}]"), "initContainers",
			"{POD.initContainers[*].name}", "b a",
		}, {
			"a field goes from an atomic list", pod("tolerations: [{key: a, operator: Exists, effect: NoSchedule}]"),
			pod("tolerations: [{key: a, operator: Exists}]"), "tolerations[0].effect",
			"{POD.tolerations[0].effect}", "",
		}, {
			"a zero is set where the server keeps it", pod(""), pod("automountServiceAccountToken: false"),
			"automountServiceAccountToken", "{POD.automountServiceAccountToken}", "false",
		}, {
			"a Service's port gets another number", service(onePort), service("ports: [{name: web, port: 81}]"),
			"spec.ports[port=80,protocol=TCP] spec.ports[port=81,protocol=TCP]", "{.spec.ports[*].port}", "81",
		}, {
			"a load balancer becomes a plain Service",
			service("type: LoadBalancer, externalTrafficPolicy: Local, " + onePort),
			service(onePort), "spec.externalTrafficPolicy spec.type",
			"{.spec.type}{.spec.ports[0].nodePort}{.spec.healthCheckNodePort}", "ClusterIP",
		}, {
			"a Service becomes an external name", service(onePort),
			service("type: ExternalName, externalName: a.example, " + onePort),
			"spec.externalName spec.type", "{.spec.externalName}{.spec.clusterIP}{.spec.clusterIPs}", "a.example",
		}, {
			"a Service with blanks changes", service(`type: NodePort, clusterIP: "", ports: [{port: 80, nodePort: 0,
    protocol: ""}]`),
			service(`type: NodePort, clusterIP: "", ports: [{port: 80, nodePort: 0, protocol: "", targetPort: 81}]`),
			"spec.ports[port=80,protocol=TCP].targetPort", "{.spec.ports[*].targetPort}", "81",
		},
	} {
		for _, origin := range origins {
			repeats := strings.Contains(tc.name, "repeated")
			if origin[1] == "server-side" && (repeats || strings.Contains(tc.name, "blanks")) {
				continue // no tool can apply these
			}
			t.Run(tc.name+"/"+origin[0]+" "+origin[1], func(t *testing.T) {
				s := newScene(t).commit(tc.first)
				if origin[0] != "" {
					s.createAs(origin[0], origin[1])
				}
				if action := s.sync(); origin[0] == apply.Manager && action != apply.Unchanged {
					t.Errorf("the takeover ended as %s", action)
				}
				uid := s.live().String("metadata", "uid")
				// After a plain create, the defaults that go with a change are listed too.
				v := s.commit(tc.second).compare()
				if got := paths(slices.DeleteFunc(v.Changes, func(c diff.Change) bool {
					return c.Doubtful && !slices.Contains(strings.Fields(tc.changes), paths([]diff.Change{c}))
				})); got != tc.changes {
					t.Fatalf("the changes are %q, want %q. %s", got, tc.changes, v.Warning)
				}
				s.sync()
				s.wantLive(tc.path+" {.metadata.uid}", tc.want+" "+uid)
			})
		}
	}
}

// TestEditsInTheCluster has someone change the live object, and may then commit a change as well.
func TestEditsInTheCluster(t *testing.T) {
	t.Parallel()
	budget := func(spec string) string { return object("policy/v1", "PodDisruptionBudget", "spec: {"+spec+"}") }
	for _, tc := range []struct{ name, first, edit, second, changes, path, want string }{
		{
			"a zero holds its field", deployment("minReadySeconds: 0"), "{spec: {minReadySeconds: 7}}", "",
			"spec.minReadySeconds", "{.spec.minReadySeconds}", "",
		}, {
			"a removed zero comes back", pod("securityContext: {runAsUser: 0}"),
			"[{op: remove, path: /spec/template/spec/securityContext/runAsUser}]", "",
			"securityContext.runAsUser", "{POD.securityContext.runAsUser}", "0",
		}, {
			"another amount is a change", app("resources: {limits: {cpu: 2000m}}"),
			inContainer("resources: {limits: {cpu: 2001m}}"), "",
			"containers[web].resources.limits.cpu", "{POD.containers[0].resources.limits.cpu}", "2",
		}, {
			"a port's number is put back", service("ports: [{port: 80}]"),
			"[{op: replace, path: /spec/ports/0/port, value: 81}]", "",
			"spec.ports[port=80,protocol=TCP] spec.ports[port=81,protocol=TCP]", "{.spec.ports[*].port}", "80",
		}, {
			"a port that has no name pushes out another", service("ports: [{port: 80}]"),
			"[{op: replace, path: /spec/ports/0, value: {name: a, port: 81}}]", "",
			"spec.ports[port=80,protocol=TCP] spec.ports[port=81,protocol=TCP]", "{.spec.ports[*].port}", "80",
		}, {
			"a zero that went with the type comes back with it",
			service("type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]"),
			"[{op: replace, path: /spec/type, value: ClusterIP}, {op: replace, path: /spec/ports/0/port, value: 81}]",
			"", "spec.ports[port=80,protocol=TCP] spec.ports[port=81,protocol=TCP] spec.type",
			"{.spec.allocateLoadBalancerNodePorts}", "false",
		}, {
			"another manager's address outlasts the type", service("type: LoadBalancer, ports: [{port: 80}]"),
			"{spec: {loadBalancerIP: 192.0.2.1}}", service("type: ClusterIP, ports: [{port: 80}]"),
			"spec.type", "{.spec.loadBalancerIP}", "192.0.2.1",
		}, {
			"a probe's handler is put back", app(httpProbe),
			inContainer("livenessProbe: {httpGet: null, exec: {command: [a]}}"), "",
			"containers[web].livenessProbe.exec containers[web].livenessProbe.httpGet",
			"{POD.containers[0].livenessProbe.httpGet.port}{POD.containers[0].livenessProbe.exec}", "80",
		}, {
			"a value gives way to git's valueFrom", app(""),
			inContainer("env: [{name: A, value: a}, {name: B, value: b}]"), app(fromField),
			"containers[web].env[A].value containers[web].env[A].valueFrom", "{POD.containers[0].env[*].value}", "b",
		}, {
			"a budget's bound is put back", budget("minAvailable: 1"),
			"{spec: {minAvailable: null, maxUnavailable: 1}}", "",
			"spec.maxUnavailable spec.minAvailable", "{.spec.minAvailable}{.spec.maxUnavailable}", "1",
		}, {
			"a probe goes with the timeout that someone gave it", app(httpProbe),
			inContainer("livenessProbe: {timeoutSeconds: 9}"), app(""),
			"containers[web].livenessProbe", "{POD.containers[0].livenessProbe}", "",
		}, {
			"a mount goes with git's volume", pod("volumes: [{name: v, emptyDir: {}}]"),
			inContainer("volumeMounts: [{name: v, mountPath: /v}], workingDir: /w"), pod(""),
			"containers[web].volumeMounts[/v] volumes",
			"{POD.containers[0].volumeMounts}{POD.containers[0].workingDir}", "/w",
		}, {
			"a struct stays for what someone added", pod("securityContext: {runAsUser: 1}"),
			"{spec: {template: {spec: {securityContext: {fsGroup: 2}}}}}", pod(""),
			"securityContext.runAsUser", "{POD.securityContext}", `{"fsGroup":2}`,
		}, {
			"a map stays for what someone added", configMap("a: a"), "{data: {b: b}}", object("v1", "ConfigMap", ""),
			"data.a", "{.data}", `{"b":"b"}`,
		}, {
			"a bound gives way, and its neighbour stays", autoscaler("v2", ""),
			"{spec: {minReplicas: 3, behavior: {scaleUp: {selectPolicy: Min}}}}",
			strings.Replace(autoscaler("v2", ""), "maxReplicas: 3", "maxReplicas: 2", 1),
			"spec.maxReplicas spec.minReplicas", "{.spec.minReplicas} {.spec.behavior.scaleUp.selectPolicy}", "1 Min",
		}, {
			"an object moves to another apiVersion", autoscaler("v1", "targetCPUUtilizationPercentage: 50"),
			"{metadata: {labels: {a: a}}}",
			autoscaler("v2", "metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, "+
				"averageValue: 1}}}]"),
			"spec.metrics[0].resource", "{.spec.metrics[*].resource.name} {.metadata.labels.a}", "memory a",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newScene(t).commit(tc.first)
			s.sync()
			if s.edit("kubectl-edit", tc.edit); tc.second != "" {
				s.commit(tc.second)
			}
			s.wantChanges(tc.changes)
			s.sync()
			s.wantLive(tc.path, tc.want)
		})
	}
}

// TestProvedWithoutTheServer has manifests that the server does not store as they are written.
func TestProvedWithoutTheServer(t *testing.T) {
	t.Parallel()
	for name, yaml := range map[string]string{
		"quantities": app("resources: {requests: {cpu: 0.25, memory: 2048Mi}, limits: {cpu: 2000m, memory: 1.5e10}}"),
		"zeros and nulls": workloadOf("Deployment", "minReadySeconds: 0, strategy: {}",
			"hostNetwork: false, nodeSelector: {}, tolerations: [], affinity: null",
			`args: [], resources: null, ports: [], env: [{name: A, value: ""}, {name: B, value: null}]`),
		"a field reference": app(fromField),
		"claim templates": workloadOf("StatefulSet", `volumeClaimTemplates: [{metadata: {name: data},
			spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]`, "", ""),
		"subjects": object("rbac.authorization.k8s.io/v1", "RoleBinding",
			"roleRef: {kind: Role, name: a}, subjects: [{kind: User, name: a}, {kind: ServiceAccount, name: b}]"),
		"a network policy": object("networking.k8s.io/v1", "NetworkPolicy",
			"spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}"),
		"a time": object("coordination.k8s.io/v1", "Lease",
			`spec: {renewTime: "2024-01-01T02:00:00.000000+02:00"}`),
		"an exported object": `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, uid: u, resourceVersion: "7",
    generation: 3,
			creationTimestamp: "2020-01-01T00:00:00Z", annotations: {` + lastApplied + `: "{}"}}}`,
		"a repeated variable": app("env: [{name: A, value: a}, {name: A, value: b}]"),
		"a large value":       configMap("a: " + strings.Repeat("a", 500_000)),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t).commit(strings.ReplaceAll(yaml, "\t", " "))
			s.sync()
			if sent := s.requests.take(); sent != "apply" && sent != "create" {
				t.Errorf("creating it took %q", sent)
			}
			s.restart()
			s.wantChanges("")
			s.sync()
			s.wantRequests("")
		})
	}
}

func TestARecordInAnotherVersionIsNoProof(t *testing.T) {
	s := newScene(t).commit(autoscaler("v1", ""))
	s.sync()
	s.requests.take()
	s.commit(autoscaler("v2", "")).wantChanges("")
	s.wantRequests("dry-apply")
	s.sync()
	s.requests.take()
	s.restart()
	s.wantChanges("")
	s.wantRequests("")
}
