package local

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/render/tool"
	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// A helmValue is a value that a chart is given, and the place where it was last set.
type helmValue struct {
	path  manifest.Path
	value any
	// in is the document, and at the way through it. in is empty for a flag.
	in manifest.Manifest
	at manifest.Path
}

// traceValue moves a finding in a template's output to the Helm value that caused it. It takes a value only if that
// equals the faulty one, the template names it, and no other fits as well.
func (c *checker) traceValue(app *App, m manifest.Manifest, fault *manifest.Error, f *show.Finding) {
	input := slices.IndexFunc(app.inputs, func(in render.Input) bool {
		_, err := in.Snapshot.Tree.Stat(m.Origin.File)
		return err == nil
	})
	if input < 0 || app.result.Types[input] != render.TypeHelm {
		return
	}
	template := readText(app.inputs[input].Snapshot.Tree, m.Origin.File)
	helpers := readText(app.inputs[input].Snapshot.Tree, path.Join(path.Dir(m.Origin.File), "_helpers.tpl"))
	if _, missing := errors.AsType[*schema.MissingFieldError](fault.Err); missing {
		return
	}
	_, misnamed := errors.AsType[*schema.UnknownFieldError](fault.Err)
	faulty := fault.Path.In(map[string]any(m.Object))
	f.Line = onlyLine(template, func(line string) bool {
		if !setsField(line, fault.Path) {
			return false
		}
		_, written, _ := strings.Cut(line, ":")
		value, _ := manifest.DecodeValue("", []byte(written))
		return misnamed || reflect.DeepEqual(value, faulty)
	})
	if f.Line > 0 { // the template itself says it
		return
	}
	type place struct {
		app   *App
		input int
	}
	once, _ := c.values.LoadOrStore(place{app, input}, sync.OnceValue(func() []helmValue { return valuesOf(app, input) }))
	var best helmValue
	var bestUse use
	tied := false
	for _, v := range once.(func() []helmValue)() {
		if !reflect.DeepEqual(v.value, faulty) && (!isScalar(faulty) || fmt.Sprint(v.value) != fmt.Sprint(faulty)) {
			continue
		}
		if u := fit(v.path, fault.Path, template, helpers); u.score > bestUse.score {
			best, bestUse, tied = v, u, false
		} else if u.score == bestUse.score {
			tied = true
		}
	}
	if bestUse.score > 0 && !tied {
		f.Line = bestUse.line
		c.pointAt(app, m, best, f)
	}
}

func (c *checker) pointAt(app *App, m manifest.Manifest, v helmValue, f *show.Finding) {
	used := f.File
	if f.Line > 0 {
		used += fmt.Sprintf(":%d", f.Line)
	}
	if v.in.Object == nil {
		f.Note = fmt.Sprintf("the value %s is set by a parameter", v.path)
		return
	}
	f.File, f.RepoFile = c.locate(app, v.in.Origin.File)
	f.Line, f.Note = v.in.Line(v.at), fmt.Sprintf("the value %s is used in %s", v.path, used)
	// The lines around it may hold passwords, and so may its own if that has more than one value.
	for _, line := range (manifest.Manifest{Object: m.Object, Origin: v.in.Origin}).Excerpt(f.Line, 0) {
		if !strings.ContainsAny(line.Text, "{,") {
			f.Excerpt = append(f.Excerpt, line)
		}
	}
}

func isScalar(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return false
	}
	return true
}

func readText(tree source.Tree, name string) string {
	data, _ := tree.ReadFile(name) // what cannot be read gives no hint
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(tool.UTF8(data)))
}

// onlyLine returns the number of the one line that matches, or 0.
func onlyLine(template string, matches func(line string) bool) (found int) {
	for i, line := range strings.Split(template, "\n") {
		if matches(line) {
			if found > 0 {
				return 0
			}
			found = i + 1
		}
	}
	return found
}

func setsField(line string, field manifest.Path) bool {
	return len(field) > 0 && strings.HasPrefix(strings.TrimLeft(line, " -"), field[len(field)-1].Field+":")
}

