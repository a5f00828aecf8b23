package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

const (
	// excerptContext is how many lines are shown above and below that of a fault.
	excerptContext = 2
	// maxFaults bounds the faults of one answer, or of one object.
	maxFaults = 100
)

// renderError gives the error of a render its code.
func renderError(err error) error {
	if _, known := errors.AsType[*api.Error](err); known {
		return err
	}
	return coded(api.FailedPrecondition, "", err)
}

// Manifests renders an Application.
func (c *Caller) Manifests(ctx context.Context, q api.GetManifests) (*api.Manifests, error) {
	l, err := c.look(ctx, q.AppRef, "get")
	if err != nil {
		return nil, err
	}
	defer l.close()
	if err := l.renderAt(ctx, q.At, q.NoCache); err != nil {
		return nil, renderError(err)
	}
	answer := &api.Manifests{
		Namespace: l.App.Spec.Destination.Namespace, Server: l.To.Server, Revision: l.desired.Revision,
	}
	if types := l.desired.Result.Types; len(types) == 1 {
		answer.SourceType = types[0]
	}
	for _, item := range l.desired.Items {
		answer.Manifests = append(answer.Manifests, jsonOf(l.veil(diff.Redact(item.Manifest().Object), nil)))
	}
	return answer, nil
}

// ManagedResources compares an Application's objects with its sources. Hooks are left out, as in Argo CD.
func (c *Caller) ManagedResources(ctx context.Context, q api.ResourceQuery) (*api.List[api.ResourceDiff], error) {
	l, err := c.look(ctx, q.Ref(), "get")
	if err != nil {
		return nil, err
	}
	defer l.close()
	if err := l.renderAt(ctx, q.At, false); err != nil {
		return nil, renderError(err)
	}
	list := &api.List[api.ResourceDiff]{}
	for _, o := range l.Compare(ctx, l.desired).Objects {
		quiet := o.Status == argo.Synced && len(o.Added)+len(o.Faults) == 0
		if o.Status == "" || q.ChangesOnly && quiet || !equalIfSet(q.Group, o.Key.Group) ||
			!equalIfSet(q.Kind, o.Key.Kind) || !equalIfSet(q.Namespace, o.Key.Namespace) || !equalIfSet(q.Name, o.Key.Name) {
			continue
		}
		d := l.difference(ctx, &o)
		if !q.ChangesOnly {
			l.addStates(ctx, &d, &o)
		}
		list.Items = append(list.Items, d)
	}
	return list, ctx.Err()
}

// actionOf returns what a sync that prunes would do to an object, or "".
func actionOf(o *appstate.Object) string {
	switch {
	case o.Status != argo.OutOfSync:
		return ""
	case o.Stale:
		return api.Prune
	case o.Live == nil:
		return api.Create
	default:
		return api.Update
	}
}

func (l *look) difference(ctx context.Context, o *appstate.Object) api.ResourceDiff {
	d := api.ResourceDiff{ObjectRef: api.RefOf(o.Key, o.Version), Action: actionOf(o), Warning: l.scrub(o.Warning)}
	d.Modified, d.Faults = d.Action != "", l.faults(ctx, "", l.faultsOf(o)...)
	if o.Item != nil {
		d.File, d.Line = o.Item.Packed.Origin.File, o.Item.Packed.Origin.Line
		d.Changes, d.Added = l.changes(o, o.Changes, true), l.changes(o, o.Added, false)
	}
	return d
}

// faultsOf returns all that is wrong with an object.
func (l *look) faultsOf(o *appstate.Object) []error {
	faults := []error{o.Refused, o.Err, o.Blocked}
	if o.Item != nil {
		faults = append(faults, o.Item.Fault(l.Options()))
	}
	for _, fault := range o.Faults {
		faults = append(faults, fault)
	}
	return faults
}

func (l *look) addStates(ctx context.Context, d *api.ResourceDiff, o *appstate.Object) {
	var live, target, predicted manifest.Object
	if o.Live != nil {
		live = o.Live.Object()
		d.UID, d.ResourceVersion = live.String("metadata", "uid"), live.String("metadata", "resourceVersion")
	}
	if o.Item != nil {
		target, predicted = diff.Prepare(o.Item.Manifest().Object, nil), live
		if d.Modified {
			predicted = l.Preview(ctx, o.Item, live)
		}
	}
	_, target = l.redactPair(live, target)
	live, predicted = l.redactPair(live, predicted)
	d.TargetState, d.LiveState = jsonOf(target), jsonOf(live)
	live.Delete("metadata", "managedFields")
	predicted.Delete("metadata", "managedFields")
	d.NormalizedLiveState, d.PredictedLiveState = jsonOf(live), jsonOf(predicted)
}

