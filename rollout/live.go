package rollout

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// Live reads the cluster for a Runner. It must be safe for concurrent use.
type Live interface {
	// Get returns an object, or nil if there is none. After Wrote, it returns nothing older than what was written.
	Get(ctx context.Context, r kube.Resource, key manifest.Key) (manifest.Object, error)
	// Wrote is told the server's answer to each write.
	Wrote(r kube.Resource, o manifest.Object)
	// Scaled reports whether an autoscaler in the cluster targets the workload.
	Scaled(ctx context.Context, key manifest.Key) bool
}

// Autoscalers is the resource through which KEDA and the like scale workloads too.
var Autoscalers = kube.BuiltIn("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true)

// Direct returns a Live that asks the server each time, and for each namespace's autoscalers once.
func Direct(client *kube.Client) Live { return &direct{client: client} }

type direct struct {
	client *kube.Client
	scaled sync.Map // namespace → func() map[manifest.Key]bool
}

func (d *direct) Get(ctx context.Context, r kube.Resource, key manifest.Key) (manifest.Object, error) {
	o, err := d.client.Get(ctx, r, key.Namespace, key.Name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return o, err
}

func (*direct) Wrote(kube.Resource, manifest.Object) {}

func (d *direct) Scaled(ctx context.Context, key manifest.Key) bool {
	if key.Namespace == "" {
		return false
	}
	targets, _ := d.scaled.LoadOrStore(key.Namespace, sync.OnceValue(func() map[manifest.Key]bool {
		targets := map[manifest.Key]bool{}
		// Whoever may not list autoscalers gets what the manifests say.
		scalers, _ := d.client.List(ctx, kube.Selection{Resource: Autoscalers, Namespace: key.Namespace})
		for _, scaler := range scalers {
			if target, ok := diff.ScaleTarget(scaler); ok {
				targets[target] = true
			}
		}
		return targets
	}))
	return targets.(func() map[manifest.Key]bool)()[key]
}
