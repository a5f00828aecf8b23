package service

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plumbcd/plumb/internal/action"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// Actions lists what can be done to an object of an Application's tree.
func (c *Caller) Actions(ctx context.Context, ref api.ResourceRef) (answer api.Actions, err error) {
	err = c.withTarget(ctx, ref, []string{"get"}, func(t *target) (err error) {
		answer.Actions, err = t.Settings.Custom.Actions.List(t.live)
		return err
	})
	return answer, err
}

// ActionRule returns the action of the access rules that running a resource action needs.
func ActionRule(key manifest.Key, name string) string {
	return strings.Join([]string{"action", key.Group, key.Kind, name}, "/")
}

// RunAction runs an action on an object of an Application's tree.
func (c *Caller) RunAction(ctx context.Context, q api.RunAction) (api.Empty, error) {
	return api.Empty{}, c.withTarget(ctx, q.ResourceRef, []string{ActionRule(q.Key(), q.Action)}, func(t *target) error {
		params := map[string]string{}
		for _, param := range q.Parameters {
			params[param.Name] = param.Value
		}
		effects, err := t.Settings.Custom.Actions.Run(t.live, q.Action, params, time.Now())
		if errors.Is(err, action.ErrUnknown) {
			return coded(api.NotFound, "", err)
		} else if err != nil {
			return coded(api.InvalidArgument, "", err)
		}
		// Nothing is written unless all that is created would be accepted.
		if err := t.perform(ctx, effects, true); err != nil {
			return err
		}
		return c.auditApp(ctx, t.perform(ctx, effects, false), t.App, resourceActionRan,
			fmt.Sprintf("ran action %s on resource %s/%s/%s", q.Action, t.key.Group, t.key.Kind, t.key.Name))
	})
}

// perform stops at the first effect that fails. A dry run tries only those that create.
func (t *target) perform(ctx context.Context, effects []action.Effect, dryRun bool) (err error) {
	for i := 0; i < len(effects) && err == nil; i++ {
		if effects[i].Create {
			err = t.create(ctx, effects[i].Object, dryRun)
		} else if !dryRun {
			err = t.merge(ctx, effects[i].Patch)
		}
	}
	return err
}

func (t *target) create(ctx context.Context, o manifest.Object, dryRun bool) error {
	resource, err := t.View.Client.Resource(ctx, o.GVK())
	if err != nil {
		return err
	}
	if !resource.Namespaced {
		o.Delete("metadata", "namespace")
	} else if o.Namespace() == "" {
		return invalid("the action makes %s, which has no namespace", o.Key())
	}
	if err := t.Reach(o.Key()); err != nil {
		return coded(api.PermissionDenied, "", err)
	}
	_, err = t.Writer.Client.Create(ctx, resource, o, kube.WriteOptions{Manager: component, DryRun: dryRun})
	return err
}

// merge sends a merge patch, and first its status to the subresource for that, where the kind has one.
func (t *target) merge(ctx context.Context, patch manifest.Object) error {
	if status, changed := patch["status"]; changed {
		_, err := t.patch(ctx, types.MergePatchType, []byte(jsonOf(manifest.Object{"status": status})), "status")
		if err == nil {
			delete(patch, "status")
		} else if !apierrors.IsNotFound(err) {
			return err
		}
	}
	if len(patch) == 0 {
		return nil
	}
	_, err := t.patch(ctx, types.MergePatchType, []byte(jsonOf(patch)), "")
	return err
}