// A use is where a template takes a value. Its score is 0 if none does, and its line 0 if a helper does.
type use struct{ score, line int }

// fit says how well a value's path explains a field.
func fit(value, field manifest.Path, template, helpers string) use {
	best := named(value, field, template, helpers)
	// toYaml and range carry the last steps of a value's path over to the field.
	for v, f := len(value)-1, len(field)-1; v > 0 && f >= 0; v, f = v-1, f-1 {
		becameName := v == len(value)-1 && f > 0 && !value[v].InList && field[f-1].Label == value[v].Field
		if !becameName && (value[v].InList != field[f].InList || value[v].Field != field[f].Field) {
			break
		}
		if u := named(value[:v], nil, template, helpers); u.score > 0 && best.score < 1+len(value)-v {
			best = use{1 + len(value) - v, u.line}
		}
	}
	return best
}

// named finds where a template names a value. The line that sets the field scores highest.
func named(value, field manifest.Path, template, helpers string) (found use) {
	const sameLine = 100
	reference := regexp.MustCompile(`\.Values\.` + regexp.QuoteMeta(value.String()) + `($|[^\w.])`)
	for i, line := range strings.Split(template+"\n"+helpers, "\n") {
		if !strings.Contains(line, ".Values.") || !reference.MatchString(line) {
			continue
		}
		here := use{1, i + 1}
		if i > strings.Count(template, "\n") {
			here.line = 0
		}
		if setsField(line, field) {
			return use{sameLine, here.line}
		}
		found = cmp.Or(found, here)
	}
	return found
}

// valuesOf returns every value that one chart of an App is given, maps and lists too.
func valuesOf(app *App, input int) []helmValue {
	in := app.inputs[input]
	options, values := cmp.Or(in.Source.Helm, &argo.Helm{}), map[string]helmValue{}
	add := func(value any, doc manifest.Manifest, root manifest.Path, inText bool) {
		eachValue(value, nil, func(at manifest.Path, value any) {
			v := helmValue{path: at, value: value, in: doc, at: root}
			if !inText {
				v.at = slices.Concat(root, at)
			}
			values[at.String()] = v
		})
	}
	for _, name := range slices.Concat([]string{"values.yaml"}, options.ValueFiles) {
		tree, file := in.Snapshot.Tree, path.Join(in.Source.Path, name)
		ref, rest, _ := strings.Cut(name, "/")
		if i := slices.IndexFunc(app.inputs, func(in render.Input) bool { return "$"+in.Source.Ref == ref }); i >= 0 {
			tree, file = app.inputs[i].Snapshot.Tree, rest
		} else if ref == "" {
			file = rest
		}
		text := readText(tree, file)
		value, _ := manifest.DecodeValue(file, []byte(text)) // Helm has read it
		origin := manifest.Origin{File: file, Line: 1, Text: text}
		add(value, manifest.Manifest{Object: manifest.Object{}, Origin: origin}, nil, false)
	}
	spec := manifest.Fields("spec", "source", "helm")
	if len(app.Spec.Sources) > 0 {
		spec = manifest.Fields("spec", "sources").Item(input, "").Field("helm")
	}
	if object := spec.Field("valuesObject").In(map[string]any(app.Declared.Object)); object != nil {
		add(object, app.Declared, spec.Field("valuesObject"), false)
	} else if inline, err := manifest.DecodeValue("", []byte(options.Values)); err == nil {
		add(inline, app.Declared, spec.Field("values"), true)
	}
	for _, parameter := range options.Parameters {
		at := manifest.Fields(strings.Split(parameter.Name, ".")...)
		values[parameter.Name] = helmValue{path: at, value: parameter.Value}
	}
	return slices.Collect(maps.Values(values))
}

// eachValue visits everything below a value.
func eachValue(value any, at manifest.Path, visit func(manifest.Path, any)) {
	if len(at) > 0 {
		visit(at, value)
	}
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			eachValue(child, at.Field(key), visit)
		}
	case []any:
		for i, item := range value {
			eachValue(item, at.Item(i, ""), visit)
		}
	}
}
