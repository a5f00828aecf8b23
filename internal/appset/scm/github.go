package scm

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-github/v93/github"

	"github.com/plumbcd/plumb/internal/source"
)

type gitHub struct {
	host
	*github.Client
}

func openGitHub(_ context.Context, h host) (service, error) { return newGitHub(h) }

func newGitHub(h host) (gitHub, error) {
	client, err := github.NewClient(github.WithHTTPClient(h.client), github.WithEnterpriseURLs(h.api, h.api),
		github.WithDisableRateLimitCheck())
	return gitHub{h, client}, err
}

// logInAsApp trades a GitHub App's key for a token of its installation, which the transport then sends.
func logInAsApp(ctx context.Context, h host, transport *Transport, app map[string]string) error {
	proof, err := source.GitHubAppProof(app["githubAppID"], app["githubAppPrivateKey"])
	if err != nil {
		return fmt.Errorf("githubAppPrivateKey of the Secret %s: %w", h.AppSecretName, err)
	}
	transport.Authorization = "Bearer " + proof
	g, err := newGitHub(h)
	if err != nil {
		return err
	}
	id, _ := strconv.ParseInt(strings.TrimSpace(app["githubAppInstallationID"]), 10, 64)
	if id == 0 {
		var found *github.Installation
		if h.Repo != "" {
			found, _, err = g.Apps.GetRepositoryInstallation(ctx, h.Owner, h.Repo)
		} else {
			found, _, err = g.Apps.GetOrganizationInstallation(ctx, h.Organization)
		}
		if id = found.GetID(); err != nil {
			return err
		}
	}
	token, _, err := g.Apps.CreateInstallationToken(ctx, id, nil)
	transport.Authorization = "Bearer " + token.GetToken()
	return err
}

func gitHubPages[T any](fetch func(github.ListOptions) ([]T, *github.Response, error)) ([]T, error) {
	return pages(1, func(page int) ([]T, int, error) {
		items, response, err := fetch(github.ListOptions{Page: page, PerPage: pageSize})
		return items, orZero(response).NextPage, err
	})
}

func (g gitHub) pullRequests(ctx context.Context) ([]PullRequest, error) {
	all, err := gitHubPages(func(page github.ListOptions) ([]*github.PullRequest, *github.Response, error) {
		return g.PullRequests.List(ctx, g.Owner, g.Repo, &github.PullRequestListOptions{ListOptions: page})
	})
	return labelled(convert(all, func(pr *github.PullRequest) PullRequest {
		return PullRequest{
			Number: int64(pr.GetNumber()), Title: pr.GetTitle(), Author: pr.GetUser().GetLogin(),
			Branch: pr.GetHead().GetRef(), TargetBranch: pr.GetBase().GetRef(), SHA: pr.GetHead().GetSHA(),
			Labels: convert(pr.Labels, (*github.Label).GetName),
		}
	}), g.Labels), err
}

func (g gitHub) repositories(ctx context.Context, https bool) ([]Repository, error) {
	all, err := gitHubPages(func(page github.ListOptions) ([]*github.Repository, *github.Response, error) {
		return g.Repositories.ListByOrg(ctx, g.Organization, &github.RepositoryListByOrgOptions{ListOptions: page})
	})
	all = slices.DeleteFunc(all, func(r *github.Repository) bool { return g.ExcludeArchivedRepos && r.GetArchived() })
	return convert(all, func(r *github.Repository) Repository {
		return Repository{
			Organization: r.GetOwner().GetLogin(), Name: r.GetName(), ID: r.GetID(), Labels: r.Topics,
			URL: cloneURL(https, r.GetCloneURL(), r.GetSSHURL()), Branch: r.GetDefaultBranch(),
		}
	}), err
}

func (g gitHub) branches(ctx context.Context, r Repository) ([]branch, error) {
	all, err := gitHubPages(func(page github.ListOptions) ([]*github.Branch, *github.Response, error) {
		if g.AllBranches {
			return g.Repositories.ListBranches(ctx, r.Organization, r.Name,
				&github.BranchListOptions{ListOptions: page})
		}
		b, _, err := g.Repositories.GetBranch(ctx, r.Organization, r.Name, r.Branch, 1)
		return []*github.Branch{b}, nil, err
	})
	return convert(all, func(b *github.Branch) branch { return branch{b.GetName(), b.GetCommit().GetSHA()} }), err
}

func (g gitHub) stat(ctx context.Context, r Repository, path string) error {
	_, _, _, err := g.Repositories.GetContents(ctx, r.Organization, r.Name, path,
		&github.RepositoryContentGetOptions{Ref: r.Branch})
	return err
}
