package local

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

const (
	defaultControl = "argocd"
	connectLimit   = 20 * time.Second
)

// An Access is how a kubeconfig reaches its cluster.
type Access struct {
	Config *rest.Config
	// Context and Namespace are the name of the kubeconfig's context, and its namespace.
	Context, Namespace string
	// Control is the namespace of the installation's settings. If it is empty, they are looked for.
	Control string
}

// A Cluster is that of the user's kubeconfig.
type Cluster struct {
	// Server is its address, and Context its name in the kubeconfig.
	Server, Context string
	Schemas         *schema.Catalog

	client             *kube.Client
	api                *kube.API
	namespace, control string
	configMaps         []manifest.Object
	warnings           []string
	// registered returns the Secrets of the installation's clusters.
	registered func() ([]manifest.Object, error)
}

// Connect asks a cluster what it serves, and for the settings of the installation in it, if it has one.
func Connect(ctx context.Context, access Access) (*Cluster, error) {
	client, err := kube.NewClient(access.Config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Server: source.RedactURL(access.Config.Host), Context: access.Context, Schemas: schema.NewCatalog(client),
		client: client, namespace: access.Namespace, control: access.Control,
	}
	c.registered = sync.OnceValues(func() ([]manifest.Object, error) {
		return client.List(ctx, kube.Selection{
			Resource: kube.Secrets, Namespace: cmp.Or(c.control, defaultControl), Labels: argo.SecretTypeLabel + "=cluster",
		})
	})
	limited, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	if c.api, err = client.API(limited); err != nil {
		return nil, fmt.Errorf("the cluster at %s cannot be used: %w", c.Server, err)
	}
	return c, c.findSettings(limited)
}

func (c *Cluster) findSettings(ctx context.Context) error {
	selection := kube.Selection{
		Resource: kube.ConfigMaps, Namespace: c.control, Fields: "metadata.name=" + argo.SettingsConfigMap,
	}
	found, err := c.client.List(ctx, selection)
	if apierrors.IsForbidden(err) {
		var o manifest.Object
		o, err = c.client.Get(ctx, kube.ConfigMaps, cmp.Or(c.control, defaultControl), argo.SettingsConfigMap)
		if err == nil {
			found = []manifest.Object{o}
		}
	}
	_, installed := c.api.Find(argo.Applications.GroupVersionKind)
	usual := slices.IndexFunc(found, func(o manifest.Object) bool { return o.Namespace() == c.namespace })
	if usual < 0 {
		usual = slices.IndexFunc(found, func(o manifest.Object) bool { return o.Namespace() == defaultControl })
	}
	switch {
	case err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return fmt.Errorf("reading %s: %w", argo.SettingsConfigMap, err)
	case len(found) == 1 || usual >= 0:
		c.configMaps = found[max(usual, 0):][:1]
		c.control = c.configMaps[0].Namespace()
	case len(found) > 1:
		c.warnings = []string{"the cluster has several installations, so the default settings are used; " +
			"name one with --control-namespace"}
	case apierrors.IsForbidden(err) && installed:
		c.warnings = []string{"you may not read " + argo.SettingsConfigMap + ", so the default settings are used; " +
			"give it with --settings"}
	}
	return nil
}

// holds reports whether an App's objects belong in this cluster. The user vouches for the one that they chose by name.
func (c *Cluster) holds(app *App) bool {
	isHome := func(to argo.Destination) bool {
		return strings.TrimRight(to.Server, "/") == argo.InClusterServer || to.Name == argo.InClusterName
	}
	to := app.Spec.Destination
	for chosen := app; chosen != nil; chosen = chosen.Parent {
		if there := chosen.Spec.Destination; chosen.chosen && !isHome(there) {
			return to.Server == there.Server && to.Name == there.Name
		}
	}
	return app.isPath() || isHome(to) || to.Name != "" && to.Name == c.Context ||
		strings.TrimRight(to.Server, "/") == strings.TrimRight(c.Server, "/")
}

// addConfigs puts ConfigMaps and Secrets into an installation, whether a server or a person wrote them.
func addConfigs(in *argo.Installation, objects []manifest.Object) {
	for _, o := range objects {
		texts := func(keys ...string) map[string]string {
			out := map[string]string{}
			for key, value := range o.Map(keys...) {
				out[key] = fmt.Sprint(value)
			}
			return out
		}
		config := argo.Config{
			Name: o.Name(), Labels: texts("metadata", "labels"), Annotations: texts("metadata", "annotations"),
			Data: texts("data"),
		}
		switch o.Kind() {
		case kube.ConfigMaps.Kind:
			if in.ConfigMaps[config.Name] = config; config.Name == argo.SettingsConfigMap {
				in.Namespace = cmp.Or(in.Namespace, o.Namespace())
			}
		case kube.Secrets.Kind:
			for key, encoded := range config.Data {
				plain, _ := base64.StdEncoding.DecodeString(encoded) // a server would refuse anything else
				config.Data[key] = string(plain)
			}
			maps.Copy(config.Data, texts("stringData"))
			in.Secrets[config.Name] = config
		}
	}
}
