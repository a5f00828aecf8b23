package scm

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/argo"
)

// open permits everything. Each Secret holds its own key as its value.
type open struct {
	app       map[string]string
	authority []byte
}

func (open) Permits(string) error                                          { return nil }
func (open) Secret(_ context.Context, ref argo.SecretRef) (string, error)  { return ref.Key, nil }
func (open) DefaultToken(string) string                                    { return "" }
func (o open) GitHubApp(string) (map[string]string, error)                 { return o.app, nil }
func (o open) Authorities(context.Context, string, string) ([]byte, error) { return o.authority, nil }

func spec[T any](t *testing.T, text, api string) *T {
	t.Helper()
	value := new(T)
	data, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "API", "api: '"+api+"'")))
	if err != nil || json.Unmarshal(data, value) != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

// serve answers a request with the route that has its path and the most of its query. A route's answer is YAML, after
// an optional header and " | ". BASE in it stands for the server's URL.
func serve(t *testing.T, authorization string, routes map[string]string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, best := "", -1
		for route, text := range routes {
			path, query, _ := strings.Cut(route, "?")
			wanted, _ := url.ParseQuery(query)
			fits := path == r.URL.EscapedPath() && len(wanted) > best
			for key := range wanted {
				fits = fits && r.URL.Query().Get(key) == wanted.Get(key)
			}
			if fits {
				answer, best = strings.ReplaceAll(text, "BASE", "http://"+r.Host), len(wanted)
			}
		}
		if best < 0 || r.Header.Get("Authorization") != authorization {
			http.NotFound(w, r)
			return
		}
		if header, body, ok := strings.Cut(answer, " | "); ok {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Set(name, value)
			answer = body
		}
		data, err := yaml.YAMLToJSON([]byte(answer))
		if err != nil {
			t.Error(err)
		}
		_, _ = w.Write(data)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

const token = "tokenRef: {key: t}"

func TestPullRequests(t *testing.T) {
	const hub = `{number: %d, title: T, user: {login: me}, head: {ref: %s, sha: s}, base: {ref: main}, ` +
		`labels: [{name: %s}]}`
	const lab = `{id: 9, iid: %d, title: T, author: {username: me}, source_branch: %s, target_branch: main, ` +
		`sha: s, labels: [l]}`
	const cloud = `{id: %d, title: T, author: {nickname: me}, source: {branch: {name: %s}, commit: {hash: s}}, ` +
		`destination: {branch: {name: main}}}`
	const center = `{id: %d, title: T, author: {user: {name: me}}, fromRef: {displayId: %s, latestCommit: s}, ` +
		`toRef: {displayId: main}}`
	const devOps = `{pullRequestId: %d, title: T, createdBy: {uniqueName: me@h}, sourceRefName: refs/heads/%s,
		targetRefName: refs/heads/main, lastMergeSourceCommit: {commitId: s}, labels: [{name: l}]},`
	f := fmt.Sprintf
	for _, tc := range []struct {
		spec, authorization string
		routes              map[string]string
	}{
		{`github: {API, owner: o, repo: r, labels: [l], ` + token + `}`, "Bearer t", map[string]string{
			"/api/v3/repos/o/r/pulls": f(`Link: <BASE/x?page=2>; rel="next" | [`+hub+`,`+hub+`]`, 1, "a", "l", 3,
				"a", "other"),
			"/api/v3/repos/o/r/pulls?page=2": f(`[`+hub+`,`+hub+`]`, 2, "b", "l", 4, "wip", "l"),
		}},
		{`gitlab: {API, project: g/p, labels: [l], pullRequestState: opened, ` + token + `}`, "Bearer t",
			map[string]string{
				"/api/v4/projects/g%2Fp/merge_requests?labels=l&state=opened": f(`X-Next-Page: 2 | [`+lab+`]`, 1,
					"a"),
				"/api/v4/projects/g%2Fp/merge_requests?labels=l&state=opened&page=2": f(`[`+lab+`]`, 2, "b"),
			}},
		{`gitea: {API, owner: o, repo: r, ` + token + `}`, "Bearer t", map[string]string{
			"/api/v1/repos/o/r/pulls?state=open&page=1": f(`[`+hub+`]`, 1, "a", "l"),
			"/api/v1/repos/o/r/pulls?state=open&page=2": f(`X-Total-Count: 2 | [`+hub+`]`, 2, "b", "l"),
		}},
		{`bitbucket: {API, owner: o, repo: r, bearerToken: {` + token + `}}`, "Bearer t", map[string]string{
			"/repositories/o/r/pullrequests": f(`{next: 'BASE/more', values: [`+cloud+`]}`, 1, "a"),
			"/more":                          f(`{values: [`+cloud+`]}`, 2, "b"),
		}},
		{`bitbucketServer: {API, project: P, repo: r, basicAuth: {username: u, passwordRef: {key: t}}}`, "Basic dTp0",
			map[string]string{
				"/rest/api/1.0/projects/P/repos/r/pull-requests": f(`{nextPageStart: 1, values: [`+center+`]}`, 1,
					"a"),
				"/rest/api/1.0/projects/P/repos/r/pull-requests?start=1": f(`{isLastPage: true, values: [`+center+`]}`,
					2,
					"b"),
			}},
		{`azuredevops: {API, organization: o, project: my p, repo: r, ` + token + `}`, "Basic OnQ=", map[string]string{
			"/o/my%20p/_apis/git/repositories/r/pullrequests": `{value: [` + f(devOps, 1, "a") +
				strings.Repeat(f(devOps, 3, "wip"), pageSize-1) + `]}`,
			"/o/my%20p/_apis/git/repositories/r/pullrequests?$skip=100": `{value: [` + f(devOps, 2, "b") + `]}`,
		}},
	} {
		g := spec[argo.PullRequestGenerator](t,
			`{filters: [{branchMatch: ^a}, {branchMatch: ^b, titleMatch: T}], `+tc.spec+`}`,
			serve(t, tc.authorization, tc.routes))
		pulls, err := PullRequests(t.Context(), g, open{})
		got := fmt.Sprint(convert(pulls, func(pr PullRequest) PullRequest { pr.Labels = nil; return pr }), err)
		if want := "[{1 T me a main s []} {2 T me b main s []}] <nil>"; got != want {
			t.Errorf("%s:\n got %s\nwant %s", tc.spec, got, want)
		}

		g = spec[argo.PullRequestGenerator](t, "{"+tc.spec+"}", serve(t, "", nil))
		if _, err := PullRequests(t.Context(), g, open{}); !strings.Contains(fmt.Sprint(err), "answered 404") {
			t.Errorf("%s without the repository: %v", tc.spec, err)
		}
		g.ContinueOnRepoNotFoundError = true
		if pulls, err := PullRequests(t.Context(), g, open{}); len(pulls) > 0 || err != nil {
			t.Errorf("%s when told to go on: %v, %v", tc.spec, pulls, err)
		}
	}
}

// In each service, the repository r has the branches main and dev, and only dev has the folder k8s. The repository e
// is empty.
func TestRepositories(t *testing.T) {
	const tips = `[{name: main, commit: {sha: m, id: m, commitId: m}, target: {hash: m}, displayId: main, ` +
		`latestCommit: m},
		{name: dev, commit: {sha: d, id: d, commitId: d}, target: {hash: d}, displayId: dev, latestCommit: d}]`
	tip, _, _ := strings.Cut(tips[1:], ",\n")
	const links = `links: {clone: [{name: ssh, href: ssh}, {name: http, href: web}]}`
	for _, tc := range []struct {
		spec   string
		routes map[string]string
	}{
		{`github: {API, organization: o, excludeArchivedRepos: true, ALL}`, map[string]string{
			"/api/v3/orgs/o/repos": `Link: <BASE/x?page=2>; rel="next" | [{name: e, owner: {login: o}, ` +
				`default_branch: main},
				{name: r, owner: {login: o}, default_branch: main, archived: true}]`,
			"/api/v3/orgs/o/repos?page=2": `[{name: r, owner: {login: o}, default_branch: main, clone_url: web}]`,
			"/api/v3/repos/o/r/branches":  tips, "/api/v3/repos/o/r/branches/main": tip,
			"/api/v3/repos/o/r/contents/k8s?ref=dev": `[]`,
		}},
		{`gitlab: {API, group: o, topic: x, ALL}`, map[string]string{
			"/api/v4/groups/o/projects?topic=x": `X-Next-Page: 2 | [{id: 2, path: e}]`,
			"/api/v4/groups/o/projects?topic=x&page=2": `[{id: 1, path: r, namespace: {full_path: o}, ` +
				`default_branch: main, http_url_to_repo: web}]`,
			"/api/v4/projects/1/repository/branches": tips, "/api/v4/projects/1/repository/branches/main": tip,
			"/api/v4/projects/1/repository/tree":                  `[]`,
			"/api/v4/projects/1/repository/tree?path=k8s&ref=dev": `[{name: a}]`,
		}},
		{`gitea: {API, owner: o, ALL}`, map[string]string{
			"/api/v1/orgs/o/repos?page=1": `[{name: e, empty: true}]`, "/api/v1/orgs/o/repos": `[]`,
			"/api/v1/orgs/o/repos?page=2": `[{name: r, default_branch: main, html_url: web}]`,
			"/api/v1/repos/o/r/labels":    `[]`,
			"/api/v1/repos/o/r/branches":  `X-Total-Count: 2 | ` + tips, "/api/v1/repos/o/r/branches/main": tip,
			"/api/v1/repos/o/r/contents/k8s?ref=dev": `[]`,
		}},
		{`bitbucket: {API, owner: o, ALL}`, map[string]string{
			"/repositories/o": `{values: [{slug: e}, {slug: r, mainbranch: {name: main}, ` + links +
				`}]}`,
			"/repositories/o/r/refs/branches": `{values: ` + tips + `}`, "/repositories/o/r/refs/branches/main": tip,
			"/repositories/o/r/src/d/k8s?format=meta": `{}`,
		}},
		{`bitbucketServer: {API, project: o, ALL}`, map[string]string{
			"/rest/api/1.0/projects/o/repos": `{values: [{name: e, slug: e}, {name: r, ` +
				`slug: s, project: {key: o}, ` + links + `}]}`,
			"/rest/api/1.0/projects/o/repos/s/branches":         `{values: ` + tips + `}`,
			"/rest/api/1.0/projects/o/repos/s/branches/default": tip,
			"/rest/api/1.0/projects/o/repos/s/browse/k8s?at=d":  `{}`,
		}},
		{`azureDevOps: {API, organization: o, teamProject: p, ALL}`, map[string]string{
			"/o/p/_apis/git/repositories": `{value: [{name: e}, ` +
				`{name: r, defaultBranch: refs/heads/main, remoteUrl: web}]}`,
			"/o/p/_apis/git/repositories/r/stats/branches":                               `{value: ` + tips + `}`,
			"/o/p/_apis/git/repositories/r/stats/branches?name=main":                     tip,
			"/o/p/_apis/git/repositories/r/items?path=k8s&versionDescriptor.version=dev": `{}`,
		}},
	} {
		api := serve(t, "", tc.routes)
		for _, variant := range [][3]string{
			{"false", ``, "[o/r web main m]"},
			{"true", ``, "[o/r web main m o/r web dev d]"},
			{"true", `{pathsExist: [k8s/]}`, "[o/r web dev d]"},
			{"true", `{repositoryMatch: r, pathsDoNotExist: [k8s]}, {branchMatch: none}`, "[o/r web main m]"},
			{"true", `{repositoryMatch: e}, {labelMatch: .}`, "[]"},
		} {
			text := `{cloneProtocol: https, filters: [` + variant[1] + `], ` +
				strings.Replace(tc.spec, "ALL", "allBranches: "+variant[0], 1) + `}`
			found, err := Repositories(t.Context(), spec[argo.SCMGenerator](t, text, api), open{})
			got := fmt.Sprint(convert(found, func(r Repository) string {
				return fmt.Sprintf("%s/%s %s %s %s", r.Organization, r.Name, r.URL, r.Branch, r.SHA)
			}))
			if got != variant[2] || err != nil {
				t.Errorf("%s:\n got %s, %v\nwant %s", text, got, err, variant[2])
			}
		}
	}
}

func TestAListIsWholeOrAnError(t *testing.T) {
	reset := time.Now().Add(time.Hour).Truncate(time.Second)
	for name, tc := range map[string]struct {
		code    int
		headers map[string]string
		want    string
	}{
		"short limit": {429, map[string]string{"Retry-After": "0"}, "<nil>"},
		"long limit": {403, map[string]string{"X-RateLimit-Remaining": "0",
			"X-RateLimit-Reset": strconv.FormatInt(reset.Unix(), 10)}, "rate limited"},
		"overloaded": {503, map[string]string{"Retry-After": "600"}, "rate limited"},
		"forbidden":  {403, nil, "403 Forbidden"},
		"broken":     {502, nil, "502 Bad Gateway"},
		"gone":       {404, nil, "a page of the list is gone"},
	} {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			switch requests.Add(1) {
			case 1:
				w.Header().Set("Link", `<http://h/x?page=2>; rel="next"`)
			case 2:
				for key, value := range tc.headers {
					w.Header().Set(key, value)
				}
				http.Error(w, `{"message": "hunter2"}`, tc.code)
				return
			}
			_, _ = io.WriteString(w, `[{"number": 1}]`)
		}))
		g := spec[argo.PullRequestGenerator](t, `{continueOnRepoNotFoundError: true, github: {API, owner: o, repo: r}}`,
			server.URL)
		pulls, err := PullRequests(t.Context(), g, open{})
		server.Close()
		if text := fmt.Sprint(err); !strings.Contains(text, tc.want) || strings.Contains(text, "hunter2") ||
			(err == nil) != (len(pulls) == 2) {
			t.Errorf("%s: got %v, %v", name, pulls, err)
		}
		if refusal, _ := errors.AsType[*Refusal](err); name == "long limit" && !refusal.RetryAt.Equal(reset) {
			t.Errorf("got a retry at %v", refusal.RetryAt)
		}
	}
}

