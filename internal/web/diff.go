package web

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/manifest"
)

const (
	maxDiffs     = 100 // objects on a page
	maxDiffLines = 400 // lines of one field
)

// diffs returns what differs in one object, or with the zero reference in all. What a sync would write comes first.
func (s *subject) diffs(ctx context.Context, o api.ObjectRef) (capped[api.ResourceDiff], error) {
	q := s.query(o)
	q.ChangesOnly = true
	list, err := s.Caller.ManagedResources(ctx, q)
	if err != nil {
		return capped[api.ResourceDiff]{}, err
	}
	order := []string{api.Update, api.Prune, api.Create, ""}
	slices.SortStableFunc(list.Items, func(a, b api.ResourceDiff) int {
		return slices.Index(order, a.Action) - slices.Index(order, b.Action)
	})
	return first(list.Items, maxDiffs), nil
}

// A diffLine is a line that only the cluster has (-), that only the source has (+), or that both have.
type diffLine struct{ Sign, Text string }

// changeLines shows both values of a field, and of long ones only the lines that differ.
func changeLines(c api.Change) capped[diffLine] {
	live, desired := valueText(c.Live), valueText(c.Desired)
	var lines []diffLine
	if live != desired && strings.Count(live, "\n") > 1 && strings.Count(desired, "\n") > 1 {
		for line := range strings.Lines(show.Hunks(live, desired)) {
			if line = strings.TrimSuffix(line, "\n"); strings.HasPrefix(line, "@") {
				lines = append(lines, diffLine{"@", line})
			} else if line != "" {
				lines = append(lines, diffLine{line[:1], line[1:]})
			}
		}
		return first(lines, maxDiffLines)
	}
	for _, side := range []diffLine{{"-", live}, {"+", desired}} {
		for line := range strings.Lines(side.Text) {
			lines = append(lines, diffLine{side.Sign, strings.TrimSuffix(line, "\n")})
		}
	}
	return first(lines, maxDiffLines)
}

// valueText writes a value as YAML, so that "1" and 1 differ.
func valueText(value jsontext.Value) string {
	if len(value) == 0 {
		return ""
	}
	decoded, err := manifest.ReadValue(jsontext.NewDecoder(strings.NewReader(string(value))))
	if err != nil {
		return string(value)
	}
	text, err := manifest.EncodeValue(decoded)
	if err != nil {
		return string(value)
	}
	return string(text)
}
