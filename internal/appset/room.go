package appset

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/argo"
)

// objectLimit is the size of the largest object that etcd stores by default.
const objectLimit = 1536 << 10

// A room is how many bytes the lists of a status may still take.
type room int

// roomIn leaves an eighth of the free space for the conditions, and for edits, which a full set would refuse.
func roomIn(set *argo.ApplicationSet) room {
	return (objectLimit - sizeOf(argo.ApplicationSet{Meta: set.Meta, Spec: set.Spec})) / 8 * 7
}

func sizeOf(value any) room {
	data, _ := json.Marshal(value) // all of it was read from JSON
	return room(len(data) + len(","))
}

// fill returns the items that there is room for, in their order. Those of a lower rank get room first.
func fill[T any](left *room, items []T, rank func(T) int) (kept []T) {
	if size := sizeOf(items); size <= *left {
		*left -= size
		return items
	}
	order := make([]int, len(items))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(rank(items[a]), rank(items[b])) })
	fits := make([]bool, len(items))
	for _, i := range order {
		if size := sizeOf(items[i]); size <= *left {
			*left, fits[i] = *left-size, true
		}
	}
	for i, item := range items {
		if fits[i] {
			kept = append(kept, item)
		}
	}
	return kept
}

// urgency ranks first those that hold a place under maxUpdate, which must outlive a restart.
func urgency(status argo.RolloutStatus) int {
	return slices.Index([]string{progressing, pending, waiting, healthy}, status.Status)
}

// lastRollout returns where the last pass found each Application.
func (p *pass) lastRollout() []argo.RolloutStatus {
	if p.wholeRollout != nil {
		return p.wholeRollout
	}
	return p.set.Status.ApplicationStatus
}
