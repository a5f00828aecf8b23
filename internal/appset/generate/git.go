package generate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
)

func (r *run) git(ctx context.Context, g *argo.GitGenerator) ([]params, error) {
	if len(g.Directories) == 0 && len(g.Files) == 0 {
		return nil, errors.New("must have directories or files")
	}
	tree, err := r.tree(ctx, g)
	if err != nil {
		return nil, err
	}
	read := r.files
	if len(g.Directories) > 0 {
		read = r.directories
	}
	all, err := read(tree, g)
	if err != nil {
		return nil, err
	}
	return r.withValues(all, g.Values)
}

func (r *run) tree(ctx context.Context, g *argo.GitGenerator) (source.Tree, error) {
	ref := source.Ref{URL: g.RepoURL, Revision: g.Revision}
	if project := r.set.Spec.ProjectName(); !strings.Contains(project, "{{") {
		ref.Project = project
	}
	if tree, ok := r.trees[ref]; ok {
		return tree, nil
	}
	r.result.Refs = append(r.result.Refs, ref)
	tree, err := r.Tree(ctx, ref)
	r.trees[ref] = tree
	return tree, err
}

func (r *run) directories(tree source.Tree, g *argo.GitGenerator) ([]params, error) {
	hidden := r.Installation.Param("reposerver.include.hidden.directories") == "true"
	found, err := find(tree, g.Directories, directoryPattern, func(_ string, e source.Entry) (bool, error) {
		return e.Dir, nil
	})
	var all []params
	for _, dir := range found {
		if hidden || !strings.Contains("/"+dir, "/.") {
			all = append(all, r.pathParams(g, dir, ""))
		}
	}
	return all, err
}

func (r *run) files(tree source.Tree, g *argo.GitGenerator) ([]params, error) {
	compile := pathspec
	if strings.EqualFold(r.setting("enable.new.git.file.globbing"), "true") {
		compile = doubleStarPattern
	}
	found, err := find(tree, g.Files, compile, func(name string, e source.Entry) (bool, error) {
		if !e.Link {
			return !e.Dir, nil
		}
		target, err := tree.Stat(name)
		return !target.Dir, err
	})
	if err != nil {
		return nil, err
	}
	var all []params
	for _, file := range found {
		data, err := tree.ReadFile(file)
		if err != nil {
			return nil, err
		}
		sets, err := r.decode(file, data)
		if err != nil {
			return nil, err
		}
		if sets == nil { // an empty file still has a path
			sets = []params{{}}
		}
		for _, p := range sets {
			maps.Copy(p, r.pathParams(g, path.Dir(file), path.Base(file)))
		}
		if all = append(all, sets...); len(all) > MaxApplications {
			return nil, errTooMany
		}
	}
	return all, nil
}

func (e *engine) pathParams(g *argo.GitGenerator, dir, file string) params {
	fields := params{"basename": path.Base(dir), "basenameNormalized": normalize(path.Base(dir))}
	if file != "" {
		fields["filename"], fields["filenameNormalized"] = file, normalize(file)
	}
	segments := strings.Split(dir, "/")
	if e.goTemplate {
		fields["path"], fields["segments"] = dir, segments
		if g.PathParamPrefix != "" {
			return params{g.PathParamPrefix: params{"path": fields}}
		}
		return params{"path": fields}
	}
	name := strings.TrimPrefix(g.PathParamPrefix+".path", ".")
	p := e.shape(params{name: fields})
	p[name] = dir
	for i, segment := range segments {
		p[name+"["+strconv.Itoa(i)+"]"] = segment
	}
	return p
}

// maxEntries bounds one search. A small repository can name one folder many times over, at every level.
const maxEntries = 2_000_000

// find returns, sorted, the paths that a pattern includes and none excludes, and that are wanted.
func find(
	tree source.Tree, specs []argo.PathPattern, compile func(string) (pattern, error),
	wanted func(name string, e source.Entry) (bool, error),
) ([]string, error) {
	patterns := map[bool][]pattern{} // by whether they exclude
	for _, spec := range specs {
		p, err := compile(spec.Path)
		if err != nil {
			return nil, fmt.Errorf("the path %q is malformed", spec.Path)
		}
		patterns[spec.Exclude] = append(patterns[spec.Exclude], p)
	}
	var found []string
	var walk func(dir string) error
	count := 0
	walk = func(dir string) error {
		entries, err := tree.ReadDir(dir)
		if count += len(entries); count > maxEntries {
			return fmt.Errorf("the paths reach more than the limit of %d files and folders", maxEntries)
		}
		for i := 0; i < len(entries) && err == nil; i++ {
			e, name := entries[i], path.Join(dir, entries[i].Name)
			matches := func(p pattern) bool { return p.matches(name) }
			if slices.ContainsFunc(patterns[false], matches) && !slices.ContainsFunc(patterns[true], matches) {
				var keep bool
				if keep, err = wanted(name, e); keep {
					found = append(found, name)
				}
			}
			if e.Dir && slices.ContainsFunc(patterns[false], func(p pattern) bool { return p.reaches(name) }) {
				err = walk(name)
			}
		}
		return err
	}
	err := walk(".")
	slices.Sort(found)
	return found, err
}
