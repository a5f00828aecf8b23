package appstate

import (
	"cmp"
	"context"
	"slices"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// NamespaceMetadata returns what the Application keeps on its destination namespace, or nil.
func (sc *Scope) NamespaceMetadata() *argo.NamespaceMetadata {
	if sc.App.Spec.SyncPolicy == nil {
		return nil
	}
	return sc.App.Spec.SyncPolicy.ManagedNamespaceMetadata
}

// NamespaceMetadataChanged reports whether that is other than at the last sync.
func (sc *Scope) NamespaceMetadataChanged() bool {
	last := sc.App.Status.OperationState
	return sc.NamespaceMetadata() != nil && sc.Options().On("CreateNamespace") && last != nil && last.SyncResult != nil &&
		!argo.Equal(last.SyncResult.ManagedNamespaceMetadata, sc.NamespaceMetadata())
}

func (sc *Scope) namespaceKey() manifest.Key {
	return manifest.Key{Kind: kube.Namespaces.Kind, Name: sc.App.Spec.Destination.Namespace}
}

// managesNamespace reports whether key is the namespace that the spec maintains, which is never pruned or deleted.
func (sc *Scope) managesNamespace(key manifest.Key) bool {
	return key == sc.namespaceKey() && sc.NamespaceMetadata() != nil
}

// Namespace returns the destination namespace as CreateNamespace writes it, or nil where there is nothing to write.
// It is not tracked, and a Namespace among items wins.
func (sc *Scope) Namespace(ctx context.Context, items []*rollout.Item) (*rollout.Item, error) {
	item, err := NamespaceOf(ctx, sc.Writer.Client, sc.App, items)
	if item != nil {
		err = sc.Reach(item.Key)
	}
	return item, err
}

// NamespaceOf is Scope.Namespace without regard to a project.
func NamespaceOf(
	ctx context.Context, client *kube.Client, app *argo.Application, items []*rollout.Item,
) (*rollout.Item, error) {
	key := manifest.Key{Kind: kube.Namespaces.Kind, Name: app.Spec.Destination.Namespace}
	metadata := cmp.Or(app.Spec.SyncPolicy, &argo.SyncPolicy{}).ManagedNamespaceMetadata
	if key.Name == "" || slices.ContainsFunc(items, func(item *rollout.Item) bool { return item.Key == key }) {
		return nil, nil
	}
	o := manifest.Object{"apiVersion": "v1", "kind": key.Kind, "metadata": map[string]any{"name": key.Name}}
	if metadata == nil {
		if live, err := rollout.Direct(client).Get(ctx, kube.Namespaces, key); live != nil || err != nil {
			return nil, err
		}
	} else {
		for name, value := range metadata.Labels {
			o.Set(value, "metadata", "labels", name)
		}
		for name, value := range metadata.Annotations {
			o.Set(value, "metadata", "annotations", name)
		}
	}
	packed, err := manifest.Manifest{Object: o}.Pack()
	if err != nil {
		return nil, err
	}
	set, err := rollout.Load(ctx, client, []manifest.Packed{packed}, rollout.Placement{})
	if err != nil {
		return nil, err
	}
	return set.Items[0], nil
}