func TestANullItemIsAnError(t *testing.T) {
	api := serve(t, "", map[string]string{"/api/v4/projects/p/merge_requests": `[null]`})
	_, err := PullRequests(t.Context(), spec[argo.PullRequestGenerator](t, `{gitlab: {API, project: p}}`, api), open{})
	if !strings.Contains(fmt.Sprint(err), "empty item") {
		t.Errorf("got %v", err)
	}
}

func TestAnAnswerWithoutAListIsAnError(t *testing.T) {
	for answer, want := range map[string]error{`{error: down}`: errNoList, `{values: [], value: []}`: nil} {
		api := serve(t, "", map[string]string{
			"/repositories/o/r/pullrequests": answer, "/rest/api/1.0/projects/p/repos/r/pull-requests": answer,
			"/o/p/_apis/git/repositories/r/pullrequests": answer,
		})
		for _, kind := range []string{"bitbucket", "bitbucketServer", "azuredevops"} {
			g := spec[argo.PullRequestGenerator](t,
				`{`+kind+`: {API, organization: o, owner: o, project: p, repo: r}}`, api)
			if _, err := PullRequests(t.Context(), g, open{}); !errors.Is(err, want) {
				t.Errorf("%s with %s: got %v", kind, answer, err)
			}
		}
	}
}

