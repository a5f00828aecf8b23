package tool

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// A loadedChart knows where its files came from.
type loadedChart struct {
	*chart.Chart
	dir      Place
	defaults []layer // values.yaml, if there is one
	// paths gives a file's path in the repository by its first byte, which stays put however Helm renames the chart.
	paths map[*byte]string
}

func (c *loadedChart) fault(err error) error {
	return &manifest.Error{File: path.Join(c.dir.Path, "Chart.yaml"), Err: err}
}

// loadChart reads a chart, and adds its dependencies if any is missing, as "helm dependency build" would.
func (s *session) loadChart(dir Place) (*loadedChart, error) {
	c := &loadedChart{dir: dir, paths: map[*byte]string{}}
	var err error
	if c.Chart, err = s.readChart(Chart, dir, c); err != nil {
		return nil, err
	}
	if c.Metadata.Type == "library" {
		return nil, c.fault(errors.New("a library chart cannot be installed"))
	}
	for _, f := range c.Raw {
		if f.Name == "values.yaml" {
			c.defaults = []layer{fileLayer(File{Name: path.Join(dir.Path, f.Name), Data: f.Data})}
		}
	}
	missing := func(d *chart.Dependency) bool {
		return !slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == d.Name })
	}
	if slices.ContainsFunc(c.Metadata.Dependencies, missing) {
		return c, s.buildDependencies(c)
	}
	return c, nil
}

func (s *session) readChart(op Op, dir Place, top *loadedChart) (*chart.Chart, error) {
	reply, err := s.call(Call{Op: op, Place: dir})
	if err != nil {
		return nil, err
	}
	files := make([]*archive.BufferedFile, len(reply.Files))
	for i, f := range reply.Files {
		data := bytes.TrimPrefix(f.Data, []byte("\uFEFF"))
		if isChartText(f.Name) {
			data = UTF8(data)
		}
		files[i] = &archive.BufferedFile{Name: f.Name, Data: data}
		if len(data) > 0 && dir.Tree == top.dir.Tree {
			top.paths[&data[0]] = path.Join(dir.Path, f.Name)
		}
	}
	c, err := loader.LoadFiles(files)
	if err == nil {
		return c, nil
	}
	for _, f := range reply.Files {
		if f.Name = path.Join(dir.Path, f.Name); strings.Contains(err.Error(), "cannot load "+path.Base(f.Name)) {
			if _, err := manifest.DecodeValues(f.Name, f.Data); err != nil {
				return nil, err
			}
		}
	}
	problem := err.Error()
	if before, _, found := strings.Cut(problem, "cannot load values.yaml"); found {
		problem = before + "values.yaml must hold a map"
	}
	return nil, &manifest.Error{File: path.Join(dir.Path, "Chart.yaml"), Err: errors.New(problem)}
}

// isChartText reports whether Helm itself parses a file. Any other may be binary.
func isChartText(name string) bool {
	return slices.Contains([]string{"Chart.yaml", "values.yaml", "values.schema.json"}, path.Base(name)) ||
		strings.HasPrefix(name, "templates/")
}

func (s *session) buildDependencies(c *loadedChart) error {
	var built []*chart.Chart
	var faults []error
	for i, d := range c.Metadata.Dependencies {
		fits := func(sub *chart.Chart) bool { return sub.Name() == d.Name && allows(d.Version, sub.Metadata.Version) }
		if slices.ContainsFunc(built, fits) {
			continue // under another alias
		}
		if d.Repository == "" && slices.ContainsFunc(c.Dependencies(), fits) {
			continue
		}
		sub, err := s.dependency(c, d)
		if err == nil && !fits(sub) {
			err = fmt.Errorf("found %s %s instead", sub.Name(), sub.Metadata.Version)
		}
		if err != nil {
			faults = append(faults, c.dependencyFault(i, err))
			continue
		}
		built = append(built, sub)
	}
	kept := slices.DeleteFunc(slices.Clone(c.Dependencies()), func(old *chart.Chart) bool {
		return slices.ContainsFunc(built, func(sub *chart.Chart) bool { return sub.Name() == old.Name() })
	})
	c.SetDependencies(append(kept, built...)...)
	return errors.Join(faults...)
}

func allows(constraint, version string) bool {
	return constraint == "" || constraint == version || chartutil.IsCompatibleRange(constraint, version)
}

func (c *loadedChart) dependencyFault(index int, err error) error {
	d := c.Metadata.Dependencies[index]
	fault := &manifest.Error{Err: fmt.Errorf("dependency %s: %w", strings.TrimSpace(d.Name+" "+d.Version), err)}
	for _, f := range c.Raw {
		if f.Name == "requirements.yaml" || f.Name == "Chart.yaml" && fault.File == "" {
			fault.File = path.Join(c.dir.Path, f.Name)
			fault.Line = lineOf(File{Data: f.Data}, manifest.Fields("dependencies").Item(index, ""))
		}
	}
	return fault
}

func (s *session) dependency(c *loadedChart, d *chart.Dependency) (*chart.Chart, error) {
	if d.Repository == "" {
		return nil, errors.New("it has no repository, and is not in charts/")
	}
	if dir, local := strings.CutPrefix(d.Repository, "file://"); local {
		if path.IsAbs(dir) {
			return nil, fmt.Errorf("%s %w", dir, source.ErrOutside)
		}
		return s.readChart(Chart, Place{c.dir.Tree, path.Join(c.dir.Path, dir)}, c)
	}
	version := d.Version
	if c.Lock != nil {
		i := slices.IndexFunc(c.Lock.Dependencies, func(locked *chart.Dependency) bool {
			return locked != nil && locked.Name == d.Name && allows(d.Version, locked.Version)
		})
		if i < 0 {
			return nil, errors.New(`the lock file has no such version; run "helm dependency update"`)
		}
		version = c.Lock.Dependencies[i].Version
	}
	dir, err := s.pull(d.Repository, d.Name, version)
	if err != nil {
		return nil, err
	}
	return s.readChart(Archive, dir, c)
}

// pull fetches a chart. The result is its folder.
func (s *session) pull(repository, name, version string) (Place, error) {
	// An Application names a registry's chart by a URL with no scheme, and so do projects and credentials.
	ref := source.Ref{URL: strings.TrimPrefix(repository, "oci://"), Chart: name, Revision: cmp.Or(version, "*")}
	ref.PassCredentials = s.job.PassCredentials
	reply, err := s.obtain(Remote{Ref: ref})
	return Place{reply.Tree, "."}, err
}

// repositoryFiles maps Helm's name for each file to its path. A file from an archive gets a path below charts/.
func (c *loadedChart) repositoryFiles() map[string]string {
	files := map[string]string{}
	eachChart(c.Chart, func(sub *chart.Chart) {
		for _, f := range slices.Concat(sub.Templates, sub.Files) {
			name := path.Join(sub.ChartFullPath(), f.Name)
			files[name] = path.Join(c.dir.Path, strings.TrimPrefix(name, c.Name()+"/"))
			if len(f.Data) > 0 {
				files[name] = cmp.Or(c.paths[&f.Data[0]], files[name])
			}
		}
	})
	return files
}

func eachChart(c *chart.Chart, visit func(*chart.Chart)) {
	visit(c)
	for _, sub := range c.Dependencies() {
		eachChart(sub, visit)
	}
}
