package install_test

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/cli"
	"github.com/plumbcd/plumb/internal/install"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const (
	rbac = "rbac.authorization.k8s.io/v1"
	// asPlumb, in the environment, makes the test binary the plumb program.
	asPlumb = "PLUMB_TEST_MAIN"
)

func TestMain(m *testing.M) {
	if render.RunWorkerIfAsked(); os.Getenv(asPlumb) != "" {
		os.Exit(cli.Main())
	}
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func options(t *testing.T, namespace string, values ...string) install.Options {
	t.Helper()
	o := install.Options{Namespace: namespace}
	for _, text := range values {
		layer, err := manifest.DecodeValue("values.yaml", []byte(text))
		check(t, err)
		o.Values = append(o.Values, install.Layer{Name: "values.yaml", Values: layer.(map[string]any)})
	}
	return o
}

func find(t *testing.T, objects []manifest.Object, kind string) manifest.Object {
	t.Helper()
	i := slices.IndexFunc(objects, func(o manifest.Object) bool { return o.Kind() == kind })
	if i < 0 {
		t.Fatalf("there is no %s", kind)
	}
	return objects[i]
}

// apply installs, and returns the outcomes by "Kind name".
func apply(t *testing.T, client *kube.Client, o install.Options) map[string]string {
	t.Helper()
	client.Rediscover()
	plan, err := install.NewPlan(t.Context(), client, o)
	check(t, err)
	outcomes := map[string]string{}
	check(t, plan.Apply(t.Context(), func(key manifest.Key, outcome string) { outcomes[key.Kind+" "+key.Name] = outcome }))
	return outcomes
}

func wantOutcomes(t *testing.T, got map[string]string, outcome string, objects ...string) {
	t.Helper()
	for _, object := range objects {
		if got[object] != outcome {
			t.Errorf("%s was %q, want %q", object, got[object], outcome)
		}
	}
}

func TestAddsOnlyTheCRDsThatAreAbsent(t *testing.T) {
	t.Parallel()
	c := testenv.Start(t, testenv.Options{NoControllers: true})
	crd := func(plural string) manifest.Object {
		return c.Get(t, kube.CRDs.APIVersion(), kube.CRDs.Kind, "", plural+".argoproj.io")
	}
	for _, plural := range []string{"appprojects", "applicationsets"} {
		c.Delete(t, kube.CRDs.APIVersion(), kube.CRDs.Kind, "", plural+".argoproj.io")
		testenv.Eventually(t, func() error {
			c.Client.Rediscover()
			api, err := c.Client.API(t.Context())
			if err == nil && (crd(plural) != nil ||
				slices.ContainsFunc(api.Resources, func(r kube.Resource) bool { return r.Plural == plural })) {
				return errors.New("the CRD is still there")
			}
			return err
		})
	}
	theirs := crd("applications")

	o := options(t, "argocd", "{replicas: 2, image: mine, podLabels: {a: b, c: d, e: f}, args: []}")
	wantOutcomes(t, apply(t, c.Client, o), "created", "Namespace argocd", "AppProject default",
		"CustomResourceDefinition appprojects.argoproj.io", "CustomResourceDefinition applicationsets.argoproj.io",
		"ConfigMap argocd-cm", "ClusterRoleBinding plumb-argocd", "Deployment plumb", "Service plumb")
	for object, outcome := range apply(t, c.Client, o) {
		if outcome != "unchanged" {
			t.Errorf("the second time, %s was %s", object, outcome)
		}
	}
	if got, want := c.Get(t, "apps/v1", "Deployment", "argocd", "plumb").Annotation("plumb.dev/values"),
		`{"args":[],"image":"mine","podLabels":{"a":"b","c":"d","e":"f"},"replicas":2}`; got != want {
		t.Errorf("the values are kept as %s", got)
	}
	if !reflect.DeepEqual(crd("applications"), theirs) {
		t.Error("the CRD that was there has changed")
	}
}

func TestLeavesAnInstallationAlone(t *testing.T) {
	t.Parallel()
	c := testenv.Shared(t)
	namespace := c.Namespace(t)
	theirs := c.Apply(t, namespace, `
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {url: "https://cd.example.com"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret}, stringData: {admin.password: hash}}
---
{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: strict}, spec: {sourceRepos: []}}
---
apiVersion: v1
kind: Secret
metadata: {name: this-cluster, labels: {argocd.argoproj.io/secret-type: cluster}}
stringData: {server: "https://kubernetes.default.svc", namespaces: shop}`)

	wantOutcomes(t, apply(t, c.Client, options(t, namespace, "confineTo: ["+namespace+"]")), "",
		"Secret plumb-local-cluster", "AppProject default", "Namespace "+namespace)
	for _, o := range theirs {
		if !reflect.DeepEqual(c.Get(t, o.APIVersion(), o.Kind(), namespace, o.Name()), o) {
			t.Errorf("%s has changed", o.Key())
		}
	}
}

func TestUpgradesKeepValuesAndDropRights(t *testing.T) {
	t.Parallel()
	c := testenv.Shared(t)
	namespace, shop, billing := c.Namespace(t), c.Namespace(t), c.Namespace(t)
	grant := "plumb-" + namespace
	apply(t, c.Client, options(t, namespace, "{replicas: 2, image: 'registry.example:5000/plumb', resources: {limits: {cpu: null}}}"))
	const copied = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {plumb.dev/installation: %s}}}"
	c.Apply(t, namespace, fmt.Sprintf(copied, "copy", namespace))
	c.Apply(t, shop, fmt.Sprintf(copied, "plumb-dashboard", namespace))

	outcomes := apply(t, c.Client, options(t, namespace, fmt.Sprintf("{replicas: 1, confineTo: [%s, %s]}", shop, billing)))
	wantOutcomes(t, outcomes, "removed", "ClusterRoleBinding "+grant, "ClusterRole "+grant, "PodDisruptionBudget plumb")
	wantOutcomes(t, outcomes, "", "ConfigMap copy", "ConfigMap plumb-dashboard")
	apply(t, c.Client, options(t, namespace, "confineTo: ["+shop+"]"))
	if c.Get(t, rbac, "RoleBinding", billing, grant) != nil || c.Get(t, rbac, "RoleBinding", shop, grant) == nil {
		t.Error("the rights have not followed confineTo")
	}

	wantOutcomes(t, apply(t, c.Client, install.Options{Namespace: namespace, Version: "v1.2.3"}), "", "ClusterRoleBinding "+grant)
	container := c.Get(t, "apps/v1", "Deployment", namespace, "plumb").Maps("spec", "template", "spec", "containers")[0]
	if container.String("image") != "registry.example:5000/plumb:v1.2.3" || container.Get("resources", "limits", "cpu") != nil {
		t.Errorf("after an upgrade, the container is %v", container)
	}
	wantOutcomes(t, apply(t, c.Client, options(t, namespace, "shadow: true")), "unchanged", "Secret plumb-local-cluster")
	wantOutcomes(t, apply(t, c.Client, options(t, namespace, "confineTo: []")), "removed", "Secret plumb-local-cluster")
}

