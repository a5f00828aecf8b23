package appset

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/push"
)

// pullRequestSpacing keeps a burst of events from using up a service's rate limit.
const pullRequestSpacing = 2 * time.Second

// Pushed generates again the sets that an event concerns. It does not block.
func (c *Controller) Pushed(event push.Event) {
	listed := func(g *argo.PullRequestGenerator) bool { return lists(g, event.PullRequest) }
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, m := range c.memories {
		// A set's first generation may have read the repository just before the push.
		switch g := m.generated.Load(); {
		case g == nil || slices.ContainsFunc(g.Refs, event.Affects):
			m.pushed.Store(true)
			c.queue.Add(name)
		case slices.ContainsFunc(g.PullRequests, listed):
			m.pushed.Store(true)
			c.queue.AddAfter(name, time.Until(g.began.Add(pullRequestSpacing)))
		}
	}
}

// lists reports whether a generator lists the repository of a pull request.
func lists(g *argo.PullRequestGenerator, pr *push.PullRequest) bool {
	if pr == nil {
		return false
	}
	on := func(h *argo.CodeHost, public string) bool {
		api, err := url.Parse(cmp.Or(h.API, public))
		return err == nil && strings.EqualFold(strings.TrimPrefix(api.Hostname(), "api."),
			strings.TrimPrefix(pr.Host, "api."))
	}
	name := pr.Owner + "/" + pr.Repo
	switch h := cmp.Or(g.GitHub, g.Gitea); {
	case h != nil:
		return on(h, "https://github.com") && strings.EqualFold(h.Owner+"/"+h.Repo, name)
	case g.GitLab != nil:
		return on(g.GitLab, "https://gitlab.com") &&
			(g.GitLab.Project == pr.ID || strings.EqualFold(g.GitLab.Project, name))
	}
	return g.AzureDevOps != nil && strings.EqualFold(g.AzureDevOps.Project+"/"+g.AzureDevOps.Repo, name)
}
