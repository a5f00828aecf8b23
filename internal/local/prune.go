package local

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// findStale adds to a part the live objects that are tied to it and that no source declares.
func (p *Plan) findStale(ctx context.Context, part *part, owned map[string][]tracked, declared map[manifest.Key]bool) {
	candidates := slices.DeleteFunc(slices.Clone(owned[part.instance]), func(t tracked) bool {
		managed := part.Spec.SyncPolicy != nil && part.Spec.SyncPolicy.ManagedNamespaceMetadata != nil
		return declared[t.key] || managed && rollout.IsNamespace(t.key) && t.key.Name == part.Spec.Destination.Namespace
	})
	slices.SortFunc(candidates, func(a, b tracked) int { return a.key.Compare(b.key) })
	objects, faults := make([]manifest.Object, len(candidates)), make([]error, len(candidates))
	each(len(candidates), func(i int) {
		objects[i], faults[i] = rollout.Direct(p.w.Cluster.client).Get(ctx, candidates[i].resource, candidates[i].key)
	})
	for i, o := range objects {
		if part.report.Errors = append(part.report.Errors, p.w.Faults(part.App, faults[i])...); o != nil && p.isStale(o) {
			p.addStale(part, rollout.Present{Resource: candidates[i].resource, Object: o, Guard: guard(o, part.instance, owned)})
		}
	}
	if len(part.stale) > 0 && len(part.items) == 0 && p.Prune && !p.AllowEmpty && !p.DiffOnly {
		part.report.Errors = append(part.report.Errors,
			part.say("there are no objects, so all would be pruned; give --allow-empty if that is meant"))
	}
}

func (p *Plan) isStale(o manifest.Object) bool {
	// Controllers copy labels, as to a StatefulSet's claims, so a label counts only on what a sync has written.
	written := slices.ContainsFunc(o.Maps("metadata", "managedFields"), func(entry manifest.Object) bool {
		return entry.String("manager") == diff.Manager
	})
	extraneous := strings.Contains(o.Annotation("argocd.argoproj.io/compare-options"), "IgnoreExtraneous")
	return (written || !p.w.settings.Tracking.LabelOnly) && !rollout.MarksOf(o).Hook && (!extraneous || !p.DiffOnly) &&
		o.String("metadata", "deletionTimestamp") == ""
}

func (p *Plan) addStale(part *part, stale rollout.Present) {
	key := stale.Object.Key()
	change := p.w.change(part.App, show.Keep, key, manifest.Manifest{})
	switch spared := stale.Spared("Prune", part.options); {
	case spared != "":
		change.Note = "it has left the source, but " + spared
	case !p.Prune && !p.DiffOnly:
		change.Note = "it has left the source; --prune deletes it"
	default:
		change.Action, change.Note = show.Delete, "it has left the source"
		if reason := stale.Confirmation("Prune", part.options); reason != "" && !p.Confirmed && !p.DiffOnly {
			part.report.Errors = append(part.report.Errors,
				part.say(fmt.Sprintf("deleting %s needs --confirm-deletions, since %s", key, reason)))
		}
	}
	part.stale, part.report.Changes = append(part.stale, stale), append(part.report.Changes, change)
}

// guard returns why a Namespace must not be deleted without a confirmation, or "".
func guard(o manifest.Object, instance string, owned map[string][]tracked) string {
	if !rollout.IsNamespace(o.Key()) {
		return ""
	}
	for _, other := range slices.Sorted(maps.Keys(owned)) {
		holds := func(t tracked) bool { return t.key.Namespace == o.Name() }
		if other != instance && slices.ContainsFunc(owned[other], holds) {
			return "it holds objects of the Application " + other
		}
	}
	return ""
}
