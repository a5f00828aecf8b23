package push

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
)

const gitHubPush = `{"ref": "refs/heads/main",
	"commits": [{"added": ["b"], "modified": ["a"]}, {"removed": ["b"], "message": "caf` + "\xe9" + `"}],
	"repository": {"html_url": "https://git.test/Org/Repo", "default_branch": "main"}}`

func request(body string, headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/api/webhook", strings.NewReader(body))
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return r
}

func withSecrets(data map[string]string) *argo.Installation {
	return &argo.Installation{Secrets: map[string]argo.Config{argo.MainSecret: {Data: data}}}
}

func sign(secret, body string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

func parse(t testing.TB, body string, headers ...string) Event {
	t.Helper()
	event, err := Parse(request(body, headers...), &argo.Installation{})
	if err != nil {
		t.Fatal(err)
	}
	return event
}

func TestEveryProviderChecksItsSecret(t *testing.T) {
	signed := func(name, prefix string) func(*http.Request, string, string) {
		return func(r *http.Request, secret, body string) { r.Header.Set(name, prefix+sign(secret, body)) }
	}
	plain := func(name string) func(*http.Request, string, string) {
		return func(r *http.Request, secret, _ string) { r.Header.Set(name, secret) }
	}
	for _, c := range []struct {
		key     string
		headers []string
		prove   func(r *http.Request, secret, body string)
		body    string
	}{
		{"github.secret", []string{"X-GitHub-Event", "push"}, signed("X-Hub-Signature-256", "sha256="), gitHubPush},
		{"github.secret", []string{"X-GitHub-Event", "push"}, signed("X-Hub-Signature-256", "sha256="),
			"payload=" + url.QueryEscape(gitHubPush)},
		{"gogs.secret", []string{"X-Gogs-Event", "push", "X-GitHub-Event", "push"}, signed("X-Gogs-Signature", ""),
			gitHubPush},
		{"gitlab.secret", []string{"X-Gitlab-Event", "Push Hook"}, plain("X-Gitlab-Token"),
			`{"object_kind": "push", "ref": "refs/heads/main", "project": {"web_url": "https://git.test/org/repo"}}`},
		{"gitlab.secret", []string{"X-Gitlab-Event", "System Hook"}, plain("X-Gitlab-Token"),
			`{"event_name": "repository_update", "refs": ["refs/heads/main"],
			"project": {"web_url": "https://git.test/org/repo"}}`},
		{"bitbucket.uuid", []string{"X-Hook-UUID", "other", "X-Event-Key", "repo:push"}, plain("X-Hook-UUID"),
			`{"push": {"changes": [{"new": {"type": "tag", "name": "v1"}},
			{"new": null, "old": {"type": "branch", "name": "main"}}]},
			"repository": {"links": {"html": {"href": "https://git.test/org/repo"}}}}`},
		{"bitbucketserver.secret", []string{"X-Event-Key", "repo:refs_changed"}, signed("X-Hub-Signature", "sha256="),
			`{"changes": [{"ref": {"id": "refs/heads/main"}}],
			"repository": {"links": {"clone": [{"href": "ssh://git@git.test:7999/org/repo.git"}]}}}`},
		{"azuredevops.password", []string{"X-Vss-Activityid", "1"},
			func(r *http.Request, secret, _ string) { r.SetBasicAuth("azure", secret) },
			`{"eventType": "git.push", "resource": {"refUpdates": [{"name": "refs/heads/main"}],
			"repository": {"remoteUrl": "https://git.test/org/repo", "defaultBranch": "refs/heads/main"}}}`},
	} {
		in := withSecrets(map[string]string{"webhook." + c.key: "right\n", "webhook.azuredevops.username": "azure"})
		for _, secret := range []string{"right", "wrong", ""} {
			r := request(c.body, c.headers...)
			if secret != "" {
				c.prove(r, secret, c.body)
			}
			event, err := Parse(r, in)
			affects := event.Affects(source.Ref{URL: "https://git.test/org/repo.git"})
			if right := secret == "right"; affects != right || (err == nil) != right {
				t.Errorf("%s with the secret %q: affects %t, %v", c.key, secret, affects, err)
			}
		}
		event := parse(t, c.body, c.headers...)
		if event.Affects(source.Ref{URL: "https://git.test/org/repo", Revision: "dev"}) {
			t.Errorf("%s: it affects another branch", c.key)
		}
	}
}

func TestSecretReferences(t *testing.T) {
	for _, c := range []struct {
		setting, signedWith string
		accepted            bool
	}{
		{"$other", "value", true}, {"$other", "$other", false}, {"$pa$$word!", "$pa$$word!", true},
		{"$missing:key", "$missing:key", false}, {"$missing", "", false}, {"$empty", "", false},
	} {
		in := withSecrets(map[string]string{"webhook.github.secret": c.setting, "other": "value", "empty": ""})
		r := request(gitHubPush, "X-GitHub-Event", "push", "X-Hub-Signature-256",
			"sha256="+sign(c.signedWith, gitHubPush))
		if _, err := Parse(r, in); (err == nil) != c.accepted {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAffects(t *testing.T) {
	const repo = "https://git.test/org/repo"
	for _, c := range []struct {
		pushed string
		ref    source.Ref
		want   bool
	}{
		{"heads/main", source.Ref{URL: "git@git.test:org/repo.git", Revision: "HEAD"}, true},
		{"heads/main", source.Ref{URL: "ssh://git@ssh.git.test:443/org/repo", Revision: "main"}, true},
		{"heads/main", source.Ref{URL: "http://u:p@GIT.test:8080/org/repo.git/", Revision: "refs/heads/main"}, true},
		{"heads/main", source.Ref{URL: repo + "2"}, false},
		{"heads/main", source.Ref{URL: "https://git.test.example/org/repo"}, false},
		{"heads/main", source.Ref{URL: repo, Chart: "web"}, false},
		{"heads/main", source.Ref{URL: repo, Revision: strings.Repeat("a", 40)}, false},
		{"heads/feature/x", source.Ref{URL: repo}, false},
		{"heads/feature/x", source.Ref{URL: repo, Revision: "feature/x"}, true},
		{"heads/feature/x", source.Ref{URL: repo, Revision: "x"}, false},
		{"tags/main", source.Ref{URL: repo}, false},
		{"tags/stable", source.Ref{URL: repo, Revision: "stable"}, true},
		{"tags/v1.2.0", source.Ref{URL: repo, Revision: "1.*"}, true},
		{"tags/v2.0.0", source.Ref{URL: repo, Revision: "1.*"}, false},
		{"tags/web/1.2.0", source.Ref{URL: repo, Revision: "^1", TagPrefix: "web/"}, true},
		{"tags/web/1.2.0", source.Ref{URL: repo, Revision: "1.2.0", TagPrefix: "web/"}, true},
		{"tags/1.2.0", source.Ref{URL: repo, Revision: "^1", TagPrefix: "web/"}, false},
	} {
		event := parse(t, strings.Replace(gitHubPush, "heads/main", c.pushed, 1), "X-GitHub-Event", "push")
		if event.Affects(c.ref) != c.want || !slices.Equal(event.Files, []string{"a", "b"}) {
			t.Errorf("%+v is wrong; the files are %q", c, event.Files)
		}
	}
	for _, same := range [][2]string{
		{"https://org@dev.azure.com/org/My%20Project/_git/repo", "git@ssh.dev.azure.com:v3/org/My Project/repo"},
		{"https://git.test/1234/repo", "git@git.test:1234/repo.git"},
		{"http://[::1]:8080/repo", "ssh://git@[::1]/repo"},
	} {
		if locate(same[0]) != locate(same[1]) {
			t.Errorf("%s is not %s", locate(same[0]), locate(same[1]))
		}
	}
}

func TestPackages(t *testing.T) {
	event := parse(t, `{"action": "published", "package": {"name": "charts/web", "package_type": "CONTAINER",
		"owner": {"login": "Org"}, "package_version": {"container_metadata": {"tag": {"name": "1.2.0_7"}}}}}`,
		"X-GitHub-Event", "package")
	for ref, want := range map[source.Ref]bool{
		{URL: "oci://ghcr.io/org/charts/web", Revision: "1.*"}:          true,
		{URL: "ghcr.io/org/charts/", Chart: "web", Revision: "1.2.0+7"}: true,
		{URL: "ghcr.io/org/charts", Chart: "web", Revision: "2.*"}:      false,
		{URL: "ghcr.io/org/charts", Chart: "db", Revision: "1.*"}:       false,
	} {
		if event.Affects(ref) != want {
			t.Errorf("%+v: want %t", ref, want)
		}
	}
}

func TestPullRequests(t *testing.T) {
	for _, c := range []struct {
		header, kind, body, ref string
		want                    PullRequest
	}{
		{"X-GitHub-Event", "pull_request", `{"action": "synchronize", "number": 7,
			"repository": {"name": "repo", "html_url": "https://git.test/org/repo", "owner": {"login": "org"}}}`,
			"refs/pull/7/head", PullRequest{Host: "git.test", Owner: "org", Repo: "repo"}},
		{"X-Gitlab-Event", "Merge Request Hook", `{"object_kind": "merge_request",
			"object_attributes": {"action": "open", "iid": 7, "target_project_id": 12},
			"project": {"web_url": "https://git.test/org/repo", "path_with_namespace": "org/repo"}}`,
			"refs/merge-requests/7/head", PullRequest{Host: "git.test", Owner: "org", Repo: "repo", ID: "12"}},
		{"X-Vss-Activityid", "1", `{"eventType": "git.pullrequest.updated", "resource": {"pullRequestId": 7,
			"repository": {"name": "repo", "remoteUrl": "https://git.test/org/repo", "project": {"name": "org"}}}}`,
			"refs/pull/7/merge", PullRequest{Host: "git.test", Owner: "org", Repo: "repo"}},
	} {
		event := parse(t, c.body, c.header, c.kind)
		if event.PullRequest == nil || *event.PullRequest != c.want ||
			event.Affects(source.Ref{URL: "https://git.test/org/repo"}) ||
			!event.Affects(source.Ref{URL: "https://git.test/org/repo", Revision: c.ref}) {
			t.Errorf("%s: got %+v, %+v", c.header, event, event.PullRequest)
		}
	}
}

func TestIgnoredEvents(t *testing.T) {
	for _, c := range [][3]string{
		{"X-GitHub-Event", "ping", `{"zen": "hello"}`},
		{"X-GitHub-Event", "pull_request", `{"action": "assigned", "repository": {"html_url": "https://git.test/a"}}`},
		{"X-Gitlab-Event", "Pipeline Hook", `{"object_kind": "pipeline", "project": 1}`},
		{"X-Event-Key", "diagnostics:ping", ""},
		{"X-Vss-Activityid", "1", `{"eventType": "build.complete", "resource": {"repository": "text"}}`},
	} {
		if event := parse(t, c[2], c[0], c[1]); !event.Ignored() {
			t.Errorf("%s: got %+v", c[1], event)
		}
	}
}

func TestRefusals(t *testing.T) {
	in := &argo.Installation{ConfigMaps: map[string]argo.Config{
		argo.SettingsConfigMap: {Data: map[string]string{"webhook.maxPayloadSizeMB": "1"}},
	}}
	chunked := request("", "X-GitHub-Event", "push")
	chunked.ContentLength, chunked.Body = -1, io.NopCloser(strings.NewReader(strings.Repeat(" ", 2<<20)))
	for _, c := range []struct {
		r      *http.Request
		status int
		says   string
	}{
		{httptest.NewRequest(http.MethodGet, "/", nil), 405, "POST"},
		{request(gitHubPush), 400, "unknown webhook event"},
		{request(`{"ref": 1}`, "X-GitHub-Event", "push"), 400, "not the JSON of a github event"},
		{request(strings.Repeat("[", 1<<19), "X-Gitlab-Event", "Push Hook"), 400, "not the JSON of a gitlab event"},
		{request(strings.Repeat(" ", 2<<20), "X-GitHub-Event", "push"), 400, "webhook.maxPayloadSizeMB"},
		{chunked, 400, "webhook.maxPayloadSizeMB"},
	} {
		if _, err := Parse(c.r, in); err == nil || Status(err) != c.status || !strings.Contains(err.Error(), c.says) {
			t.Errorf("got %v; want %d %s", err, c.status, c.says)
		}
	}
}

func TestLargeEventsTakeTurns(t *testing.T) {
	large := strings.Repeat(" ", usualBody) + gitHubPush
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	largeTurn <- struct{}{}
	usual := parse(t, gitHubPush, "X-GitHub-Event", "push")
	_, err := Parse(request(large, "X-GitHub-Event", "push").WithContext(gone), &argo.Installation{})
	if <-largeTurn; usual.Ignored() || Status(err) != http.StatusServiceUnavailable {
		t.Errorf("beside a large event, a usual one gives %v and another large one %v", usual, err)
	}
	for range 2 {
		if parse(t, large, "X-GitHub-Event", "push").Ignored() {
			t.Error("a large event is ignored")
		}
	}
}

func BenchmarkAffects(b *testing.B) {
	event := parse(b, gitHubPush, "X-GitHub-Event", "push")
	for b.Loop() {
		event.Affects(source.Ref{URL: "https://git.test/org/repo.git", Revision: "main"})
	}
}
