package apply_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

func TestTakeoverSendsNothingAndRetiresLastApplied(t *testing.T) {
	s := newScene(t).commit(configMap("a: a, b: b"))
	s.createAs(apply.Manager, "client-side")
	s.sync()
	s.wantRequests("")
	s.commit(configMap("a: a")).sync()
	s.wantRequests("dry-update update")
	s.wantLive("{.metadata.annotations}", `{"tracked":"yes"}`)

	s.edit("kubectl-edit", "{data: {b: b}}") // no longer git's
	s.wantChanges("")
	s.commit(configMap("a: c")).sync()
	s.wantRequests("dry-apply apply")
	s.wantLive("{.data}", `{"a":"c","b":"b"}`)
}

func TestAnotherToolsLastAppliedIsNotOurs(t *testing.T) {
	s := newScene(t).commit(configMap("a: a, b: b"))
	s.createAs("kubectl-client-side-apply", "client-side")
	s.commit(configMap("a: a")).sync()
	s.wantLive("{.data}", `{"a":"a","b":"b"}`)
}

func TestAnOldUpdateKeepsWhatTheClusterAssigned(t *testing.T) {
	claim := func(size string) string {
		return strings.Replace(object("v1", "PersistentVolumeClaim",
			`spec: {volumeName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`),
			"web-NS", "web, labels: {size: "+size+"}", 1)
	}
	for _, how := range []string{"client-side", "create"} {
		t.Run(how, func(t *testing.T) {
			s := newScene(t).commit(claim("s"))
			s.createAs(apply.Manager, how)
			s.edit(apply.Manager, "{spec: {volumeName: disk, storageClassName: fast}}")
			s.wantChanges("")
			s.commit(claim("m")).sync()
			s.commit(claim("l")).sync()
			s.wantLive("{.metadata.labels.size} {.spec.volumeName} {.spec.storageClassName}", "l disk fast")
		})
	}
}

func TestAHotfixThatWasCommittedCanBeReverted(t *testing.T) {
	s := newScene(t).commit(configMap("a: a"))
	s.sync()
	s.edit("kubectl-edit", "{data: {b: b}}")
	s.commit(configMap("a: a, b: b")).wantChanges("")
	if action := s.sync(); action != apply.Unchanged {
		t.Errorf("the action is %s", action)
	}
	s.commit(configMap("a: a")).wantChanges("data.b")
	s.sync()
	s.wantLive("{.data}", `{"a":"a"}`)
}

func TestAContainerThatGitOnlyAddedToStays(t *testing.T) {
	s := newScene(t).commit(strings.Replace(app(""), "containers: [", "containers: [{name: dns, image: dns}, ", 1))
	s.createAs("installer", "create")
	s.commit(strings.Replace(app(""), "containers: [", "containers: [{name: dns, workingDir: /w}, ", 1)).sync()
	s.commit(app("")).wantChanges("containers[dns].workingDir")
	s.sync()
	s.wantLive("{POD.containers[*].name}{POD.containers[0].workingDir}", "dns web")
}

func TestChangesSayWhoAndAdditionsAreListed(t *testing.T) {
	s := newScene(t).commit(deployment("replicas: 1"))
	s.createAs("kubectl-client-side-apply", "client-side")
	s.sync()
	s.edit("tuner", "{spec: {replicas: 2, minReadySeconds: 3}}")
	s.edit("kubectl-label", "{metadata: {labels: {by: hand}}}")
	s.edit("kubectl-set", inContainer("env: [{name: DEBUG, value: a}], "+httpProbe))
	s.edit("kubectl-rollout", "{spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}}}}")
	const added = "metadata.labels.by containers[web].env[DEBUG] containers[web].livenessProbe"
	v := s.wantChanges("spec.replicas")
	if got := v.Changes[0].String(); got != "spec.replicas: 1 in git, 2 in the cluster (set by tuner)" {
		t.Error(got)
	}
	if paths(v.Added) != added || v.Added[0].Manager != "kubectl-label" {
		t.Errorf("added are %v", v.Added)
	}
	s.sync()
	s.RemoveAdded = true
	s.wantChanges(added)
	s.sync()
	s.wantLive("{.metadata.labels}{POD.containers[0].env}{.spec.minReadySeconds}", "3")
	s.wantLive("{.spec.template.metadata.annotations.*}", "now")
}

