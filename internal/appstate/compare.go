package appstate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/cluster"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// parallelComparisons is how many objects of one Application are compared at once. Some need a dry run.
const parallelComparisons = 8

// A Comparison is the state of each object of an Application.
type Comparison struct {
	Objects []Object // in the order of their keys
	Sync    argo.SyncCode
	Health  health.Result
}

// An Object is one that an Application declares, or has, or both.
type Object struct {
	Key     manifest.Key
	Version string
	Item    *rollout.Item  // nil if it is not declared
	Live    *cluster.Entry // nil if it is absent or cannot be read
	apply.Verdict
	// Blocked names the changes that cannot be made in place, unless the options allow for that.
	Blocked error
	// Status is empty for a hook.
	Status argo.SyncCode
	Health health.Result
	// Stale is set where the object has left the source.
	Stale bool
	// Refused says why the project forbids the object, and Err why it could not be read or judged.
	Refused, Err error
}

// A verdict is remembered until one of the things that it rests on changes.
type verdict struct {
	apply.Verdict
	blocked     error
	packed      manifest.Packed
	options     apply.Options
	writer      cluster.Writer
	fingerprint [16]byte
}

// Compare looks at every object. Without desired, as when the sources cannot be read, it still reports health.
func (sc *Scope) Compare(ctx context.Context, desired *Desired) *Comparison {
	var (
		c     Comparison
		items []*rollout.Item
	)
	if desired != nil {
		items = desired.Items
	}
	owned, unreadable := sc.owned(ctx, items)
	declared, hooks := make(map[manifest.Key]bool, len(items)), map[manifest.Key]bool{}
	unplaced := map[manifest.Key]bool{} // what items would be if their kind, which was not served, had no namespaces
	for _, item := range items {
		if item.Unserved != nil {
			unplaced[manifest.Key{Group: item.Key.Group, Kind: item.Key.Kind, Name: item.Key.Name}] = true
		}
		if item.Hook {
			hooks[item.Key] = true
		} else {
			c.Objects, declared[item.Key] = append(c.Objects, sc.read(ctx, item)), true
		}
	}
	if desired != nil {
		sc.judge(ctx, c.Objects)
	}
	for _, entry := range owned {
		if !declared[entry.Key] {
			o := undeclared(entry, desired != nil && !unplaced[entry.Key], hooks[entry.Key])
			c.Objects, declared[entry.Key] = append(c.Objects, o), true
		}
	}
	for _, o := range slices.Concat(unreadable, sc.remembered(desired)) {
		if !declared[o.Key] {
			c.Objects, declared[o.Key] = append(c.Objects, o), true
		}
	}
	slices.SortFunc(c.Objects, func(a, b Object) int { return a.Key.Compare(b.Key) })
	if slices.ContainsFunc(c.Objects, sc.goesUnseen) {
		sc.View.Remind()
	}
	if c.Sync = argo.SyncUnknown; desired != nil {
		c.Sync = sc.syncStatus(c.Objects)
	}
	if c.Health = sc.assess(c.Objects); desired == nil && len(c.Objects) == 0 {
		c.Health.Status = health.Unknown
	}
	return &c
}

// goesUnseen reports whether an object is on its way out, and no event will say when it has gone.
func (sc *Scope) goesUnseen(o Object) bool {
	return o.Live != nil && !o.Live.Resource().Allows("watch") &&
		(o.Live.Deleting || !sc.App.Meta.DeletionTimestamp.IsZero())
}

func (sc *Scope) read(ctx context.Context, item *rollout.Item) Object {
	o := Object{Key: item.Key, Version: item.Resource.Version, Item: item, Status: argo.OutOfSync}
	if o.Refused = sc.Reach(item.Key); o.Refused != nil {
		o.Status = argo.SyncUnknown
	} else if item.Unserved == nil && item.Fault(sc.Options()) == nil {
		o.Live, o.Err = sc.View.Entry(ctx, item.Resource, item.Key)
	} else if !errors.Is(item.Unserved, kube.ErrUnknownKind) {
		o.Err = item.Unserved
	}
	if o.Err != nil {
		o.Status = argo.SyncUnknown
	}
	return o
}

