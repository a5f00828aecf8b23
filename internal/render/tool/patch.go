package tool

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/plumbcd/plumb/manifest"
)

// standIn marks the name that an object with generateName has while Kustomize, which needs one, works on it.
const standIn = "plumb-unnamed-"

// patch applies Kustomize patches to rendered objects.
func patch(job *Patch) ([]manifest.Packed, error) {
	var from origins
	var secrets Secrets
	var shadowed []manifest.Packed // Kustomize refuses repeats. The last one wins anyway, so only that is patched.
	var docs []string
	seen := map[manifest.Key]bool{}
	for i, packed := range slices.Backward(job.Manifests) {
		m, err := packed.Unpack()
		if err != nil {
			return nil, err
		}
		if m.Object.Name() == "" {
			m.Object.Set(fmt.Sprint(m.Object.String("metadata", "generateName"), standIn, i), "metadata", "name")
		}
		key := m.Object.Key()
		if key.Namespace = cmp.Or(key.Namespace, "default"); seen[key] {
			shadowed = append(shadowed, packed)
			continue
		}
		seen[key] = true
		from.add(key.Kind, m.Object.Namespace(), key.Name, m.Origin)
		secrets.AddObject(m.Object)
		doc, err := asYAML(m.Object)
		if err != nil {
			return nil, err
		}
		docs = append(docs, string(doc))
	}
	slices.Reverse(docs)
	objects, err := buildInMemory(types.Kustomization{Patches: patchesOf(job.Patches)}, docs)
	if err != nil {
		for _, p := range job.Patches {
			secrets.addPatch(p.Patch, p.Target != nil && p.Target.Kind == "Secret")
		}
		return nil, secrets.Hide(errors.New("patches: " + lastCause(err.Error())))
	}
	manifests, err := from.decode(objects, "")
	for _, m := range manifests {
		if strings.Contains(m.Object.Name(), standIn) {
			m.Object.Delete("metadata", "name")
		}
	}
	packed, err := Pack(manifests, err)
	return append(shadowed, packed...), err
}

func buildInMemory(k types.Kustomization, docs []string) ([][]byte, error) {
	k.Resources, k.SortOptions = []string{"objects.yaml"}, &types.SortOptions{Order: types.FIFOSortOrder}
	text, err := asYAML(k)
	files := filesys.MakeFsInMemory()
	if err := errors.Join(err, files.WriteFile("/kustomization.yaml", text),
		files.WriteFile("/objects.yaml", []byte("---\n"+strings.Join(docs, "\n---\n")))); err != nil {
		return nil, err
	}
	return build(files, "/", KustomizeOptions{}, false)
}

// warmKustomize has Kustomize parse its built-in configuration.
func warmKustomize() { _, _ = buildInMemory(types.Kustomization{}, nil) }
