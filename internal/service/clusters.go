package service

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
)

const clusterSecret = "cluster"

func clusterName(to *destination.Cluster) string { return scoped(to.Project, to.Server) }

// serverVersion asks a cluster for its version, by a request that only a known user may send.
func (s *Service) serverVersion(ctx context.Context, to *destination.Cluster) (string, error) {
	client, err := s.loader.Clusters.Client(to)
	if err != nil {
		return "", err
	}
	served, err := client.API(ctx)
	if err != nil {
		return "", err
	}
	return served.Version, nil
}

// describe returns clusters as callers get them. It asks those that this replica does not watch: with always all of
// them, and otherwise those that have Applications.
func (s *Service) describe(ctx context.Context, clusters []*destination.Cluster, always bool) []api.Cluster {
	registry, apps := s.loader.Settings().Clusters, map[string]int{}
	for _, app := range s.store.Apps.All() {
		if to, err := registry.Find(app.Spec.Destination, app.Spec.ProjectName()); err == nil {
			apps[to.Secret]++
		}
	}
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(checkWidth)
	watched, described := s.loader.Clusters.InUse(), make([]api.Cluster, len(clusters))
	for i, to := range clusters {
		c := &described[i]
		*c = s.clusterOf(to)
		c.Config, c.Info.ApplicationsCount = publicConfig(c.Config), apps[to.Secret]
		group.Go(func() error {
			err := to.Err
			switch live := watched[to.Server]; {
			case err != nil:
			case live != nil && apps[to.Secret] > 0:
				stats := live.Stats()
				served, unserved := live.Client.API(ctx)
				if err = cmp.Or(stats.Err, unserved); unserved == nil {
					c.ServerVersion = served.Version
				}
				c.Info.CacheInfo = api.CacheInfo{ResourcesCount: stats.Objects, APIsCount: stats.Kinds}
			case always || apps[to.Secret] > 0:
				c.ServerVersion, err = s.serverVersion(ctx, to)
			default:
				c.ConnectionState = api.ConnectionState{
					Status: api.ConnectionUnknown, Message: "Cluster has no applications and is not being monitored.",
				}
			}
			if c.ConnectionState.Status == "" {
				c.ConnectionState = connectionState(time.Now(), err)
			}
			c.Info.ConnectionState, c.Info.ServerVersion = c.ConnectionState, c.ServerVersion
			return nil
		})
	}
	_ = group.Wait() // each has its own state
	return described
}

// clusters returns those that a query selects and on which the caller may take the action.
func (c *Caller) clusters(q api.ClusterQuery, action string) []*destination.Cluster {
	switch {
	case q.ID == "":
	case q.IDType == "name_escaped":
		q.Name, _ = url.QueryUnescape(q.ID)
		q.Name = cmp.Or(q.Name, q.ID)
	case q.IDType == "name":
		q.Name = q.ID
	default:
		q.Server = q.ID
	}
	return slices.DeleteFunc(slices.Clone(c.loader.Settings().Clusters.All()), func(to *destination.Cluster) bool {
		return q.Server != "" && strings.TrimRight(q.Server, "/") != to.Server || !equalIfSet(q.Name, to.Name) ||
			!c.Can(access.Clusters, action, clusterName(to))
	})
}

// cluster returns the one cluster that a query names. A refusal does not tell whether it exists.
func (c *Caller) cluster(q api.ClusterQuery, action string) (*destination.Cluster, error) {
	switch found := c.clusters(q, action); {
	case q.ID+q.Server+q.Name == "" || len(found) == 0:
		return nil, errDenied
	case len(found) > 1:
		return nil, invalid("%d clusters match: give both the server and the name", len(found))
	default:
		return found[0], nil
	}
}

// ListClusters returns the clusters that the caller may see, each with the state of its connection.
func (c *Caller) ListClusters(ctx context.Context, q api.ClusterQuery) (*api.List[api.Cluster], error) {
	return &api.List[api.Cluster]{Items: c.describe(ctx, c.clusters(q, access.Get), false)}, nil
}

// GetCluster returns one cluster.
func (c *Caller) GetCluster(ctx context.Context, q api.ClusterQuery) (*api.Cluster, error) {
	to, err := c.cluster(q, access.Get)
	if err != nil {
		return nil, err
	}
	return &c.describe(ctx, []*destination.Cluster{to}, true)[0], nil
}

// CreateCluster registers a cluster, if it accepts the credentials.
func (c *Caller) CreateCluster(ctx context.Context, q api.SaveCluster) (*api.Cluster, error) {
	given := q.Cluster
	given.Server = strings.TrimRight(strings.TrimSpace(given.Server), "/")
	if err := c.Check(access.Clusters, access.Create, scoped(given.Project, given.Server)); err != nil {
		return nil, err
	}
	all := c.loader.Settings().Clusters.All()
	// Each project may have a Secret of its own for one server.
	at := slices.IndexFunc(all, func(to *destination.Cluster) bool {
		return to.Server == given.Server && to.Project == given.Project
	})
	if at < 0 {
		at = slices.IndexFunc(all, func(to *destination.Cluster) bool { return to.Server == given.Server })
	}
	if at < 0 {
		return c.saveCluster(ctx, nil, given, access.Create)
	}
	held, mayUpdate := c.clusterOf(all[at]), c.Can(access.Clusters, access.Update, clusterName(all[at]))
	switch {
	case all[at].Secret != "" && withCluster(argo.Config{}, held).Equal(withCluster(argo.Config{}, given)):
		return &c.describe(ctx, all[at:at+1], true)[0], nil
	case all[at].Secret != "" && !q.Upsert:
		return nil, differs("cluster")
	case !mayUpdate:
		return nil, errDenied
	default:
		given.Labels, given.Annotations = merged(held.Labels, given.Labels), merged(held.Annotations, given.Annotations)
		return c.saveCluster(ctx, all[at], given, access.Create)
	}
}