// judge gives each readable object its verdict: from memory if neither side has changed.
func (sc *Scope) judge(ctx context.Context, objects []Object) {
	var group errgroup.Group
	group.SetLimit(parallelComparisons)
	verdicts := make([]verdict, len(objects))
	for i := range objects {
		o, v := &objects[i], &verdicts[i]
		if o.Status == argo.SyncUnknown || o.Item.Unserved != nil && o.Item.Definition == nil {
			continue
		}
		*v = verdict{packed: o.Item.Packed, options: o.Item.ApplyOptions(sc.Options()), writer: sc.Writer}
		sc.tune(o.Item, &v.options)
		// Replace says how a sync writes. What others have added is no drift under it.
		v.options.Replace = false
		var scalerUnknown error
		if o.Live != nil {
			v.fingerprint, scalerUnknown = o.Live.Fingerprint, rollout.NoteScaler(ctx, sc.View, o.Key, &v.options)
		}
		if old, ok := sc.session.verdicts[o.Key]; ok && old.holdsFor(v) {
			v.Verdict, v.blocked = old.Verdict, old.blocked
			continue
		}
		group.Go(func() error {
			var live manifest.Object
			if o.Live != nil {
				live = o.Live.Object()
			}
			target := apply.Target{Manifest: o.Item.Manifest(), Options: v.options}
			if v.Verdict = sc.Writer.Applier.Compare(ctx, target, live); len(v.Immutable) > 0 {
				v.blocked = sc.Writer.Applier.Check(ctx, target, live)
			}
			if scalerUnknown != nil && v.Warning == "" && diff.Rescales(target.Object, live) {
				v.Warning = scalerUnknown.Error()
			}
			return nil
		})
	}
	_ = group.Wait() // a comparison cannot fail
	sc.session.verdicts = make(map[manifest.Key]verdict, len(objects))
	for i, v := range verdicts {
		if o := &objects[i]; v.packed.JSON != nil {
			o.Verdict, o.Blocked, sc.session.verdicts[o.Key] = v.Verdict, v.blocked, v
			if v.InSync() {
				o.Status = argo.Synced
			}
		}
	}
}

// Preview returns an object as a sync would leave it. live is nil if it is absent.
func (sc *Scope) Preview(ctx context.Context, item *rollout.Item, live manifest.Object) manifest.Object {
	target := apply.Target{Manifest: item.Manifest(), Options: sc.session.verdicts[item.Key].options}
	return sc.Writer.Applier.Preview(ctx, target, live)
}

func (v *verdict) holdsFor(now *verdict) bool {
	was, is := v.packed.Origin, now.packed.Origin
	return v.Warning == "" && v.fingerprint == now.fingerprint && v.options == now.options && v.writer == now.writer &&
		bytes.Equal(v.packed.JSON, now.packed.JSON) &&
		(len(v.Faults) == 0 || was.File == is.File && was.Line == is.Line && was.Text == is.Text)
}

// undeclared returns an object that no item names. Only if that is certain has it left the source.
func undeclared(entry *cluster.Entry, certain, nowHook bool) Object {
	o := Object{Key: entry.Key, Version: entry.Resource().Version, Live: entry}
	switch {
	case entry.Marks.Hook, nowHook:
	case !certain:
		o.Status = argo.SyncUnknown
	default:
		o.Status, o.Stale = argo.OutOfSync, true
	}
	return o
}

// remembered keeps the objects of the last status on the list while the sources cannot be read.
func (sc *Scope) remembered(desired *Desired) (objects []Object) {
	for _, r := range sc.App.Status.Resources {
		if desired == nil && !r.Hook && !r.RequiresPruning {
			objects = append(objects, Object{Key: r.Key(), Version: r.Version, Status: argo.SyncUnknown})
		}
	}
	return objects
}

// Drifted reports whether the object makes its Application OutOfSync.
func (o *Object) Drifted() bool {
	return o.Refused != nil || o.Status == argo.OutOfSync && (!o.Stale || !o.Live.Extraneous)
}

func (sc *Scope) syncStatus(objects []Object) argo.SyncCode {
	status := argo.Synced
	for i := range objects {
		if objects[i].Drifted() {
			return argo.OutOfSync
		} else if objects[i].Status == argo.SyncUnknown {
			status = argo.SyncUnknown
		}
	}
	if sc.NamespaceMetadataChanged() {
		return argo.OutOfSync
	}
	return status
}

// assess judges each object's health, and returns the worst.
func (sc *Scope) assess(objects []Object) health.Result {
	worst, anyLive, anyAbsent := health.Result{Status: health.Healthy}, false, false
	for i := range objects {
		o := &objects[i]
		switch {
		case o.Err != nil:
			o.Health.Status = health.Unknown
		case o.Live == nil:
			o.Health.Status, anyAbsent = health.Missing, true
			continue
		default:
			var err error
			if o.Health, err = o.Live.Health(sc.Settings.Custom.Health); err != nil {
				o.Err = fmt.Errorf("judging its health: %w", err)
			}
		}
		if o.Status == "" {
			continue
		}
		anyLive = true
		counts := o.Key != sc.App.Key() && (o.Live == nil || !o.Live.Unjudged)
		if counts && health.Worse(worst.Status, o.Health.Status) != worst.Status {
			if worst = (health.Result{Status: o.Health.Status}); worst.Status == health.Degraded {
				worst.Message = manifest.Summary(messageLimit, errors.New(o.Key.String()+": "+o.Health.Message))
			}
		}
	}
	if anyAbsent && !anyLive {
		return health.Result{Status: health.Missing}
	}
	return worst
}
