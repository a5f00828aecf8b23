package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

var deployments = kube.BuiltIn("apps/v1", "Deployment", "deployments", true)

// A Plan is what an installation needs in one cluster.
type Plan struct {
	// Write holds Plumb's own objects, and the namespaces and CRDs that the cluster lacks.
	Write []manifest.Object
	// Remove holds what earlier values needed, and these do not.
	Remove []manifest.Object
	// OutOfReach holds the roles and bindings of earlier values that these do not need, and the installer may not read.
	OutOfReach []manifest.Key
	// Image is the one that will run.
	Image string
	// Shadow says that Plumb will only look on.
	Shadow bool

	client    *kube.Client
	namespace string
	versions  map[manifest.Key]string // the resourceVersions of those of Write that exist
	granted   []string                // the namespaces in which earlier values let Plumb deploy; "" is the cluster
}

// NewPlan reads a cluster, and writes nothing. With no client, it plans for an empty one. The values of an earlier
// installation stay unless others replace them, so that an upgrade never widens Plumb's rights.
func NewPlan(ctx context.Context, client *kube.Client, o Options) (*Plan, error) {
	if len(validation.IsDNS1123Label(o.Namespace)) > 0 {
		return nil, fmt.Errorf("%q is no name for a namespace: use up to 63 of a-z, 0-9 and dashes", o.Namespace)
	}
	p := &Plan{client: client, namespace: o.Namespace, versions: map[manifest.Key]string{}}
	values, err := p.readEarlier(ctx)
	if err != nil {
		return nil, err
	}
	layers := []render.ExtraValues{{Name: "the annotation " + valuesAnnotation, YAML: string(values), Generated: true}}
	for _, layer := range o.Values {
		patch, err := layer.Values.JSON()
		if err == nil {
			values, err = jsonpatch.MergeMergePatches(values, patch)
		}
		if err != nil {
			return nil, fmt.Errorf("merging the values: %w", err)
		}
		layers = append(layers, render.ExtraValues{Name: layer.Name, YAML: string(patch), Generated: true})
	}
	// The same values must give the same annotation.
	if err := (*jsontext.Value)(&values).Format(jsontext.ReorderRawObjects(true)); err != nil {
		return nil, err
	}
	if p.Write, err = renderChart(ctx, client, o, layers); err != nil {
		return nil, err
	}
	deployment := p.Write[slices.IndexFunc(p.Write, func(o manifest.Object) bool { return o.Kind() == deployments.Kind })]
	deployment.Set(string(values), "metadata", "annotations", valuesAnnotation)
	container := deployment.Maps("spec", "template", "spec", "containers")[0]
	p.Image, p.Shadow = container.String("image"), slices.Contains(container.List("args"), "--shadow")
	if client == nil {
		return p, nil
	}
	if err := p.readExisting(ctx); err != nil {
		return nil, err
	}
	if err := p.findLeftovers(ctx); err != nil {
		return nil, err
	}
	return p, p.findEarlierGrants(ctx)
}

// readEarlier returns the values of an earlier installation, and notes where they gave rights.
func (p *Plan) readEarlier(ctx context.Context) ([]byte, error) {
	if p.client == nil {
		return []byte("{}"), nil
	}
	deployment, err := p.client.Get(ctx, deployments, p.namespace, name)
	switch {
	case apierrors.IsNotFound(err):
		return []byte("{}"), nil
	case err != nil:
		return nil, fmt.Errorf("looking for an earlier installation: %w", err)
	case deployment.Annotation(valuesAnnotation) == "":
		return nil, fmt.Errorf("%s was not made by plumb install; change it with the tool that made it, such as %s",
			deployment.Key(), cmp.Or(deployment.Label("app.kubernetes.io/managed-by"), "Kustomize"))
	}
	values := []byte(deployment.Annotation(valuesAnnotation))
	var earlier struct {
		ConfineTo []string `json:"confineTo"`
	}
	if err := json.Unmarshal(values, &earlier); err != nil {
		return nil, fmt.Errorf("reading the annotation %s of %s: %w", valuesAnnotation, deployment.Key(), err)
	}
	if p.granted = earlier.ConfineTo; len(p.granted) == 0 {
		p.granted = []string{""}
	}
	return values, nil
}

// owns reports whether an object is this installation's. The others that it needs are only ever created.
func (p *Plan) owns(o manifest.Object) bool { return o.Label(installationLabel) == p.namespace }

// readExisting drops from Write what is there and not Plumb's own, and refuses to write over another's object.
func (p *Plan) readExisting(ctx context.Context) error {
	var (
		needed []manifest.Object
		faults []error
	)
	for _, o := range p.Write {
		resource, err := p.client.Resource(ctx, o.GVK())
		if err != nil {
			return err
		}
		switch live, err := p.client.Get(ctx, resource, o.Namespace(), o.Name()); {
		case apierrors.IsNotFound(err):
			needed = append(needed, o)
		case apierrors.IsForbidden(err) && o.Kind() == kube.Namespaces.Kind:
			// Who may not read a namespace was given one.
		case err != nil:
			return fmt.Errorf("reading %s: %w", o.Key(), err)
		case p.owns(o) && p.owns(live):
			needed, p.versions[o.Key()] = append(needed, o), live.String("metadata", "resourceVersion")
		case p.owns(o):
			faults = append(faults, fmt.Errorf("%s is there already, and is not this installation's; remove it, "+
				"or choose another namespace", o.Key()))
		}
	}
	p.Write = needed
	return errors.Join(faults...)
}
