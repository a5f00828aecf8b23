package store

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
)

// ReleaseProjects removes the resources finalizer from each deleted project once no Application uses it, until ctx
// ends. Any number of replicas may do so at once.
func (s *Store) ReleaseProjects(ctx context.Context) {
	queue := workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute))
	context.AfterFunc(ctx, queue.ShutDown)
	s.Projects.Subscribe(func(_, p *argo.Project) {
		if p != nil {
			queue.Add(p.Meta.Name)
		}
	})
	s.Apps.Subscribe(func(old, app *argo.Application) {
		if old != nil && (app == nil || app.Spec.Project != old.Spec.Project) {
			queue.Add(old.Spec.ProjectName())
		}
	})
	for name, ended := queue.Get(); !ended; name, ended = queue.Get() {
		if err := s.release(ctx, s.Project(name)); err == nil || apierrors.IsNotFound(err) || ctx.Err() != nil {
			queue.Forget(name)
		} else {
			slog.Warn("cannot remove the finalizer of a project", "project", name, "error", err)
			queue.AddRateLimited(name)
		}
		queue.Done(name)
	}
}

func (s *Store) release(ctx context.Context, p *argo.Project) error {
	uses := func(app *argo.Application) bool { return app.Spec.ProjectName() == p.Meta.Name }
	if p == nil || p.Meta.DeletionTimestamp.IsZero() || !slices.Contains(p.Meta.Finalizers, argo.ResourcesFinalizer) ||
		slices.ContainsFunc(s.Apps.All(), uses) {
		return nil
	}
	kept := slices.DeleteFunc(slices.Clone(p.Meta.Finalizers), func(f string) bool {
		return f == argo.ResourcesFinalizer
	})
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"resourceVersion": p.Meta.ResourceVersion, "finalizers": kept},
	})
	if err == nil {
		options := kube.WriteOptions{Manager: statusManager}
		_, err = s.Client.Patch(ctx, argo.Projects, s.Namespace, p.Meta.Name, types.MergePatchType, patch, options)
	}
	return err
}
