package rollout

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// Autoscalers is the resource through which KEDA and the like scale workloads too.
var Autoscalers = kube.BuiltIn("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true)

// A ScalerFinder is a Live that can say why it does not know of autoscalers. A Runner asks it in place of Scaled.
type ScalerFinder interface {
	// FindScaler reports whether an autoscaler in the cluster targets the workload.
	FindScaler(ctx context.Context, key manifest.Key) (bool, error)
}

// NoteScaler puts into options what live knows of an object's autoscaler. It returns a failure that may pass. A lasting
// refusal is none: the object's managedFields decide then.
func NoteScaler(ctx context.Context, live Live, key manifest.Key, options *apply.Options) (err error) {
	if finder, ok := live.(ScalerFinder); !ok || options.Scaled {
		options.Scaled = options.Scaled || live.Scaled(ctx, key)
	} else if options.Scaled, err = finder.FindScaler(ctx, key); err != nil {
		options.MaybeScaled = true
	}
	if err == nil || isRefusal(err) {
		return nil
	}
	return fmt.Errorf("it is not known whether an autoscaler sets its replicas: %w", err)
}

func isRefusal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

// A scalerList is one listing of a namespace's autoscalers.
type scalerList struct {
	once    sync.Once
	targets map[manifest.Key]bool
	err     error
}

func (d *direct) FindScaler(ctx context.Context, key manifest.Key) (bool, error) {
	if key.Namespace == "" {
		return false, nil
	}
	held, _ := d.scalers.LoadOrStore(key.Namespace, &scalerList{targets: map[manifest.Key]bool{}})
	list := held.(*scalerList)
	list.once.Do(func() {
		scalers, err := d.client.List(ctx, kube.Selection{Resource: Autoscalers, Namespace: key.Namespace})
		if err != nil {
			if list.err = fmt.Errorf("cannot list %s: %w", Autoscalers.Plural, err); !isRefusal(err) {
				d.scalers.Delete(key.Namespace)
			}
			return
		}
		for _, scaler := range scalers {
			if target, ok := diff.ScaleTarget(scaler); ok {
				list.targets[target] = true
			}
		}
	})
	return list.targets[key], list.err
}

func (d *direct) Scaled(ctx context.Context, key manifest.Key) bool {
	found, err := d.FindScaler(ctx, key)
	if !isRefusal(err) {
		return found || err != nil
	}
	var live manifest.Object
	resource, err := d.client.Resource(ctx, key.GroupKind().WithVersion(""))
	if err == nil {
		live, err = d.Get(ctx, resource, key)
	}
	return err != nil || diff.LooksScaled(live)
}
