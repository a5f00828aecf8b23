package appset

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/itchyny/gojq"

	"github.com/plumbcd/plumb/internal/appset/generate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

const (
	jqTimeout = time.Second
	maxPaths  = 10_000
)

// A path leads into an object. Its steps are strings for maps and ints for lists.
type path = []any

// An ignoredPath is one pointer or expression of ignoreApplicationDifferences.
type ignoredPath struct {
	app   string // empty for all
	paths func(context.Context, manifest.Object) ([]path, error)
}

func compileIgnored(rules []argo.SetIgnoredPath) ([]ignoredPath, error) {
	var ignored []ignoredPath
	for i, rule := range rules {
		for _, pointer := range rule.JSONPointers {
			if !strings.HasPrefix(pointer, "/") {
				return nil, fmt.Errorf("ignoreApplicationDifferences[%d]: the pointer %q must start with a slash", i,
					pointer)
			}
			ignored = append(ignored, ignoredPath{rule.Name,
				func(_ context.Context, o manifest.Object) ([]path, error) {
					return []path{follow(jsontext.Pointer(pointer), o)}, nil
				}})
		}
		for _, expression := range rule.JQPathExpressions {
			var code *gojq.Code
			query, err := gojq.Parse("path(" + expression + "\n)")
			if err == nil {
				code, err = gojq.Compile(query)
			}
			if err != nil {
				return nil, fmt.Errorf("ignoreApplicationDifferences[%d]: %s: %w", i, expression, err)
			}
			ignored = append(ignored, ignoredPath{rule.Name,
				func(ctx context.Context, o manifest.Object) ([]path, error) {
					return jqPaths(ctx, code, o)
				}})
		}
	}
	return ignored, nil
}

func follow(pointer jsontext.Pointer, o manifest.Object) (steps path) {
	for token := range pointer.Tokens() {
		parent, _ := valueAt(o, steps)
		_, inMap := parent.(map[string]any)
		if index, err := strconv.Atoi(token); err == nil && !inMap {
			steps = append(steps, index)
		} else {
			steps = append(steps, token)
		}
	}
	return steps
}

func jqPaths(ctx context.Context, code *gojq.Code, o manifest.Object) ([]path, error) {
	ctx, cancel := context.WithTimeout(ctx, jqTimeout)
	defer cancel()
	var input any // with the numbers that gojq knows
	if data, err := o.JSON(); err != nil || json.Unmarshal(data, &input) != nil {
		return nil, err
	}
	var paths []path
	for results := code.RunWithContext(ctx, input); len(paths) < maxPaths && ctx.Err() == nil; {
		// An error, as from looping over a list that is not there, ends the paths.
		result, _ := results.Next()
		steps, ok := result.(path)
		if !ok && ctx.Err() == nil {
			return paths, nil
		} else if len(steps) > 0 {
			paths = append(paths, steps)
		}
	}
	return nil, fmt.Errorf("an expression of ignoreApplicationDifferences does not end within %s", jqTimeout)
}

// keepIgnored gives target the live values of the ignored fields. Unlike leaving them out of a patch, this keeps them
// when something else in their list changes.
func keepIgnored(ctx context.Context, ignored []ignoredPath, target, live manifest.Object) error {
	applied := false
	for _, rule := range ignored {
		if rule.app != "" && rule.app != live.Name() {
			continue
		}
		inLive, err := rule.paths(ctx, live)
		if err != nil {
			return err
		}
		inTarget, err := rule.paths(ctx, target)
		if err != nil {
			return err
		}
		applied = true
		copyPaths(target, live, inTarget, inLive)
	}
	if !applied {
		return nil
	}
	// Removing a field can leave a part empty, which is then spelt as it would be in the live Application.
	var app argo.Application
	data, err := target.JSON()
	if err == nil {
		err = json.Unmarshal(data, &app)
	}
	clear(target)
	maps.Copy(target, comparableForm(app.Meta, generate.Normalize(app.Spec)))
	return err
}

func copyPaths(target, live manifest.Object, inTarget, inLive []path) {
	isItem := func(p path) bool { _, is := p[len(p)-1].(int); return is }
	inList := func(p path) bool {
		return slices.ContainsFunc(p, func(step any) bool { _, is := step.(int); return is })
	}
	among := func(paths []path, p path) bool {
		return slices.ContainsFunc(paths, func(other path) bool { return reflect.DeepEqual(p, other) })
	}
	// Items of a list may have moved. If both sides have as many matches, those are the same ones in order.
	paired := len(inTarget) == len(inLive)
	for _, p := range slices.Backward(inTarget) {
		if isItem(p) || !inList(p) || paired || among(inLive, p) {
			edit(map[string]any(target), p, nil, false)
		}
	}
	for i, p := range inLive {
		value, present := valueAt(live, p)
		if paired && inList(p) && !isItem(p) {
			p = inTarget[i]
		}
		if present && (isItem(p) || !inList(p) || among(inTarget, p)) {
			edit(map[string]any(target), p, value, true)
		}
	}
}

func valueAt(o manifest.Object, p path) (any, bool) {
	value, present := any(map[string]any(o)), true
	for _, step := range p {
		m, _ := value.(map[string]any)
		list, _ := value.([]any)
		if key, isKey := step.(string); isKey {
			value, present = m[key]
		} else if index, isIndex := step.(int); isIndex && index >= 0 && index < len(list) {
			value = list[index]
		} else {
			return nil, false
		}
	}
	return manifest.Object{"": value}.Clone()[""], present
}

// edit returns a container with a value put at a path, or else with what is there removed. An item is inserted.
func edit(container any, p path, value any, put bool) any {
	m, isMap := container.(map[string]any)
	list, isList := container.([]any)
	switch step := p[0].(type) {
	case string:
		if container == nil && put {
			m, isMap = map[string]any{}, true
		}
		switch {
		case !isMap:
			return container
		case len(p) > 1:
			if value = edit(m[step], p[1:], value, put); value != nil {
				m[step] = value
			}
		case put:
			m[step] = value
		default:
			delete(m, step)
		}
		return m
	case int:
		switch inside := step >= 0 && step < len(list); {
		case len(p) == 1 && put && (isList || container == nil):
			return slices.Insert(list, min(step, len(list)), value)
		case len(p) == 1 && inside:
			return slices.Delete(list, step, step+1)
		case inside:
			list[step] = edit(list[step], p[1:], value, put)
		}
	}
	return container
}