func (l *look) changes(o *appstate.Object, changes []diff.Change, inSource bool) (shown []api.Change) {
	masked := l.maskedAnnotations(o.Key)
	for _, change := range changes {
		live, desired := l.scrubbed(change.Live, change.Desired), l.scrubbed(change.Desired, nil)
		if path := change.Path; len(masked) > 0 && len(path) > 1 && path[1].Field == "annotations" &&
			(len(path) == 2 || slices.Contains(masked, path[2].Field)) {
			live, desired = maskIfSet(live), maskIfSet(desired)
		}
		c := api.Change{
			Path: l.scrub(change.Path.String()), Live: valueOf(live), Desired: valueOf(desired), Manager: change.Manager,
		}
		if inSource {
			c.File, c.Line = o.Item.Packed.Origin.File, o.Item.Manifest().Line(change.Path)
		}
		shown = append(shown, c)
	}
	return shown
}

func maskIfSet(value any) any {
	if value == nil {
		return nil
	}
	return mask
}

func valueOf(value any) jsontext.Value {
	if value == nil {
		return nil
	}
	data, _ := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // it came from JSON
	return data
}

// Faults returns an Application's errors and warnings one by one, each with its place in the source where it has one.
func (c *Caller) Faults(ctx context.Context, ref api.AppRef) (*api.List[api.Fault], error) {
	app, err := c.app(ctx, ref, "get")
	if err != nil {
		return nil, err
	}
	l, err := c.open(app)
	if err != nil {
		return &api.List[api.Fault]{Items: []api.Fault{{Type: argo.InvalidSpecError, Message: err.Error()}}}, nil
	}
	defer l.close()
	if err := l.renderAt(ctx, api.Revisions{}, false); err != nil {
		kind := argo.ComparisonError
		if _, inSpec := errors.AsType[appstate.SpecError](err); inSpec {
			kind = argo.InvalidSpecError
		}
		return &api.List[api.Fault]{Items: l.faults(ctx, kind, err)}, ctx.Err()
	}
	list, findings := &api.List[api.Fault]{}, l.Findings(l.desired, l.Compare(ctx, l.desired))
	for _, kind := range slices.Sorted(maps.Keys(findings)) {
		list.Items = append(list.Items, l.faults(ctx, kind, findings[kind]...)...)
	}
	return list, ctx.Err()
}

// faults describes errors, those that are joined one by one.
func (l *look) faults(ctx context.Context, kind string, errs ...error) (faults []api.Fault) {
	for _, err := range manifest.Split(errors.Join(errs...)) {
		fault := api.Fault{Type: kind, Message: l.scrub(manifest.Summary(messageLimit, err))}
		if slices.ContainsFunc(faults, func(f api.Fault) bool { return f.Message == fault.Message }) {
			continue
		}
		if at, placed := errors.AsType[*manifest.Error](err); placed {
			fault.File, fault.Line, fault.Object, fault.Field = at.File, at.Line, at.Object, l.scrub(at.Path.String())
			for _, line := range l.excerpt(ctx, at) {
				fault.Excerpt = append(fault.Excerpt, api.SourceLine{Number: line.Number, Text: l.scrub(line.Text)})
			}
		}
		if faults = append(faults, fault); len(faults) == maxFaults {
			break
		}
	}
	return faults
}

// excerpt returns the lines around a fault, unless they may be a Secret's.
func (l *look) excerpt(ctx context.Context, at *manifest.Error) []manifest.SourceLine {
	if at.Line == 0 || l.inputs == nil {
		return nil
	}
	if l.desired != nil {
		for _, item := range l.desired.Items {
			if o := item.Packed.Origin; o.File == at.File && o.Line > 0 && o.Line <= at.Line &&
				at.Line <= o.Line+strings.Count(strings.TrimSuffix(o.Text, "\n"), "\n") {
				return item.Manifest().Excerpt(at.Line, excerptContext)
			}
		}
		return nil
	}
	// A file that does not render has no objects to judge by. Only a word can tell that it may hold a secret.
	for i, one := range l.inputs.AllSources() {
		snapshot, err := l.service.snapshot(ctx, l.Rules, one, l.inputs.AllRevisions()[i], time.Time{})
		if err != nil {
			continue
		}
		if text, err := snapshot.Tree.ReadFile(at.File); err == nil {
			return plainExcerpt(string(text), at.Line)
		}
	}
	return nil
}

func plainExcerpt(text string, around int) (lines []manifest.SourceLine) {
	const width = 160
	lower := strings.ToLower(text)
	for _, word := range []string{"secret", "stringdata", "passw", "token", "private", "\x00"} {
		if strings.Contains(lower, word) {
			return nil
		}
	}
	number := 0
	for line := range strings.Lines(text) {
		if number++; number >= around-excerptContext && number <= around+excerptContext {
			line = strings.TrimRight(line[:min(len(line), width)], " \t\r\n")
			lines = append(lines, manifest.SourceLine{Number: number, Text: strings.ToValidUTF8(line, "")})
		}
	}
	return lines
}