func TestIgnoreRules(t *testing.T) {
	const others = "{.spec.replicas} {POD.containers[0].image} {.spec.minReadySeconds} {POD.tolerations[*].key}"
	for _, origin := range origins[:2] {
		t.Run(origin[1], func(t *testing.T) {
			git := func(limit int) string {
				return workloadOf("Deployment",
					fmt.Sprint("replicas: 1, minReadySeconds: 1, revisionHistoryLimit: ", limit),
					"tolerations: [{key: ours, operator: Exists}]", "")
			}
			s := newScene(t).commit(git(3))
			s.Ignore = must(diff.NewIgnore(diff.Rule{
				JSONPointers: []string{"/spec/replicas"}, Managers: []string{"tuner"},
				JQPaths: []string{
					`.spec.template.spec.containers[] | select(.name == "web") | .image`,
					`.spec.template.spec.tolerations[] | select(.key == "theirs")`,
				},
			}))
			if origin[0] != "" {
				s.createAs(origin[0], origin[1])
			}
			s.sync()
			s.edit("kubectl-edit", `{spec: {replicas: 2, template: {spec: {containers: [{name: web, image: "web:2"}],
				tolerations: [{key: theirs, operator: Exists}, {key: ours, operator: Exists}]}}}}`)
			s.edit("tuner", "{spec: {minReadySeconds: 5}}")
			s.requests.take()
			s.wantChanges("")
			s.wantRequests("")

			s.RespectIgnored = true
			s.commit(git(4)).wantChanges("spec.revisionHistoryLimit")
			s.sync()
			s.wantLive(others, "2 web:2 5 theirs ours")
			s.RespectIgnored = false
			s.sync()
			s.wantLive(others, "1 web:1 1 ours")
		})
	}
}

func TestAScalerKeepsItsReplicas(t *testing.T) {
	s := newScene(t).commit(deployment("replicas: 3"))
	s.Scaled = true
	s.sync()
	s.commit(deployment("minReadySeconds: 1")).wantChanges("spec.minReadySeconds")
	s.sync()
	s.wantLive("{.spec.replicas}", "3")

	// The scaler acts after the cache was read, and the write must not undo that.
	stale := s.live()
	s.edit("scaler/scale", "{spec: {replicas: 0}}")
	s.commit(deployment("replicas: 3, minReadySeconds: 2"))
	must(s.applier.Write(t.Context(), s.target(), stale))
	s.wantLive("{.spec.replicas} {.spec.minReadySeconds}", "0 2")
	s.commit(deployment("replicas: 3, minReadySeconds: 3"))
	must(s.applier.Write(t.Context(), s.target(), nil))
	s.wantLive("{.spec.replicas} {.spec.minReadySeconds}", "0 3")

	s.Scaled = false
	s.wantChanges("spec.replicas")
}

func TestInjectedBundlesStay(t *testing.T) {
	for name, bundle := range map[string]string{"blank": `""`, "placeholder": "Cg==", "injected": "b2xk"} {
		t.Run(name, func(t *testing.T) {
			hooks := func(timeout string) string {
				return `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: NS, annotations: {cert-manager.io/inject-apiserver-ca: "` + text(name == "injected") + `"}},
  webhooks: [{name: a.b.example, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: ` + timeout + `,
    clientConfig: {service: {name: a, namespace: NS}, caBundle: ` + bundle + `}}]}`
			}
			s := newScene(t).commit(hooks("1"))
			s.createAs(apply.Manager, "client-side")
			s.edit("injector", "[{op: add, path: /webhooks/0/clientConfig/caBundle, value: bmV3}]")
			s.wantChanges("")
			s.commit(hooks("2")).sync()
			s.wantLive("{.webhooks[0].timeoutSeconds} {.webhooks[0].clientConfig.caBundle}", "2 bmV3")
		})
	}
}

