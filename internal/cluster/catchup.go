package cluster

import (
	"context"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/rollout"
)

const (
	parallelChecks = 16
	// checkTogether is the number of objects of one kind and namespace from which one list costs less than one for each.
	checkTogether = 10
)

// CatchUp brings the items' cached objects up to date, however far their watches lag. Where the server cannot be asked,
// the cache stays as it is. An item that the cache lacks needs no check: its creation finds out if it is there.
func (v *View) CatchUp(ctx context.Context, items []*rollout.Item) {
	type spot struct {
		watch     *watch
		namespace string
	}
	held := map[spot][]*Entry{}
	for _, item := range items {
		if item.Hook || item.Unserved != nil || !item.Resource.Allows("watch") {
			continue
		}
		if entry, _ := v.Entry(ctx, item.Resource, item.Key); entry != nil { // the write reports a failure
			at := spot{entry.watch, item.Key.Namespace}
			held[at] = append(held[at], entry)
		}
	}
	var group errgroup.Group
	group.SetLimit(parallelChecks)
	for _, entries := range held {
		if len(entries) >= checkTogether {
			group.Go(func() error { return v.check(ctx, "", entries...) })
			continue
		}
		for _, entry := range entries {
			group.Go(func() error {
				return v.check(ctx, fields.OneTermEqualSelector("metadata.name", entry.Key.Name).String(), entry)
			})
		}
	}
	_ = group.Wait()
}

// check compares entries of one kind and namespace with the server's versions. It lists even a single one, since a 404
// may come from a proxy, and does not prove that the object is gone.
func (v *View) check(ctx context.Context, selector string, entries ...*Entry) error {
	r, versions := entries[0].Resource(), map[string]string{}
	selection := kube.Selection{Resource: r, Namespace: entries[0].Key.Namespace, Fields: selector, MetadataOnly: true}
	if _, err := v.Client.Each(ctx, selection, func(object []byte) error {
		header, err := kube.ReadHeader(object)
		versions[header.Name] = header.ResourceVersion
		return err
	}); err != nil {
		return err
	}
	for _, entry := range entries {
		if version, exists := versions[entry.Key.Name]; !exists {
			entry.watch.drop(entry)
		} else if version != entry.version {
			if o, err := v.Client.Get(ctx, r, entry.Key.Namespace, entry.Key.Name); err == nil {
				v.Wrote(r, o)
			}
		}
	}
	return nil
}

// drop removes an entry, unless the watch has replaced it.
func (w *watch) drop(entry *Entry) {
	w.cluster.mu.Lock()
	defer w.cluster.mu.Unlock()
	if w.entries[entry.Key.Namespace][entry.Key.Name] == entry {
		w.replace(entry, nil)
	}
}
