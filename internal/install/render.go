// Package install puts Plumb into a cluster, from the chart in deploy/.
package install

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/deploy"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const (
	// name is that of the Deployment, and of most other objects.
	name    = "plumb"
	manager = "plumb-install"
	// installationLabel marks the chart's objects with the control namespace.
	installationLabel = "plumb.dev/installation"
	// valuesAnnotation holds, on the Deployment, the values that it was installed with.
	valuesAnnotation = "plumb.dev/values"
)

// Options describe an installation.
type Options struct {
	Namespace string
	// Version is the build of Plumb that is to run.
	Version string
	// Values are values of the chart. Each is merged over those before it.
	Values []Layer
}

// A Layer is the values of one file or flag.
type Layer struct {
	Name   string // for messages, such as "--replicas"
	Values manifest.Object
}

// kindOrder puts first what other objects need. Kinds that it does not list come last.
var kindOrder = []string{
	"Namespace", "CustomResourceDefinition", "ServiceAccount", "ClusterRole", "Role", "ClusterRoleBinding",
	"RoleBinding", "Secret", "ConfigMap", "Service", "Deployment",
}

// renderChart returns the objects of an installation and their namespaces, in the order in which to write them.
// With no client, they are those for an empty cluster.
func renderChart(
	ctx context.Context, client *kube.Client, o Options, values []render.ExtraValues,
) ([]manifest.Object, error) {
	tree, err := chartTree(imageTag(o.Version))
	if err != nil {
		return nil, err
	}
	request := render.Request{
		App: name, Instance: name, Namespace: o.Namespace, KubeVersion: "v1.29.0",
		Inputs: []render.Input{{Source: argo.Source{Path: "chart"}, Snapshot: source.Snapshot{Tree: tree}}},
		Values: values,
	}
	if client != nil {
		api, err := client.API(ctx)
		if err != nil {
			return nil, err
		}
		request.KubeVersion, request.APIVersions, request.Lookup = api.Version, api.APIVersions, lister(client)
	}
	renderer := render.New(render.Options{})
	defer renderer.Close()
	result, err := renderer.Render(ctx, request)
	if err != nil {
		return nil, err
	}
	var objects []manifest.Object
	namespaces := map[string]bool{"": true}
	for _, packed := range result.Manifests {
		object, err := manifest.FromJSON(packed.JSON)
		if err != nil {
			return nil, err
		}
		if objects = append(objects, object); !namespaces[object.Namespace()] {
			namespaces[object.Namespace()] = true
			objects = append(objects, newObject(kube.Namespaces, "", object.Namespace()))
		}
	}
	// As unsigned, the index of a kind that is not listed is the greatest.
	rank := func(o manifest.Object) uint { return uint(slices.Index(kindOrder, o.Kind())) }
	slices.SortStableFunc(objects, func(a, b manifest.Object) int { return cmp.Compare(rank(a), rank(b)) })
	return objects, nil
}

// chartTree returns the chart as `make chart` packs it for a release.
func chartTree(release string) (source.Tree, error) {
	files := map[string][]byte{}
	err := fs.WalkDir(deploy.Chart, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = deploy.Chart.ReadFile(path)
		}
		return err
	})
	const metadata = "chart/Chart.yaml"
	files[metadata] = bytes.Replace(files[metadata], []byte("appVersion: dev"), []byte("appVersion: "+release), 1)
	return source.Files(files), err
}

// lister serves the chart's lookups, all of which are for lists.
func lister(client *kube.Client) func(context.Context, string, string, string, string) (manifest.Object, error) {
	return func(ctx context.Context, apiVersion, kind, namespace, _ string) (manifest.Object, error) {
		resource, err := client.Resource(ctx, schema.FromAPIVersionAndKind(apiVersion, kind))
		if err != nil {
			return nil, err
		}
		list, err := client.Call(ctx, resource, namespace, "", kube.Request{})
		if err != nil {
			return nil, err
		}
		return manifest.FromJSON(list)
	}
}

// imageTag returns the tag of a release's image. Any other build goes with the image that `make image` makes.
func imageTag(version string) string {
	tag, pseudo := regexp.MustCompile(`^v\d+\.\d+\.\d+(-[\w.-]+)?$`), regexp.MustCompile(`\d{14}-[0-9a-f]{12}$`)
	if tag.MatchString(version) && !pseudo.MatchString(version) {
		return version
	}
	return "dev"
}

// Encode returns objects as one stream of YAML.
func Encode(objects []manifest.Object) ([]byte, error) {
	documents := make([][]byte, len(objects))
	for i, o := range objects {
		var err error
		if documents[i], err = o.YAML(); err != nil {
			return nil, err
		}
	}
	return bytes.Join(documents, []byte("---\n")), nil
}
