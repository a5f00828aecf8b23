package controller_test

import (
	"testing"

	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
)

func TestSwitchingSubmodulesNeedsNoHardRefresh(t *testing.T) {
	t.Parallel()
	in, lib := plumbtest.New(t), testenv.NewRepo(t)
	pinned := lib.Commit(files{"lib.yaml": configMap("lib", "one")})
	modules := "[submodule \"lib\"]\npath = app/lib\nurl = " + lib.URL + "\n"
	commit := func(modules string) {
		in.Repo.Commit(files{".gitmodules": modules, "app/all.yaml": configMap("c", "one")})
		in.Repo.Git("update-index", "--add", "--cacheinfo", "160000,"+pinned+",app/lib")
		in.Repo.Git("commit", "-qm", "Add the submodule")
	}
	commit(modules)
	a := in.NewApp("spec: {source: {directory: {recurse: true}}, " +
		"syncPolicy: {automated: {prune: true, selfHeal: true}}}")
	wantValue(t, a, "lib", "one")
	for _, step := range [][2]string{{"false", ""}, {"true", "one"}} {
		in.Apply(t, in.Control, `{apiVersion: v1, kind: ConfigMap,
  metadata: {name: argocd-cmd-params-cm, labels: {app.kubernetes.io/part-of: argocd}},
  data: {reposerver.enable.git.submodule: "`+step[0]+`"}}`)
		wantValue(t, a, "lib", step[1])
	}

	// No folder of the Application changes with this.
	commit(modules + "update = none\n")
	a.Refresh()
	wantValue(t, a, "lib", "")
}
