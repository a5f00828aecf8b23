// Package local renders, checks, compares and syncs what is on a user's disk, with no server. It uses the controller's
// renderer, diff and rollout, so that a laptop, CI and the cluster give one answer.
package local

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/render/tool"
	"github.com/plumbcd/plumb/internal/settings"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// Options say what to read, and how.
type Options struct {
	// Paths are folders, files, or "-" for Stdin. The first says which repository is the local one.
	Paths []string
	Stdin io.Reader
	// App chooses one of the Applications that the paths lead to, with those below it. Otherwise it names their objects.
	App string
	// Namespace is for the objects of the paths that name none.
	Namespace string
	Recursive bool
	// NoFollow takes Applications for plain objects.
	NoFollow bool
	// Helm and Jsonnet are for the paths themselves. Their files are named as the user typed them.
	Helm    argo.Helm
	Jsonnet argo.Jsonnet
	// Repos are more URLs of the local repository than its remotes.
	Repos []string

	// Cluster gives settings and capabilities, and Schema the latter. Either may be nil.
	Cluster     *Cluster
	Schema      *schema.Snapshot
	KubeVersion string
	APIVersions []string
	// Settings holds the ConfigMaps and Secrets of an installation. They go before the cluster's.
	Settings                 []manifest.Object
	EnableHelm, Unrestricted bool // for Kustomize

	// Whole renders a folder as one source, and never as the several that lie below it.
	Whole bool
	// Lenient keeps the sound objects of a source that has faults.
	Lenient bool
}

// A Workspace is the surroundings of the paths. It must be closed.
type Workspace struct {
	Options
	repo    *repository
	cwd     string
	targets []target
	// outside holds the files that flags name and that the tree lacks.
	outside map[string][]byte
	typed   []string // their names, in order

	settings *settings.Settings
	renderer *render.Renderer
	remotes  *remotes
}

// Open finds the repository around a path. Without one, the whole disk stands in for it.
func Open(o Options) (*Workspace, error) {
	cwd, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	w := &Workspace{Options: o, cwd: realPath(cwd), outside: map[string][]byte{}}
	w.repo = findRepository(w.absolute(o.Paths[0]), o.Repos)
	if isStream(o.Paths[0], w.repo.isGit) {
		w.repo = findRepository(w.cwd, o.Repos)
	}
	for _, typed := range o.Paths {
		t, err := w.target(typed)
		if err != nil {
			return nil, err
		}
		w.targets = append(w.targets, t)
	}
	if err := w.readSettings(); err != nil {
		return nil, err
	}
	w.renderer, w.remotes = render.New(render.Options{}), &remotes{}
	return w, nil
}

// A target is one of the paths.
type target struct {
	typed string
	// path is from the root of the repository. It is empty for a stream, whose data is read only once.
	path   string
	stream []byte
}

// isStream reports whether a path is read by itself, and not as a part of a tree.
func isStream(typed string, inGit bool) bool {
	info, err := os.Stat(typed)
	return typed == "-" || err == nil && !info.IsDir() && (!info.Mode().IsRegular() || !inGit && !needsFolder(typed))
}

func (w *Workspace) target(typed string) (t target, err error) {
	name, inside := w.repo.relative(w.absolute(typed))
	switch t.typed = typed; {
	case isStream(typed, inside && w.repo.isGit):
		t.stream, err = w.readFile(typed)
	case inside:
		t.path = name
	default:
		err = fmt.Errorf("%s is not in the repository of the first path", typed)
	}
	return t, err
}

// Close ends the processes of the workspace, and removes what it has downloaded.
func (w *Workspace) Close() {
	w.renderer.Close()
	w.remotes.close()
}

