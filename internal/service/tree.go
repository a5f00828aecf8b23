package service

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// treePace is the least time between two trees of one watch, so that a burst of changes costs one.
const treePace = 200 * time.Millisecond

// liveObjects returns, in the order of their keys, the objects that an Application has or that its status names,
// within its project. It renders nothing.
func liveObjects(ctx context.Context, scope *appstate.Scope) []appstate.Object {
	objects := slices.DeleteFunc(scope.Compare(ctx, nil).Objects, func(o appstate.Object) bool {
		return scope.Reach(o.Key) != nil
	})
	keys := make([]manifest.Key, len(objects))
	for i := range objects {
		keys[i] = objects[i].Key
	}
	scope.View.Declare(keys)
	// What is declared and not tracked, such as a CRD, is known only by its name.
	for i := range objects {
		o := &objects[i]
		if o.Live != nil || o.Err != nil {
			continue
		}
		resource, err := scope.View.Client.Resource(ctx, o.Key.GroupKind().WithVersion(o.Version))
		if err == nil && resource.Namespaced == (o.Key.Namespace != "") {
			o.Live, err = scope.View.Entry(ctx, resource, o.Key)
		}
		if o.Live != nil {
			o.Health, _ = o.Live.Health(scope.Settings.Custom.Health) // a rule that fails gives Unknown
		} else if !errors.Is(err, kube.ErrUnknownKind) {
			o.Err = err
		}
	}
	return objects
}

func findObject(objects []appstate.Object, key manifest.Key) *appstate.Object {
	at, found := slices.BinarySearchFunc(objects, key, func(o appstate.Object, key manifest.Key) int {
		return o.Key.Compare(key)
	})
	if !found {
		return nil
	}
	return &objects[at]
}

// roots returns the nodes of an Application's own objects.
func roots(ctx context.Context, scope *appstate.Scope) []api.Node {
	objects := liveObjects(ctx, scope)
	nodes := make([]api.Node, len(objects))
	for i, o := range objects {
		switch {
		case o.Live != nil:
			nodes[i] = nodeOf(o.Live.Object(), o.Health, o.Live.URLs)
		case o.Err != nil:
			nodes[i].ObjectRef = api.RefOf(o.Key, o.Version)
			nodes[i].Health = &argo.AppHealth{Status: string(health.Unknown), Message: o.Err.Error()}
		default:
			nodes[i] = api.Node{ObjectRef: api.RefOf(o.Key, o.Version), Health: healthOf(o.Health)}
		}
	}
	return nodes
}

// nodes returns an Application's objects and their descendants. It follows those until the look is closed.
func (l *look) nodes(ctx context.Context) []api.Node {
	return l.service.kin.descend(ctx, l, roots(ctx, l.Scope))
}

func (l *look) tree(ctx context.Context) *api.Tree {
	tree := &api.Tree{Nodes: l.nodes(ctx)}
	for i := range tree.Nodes {
		tree.Nodes[i] = l.scrubNode(ctx, tree.Nodes[i])
	}
	for _, key := range l.Orphans(ctx) {
		resource, _ := l.View.Client.Resource(ctx, key.GroupKind().WithVersion("")) // only for the version
		tree.OrphanedNodes = append(tree.OrphanedNodes, api.Node{ObjectRef: api.RefOf(key, resource.Version)})
	}
	return tree
}

// ResourceTree returns an Application's objects and all that they own.
func (c *Caller) ResourceTree(ctx context.Context, q api.ResourceQuery) (*api.Tree, error) {
	l, err := c.look(ctx, q.Ref(), "get")
	if err != nil {
		return nil, err
	}
	defer l.close()
	return l.tree(ctx), ctx.Err()
}

// WatchTree sends an Application's tree, and again whenever it changes, until ctx ends or the Application is gone.
func (c *Caller) WatchTree(ctx context.Context, q api.ResourceQuery, send func(*api.Tree) error) error {
	return c.stream(ctx, func(ctx context.Context) error { return c.watchTree(ctx, q, send) })
}

func (c *Caller) watchTree(ctx context.Context, q api.ResourceQuery, send func(*api.Tree) error) error {
	changes := c.listen(store.Name{Namespace: cmp.Or(q.AppNamespace, c.store.Namespace), Name: q.App})
	defer changes.close()
	l, err := c.look(ctx, q.Ref(), "get")
	if err != nil {
		return err
	}
	defer l.close()
	admitted(ctx)
	for last := (*api.Tree)(nil); ; {
		// A tree may take long, so the rules are those of the moment at which it is sent.
		if tree := l.tree(ctx); !c.As(c.User).CanApp("get", l.App) {
			return errDenied
		} else if ctx.Err() == nil && !reflect.DeepEqual(tree, last) {
			if last, err = tree, send(tree); err != nil {
				return err
			}
		}
		l.session.Rest()
		var resurvey <-chan time.Time
		if l.surveyed {
			resurvey = time.After(surveyLife) // nothing announces the first object of a kind that is not followed
		}
		paced := time.After(treePace)
		select {
		case <-l.changed:
		case <-changes.bell:
		case <-resurvey:
		case <-ctx.Done():
			return nil
		}
		<-paced
		app := c.store.Apps.Get(l.App.Meta.Namespace, l.App.Meta.Name)
		if app == nil || !c.As(c.User).CanApp("get", app) {
			return errDenied
		}
		if err := l.bind(app); err != nil {
			return err
		}
	}
}
