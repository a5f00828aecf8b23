package appset

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/push"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const version = "argoproj.io/v1alpha1"

// A rig is a controller in its own installation. No Application controller runs, so tests write their status.
type rig struct {
	*testing.T
	*Controller

	cluster   *testenv.Cluster
	namespace string
	repo      *testenv.Repo
	stop      func()
	disowned  atomic.Bool
	writes    atomic.Int32 // requests of the controller that are no reads
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, cluster: testenv.Shared(t), repo: testenv.NewRepo(t)}
	r.namespace = r.cluster.Install(t)
	r.start()
	return r
}

func (r *rig) start() {
	config := rest.CopyConfig(r.cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return testenv.Transport(func(request *http.Request) (*http.Response, error) {
			if request.Method != http.MethodGet {
				r.writes.Add(1)
			}
			return next.RoundTrip(request)
		})
	})
	ctx, cancel := context.WithCancel(r.Context())
	client, _ := kube.NewClient(config)
	s, err := store.Open(ctx, client, r.namespace)
	if err != nil {
		r.Fatal(err)
	}
	sources := source.NewStore(r.TempDir(), source.Options{})
	r.Controller = New(s, sources)
	r.Owns = func(_, _ string) bool { return !r.disowned.Load() }
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	r.stop = sync.OnceFunc(func() { cancel(); running.Wait(); sources.Close() })
	r.Cleanup(r.stop)
}

// Run resolves the clash between the test and the controller.
func (r *rig) Run(ctx context.Context) { r.Controller.Run(ctx) }

func list(names string) string {
	return "generators: [{list: {elements: [" + regexp.MustCompile(`\S+`).ReplaceAllString(names, "{k: $0},") + "]}}]"
}

