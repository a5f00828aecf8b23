package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-json-experiment/json"
	"helm.sh/helm/v4/pkg/ignore"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render/tool"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

func (p *part) helm() ([]manifest.Packed, error) {
	options := cmp.Or(p.Helm, &argo.Helm{})
	job := &tool.Helm{
		Release: cmp.Or(options.ReleaseName, p.req.App), Namespace: cmp.Or(options.Namespace, p.req.Namespace),
		SkipCRDs: options.SkipCrds, SkipTests: options.SkipTests, SkipSchema: options.SkipSchemaValidation,
	}
	if err := p.checkRefUses(options); err != nil {
		return nil, err
	}
	var faults []error
	job.Values, faults = p.valueFiles(options)
	for _, extra := range p.req.Values {
		job.Values = append(job.Values, tool.File{Name: extra.Name, Data: []byte(extra.YAML), Generated: extra.Generated})
	}
	if object := options.ValuesObject; len(object) > 0 && object.Kind() != 'n' {
		var values any
		err := json.Unmarshal(object, &values, keyOptions)
		text, yamlErr := yaml.Marshal(values)
		job.Values = append(job.Values, tool.File{Name: tool.ValuesObject, Data: text, Generated: true})
		faults = append(faults, fileFault(tool.ValuesObject, errors.Join(err, yamlErr)))
	} else if options.Values != "" {
		job.Values = append(job.Values, tool.File{Name: tool.Values, Data: []byte(options.Values)})
	}
	for _, parameter := range options.Parameters {
		parameter.Value = p.expand(parameter.Value)
		job.Parameters = append(job.Parameters, parameter)
	}
	for _, parameter := range options.FileParameters {
		file, err := p.valueFile(parameter.Path)
		job.FileParameters = append(job.FileParameters, tool.File{Name: parameter.Name, Data: file.Data})
		faults = append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	return p.runTool(tool.Job{
		Helm: job, KubeVersion: options.KubeVersion, APIVersions: options.APIVersions,
		PassCredentials: options.PassCredentials,
	})
}

// unknownRef returns what a path starts with, if that has the form of a ref and no source has it.
func (p *part) unknownRef(name string) string {
	first, _, _ := strings.Cut(name, "/")
	ref, marked := strings.CutPrefix(first, "$")
	if !marked || !refName().MatchString(ref) || strings.HasPrefix(ref, variablePrefix) ||
		slices.ContainsFunc(p.req.Inputs, func(in Input) bool { return in.Source.Ref == ref }) {
		return ""
	}
	return ref
}

// checkRefUses refuses a misspelt ref. As a variable it would give nothing, so $typo/values.yaml would be the chart's
// own file, and the defaults would be deployed. A lone source from git has no use for refs, and keeps that reading.
func (p *part) checkRefUses(options *argo.Helm) error {
	names := slices.Clone(options.ValueFiles)
	for _, parameter := range options.FileParameters {
		names = append(names, parameter.Path)
	}
	var faults []error
	for _, name := range names {
		if ref := p.unknownRef(name); ref != "" && (len(p.req.Inputs) > 1 || p.Chart != "") {
			faults = append(faults, noSuchRef(name, ref))
		}
	}
	return errors.Join(faults...)
}

func noSuchRef(name, ref string) error {
	return fmt.Errorf("%s: %w, since no source has ref: %s", name, fs.ErrNotExist, ref)
}

// valueFiles reads each file once. One that is named outright keeps that place, even if a pattern matches it too.
func (p *part) valueFiles(options *argo.Helm) (files []tool.File, faults []error) {
	named, read := map[tool.Place]bool{}, map[tool.Place]bool{}
	for _, name := range options.ValueFiles {
		named[p.locate(name)] = true
	}
	for _, name := range options.ValueFiles {
		at := p.locate(name)
		if isURL(p.expand(name)) || !strings.ContainsAny(at.Path, "*?[") {
			file, err := p.valueFile(name)
			if err == nil && !read[at] {
				files, read[at] = append(files, file), true
			} else if !options.IgnoreMissingValueFiles || !errors.Is(err, fs.ErrNotExist) {
				faults = append(faults, err)
			}
			continue
		}
		matches, err := p.glob(at)
		if err == nil && len(matches) == 0 && !options.IgnoreMissingValueFiles {
			err = fmt.Errorf("helm.valueFiles: %s matches no file", name)
		}
		faults = append(faults, err)
		for _, match := range matches {
			if !named[match] && !read[match] {
				data, err := p.readFile(match)
				files, read[match] = append(files, tool.File{Name: match.Path, Data: data}), true
				faults = append(faults, fileFault(match.Path, err))
			}
		}
	}
	return files, faults
}

func isURL(name string) bool { return strings.Contains(name, "://") }

func (p *part) valueFile(name string) (tool.File, error) {
	url := p.expand(name)
	if !isURL(url) {
		file, err := p.readNamed(name)
		if ref := p.unknownRef(name); ref != "" && errors.Is(err, fs.ErrNotExist) {
			err = noSuchRef(name, ref)
		}
		return file, err
	}
	file := tool.File{Name: source.RedactURL(url)}
	scheme, _, _ := strings.Cut(url, "://")
	if scheme != "http" && scheme != "https" {
		return file, fmt.Errorf("a value file cannot come from a %s:// URL", scheme)
	} else if slices.Contains(p.req.Settings.DeniedSchemes, scheme) {
		return file, fileFault(file.Name, fmt.Errorf("helm.valuesFileSchemes in argocd-cm does not allow %s", scheme))
	}
	p.outside.wait(tool.Remote{URL: url})
	reply := p.obtain(tool.Remote{URL: url})
	if file.Data = reply.Data; reply.Err != "" {
		return file, fileFault(file.Name, errors.New(reply.Err))
	}
	return file, nil
}

// glob returns the files that match a pattern. Those of a folder come before those below it.
func (r *recorder) glob(pattern tool.Place) ([]tool.Place, error) {
	if !doublestar.ValidatePattern(pattern.Path) {
		return nil, fmt.Errorf("%s is no valid pattern", pattern.Path)
	}
	base, rest := doublestar.SplitPattern(pattern.Path)
	dir := tool.Place{Tree: pattern.Tree, Path: base}
	if e, err := r.stat(dir, presence); errors.Is(err, fs.ErrNotExist) || err == nil && !e.Dir {
		return nil, nil
	}
	var matches []tool.Place
	err := r.walk(dir, func(name string, e source.Entry) (bool, error) {
		if !e.Dir && doublestar.MatchUnvalidated(rest, name) {
			matches = append(matches, below(dir, name))
		}
		return e.Dir && (strings.Contains(rest, "**") || strings.Count(name, "/") < strings.Count(rest, "/")), nil
	})
	folder := func(at tool.Place) []string {
		parent, _ := path.Split(at.Path)
		return strings.Split(parent, "/")
	}
	slices.SortStableFunc(matches, func(a, b tool.Place) int { return slices.Compare(folder(a), folder(b)) })
	return matches, err
}

// chartFiles reads a chart's folder, through its links.
func (r *recorder) chartFiles(dir tool.Place, useIgnoreFile bool) ([]tool.File, error) {
	rules := ignore.Empty()
	if at := below(dir, ignore.HelmIgnore); useIgnoreFile {
		data, err := r.readFile(at)
		if err == nil {
			rules, err = ignore.Parse(bytes.NewReader(tool.UTF8(data)))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fileFault(at.Path, err)
		}
		rules.AddDefaults()
	}
	var files []tool.File
	size := 0
	err := r.walk(dir, func(name string, e source.Entry) (bool, error) {
		if rules.Ignore(name, fileKind{dir: e.Dir}) {
			return false, nil
		} else if e.Dir {
			return true, nil
		}
		at := below(dir, name)
		e, data, err := r.open(at)
		if err != nil || e.Dir {
			return err == nil && !rules.Ignore(name, fileKind{dir: true}), fileFault(at.Path, err)
		}
		if size += len(data); size > tool.MaxSize {
			return false, tooLarge(dir)
		}
		files = append(files, tool.File{Name: name, Data: data})
		return false, nil
	})
	return files, err
}

// fileKind is all that Helm's ignore rules ask of a file.
type fileKind struct {
	fs.FileInfo
	dir bool
}

func (k fileKind) IsDir() bool { return k.dir }
