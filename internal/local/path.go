package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/render/tool"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

const (
	chartFile  = "Chart.yaml"
	outsideRef = "outside"
)

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), name)
}

// needsFolder reports whether a file can be rendered only together with those around it.
func needsFolder(file string) bool {
	name := filepath.Base(file)
	return name == chartFile || isKustomization(name) || path.Ext(name) == ".jsonnet"
}

// releaseName is that of a chart that was given none.
func releaseName(s *argo.Source) string {
	if s != nil && chartutil.ValidateReleaseName(path.Base(s.Path)) == nil {
		return path.Base(s.Path)
	}
	return "release-name"
}

// A side is the local repository at one moment, and how its Apps get their outcomes.
type side struct {
	tree   source.Tree
	render func(*App)
	// missing, if set, says whether it is an error that a path does not exist.
	missing func(target) error
}

var errNoPath = errors.New("does not exist")

// roots returns the Apps of the paths themselves, rendered.
func (w *Workspace) roots(ctx context.Context, s side) ([]*App, error) {
	found, faults := make([][]*App, len(w.targets)), make([]error, len(w.targets))
	each(len(w.targets), func(i int) { found[i], faults[i] = w.rootsOf(ctx, s, w.targets[i]) })
	for i, fault := range faults {
		if errors.Is(fault, errNoPath) && s.missing != nil {
			faults[i] = s.missing(w.targets[i])
		}
	}
	return slices.Concat(found...), errors.Join(faults...)
}

// rootsOf returns the Apps of one path, rendered. A folder with no objects of its own gives those below it.
func (w *Workspace) rootsOf(ctx context.Context, s side, t target) ([]*App, error) {
	var entry source.Entry
	if t.path != "" {
		var err error
		if entry, err = s.tree.Stat(t.path); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s %w", t.typed, errNoPath)
		} else if err != nil {
			return nil, err
		}
	}
	dir, options := t.path, &argo.Directory{Recurse: w.Recursive && w.Whole, Jsonnet: w.Jsonnet}
	if !entry.Dir {
		if !needsFolder(t.path) {
			return w.fileRoot(s.tree, t)
		}
		dir, options.Include, options.Recurse = path.Dir(t.path), quoteGlob(path.Base(t.path)), false
	}
	kind, err := kindOf(s.tree, dir)
	if path.Ext(t.path) == ".jsonnet" && !entry.Dir {
		kind = plain
	}
	if err != nil {
		return nil, err
	} else if kind != chart && w.hasHelmFlags() {
		return nil, t.notAChart()
	}
	root := w.pathApp(dir, kind, options)
	root.id = t.path
	if s.render(root); kind == chart || kind == overlay || !entry.Dir || options.Recurse {
		return []*App{root}, ctx.Err()
	}
	apps := []*App{root}
	if !w.Whole && (w.Recursive || len(root.Manifests) == 0 && root.Err == nil) {
		apps, err = w.appsBelow(s.tree, dir, false, apps)
		each(len(apps)-1, func(i int) { s.render(apps[i+1]) })
	} else if hasFolders(s.tree, dir) {
		root.Warnings = append(root.Warnings, "the folders in "+t.typed+" are not read; give --recursive for that")
	}
	return apps, errors.Join(err, ctx.Err())
}

func (w *Workspace) hasHelmFlags() bool {
	return len(w.Helm.ValueFiles)+len(w.Helm.Parameters)+len(w.Helm.FileParameters) > 0
}

func (t target) notAChart() error {
	return fmt.Errorf("values are for a chart, but %s has no %s; an Application takes them in its spec", t.typed, chartFile)
}

func (w *Workspace) fileRoot(tree source.Tree, t target) ([]*App, error) {
	if w.hasHelmFlags() {
		return nil, t.notAChart()
	}
	name, data := outsidePrefix+t.typed, t.stream
	if t.path != "" {
		var err error
		if data, err = tree.ReadFile(t.path); err != nil {
			return nil, err
		}
		name = t.path
	}
	root := w.pathApp("", plain, nil)
	root.id = name
	manifests, err := manifest.Decode(name, data)
	root.Defines = !w.NoFollow && len(manifests) > 0 &&
		!slices.ContainsFunc(manifests, func(m manifest.Manifest) bool { return !isDefinition(m.Object) })
	root.Manifests, root.Err = tool.Pack(manifests, err)
	return []*App{root}, nil
}

func (w *Workspace) pathApp(dir string, kind folderKind, options *argo.Directory) *App {
	s := &argo.Source{Path: dir}
	if kind == chart && !reflect.ValueOf(w.Helm).IsZero() {
		s.Helm = &w.Helm
	} else if kind != chart && kind != overlay {
		s.Directory = options
	}
	app := &App{Application: &argo.Application{Meta: argo.Meta{Name: w.App}, Spec: argo.Spec{Source: s}}}
	if app.Spec.Destination.Namespace = w.Namespace; w.Namespace == "" && w.Cluster != nil {
		app.Spec.Destination.Namespace = w.Cluster.namespace
	}
	return app
}

