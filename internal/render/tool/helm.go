package tool

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/plumbcd/plumb/manifest"
)

// maxOriginText bounds the output that is kept beside an object. It only gives errors the spelling of a value, and in
// a large chart nearly all of it is CRDs and dashboards.
const maxOriginText = 32 << 10

// A release is a chart, and all that "helm template" would be told about it.
type release struct {
	Helm
	dir         Place
	kubeVersion string
	apiVersions []string
}

func (s *session) helm() ([]manifest.Packed, error) {
	manifests, err := s.template(release{*s.job.Helm, s.job.Dir, s.job.KubeVersion, s.job.APIVersions})
	for i, m := range manifests {
		if len(m.Origin.Text) > maxOriginText {
			manifests[i].Origin = manifest.Origin{File: m.Origin.File}
		}
	}
	return Pack(manifests, err)
}

// template returns the objects that "helm template" prints: CRDs, then the rest by file, then hooks.
func (s *session) template(r release) ([]manifest.Manifest, error) {
	if err := chartutil.ValidateReleaseName(r.Release); err != nil {
		return nil, fmt.Errorf("%q is no valid Helm release name: it takes up to 53 lower-case letters, digits, "+
			"dots and dashes; set releaseName", r.Release)
	}
	s.outcome.RanHelm = true
	c, chartErr := s.loadChart(r.dir)
	layers := r.layers()
	values, err := merge(layers)
	if err = errors.Join(chartErr, err); err != nil {
		return nil, err
	}
	caps, err := s.capabilities(r, c)
	if err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependencies(c.Chart, values); err != nil {
		return nil, c.fault(err)
	}
	options := common.ReleaseOptions{
		Name: r.Release, Namespace: cmp.Or(r.Namespace, "default"), Revision: 1, IsInstall: true,
	}
	top, err := util.ToRenderValuesWithSchemaValidation(c.Chart, values, options, nil, true)
	if err != nil {
		return nil, c.fault(err)
	}
	if !r.SkipSchema {
		merged, _ := top["Values"].(common.Values)
		if err := s.checkValues(c, c.Chart, merged, nil, placerOf(slices.Concat(c.defaults, layers))); err != nil {
			return nil, err
		}
	}
	top["Capabilities"] = caps
	files := c.repositoryFiles()
	output, err := engine.Engine{CustomTemplateFuncs: template.FuncMap{"lookup": s.lookup}}.Render(c.Chart, top)
	if err != nil {
		return nil, templateFault(err.Error(), files, c)
	}

	var found objects
	for _, crd := range c.CRDObjects() {
		if !r.SkipCRDs {
			found.add(manifest.DecodeRendered(files[crd.Filename], crd.File.Data))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(output)) {
		if !strings.HasSuffix(name, "NOTES.txt") {
			found.addOutput(files[name], output[name], r.Helm)
		}
	}
	return append(found.plain, found.hooks...), errors.Join(found.faults...)
}

func (s *session) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	reply, err := s.obtain(Remote{Lookup: Lookup{apiVersion, kind, namespace, name}})
	if err != nil || len(reply.Data) == 0 {
		return map[string]any{}, err
	}
	return manifest.FromJSON(reply.Data)
}

// objects gathers the output of a chart.
type objects struct {
	plain, hooks []manifest.Manifest
	faults       []error
}

func (o *objects) add(manifests []manifest.Manifest, err error) {
	o.plain, o.faults = append(o.plain, manifests...), append(o.faults, err)
}

func (o *objects) addOutput(file, output string, options Helm) {
	// Helm prints each document without the space before it, and with a line end after it. Both can change a value.
	var printed []byte
	for _, doc := range documents(strings.TrimLeftFunc(output, unicode.IsSpace)) {
		if len(printed) > 0 {
			printed = append(printed, "---\n"...)
		}
		printed = append(append(printed, strings.TrimLeftFunc(doc, unicode.IsSpace)...), '\n')
	}
	manifests, err := manifest.DecodeRendered(file, printed)
	o.faults = append(o.faults, err)
	for _, m := range manifests {
		if hook, isHook := m.Object.Get("metadata", "annotations", "helm.sh/hook").(string); !isHook {
			o.plain = append(o.plain, m)
		} else if !options.SkipHooks && isPrinted(hook, options.SkipTests) {
			o.hooks = append(o.hooks, m)
		}
	}
}

// isPrinted reports whether Helm prints a hook for these events. It drops one with any event that it does not know.
func isPrinted(events string, skipTests bool) bool {
	for event := range strings.SplitSeq(strings.ToLower(events), ",") {
		switch strings.TrimSpace(event) {
		case "pre-install", "post-install", "pre-upgrade", "post-upgrade",
			"pre-delete", "post-delete", "pre-rollback", "post-rollback":
		case "test", "test-success":
			if skipTests {
				return false
			}
		default:
			return false
		}
	}
	return true
}

// templateFault turns Helm's trace of a failed template into one line, at the innermost place that it names.
func templateFault(trace string, files map[string]string, c *loadedChart) error {
	// The text that tpl was given is a value, which may be long or secret.
	trace = regexp.MustCompile(`(tpl function execution for|cannot parse template) "(\\.|[^"\\])*"`).
		ReplaceAllString(trace, "tpl")
	trace = regexp.MustCompile(`(?s)(range can't iterate over) .*`).ReplaceAllString(trace, "$1 a value of this type")
	var places []*manifest.Error
	end := 0
	for _, at := range regexp.MustCompile(`([^\s(":]+):(\d+)(:\d+)?\)?:?`).FindAllStringSubmatchIndex(trace, -1) {
		if file, ok := files[trace[at[2]:at[3]]]; ok {
			line, _ := strconv.Atoi(trace[at[4]:at[5]])
			places, end = append(places, &manifest.Error{File: file, Line: line}), at[1]
		}
	}
	if len(places) == 0 {
		return c.fault(errors.New(trace))
	}
	noise := regexp.MustCompile(`executing "[^"]*" at |template: gotpl:\d+(:\d+)?:|gotpl:\d+(:\d+)?|error calling \w+:`)
	problem := strings.Join(strings.Fields(noise.ReplaceAllString(trace[end:], "")), " ")
	outer, inner := places[0], places[len(places)-1]
	if outer.File != inner.File {
		problem += fmt.Sprintf(" (included from %s:%d)", path.Base(outer.File), outer.Line)
	}
	inner.Err = errors.New(problem)
	return inner
}
