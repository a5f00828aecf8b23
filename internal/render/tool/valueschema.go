package tool

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/plumbcd/plumb/manifest"
)

// checkValues holds values to the schemas of a chart and its subcharts. Helm's own check would let a $ref read the
// worker's disk and network. scope leads to the chart's values.
func (s *session) checkValues(
	top *loadedChart, c *chart.Chart, values map[string]any, scope []string, place placer,
) error {
	var faults []error
	if c.Schema != nil {
		file := path.Join(top.dir.Path, strings.TrimPrefix(c.ChartFullPath(), top.Name()), "values.schema.json")
		schema, err := s.compileSchema(File{Name: strings.TrimPrefix(file, "/"), Data: c.Schema})
		if err != nil {
			return err
		}
		if invalid, ok := errors.AsType[*jsonschema.ValidationError](schema.Validate(values)); ok {
			faults = violations(invalid, scope, place)
			slices.SortFunc(faults, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
		}
	}
	for _, sub := range c.Dependencies() {
		if scoped, ok := values[sub.Name()].(map[string]any); ok {
			faults = append(faults, s.checkValues(top, sub, scoped, append(slices.Clip(scope), sub.Name()), place))
		}
	}
	return errors.Join(faults...)
}

func (s *session) compileSchema(file File) (*jsonschema.Schema, error) {
	const url = "file:///values.schema.json"
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(file.Data))
	if err != nil {
		return nil, syntaxOr(file, "the schema is no JSON")
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(schemaLoader{s})
	var schema *jsonschema.Schema
	if err = compiler.AddResource(url, doc); err == nil {
		schema, err = compiler.Compile(url)
	}
	if err != nil {
		return nil, &manifest.Error{File: file.Name, Err: errors.New(strings.ReplaceAll(err.Error(), url, ""))}
	}
	return schema, nil
}

type schemaLoader struct{ *session }

func (l schemaLoader) Load(url string) (any, error) {
	switch scheme, _, _ := strings.Cut(url, ":"); scheme {
	case "urn":
		return true, nil // as in Helm, it permits anything
	case "http", "https":
		reply, err := l.obtain(Remote{URL: url})
		if err != nil {
			return nil, err
		}
		return jsonschema.UnmarshalJSON(bytes.NewReader(reply.Data))
	default:
		return nil, errors.New("a $ref must lead into the schema itself, or to an HTTP URL")
	}
}

// violations gives one fault for each rule that is broken, at the last layer that sets the value, without the value.
func violations(e *jsonschema.ValidationError, scope []string, place placer) []error {
	var faults []error
	for _, cause := range e.Causes {
		faults = append(faults, violations(cause, scope, place)...)
	}
	if len(faults) > 0 {
		return faults
	}
	var rule string
	switch k := e.ErrorKind.(type) {
	case *kind.Pattern:
		rule = "want a match for " + k.Want
	case *kind.Format:
		rule = "want the format " + k.Want
	case *kind.Minimum, *kind.Maximum, *kind.ExclusiveMinimum, *kind.ExclusiveMaximum, *kind.MultipleOf:
		_, limit, _ := strings.Cut(k.LocalizedString(message.NewPrinter(language.English)), "want")
		rule = k.KeywordPath()[0] + " is" + limit
	default:
		rule = k.LocalizedString(message.NewPrinter(language.English))
	}
	fault := &manifest.Error{Err: errors.New("breaks the chart's values.schema.json: " + rule)}
	for _, step := range slices.Concat(scope, e.InstanceLocation) {
		if i, err := strconv.Atoi(step); err == nil {
			fault.Path = fault.Path.Item(i, "")
		} else {
			fault.Path = fault.Path.Field(step)
		}
	}
	// A map is made of many layers, so only a key that does not belong in it has a place.
	switch k := e.ErrorKind.(type) {
	case *kind.AdditionalProperties:
		fault.File, fault.Line = place(fault.Path.Field(slices.Min(k.Properties)))
	case *kind.Required:
	default:
		if len(fault.Path) > 0 {
			fault.File, fault.Line = place(fault.Path)
		}
	}
	if len(fault.Path) == 0 {
		fault.Err = errors.New("the values break the chart's values.schema.json: " + rule)
	}
	return []error{fault}
}
