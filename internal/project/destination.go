package project

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/internal/glob"
	"github.com/plumbcd/plumb/manifest"
)

// AdmitsApp checks that an Application outside the control namespace may belong to the project.
func (r *Rules) AdmitsApp(app *argo.Application) error {
	switch namespace := app.Meta.Namespace; {
	case namespace == "" || namespace == r.in.Namespace:
		return nil
	case !glob.AnyName(argo.SplitList(r.in.Param("application.namespaces")), namespace):
		return r.refuse("Applications in the namespace %s: application.namespaces does not list it", namespace)
	case !glob.AnyName(r.Spec.SourceNamespaces, namespace):
		return r.refuse("Applications in the namespace %s: sourceNamespaces does not list it", namespace)
	}
	return nil
}

// PermitsDestination checks a cluster and a namespace in it. An Application may leave its namespace empty.
func (r *Rules) PermitsDestination(cluster *destination.Cluster, namespace string) error {
	scoped := cluster.Project == r.Name
	if r.Spec.PermitOnlyProjectScopedClusters && !scoped {
		return r.refuse("the cluster %s, which is not scoped to it", cluster)
	}
	permitted := scoped && (len(cluster.Namespaces) == 0 || slices.Contains(cluster.Namespaces, namespace))
	for _, d := range r.Spec.Destinations {
		if strings.HasPrefix(d.Server, "!") {
			d.Server = strings.TrimRight(d.Server, "/") // as the cluster's server is
		}
		byServer, serverDenies := match(d.Server, cluster.Server)
		byName, nameDenies := match(d.Name, cluster.Name)
		inNamespace, namespaceDenies := match(d.Namespace, namespace)
		inCluster := byServer || byName && cluster.Name != ""
		if inCluster && inNamespace {
			permitted = true
		} else if nameDenies || serverDenies && inNamespace || namespaceDenies && inCluster {
			permitted = false
			break
		}
	}
	if !permitted {
		return r.refuse("the namespace %q in the cluster %s", namespace, cluster)
	}
	return nil
}

// match judges text by a pattern that may start with "!". Such a pattern denies what it hits and admits all else.
// If it is malformed, it denies everything.
func match(pattern, text string, separators ...rune) (admits, denies bool) {
	pattern, negated := strings.CutPrefix(pattern, "!")
	if !negated {
		return pattern == "*" || glob.Match(pattern, text, separators...), false
	}
	hit, err := glob.Check(pattern, text, separators...)
	denies = hit || err != nil
	return !denies, denies
}

// PermitsObject checks an object's kind and its place, which the cluster's Secret may also limit. A key without a
// namespace is that of a cluster-scoped object.
func (r *Rules) PermitsObject(cluster *destination.Cluster, key manifest.Key) error {
	scope, whitelist, blacklist := "cluster", r.Spec.ClusterResourceWhitelist, r.Spec.ClusterResourceBlacklist
	if key.Namespace != "" {
		scope, whitelist, blacklist = "namespace", r.Spec.NamespaceResourceWhitelist, r.Spec.NamespaceResourceBlacklist
	}
	if listed, malformed := lists(blacklist, key); listed {
		return r.refuse("%s: it is on the %sResourceBlacklist", key, scope)
	} else if malformed {
		return r.refuse("%s: a pattern of the %sResourceBlacklist is malformed", key, scope)
	}
	if listed, _ := lists(whitelist, key); !listed && (key.Namespace == "" || whitelist != nil) {
		return r.refuse("%s: it is not on the %sResourceWhitelist", key, scope)
	}
	if key.Namespace != "" {
		if err := r.PermitsDestination(cluster, key.Namespace); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	if err := cluster.Reaches(key.Namespace); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// lists matches resource lists, whose patterns are those of file names and not of package glob.
func lists(patterns []argo.ResourcePattern, key manifest.Key) (listed, malformed bool) {
	fits := func(pattern, text string) bool {
		ok, err := path.Match(pattern, text)
		malformed = malformed || err != nil
		return ok
	}
	listed = slices.ContainsFunc(patterns, func(p argo.ResourcePattern) bool {
		return fits(p.Kind, key.Kind) && fits(p.Group, key.Group) && (p.Name == "" || fits(p.Name, key.Name))
	})
	return listed, malformed
}

// ServiceAccount returns the user to impersonate for an Application whose destination is the given namespace of
// cluster. It is empty where Plumb is to use its own identity.
func (r *Rules) ServiceAccount(cluster *destination.Cluster, namespace string, app *argo.Application) (string, error) {
	if r.in.Setting("application.sync.impersonation.enabled") != "true" {
		return "", nil
	}
	for _, d := range r.Spec.DestinationServiceAccounts {
		onServer, serverErr := glob.Check(d.Server, cluster.Server)
		inNamespace, namespaceErr := glob.Check(d.Namespace, namespace)
		if err := cmp.Or(serverErr, namespaceErr); err != nil {
			return "", fmt.Errorf("project %s: destinationServiceAccounts: %w", r.Name, err)
		}
		if !onServer || !inNamespace {
			continue
		}
		home, name, qualified := strings.Cut(d.DefaultServiceAccount, ":")
		if !qualified {
			home, name = cmp.Or(namespace, app.Meta.Namespace), home
		}
		if home == "" || name == "" || strings.ContainsAny(home+name, `!*[]{}\/: `) {
			return "", fmt.Errorf("project %s: %q is not a service account", r.Name, home+":"+name)
		}
		return "system:serviceaccount:" + home + ":" + name, nil
	}
	if r.in.Setting("application.sync.impersonation.enforced") == "false" {
		return "", nil
	}
	return "", fmt.Errorf("project %s has no service account for the namespace %q in the cluster %s",
		r.Name, namespace, cluster)
}
