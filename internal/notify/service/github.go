package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// github acts as an installation of a GitHub App.
type github struct {
	client                                               *client
	AppID, InstallationID, PrivateKey, EnterpriseBaseURL string

	mu      sync.Mutex
	token   string
	renewAt time.Time
}

type githubBlock struct {
	RepoURLPath, RevisionPath string
	Status                    *struct{ State, Label, TargetURL string }
	Deployment                *githubDeployment
	PullRequestComment        *struct{ Content, CommentTag string }
	CheckRun                  object // has the fields of GitHub's API
	RepositoryDispatch        *struct {
		EventType     string
		ClientPayload jsonText
	}
}

type githubDeployment struct {
	State, Environment, EnvironmentURL, LogURL, Reference string
	RequiredContexts                                      []string
	AutoMerge, TransientEnvironment                       *bool
}

func (g *github) api() string {
	base := strings.TrimRight(cmp.Or(g.EnterpriseBaseURL, "https://api.github.com"), "/")
	if strings.Contains(base, "://api.") || strings.HasSuffix(base, "/api/v3") {
		return base
	}
	return base + "/api/v3"
}

func (g *github) logIn(ctx context.Context) (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if now.Before(g.renewAt) {
		return g.token, nil
	}
	proof, err := source.GitHubAppProof(g.AppID, g.PrivateKey)
	if err != nil {
		return "", fmt.Errorf("the service's privateKey: %w", err)
	}
	body, err := g.client.call(ctx, http.MethodPost, g.api()+"/app/installations/"+g.InstallationID+"/access_tokens",
		"Bearer "+proof, nil)
	if err != nil {
		return "", fmt.Errorf("logging in: %w", err)
	}
	answer, _ := manifest.FromJSON(body)
	g.token, g.renewAt = answer.String("token"), now.Add(30*time.Minute) // it lasts for an hour
	return g.token, nil
}

// A commit is the subject of a message, and what it takes to call its repository's API.
type commit struct {
	client           *client
	repo, token, sha string
}

func (g *github) send(ctx context.Context, m Message, b githubBlock) error {
	owner, name, _ := strings.Cut(FullName(b.RepoURLPath), "/")
	if m.Block == nil {
		return errors.New("the template has no github block")
	}
	if name == "" || b.RevisionPath == "" || b.RevisionPath == "<no value>" {
		return errors.New("the template's repoURLPath and revisionPath give no repository and commit")
	}
	token, err := g.logIn(ctx)
	if err != nil {
		return err
	}
	c := commit{g.client, g.api() + "/repos/" + url.PathEscape(owner) + "/" + url.PathEscape(name), token,
		b.RevisionPath}
	description := shorten(m.Text, 140)
	if s := b.Status; s != nil {
		err = c.call(ctx, http.MethodPost, "/statuses/"+url.PathEscape(c.sha), filled(object{
			"state": s.State, "context": s.Label, "target_url": s.TargetURL, "description": description,
		}), nil)
	}
	if err == nil && b.Deployment != nil {
		err = c.deploy(ctx, b.Deployment, description)
	}
	if p := b.PullRequestComment; err == nil && p != nil {
		err = c.comment(ctx, shorten(p.Content, 65000), p.CommentTag)
	}
	if run := b.CheckRun; err == nil && run != nil {
		run["head_sha"], run["external_id"] = c.sha, "argocd-notifications"
		err = c.call(ctx, http.MethodPost, "/check-runs", filled(run), nil)
	}
	if d := b.RepositoryDispatch; err == nil && d != nil {
		if err = d.ClientPayload.parse("client_payload", nil); err == nil {
			err = c.call(ctx, http.MethodPost, "/dispatches",
				filled(object{"event_type": d.EventType, "client_payload": d.ClientPayload}), nil)
		}
	}
	return err
}

func (c commit) call(ctx context.Context, method, path string, value, into any) error {
	body, err := c.client.call(ctx, method, c.repo+path, "Bearer "+c.token, value)
	if err != nil || into == nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// An item is a deployment, a pull request or a comment.
type item struct {
	ID     int64  `json:"id"`
	Number int64  `json:"number"`
	Body   string `json:"body"`
}

func (c commit) list(ctx context.Context, path string) ([]item, error) {
	const pageSize, maxPages = 100, 30
	var all []item
	for page := 1; ; page++ {
		var items []item
		err := c.call(ctx, http.MethodGet, fmt.Sprintf("%s?per_page=%d&page=%d", path, pageSize, page), nil, &items)
		if all = append(all, items...); err != nil || len(items) < pageSize || page == maxPages {
			return all, err
		}
	}
}

func (c commit) deploy(ctx context.Context, d *githubDeployment, description string) error {
	ref := cmp.Or(d.Reference, c.sha)
	var found []item
	query := url.Values{"sha": {c.sha}, "environment": {d.Environment}}
	if err := c.call(ctx, http.MethodGet, "/deployments?"+query.Encode(), nil, &found); err != nil {
		return err
	}
	if len(found) == 0 {
		wanted := filled(object{"ref": ref, "environment": d.Environment, "required_contexts": d.RequiredContexts})
		if d.AutoMerge != nil {
			wanted["auto_merge"] = *d.AutoMerge
		}
		if d.TransientEnvironment != nil {
			wanted["transient_environment"] = *d.TransientEnvironment
		}
		found = make([]item, 1)
		if err := c.call(ctx, http.MethodPost, "/deployments", wanted, &found[0]); err != nil {
			return err
		}
	}
	return c.call(ctx, http.MethodPost, fmt.Sprintf("/deployments/%d/statuses", found[0].ID), filled(object{
		"state": d.State, "description": description, "log_url": d.LogURL,
		"environment": d.Environment, "environment_url": d.EnvironmentURL,
	}), nil)
}

// comment writes on each pull request that has the commit. With a tag, it replaces the comment that has that tag.
func (c commit) comment(ctx context.Context, text, tag string) error {
	if tag != "" {
		tag = "<!-- argocd-notifications " + tag + " -->"
		text += "\n" + tag
	}
	pulls, err := c.list(ctx, "/commits/"+url.PathEscape(c.sha)+"/pulls")
	for i := 0; err == nil && i < len(pulls); i++ {
		method, path := http.MethodPost, fmt.Sprintf("/issues/%d/comments", pulls[i].Number)
		var earlier []item
		if tag != "" {
			if earlier, err = c.list(ctx, path); err != nil {
				return err
			}
		}
		for _, comment := range earlier {
			if strings.Contains(comment.Body, tag) {
				method, path = http.MethodPatch, fmt.Sprintf("/issues/comments/%d", comment.ID)
			}
		}
		err = c.call(ctx, method, path, object{"body": text}, nil)
	}
	return err
}

// WebURL returns the https form of a repository's URL, without credentials. It also reads user@host:path.
func WebURL(repoURL string) *url.URL {
	u, err := source.ParseURL(repoURL)
	if err != nil {
		return &url.URL{}
	}
	return &url.URL{Scheme: "https", Host: u.Host, Path: "/" + strings.TrimPrefix(u.Path, "/")}
}

// FullName returns the "owner/name" of a repository's URL.
func FullName(repoURL string) string {
	parts := strings.Split(strings.TrimSuffix(strings.Trim(WebURL(repoURL).Path, "/"), ".git"), "/")
	return strings.Join(parts[:min(len(parts), 2)], "/")
}