// ownerOf returns a client that may do anything in some namespaces, and nothing elsewhere.
func ownerOf(t *testing.T, c *testenv.Cluster, namespaces ...string) *kube.Client {
	owner, err := kube.NewClient(c.ServiceAccountConfig(t, namespaces[0], "owner"))
	check(t, err)
	for _, namespace := range namespaces {
		c.Apply(t, namespace, `
{apiVersion: `+rbac+`, kind: RoleBinding, metadata: {name: owner}, roleRef: {kind: ClusterRole, name: cluster-admin},
  subjects: [{kind: ServiceAccount, name: owner, namespace: `+namespaces[0]+`}]}`)
		testenv.Eventually(t, func() error { // the binding takes a moment to count
			_, err := owner.List(t.Context(), kube.Selection{Resource: kube.Secrets, Namespace: namespace})
			return err
		})
	}
	return owner
}

func TestANamespacesOwnerCanInstallAndDropRights(t *testing.T) {
	t.Parallel()
	c := testenv.Shared(t)
	namespace, shop := c.Namespace(t), c.Namespace(t)
	owner, grant := ownerOf(t, c, namespace, shop), "plumb-"+namespace
	wantOutcomes(t, apply(t, owner, options(t, namespace, "confineTo: ["+namespace+", "+shop+"]")), "created",
		"Deployment plumb", "Secret plumb-local-cluster", "AppProject default")
	wantOutcomes(t, apply(t, owner, options(t, namespace, "confineTo: ["+namespace+"]")), "removed",
		"RoleBinding "+grant, "Role "+grant)
	if c.Get(t, rbac, "RoleBinding", shop, grant) != nil || c.Get(t, rbac, "RoleBinding", namespace, grant) == nil {
		t.Error("the rights have not followed confineTo")
	}
}

