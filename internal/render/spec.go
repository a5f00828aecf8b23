package render

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

const variablePrefix = "ARGOCD_APP_"

var variables = []string{
	"NAME", "NAMESPACE", "PROJECT_NAME", "REVISION", "REVISION_SHORT", "REVISION_SHORT_8",
	"SOURCE_REPO_URL", "SOURCE_PATH", "SOURCE_TARGET_REVISION",
}

// variable returns a build variable of one source, by its name after the prefix.
func variable(req *Request, input int, name string) string {
	in := &req.Inputs[input]
	switch revision := in.Snapshot.Revision; name {
	case "NAME":
		return req.Instance
	case "NAMESPACE":
		return req.Namespace
	case "PROJECT_NAME":
		return req.Project
	case "REVISION":
		return revision
	case "REVISION_SHORT":
		return revision[:min(7, len(revision))]
	case "REVISION_SHORT_8":
		return revision[:min(8, len(revision))]
	case "SOURCE_REPO_URL":
		return in.Source.RepoURL
	case "SOURCE_PATH":
		return in.Source.Path
	case "SOURCE_TARGET_REVISION":
		return in.Source.TargetRevision
	default:
		return ""
	}
}

// expand replaces build variables. Any other name gives nothing, and $$ gives $.
func (p *part) expand(text string) string { return os.Expand(text, p.variable) }

func (p *part) variable(name string) string {
	if short, ok := strings.CutPrefix(name, variablePrefix); ok && slices.Contains(variables, short) {
		return p.learn(p.dir.Tree, short)
	} else if name == "$" {
		return name
	}
	return ""
}

func (p *part) expandValues(pairs map[string]string) map[string]string {
	pairs = maps.Clone(pairs)
	for key, value := range pairs {
		pairs[key] = p.expand(value)
	}
	return pairs
}

// override drops the blocks that say nothing, as Argo CD does, and then applies the override files.
func (p *part) override() error {
	if isBlank(p.Helm) {
		p.Helm = nil
	}
	if isBlank(p.Kustomize) {
		p.Kustomize = nil
	}
	if isBlank(p.Directory) {
		p.Directory = nil
	}
	for _, name := range []string{".argocd-source.yaml", overrideFile(p.req.Instance)} {
		at := below(p.dir, name)
		_, data, err := p.open(at)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return fileFault(at.Path, err)
		}
		if name == overrideFile(p.req.Instance) {
			p.learn(0, "NAME")
		}
		value, err := manifest.DecodeValue(at.Path, data)
		if err != nil {
			return err
		}
		if patch, isMap := value.(map[string]any); isMap {
			err = p.merge(patch)
		} else if value != nil {
			err = errors.New("must hold a map of the source's fields")
		}
		if err != nil {
			return fileFault(at.Path, err)
		}
	}
	return nil
}

func overrideFile(instance string) string { return ".argocd-source-" + instance + ".yaml" }

func isBlank[T any](block *T) bool {
	if block == nil {
		return true
	}
	data, _ := json.Marshal(block, keyOptions)
	return string(data) == "{}" || string(data) == `{"jsonnet":{}}`
}

func (p *part) merge(patch manifest.Object) error {
	for _, fixed := range []string{"repoURL", "path", "chart", "targetRevision"} {
		delete(patch, fixed)
	}
	data, err := json.Marshal(p.Source, keyOptions)
	patchJSON, patchErr := patch.JSON()
	if err := errors.Join(err, patchErr); err != nil {
		return err
	}
	if data, err = jsonpatch.MergePatch(data, patchJSON); err != nil {
		return err
	}
	p.Source = argo.Source{}
	// Argo CD reads the file without regard to case, and Image Updater writes "forcestring".
	err = json.Unmarshal(data, &p.Source, json.MatchCaseInsensitiveNames(true))
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("%s has the wrong type", strings.Join(slices.Collect(wrong.JSONPointer.Tokens()), "."))
	}
	return err
}

func (p *part) warnOfUnknownFields() {
	warn := func(block string, rest argo.Rest) {
		for _, field := range slices.Sorted(maps.Keys(rest)) {
			p.warn("the source's field %s%s is not known, and has no effect", block, field)
		}
	}
	warn("", p.Rest)
	if p.Helm != nil {
		warn("helm.", p.Helm.Rest)
	}
	if p.Kustomize != nil {
		warn("kustomize.", p.Kustomize.Rest)
	}
	if p.Directory != nil {
		warn("directory.", p.Directory.Rest)
	}
	if p.Plugin != nil {
		warn("plugin.", p.Plugin.Rest)
	}
}

// detect returns the type of the source: by its block, else by a plugin's discovery, else by its files.
func (p *part) detect() (string, error) {
	var explicit []string
	for sourceType, set := range map[string]bool{
		TypeHelm: p.Helm != nil, TypeKustomize: p.Kustomize != nil,
		TypeDirectory: p.Directory != nil, TypePlugin: p.Plugin != nil,
	} {
		if set {
			explicit = append(explicit, sourceType)
		}
	}
	if slices.Sort(explicit); len(explicit) > 1 {
		return "", fmt.Errorf("a source takes one type, but this has %s", strings.ToLower(strings.Join(explicit, " and ")))
	}
	if len(explicit) == 1 {
		if p.enabled(explicit[0]) {
			return explicit[0], nil
		}
		return TypeDirectory, nil
	}
	if found, err := p.discover(); err != nil || found != nil {
		p.Plugin = found
		return TypePlugin, err
	}
	has := func(name string) bool { return p.isFile(below(p.dir, name)) }
	switch {
	case slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), has) && p.enabled(TypeKustomize):
		return TypeKustomize, nil
	case has("Chart.yaml") && p.enabled(TypeHelm):
		return TypeHelm, nil
	default:
		return TypeDirectory, nil
	}
}

func (p *part) enabled(sourceType string) bool {
	off := sourceType == TypeHelm && p.req.Settings.NoHelm || sourceType == TypeKustomize && p.req.Settings.NoKustomize
	if off {
		p.warn("%s.enable is off in argocd-cm, so %s is read as plain manifests", strings.ToLower(sourceType), p.dir.Path)
	}
	return !off
}