func (r *rig) manifest(name, spec string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: ApplicationSet, metadata: {name: %s}, spec: {%s, template: {
		metadata: {name: '{{k}}', labels: {k: '{{k}}'}},
		spec: {project: default, destination: {name: in-cluster, namespace: x}, syncPolicy: {automated: {prune: true}},
			source: {repoURL: '%s', path: '{{k}}', helm: {valuesObject: {b: 1, a: [x]}}}}}}}`, version, name, spec,
		r.repo.URL)
}

func (r *rig) apply(spec string) { r.cluster.Apply(r, r.namespace, r.manifest("set", spec)) }

func (r *rig) get(kind, name string) manifest.Object {
	return r.cluster.Get(r, version, kind, r.namespace, name)
}

func (r *rig) patch(kind, name, patch string) {
	r.cluster.Patch(r, version, kind, r.namespace, name, "user", patch)
}

func (r *rig) params(data string) {
	r.cluster.Apply(r, r.namespace,
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cmd-params-cm}, data: {"+data+"}}")
}

func (r *rig) until(want string, got func() string) {
	r.Helper()
	testenv.Eventually(r, func() error {
		if text := got(); !regexp.MustCompile("(?s)^" + want + "$").MatchString(text) {
			return fmt.Errorf("got %q, want %q", text, want)
		}
		return nil
	})
}

// apps lists the Applications, with a ! after each that is being deleted and a * after each that has an operation.
func (r *rig) apps() string {
	objects, _ := r.cluster.Client.List(r.Context(),
		kube.Selection{Resource: argo.Applications, Namespace: r.namespace})
	var names []string
	for _, o := range objects {
		name := o.Name()
		if o.Get("metadata", "deletionTimestamp") != nil {
			name += "!"
		} else if o.Get("operation") != nil {
			name += "*"
		}
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

func (r *rig) field(kind, name string, keys ...string) func() string {
	return func() string { return fmt.Sprint(r.get(kind, name).Get(keys...)) }
}

func (r *rig) health() string { return r.field("ApplicationSet", "set", "status", "health")() }

// refresh has the set generated again, and returns once a pass that began later has written all it will.
func (r *rig) refresh() {
	for range 2 {
		r.patch("ApplicationSet", "set", `{"metadata": {"annotations": {"`+refreshAnnotation+`": "true"}}}`)
		r.until("<nil>", r.field("ApplicationSet", "set", "metadata", "annotations", refreshAnnotation))
	}
}

func (r *rig) release(name string) {
	r.patch("Application", name, `{"metadata": {"finalizers": null}}`)
}

func TestLifecycle(t *testing.T) {
	r := newRig(t)
	r.apply(list("a b"))
	r.until("a b", r.apps)
	r.until("2", r.field("ApplicationSet", "set", "status", "resourcesCount"))

	r.patch("Application", "a", `{"spec": {"source": {"path": "edited"}}, "metadata": {
		"annotations": {"stray": "x", "`+argo.RefreshAnnotation+`": "hard"}, `+
		`"finalizers": ["`+argo.PostDeleteFinalizer+`"]}}`)
	r.until("a", r.field("Application", "a", "spec", "source", "path"))
	r.until(`map\[[^ ]*refresh:hard\]`, r.field("Application", "a", "metadata", "annotations"))
	r.until(`\[post-delete\S* resources-\S*\]`, r.field("Application", "a", "metadata", "finalizers"))

	r.apply(list("a c c"))
	r.until("a b!", r.apps)
	r.until(".*the Application c: .*duplicate.*Degraded.*", r.health)
	r.release("b")
	r.apply(list("Bad_Name"))
	r.until(".*nothing is deleted.*", r.health)
	r.cluster.Apply(t, r.namespace,
		strings.Replace(r.manifest("set", list("renamed")), "labels: {", "labels: {bad: 'a label', ", 1))
	r.until(".*the Application renamed: .*Invalid.*", r.health)
	r.apply("generators: [{matrix: {generators: []}}]")
	r.until(".*must have two.*", r.health)
	r.until("a", r.apps)

	registry := prometheus.NewRegistry()
	registry.MustRegister(r.Controller)
	families, err := registry.Gather()
	if got := fmt.Sprint(families); err != nil || len(families) != 3 || !strings.Contains(got, "ErrorOccurred") {
		t.Errorf("got the metrics %s, %v", got, err)
	}
}

func TestNothingIsWrittenWhenNothingChanges(t *testing.T) {
	r := newRig(t)
	r.apply(list("a b"))
	r.until("2", r.field("ApplicationSet", "set", "status", "resourcesCount"))
	r.stop()
	// These are other spellings of the same, which Argo CD may have left.
	r.patch("Application", "a", `{"spec": {"syncPolicy": {"automated": {"selfHeal": false}}, `+
		`"source": {"directory": {"jsonnet": {}}}}}`)
	r.writes.Store(0)
	r.start()
	r.refresh()
	if got := r.writes.Load(); got != 2 {
		t.Errorf("got %d writes, want only the two that end the refreshes", got)
	}
}

func TestPoliciesAndOwnership(t *testing.T) {
	r := newRig(t)
	r.apply(list("a b"))
	r.until("a b", r.apps)
	r.cluster.Apply(t, r.namespace, r.manifest("rival", list("a")))
	r.until(".*a belongs to the ApplicationSet set.*", r.field("ApplicationSet", "rival", "status", "health"))
	r.cluster.Delete(t, version, "ApplicationSet", r.namespace, "rival")

	r.params("applicationsetcontroller.policy: create-only")
	r.until("create-only", func() string { return r.settings.Load().Param("applicationsetcontroller.policy") })
	r.patch("Application", "a", `{"spec": {"source": {"path": "edited"}}}`)
	r.apply(list("a c") + ", syncPolicy: {applicationsSync: create-update}")
	r.refresh()
	r.until("a b c", r.apps)
	r.until("edited", r.field("Application", "a", "spec", "source", "path"))
	r.params("applicationsetcontroller.policy: create-only, applicationsetcontroller.enable.policy.override: 'true'")
	r.until("a", r.field("Application", "a", "spec", "source", "path"))

	r.patch("ApplicationSet", "set", `{"metadata": {"finalizers": ["`+argo.ResourcesFinalizer+`"]}}`)
	r.cluster.Delete(t, version, "ApplicationSet", r.namespace, "set")
	r.until("<nil>", r.field("ApplicationSet", "set", "kind"))
	r.until("<nil>", r.field("Application", "b", "metadata", "ownerReferences"))

	r.disowned.Store(true)
	r.apply(list("a b c"))
	r.disowned.Store(false)
	r.Rescan()
	r.until(".*name:set.*", r.field("Application", "b", "metadata", "ownerReferences"))
}

func TestDryRun(t *testing.T) {
	r := newRig(t)
	r.stop()
	r.params("applicationsetcontroller.dryrun: 'true '")
	r.start()
	r.apply(list("a b"))
	r.until(".*holds back changes to 2 Applications.*", r.health)
	r.until("", r.apps)
}

func TestMassDeletionWaits(t *testing.T) {
	r := newRig(t)
	r.apply(list("a b c d e f g"))
	r.until("7", r.field("ApplicationSet", "set", "status", "resourcesCount"))
	r.apply(list("a h i j k l m"))
	r.until(".*would delete 6 of 7 Applications.*", r.health)
	r.patch("ApplicationSet", "set", `{"metadata": {"annotations": {"`+ConfirmAnnotation+`": "true"}}}`)
	r.refresh()
	r.until("a b c d e f g", r.apps)
	code := regexp.MustCompile(`delete-6-\w+`).FindString(r.health())
	r.patch("ApplicationSet", "set", `{"metadata": {"annotations": {"`+ConfirmAnnotation+`": "`+code+`"}}}`)
	r.until("a b! c! d! e! f! g! h i j k l m", r.apps)
	r.until("13", r.field("ApplicationSet", "set", "status", "resourcesCount"))
	r.apply(list("a"))
	r.until(".*would delete 6 of 7 Applications .h, .*", r.health)
}

func TestDeletionLimit(t *testing.T) {
	for _, tc := range []struct {
		limit         string
		doomed, total int
		held          bool
	}{
		{"", 5, 5, false}, {"", 6, 12, false}, {"", 6, 11, true}, {"100%", 90, 90, false}, {"10%", 11, 100, true},
		{"0", 1, 100, true}, {"20", 20, 20, false}, {"many", 1, 100, true}, {"many", 0, 100, false},
	} {
		doomed := slices.Repeat([]*argo.Application{{}}, tc.doomed)
		if err := guardDeletion(map[string]string{limitAnnotation: tc.limit}, doomed,
			tc.total); (err != nil) != tc.held {
			t.Errorf("%+v: got %v", tc, err)
		}
	}
}

func TestAPushGeneratesAgain(t *testing.T) {
	r := newRig(t)
	r.repo.Commit(map[string]string{"a.yaml": "k: a"})
	r.apply("generators: [{git: {repoURL: '" + r.repo.URL + "', revision: main, files: [{path: '*.yaml'}]}}]")
	r.until("a", r.apps)
	r.repo.Commit(map[string]string{"b.yaml": "k: b"})
	request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(
		`{"ref": "refs/heads/main", "repository": {"html_url": "`+r.repo.URL+`", "default_branch": "main"}}`))
	request.Header.Set("X-GitHub-Event", "push")
	event, err := push.Parse(request, r.store.Installation())
	if err != nil {
		t.Fatal(err)
	}
	r.Pushed(event)
	r.until("a b", r.apps)

	r.patch("AppProject", "default", `{"spec": {"signatureKeys": [{"keyID": "A"}]}}`)
	r.until(".*A.*", func() string { return fmt.Sprint(r.store.Project("default").Spec.SignatureKeys) })
	r.refresh()
	r.until(".*demands signed commits.*", r.health)
}

func TestPullRequestEvents(t *testing.T) {
	hub := &argo.PullRequestGenerator{CodeHosts: argo.CodeHosts{GitHub: &argo.CodeHost{Owner: "O", Repo: "r"}}}
	lab := &argo.PullRequestGenerator{CodeHosts: argo.CodeHosts{GitLab: &argo.CodeHost{API: "https://lab:8443",
		Project: "7"}}}
	for pr, want := range map[push.PullRequest]*argo.PullRequestGenerator{
		{Host: "github.com", Owner: "o", Repo: "r"}: hub, {Host: "lab", ID: "7"}: lab,
		{Host: "other", Owner: "o", Repo: "r", ID: "7"}: nil, {Host: "github.com", Owner: "o", Repo: "s"}: nil,
	} {
		if lists(hub, &pr) != (want == hub) || lists(lab, &pr) != (want == lab) {
			t.Errorf("%+v reaches the wrong generators", pr)
		}
	}
}

func TestARemovedClusterLeavesItsObjects(t *testing.T) {
	r := newRig(t)
	r.cluster.Apply(t, r.namespace,
		`{apiVersion: v1, kind: Secret, metadata: {name: far, labels: {`+argo.SecretTypeLabel+`: cluster}},
		stringData: {name: far, server: 'https://far.example'}}`)
	r.cluster.Apply(t, r.namespace, strings.NewReplacer("{{k}}", "{{name}}", "in-cluster", "'{{name}}'").Replace(
		r.manifest("set", "generators: [{clusters: {}}]")))
	r.until("far in-cluster", r.apps)
	r.cluster.Delete(t, "v1", "Secret", r.namespace, "far")
	r.until("in-cluster", r.apps)
}

func TestSetsInOtherNamespaces(t *testing.T) {
	r := newRig(t)
	r.repo.Commit(map[string]string{"a.yaml": "k: a"})
	control, tenant := r.namespace, r.cluster.Namespace(t)
	allow := func(data string) { r.namespace = control; r.params(data); r.namespace = tenant }
	allow("applicationsetcontroller.namespaces: " + tenant)
	r.apply(list("a"))
	r.until(".*application.namespaces .* does not list.*", r.health)
	allow("applicationsetcontroller.namespaces: " + tenant + ", application.namespaces: " + tenant)
	r.until("a", r.apps)
	r.apply("generators: [{git: {repoURL: '" + r.repo.URL + "', revision: main, files: [{path: a.yaml}]}}]")
	r.until(".*sourceNamespaces does not list.*", r.health)
}

func TestASetAdoptsNothingFromAnotherProject(t *testing.T) {
	r := newRig(t)
	r.cluster.Apply(r, r.namespace, `{apiVersion: `+version+`, kind: Application, metadata: {name: a},
		spec: {project: other, destination: {name: in-cluster}, source: {repoURL: '`+r.repo.URL+`', path: theirs}}}`)
	r.apply(list("a") + ", ignoreApplicationDifferences: [{jsonPointers: [/spec/project]}]")
	r.until(".*is in another project.*", r.field("ApplicationSet", "set", "status", "conditions"))
	r.until("theirs", r.field("Application", "a", "spec", "source", "path"))
	r.until("<nil>", r.field("Application", "a", "metadata", "ownerReferences"))
	r.patch("Application", "a", `{"spec": {"project": "default"}}`)
	r.until("a", r.field("Application", "a", "spec", "source", "path"))
}

func TestASetWaitsForANameThatAnotherGivesUp(t *testing.T) {
	r := newRig(t)
	r.cluster.Apply(t, r.namespace, r.manifest("former", list("a")))
	r.until("a", r.apps)
	r.cluster.Apply(t, r.namespace, r.manifest("former", list("")))
	r.until("a!", r.apps)
	r.apply(list("a"))
	r.until(".*waits until another.*", r.health)
	r.release("a")
	r.until(".*name:set .*", r.field("Application", "a", "metadata", "ownerReferences"))
}

func TestAnApplicationThatHasJustLeftItsSetIsNotDeleted(t *testing.T) {
	r := newRig(t)
	r.apply(list("a"))
	r.until("1", r.field("ApplicationSet", "set", "status", "resourcesCount"))
	set, stale := r.store.Sets.Get(r.namespace, "set"), r.store.Apps.Get(r.namespace, "a")
	r.stop()
	r.patch("Application", "a", `{"metadata": {"ownerReferences": null}}`)
	p := &pass{Controller: r.Controller, settings: r.settings.Load(), set: set}
	if err := p.delete(t.Context(), stale); err != nil || r.apps() != "a" {
		t.Errorf("got %q, %v", r.apps(), err)
	}
}

func TestObjectsArePreservedFromTheChangeThatAsksForIt(t *testing.T) {
	r := newRig(t)
	const preserve = ", syncPolicy: {preserveResourcesOnDeletion: true}"
	const patch = ", templatePatch: 'metadata: {finalizers: [" + argo.ResourcesFinalizer + "]}'"
	r.apply(list("a b c"))
	r.until("a b c", r.apps)
	r.apply(list("a b") + preserve + patch)
	r.until("a b c!", r.apps)
	r.apply(list("a") + preserve)
	r.until("a c!", r.apps)

	// A deletion that is under way stays as it was decided, also where the watch has not told of it.
	r.stop()
	stale := *r.store.Apps.Get(r.namespace, "c")
	stale.Meta.DeletionTimestamp = time.Time{}
	p := &pass{Controller: r.Controller, settings: r.settings.Load(), set: r.store.Sets.Get(r.namespace, "set")}
	if err := p.delete(t.Context(), &stale); err != nil || r.apps() != "a c!" {
		t.Errorf("got %q, %v", r.apps(), err)
	}
}
