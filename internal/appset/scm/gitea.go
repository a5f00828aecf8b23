package scm

import (
	"context"
	"net/http"
	"strconv"

	"code.gitea.io/sdk/gitea"
)

type giteaHost struct {
	host

	tea *gitea.Client
}

func openGitea(ctx context.Context, h host) (service, error) {
	client, err := gitea.NewClient(h.api, gitea.SetContext(ctx), gitea.SetHTTPClient(h.client),
		gitea.SetGiteaVersion(""))
	return giteaHost{h, client}, err
}

// giteaPages reads until a page is empty. A server may make pages smaller than asked, and not every list has links.
func giteaPages[T any](fetch func(gitea.ListOptions) ([]T, *gitea.Response, error)) ([]T, error) {
	count := 0
	return pages(1, func(page int) ([]T, int, error) {
		items, response, err := fetch(gitea.ListOptions{Page: page, PageSize: pageSize})
		if count += len(items); err != nil || len(items) == 0 ||
			response.Header.Get("X-Total-Count") == strconv.Itoa(count) {
			return items, 0, err
		}
		return items, page + 1, nil
	})
}

func labelName(label *gitea.Label) string { return orZero(label).Name }

func (g giteaHost) pullRequests(context.Context) ([]PullRequest, error) {
	all, err := giteaPages(func(page gitea.ListOptions) ([]*gitea.PullRequest, *gitea.Response, error) {
		return g.tea.ListRepoPullRequests(g.Owner, g.Repo,
			gitea.ListPullRequestsOptions{ListOptions: page, State: gitea.StateOpen})
	})
	return labelled(convert(all, func(pr *gitea.PullRequest) PullRequest {
		return PullRequest{
			Number: pr.Index, Title: pr.Title, Author: orZero(pr.Poster).UserName,
			Labels: convert(pr.Labels, labelName),
			Branch: orZero(pr.Head).Ref, TargetBranch: orZero(pr.Base).Ref, SHA: orZero(pr.Head).Sha,
		}
	}), g.Labels), err
}

func (g giteaHost) repositories(_ context.Context, https bool) ([]Repository, error) {
	all, err := giteaPages(func(page gitea.ListOptions) ([]*gitea.Repository, *gitea.Response, error) {
		return g.tea.ListOrgRepos(g.Owner, gitea.ListOrgReposOptions{ListOptions: page})
	})
	var found []Repository
	for _, r := range all {
		if r.Empty || r.Archived && g.ExcludeArchivedRepos {
			continue
		}
		labels, err := giteaPages(func(page gitea.ListOptions) ([]*gitea.Label, *gitea.Response, error) {
			return g.tea.ListRepoLabels(g.Owner, r.Name, gitea.ListLabelsOptions{ListOptions: page})
		})
		if err != nil {
			return nil, err
		}
		found = append(found, Repository{
			Organization: g.Owner, Name: r.Name, ID: r.ID, Labels: convert(labels, labelName),
			URL: cloneURL(https, r.HTMLURL, r.SSHURL), Branch: r.DefaultBranch,
		})
	}
	return found, err
}

func (g giteaHost) branches(_ context.Context, r Repository) ([]branch, error) {
	tip := func(b *gitea.Branch) branch { return branch{b.Name, orZero(b.Commit).ID} }
	if !g.AllBranches {
		b, _, err := g.tea.GetRepoBranch(g.Owner, r.Name, r.Branch)
		return []branch{tip(orZero(b))}, err
	}
	all, err := giteaPages(func(page gitea.ListOptions) ([]*gitea.Branch, *gitea.Response, error) {
		return g.tea.ListRepoBranches(g.Owner, r.Name, gitea.ListRepoBranchesOptions{ListOptions: page})
	})
	return convert(all, tip), err
}

func (g giteaHost) stat(_ context.Context, r Repository, path string) error {
	_, response, err := g.tea.GetContents(g.Owner, r.Name, r.Branch, path)
	if response != nil && response.StatusCode == http.StatusOK { // the client calls a folder an error
		return nil
	}
	return err
}
