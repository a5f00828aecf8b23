package local

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render/tool"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// edits knows which files differ from a revision, and tells without a render which Apps they can reach. To be wrong one
// way costs a render, and the other way hides a change, so whatever it does not understand counts as changed.
type edits struct {
	*Workspace
	exhaustive bool
	// tree is the working tree without the files that git ignores, since those will never be merged.
	tree source.Tree
	// changed holds each path that differs, and above those and the folders above them.
	changed, above map[string]bool
	// marks are the texts without which nothing can declare an Application of this repository.
	marks [][]byte

	scans, reaches sync.Map // path → func() scan, and *App → reach
}

// A reach is what is known of everything that an App can read.
type reach struct{ changed, declares bool }

var unknown = reach{changed: true, declares: true}

func (r reach) with(other reach) reach {
	return reach{r.changed || other.changed, r.declares || other.declares}
}

// A scan is the reach of one file or folder, and the other paths that it refers to.
type scan struct {
	reach
	refers []string
}

func (w *Workspace) editsSince(ctx context.Context, commit string) (*edits, error) {
	out, faults := w.repo.gitAll(ctx,
		[]string{"diff", "--name-only", "-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=none", commit, "--"},
		[]string{"ls-files", "-z", "--others", "--exclude-standard"},
		[]string{"ls-files", "-z", "--others", "--exclude-standard", "--ignored", "--directory"})
	facts, err := w.repo.facts()
	if err := cmp.Or(append(faults, err)...); err != nil {
		return nil, err
	}
	paths := func(list string) []string { return strings.FieldsFunc(list, func(c rune) bool { return c == 0 }) }
	e := &edits{
		Workspace: w, tree: source.Folder(w.repo.root, paths(out[2])...),
		changed: map[string]bool{}, above: map[string]bool{}, marks: [][]byte{[]byte("repourl")},
	}
	for _, name := range paths(out[0] + out[1]) {
		name = path.Clean(name)
		for e.changed[name] = true; !e.above[name]; name = path.Dir(name) {
			e.above[name] = true
		}
	}
	for _, address := range facts.addresses {
		if _, name, _ := strings.Cut(address, "/"); name != "" {
			e.marks = append(e.marks, []byte(name))
		}
	}
	return e, nil
}

// isMoving reports whether the working tree stands for a source.
func (w *Workspace) isMoving(s argo.Source) bool {
	_, moving, _ := w.repo.isOwn(source.RefOf(s, "")) // a render reports the error
	return moving
}

func (e *edits) reachOf(app *App) reach {
	known, ok := e.reaches.Load(app)
	if !ok {
		known, _ = e.reaches.LoadOrStore(app, e.findReach(app))
	}
	return known.(reach)
}

func (e *edits) findReach(app *App) (r reach) {
	sources := app.Spec.AllSources()
	if e.exhaustive || app.set != nil || app.Err != nil || len(sources) == 0 || e.settings.Render.Kustomize.Unrestricted ||
		app.Meta.Annotations[argo.PatchesAnnotation] != "" {
		return unknown
	}
	var queue []string
	for _, s := range sources {
		named, understood := namedPaths(s)
		if !understood {
			return unknown
		}
		if s.Helm != nil || s.Kustomize != nil {
			options, _ := json.Marshal([]any{s.Helm, s.Kustomize}) // they were JSON when they were read
			r.declares = r.declares || e.isMarked(options)
		}
		for _, name := range named {
			if ref, rest, _ := strings.Cut(name, "/"); strings.HasPrefix(ref, "$") {
				queue = append(queue, path.Clean(rest)) // in another repository, it only reaches too far
			} else if path.IsAbs(name) {
				queue = append(queue, path.Join(".", name))
			} else {
				queue = append(queue, path.Join(s.Path, name))
			}
		}
		switch {
		case s.Chart != "" || s.Path == "" && len(sources) > 1:
		case app.isPath() || e.isMoving(s):
			queue = append(queue, path.Clean(s.Path))
		default:
			r.declares = true
		}
	}
	for seen := map[string]bool{}; len(queue) > 0 && !r.changed; queue = queue[1:] {
		if name := queue[0]; !seen[name] {
			once, _ := e.scans.LoadOrStore(name, sync.OnceValue(func() scan { return e.scan(name) }))
			found := once.(func() scan)()
			seen[name], r, queue = true, r.with(found.reach), append(queue, found.refers...)
		}
	}
	return r
}