// UpdateCluster changes a cluster. If it brings the config as GetCluster gave it, the stored credentials stay.
func (c *Caller) UpdateCluster(ctx context.Context, q api.SaveCluster) (*api.Cluster, error) {
	to, err := c.cluster(q.ClusterQuery, access.Update)
	if err != nil {
		return nil, err
	}
	given, next := q.Cluster, c.clusterOf(to)
	if given.Server != "" && strings.TrimRight(given.Server, "/") != to.Server {
		return nil, invalid("a cluster's server cannot change; create another")
	}
	if argo.Equal(given.Config, publicConfig(next.Config)) || argo.Equal(given.Config, api.ClusterConfig{}) {
		given.Config = next.Config
	}
	takes := map[string]func(){
		"name":             func() { next.Name = given.Name },
		"namespaces":       func() { next.Namespaces = given.Namespaces },
		"config":           func() { next.Config = given.Config },
		"shard":            func() { next.Shard = given.Shard },
		"clusterResources": func() { next.ClusterResources = given.ClusterResources },
		"labels":           func() { next.Labels = given.Labels },
		"annotations":      func() { next.Annotations = given.Annotations },
		"project":          func() { next.Project = given.Project },
	}
	if len(q.UpdatedFields) == 0 {
		// ApplicationSets choose clusters by their labels, so only a request that speaks of those may clear them.
		q.UpdatedFields = slices.DeleteFunc(slices.Collect(maps.Keys(takes)), func(field string) bool {
			return field == "labels" && given.Labels == nil || field == "annotations" && given.Annotations == nil
		})
	}
	for _, field := range q.UpdatedFields {
		if takes[field] == nil {
			return nil, invalid("%q is not a field of a cluster that can be updated", field)
		}
		takes[field]()
	}
	if err := c.Check(access.Clusters, access.Update, scoped(next.Project, next.Server)); err != nil {
		return nil, err
	}
	return c.saveCluster(ctx, to, next, access.Update)
}

// InvalidateCluster makes every replica connect to a cluster anew.
func (c *Caller) InvalidateCluster(ctx context.Context, q api.ClusterQuery) (*api.Cluster, error) {
	to, err := c.cluster(q, access.Update)
	if err != nil {
		return nil, err
	}
	next := c.clusterOf(to)
	next.Annotations = merged(next.Annotations,
		map[string]string{argo.RefreshAnnotation: argo.Now().Format(time.RFC3339)})
	return c.saveCluster(ctx, to, next, access.Update)
}

// saveCluster writes a cluster's Secret. old is nil for a new cluster.
func (c *Caller) saveCluster(
	ctx context.Context, old *destination.Cluster, next api.Cluster, action string,
) (*api.Cluster, error) {
	address, err := url.ParseRequestURI(next.Server)
	if err != nil || address.Hostname() == "" || address.User != nil {
		return nil, invalid("the server must be a URL with no credentials in it, such as https://k8s.example.com")
	}
	host := strings.Trim(strings.ReplaceAll(strings.ToLower(address.Hostname()), ":", "-"), "-")
	was := newSecret(clusterSecret, "cluster-"+host, next.Server)
	if old != nil && old.Secret != "" {
		if was = c.loader.Settings().Secrets[old.Secret]; was.Name == "" {
			return nil, errDenied // it has just been deleted
		}
	}
	secret := withCluster(was, next)
	reconnects := old == nil || !argo.Equal(readConfig(was.Data["config"]).ClusterConfig, next.Config)
	// A login by program or by cloud role acts with Plumb's own identity, which no project owns. So does the local
	// cluster without a login.
	asPlumb := next.Server == argo.InClusterServer &&
		next.Config.Username+strings.TrimSpace(next.Config.BearerToken) == ""
	if reconnects && (asPlumb || next.Config.Exec != nil || next.Config.AWS != nil) {
		if err := c.Check(access.Clusters, action, next.Server); err != nil {
			return nil, err
		}
	}
	if reconnects && next.Server != argo.InClusterServer {
		trial := destination.Parse(&argo.Installation{Secrets: map[string]argo.Config{secret.Name: secret}}, nil)
		trying, cancel := context.WithTimeout(ctx, connectLimit)
		defer cancel()
		if _, err := c.serverVersion(trying, trial.All()[0]); err != nil {
			return nil, coded(api.InvalidArgument, "cannot connect to the cluster: ", err)
		}
	}
	if next.Server == argo.InClusterServer && c.Installation().Setting("cluster.inClusterEnabled") == "false" {
		return nil, refused("the local cluster cannot be registered: cluster.inClusterEnabled is false")
	}
	err = c.writeSecret(ctx, secret, was)
	if c.audit(err, action+"d", clusterSecret, scoped(next.Project, next.Server)) != nil {
		return nil, err
	}
	for _, to := range c.loader.Settings().Clusters.All() {
		if to.Secret == secret.Name {
			return &c.describe(ctx, []*destination.Cluster{to}, true)[0], nil
		}
	}
	next.Config = publicConfig(next.Config)
	return &next, nil
}

// DeleteCluster removes a cluster's Secret. The objects in the cluster stay.
func (c *Caller) DeleteCluster(ctx context.Context, q api.ClusterQuery) (api.Empty, error) {
	to, err := c.cluster(q, access.Delete)
	if err != nil {
		return api.Empty{}, err
	} else if to.Secret == "" {
		return api.Empty{}, refused("the local cluster has no Secret; set cluster.inClusterEnabled to false in argocd-cm")
	}
	return api.Empty{}, c.audit(c.deleteSecret(ctx, to.Secret), "deleted", clusterSecret, clusterName(to))
}
