package cluster

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/plumbcd/plumb/internal/survey"
	"github.com/plumbcd/plumb/rollout"
)

const parallelReads = 16

// CatchUp makes the cache hold each item as it is now, however far its watch lags. Where the server cannot be asked,
// the cache stays as it is.
func (v *View) CatchUp(ctx context.Context, items []*rollout.Item) {
	items = slices.DeleteFunc(slices.Clone(items), func(item *rollout.Item) bool {
		return item.Hook || item.Unserved != nil || !item.Resource.Allows("watch")
	})
	// Only an entry that was there before the server was asked can be told gone by its answer.
	held := make([]*Entry, len(items))
	for i, item := range items {
		held[i], _ = v.Entry(ctx, item.Resource, item.Key) // the write reports a failure
	}
	server := survey.New(ctx, v.Client, items)
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, item := range items {
		entry := held[i]
		if entry == nil {
			continue // the write that creates it finds out if it is there after all
		}
		group.Go(func() error {
			switch o, err := server.Read(ctx, item); {
			case err != nil:
			case o == nil:
				entry.watch.drop(entry)
			case o.String("metadata", "resourceVersion") != entry.version:
				v.Wrote(item.Resource, o)
			}
			return nil
		})
	}
	_ = group.Wait()
}

// drop removes an entry, unless the watch has replaced it.
func (w *watch) drop(entry *Entry) {
	w.cluster.mu.Lock()
	defer w.cluster.mu.Unlock()
	if w.entries[entry.Key.Namespace][entry.Key.Name] == entry {
		w.replace(entry, nil)
	}
}
