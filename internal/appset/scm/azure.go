package scm

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// azureVersion is one that Azure DevOps Server 2020 has too.
const azureVersion = "?api-version=6.0"

type azure struct{ host }

func openAzure(_ context.Context, h host) (service, error) {
	h.api = h.at(h.Organization, cmp.Or(h.TeamProject, h.Project), "_apis/git/repositories")
	return azure{h}, nil
}

func azureList[T any](ctx context.Context, a azure, location string) ([]T, error) {
	answer, err := get[struct{ Value list[T] }](ctx, a.host, location)
	return answer.Value.or(err)
}

func shortRef(ref string) string { return strings.TrimPrefix(ref, "refs/heads/") }

func (a azure) pullRequests(ctx context.Context) ([]PullRequest, error) {
	type label struct{ Name string }
	type pull struct {
		PullRequestID                       int64
		Title, SourceRefName, TargetRefName string
		CreatedBy                           struct{ UniqueName string }
		LastMergeSourceCommit               struct{ CommitID string }
		Labels                              []label
	}
	all, err := pages(0, func(skip int) ([]pull, int, error) {
		location := fmt.Sprintf("%s%s&$top=%d&$skip=%d", a.at(a.Repo, "pullrequests"), azureVersion, pageSize, skip)
		page, err := azureList[pull](ctx, a, location)
		if len(page) < pageSize {
			return page, 0, err
		}
		return page, skip + len(page), err
	})
	all = slices.DeleteFunc(all, func(pr pull) bool { return pr.LastMergeSourceCommit.CommitID == "" })
	return labelled(convert(all, func(pr pull) PullRequest {
		author, _, _ := strings.Cut(pr.CreatedBy.UniqueName, "@")
		return PullRequest{
			Number: pr.PullRequestID, Title: pr.Title, Author: author, SHA: pr.LastMergeSourceCommit.CommitID,
			Branch: shortRef(pr.SourceRefName), TargetBranch: shortRef(pr.TargetRefName),
			Labels: convert(pr.Labels, func(l label) string { return l.Name }),
		}
	}), a.Labels), err
}

func (a azure) repositories(ctx context.Context, _ bool) ([]Repository, error) {
	type repository struct {
		ID, Name, DefaultBranch, RemoteURL string
		IsDisabled                         bool
	}
	all, err := azureList[repository](ctx, a, a.api+azureVersion)
	usable := slices.DeleteFunc(all, func(r repository) bool { return r.DefaultBranch == "" || r.IsDisabled })
	return convert(usable, func(r repository) Repository {
		return Repository{Organization: a.Organization, Name: r.Name, ID: r.ID, URL: r.RemoteURL,
			Branch: shortRef(r.DefaultBranch)}
	}), err
}

func (a azure) branches(ctx context.Context, r Repository) ([]branch, error) {
	type stats struct {
		Name   string
		Commit struct{ CommitID string }
	}
	tip := func(s stats) branch { return branch{s.Name, s.Commit.CommitID} }
	location := a.at(r.Name, "stats/branches") + azureVersion
	if !a.AllBranches {
		one, err := get[stats](ctx, a.host, location+"&name="+url.QueryEscape(r.Branch))
		return []branch{tip(one)}, err
	}
	all, err := azureList[stats](ctx, a, location)
	return convert(all, tip), err
}

func (a azure) stat(ctx context.Context, r Repository, path string) error {
	query := url.Values{"path": {path}, "versionDescriptor.version": {r.Branch}, "$format": {"json"}}
	_, err := get[struct{}](ctx, a.host, a.at(r.Name, "items")+azureVersion+"&"+query.Encode())
	return err
}