type folderKind int

const (
	empty folderKind = iota
	plain
	chart
	overlay
)

func kindOf(tree source.Tree, dir string) (kind folderKind, err error) {
	entries, err := tree.ReadDir(dir)
	for _, e := range entries {
		switch {
		case e.Dir:
		case isKustomization(e.Name):
			return overlay, nil
		case e.Name == chartFile:
			kind = chart
		case render.IsManifestFile(e.Name):
			kind = max(kind, plain)
		}
	}
	return kind, err
}

func isSearched(e source.Entry) bool {
	return e.Dir && !strings.HasPrefix(e.Name, ".") && e.Name != "node_modules" && e.Name != "vendor"
}

func hasFolders(tree source.Tree, dir string) bool {
	entries, _ := tree.ReadDir(dir) // the render has reported a failure
	return slices.ContainsFunc(entries, func(e source.Entry) bool {
		if !isSearched(e) {
			return false
		}
		kind, _ := kindOf(tree, path.Join(dir, e.Name))
		return kind != empty
	})
}

// appsBelow adds an App for each chart, overlay and folder of manifests below dir.
// Plain files in an overlay are its own.
func (w *Workspace) appsBelow(tree source.Tree, dir string, inOverlay bool, apps []*App) ([]*App, error) {
	entries, err := tree.ReadDir(dir)
	for _, e := range entries {
		if !isSearched(e) || err != nil {
			continue
		}
		name := path.Join(dir, e.Name)
		kind, _ := kindOf(tree, name) // it is read again below
		if kind != empty && (kind != plain || !inOverlay) && !isPart(tree, name, kind) {
			app := w.pathApp(name, kind, &argo.Directory{Jsonnet: w.Jsonnet})
			app.Title, _ = w.locate(app, name)
			app.Meta.Name, app.id, apps = "", name, append(apps, app)
		}
		if kind != chart {
			apps, err = w.appsBelow(tree, name, inOverlay || kind == overlay, apps)
		}
	}
	return apps, err
}

// isPart reports whether a folder is a library chart or a Kustomize component, which cannot be rendered alone.
func isPart(tree source.Tree, dir string, kind folderKind) bool {
	if kind == plain {
		return false
	}
	files, key, value := []string{chartFile}, "type", "library"
	if kind == overlay {
		files, key, value = konfig.RecognizedKustomizationFileNames(), "kind", "Component"
	}
	return slices.ContainsFunc(files, func(file string) bool {
		data, _ := tree.ReadFile(path.Join(dir, file)) // if it is broken, the render will say so
		if !bytes.Contains(data, []byte(value)) {
			return false
		}
		decoded, _ := manifest.DecodeValue(file, data)
		fields, _ := decoded.(map[string]any)
		return fields[key] == value
	})
}

func quoteGlob(name string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`).Replace(name)
}

// placeFiles turns the files that flags name into paths of a source. Those that tree lacks are read now.
func (w *Workspace) placeFiles(tree source.Tree) (err error) {
	literal := strings.NewReplacer("$", "$$").Replace
	place := func(typed string) string {
		if strings.Contains(typed, "://") {
			return literal(typed)
		}
		name, inside := w.repo.relative(w.absolute(typed))
		if e, missing := tree.Stat(name); inside && missing == nil && !e.Dir && !strings.ContainsAny(name, "*?[") {
			return "/" + literal(name)
		}
		data, fault := w.readFile(typed)
		name = outsidePrefix + strconv.Itoa(len(w.typed))
		w.outside[name], w.typed, err = data, append(w.typed, typed), errors.Join(err, fault)
		return "$" + outsideRef + "/" + name
	}
	for i, file := range w.Helm.ValueFiles {
		w.Helm.ValueFiles[i] = place(file)
	}
	for i, parameter := range w.Helm.FileParameters {
		w.Helm.FileParameters[i].Path = place(parameter.Path)
	}
	for i, parameter := range w.Helm.Parameters {
		w.Helm.Parameters[i].Value = literal(parameter.Value)
	}
	for _, variables := range [][]argo.JsonnetVar{w.Jsonnet.ExtVars, w.Jsonnet.TLAs} {
		for i, v := range variables {
			variables[i].Value = literal(v.Value)
		}
	}
	for i, lib := range w.Jsonnet.Libs {
		w.Jsonnet.Libs[i], _ = w.repo.relative(w.absolute(lib))
	}
	return err
}

// outsideName returns what the user typed for one of the files that placeFiles has read.
func (w *Workspace) outsideName(number string) string {
	if i, err := strconv.Atoi(number); err == nil && i >= 0 && i < len(w.typed) {
		return w.typed[i]
	}
	return ""
}
