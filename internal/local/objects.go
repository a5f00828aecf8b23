package local

import (
	"context"
	"errors"
	"slices"
	"strings"

	apischema "k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// unpack returns the manifests of each App, decoded.
func unpack(apps []*App) [][]manifest.Manifest {
	all := make([][]manifest.Manifest, len(apps))
	for i, app := range apps {
		all[i] = make([]manifest.Manifest, len(app.Manifests))
	}
	eachObject(apps, func(app, i int) { all[app][i], _ = apps[app].Manifests[i].Unpack() }) // Pack has written it
	return all
}

// eachObject calls f for each manifest of each App, several at a time.
func eachObject(apps []*App, f func(app, i int)) {
	var places [][2]int
	for app := range apps {
		for i := range apps[app].Manifests {
			places = append(places, [2]int{app, i})
		}
	}
	batches := slices.Collect(slices.Chunk(places, 32))
	each(len(batches), func(batch int) {
		for _, place := range batches[batch] {
			f(place[0], place[1])
		}
	})
}

// placed returns the manifests of each App with its namespace set on those that need one, as far as that can be known
// without a cluster: from the CRDs among them, from the saved schema, and from Kustomize's list of built-in kinds.
func (w *Workspace) placed(apps []*App) [][]manifest.Manifest {
	all, namespaced := unpack(apps), map[apischema.GroupKind]bool{}
	everything := slices.Concat(all...)
	for _, m := range everything {
		if rollout.IsCRD(m.Object.Key()) {
			namespaced[rollout.DefinedKind(m.Object)] = m.Object.String("spec", "scope") != "Cluster"
		}
	}
	for i, app := range apps {
		for _, m := range all[i] {
			kind := m.Object.GVK()
			if _, known := namespaced[kind.GroupKind()]; !known {
				namespaced[kind.GroupKind()] = w.isNamespaced(kind)
			}
			if namespace := app.Spec.Destination.Namespace; namespace != "" && m.Object.Namespace() == "" &&
				namespaced[kind.GroupKind()] && !app.Defines {
				m.Object.Set(namespace, "metadata", "namespace")
			}
		}
	}
	return all
}

func (w *Workspace) isNamespaced(kind apischema.GroupVersionKind) bool {
	if w.Schema != nil {
		if namespaced, err := w.Schema.Namespaced(context.Background(), kind); err == nil {
			return namespaced
		}
	}
	// Kustomize's list is older than these groups' kinds, none of which has a namespace.
	return kind.Group != "admissionregistration.k8s.io" && kind.Group != "flowcontrol.apiserver.k8s.io" &&
		!openapi.IsCertainlyClusterScoped(kyaml.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind})
}

// YAML returns the objects that the Apps deploy, each under a comment that says where it comes from.
func (w *Workspace) YAML(apps []*App) (string, error) {
	apps = slices.DeleteFunc(slices.Clone(apps), func(app *App) bool { return app.Defines })
	all := w.placed(apps)
	texts, faults := make([][]string, len(apps)), make([][]error, len(apps))
	for i := range apps {
		texts[i], faults[i] = make([]string, len(all[i])), make([]error, len(all[i]))
	}
	eachObject(apps, func(app, i int) {
		var body []byte
		body, faults[app][i] = all[app][i].Object.YAML()
		file, _ := w.locate(apps[app], all[app][i].Origin.File)
		if title := apps[app].Title; !apps[app].isPath() {
			file += " (" + title + ")"
		}
		texts[app][i] = "---\n# Source: " + show.Line(file) + "\n" + string(body)
	})
	return strings.Join(slices.Concat(texts...), ""), errors.Join(slices.Concat(faults...)...)
}
