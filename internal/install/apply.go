package install

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// Apply carries out a plan that was made for a cluster. It reports each object as created, updated, unchanged or
// removed. If it fails, a new plan goes on from there.
func (p *Plan) Apply(ctx context.Context, report func(object manifest.Key, outcome string)) error {
	for _, o := range p.Write {
		outcome, err := p.write(ctx, o)
		if err != nil {
			return fmt.Errorf("writing %s: %w", o.Key(), err)
		}
		report(o.Key(), outcome)
	}
	for _, o := range p.Remove {
		resource, err := p.client.Resource(ctx, o.GVK())
		if err == nil {
			err = p.client.Delete(ctx, resource, o.Namespace(), o.Name(), kube.DeleteOptions{UID: o.String("metadata", "uid")})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("removing %s: %w", o.Key(), err)
		}
		report(o.Key(), "removed")
	}
	if p.Shadow {
		return nil
	}
	// A new CRD takes a moment to be served.
	return retry.OnError(wait.Backoff{Duration: 100 * time.Millisecond, Steps: 600}, apierrors.IsNotFound, func() error {
		made, err := Seed(ctx, p.client, p.namespace)
		for _, key := range made {
			report(key, "created")
		}
		return err
	})
}

func (p *Plan) write(ctx context.Context, o manifest.Object) (outcome string, _ error) {
	resource, err := p.client.Resource(ctx, o.GVK())
	if err != nil {
		return "", err
	}
	write := p.client.Create
	if p.owns(o) {
		write = p.client.Apply
	}
	stored, err := write(ctx, resource, o, kube.WriteOptions{Manager: manager, Validation: "Strict"})
	switch before, existed := p.versions[o.Key()]; {
	case apierrors.IsAlreadyExists(err), err == nil && before == stored.String("metadata", "resourceVersion"):
		return "unchanged", nil
	case existed:
		return "updated", err
	default:
		return "created", err
	}
}