func TestNamesTheRightsThatItMayNotRemove(t *testing.T) {
	t.Parallel()
	c := testenv.Shared(t)
	namespace := c.Namespace(t)
	apply(t, c.Client, options(t, namespace))
	account := kubeconfig(t, c.ServiceAccountConfig(t, namespace, "owner"))
	ownerOf(t, c, namespace)
	out, err := plumb(t, []string{account}, "install", "-n", namespace, "--confine-to", namespace).CombinedOutput()
	if want := "ClusterRoleBinding plumb-" + namespace + " is no longer needed"; err != nil || !strings.Contains(string(out), want) {
		t.Errorf("got %v, and no %q in:\n%s", err, want, out)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	c := testenv.Shared(t)
	for _, tc := range []struct{ present, values, want string }{
		{values: "replica: 2", want: "replica"},
		{values: "replicas: -1", want: "replicas"},
		{values: "confineTo: ['a b']", want: "confineTo"},
		{values: "monitoring: {prometheus: true}", want: "install its CRD"},
		{present: "{apiVersion: v1, kind: ServiceAccount, metadata: {name: plumb}}", values: "{}", want: "is there already"},
		{present: `{apiVersion: apps/v1, kind: Deployment, metadata: {name: plumb, labels: {app.kubernetes.io/managed-by: Helm}},
			spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`,
			values: "{}", want: "such as Helm"},
	} {
		namespace := c.Namespace(t)
		c.Apply(t, namespace, strings.ReplaceAll(tc.present, "\t", " "))
		_, err := install.NewPlan(t.Context(), c.Client, options(t, namespace, tc.values))
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s %s: got %v, want %q", tc.present, tc.values, err, tc.want)
		}
	}
	if _, err := install.NewPlan(t.Context(), c.Client, options(t, "No/name")); err == nil ||
		!strings.Contains(err.Error(), "no name for a namespace") {
		t.Errorf("a bad namespace gave %v", err)
	}
}

func TestImage(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ version, image, want string }{
		{"v1.2.3-rc.1", "plumb", "plumb:v1.2.3-rc.1"},
		{"v1.2.3-RC.1.2", "plumb", "plumb:v1.2.3-RC.1.2"},
		{"v1.2.4-0.20270102112233-abcdef123456", "plumb", "plumb:dev"},
		{"v0.0.0-20270102112233-abcdef123456+dirty", "plumb", "plumb:dev"},
		{"v1.2.3", "host:5000/plumb:mine", "host:5000/plumb:mine"},
		{"v1.2.3", "plumb@sha256:0a", "plumb@sha256:0a"},
		{"v1.2.3", "plumb\nversion: v1.0.0", "plumb:v1.0.0"},
		{"v1.2.3", "plumb\nversion: ''", "plumb:v1.2.3"},
	} {
		o := options(t, "123", "image: "+tc.image)
		o.Version = tc.version
		plan, err := install.NewPlan(t.Context(), nil, o)
		if check(t, err); plan.Image != tc.want {
			t.Errorf("got %s, want %s", plan.Image, tc.want)
		}
	}
}

// Tools that render the chart prune what it stops printing, and apply whatever it prints.
func TestChartHoldsNothingOfTheInstallation(t *testing.T) {
	t.Parallel()
	plan, err := install.NewPlan(t.Context(), nil, options(t, "cd", "monitoring: {prometheus: true, grafana: true}"))
	check(t, err)
	for _, o := range plan.Write {
		switch {
		case o.Kind() == kube.CRDs.Kind:
			if o.Annotation("helm.sh/resource-policy") != "keep" ||
				o.Annotation("argocd.argoproj.io/sync-options") != "Prune=false,Delete=false" {
				t.Errorf("%s can be deleted with the release", o.Key())
			}
		case o.Kind() != "Namespace" && !strings.HasPrefix(o.Name(), "plumb"):
			t.Errorf("the chart has %s", o.Key())
		}
	}
	if len(find(t, plan.Write, "PrometheusRule").List("spec", "groups")) == 0 ||
		!strings.Contains(find(t, plan.Write, "ConfigMap").String("data", "plumb.json"), `"{{stage}}"`) {
		t.Error("the rules or the dashboard are not in their objects")
	}
}

func TestThePluginPageGivesValidValues(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/plugins.md")
	check(t, err)
	c := testenv.Shared(t)
	namespace := restricted(t, c)
	apply(t, c.Client, options(t, namespace, string(regexp.MustCompile("(?s)```yaml\n(initContainers:.*?)```").FindSubmatch(page)[1])))
	if pod := awaitPod(t, c, namespace); len(pod.List("spec", "initContainers")) != 2 {
		t.Errorf("the Pod is %v", pod)
	}
}
