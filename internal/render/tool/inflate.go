package tool

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/kustomize/kyaml/yaml/merge2"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// ChartGeneratorKind is the kind of the generator behind helmCharts.
const ChartGeneratorKind = "HelmChartInflationGenerator"

// A chartGenerator is an entry of helmCharts, or the configuration of the generator behind that field.
type chartGenerator struct {
	Kind string `json:"kind"`
	types.HelmGlobals
	types.HelmChart
}

// inflate renders a kustomization's charts, and lists the output among its resources in their place.
func (o *overlay) inflate(k *kustomization) {
	var charts []chartGenerator
	for _, c := range k.HelmCharts {
		c.Namespace = cmp.Or(c.Namespace, k.helmNamespace())
		charts = append(charts, chartGenerator{HelmGlobals: *cmp.Or(k.HelmGlobals, &types.HelmGlobals{}), HelmChart: c})
	}
	k.Generators = slices.DeleteFunc(k.Generators, func(entry string) bool {
		found := o.chartGenerators(k, entry)
		charts = append(charts, found...)
		return len(found) > 0
	})
	if len(charts) > 0 && !o.job.Kustomize.EnableHelm {
		o.faults = append(o.faults, k.fault(manifest.Fields("helmCharts"),
			errors.New("add --enable-helm to kustomize.buildOptions in argocd-cm to render charts")))
		return
	}
	k.HelmCharts = nil
	for i, c := range charts {
		output, err := o.chartOutput(k, c)
		for _, fault := range manifest.Split(err) {
			if placed, ok := errors.AsType[*manifest.Error](fault); !ok || placed.File == "" {
				fault = k.fault(manifest.Fields("helmCharts").Item(i, ""), fmt.Errorf("%s: %w", c.Name, fault))
			}
			o.faults = append(o.faults, fault)
		}
		name := fmt.Sprintf(".chart-%d.yaml", len(o.made))
		o.made[path.Join(k.dir, name)] = [][]byte{output}
		k.Resources, k.changed = append(k.Resources, name), true
	}
}

// chartGenerators returns the charts of an entry of generators, if it holds nothing else.
func (o *overlay) chartGenerators(k *kustomization, entry string) []chartGenerator {
	if !isInline(entry) {
		reply, _ := o.find(path.Join(k.dir, entry))
		entry = string(UTF8(reply.Data))
	}
	var charts []chartGenerator
	for _, doc := range documents(entry) {
		var c chartGenerator
		if yaml.Unmarshal([]byte(doc), &c) != nil || c.Kind != ChartGeneratorKind {
			return nil
		}
		charts = append(charts, c)
	}
	return charts
}

func (o *overlay) chartOutput(k *kustomization, c chartGenerator) ([]byte, error) {
	r := release{
		Helm: Helm{
			Release: cmp.Or(c.NameTemplate, c.ReleaseName, "release-name"), Namespace: c.Namespace,
			SkipCRDs: !c.IncludeCRDs, SkipTests: c.SkipTests, SkipHooks: c.SkipHooks,
		},
		kubeVersion: cmp.Or(c.KubeVersion, o.job.KubeVersion),
		apiVersions: o.job.APIVersions,
	}
	if len(c.ApiVersions) > 0 {
		r.apiVersions = c.ApiVersions
	}
	var err error
	if r.dir, err = o.chartDir(k, c); err != nil {
		return nil, err
	}
	if r.Values, err = o.chartValues(k, c, r.dir); err != nil {
		return nil, err
	}
	manifests, err := o.template(r)
	if err != nil {
		return nil, err
	}
	var output []byte
	for _, m := range manifests {
		// Kustomize reads Helm's text by its own rules, so the text is passed on, and not the object.
		node, err := kyaml.Parse(m.Origin.Text)
		if err == nil && len(m.Origin.Within) > 0 {
			node, err = kyaml.FromMap(m.Object)
		}
		if err == nil {
			err = node.PipeE(kyaml.SetAnnotation(konfig.HelmGeneratedAnnotation, "true"))
		}
		if err != nil {
			return nil, m.Fault(nil, errors.New("its metadata cannot be read by Kustomize"))
		}
		output = append(append(output, "---\n"...), node.MustString()...)
		o.origins.add(m.Object.Kind(), m.Object.Namespace(), m.Object.Name(), m.Origin)
	}
	return output, nil
}

