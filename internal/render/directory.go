package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/glob"
	"github.com/plumbcd/plumb/internal/render/tool"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

const (
	skipMarker = "+argocd:skip-file-rendering"
	// maxEntries bounds one walk, which links could make far longer than its tree.
	maxEntries = 200_000
)

// walk visits what is below dir, in lexical order and by relative path. It enters what visit tells it to.
func (r *recorder) walk(dir tool.Place, visit func(name string, e source.Entry) (enter bool, err error)) error {
	count := 0
	var descend func(prefix string) error
	descend = func(prefix string) error {
		at := below(dir, prefix)
		entries, err := r.list(at)
		if count += len(entries); count > maxEntries {
			return fileFault(dir.Path, fmt.Errorf("holds more than the limit of %d files and folders", maxEntries))
		} else if err != nil {
			return fileFault(at.Path, err)
		}
		for _, e := range entries {
			enter, err := visit(prefix+e.Name, e)
			if enter && err == nil {
				err = descend(prefix + e.Name + "/")
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return descend("")
}

func tooLarge(dir tool.Place) error {
	return fileFault(dir.Path, fmt.Errorf("its files take more than the limit of %d MiB", tool.MaxSize>>20))
}

func (p *part) directory() ([]manifest.Packed, error) {
	options := cmp.Or(p.Directory, &argo.Directory{})
	chosen, err := fileFilter(options)
	if err != nil {
		return nil, err
	}
	var manifests []manifest.Packed
	var faults []error
	var programs []string
	order, size := map[string]int{}, 0
	err = p.walk(p.dir, func(name string, e source.Entry) (bool, error) {
		if e.Dir || !chosen(name) {
			return e.Dir && options.Recurse, nil
		}
		at := below(p.dir, name)
		e, data, err := p.open(at)
		order[at.Path] = len(order)
		switch size += len(data); {
		case size > tool.MaxSize:
			return false, tooLarge(p.dir)
		case err != nil:
			faults = append(faults, fileFault(at.Path, err))
		case e.Dir || bytes.Contains(tool.UTF8(data), []byte(skipMarker)):
		case path.Ext(name) == ".jsonnet":
			programs = append(programs, at.Path)
		default:
			packed, err := tool.Pack(manifest.Decode(at.Path, data))
			manifests, faults = append(manifests, packed...), append(faults, err)
		}
		return false, nil
	})
	if err == nil && len(programs) > 0 {
		var evaluated []manifest.Packed
		evaluated, err = p.jsonnet(programs, options.Jsonnet)
		manifests = append(manifests, evaluated...)
		slices.SortStableFunc(manifests, func(a, b manifest.Packed) int {
			return order[a.Origin.File] - order[b.Origin.File]
		})
	}
	return manifests, errors.Join(append(faults, err)...)
}

// IsManifestFile reports whether a source of the type Directory reads files of such a name.
func IsManifestFile(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".jsonnet"}, path.Ext(name))
}

// fileFilter refuses a broken pattern, which would otherwise match nothing and so change what is pruned.
func fileFilter(options *argo.Directory) (func(name string) bool, error) {
	for field, pattern := range map[string]string{"include": options.Include, "exclude": options.Exclude} {
		if _, err := glob.Check(pattern, ""); err != nil {
			return nil, fmt.Errorf("directory.%s %q is no valid pattern", field, pattern)
		}
	}
	return func(name string) bool {
		return IsManifestFile(name) &&
			glob.Match(cmp.Or(options.Include, "*"), name) && !glob.Match(options.Exclude, name)
	}, nil
}

func (p *part) jsonnet(files []string, options argo.Jsonnet) ([]manifest.Packed, error) {
	if p.req.Settings.NoJsonnet {
		p.warn("jsonnet.enable is off in argocd-cm, so %s is skipped", files[0])
		return nil, nil
	}
	expand := func(vars []argo.JsonnetVar) []argo.JsonnetVar {
		vars = slices.Clone(vars)
		for i, v := range vars {
			vars[i].Value = p.expand(v.Value)
		}
		return vars
	}
	job := &tool.Jsonnet{Files: files}
	job.ExtVars, job.TLAs = expand(options.ExtVars), expand(options.TLAs)
	for _, lib := range options.Libs {
		job.Libs = append(job.Libs, path.Join(".", lib))
	}
	return p.runTool(tool.Job{Jsonnet: job})
}
