package apply_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/manifest"
)

func TestRequestBudget(t *testing.T) {
	s := newScene(t).commit(app(""))
	s.cluster.Webhook(t, s.namespace, testenv.Webhook{Mutating: true, Resources: []string{"deployments"},
		Admit: inject})
	if !s.compare().Missing || s.sync() != apply.Created {
		t.Fatal("a new object should be missing, and then created")
	}
	s.wantRequests("apply")
	s.wantChanges("")
	s.sync()
	s.wantRequests("")

	s.commit(app("ports: [{containerPort: 80, hostPort: 80}]")).wantChanges("containers[web].ports")
	s.sync()
	s.wantChanges("")
	s.wantRequests("dry-apply apply")
	s.applier.Forget()
	s.wantChanges("")
	s.sync()
	s.wantRequests("dry-apply")
}

func TestAStaleCacheIsNoObstacle(t *testing.T) {
	s := newScene(t).commit(configMap("a: a, b: b"))
	s.createAs(apply.Manager, "client-side")
	stale := s.live()
	s.edit("other", "{data: {c: c}}")
	s.commit(configMap("a: a"))
	must(s.applier.Write(t.Context(), s.target(), stale))
	s.wantLive("{.data}", `{"a":"a","c":"c"}`)

	stale = s.live()
	s.cluster.Delete(t, "v1", "ConfigMap", s.namespace, stale.Name())
	s.commit(configMap("a: b"))
	if result := must(s.applier.Write(t.Context(), s.target(), stale)); result.Action != apply.Created {
		t.Errorf("a deleted object was %s", result.Action)
	}
	s.commit(configMap("a: c"))
	for _, wrong := range []manifest.Object{stale, nil} {
		s.edit("other", "{data: {a: d}}")
		if result := must(s.applier.Write(t.Context(), s.target(), wrong)); result.Action != apply.Configured {
			t.Errorf("an existing object was %s", result.Action)
		}
	}
}

func TestADryRunStoresNothing(t *testing.T) {
	s := newScene(t).commit(job("a"))
	s.DryRun = true
	if must(s.write()).Action != apply.Created || s.live() != nil {
		t.Fatal("a dry run should only say that it creates")
	}
	s.DryRun = false
	s.sync()
	s.DryRun, s.Force = true, true
	if s.commit(job("b")); must(s.write()).Action != apply.Recreated {
		t.Error("a dry run should say that it recreates")
	}
	s.wantLive("{POD.containers[0].image}{.metadata.deletionTimestamp}", "a")
}

func TestAGeneratedName(t *testing.T) {
	s := newScene(t).commit("{apiVersion: v1, kind: ConfigMap, metadata: {generateName: web-}}")
	if name := must(s.applier.Write(t.Context(), s.target(), nil)).Object.Name(); len(name) <= len("web-") {
		t.Errorf("the name is %q", name)
	}
}

