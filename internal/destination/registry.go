// Package destination knows the clusters that Applications may deploy to, and how to reach each. It reads them from
// cluster Secrets, and opens no connection itself.
package destination

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/argo"
)

// ErrNotRegistered means that no cluster has the server or the name that a destination asks for.
var ErrNotRegistered = errors.New("not registered")

// A Registry is the clusters of one Installation. It never changes.
type Registry struct {
	all              []*Cluster
	byServer, byName map[string][]*Cluster
	localDisabled    bool
}

// Parse reads the cluster Secrets. Local reaches the cluster that Plumb runs in, and is nil where there is none.
// A broken Secret affects only its own cluster.
func Parse(in *argo.Installation, local *rest.Config) *Registry {
	r := &Registry{
		byServer: map[string][]*Cluster{}, byName: map[string][]*Cluster{},
		localDisabled: in.Setting("cluster.inClusterEnabled") == "false",
	}
	for _, secret := range in.Secrets {
		if secret.Labels[argo.SecretTypeLabel] != "cluster" {
			continue
		}
		if c := fromSecret(secret, local); !c.IsLocal() || !r.localDisabled {
			r.all = append(r.all, c)
		}
	}
	slices.SortFunc(r.all, func(a, b *Cluster) int { return cmp.Compare(a.Secret, b.Secret) })
	if !r.localDisabled && !slices.ContainsFunc(r.all, (*Cluster).IsLocal) {
		implied := argo.Config{Data: map[string]string{"name": argo.InClusterName, "server": argo.InClusterServer}}
		r.all = append(r.all, fromSecret(implied, local))
	}
	for _, c := range r.all {
		r.byServer[c.Server] = append(r.byServer[c.Server], c)
		r.byName[c.Name] = append(r.byName[c.Name], c)
	}
	if len(r.byName[argo.InClusterName]) == 0 {
		r.byName[argo.InClusterName] = r.byServer[argo.InClusterServer]
	}
	return r
}

// All returns every cluster in the order of their Secrets' names, broken ones included. The slice is shared.
func (r *Registry) All() []*Cluster { return r.all }

// Find returns the cluster of a destination. Where several Secrets fit, those of the given project come first, and
// then those of no project. Whether the project may use the cluster is for its rules to say.
func (r *Registry) Find(d argo.Destination, project string) (*Cluster, error) {
	server := normalizeServer(d.Server)
	var found []*Cluster
	switch {
	case server != "" && d.Name != "":
		return nil, fmt.Errorf("the destination has both the server %s and the name %s: keep one", server, d.Name)
	case server != "":
		found = r.byServer[server]
	case d.Name != "":
		found = r.byName[d.Name]
	default:
		return nil, errors.New("the destination has neither a server nor a name")
	}
	if len(found) == 0 {
		if r.localDisabled && (server == argo.InClusterServer || d.Name == argo.InClusterName) {
			return nil, fmt.Errorf("the local cluster is %w: cluster.inClusterEnabled is false", ErrNotRegistered)
		}
		return nil, fmt.Errorf("the cluster %s is %w", cmp.Or(server, d.Name), ErrNotRegistered)
	}
	found = closest(found, project)
	for _, other := range found[1:] {
		if other.Server != found[0].Server {
			return nil, fmt.Errorf("the Secrets %s and %s both name a cluster %s: rename one, or give the server",
				cmp.Or(found[0].Secret, argo.InClusterName), cmp.Or(other.Secret, argo.InClusterName), d.Name)
		}
	}
	if found[0].Err != nil {
		return nil, found[0].Err
	}
	return found[0], nil
}

func closest(clusters []*Cluster, project string) []*Cluster {
	if len(clusters) == 1 {
		return clusters
	}
	for _, scope := range []string{project, ""} {
		in := slices.DeleteFunc(slices.Clone(clusters), func(c *Cluster) bool { return c.Project != scope })
		if len(in) > 0 {
			return in
		}
	}
	return clusters
}

func normalizeServer(server string) string { return strings.TrimRight(strings.TrimSpace(server), "/") }
