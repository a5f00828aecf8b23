package source

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
)

// addSubmodules commits submodules, given by path as a URL and a commit.
func addSubmodules(r *testenv.Repo, modules map[string][2]string) string {
	config := ""
	for path, module := range modules {
		config += fmt.Sprintf("[submodule \"name.of %s\"]\r\n\tpath = %[1]s\r\n\turl = %s\r\n", path, module[0])
	}
	r.Commit(data{".gitmodules": config})
	for path, module := range modules {
		r.Git("update-index", "--add", "--cacheinfo", "160000,"+module[1]+","+path)
	}
	r.Git("commit", "-qm", "Add submodules")
	return r.Git("rev-parse", "HEAD")
}

func TestSubmodules(t *testing.T) {
	t.Parallel()
	repos := map[string]*testenv.Repo{"app": testenv.NewRepo(t), "lib": testenv.NewRepo(t), "deep": testenv.NewRepo(t)}
	url := serveHTTP(t, func(w http.ResponseWriter, req *http.Request) {
		if _, password, _ := req.BasicAuth(); password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		gitHandler(t, repos[strings.Split(req.URL.Path, "/")[2]].Dir, false).ServeHTTP(w, req)
	})
	other, s := testenv.NewRepo(t), newStore(t, Options{})
	other.RequireAuth("user", "hunter2")
	elsewhere := other.Commit(data{"a": "other"})
	pinned := repos["deep"].Commit(data{"a": "pinned"})
	repos["deep"].Commit(data{"a": "later"})
	lib := addSubmodules(repos["lib"], map[string][2]string{"deep": {"../deep", pinned}})
	repos["app"].Symlink("vendor/lib/deep/a", "link")
	addSubmodules(repos["app"], map[string][2]string{
		"vendor/lib": {"../lib", lib}, "other": {other.URL, elsewhere}, "local": {other.Dir, elsewhere},
		"gone": {url + "/org/lib", strings.Repeat("1", 40)},
	})
	secrets := map[string]data{
		"app":   {"url": url + "/org/app", "username": "user", "password": "hunter2"},
		"other": {"url": other.URL, "username": "user", "password": "hunter2"},
	}
	s.Configure(install(secrets))
	tree := resolve(t, s, Ref{URL: url + "/org/app"}).Tree
	got := names(t, tree, ".")
	if got != ".gitmodules gone/ link>vendor/lib/deep/a local/ other/ vendor/" || other.Requests() > 0 {
		t.Errorf("the root holds %s, after %d requests for a submodule", got, other.Requests())
	}
	wantFile(t, tree, "link", "pinned")
	for path, says := range (data{"other": "authentication failed", "local": "not allowed",
		"gone": "unable to resolve"}) {
		_, err := tree.ReadDir(path)
		if wantError(t, err, nil, says); errors.Is(err, fs.ErrNotExist) ||
			!strings.Contains(err.Error(), "submodule "+path) {
			t.Errorf("%s: got %v", path, err)
		}
	}
	secrets[argo.ParamsConfigMap] = data{"reposerver.enable.git.submodule": "false"}
	if s.Configure(install(secrets)); names(t, tree, "vendor/lib") != "" {
		t.Error("submodules are not off")
	}
}

func TestALoginGoesOnlyToTheSubmodulesThatItIsMeantFor(t *testing.T) {
	const web, named, shell = "https://git.example/", "https://shop@git.example/", "git@git.example:"
	password, key := data{"password": "hunter2"}, data{"sshPrivateKey": "key"}
	app := data{"githubAppID": "7", "githubAppPrivateKey": "key"}
	for _, c := range []struct {
		secret, url       string
		login             data
		parent, submodule string
		lent              bool
	}{
		{"repo", web + "shop/app", password, web + "shop/app", "../../platform/lib", true},
		{"repo", web + "shop/app", password, web + "shop/app", "https://git.example:8443/shop/lib", false},
		{"repo", web + "shop/app", password, web + "shop/app", "http://git.example/shop/lib", false},
		{"creds", web + "shop/", password, web + "shop/app", "../lib", true},
		{"creds", web + "shop/", password, web + "shop/app", "../../billing/lib", false},
		{"creds", web, password, web + "shop/app", web + "billing/lib", true},
		{"creds", web + "shop/", password, web + "shop/app", named + "shop/lib", true},
		{"creds", web + "shop/", password, web + "shop/app", named + "billing/lib", false},
		{"creds", named + "shop/", password, named + "shop/app", web + "shop/lib", true},
		{"creds", named + "shop/", password, named + "shop/app", "../lib", true},
		{"creds", shell + "shop", key, shell + "shop/app", "ssh://git.example/shop/lib", true},
		{"creds", shell + "shop", key, shell + "shop/app", "ssh://git@git.example:22/shop/lib", true},
		{"creds", shell + "shop", key, shell + "shop/app", "git.example:shop/lib", true},
		{"creds", shell + "/srv/shop", key, shell + "/srv/shop/app", "../lib", true},
		{"creds", shell + "/srv/shop", key, shell + "/srv/shop/app", "../../billing/lib", false},
		{"creds", "git@git.example", key, shell + "shop/app", shell + "billing/lib", true},
		{"repo", shell + "shop/app", key, shell + "shop/app", "ssh://git.example/platform/lib", true},
		{"repo", shell + "shop/app", key, shell + "shop/app", "root@git.example:/etc", false},
		{"creds", shell + "shop", key, shell + "shop/app", "../lib", true},
		{"creds", shell + "shop", key, shell + "shop/app", shell + "billing/lib", false},
		{"repo", web + "shop/app", app, web + "shop/app/", web + "Shop/lib.git", true},
		{"repo", web + "shop/app", app, web + "shop/app/", web + "billing/lib/", false},
		{"creds", web, app, web + "shop/app", web + "billing/lib", true},
	} {
		s, secret := newStore(t, Options{}), data{"url": c.url}
		maps.Copy(secret, c.login)
		s.Configure(install(map[string]data{c.secret: secret}))
		inner, err := gitOf(t, s, Ref{URL: c.parent}).submoduleRepository(c.submodule)
		check(t, err)
		if r := inner.remote.Load(); (r.password+r.sshKey+r.appKey != "") != c.lent {
			t.Errorf("%s for %s: want %t for the submodule %s", c.secret, c.url, c.lent, c.submodule)
		}
	}
}

