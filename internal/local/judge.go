package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// A judgement is the comparison of one object.
type judgement struct {
	change   show.Change
	warnings error
	fault    error
}

func (p *Plan) compare(ctx context.Context, part *part, live *survey) {
	items := part.items
	if part.options.On("CreateNamespace") && !p.DiffOnly {
		namespace, err := appstate.NamespaceOf(ctx, p.w.Cluster.client, part.Application, items)
		if part.report.Errors = p.w.Faults(part.App, err); namespace != nil {
			items = append([]*rollout.Item{namespace}, items...)
		}
	}
	judgements := make([]judgement, len(items))
	each(len(items), func(i int) { judgements[i] = p.judge(ctx, part, items[i], live) })
	for _, j := range judgements {
		if j.change.Action != "" {
			part.report.Changes = append(part.report.Changes, j.change)
		}
		part.report.Warnings = append(part.report.Warnings, p.w.Faults(part.App, j.warnings)...)
		part.report.Errors = append(part.report.Errors, p.w.Faults(part.App, j.fault)...)
	}
}

func (p *Plan) judge(ctx context.Context, part *part, item *rollout.Item, survey *survey) (j judgement) {
	if item.Hook && (p.DiffOnly || p.SkipHooks || !slices.ContainsFunc(syncStages, item.RunsAt)) {
		return j
	}
	target, m := item.Target(part.options), item.Manifest()
	p.tune(part, item, &target.Options)
	if j.fault = item.Fault(part.options); errors.Is(j.fault, kube.ErrUnknownKind) && p.defined[item.Key.GroupKind()] {
		j.fault = nil
	}
	var live manifest.Object
	if item.Unserved == nil && j.fault == nil && !item.Hook {
		live, j.fault = survey.read(ctx, item)
	} else if !errors.Is(item.Unserved, kube.ErrUnknownKind) {
		j.fault = cmp.Or(j.fault, item.Unserved)
	}
	if j.fault != nil {
		if _, placed := errors.AsType[*manifest.Error](j.fault); !placed {
			j.fault = m.Fault(nil, j.fault)
		}
		return j
	}
	compared := target
	if compared.Replace = false; live["spec"] != nil {
		if err := rollout.NoteScaler(ctx, survey.Live, item.Key, &compared.Options); err != nil &&
			diff.Rescales(m.Object, live) {
			j.fault = m.Fault(nil, err)
			return j
		}
	}
	verdict := p.applier.Compare(ctx, compared, live)
	for _, fault := range verdict.Faults {
		j.warnings = errors.Join(j.warnings, fault)
	}
	if verdict.InSync() {
		return j
	}
	j.warnings, j.fault = nil, p.applier.Check(ctx, compared, live)
	if verdict.Warning != "" {
		j.warnings = m.Fault(nil, errors.New(verdict.Warning))
	}
	switch {
	case item.Hook:
		j.change = p.w.change(part.App, show.Run, item.Key, m)
		j.change.Name = cmp.Or(j.change.Name, m.Object.String("metadata", "generateName"))
		j.change.Note = strings.Trim(fmt.Sprint(item.Stages), "[]") + " hook"
	case verdict.Missing:
		j.change = p.w.change(part.App, show.Create, item.Key, m)
		j.change.Patch = show.Unified(nil, part.scrubObject(m.Object))
	default:
		j.change = p.w.change(part.App, show.Update, item.Key, m)
		j.change.Fields, j.change.Added = part.fields(m, verdict.Changes), part.fields(m, verdict.Added)
		if len(verdict.Immutable) > 0 && j.fault == nil {
			j.change.Note = "it is deleted and created anew"
		}
		p.noteOwner(part, live, &j)
	}
	return j
}

var syncStages = []rollout.Stage{rollout.PreSync, rollout.Sync, rollout.PostSync, rollout.SyncFail}

// noteOwner says so where a sync would take an object from another Application.
func (p *Plan) noteOwner(part *part, live manifest.Object, j *judgement) {
	data, _ := manifest.Object{"metadata": live["metadata"]}.JSON() // it was read from JSON
	header, _ := kube.ReadHeader(data)
	owner := p.w.settings.Tracking.Owner(live.Key(), header.Labels, header.Annotations)
	if owner == "" || part.instance == "" || owner == part.instance {
		return
	}
	shared := fmt.Errorf("%s belongs to the Application %s now", live.Key(), owner)
	if part.options.On("FailOnSharedResource") {
		j.fault = errors.Join(j.fault, shared)
	} else {
		j.warnings = errors.Join(j.warnings, shared)
	}
}

// fields describes changes without the values that the render took from Secrets. A field that holds one now has held
// an earlier one, which nobody knows, so that is hidden too.
func (a *App) fields(m manifest.Manifest, changes []diff.Change) []show.Field {
	fields := show.Fields(m, changes)
	for i, f := range fields {
		fields[i].From, fields[i].To = a.scrubValue(f.From), a.scrubValue(f.To)
		if f.From != nil && !reflect.DeepEqual(f.To, fields[i].To) {
			fields[i].From = "(hidden)"
		}
	}
	return fields
}

func (a *App) scrubObject(o manifest.Object) manifest.Object {
	return a.scrubValue(map[string]any(o)).(map[string]any)
}

func (a *App) scrubValue(value any) any {
	switch value := value.(type) {
	case string:
		return a.scrub(value)
	case map[string]any:
		out := make(map[string]any, len(value))
		for key, child := range value {
			out[key] = a.scrubValue(child)
		}
		return out
	case []any:
		out := make([]any, len(value))
		for i, item := range value {
			out[i] = a.scrubValue(item)
		}
		return out
	default:
		return value
	}
}
