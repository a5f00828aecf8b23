package sandbox

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/plumbcd/plumb/deploy"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// Patience is how long Await waits. It is generous, since it matters only when something is wrong.
const Patience = 90 * time.Second

// Await calls check until it returns nil. When ctx or Patience runs out first, it returns check's last error.
func Await(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

// Apply applies YAML or JSON documents in order, server-side, and returns the stored objects. Those that need a
// namespace and name none go into the given one. It waits until each CRD is served.
func (c *Cluster) Apply(ctx context.Context, manager, namespace, text string) ([]manifest.Object, error) {
	manifests, err := manifest.Decode("manifests.yaml", []byte(text))
	if err != nil {
		return nil, err
	}
	stored := make([]manifest.Object, len(manifests))
	for i, m := range manifests {
		if stored[i], err = c.apply(ctx, manager, namespace, m.Object); err != nil {
			return nil, fmt.Errorf("apply %s: %w", m.Object.Key(), err)
		}
	}
	return stored, nil
}

func (c *Cluster) apply(ctx context.Context, manager, namespace string, o manifest.Object) (manifest.Object, error) {
	resource, err := c.Client.Resource(ctx, o.GVK())
	if err != nil {
		return nil, err
	}
	if resource.Namespaced && o.Namespace() == "" {
		o.Set(namespace, "metadata", "namespace")
	}
	stored, err := c.Client.Apply(ctx, resource, o, kube.WriteOptions{Manager: manager})
	if err != nil || o.GVK() != kube.CRDs.GroupVersionKind {
		return stored, err
	}
	return stored, Await(ctx, func() error { return c.serves(ctx, stored) })
}

// serves returns an error until discovery lists every served version of a CRD.
func (c *Cluster) serves(ctx context.Context, crd manifest.Object) error {
	c.Client.Rediscover()
	api, err := c.Client.API(ctx)
	if err != nil {
		return err
	}
	for _, version := range crd.Maps("spec", "versions") {
		name := crd.String("spec", "group") + "/" + version.String("name") + "/" + crd.String("spec", "names", "kind")
		if version.Bool("served") && !slices.Contains(api.APIVersions, name) {
			return fmt.Errorf("%s is not served", name)
		}
	}
	return nil
}

// InstallCRDs installs Application, AppProject and ApplicationSet.
func (c *Cluster) InstallCRDs(ctx context.Context) error {
	return fs.WalkDir(deploy.CRDs, "crds", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := deploy.CRDs.ReadFile(path)
		if err == nil {
			_, err = c.Apply(ctx, "sandbox", "", string(text))
		}
		return err
	})
}

// CreateNamespace makes a namespace, unless it exists.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	_, err := c.Apply(ctx, "sandbox", "", fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %q}}", name))
	return err
}

const installation = `
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}
---
apiVersion: v1
kind: Secret
metadata: {name: argocd-secret, labels: {app.kubernetes.io/part-of: argocd}}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default}
spec:
  sourceRepos: ["*"]
  destinations: [{server: "*", namespace: "*"}]
  clusterResourceWhitelist: [{group: "*", kind: "*"}]
`

// Install puts what a new Argo CD has into a namespace: empty settings, and a default project that allows everything.
func (c *Cluster) Install(ctx context.Context, namespace string) error {
	_, err := c.Apply(ctx, "sandbox", namespace, installation)
	return err
}