func TestASubmoduleOutsideATemplateSendsNoLogin(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	inner := r.Commit(data{"a": "1"})
	addSubmodules(r, map[string][2]string{"ours": {"../lib", inner}, "theirs": {"../../billing/lib", inner}})
	url := serveHTTP(t, func(w http.ResponseWriter, req *http.Request) {
		if _, _, given := req.BasicAuth(); !given {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		gitHandler(t, r.Dir, false).ServeHTTP(w, req)
	})
	s.Configure(install(map[string]data{"creds": {"url": url + "/shop/", "password": "hunter2"}}))
	tree := resolve(t, s, Ref{URL: url + "/shop/app"}).Tree
	wantFile(t, tree, "ours/a", "1")
	_, err := tree.ReadFile("theirs/a")
	wantError(t, err, ErrDenied, "give both one repo-creds Secret")
}

func TestRelativeURLs(t *testing.T) {
	for _, c := range [][3]string{
		{"https://host/org/app.git/", "../lib.git", "https://host/org/lib.git"},
		{"git@host:org/app.git", "../../other/lib", "git@host:other/lib"},
		{"ssh://git@host:2222/org/app", "./lib", "ssh://git@host:2222/org/app/lib"},
	} {
		base, err := ParseURL(c[0])
		if check(t, err); relativeURL(base, c[1]) != c[2] {
			t.Errorf("%s from %s is %s", c[1], c[0], relativeURL(base, c[1]))
		}
	}
}

func TestLFS(t *testing.T) {
	t.Parallel()
	r, s := testenv.NewRepo(t), newStore(t, Options{})
	pointer := func(content string) string {
		return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n",
			contentID([]byte(content)), len(content))
	}
	r.Commit(data{"large": pointer("content"), "plain": "plain", "lost": pointer("lost"), "forged": pointer("honest")})
	stored := data{contentID([]byte("content")): "content", contentID([]byte("honest")): "forged"}
	storage := serveHTTP(t, func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") == "" && req.Header.Get("Ticket") == "granted" {
			_, _ = io.WriteString(w, stored[req.URL.Path[1:]])
		}
	})
	url := serveHTTP(t, func(w http.ResponseWriter, req *http.Request) {
		var batch struct {
			Objects []lfsObject `json:"objects"`
		}
		switch {
		case req.Header.Get("Authorization") != "Bearer token":
			w.WriteHeader(http.StatusUnauthorized)
		case req.URL.Path != "/repo.git/info/lfs/objects/batch":
			gitHandler(t, r.Dir, false).ServeHTTP(w, req)
		case json.UnmarshalRead(req.Body, &batch) == nil && stored[batch.Objects[0].ID] != "":
			fmt.Fprintf(w, `{"objects": [{"actions": {"download":
				{"href": "%s/%s", "header": {"Ticket": "granted"}}}}]}`, storage, batch.Objects[0].ID)
		default:
			_, _ = io.WriteString(w, `{"objects": [{"error": {"code": 404}}]}`)
		}
	})
	secret := data{"url": url + "/repo", "bearerToken": "token"}
	s.Configure(install(map[string]data{"repo": secret}))
	tree := resolve(t, s, Ref{URL: url + "/repo"}).Tree
	wantFile(t, tree, "large", pointer("content"))
	off, _ := tree.Stat("large")

	server := serveSSH(t, false)
	server.lfsAnswer = `{"href": "` + url + `/repo.git/info/lfs", "header": {"Authorization": "Bearer token"}}`
	secret["enableLfs"] = "true"
	s.Configure(install(map[string]data{"repo": secret, "ssh": {
		"url": "ssh://git@" + server.address + r.Dir, "sshPrivateKey": server.clientKey, "insecure": "true",
		"enableLfs": "true",
	}}))
	for _, url := range []string{url + "/repo", "ssh://git@" + server.address + r.Dir} {
		tree = resolve(t, s, Ref{URL: url}).Tree
		wantFile(t, tree, "large", "content")
		wantFile(t, tree, "plain", "plain")
		if on, _ := tree.Stat("large"); on.ID == off.ID {
			t.Error("the pointer and the content have one id")
		}
		_, err := tree.ReadFile("lost")
		wantError(t, err, ErrNotFound, "LFS object")
		_, err = tree.ReadFile("forged")
		wantError(t, err, nil, "other content than the pointer names")
	}
}
