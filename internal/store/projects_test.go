package store

import (
	"errors"
	"testing"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
)

func TestADeletedProjectWaitsForItsApplications(t *testing.T) {
	const version = "argoproj.io/v1alpha1"
	cluster := testenv.Shared(t)
	namespace := cluster.Install(t)
	for _, name := range []string{"used", "unused"} {
		cluster.Apply(t, namespace, "{apiVersion: "+version+", kind: AppProject, spec: {}, "+
			"metadata: {name: "+name+", finalizers: ["+argo.ResourcesFinalizer+"]}}")
	}
	cluster.Apply(t, namespace,
		"{apiVersion: "+version+", kind: Application, metadata: {name: app}, spec: {project: used, destination: {}}}")
	s, err := Open(t.Context(), cluster.Client, namespace)
	if err != nil {
		t.Fatal(err)
	}
	go s.ReleaseProjects(t.Context())
	gone := func(name string) func() error {
		return func() error {
			if cluster.Get(t, version, "AppProject", namespace, name) != nil {
				return errors.New(name + " is still there")
			}
			return nil
		}
	}
	cluster.Delete(t, version, "AppProject", namespace, "used")
	cluster.Delete(t, version, "AppProject", namespace, "unused")
	testenv.Eventually(t, gone("unused"))
	if gone("used")() == nil {
		t.Fatal("a project went before its Application")
	}
	cluster.Delete(t, version, "Application", namespace, "app")
	testenv.Eventually(t, gone("used"))
}
