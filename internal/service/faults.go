package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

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
