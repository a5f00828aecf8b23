package argocd

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/remote"
)

// clusterFields are those that cluster set has too.
var clusterFields = []field[api.Cluster]{
	{"name", "its name", func(x *api.Cluster) any { return &x.Name }},
	{"namespace", "a namespace to which it is limited, or * for all",
		func(x *api.Cluster) any { return &x.Namespaces }},
	{"label", "a label, as NAME=VALUE", func(x *api.Cluster) any { return entries(&x.Labels) }},
	{"annotation", "an annotation, as NAME=VALUE", func(x *api.Cluster) any { return entries(&x.Annotations) }},
}

func clusterCommand() command {
	format := func(first, second string) []flag { return []flag{output(first, second, "json", "server")} }
	return command{use: "cluster", short: "Manage destination clusters", sub: []command{
		{use: "list", short: "List clusters", flags: format("wide", "yaml"),
			run: func(c *call) error { return clusterListing.fetch(c, "clusters", nil) }},
		{use: "get SERVER/NAME", short: "Show a cluster", example: "in-cluster", flags: format("yaml", "wide"),
			run: func(c *call) error {
				cluster, err := c.cluster(c.args[0])
				return printOne(c, clusterListing, cluster, err)
			}},
		{use: "add KUBECONTEXT", short: "Add the cluster of a kubeconfig's context, with an account of its own there",
			example: "production\nstaging-admin --name staging --namespace web --namespace jobs", run: addCluster,
			flags: addClusterFlags},
		{use: "set SERVER/NAME", short: "Change a cluster", example: "production --label region=eu", run: setCluster,
			flags: flagsOf(clusterFields)},
		{use: "rm SERVER/NAME...", short: "Remove clusters; nothing in them is deleted", example: "staging",
			flags: []flag{yes},
			run: func(c *call) error {
				return c.eachArg(func(id string) error {
					return c.deleting("'"+id+"'", c.interactive(), func() error {
						path, query := clusterPath(id)
						return c.done(c.send(http.MethodDelete, path, query, nil, nil), "Cluster '%s' removed", id)
					})
				})
			}},
		{use: "rotate-auth SERVER/NAME", short: "Not supported", example: "production", run: func(*call) error {
			return errors.New("rotate-auth is not supported: delete the account's token Secret in that cluster, " +
				"and run plumb cluster add --upsert")
		}},
	}}
}

func clusterPath(id string) (string, api.ClusterQuery) {
	return remote.Path("clusters", id), api.ClusterQuery{IDType: either(strings.Contains(id, "://"), "url", "name")}
}

func (c *call) cluster(id string) (*api.Cluster, error) {
	path, query := clusterPath(id)
	return get[api.Cluster](c, path, query)
}

var clusterListing = listing[api.Cluster]{
	"SERVER,NAME,VERSION,STATUS,MESSAGE,PROJECT",
	func(x api.Cluster) row {
		server := x.Server + either(len(x.Namespaces) > 0, fmt.Sprintf(" (%d namespaces)", len(x.Namespaces)), "")
		return row{server, x.Name, x.Info.ServerVersion, x.Info.ConnectionState.Status, x.Info.ConnectionState.Message,
			x.Project}
	},
	func(x api.Cluster) string { return x.Server },
}

func (c *call) applyToCluster(cluster *api.Cluster) error {
	err := apply(c, clusterFields, cluster)
	zero(&cluster.Namespaces)(slices.Contains(cluster.Namespaces, "*"))
	return err
}

func setCluster(c *call) error {
	path, query := clusterPath(c.args[0])
	var updated []string
	for _, f := range clusterFields {
		if c.given(f.name) {
			updated = append(updated, f.name+either(f.name == "name", "", "s"))
		}
	}
	if len(updated) == 0 {
		return misuse("give a flag that says what to set")
	}
	var cluster api.Cluster
	if err := c.applyToCluster(&cluster); err != nil {
		return err
	}
	parameters := api.SaveCluster{ClusterQuery: query, UpdatedFields: updated}
	return c.done(c.send(http.MethodPut, path, parameters, cluster, nil), "Cluster '%s' updated.", c.args[0])
}
