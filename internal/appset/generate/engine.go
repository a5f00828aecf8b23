package generate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/gotemplate"
)

var textLimits = gotemplate.Limits{Size: 4 << 20, Time: 10 * time.Second}

// An engine fills in the templates of one set. It parses each text once.
type engine struct {
	ctx        context.Context
	goTemplate bool
	options    []string
	parsed     map[string]*template.Template
}

func newEngine(ctx context.Context, spec *argo.SetSpec) (*engine, error) {
	known := []string{"missingkey=default", "missingkey=invalid", "missingkey=zero", "missingkey=error"}
	for _, option := range spec.GoTemplateOptions {
		if spec.GoTemplate && !slices.Contains(known, option) {
			return nil, fmt.Errorf("goTemplateOptions has %q, which is none of %s", option, strings.Join(known, ", "))
		}
	}
	e := &engine{ctx: ctx, goTemplate: spec.GoTemplate}
	return e.with(spec.GoTemplateOptions...), nil
}

// with returns a new engine that has other options.
func (e *engine) with(options ...string) *engine {
	return &engine{e.ctx, e.goTemplate, options, map[string]*template.Template{}}
}

func (e *engine) text(text string, p params) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	if !e.goTemplate {
		return substitute(text, p), nil
	}
	t := e.parsed[text]
	if t == nil {
		var err error
		if t, err = template.New("").Funcs(functions()).Option(e.options...).Parse(text); err != nil {
			return "", shorten(err)
		}
		gotemplate.Bound(t)
		e.parsed[text] = t
	}
	var out strings.Builder
	if err := textLimits.Execute(e.ctx, t, &out, p); err != nil {
		return "", shorten(err)
	}
	return out.String(), nil
}

var templatePlace = regexp.MustCompile(`^template: :(\d+)(?::\d+)?: (?:executing "" )?`)

func shorten(err error) error {
	return errors.New(templatePlace.ReplaceAllString(err.Error(), "line $1: "))
}

// substitute replaces each {{key}} that names a parameter. Any other stays as it is written.
func substitute(text string, p params) string {
	var out strings.Builder
	for {
		before, rest, _ := strings.Cut(text, "{{")
		key, after, closed := strings.Cut(rest, "}}")
		if !closed {
			return out.String() + text
		}
		value, known := p[strings.TrimSpace(key)].(string)
		if !known {
			value = "{{" + key + "}}"
		}
		out.WriteString(before)
		out.WriteString(value)
		text = after
	}
}

// A fieldError is an error in one field of a template.
type fieldError struct {
	path string
	err  error
}

func (f *fieldError) Error() string { return strings.TrimPrefix(f.path, ".") + ": " + f.err.Error() }

func within(step string, err error) error {
	if inner, ok := errors.AsType[*fieldError](err); ok {
		return &fieldError{step + inner.path, inner.err}
	}
	return &fieldError{step, err}
}

// value returns a copy of a JSON value with each key and string filled in on its own, so that no parameter can add a
// field. As in Argo CD, a key whose value is null is left out.
func (e *engine) value(value any, p params) (any, error) {
	switch v := value.(type) {
	case string:
		return e.text(v, p)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			var err error
			if list[i], err = e.value(item, p); err != nil {
				return nil, within(fmt.Sprintf("[%d]", i), err)
			}
		}
		return list, nil
	case map[string]any:
		return e.object(v, p)
	}
	return value, nil
}

func (e *engine) object(object map[string]any, p params) (map[string]any, error) {
	filled := make(map[string]any, len(object))
	for _, key := range sortedKeys(object) {
		if object[key] == nil {
			continue
		}
		name, err := e.text(key, p)
		if err == nil {
			filled[name], err = e.value(object[key], p)
		}
		if err != nil {
			return nil, within("."+key, err)
		}
	}
	return filled, nil
}

func sortedKeys[V any](m map[string]V) []string {
	keys := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	return keys
}