func TestReplaceDropsWhatOthersAdded(t *testing.T) {
	s := newScene(t).commit(object("v1", "PersistentVolumeClaim",
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"))
	s.Replace = true
	s.sync()
	s.edit("binder", "{metadata: {labels: {a: a}, finalizers: [a.example/a]}, spec: {volumeName: disk}}")
	s.wantChanges("")
	if action := s.sync(); action != apply.Replaced {
		t.Errorf("the action is %s", action)
	}
	s.wantLive(`{.metadata.labels}{.spec.volumeName} {.metadata.finalizers[?(@=="a.example/a")]}`, "disk a.example/a")
}

func job(image string) string {
	return object("batch/v1", "Job", "spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, "+
		"image: "+image+"}]}}}")
}

func TestImmutableFields(t *testing.T) {
	t.Parallel()
	claims := func(size string) string {
		return workloadOf("StatefulSet", "volumeClaimTemplates: [{metadata: {name: data}, "+
			"spec: {accessModes: [ReadWriteOnce], "+
			"resources: {requests: {storage: "+size+"}}}}]", "", "")
	}
	for _, tc := range []struct{ name, first, second, field, says string }{
		{"a Job's template", job("a"), job("b"), "spec.template", "containers[a].image"},
		{"a selector", app(""), strings.ReplaceAll(app(""), "app: web", "app: other"), "spec.selector", "app.yaml:4"},
		{"claim templates", claims("1Gi"), claims("2Gi"), "spec", "volumeClaimTemplates"},
		{"a ConfigMap", object("v1", "ConfigMap", "immutable: true, data: {a: a}"),
			object("v1", "ConfigMap", "immutable: true, data: {a: b}"), "data", ""},
		{"a Secret's type", object("v1", "Secret", "type: a"), object("v1", "Secret", "type: b"), "type", ""},
		{"a cluster IP", service(onePort), service("clusterIP: None, " + onePort), "spec.clusterIPs[0]", ""},
		{"a rule of a CRD", widget("size: 2"), widget("size: 1"), "spec.size", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := newScene(t)
			if strings.Contains(tc.first, "Widget") {
				s.define(`{type: object, properties: {size: {type: integer,
    x-kubernetes-validations: [{rule: self >= oldSelf, message: only grows}]}}}`)
			}
			s.commit(tc.first).sync()
			uid := s.live().String("metadata", "uid")
			if v := s.commit(tc.second).compare(); v.InSync() || len(v.Immutable) != 1 ||
				!strings.HasPrefix(v.Immutable[0].String(), tc.field) {
				t.Fatalf("the verdict is %+v", v)
			}
			s.wantError(s.check(), "app.yaml:", tc.field, "immutable", tc.says, "Force=true")
			_, err := s.write()
			if s.wantError(err, tc.field, "Force=true"); !apierrors.IsInvalid(err) {
				t.Errorf("%v should unwrap to the server's error", err)
			}
			s.wantLive("{.metadata.uid}", uid)
			if s.Force = true; s.sync() != apply.Recreated || s.live().String("metadata", "uid") == uid {
				t.Error("Force should recreate the object")
			}
		})
	}
}

func TestForceRecreatesOnlyWhenItMust(t *testing.T) {
	s := newScene(t).commit(configMap("a: a"))
	s.Force = true
	got := []apply.Action{s.sync(), s.commit(configMap("a: b")).sync()}
	s.Replace = true
	got = append(got, s.sync(), s.commit(configMap("a: c")).sync(), s.commit(job("a")).sync(), s.sync())
	if fmt.Sprint(got) != "[Created Configured Unchanged Recreated Created Recreated]" {
		t.Error(got)
	}
}

func TestABindingFollowsItsRole(t *testing.T) {
	binding := func(role string) string {
		return object("rbac.authorization.k8s.io/v1", "RoleBinding", "roleRef: {kind: Role, name: "+role+"}")
	}
	s := newScene(t).commit(binding("a"))
	s.sync()
	s.commit(binding("b")).sync()
	s.wantLive("{.roleRef.name}", "b")
}

func TestAServiceIsRecreatedWithItsOwnNodePort(t *testing.T) {
	s := newScene(t).commit(service("type: NodePort, " + onePort))
	s.Force, s.Replace = true, true
	s.sync()
	port := s.live().Maps("spec", "ports")[0]["nodePort"]
	s.commit(service(fmt.Sprintf("type: NodePort, ports: [{port: 81, nodePort: %d}]", port))).sync()
	s.wantLive("{.spec.ports[0].nodePort}", fmt.Sprint(port))
}

func TestRecreatingLosesNothing(t *testing.T) {
	s := newScene(t).commit(configMap("a: a"))
	s.Force, s.Replace = true, true
	s.sync()
	uid := s.live().String("metadata", "uid")
	_, err := s.commit(configMap("a/b: a")).write()
	s.wantError(err, "app.yaml:2", "a/b")
	s.wantLive("{.metadata.uid}", uid)

	// A policy that passes the dry runs, and then refuses the new object.
	s.cluster.Webhook(t, s.namespace, testenv.Webhook{Resources: []string{"configmaps"},
		Admit: func(o manifest.Object) error {
			return unless(o.String("data", "a") != "b" || s.live() != nil, "too late")
		}})
	_, err = s.commit(configMap("a: b")).write()
	s.wantError(err, "put back", "too late")
	s.wantLive("{.data.a}", "a")
}

func TestRecreatingWaitsForFinalizers(t *testing.T) {
	s := newScene(t).commit(configMap("a: a"))
	s.Force, s.Replace = true, true
	s.sync()
	s.edit("guard", "{metadata: {finalizers: [a.example/a]}}")
	s.commit(configMap("a: b"))
	done, live := make(chan error), s.live()
	go func() { _, err := s.applier.Write(t.Context(), s.target(), live); done <- err }()
	testenv.Eventually(t, func() error {
		return unless(s.live().String("metadata", "deletionTimestamp") != "", "not deleted yet")
	})
	s.edit("guard", "{metadata: {finalizers: null}}")
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	s.wantLive("{.data.a}", "b")
}

func TestForceSparesACRD(t *testing.T) {
	s := newScene(t)
	uid := s.define(freeForm).String("metadata", "uid")
	s.Force, s.Replace = true, true
	s.commit(strings.Replace(s.definition(freeForm), "Namespaced", "Cluster", 1))
	s.wantError(s.check(), "spec.scope", "deletes every object")
	_, err := s.write()
	s.wantError(err, "spec.scope", "deletes every object")
	s.wantLive("{.metadata.uid}{.metadata.deletionTimestamp}", uid)
	s.DeleteContents = true
	s.sync()
	s.wantLive("{.spec.scope}", "Cluster")
}

func TestFaultsFailOnlyAWrite(t *testing.T) {
	s := newScene(t).commit(app("imagePullPolcy: Always"))
	s.wantError(s.check(), "app.yaml:6", "imagePullPolicy")
	_, err := s.write()
	s.wantError(err, "app.yaml:6", "imagePullPolicy")
	s.SkipValidation = true
	s.sync()

	s.SkipValidation = false
	if v := s.wantChanges(""); len(v.Faults) != 1 || s.sync() != apply.Unchanged {
		t.Errorf("an object at rest should keep its fault as a warning: %+v", v)
	}
	s.commit(app("imagePullPolcy: Always, env: [{name: A, value: 1}]")).wantChanges("containers[web].env")
	s.wantError(s.check(), "imagePullPolicy", "env[A].value")
	s.wantRequests("apply")
}

func TestARefusalNamesGitsLine(t *testing.T) {
	s := newScene(t).commit(app(""))
	s.cluster.Webhook(t, s.namespace, testenv.Webhook{Mutating: true, Resources: []string{"deployments"},
		Admit: inject})
	s.sync()
	s.commit(app("\n      ports: [{containerPort: 70000}]"))
	const want = "app.yaml:7: Deployment web: spec.template.spec.containers[web].ports["
	s.wantError(s.check(), want, "between 1 and 65535")
	_, err := s.write()
	s.wantError(err, want, "between 1 and 65535")
}

func TestAMissingNamespaceIsNamed(t *testing.T) {
	s := newScene(t).commit(configMap("a: a"))
	s.git.Object.Set("nowhere", "metadata", "namespace")
	if err := s.check(); err != nil {
		t.Errorf("the sync may yet make the namespace: %v", err)
	}
	_, err := s.write()
	s.wantError(err, "nowhere", "not found")
}

func TestSecretValuesStayOutOfErrors(t *testing.T) {
	secret := func(fields string) string { return object("v1", "Secret", fields) }
	s := newScene(t).commit(secret("stringData: {a: old-otter}"))
	s.createAs(apply.Manager, "client-side")
	s.cluster.Webhook(t, s.namespace, testenv.Webhook{Resources: []string{"secrets"},
		Admit: func(o manifest.Object) error {
			return fmt.Errorf("refused %v, that is new-heron, after old-otter", o["data"])
		}})
	for _, fields := range []string{
		"stringData: {a: new-heron}", "stringData: {a: new-heron, b: 7351904}", "data: {a: new-heron}",
		"stringData: [a: new-heron]",
		"stringdata: {a: new-heron}", "type: kubernetes.io/dockerconfigjson, " +
			"stringData: {.dockerconfigjson: new-heron}",
	} {
		s.commit(secret(fields))
		verdict, checked := s.compare(), s.check()
		_, err := s.write()
		status, _ := errors.AsType[*apierrors.StatusError](err)
		all := fmt.Sprintf("%+v %v %v %#v", verdict, checked, err, status)
		for _, change := range verdict.Changes {
			all += text(change.Desired) + text(change.Live)
		}
		for _, value := range []string{"old-otter", "b2xkLW90dGVy", "new-heron", "bmV3LWhlcm9u", "7351904"} {
			if strings.Contains(all, value) || err == nil {
				t.Errorf("%s should fail without showing %s: %s", fields, value, all)
			}
		}
	}
}

func TestAWebhookThatRefusesDryRuns(t *testing.T) {
	s := newScene(t).commit(configMap("a: a, b: b"))
	s.cluster.Webhook(t, s.namespace, testenv.Webhook{NoDryRun: true,
		Admit: func(manifest.Object) error { return nil }})
	s.sync()
	if v := s.commit(configMap("a: b")).wantChanges("data.a data.b"); !strings.Contains(v.Warning, "dry run") {
		t.Errorf("the warning is %q", v.Warning)
	}
	s.sync()
	s.wantLive("{.data}", `{"a":"b"}`)
}

func TestAWebhookThatHangs(t *testing.T) {
	s := newScene(t).commit(configMap("a: a"))
	s.sync()
	s.commit(service(onePort)).sync()
	var calls atomic.Int32
	release := make(chan struct{})
	s.cluster.Webhook(t, s.namespace, testenv.Webhook{Resources: []string{"configmaps"},
		Admit: func(o manifest.Object) error {
			if o.String("data", "a") != "" {
				calls.Add(1)
				<-release
			}
			return nil
		}})
	defer close(release)
	limit := s.applier.DryRunLimit
	s.applier.DryRunLimit = 300 * time.Millisecond
	for _, value := range []string{"b", "c"} {
		if v := s.commit(configMap("a: " + value)).wantChanges("data.a"); !strings.Contains(v.Warning, "webhook") {
			t.Errorf("the warning is %q", v.Warning)
		}
	}
	if calls.Load() > 1 {
		t.Error("the second object waited for the webhook too")
	}
	s.applier.DryRunLimit = limit
	if v := s.commit(service("ports: [{name: a, port: 80}]")).compare(); v.InSync() || v.Warning != "" {
		t.Errorf("another kind was affected: %+v", v)
	}
}

func TestWithoutPermissionTheLocalAnswerStands(t *testing.T) {
	s := newScene(t).commit(configMap("a: a"))
	s.sync()
	s.client, s.requests = recorded(s.cluster.ServiceAccountConfig(t, s.namespace, "nobody"))
	s.restart()
	if v := s.commit(configMap("a: b")).wantChanges("data.a"); !strings.Contains(v.Warning, "forbidden") {
		t.Errorf("the warning is %q", v.Warning)
	}
	if _, err := s.write(); !apierrors.IsForbidden(err) {
		t.Errorf("the error is %v", err)
	}
}

func TestARoleThatAllowsOnlyPatches(t *testing.T) {
	s := newScene(t).commit(configMap("a: a"))
	s.createAs(apply.Manager, "client-side")
	s.cluster.Apply(t, s.namespace, `
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a},
  rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, patch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a},
  roleRef: {kind: Role, name: a}, subjects: [{kind: ServiceAccount, name: a}]}`)
	s.client, s.requests = recorded(s.cluster.ServiceAccountConfig(t, s.namespace, "a"))
	testenv.Eventually(t, func() error {
		_, err := s.client.Get(t.Context(), s.resource(), s.namespace, s.git.Object.Name())
		return err
	})
	s.restart()
	s.commit(object("v1", "ConfigMap", "binaryData: {b: Yg==}")).sync()
	s.wantLive("{.data}{.binaryData}", `{"b":"Yg=="}`)
}