func (w *Workspace) readSettings() error {
	in := &argo.Installation{ConfigMaps: map[string]argo.Config{}, Secrets: map[string]argo.Config{}}
	if w.Cluster != nil {
		in.Namespace = w.Cluster.control
		addConfigs(in, w.Cluster.configMaps)
	}
	addConfigs(in, w.Settings)
	w.settings = settings.Parser{}.Parse(in, nil)
	kustomize := &w.settings.Render.Kustomize
	kustomize.EnableHelm = kustomize.EnableHelm || w.EnableHelm
	kustomize.Unrestricted = kustomize.Unrestricted || w.Unrestricted
	if w.Cluster != nil {
		w.KubeVersion = cmp.Or(w.KubeVersion, w.Cluster.api.Version)
		w.APIVersions = append(w.APIVersions, w.Cluster.api.APIVersions...)
	} else if w.Schema != nil {
		w.KubeVersion = cmp.Or(w.KubeVersion, w.Schema.Version())
		w.APIVersions = append(w.APIVersions, w.Schema.APIVersions()...)
	}
	return w.settings.Fault
}

func (w *Workspace) absolute(name string) string {
	if !filepath.IsAbs(name) {
		name = filepath.Join(w.cwd, name)
	}
	return realPath(name)
}

// realPath follows the links in as much of a path as exists.
func realPath(name string) string {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return target
	} else if parent := filepath.Dir(name); parent != name {
		return filepath.Join(realPath(parent), filepath.Base(name))
	}
	return name
}

func (w *Workspace) readFile(name string) ([]byte, error) {
	if name == "-" {
		return readAll(w.Stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAll(file)
}

func readAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, source.MaxFileSize+1))
	if len(data) > source.MaxFileSize {
		return nil, fmt.Errorf("the input is larger than the limit of %d MiB", source.MaxFileSize>>20)
	}
	return data, err
}

// The origins of files that are not in the tree start with this.
const outsidePrefix = "(outside)/"

// valueFlags holds the fields that a fault may name in place of a file, each with the flag that sets it for a path.
var valueFlags = map[string]string{
	tool.Parameters: "--set", tool.StringParameters: "--set-string", tool.FileParameters: "--set-file",
	tool.Values: "", tool.ValuesObject: "",
}

// locate returns the file of an origin as the user would type it, and from the root of the repository if it is there.
func (w *Workspace) locate(app *App, file string) (typed, inRepo string) {
	if name, outside := strings.CutPrefix(file, outsidePrefix); outside {
		if name = cmp.Or(w.outsideName(name), name); name == "-" {
			name = "stdin"
		}
		return name, ""
	}
	if flag, isField := valueFlags[file]; isField {
		if app.isPath() {
			return flag, ""
		}
		return file, ""
	}
	if file == "" || app.fetched && !w.exists(file) {
		return file, ""
	}
	typed = filepath.Join(w.repo.root, filepath.FromSlash(file))
	if relative, err := filepath.Rel(w.cwd, typed); err == nil && (w.repo.isGit || !filepath.IsAbs(w.Paths[0])) {
		typed = relative
	}
	if !w.repo.isGit {
		file = ""
	}
	return typed, file
}

func (w *Workspace) exists(file string) bool {
	_, err := w.repo.tree().Stat(file)
	return !errors.Is(err, fs.ErrNotExist)
}

// Faults returns the single faults in an error of an App, with their files as the user would type them.
func (w *Workspace) Faults(app *App, err error) (faults []string) {
	for _, fault := range manifest.Split(err) {
		text := fault.Error()
		if placed, ok := errors.AsType[*manifest.Error](fault); ok && placed.File != "" {
			typed, _ := w.locate(app, placed.File)
			text = strings.Replace(text, placed.File, typed, 1)
		}
		faults = append(faults, app.say(text))
	}
	return faults
}

// each calls f with the numbers up to n, several at a time. Some calls wait for the network or for a worker.
func each(n int, f func(i int)) {
	var group errgroup.Group
	group.SetLimit(max(16, 2*runtime.GOMAXPROCS(0)))
	for i := range n {
		group.Go(func() error { f(i); return nil })
	}
	_ = group.Wait() // no call returns an error
}
