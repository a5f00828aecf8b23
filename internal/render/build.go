package render

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render/tool"
	"github.com/plumbcd/plumb/manifest"
)

// A build is one render that the cache could not answer.
type build struct {
	recorder
	ctx      context.Context
	renderer *Renderer
	req      *Request
	outside  *remotes
	obtained map[tool.Remote]int // the number of its tree, if it has one

	warnings []string
	secrets  tool.Secrets
	volatile bool // another try could end differently, so the answer is not kept
}

// A part is the work on one source.
type part struct {
	*build
	argo.Source
	dir        tool.Place
	discovered bool // a plugin has claimed it
}

func newBuild(ctx context.Context, r *Renderer, req *Request, outside *remotes) *build {
	return &build{
		recorder: recorder{trees: treesOf(req), record: &record{}, noted: map[notedRead]bool{}},
		ctx:      ctx, renderer: r, req: req, outside: outside, obtained: map[tool.Remote]int{},
	}
}

func (b *build) run() (*Result, error) {
	result := &Result{Types: make([]string, len(b.req.Inputs))}
	faults := []error{checkRefs(b.req.Inputs)}
	for i, in := range b.req.Inputs {
		p := &part{build: b, Source: in.Source, dir: tool.Place{Tree: i, Path: path.Clean(in.Source.Path)}}
		if p.Chart != "" {
			p.dir.Path = "."
		} else if p.Path == "" && len(b.req.Inputs) > 1 {
			continue
		}
		var manifests []manifest.Packed
		var err error
		result.Types[i], manifests, err = p.render()
		result.Manifests, faults = append(result.Manifests, manifests...), append(faults, err)
	}
	err := errors.Join(append(faults, tool.CheckSize(result.Manifests))...)
	if err == nil && len(b.req.Patches) > 0 {
		result.Manifests, err = b.patch(result.Manifests)
	}
	if b.broken != nil {
		b.volatile, err = true, b.broken
	}
	if err != nil {
		if result.Fault = b.allSecrets().Hide(err); !b.req.Lenient {
			return nil, result.Fault
		}
	}
	if len(b.req.Values) > 0 && !slices.Contains(result.Types, TypeHelm) {
		b.warn("the values of %s are not used, since no source is a Helm chart", b.req.Values[0].Name)
	}
	if result.Warnings = b.warnings; len(b.allSecrets().Forms) > 0 {
		result.hide = b.secrets.Hider()
	}
	return result, nil
}

func (b *build) allSecrets() tool.Secrets {
	for _, values := range b.req.Values {
		if values.Secret {
			docs, _ := manifest.DecodeValues("", []byte(values.YAML)) // an error about broken YAML holds none of it
			b.secrets.Add(docs)
		}
	}
	return b.secrets
}

func (b *build) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(b.warnings, warning) {
		b.warnings = append(b.warnings, warning)
	}
}

// learn returns a fact, and records that the render depends on it.
func (b *build) learn(input int, name string) string {
	f := fact{input, name, b.renderer.fact(b.req, input, name)}
	if !slices.Contains(b.record.facts, f) {
		b.record.facts = append(b.record.facts, f)
	}
	return f.value
}

var refName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-zA-Z0-9_-]+$`) })

func checkRefs(inputs []Input) error {
	var faults []error
	for i, in := range inputs {
		ref, problem := in.Source.Ref, ""
		switch {
		case ref == "":
			continue
		case !refName().MatchString(ref):
			problem = "may hold only letters, digits, _ and -"
		case in.Source.Chart != "":
			problem = "cannot be on a source with chart"
		case slices.ContainsFunc(inputs[:i], func(earlier Input) bool { return earlier.Source.Ref == ref }):
			problem = "is the name of an earlier source too"
		default:
			continue
		}
		faults = append(faults, fmt.Errorf("sources[%d].ref: %q %s", i, ref, problem))
	}
	return errors.Join(faults...)
}

func (p *part) render() (sourceType string, manifests []manifest.Packed, err error) {
	if e, err := p.stat(p.dir, presence); errors.Is(err, fs.ErrNotExist) {
		return "", nil, fmt.Errorf("the path %s does not exist in the repository", p.Path)
	} else if err != nil {
		return "", nil, fileFault(p.Path, err)
	} else if !e.Dir {
		return "", nil, fmt.Errorf("the path %s is a file, but must be a folder", p.Path)
	}
	if err := p.override(); err != nil {
		return "", nil, err
	}
	p.warnOfUnknownFields()
	if sourceType, err = p.detect(); err != nil {
		return "", nil, err
	}
	switch sourceType {
	case TypeHelm:
		manifests, err = p.helm()
	case TypeKustomize:
		manifests, err = p.kustomize()
	case TypePlugin:
		manifests, err = p.generate()
	default:
		manifests, err = p.directory()
	}
	return sourceType, manifests, err
}

func (p *part) kustomize() ([]manifest.Packed, error) {
	var edits argo.Kustomize
	if p.Kustomize != nil {
		edits = *p.Kustomize
	}
	if edits.Version != "" {
		p.warn("kustomize.version %s is not honoured: the built-in Kustomize is used", edits.Version)
	}
	edits.Images = slices.Clone(edits.Images)
	for i, image := range edits.Images {
		edits.Images[i] = p.expand(image)
	}
	edits.CommonLabels = p.expandValues(edits.CommonLabels)
	if edits.CommonAnnotationsEnvsubst {
		edits.CommonAnnotations = p.expandValues(edits.CommonAnnotations)
	}
	return p.runTool(tool.Job{
		KubeVersion: edits.KubeVersion, APIVersions: edits.APIVersions,
		Kustomize: &tool.Kustomize{Edits: edits, KustomizeOptions: p.req.Settings.Kustomize},
	})
}

// patch applies the request's patches. A patch's path starts at the first source that has one.
func (b *build) patch(manifests []manifest.Packed) ([]manifest.Packed, error) {
	if len(b.req.Inputs) == 0 {
		return manifests, nil
	}
	first := max(0, slices.IndexFunc(b.req.Inputs, func(in Input) bool { return in.Source.Path != "" }))
	p := &part{build: b, dir: tool.Place{Tree: first, Path: path.Clean(b.req.Inputs[first].Source.Path)}}
	job := &tool.Patch{Manifests: manifests, Patches: slices.Clone(b.req.Patches)}
	for i, patch := range job.Patches {
		if patch.Path != "" {
			file, err := p.readNamed(patch.Path)
			if err != nil {
				return nil, err
			}
			job.Patches[i].Path, job.Patches[i].Patch = "", string(tool.UTF8(file.Data))
		}
	}
	return p.runTool(tool.Job{Patch: job})
}

// locate resolves a path that the source names: from its folder, from the root after "/", or from another source's
// root after "$ref/".
func (p *part) locate(name string) tool.Place {
	dir := p.dir
	if first, rest, _ := strings.Cut(name, "/"); len(first) > 1 && first[0] == '$' {
		if i := slices.IndexFunc(p.req.Inputs, func(in Input) bool { return in.Source.Ref == first[1:] }); i >= 0 {
			dir.Tree, name = i, "/"+rest
		}
	}
	if name = p.expand(name); path.IsAbs(name) {
		dir.Path = "."
	}
	return below(dir, name)
}

func (p *part) readNamed(name string) (tool.File, error) {
	at := p.locate(name)
	data, err := p.readFile(at)
	return tool.File{Name: at.Path, Data: data}, fileFault(at.Path, err)
}

func fileFault(file string, err error) error {
	if err == nil {
		return nil
	}
	return &manifest.Error{File: file, Err: err}
}
