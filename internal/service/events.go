package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/kube"
)

// Events returns the Events of an Application, or of one object in its tree, the oldest first.
func (c *Caller) Events(ctx context.Context, q api.EventQuery) (*api.List[api.Event], error) {
	app, err := c.app(ctx, q.AppRef, "get")
	if err != nil {
		return nil, err
	}
	if q.ResourceName == "" && q.ResourceUID == "" {
		return eventsOf(ctx, c.store.Client, app.Meta.Namespace, app.Meta.UID)
	}
	l, err := c.open(app)
	if err != nil {
		return nil, err
	}
	defer l.close()
	node, err := l.find(ctx, q.ResourceName, func(node api.Node) bool {
		return node.Name == q.ResourceName && node.Namespace == q.ResourceNamespace && equalIfSet(q.ResourceUID, node.UID)
	})
	if err = cmp.Or(err, l.learnSecrets(ctx)); err != nil {
		return nil, err
	}
	// Kubernetes keeps the Events of cluster-scoped objects in "default".
	list, err := eventsOf(ctx, l.Writer.Client, cmp.Or(node.Namespace, "default"), node.UID)
	for i := range list.Items {
		list.Items[i].Message = l.scrub(list.Items[i].Message)
	}
	return list, err
}

func eventsOf(ctx context.Context, client *kube.Client, namespace, uid string) (*api.List[api.Event], error) {
	list := &api.List[api.Event]{}
	selection := kube.Selection{
		Resource: kube.Events, Namespace: namespace,
		Fields: fields.OneTermEqualSelector("involvedObject.uid", uid).String(),
	}
	_, err := client.Each(ctx, selection, func(data []byte) error {
		var e api.Event
		err := json.Unmarshal(data, &e)
		if delete(e.Meta.Rest, "managedFields"); e.Last.IsZero() { // as in the Events of the newer API
			e.First, e.Last = e.Meta.CreationTimestamp, e.Meta.CreationTimestamp
		}
		list.Items = append(list.Items, e)
		return err
	})
	slices.SortStableFunc(list.Items, func(a, b api.Event) int { return a.Last.Compare(b.Last) })
	return list, err
}
