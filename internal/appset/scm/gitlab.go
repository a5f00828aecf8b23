package scm

import (
	"context"
	"errors"

	gitlab "gitlab.com/gitlab-org/api/client-go/v2"
)

type gitLab struct {
	host

	lab *gitlab.Client
}

func openGitLab(_ context.Context, h host) (service, error) {
	client, err := gitlab.NewAuthSourceClient(gitlab.Unauthenticated{},
		gitlab.WithBaseURL(h.api), gitlab.WithHTTPClient(h.client), gitlab.WithoutRetries())
	return gitLab{h, client}, err
}

// gitLabPages follows the next page, since GitLab leaves out the total of a long list.
func gitLabPages[T any](fetch func(gitlab.ListOptions) ([]T, *gitlab.Response, error)) ([]T, error) {
	return pages(1, func(page int64) ([]T, int64, error) {
		items, response, err := fetch(gitlab.ListOptions{Page: page, PerPage: pageSize})
		return items, orZero(response).NextPage, err
	})
}

func given(value string) *string {
	if value == "" {
		return nil
	}
	return &value
}

func (g gitLab) pullRequests(ctx context.Context) ([]PullRequest, error) {
	all, err := gitLabPages(func(page gitlab.ListOptions) ([]*gitlab.BasicMergeRequest, *gitlab.Response, error) {
		options := &gitlab.ListProjectMergeRequestsOptions{ListOptions: page, State: given(g.PullRequestState)}
		if len(g.Labels) > 0 {
			options.Labels = new(gitlab.LabelOptions(g.Labels))
		}
		return g.lab.MergeRequests.ListProjectMergeRequests(g.Project, options, gitlab.WithContext(ctx))
	})
	return convert(all, func(mr *gitlab.BasicMergeRequest) PullRequest {
		return PullRequest{
			Number: mr.IID, Title: mr.Title, Author: orZero(mr.Author).Username,
			Branch: mr.SourceBranch, TargetBranch: mr.TargetBranch, SHA: mr.SHA, Labels: mr.Labels,
		}
	}), err
}

func (g gitLab) repositories(ctx context.Context, https bool) ([]Repository, error) {
	all, err := gitLabPages(func(page gitlab.ListOptions) ([]*gitlab.Project, *gitlab.Response, error) {
		return g.lab.Groups.ListGroupProjects(g.Group, &gitlab.ListGroupProjectsOptions{
			ListOptions: page, IncludeSubGroups: &g.IncludeSubgroups, WithShared: g.IncludeSharedProjects,
			Topic: given(g.Topic),
		}, gitlab.WithContext(ctx))
	})
	return convert(all, func(p *gitlab.Project) Repository {
		return Repository{
			Organization: orZero(p.Namespace).FullPath, Name: p.Path, ID: p.ID, Labels: p.Topics,
			URL: cloneURL(https, p.HTTPURLToRepo, p.SSHURLToRepo), Branch: p.DefaultBranch,
		}
	}), err
}

func (g gitLab) branches(ctx context.Context, r Repository) ([]branch, error) {
	if r.Branch == "" {
		return nil, nil
	}
	all, err := gitLabPages(func(page gitlab.ListOptions) ([]*gitlab.Branch, *gitlab.Response, error) {
		if g.AllBranches {
			return g.lab.Branches.ListBranches(r.ID, &gitlab.ListBranchesOptions{ListOptions: page},
				gitlab.WithContext(ctx))
		}
		b, _, err := g.lab.Branches.GetBranch(r.ID, r.Branch, gitlab.WithContext(ctx))
		return []*gitlab.Branch{b}, nil, err
	})
	return convert(all, func(b *gitlab.Branch) branch { return branch{b.Name, orZero(b.Commit).ID} }), err
}

func (g gitLab) stat(ctx context.Context, r Repository, path string) error {
	_, _, err := g.lab.RepositoryFiles.GetFileMetaData(r.ID, path, &gitlab.GetFileMetaDataOptions{Ref: &r.Branch},
		gitlab.WithContext(ctx))
	if !errors.Is(err, errNotFound) {
		return err
	}
	entries, _, err := g.lab.Repositories.ListTree(r.ID, &gitlab.ListTreeOptions{Path: &path, Ref: &r.Branch},
		gitlab.WithContext(ctx))
	if err == nil && len(entries) == 0 { // how GitLab before 17.7 says that there is no such folder
		return errNotFound
	}
	return err
}
