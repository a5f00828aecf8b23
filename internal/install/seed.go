package install

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// DefaultNamespace is the usual control namespace.
const DefaultNamespace = "argocd"

// Seed gives a new installation, which is one without any project, first settings and a default project that permits
// everything. They are no part of the chart, where an upgrade could put them over what the owner has made of them.
// It returns what it has made, and never changes what is there.
func Seed(ctx context.Context, client *kube.Client, namespace string) (made []manifest.Key, _ error) {
	projects, err := client.List(ctx, kube.Selection{Resource: argo.Projects, Namespace: namespace, MetadataOnly: true})
	if err != nil || len(projects) > 0 {
		return nil, err
	}
	settings := newObject(kube.ConfigMaps, namespace, argo.SettingsConfigMap)
	settings.Set("argocd", "metadata", "labels", argo.PartOfLabel)
	// Two installations without an id would prune each other's objects, where their Applications share a name.
	if namespace != DefaultNamespace {
		settings.Set(namespace, "data", "installationID")
	}
	project := newObject(argo.Projects, namespace, "default")
	project["spec"] = map[string]any{
		"sourceRepos":              []any{"*"},
		"destinations":             []any{map[string]any{"server": "*", "namespace": "*"}},
		"clusterResourceWhitelist": []any{map[string]any{"group": "*", "kind": "*"}},
	}
	for _, seed := range []struct {
		resource kube.Resource
		object   manifest.Object
	}{{kube.ConfigMaps, settings}, {argo.Projects, project}} {
		if _, err := client.Create(ctx, seed.resource, seed.object, kube.WriteOptions{Manager: manager}); err == nil {
			made = append(made, seed.object.Key())
		} else if !apierrors.IsAlreadyExists(err) {
			return made, fmt.Errorf("creating %s: %w", seed.object.Key(), err)
		}
	}
	return made, nil
}

func newObject(r kube.Resource, namespace, name string) manifest.Object {
	o := manifest.Object{"apiVersion": r.APIVersion(), "kind": r.Kind, "metadata": map[string]any{"name": name}}
	if r.Namespaced {
		o.Set(namespace, "metadata", "namespace")
	}
	return o
}
