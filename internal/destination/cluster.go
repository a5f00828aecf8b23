package destination

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/argo"
)

// A Cluster is one registered cluster. It never changes.
type Cluster struct {
	Name, Server string
	// Project is the project that the cluster is scoped to, if any.
	Project string
	// Secret is the name of its Secret. The local cluster needs none.
	Secret string
	// Namespaces, if there are any, are the only ones that Plumb may read and write. ClusterResources then says
	// whether it may touch cluster-scoped objects.
	Namespaces       []string
	ClusterResources bool
	// Labels and Annotations are those of the Secret, less the annotation in which kubectl repeats its data.
	Labels, Annotations map[string]string
	// Digest changes exactly when the connection must be made again.
	Digest string
	// Err says what is wrong with the Secret. Find never returns such a cluster.
	Err error

	access access
	local  *rest.Config
}

func fromSecret(secret argo.Config, local *rest.Config) *Cluster {
	field := func(key string) string { return strings.TrimSpace(secret.Data[key]) }
	c := &Cluster{
		Name: field("name"), Server: normalizeServer(field("server")), Project: field("project"), Secret: secret.Name,
		Namespaces:       strings.Fields(strings.ReplaceAll(field("namespaces"), ",", " ")),
		ClusterResources: field("clusterResources") == "true",
		Labels:           secret.Labels, Annotations: maps.Clone(secret.Annotations),
		local: local,
	}
	delete(c.Annotations, "kubectl.kubernetes.io/last-applied-configuration")
	slices.Sort(c.Namespaces)
	c.Namespaces = slices.Compact(c.Namespaces)

	err := c.access.read(field("config"))
	if c.Server == "" {
		err = errors.New("server is missing")
	}
	if err != nil {
		c.Err = fmt.Errorf("cluster Secret %s: %w", c.Secret, err)
	}
	// What was read from JSON can be written again.
	identity, _ := json.Marshal([]any{
		c.Server, c.access, c.Namespaces, c.Reaches("") == nil, c.Annotations["argocd.argoproj.io/refresh"],
	}, json.Deterministic(true), lenient)
	c.Digest = fmt.Sprintf("%x", sha256.Sum256(identity))
	return c
}

// IsLocal reports whether this is the cluster that Plumb runs in.
func (c *Cluster) IsLocal() bool { return c.Server == argo.InClusterServer }

// String returns the name that messages use.
func (c *Cluster) String() string { return cmp.Or(c.Name, c.Server) }

// Reaches returns an error if the Secret keeps Plumb out of a namespace. The empty one stands for cluster scope.
func (c *Cluster) Reaches(namespace string) error {
	switch {
	case len(c.Namespaces) == 0, namespace == "" && c.ClusterResources, slices.Contains(c.Namespaces, namespace):
		return nil
	case namespace == "":
		return fmt.Errorf("the Secret of cluster %s lists namespaces and does not set clusterResources", c)
	default:
		return fmt.Errorf("the Secret of cluster %s does not list the namespace %s", c, namespace)
	}
}