// namedPaths returns the files and folders that a source's options name. A pattern gives the folder that it starts in.
func namedPaths(s argo.Source) (names []string, understood bool) {
	helm, kustomize := cmp.Or(s.Helm, &argo.Helm{}), cmp.Or(s.Kustomize, &argo.Kustomize{})
	names = slices.Concat(helm.ValueFiles, kustomize.Components)
	for _, parameter := range helm.FileParameters {
		names = append(names, parameter.Path)
	}
	for _, patch := range kustomize.Patches {
		names = append(names, patch.Path)
	}
	for i, name := range names {
		if strings.LastIndexByte(name, '$') > 0 || strings.Contains(name, "ARGOCD_") {
			return nil, false
		} else if at := strings.IndexAny(name, "*?[{"); at >= 0 {
			names[i] = name[:strings.LastIndexByte(name[:at], '/')+1]
		}
	}
	return names, s.Plugin == nil
}

func (e *edits) isMarked(text []byte) bool {
	text = bytes.ToLower(text)
	return slices.ContainsFunc(e.marks, func(mark []byte) bool { return bytes.Contains(text, mark) })
}

func (e *edits) scan(name string) (found scan) {
	if e.above[name] {
		return scan{reach: unknown}
	}
	for dir := name; dir != path.Dir(dir); dir = path.Dir(dir) {
		if e.changed[dir] { // a submodule, or a link
			return scan{reach: unknown}
		}
	}
	entry, err := e.tree.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !e.passesLink(name):
	case err != nil || entry.Path != name && e.passesLink(path.Dir(name)):
		found.reach = unknown
	case entry.Path != name:
		link, _ := e.linkTarget(name)
		found.refers = []string{link}
	default:
		e.scanEntry(name, entry, &found)
	}
	return found
}

// passesLink reports whether any step of a path is a link.
func (e *edits) passesLink(name string) bool {
	for ; name != path.Dir(name); name = path.Dir(name) {
		if _, isLink := e.linkTarget(name); isLink {
			return true
		}
	}
	return false
}

func (e *edits) linkTarget(name string) (string, bool) {
	target, err := os.Readlink(filepath.Join(e.repo.root, filepath.FromSlash(name)))
	return path.Join(path.Dir(name), filepath.ToSlash(target)), err == nil
}

func (e *edits) scanEntry(name string, entry source.Entry, found *scan) {
	var err error
	switch {
	case entry.Link:
		found.refers = append(found.refers, name)
	case entry.Dir:
		var entries []source.Entry
		entries, err = e.tree.ReadDir(name)
		for _, child := range entries {
			e.scanEntry(path.Join(name, child.Name), child, found)
		}
	default:
		err = e.scanFile(name, found)
	}
	if err != nil {
		found.reach = unknown
	}
}

var errOpaque = errors.New("it may read any file")

func (e *edits) scanFile(name string, found *scan) error {
	data, err := e.tree.ReadFile(name)
	if err != nil {
		return err
	}
	data, file := tool.UTF8(data), path.Base(name)
	found.declares = found.declares || e.isMarked(data)
	switch {
	case path.Ext(file) == ".jsonnet",
		// Its chartHome starts at whichever kustomization lists it.
		bytes.Contains(data, []byte(tool.ChartGeneratorKind)) && bytes.Contains(data, []byte("..")):
		return errOpaque
	case strings.HasPrefix(file, ".argocd-source"):
		for _, option := range []string{"valuefiles", "fileparameters", "components", "patches", "plugin"} {
			if bytes.Contains(bytes.ToLower(data), []byte(option)) {
				return errOpaque
			}
		}
	case (isKustomization(file) || slices.Contains([]string{chartFile, "requirements.yaml"}, file) ||
		strings.HasSuffix(file, ".schema.json")) && bytes.Contains(data, []byte("..")):
		values, err := manifest.DecodeValues(name, data)
		eachValue(values, nil, func(_ manifest.Path, value any) {
			text, _ := value.(string)
			if text, _, _ = strings.Cut(text, "#/"); slices.Contains(strings.Split(text, "/"), "..") {
				found.refers = append(found.refers, path.Join(path.Dir(name), strings.TrimPrefix(text, "file://")))
			}
		})
		return err
	}
	return nil
}
