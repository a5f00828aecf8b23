package local

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/plumbcd/plumb/internal/testenv"
)

func TestAddressesOfOneRepository(t *testing.T) {
	for want, urls := range map[string][]string{
		"example.com/team/apps": {
			"https://example.com/Team/apps", "https://me:token@example.com/team/apps.git/", "git@example.com:team/apps.git",
			"ssh://git@ssh.example.com:443/team/apps",
		},
		"dev.azure.com/org/project/apps": {
			"https://org@dev.azure.com/org/project/_git/apps", "git@ssh.dev.azure.com:v3/org/project/apps",
		},
		"127.0.0.1:8000/apps": {"http://127.0.0.1:8000/apps.git"},
	} {
		for _, url := range urls {
			if got := addressOf(url); got != want {
				t.Errorf("%s gave %s", url, got)
			}
		}
	}
}

func TestPrivateRepositoryIsReadWithTheUsersGit(t *testing.T) {
	private, own := testenv.NewRepo(t), testenv.NewRepo(t)
	private.Commit(map[string]string{"app/map.yaml": configMap("private", "red")})
	behind, err := url.Parse(private.URL)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: behind.Scheme, Host: behind.Host})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	defer server.Close()
	spec := "source: {path: app, repoURL: '" + server.URL + behind.Path + "'}"
	own.Commit(map[string]string{"app.yaml": application("a", spec)})
	t.Setenv("GIT_DIR", filepath.Join(own.Dir, ".git")) // as in a hook
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "credential.helper")
	for password, want := range map[string]string{"hunter2": "name: private", "hunter3": "Authentication failed"} {
		t.Setenv("GIT_CONFIG_VALUE_0", "!f() { echo username=me; echo password="+password+"; }; f")
		w := open(t, Options{Paths: []string{filepath.Join(own.Dir, "app.yaml")}})
		apps, err := w.Load(t.Context())
		text, _ := w.YAML(apps)
		_, faults := w.Problems(apps)
		w.Close()
		if text += strings.Join(faults, ""); err != nil || !strings.Contains(text, want) || strings.Contains(text, "hunter") {
			t.Errorf("got %v and %q, want %q", err, text, want)
		}
	}
	if got := own.Git("rev-parse", "--is-shallow-repository"); got != "false" {
		t.Error("the fetch went into the user's own repository")
	}
}

func TestDependencyIsFetchedWithHelmsLogin(t *testing.T) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	err := archive.AddFS(fstest.MapFS{
		"db/Chart.yaml":         {Data: []byte(chartOf("db"))},
		"db/templates/map.yaml": {Data: []byte(configMap("from-db", "red"))},
	})
	if err = errors.Join(err, archive.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.URL.Path == "/index.yaml" {
			fmt.Fprint(w, "apiVersion: v1\nentries:\n  db:\n  - name: db\n    version: 1.0.0\n    urls: [db.tgz]\n")
		} else {
			_, _ = w.Write(packed.Bytes())
		}
	}))
	defer server.Close()
	repo := testenv.NewRepo(t)
	repo.Commit(map[string]string{
		"web/Chart.yaml": chartOf("web") + "dependencies: [{name: db, version: 1.0.0, repository: '@team'}]",
	})
	t.Setenv("HELM_REPOSITORY_CONFIG", filepath.Join(repo.Dir, "logins.yaml"))
	for password, want := range map[string]string{"hunter2": "1 object: 0 errors", "hunter3": "0 objects: 1 error"} {
		write(t, repo, "logins.yaml",
			"repositories: [{name: team, url: '"+server.URL+"', username: me, password: "+password+"}]")
		w := open(t, Options{Paths: []string{filepath.Join(repo.Dir, "web")}, Lenient: true})
		apps, err := w.Load(t.Context())
		result := w.Check(t.Context(), apps, false)
		// A server that refuses is no fault in the user's files.
		if w.Close(); err != nil || !strings.HasPrefix(result.Summary(), want) || len(result.Findings) > 0 {
			t.Errorf("got %v and %+v, want %s", err, result, want)
		}
	}
}
