package controller_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
)

func TestTheApplicationSetCRDMayBeAbsentAndComeLater(t *testing.T) {
	t.Parallel()
	const api, kind, name = "apiextensions.k8s.io/v1", "CustomResourceDefinition", "applicationsets.argoproj.io"
	in := plumbtest.Prepare(t, testenv.Start(t, testenv.Options{}))
	crd := in.Get(t, api, kind, "", name)
	in.Delete(t, api, kind, "", name)
	testenv.Eventually(t, func() error {
		if in.Get(t, api, kind, "", name) != nil {
			return errors.New("the CRD is still there")
		}
		return nil
	})
	in.Start(nil)
	in.Repo.Commit(files{"app/all.yaml": configMap("c", "one")})
	in.NewApp(automated).Expect("sync=Synced", "phase=Succeeded")

	crd["metadata"] = map[string]any{"name": name}
	delete(crd, "status")
	text, _ := crd.JSON()
	in.Apply(t, "", string(text))
	in.Apply(t, in.Control, fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: set},
		spec: {generators: [{list: {elements: [{k: made}]}}], template: {metadata: {name: '{{k}}'}, spec: {project: default,
		destination: {name: in-cluster}, source: {repoURL: %q, path: app}}}}}`, in.Repo.URL))
	testenv.Eventually(t, func() error {
		if in.Get(t, "argoproj.io/v1alpha1", "Application", in.Control, "made") == nil {
			return errors.New("the set has made no Application")
		}
		return nil
	})
}