// chartDir finds a chart under chartHome, or else pulls it.
func (o *overlay) chartDir(k *kustomization, c chartGenerator) (Place, error) {
	home := path.Join(k.dir, cmp.Or(c.ChartHome, types.HelmDefaultHome))
	if c.Repo != "" && c.Version != "" {
		home = path.Join(home, c.Name+"-"+c.Version)
	}
	reply, err := o.find(path.Join(home, c.Name))
	switch {
	case c.Name == "":
		return Place{}, errors.New("a chart needs a name")
	case reply.Dir:
		return o.placeOf(reply.Path)
	case c.Repo == "" && (err == nil || reply.Missing):
		return Place{}, fmt.Errorf("it has no repo, and is not in %s", o.shown(home))
	case c.Repo == "":
		return Place{}, err
	case c.Version == "" && c.Devel:
		c.Version = ">0.0.0-0"
	}
	return o.pull(strings.TrimSuffix(c.Repo, "/"), c.Name, c.Version)
}

// chartValues returns valuesFile, or else the chart's own, merged with valuesInline, and then the additional files.
func (o *overlay) chartValues(k *kustomization, c chartGenerator, dir Place) ([]File, error) {
	first := File{Name: path.Join(dir.Path, "values.yaml")}
	if c.ValuesFile == "" {
		reply, _ := o.open(Place{dir.Tree, first.Name}) // loading the chart reports what is wrong with it
		first.Data = reply.Data
	}
	files := []File{first}
	for i, name := range append([]string{c.ValuesFile}, c.AdditionalValuesFiles...) {
		if i == 0 && name == "" {
			continue
		}
		file, err := o.load(k, name)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			files = nil
		}
		files = append(files, file)
	}
	if len(c.ValuesInline) == 0 {
		return files, nil
	}
	merged, err := kyaml.FromMap(c.ValuesInline)
	if err != nil {
		return nil, err
	}
	written, err := kyaml.Parse(string(UTF8(files[0].Data)))
	if err != nil {
		if _, err := manifest.DecodeValues(files[0].Name, files[0].Data); err != nil {
			return nil, err
		}
		written = kyaml.NewMapRNode(nil) // the file is empty
	}
	switch c.ValuesMerge {
	case "", "override":
		merged, err = merge2.Merge(merged, written, kyaml.MergeOptions{})
	case "merge":
		merged, err = merge2.Merge(written, merged, kyaml.MergeOptions{})
	case "replace":
	default:
		return nil, errors.New("valuesMerge must be override, merge or replace")
	}
	var values map[string]any
	if err == nil {
		values, err = merged.Map()
	}
	if err != nil {
		return nil, fmt.Errorf("valuesInline does not have the shape of %s", files[0].Name)
	}
	files[0].Name, files[0].Generated = "valuesInline", true
	files[0].Data, err = yaml.Marshal(values)
	return files, err
}

// load reads a file or URL that a kustomization names, under Kustomize's restriction.
func (o *overlay) load(k *kustomization, name string) (File, error) {
	if isHTTP(name) {
		reply, err := o.obtain(Remote{URL: name})
		return File{Name: source.RedactURL(name), Data: reply.Data}, err
	}
	reply, err := o.find(path.Join(k.dir, name))
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", name, err)
	}
	if !o.job.Kustomize.Unrestricted && !strings.HasPrefix(reply.Path, k.dir+"/") {
		return File{}, fmt.Errorf("%s %s", name, restricted)
	}
	return File{Name: o.shown(reply.Path), Data: reply.Data}, nil
}
