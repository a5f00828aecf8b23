package controller_test

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
)

func TestAChartsDependenciesAndValuesComeFromServers(t *testing.T) {
	t.Parallel()
	var edition, values atomic.Value
	edition.Store("first")
	values.Store("{db: {v: one}}")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/values.yaml" && values.Load() != "" && password == "":
			fmt.Fprint(w, values.Load())
		case password != "hunter2":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/index.yaml":
			fmt.Fprint(w, "apiVersion: v1\nentries:\n  db:\n  - {version: 1.2.0, urls: [db.tgz]}\n")
		default:
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			archive := tar.NewWriter(zipped)
			defer archive.Close()
			_ = archive.AddFS(fstest.MapFS{ // the render would report it
				"db/Chart.yaml":        {Data: []byte("{apiVersion: v2, name: db, version: 1.2.0}")},
				"db/templates/db.yaml": {Data: []byte(configMap("db", fmt.Sprint(edition.Load(), "-{{ .Values.v }} ")))},
			})
		}
	}))
	t.Cleanup(server.Close)
	in := plumbtest.Prepare(t, testenv.Shared(t))
	in.Apply(t, in.Control, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: charts, labels: {%s: repository}},
		stringData: {type: helm, url: %q, username: u, password: hunter2}}`, argo.SecretTypeLabel, server.URL))
	in.Start(nil)
	in.Repo.Commit(files{"app/templates/c.yaml": configMap("c", "own"), "app/Chart.yaml": fmt.Sprintf(
		"{apiVersion: v2, name: c, version: 1.0.0, dependencies: [{name: db, version: ^1.0.0, repository: %q}]}", server.URL)})
	a := in.NewApp(fmt.Sprintf("spec: {syncPolicy: {automated: {prune: true, selfHeal: true}}, "+
		"source: {helm: {valueFiles: [%q]}}}", server.URL+"/values.yaml"))
	wantValue(t, a, "db", "first-one")

	values.Store("")
	a.Refresh()
	a.Expect("ComparisonError", "values.yaml")
	wantValue(t, a, "db", "first-one")

	values.Store("{db: {v: two}}")
	a.Refresh()
	wantValue(t, a, "db", "first-two")

	edition.Store("second")
	a.Edit("metadata: {annotations: {" + argo.RefreshAnnotation + ": hard}}")
	wantValue(t, a, "db", "second-two")
}
