// Package testenv gives tests real parts to run against: a Kubernetes control plane and git repositories.
// Its functions fail the test where they cannot do their job.
package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/sandbox"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

type (
	// Options say how a private cluster differs from the shared one.
	Options = sandbox.Options
	// A Webhook describes an admission webhook.
	Webhook = sandbox.Webhook
)

// A Cluster is a real control plane that has Argo CD's CRDs. Its Pods are simulated: one with an image named *fail*
// fails, one with an image named *hang* stays pending, and any other becomes ready or completes.
//
// Its methods do not use the test's context, so that they work in cleanup functions too.
type Cluster struct {
	// Config, Kubeconfig (a path) and Client act as the user "admin", who may do anything.
	Config     *rest.Config
	Kubeconfig string
	Client     *kube.Client

	sandbox    *sandbox.Cluster
	namespaces atomic.Int64
}

var shared = sync.OnceValues(func() (*Cluster, error) { return start(Options{}) })

// Shared returns the cluster that all the tests of this binary share. They keep apart by using Namespace or Install.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	c, err := shared()
	check(t, err)
	return c
}

// Start returns a cluster that ends with the test. It costs seconds, so use Shared where that will do.
func Start(t testing.TB, opts Options) *Cluster {
	t.Helper()
	c, err := start(opts)
	check(t, err)
	t.Cleanup(c.sandbox.Close)
	return c
}

func start(opts Options) (*Cluster, error) {
	s, err := sandbox.Start(opts)
	if err != nil {
		return nil, err
	}
	if err := s.InstallCRDs(context.Background()); err != nil {
		s.Close()
		return nil, err
	}
	return &Cluster{Config: s.Config, Kubeconfig: s.Kubeconfig, Client: s.Client, sandbox: s}, nil
}

// StopAPIServer kills the API server of a private cluster. Its port then refuses connections.
func (c *Cluster) StopAPIServer(t testing.TB) {
	t.Helper()
	check(t, c.sandbox.Control("stop"))
}

// StartAPIServer starts the API server anew, with the same port and data, and waits until it is ready.
func (c *Cluster) StartAPIServer(t testing.TB) {
	t.Helper()
	check(t, c.sandbox.Control("start"))
}

// PauseAPIServer freezes the API server of a private cluster. Connections stay open, and requests hang.
func (c *Cluster) PauseAPIServer(t testing.TB) {
	t.Helper()
	check(t, c.sandbox.Control("pause"))
}

// ResumeAPIServer undoes PauseAPIServer.
func (c *Cluster) ResumeAPIServer(t testing.TB) {
	t.Helper()
	check(t, c.sandbox.Control("resume"))
}

// Namespace makes a new namespace and returns its name.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("test-%04d", c.namespaces.Add(1))
	check(t, c.sandbox.CreateNamespace(context.Background(), name))
	return name
}

// Install makes a new control namespace, with argocd-cm, argocd-secret and the default project, and returns its name.
func (c *Cluster) Install(t testing.TB) string {
	t.Helper()
	name := c.Namespace(t)
	check(t, c.sandbox.Install(context.Background(), name))
	return name
}

// Apply applies YAML documents in order, server-side as the manager "test", and returns the stored objects. Those
// that need a namespace and name none go into the given one. It waits until each CRD is served.
func (c *Cluster) Apply(t testing.TB, namespace, yaml string) []manifest.Object {
	t.Helper()
	stored, err := c.sandbox.Apply(context.Background(), "test", namespace, yaml)
	check(t, err)
	return stored
}

// Resource returns how the cluster serves a kind.
func (c *Cluster) Resource(t testing.TB, apiVersion, kind string) kube.Resource {
	t.Helper()
	resource, err := c.Client.Resource(context.Background(), schema.FromAPIVersionAndKind(apiVersion, kind))
	check(t, err)
	return resource
}

// Get returns an object, or nil if it or its kind does not exist.
func (c *Cluster) Get(t testing.TB, apiVersion, kind, namespace, name string) manifest.Object {
	t.Helper()
	resource, err := c.Client.Resource(context.Background(), schema.FromAPIVersionAndKind(apiVersion, kind))
	if errors.Is(err, kube.ErrUnknownKind) {
		return nil
	}
	check(t, err)
	o, err := c.Client.Get(context.Background(), resource, namespace, name)
	if apierrors.IsNotFound(err) {
		return nil
	}
	check(t, err)
	return o
}

// Patch sends a JSON merge patch as the given field manager, and returns the stored object.
func (c *Cluster) Patch(t testing.TB, apiVersion, kind, namespace, name, manager, patch string) manifest.Object {
	t.Helper()
	o, err := c.Client.Patch(context.Background(), c.Resource(t, apiVersion, kind), namespace, name,
		types.MergePatchType, []byte(patch), kube.WriteOptions{Manager: manager})
	check(t, err)
	return o
}

// Delete asks for an object's deletion, and does not wait for finalizers or dependents.
func (c *Cluster) Delete(t testing.TB, apiVersion, kind, namespace, name string) {
	t.Helper()
	check(t, c.Client.Delete(context.Background(), c.Resource(t, apiVersion, kind), namespace, name,
		kube.DeleteOptions{Propagation: "Background"}))
}

// ServiceAccountConfig returns a configuration that acts as a ServiceAccount, which it makes if need be. The account
// may do only what the test binds to it.
func (c *Cluster) ServiceAccountConfig(t testing.TB, namespace, name string) *rest.Config {
	t.Helper()
	_, err := c.sandbox.Apply(context.Background(), "sandbox", namespace,
		fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {name: %q}}", name))
	check(t, err)
	answer, err := c.Client.Call(context.Background(), c.Resource(t, "v1", "ServiceAccount"), namespace, name,
		kube.Request{Method: http.MethodPost, Path: "token", Body: []byte(`{"spec": {}}`)})
	check(t, err)
	request, err := manifest.FromJSON(answer)
	check(t, err)
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = request.String("status", "token")
	return config
}

// Webhook installs an admission webhook for the objects of one namespace, until the test ends.
func (c *Cluster) Webhook(t testing.TB, namespace string, hook Webhook) *sandbox.WebhookServer {
	t.Helper()
	server, err := c.sandbox.Webhook(context.Background(), namespace, hook)
	check(t, err)
	t.Cleanup(func() { check(t, server.Close(context.Background())) })
	return server
}

// Eventually calls condition until it returns nil, and fails the test with its last error if that takes too long.
func Eventually(t testing.TB, condition func() error) {
	t.Helper()
	if err := sandbox.Await(context.Background(), condition); err != nil {
		t.Fatalf("still after %v: %v", sandbox.Patience, err)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
