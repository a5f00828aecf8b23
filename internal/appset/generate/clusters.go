package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

func (r *run) selectClusters(g *argo.ClusterGenerator) ([]params, error) {
	r.result.ReadClusters = true
	var all []params
	named := map[string]bool{}
	for _, c := range r.clusters() {
		matches, err := g.Selector.Matches(c.Labels)
		if err != nil {
			return nil, fmt.Errorf("selector: %w", err)
		}
		if matches && !named[c.Name] && (c.Secret != "" || g.Selector.Empty()) {
			named[c.Name] = true
			all = append(all, r.clusterParams(c))
		}
	}
	all, err := r.withValues(all, g.Values)
	if g.FlatList {
		all = []params{{"clusters": all}}
	}
	return all, err
}

func (r *run) clusterParams(c *destination.Cluster) params {
	p := params{
		"name": c.Name, "nameNormalized": normalize(c.Name), "project": c.Project,
		"server": cmp.Or(r.Installation.Secrets[c.Secret].Data["server"], c.Server), // as it is written
	}
	if c.Secret != "" {
		// These stay maps of strings, so that index gives an empty string for a key that is missing.
		metadata := params{"labels": c.Labels}
		if len(c.Annotations) > 0 {
			metadata["annotations"] = c.Annotations
		}
		p["metadata"] = metadata
	}
	return r.shape(p)
}

func (r *run) decisions(ctx context.Context, g *argo.DecisionGenerator) ([]params, error) {
	r.result.ReadClusters = true
	config := r.configMap(g.ConfigMapRef).Data
	objects, err := r.deciders(ctx, g, config)
	if err != nil {
		return nil, err
	}
	var all []params
	for _, o := range objects {
		for _, decision := range o.Maps("status", cmp.Or(config["statusListKey"], "clusters")) {
			name := fmt.Sprint(decision[config["matchKey"]])
			i := slices.IndexFunc(r.clusters(), func(c *destination.Cluster) bool { return c.Name == name })
			if i < 0 {
				continue
			}
			p := params{"name": name, "server": r.clusters()[i].Server}
			for key, value := range decision {
				p[key] = fmt.Sprint(value)
			}
			r.setValues(p, g.Values)
			all = append(all, p)
		}
	}
	return all, nil
}

// deciders returns the objects whose status holds decisions.
func (r *run) deciders(
	ctx context.Context, g *argo.DecisionGenerator, config map[string]string,
) ([]manifest.Object, error) {
	version, err := schema.ParseGroupVersion(config["apiVersion"])
	switch {
	case err != nil || version.Group == "" || config["kind"] == "" || config["matchKey"] == "":
		return nil, fmt.Errorf("the ConfigMap %s must exist and have apiVersion, kind and matchKey", g.ConfigMapRef)
	case (g.Name == "") == g.LabelSelector.Empty():
		return nil, errors.New("must have either a name or a labelSelector")
	case r.Client == nil:
		return nil, errors.New("needs a cluster to read the decisions from")
	}
	if _, err := g.LabelSelector.Matches(nil); err != nil {
		return nil, fmt.Errorf("labelSelector: %w", err)
	}
	// What the ConfigMap calls the kind is the resource's plural.
	resource := kube.Resource{GroupVersionKind: version.WithKind(config["kind"]), Plural: config["kind"],
		Namespaced: true}
	objects, err := r.Client.List(ctx, kube.Selection{Resource: resource, Namespace: r.Installation.Namespace})
	objects = slices.DeleteFunc(objects, func(o manifest.Object) bool {
		matches, _ := g.LabelSelector.Matches(flatten(o.Map("metadata", "labels")))
		return !matches || g.Name != "" && o.Name() != g.Name
	})
	if err == nil && len(objects) == 0 {
		err = fmt.Errorf("none of the %s matches", config["kind"])
	}
	return objects, err
}
