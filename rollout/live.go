package rollout

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// Live reads the cluster for a Runner. It must be safe for concurrent use.
type Live interface {
	// Get returns an object, or nil if there is none. After Wrote, it returns nothing older than what was written.
	Get(ctx context.Context, r kube.Resource, key manifest.Key) (manifest.Object, error)
	// Wrote is told the server's answer to each write.
	Wrote(r kube.Resource, o manifest.Object)
	// Scaled reports whether an autoscaler in the cluster targets the workload. In doubt it must say yes, so a Live
	// whose reads can fail is better a ScalerFinder too.
	Scaled(ctx context.Context, key manifest.Key) bool
}

// Direct returns a Live that asks the server each time, and for each namespace's autoscalers once.
func Direct(client *kube.Client) Live { return &direct{client: client} }

type direct struct {
	client  *kube.Client
	scalers sync.Map // namespace → *scalerList
}

func (d *direct) Get(ctx context.Context, r kube.Resource, key manifest.Key) (manifest.Object, error) {
	o, err := d.client.Get(ctx, r, key.Namespace, key.Name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return o, err
}

func (*direct) Wrote(kube.Resource, manifest.Object) {}
