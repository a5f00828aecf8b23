package service

import (
	"context"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
)

// component is the name under which Argo CD's server writes objects and reports Events.
const component = store.ServerManager

// save is store.Put for a typed object, and returns what the cluster has stored. An update keeps the members that the
// type has no field for.
func save[T any](
	ctx context.Context, client *kube.Client, r kube.Resource, meta *argo.Meta, o *T, decode func([]byte) (*T, error),
) (_ *T, err error) {
	var data []byte
	if meta.ResourceVersion != "" {
		data, err = client.Call(ctx, r, meta.Namespace, meta.Name, kube.Request{})
	}
	if err == nil {
		data, err = argo.KeepUnknown(data, o)
	}
	if err == nil {
		data, err = store.Put(ctx, client, r, meta, data)
	}
	if err != nil {
		return nil, err
	}
	return decode(data)
}
