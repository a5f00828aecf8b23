package install_test

import (
	"bytes"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/plumbcd/plumb/deploy"
	"github.com/plumbcd/plumb/internal/install"
	"github.com/plumbcd/plumb/manifest"
)

var update = flag.Bool("update", false, "write the generated files of deploy/")

func TestGeneratedFiles(t *testing.T) {
	names, err := fs.Glob(deploy.CRDs, "crds/*.yaml")
	check(t, err)
	definitions := make([][]byte, len(names))
	for i, name := range names {
		definitions[i], err = deploy.CRDs.ReadFile(name)
		check(t, err)
	}
	generated(t, "chart/definitions.yaml", "crds", bytes.Join(definitions, []byte("---\n")))

	for variant, values := range map[string]string{
		"cluster": "{}", "replicated": "{replicas: 3}", "confined": "{confineTo: [argocd]}",
	} {
		plan, err := install.NewPlan(t.Context(), nil, options(t, "argocd", "crds: false", values))
		check(t, err)
		// Deleting the namespace would delete the installation, and `plumb install` must not take these for its own.
		objects := slices.DeleteFunc(plan.Write, func(o manifest.Object) bool { return o.Kind() == "Namespace" })
		find(t, objects, "Deployment").Delete("metadata", "annotations")
		for _, o := range objects {
			o.Delete("metadata", "labels", "plumb.dev/installation")
		}
		text, err := install.Encode(objects)
		check(t, err)
		generated(t, "kustomize/"+variant+"/plumb.yaml", "chart", text)
	}
}

func generated(t *testing.T, name, origin string, text []byte) {
	t.Helper()
	path := filepath.Join("..", "..", "deploy", name)
	want := append([]byte("# Generated from deploy/"+origin+" by `make manifests`. Do not edit.\n"), text...)
	if *update {
		check(t, os.WriteFile(path, want, 0o644))
	} else if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("deploy/%s is out of date; run `make manifests` (%v)", name, err)
	}
}
