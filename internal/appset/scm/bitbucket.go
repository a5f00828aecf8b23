package scm

import (
	"context"
	"net/url"
	"strconv"
	"strings"
)

type cloneLinks struct{ Clone []struct{ Name, Href string } }

func (l cloneLinks) url(https bool) string {
	for _, link := range l.Clone {
		if (link.Name == "ssh") != https {
			return link.Href
		}
	}
	return ""
}

// bitbucket is Bitbucket Cloud.
type bitbucket struct{ host }

func openBitbucket(_ context.Context, h host) (service, error) { return bitbucket{h}, nil }

func bitbucketPages[T any](ctx context.Context, b bitbucket, first string) ([]T, error) {
	return pages(first, func(location string) ([]T, string, error) {
		page, err := get[struct {
			Values list[T]
			Next   string
		}](ctx, b.host, location)
		items, err := page.Values.or(err)
		return items, page.Next, err
	})
}

func (b bitbucket) pullRequests(ctx context.Context) ([]PullRequest, error) {
	type pull struct {
		ID                  int64
		Title               string
		Author              struct{ Nickname string }
		Source, Destination struct {
			Branch struct{ Name string }
			Commit struct{ Hash string }
		}
	}
	all, err := bitbucketPages[pull](ctx, b, b.at("repositories", b.Owner, b.Repo, "pullrequests")+"?pagelen=50")
	return convert(all, func(pr pull) PullRequest {
		return PullRequest{
			Number: pr.ID, Title: pr.Title, Author: pr.Author.Nickname,
			Branch: pr.Source.Branch.Name, TargetBranch: pr.Destination.Branch.Name, SHA: pr.Source.Commit.Hash,
		}
	}), err
}

func (b bitbucket) repositories(ctx context.Context, https bool) ([]Repository, error) {
	type repository struct {
		Slug, UUID string
		MainBranch struct{ Name string }
		Links      cloneLinks
	}
	all, err := bitbucketPages[repository](ctx, b, b.at("repositories", b.Owner)+"?role=member&pagelen=100")
	return convert(all, func(r repository) Repository {
		return Repository{Organization: b.Owner, Name: r.Slug, ID: r.UUID, URL: r.Links.url(https),
			Branch: r.MainBranch.Name}
	}), err
}

func (b bitbucket) branches(ctx context.Context, r Repository) ([]branch, error) {
	type ref struct {
		Name   string
		Target struct{ Hash string }
	}
	tip := func(r ref) branch { return branch{r.Name, r.Target.Hash} }
	if r.Branch == "" {
		return nil, nil
	}
	if !b.AllBranches {
		one, err := get[ref](ctx, b.host, b.at("repositories", b.Owner, r.Name, "refs/branches", r.Branch))
		return []branch{tip(one)}, err
	}
	all, err := bitbucketPages[ref](ctx, b, b.at("repositories", b.Owner, r.Name, "refs/branches")+"?pagelen=100")
	return convert(all, tip), err
}

func (b bitbucket) stat(ctx context.Context, r Repository, path string) error {
	_, err := get[struct{}](ctx, b.host, b.at("repositories", b.Owner, r.Name, "src", r.SHA, path)+"?format=meta")
	return err
}

// bitbucketServer is Bitbucket Data Center.
type bitbucketServer struct{ host }

func openBitbucketServer(_ context.Context, h host) (service, error) {
	h.api = strings.TrimSuffix(h.api, "/rest") + "/rest/api/1.0/projects/" + url.PathEscape(h.Project) + "/repos"
	return bitbucketServer{h}, nil
}

func serverPages[T any](ctx context.Context, b bitbucketServer, location string) ([]T, error) {
	return pages(0, func(start int) ([]T, int, error) {
		page, err := get[struct {
			Values        list[T]
			IsLastPage    bool
			NextPageStart int
		}](ctx, b.host, location+"?limit=100&start="+strconv.Itoa(start))
		if page.IsLastPage {
			page.NextPageStart = 0
		}
		items, err := page.Values.or(err)
		return items, page.NextPageStart, err
	})
}

type serverRef struct{ DisplayID, LatestCommit string }

func (r serverRef) tip() branch { return branch{r.DisplayID, r.LatestCommit} }

func (b bitbucketServer) pullRequests(ctx context.Context) ([]PullRequest, error) {
	type pull struct {
		ID             int64
		Title          string
		Author         struct{ User struct{ Name string } }
		FromRef, ToRef serverRef
	}
	all, err := serverPages[pull](ctx, b, b.at(b.Repo, "pull-requests"))
	return convert(all, func(pr pull) PullRequest {
		return PullRequest{
			Number: pr.ID, Title: pr.Title, Author: pr.Author.User.Name,
			Branch: pr.FromRef.DisplayID, TargetBranch: pr.ToRef.DisplayID, SHA: pr.FromRef.LatestCommit,
		}
	}), err
}

func (b bitbucketServer) repositories(ctx context.Context, https bool) ([]Repository, error) {
	type repository struct {
		ID         int64
		Name, Slug string
		Project    struct{ Key string }
		Links      cloneLinks
	}
	all, err := serverPages[repository](ctx, b, b.api)
	return convert(all, func(r repository) Repository {
		return Repository{Organization: r.Project.Key, Name: r.Name, ID: r.ID, URL: r.Links.url(https), slug: r.Slug}
	}), err
}

func (b bitbucketServer) branches(ctx context.Context, r Repository) ([]branch, error) {
	if !b.AllBranches {
		one, err := get[serverRef](ctx, b.host, b.at(r.slug, "branches/default"))
		return []branch{one.tip()}, err
	}
	all, err := serverPages[serverRef](ctx, b, b.at(r.slug, "branches"))
	return convert(all, serverRef.tip), err
}

func (b bitbucketServer) stat(ctx context.Context, r Repository, path string) error {
	_, err := get[struct{}](ctx, b.host, b.at(r.slug, "browse", path)+"?type=true&at="+url.QueryEscape(r.SHA))
	return err
}
