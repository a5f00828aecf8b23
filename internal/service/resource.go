package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// find returns the live node of the tree that matches. It looks for children only if none of the roots does.
func (l *look) find(ctx context.Context, what string, matches func(api.Node) bool) (api.Node, error) {
	isIt := func(node api.Node) bool { return node.UID != "" && matches(node) }
	nodes := roots(ctx, l.Scope)
	if !slices.ContainsFunc(nodes, isIt) {
		nodes = l.service.kin.descend(ctx, l, nodes)
	}
	if at := slices.IndexFunc(nodes, isIt); at >= 0 {
		return nodes[at], nil
	}
	return api.Node{}, cmp.Or(ctx.Err(), invalid("%s not found as part of application %s", what, l.App.Meta.Name))
}

// A target is one live object of an Application's tree, read with the rights that the project gives.
type target struct {
	*look
	resource kube.Resource
	key      manifest.Key
	live     manifest.Object
}

// withTarget calls use with an object of an Application on which the caller may take one of the actions.
func (c *Caller) withTarget(ctx context.Context, ref api.ResourceRef, actions []string, use func(*target) error) error {
	l, err := c.look(ctx, ref.AppRef, actions...)
	if err != nil {
		return err
	}
	defer l.close()
	t := &target{look: l, key: ref.Key()}
	node, err := l.find(ctx, t.key.String(), func(node api.Node) bool { return node.Key() == t.key })
	if err != nil {
		return err
	}
	t.resource, err = l.View.Client.Resource(ctx, t.key.GroupKind().WithVersion(cmp.Or(ref.Version, node.Version)))
	if err != nil {
		return coded(api.InvalidArgument, "", err)
	}
	if t.live, err = l.Writer.Client.Get(ctx, t.resource, t.key.Namespace, t.key.Name); err != nil {
		return err
	} else if t.uid() != node.UID {
		return api.Errorf(api.Aborted, "%s has just been replaced; try again", t.key)
	}
	switch err = use(t); {
	case err == nil:
		return nil
	case t.isSecret() && !isRefusal(err), l.learnSecrets(ctx) != nil:
		return t.withheld(err)
	case l.readsSecrets():
		explained := Explain(err)
		return api.Errorf(explained.Code, "%s", l.scrub(explained.Message))
	default:
		return err
	}
}

func (t *target) uid() string { return t.live.String("metadata", "uid") }

func (t *target) isSecret() bool { return t.key.GroupKind() == kube.Secrets.GroupKind() }

// withheld returns the kind of a server's error without its message, which may repeat the object's values.
func (t *target) withheld(err error) error {
	return api.Errorf(Explain(err).Code, "the request about %s has failed: %s", t.key,
		cmp.Or(string(apierrors.ReasonForError(err)), "the cause may hold a secret"))
}

// resourceActions returns the actions of which one lets a caller update or delete an object.
func (s *Service) resourceActions(verb string, key manifest.Key) []string {
	actions := []string{strings.Join([]string{verb, key.Group, key.Kind, key.Namespace, key.Name}, "/")}
	if s.store.Installation().Setting("server.rbac.disableApplicationFineGrainedRBACInheritance") == "false" {
		return append(actions, verb)
	}
	return actions
}

// CanResource reports whether the caller may "update" or "delete" an object of an Application.
func (c *Caller) CanResource(verb string, app *argo.Application, key manifest.Key) bool {
	return slices.ContainsFunc(c.resourceActions(verb, key), func(action string) bool { return c.CanApp(action, app) })
}

// GetResource returns a live object of an Application's tree.
func (c *Caller) GetResource(ctx context.Context, ref api.ResourceRef) (answer api.Resource, err error) {
	err = c.withTarget(ctx, ref, []string{"get"}, func(t *target) error {
		if err := t.learnSecrets(ctx); err != nil {
			return err
		}
		answer.Manifest = jsonOf(t.redactLive(t.live))
		return nil
	})
	return answer, err
}

// PatchResource changes a live object of an Application's tree.
func (c *Caller) PatchResource(ctx context.Context, q api.PatchResource) (answer api.Resource, err error) {
	err = c.withTarget(ctx, q.ResourceRef, c.resourceActions("update", q.Key()), func(t *target) error {
		kind := types.PatchType(cmp.Or(q.PatchType, string(types.MergePatchType)))
		if err := cmp.Or(t.checkPatch(kind, q.Patch), t.learnSecrets(ctx)); err != nil {
			return err
		}
		written, err := t.patch(ctx, kind, []byte(q.Patch), "")
		what := fmt.Sprintf("patched resource %s/%s '%s'", t.key.Group, t.key.Kind, t.key.Name)
		if c.auditApp(ctx, err, t.App, resourceUpdated, what) != nil {
			return err
		}
		answer.Manifest = jsonOf(t.redactLive(written))
		return nil
	})
	return answer, err
}

// checkPatch refuses a patch that would store a mask in place of a secret, or bring a secret to light.
func (t *target) checkPatch(kind types.PatchType, patch string) error {
	if kind != types.JSONPatchType && kind != types.MergePatchType && kind != types.StrategicMergePatchType {
		return invalid("patchType must be %s, %s or %s", types.MergePatchType, types.JSONPatchType,
			types.StrategicMergePatchType)
	}
	switch {
	case !t.isSecret() && !t.readsSecrets():
		return nil
	case strings.Contains(patch, mask+`"`):
		return invalid("the patch holds a mask in place of a value")
	case kind != types.JSONPatchType:
		return nil
	}
	operations, err := jsonpatch.DecodePatch([]byte(patch))
	if err != nil || slices.ContainsFunc(operations, func(o jsonpatch.Operation) bool {
		return o.Kind() != "add" && o.Kind() != "replace" && o.Kind() != "remove"
	}) {
		return invalid("a JSON patch of an object with secrets must be a list of add, replace and remove")
	}
	return nil
}

func (t *target) patch(ctx context.Context, kind types.PatchType, patch []byte, part string) (manifest.Object, error) {
	return t.Writer.Client.Patch(ctx, t.resource, t.key.Namespace, t.key.Name, kind, patch,
		kube.WriteOptions{Manager: component, Subresource: part})
}

// DeleteResource deletes a live object of an Application's tree.
func (c *Caller) DeleteResource(ctx context.Context, q api.DeleteResource) (api.Empty, error) {
	return api.Empty{}, c.withTarget(ctx, q.ResourceRef, c.resourceActions("delete", q.Key()), func(t *target) error {
		options := kube.DeleteOptions{UID: t.uid(), Propagation: rollout.Foreground}
		if q.Orphan {
			options.Propagation = rollout.Orphan
		} else if q.Force {
			options.Propagation, options.Now = rollout.Background, true
		}
		if guard := t.Guard(t.live); guard != "" && !q.Force {
			return refused("%s is deleted only by force, since %s", t.key, guard)
		}
		err := t.Writer.Client.Delete(ctx, t.resource, t.key.Namespace, t.key.Name, options)
		return c.auditApp(ctx, err, t.App, resourceDeleted,
			fmt.Sprintf("deleted resource %s/%s '%s'", t.key.Group, t.key.Kind, t.key.Name))
	})
}