func TestAnAggregatedRoleKeepsItsRules(t *testing.T) {
	s := newScene(t).commit(object("rbac.authorization.k8s.io/v1", "ClusterRole",
		"rules: [], aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: NS}}]}"))
	s.sync()
	s.cluster.Apply(t, "", fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
  metadata: {name: part-%[1]s, labels: {part-of: %[1]s}}, rules: [{apiGroups: [""], resources: [pods],
    verbs: [get]}]}`, s.namespace))
	testenv.Eventually(t, func() error { return unless(len(s.live().List("rules")) == 1, "no rules yet") })
	s.wantChanges("")
}

func TestAControllersSpellingIsNoChange(t *testing.T) {
	s := newScene(t)
	s.define(freeForm)
	git := `every: 90m, since: "2024-01-01T02:00:00+02:00", limits: {cpu: 0.5}, steps: [{pause: 60s}],
    version: "1.0", big: 9007199254740993`
	s.commit(widget(git)).sync()
	s.edit("operator", `{spec: {every: 1h30m0s, since: "2024-01-01T00:00:00Z", limits: {cpu: 500m},
    steps: [{pause: 1m0s}]}}`)
	s.wantChanges("")
	s.edit("operator", `{spec: {every: 1h0m0s, version: "1", big: 9007199254740992}}`)
	s.wantChanges("spec.big spec.every spec.version")
}

func TestAnEmptyMapIsDriftOnlyFromAPerson(t *testing.T) {
	s := newScene(t)
	s.define(freeForm)
	s.commit(widget("from: [{name: a}]")).sync()
	s.edit("operator", "{spec: {from: [{name: a, resources: {}, args: []}]}}")
	s.wantChanges("")
	s.edit("kubectl-edit", "{spec: {from: [{name: a, namespaceSelector: {}}]}}")
	s.wantChanges("spec.from[a].namespaceSelector")
}

func TestAnItemGoesWithItsRepeats(t *testing.T) {
	s := newScene(t)
	s.commit(object("v1", "ServiceAccount", "secrets: [{name: a}, {name: a, uid: b}]"))
	s.createAs(apply.Manager, "client-side")
	s.edit("operator", "[{op: add, path: /secrets/1/uid, value: c}]")
	s.commit(object("v1", "ServiceAccount", "")).wantChanges("secrets")
	s.sync()
	s.wantLive("{.secrets}", "")
}

func TestAUnionThatOnlyARuleDeclares(t *testing.T) {
	s := newScene(t)
	s.define(`{type: object, properties: {disk: {type: string}, bucket: {type: string}, note: {type: string}},
  x-kubernetes-validations: [{rule: "!(has(self.disk) && has(self.bucket))"}]}`)
	s.commit(widget("disk: a")).sync()
	s.edit("operator", "{spec: {disk: null, bucket: b, note: c}}")
	s.wantChanges("spec.bucket spec.disk")
	s.sync()
	s.wantLive("{.spec}", `{"disk":"a","note":"c"}`)
}

func TestARuleOnTheWholeObjectMakesItImmutable(t *testing.T) {
	s := newScene(t)
	s.cluster.Apply(t, "", strings.Replace(s.definition("{type: object, properties: {size: {type: integer}}}"),
		"openAPIV3Schema: {", "openAPIV3Schema: {x-kubernetes-validations: [{rule: self.spec == oldSelf.spec}], ", 1))
	s.commit(widget("size: 1")).sync()
	s.wantError(s.commit(widget("size: 2")).check(), "immutable", "spec.size", "Force=true")
	s.Force = true
	s.sync()
}

func TestBlanksInACRDsDefaultsAreKept(t *testing.T) {
	s := newScene(t)
	s.commit(s.definition(`{type: object, x-kubernetes-preserve-unknown-fields: true, default: {nodePort: 0,
    caBundle: ""}}`))
	s.sync()
	s.wantLive("{.spec.versions[0].schema.openAPIV3Schema.properties.spec.default}", `{"caBundle":"","nodePort":0}`)
}

func TestAnEmptiedMapStaysAMap(t *testing.T) {
	s := newScene(t)
	s.define(`{type: object, properties: {values: ` + freeForm + `,
  tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}}}`)
	s.commit(widget("values: {a: a}")).sync()
	s.commit(widget("values: {}")).sync()
	s.wantLive("{.spec}", `{"values":{}}`)
	s.commit(widget("tags: []")).sync()
	s.wantLive("{.spec}", `{"tags":[]}`)
}

func TestAVersionThatWasRemoved(t *testing.T) {
	s := newScene(t)
	s.define(freeForm, "v1beta1")
	s.commit(widget("size: 1")).sync()
	o := s.git.Object
	s.cluster.Patch(t, s.namespace+".example/v1beta1", "Widget", s.namespace, o.Name(), "operator",
		`{"metadata": {"labels": {"a": "a"}}}`)
	s.define(freeForm)
	testenv.Eventually(t, func() error {
		_, err := s.client.Do(t.Context(), kube.Request{Path: "/apis/" + s.namespace + ".example/v1beta1"})
		return unless(err != nil, "v1beta1 is still served")
	})
	s.commit(widget("size: 2")).wantChanges("spec.size")
	s.sync()
	s.commit(widget("")).sync()
	s.wantLive("{.spec} {.metadata.labels.a}", "{} a")
}

func TestAFieldThatTheCRDGainsLater(t *testing.T) {
	const narrow, wide = "{type: object, properties: {a: {type: string}}}", "{type: object, " +
		"properties: {a: {type: string}, b: {type: string}}}"
	s := newScene(t)
	s.define(narrow)
	s.commit(widget("a: a"))
	s.createAs(apply.Manager, "client-side")

	// The server must not pass for agreeing while it would only drop the new field.
	s.commit(widget("a: a, b: b"))
	s.Type = schema.FromCRD(decode(t, s.definition(wide)).Object)[s.git.Object.GVK()]
	s.wantChanges("spec.b")
	if err := s.check(); err != nil {
		t.Fatal(err)
	}
	s.Type = nil
	s.define(wide)
	testenv.Eventually(t, func() error { _, err := s.write(); return err })
	s.wantLive("{.spec.b}", "b")
}

func TestPreviewShowsOnlyTheChanges(t *testing.T) {
	s := newScene(t).commit(app("env: [{name: A, value: a}, {name: B, value: b}]"))
	s.cluster.Webhook(t, s.namespace, testenv.Webhook{Mutating: true, Resources: []string{"deployments"},
		Admit: inject})
	s.sync()
	s.commit(app("env: [{name: C, value: c}, {name: A, value: b}]"))
	live := s.live()
	want := live.Clone()
	want.Maps("spec", "template", "spec", "containers")[1]["env"] = s.git.Object.Maps("spec", "template", "spec",
		"containers")[0]["env"]
	if got := s.applier.Preview(t.Context(), s.target(), live); text(got) != text(want) {
		t.Errorf("got %s\nwant %s", text(got), text(want))
	}
}

func TestWhatTheControllerWritesOnAnApplicationIsNotGits(t *testing.T) {
	s := newScene(t)
	s.define(freeForm)
	s.commit(widget("a: a")).sync()
	s.edit("argocd-application-controller", "{spec: {operation: {sync: {}}}, metadata: {annotations: {refresh: now}}}")
	s.edit(apply.Manager, "{metadata: {finalizers: [argocd.argoproj.io/hook-finalizer]}}")
	s.wantChanges("")
}

func TestAnOlderArgoCDsApplyIsTakenOver(t *testing.T) {
	s := newScene(t).commit(configMap("a: a, b: b"))
	s.createAs("argocd-application-controller", "client-side")
	s.commit(configMap("a: a")).sync()
	s.wantLive("{.data}", `{"a":"a"}`)
}

func TestAKeyThatArgoCDAppliedAsStringDataCanGo(t *testing.T) {
	s := newScene(t).commit(object("v1", "Secret", "stringData: {a: a, b: b}"))
	s.createAs(apply.Manager, "server-side")
	s.edit("rotator", "{data: {c: Yw==}}")
	s.sync()
	s.wantRequests("")
	s.commit(object("v1", "Secret", "stringData: {a: a}")).wantChanges("data.b")
	s.sync()
	s.wantLive("{.data}", `{"a":"YQ==","c":"Yw=="}`)
}

func TestAListThatGetsKeysLater(t *testing.T) {
	const list = "{type: object, properties: {steps: {type: array, %s items: {type: object, required: [name], " +
		"properties: {name: {type: string}}}}}}"
	s := newScene(t)
	s.define(fmt.Sprintf(list, ""))
	s.commit(widget("steps: [{name: a}, {name: b}]")).sync()
	crd := s.define(fmt.Sprintf(list, "x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],"))
	s.Type = schema.FromCRD(crd)[s.git.Object.GVK()]
	s.commit(widget("steps: [{name: a}]")).wantChanges("spec.steps[b]")
	s.sync()
	s.wantLive("{.spec.steps[*].name}", "a")
}

func TestManagedFieldsTellOfAScalerThatCannotBeListed(t *testing.T) {
	s := newScene(t).commit(deployment("replicas: 3"))
	s.MaybeScaled = true
	s.sync()
	s.commit(deployment("replicas: 4")).wantChanges("spec.replicas")
	s.sync()
	s.edit("kubectl/scale", "{spec: {replicas: 1}}")
	s.wantChanges("spec.replicas")
	s.sync()

	stale := s.live()
	s.edit("kube-controller-manager/scale", "{spec: {replicas: 5}}")
	s.commit(deployment("replicas: 4, minReadySeconds: 1"))
	must(s.applier.Write(t.Context(), s.target(), stale))
	s.wantLive("{.spec.replicas} {.spec.minReadySeconds}", "5 1")
	s.commit(deployment("replicas: 4, minReadySeconds: 2")).wantChanges("spec.minReadySeconds")
	s.sync()
	s.wantLive("{.spec.replicas}", "5")

	s.edit("kubectl/scale", "{spec: {replicas: 2}}")
	s.wantChanges("spec.replicas")
}

type shieldLabel string

func (l shieldLabel) Covers(live manifest.Object) bool { return live.Label(string(l)) != "" }

func TestAShieldIsAskedAboutTheVersionThatIsReplaced(t *testing.T) {
	for name, force := range map[string]bool{"replaced": false, "recreated": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t).commit(deployment("replicas: 1"))
			s.sync()
			s.Replace, s.Force, s.Shield = true, force, shieldLabel("held")
			s.edit("kubectl-edit", "{metadata: {labels: {other: a}}}")
			s.commit(deployment("replicas: 2")).sync()
			s.wantLive("{.spec.replicas} {.metadata.labels.other}", "2 ")

			s.edit("kubectl-edit", "{metadata: {labels: {other: b}}}")
			stale := s.live()
			s.commit(deployment("replicas: 3")).applier.Compare(t.Context(), s.target(), stale)
			s.edit("kubectl-edit", "{metadata: {labels: {held: c}}}")
			must(s.applier.Write(t.Context(), s.target(), stale))
			s.wantLive("{.spec.replicas} {.metadata.labels.other} {.metadata.labels.held}", "3 b c")
		})
	}
}