func TestATokenStaysWithItsOrigin(t *testing.T) {
	elsewhere := serve(t, "", map[string]string{"/more": `{values: [{id: 2}]}`})
	api := serve(t, "Bearer t",
		map[string]string{"/repositories/o/r/pullrequests": `{values: [], next: '` + elsewhere + `/more'}`})
	g := spec[argo.PullRequestGenerator](t, `{bitbucket: {API, owner: o, repo: r, bearerToken: {`+token+`}}}`, api)
	if pulls, err := PullRequests(t.Context(), g, open{}); len(pulls) != 1 {
		t.Errorf("got %v, %v", pulls, err)
	}
}

func TestAGitHubAppOnAServerWithItsOwnAuthority(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		_, err := jwt.Parse(bearer, func(*jwt.Token) (any, error) { return &key.PublicKey, nil }, jwt.WithIssuer("5"))
		switch path := strings.TrimPrefix(r.URL.Path, "/api/v3"); {
		case path == "/repos/o/r/installation" && err == nil:
			_, _ = io.WriteString(w, `{"id": 7}`)
		case path == "/app/installations/7/access_tokens" && err == nil:
			_, _ = io.WriteString(w, `{"token": "installed"}`)
		case bearer == "installed":
			_, _ = io.WriteString(w, `[{"number": 1}]`)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	access := open{app: map[string]string{
		"githubAppID": "5", "githubAppEnterpriseBaseUrl": server.URL + "/api/v3",
		"githubAppPrivateKey": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY",
			Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	}}
	g := spec[argo.PullRequestGenerator](t, `{github: {owner: o, repo: r, appSecretName: app}}`, "")
	if _, err := PullRequests(t.Context(), g, access); !strings.Contains(fmt.Sprint(err), "certificate") {
		t.Errorf("an unknown authority gives %v", err)
	}
	access.authority = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if pulls, err := PullRequests(t.Context(), g, access); len(pulls) != 1 {
		t.Errorf("got %v, %v", pulls, err)
	}
}
