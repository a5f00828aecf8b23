package tool

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/provenance"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/plumbcd/plumb/manifest"
)

// kustomizeVersion is that of the program. The library knows none, and would put "(devel)" in a label.
const kustomizeVersion = "v5.8.1"

// An overlay is one run of Kustomize. It first walks the kustomizations itself, to apply the Application's edits and
// to put local files in the place of what Kustomize would need git or helm for.
type overlay struct {
	*mounts
	origins    origins
	visited    []*kustomization // in Kustomize's order
	faults     []error
	ownOpenAPI bool
}

// A kustomization is one visit to a kustomization file. A base that is used twice has two.
type kustomization struct {
	types.Kustomization
	dir     string // as Kustomize sees it
	file    File   // named as in its repository
	parent  *kustomization
	changed bool
}

func (s *session) kustomize() ([]manifest.Packed, error) {
	o := &overlay{mounts: &mounts{
		session: s, made: map[string][][]byte{},
		// A remote base cannot guess this name, so it cannot read the application's repository.
		roots: map[string]mount{"/" + rand.Text(): {tree: s.job.Dir.Tree}},
	}}
	dir, _, err := o.CleanedAbs(o.pathOf(s.job.Dir))
	if err != nil {
		return nil, err
	}
	if o.visit(dir.String(), nil); len(o.faults) > 0 {
		return nil, errors.Join(o.faults...)
	}
	manifests, err := build(o.mounts, dir.String(), s.job.Kustomize.KustomizeOptions, o.ownOpenAPI)
	if err != nil {
		return nil, o.explain(err)
	}
	return Pack(o.origins.decode(manifests, o.visited[0].file.Name))
}

// build returns the objects of "kustomize build", as JSON.
func build(files filesys.FileSystem, dir string, flags KustomizeOptions, ownAPI bool) (objects [][]byte, err error) {
	defer recoverInto(&err)
	useOpenAPI(ownAPI)
	options := krusty.MakeDefaultOptions()
	options.AddManagedbyLabel = flags.ManagedByLabel
	options.Reorder = krusty.ReorderOptionUnspecified
	if flags.Unrestricted {
		options.LoadRestrictions = types.LoadRestrictionsNone
	}
	built, err := krusty.MakeKustomizer(options).Run(files, dir)
	if err != nil {
		return nil, err
	}
	ownLabel := []byte(`"` + konfig.ManagedbyLabelKey + `":"kustomize-` + provenance.GetProvenance().Semver() + `"`)
	programLabel := []byte(`"` + konfig.ManagedbyLabelKey + `":"kustomize-` + kustomizeVersion + `"`)
	for _, resource := range built.Resources() {
		object, err := resource.MarshalJSON()
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", resource.GetKind(), resource.GetName(), err)
		}
		objects = append(objects, bytes.Replace(object, ownLabel, programLabel, 1))
	}
	return objects, nil
}

func (o *overlay) visit(dir string, parent *kustomization) {
	for above := parent; above != nil; above = above.parent {
		if above.dir == dir {
			o.faults = append(o.faults, parent.fault(nil, fmt.Errorf("%s includes itself", o.shown(dir))))
			return
		}
	}
	k, err := o.read(dir, parent)
	if err != nil {
		o.faults = append(o.faults, err)
		return
	}
	o.visited = append(o.visited, k)
	o.ownOpenAPI = o.ownOpenAPI || len(k.OpenAPI) > 0
	if parent == nil {
		o.faults = append(o.faults, manifest.Split(o.edit(k, o.job.Kustomize.Edits))...)
	}
	o.follow(k, "resources", k.Resources)
	o.inflate(k)
	o.follow(k, "generators", k.Generators)
	o.follow(k, "components", k.Components)
	o.follow(k, "transformers", k.Transformers)
	o.follow(k, "validators", k.Validators)
	o.origins.addGenerated(k)
	for _, p := range k.Patches {
		o.readAsUTF8(path.Join(k.dir, p.Path))
	}
	for _, g := range k.generatorArgs() {
		for _, name := range g.EnvSources {
			o.readAsUTF8(path.Join(k.dir, name))
		}
	}

	data := k.file.Data
	if k.changed {
		if data, err = asYAML(k.Kustomization); err != nil {
			o.faults = append(o.faults, k.fault(nil, err))
		}
	}
	name := path.Join(dir, path.Base(k.file.Name))
	o.made[name] = append(o.made[name], data)
}

func (o *overlay) read(dir string, parent *kustomization) (*kustomization, error) {
	k := &kustomization{dir: dir, parent: parent}
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		reply, err := o.find(path.Join(dir, name))
		switch {
		case reply.Missing || reply.Dir:
		case err != nil:
			return nil, err
		case k.file.Name != "":
			return nil, k.fault(nil, fmt.Errorf("%s is beside it, but a folder takes one kustomization", name))
		default:
			k.file = File{Name: o.shown(path.Join(dir, name)), Data: UTF8(reply.Data)}
		}
	}
	if missing := fmt.Errorf("%s has no kustomization.yaml", o.shown(dir)); k.file.Name == "" && parent != nil {
		return nil, parent.fault(nil, missing)
	} else if k.file.Name == "" {
		return nil, missing
	}
	if err := k.Unmarshal(k.file.Data); err != nil {
		return nil, k.invalid(err)
	}
	k.FixKustomization()
	return k, nil
}

// follow checks the entries of one list, enters the folders among them, and mounts those that are remote.
func (o *overlay) follow(k *kustomization, field string, entries []string) {
	takesInline := field != "resources" && field != "components"
	for i, entry := range entries {
		if takesInline && isInline(entry) {
			continue
		}
		fail := func(err error) {
			o.faults = append(o.faults, k.fault(manifest.Fields(field).Item(i, ""), err))
		}
		target := path.Join(k.dir, entry)
		switch base, isGit, err := o.remoteBase(entry); {
		case err != nil:
			fail(err)
			continue
		case isGit:
			target, k.changed = base, true
			entries[i] = strings.Repeat("../", strings.Count(k.dir, "/")) + base[1:]
		case isHTTP(entry):
			continue
		case path.IsAbs(entry):
			target = "/"
		}
		switch reply, err := o.find(target); {
		case reply.Missing:
			fail(fmt.Errorf("%s does not exist", entry))
		case err != nil:
			fail(fmt.Errorf("%s: %w", entry, err))
		case reply.Dir:
			o.visit(reply.Path, k)
		case field == "resources":
			o.origins.addFile(File{Name: o.shown(reply.Path), Data: o.readAsUTF8(target)})
		}
	}
}

func isInline(entry string) bool {
	return strings.Contains(entry, "kind") && strings.Contains(entry, "apiVersion")
}

// fault places an error at a field of the kustomization.
func (k *kustomization) fault(at manifest.Path, err error) error {
	fault := &manifest.Error{File: k.file.Name, Err: err}
	if len(at) > 0 {
		fault.Line, fault.Err = lineOf(k.file, at), fmt.Errorf("%s: %w", at[0].Field, err)
	}
	return fault
}

// helmNamespace returns the namespace that a chart inherits.
func (k *kustomization) helmNamespace() string {
	if k.Namespace != "" || k.parent == nil {
		return k.Namespace
	}
	return k.parent.helmNamespace()
}

func (k *kustomization) generatorArgs() []types.GeneratorArgs {
	var args []types.GeneratorArgs
	for _, g := range k.ConfigMapGenerator {
		args = append(args, g.GeneratorArgs)
	}
	for _, g := range k.SecretGenerator {
		args = append(args, g.GeneratorArgs)
	}
	return slices.Clip(args)
}
