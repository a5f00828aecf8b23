package install

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const (
	rbacGroup   = "rbac.authorization.k8s.io"
	rbacVersion = rbacGroup + "/v1"
)

var (
	grants = []kube.Resource{
		kube.BuiltIn(rbacVersion, "ClusterRoleBinding", "clusterrolebindings", false),
		kube.BuiltIn(rbacVersion, "RoleBinding", "rolebindings", true),
		kube.BuiltIn(rbacVersion, "ClusterRole", "clusterroles", false),
		kube.BuiltIn(rbacVersion, "Role", "roles", true),
	}
	// optional holds the kinds of which other values can leave an object behind.
	optional = slices.Concat(grants, []kube.Resource{
		kube.BuiltIn("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true),
		kube.BuiltIn("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors", true),
		kube.BuiltIn("monitoring.coreos.com/v1", "PrometheusRule", "prometheusrules", true),
		kube.Secrets, kube.ConfigMaps,
	})
)

// findLeftovers looks by label for what is no longer needed: in the whole cluster, or else in Plumb's namespace.
func (p *Plan) findLeftovers(ctx context.Context) error {
	for _, resource := range optional {
		selection := kube.Selection{Resource: resource, Labels: installationLabel + "=" + p.namespace}
		found, err := p.client.List(ctx, selection)
		if apierrors.IsForbidden(err) && resource.Namespaced {
			selection.Namespace = p.namespace
			found, err = p.client.List(ctx, selection)
		}
		if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return fmt.Errorf("listing %s: %w", resource.Plural, err)
		}
		for _, o := range found {
			o["apiVersion"], o["kind"] = resource.APIVersion(), resource.Kind
			if !p.planned(o.Key()) && p.couldRender(o.Key()) {
				p.Remove = append(p.Remove, o)
			}
		}
	}
	return nil
}

// findEarlierGrants looks by name for the rights of the earlier values, since a list may have been forbidden.
func (p *Plan) findEarlierGrants(ctx context.Context) error {
	for _, namespace := range p.granted {
		for _, resource := range grants {
			key := manifest.Key{Group: rbacGroup, Kind: resource.Kind, Namespace: namespace, Name: p.grantName()}
			if resource.Namespaced == (namespace == "") || p.planned(key) {
				continue
			}
			switch o, err := p.client.Get(ctx, resource, namespace, key.Name); {
			case apierrors.IsNotFound(err):
			case apierrors.IsForbidden(err):
				p.OutOfReach = append(p.OutOfReach, key)
			case err != nil:
				return fmt.Errorf("reading %s: %w", key, err)
			case p.owns(o):
				p.Remove = append(p.Remove, o)
			}
		}
	}
	return nil
}

// planned reports whether an object that exists is to be written or removed.
func (p *Plan) planned(key manifest.Key) bool {
	_, wanted := p.versions[key]
	return wanted || slices.ContainsFunc(p.Remove, func(o manifest.Object) bool { return o.Key() == key })
}

// grantName is that of the roles and bindings with which Plumb deploys.
func (p *Plan) grantName() string { return name + "-" + p.namespace }

// couldRender reports whether some values give an object. A copy of one has the label too, but another name or place.
func (p *Plan) couldRender(key manifest.Key) bool {
	return key.Group == rbacGroup && key.Name == p.grantName() ||
		key.Namespace == p.namespace && slices.Contains([]string{name, name + "-local-cluster", name + "-dashboard"}, key.Name)
}
