// Package scm lists repositories, branches and pull requests on services such as GitHub. A list is whole, or it is an
// error: a part of one would delete Applications.
package scm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/plumbcd/plumb/internal/argo"
)

const (
	pageSize = 100
	maxPages = 1000
	// parallelRepositories is low because services count concurrent requests against their limits.
	parallelRepositories = 4
)

// A PullRequest is an open proposal to merge a branch.
type PullRequest struct {
	Number                                   int64
	Title, Author, Branch, TargetBranch, SHA string
	Labels                                   []string
}

// A Repository is one branch of a repository.
type Repository struct {
	Organization, Name, URL string
	ID                      any // a number or a string
	Labels                  []string
	Branch, SHA             string

	slug string // its name in URLs, where that is another
}

type branch struct{ name, sha string }

// A service is the API of one kind of host, for the owner or repository that its settings name.
type service interface {
	pullRequests(ctx context.Context) ([]PullRequest, error)
	// repositories gives each with its default branch, and no SHA.
	repositories(ctx context.Context, https bool) ([]Repository, error)
	// branches gives all of them or only the default one, as the settings say.
	branches(ctx context.Context, r Repository) ([]branch, error)
	// stat returns errNotFound unless the branch has a file or folder at path.
	stat(ctx context.Context, r Repository, path string) error
}

// PullRequests returns those that a generator selects.
func PullRequests(ctx context.Context, g *argo.PullRequestGenerator, access Access) ([]PullRequest, error) {
	var p patterns
	filters := convert(g.Filters, func(f argo.PullRequestFilter) func(PullRequest) bool {
		from, to, title := p.compile(f.BranchMatch), p.compile(f.TargetBranchMatch), p.compile(f.TitleMatch)
		return func(pr PullRequest) bool { return from(pr.Branch) && to(pr.TargetBranch) && title(pr.Title) }
	})
	if p.err != nil {
		return nil, p.err
	}
	s, err := connect(ctx, access, g.CodeHosts, g.AzureDevOps)
	if err != nil {
		return nil, err
	}
	defer s.close()
	all, err := s.pullRequests(ctx)
	if errors.Is(err, errNotFound) && g.ContinueOnRepoNotFoundError {
		return nil, nil
	} else if err != nil {
		return nil, brief(err)
	}
	return slices.DeleteFunc(all, func(pr PullRequest) bool {
		return len(filters) > 0 && !slices.ContainsFunc(filters, func(matches func(PullRequest) bool) bool {
			return matches(pr)
		})
	}), nil
}

func labelled(pulls []PullRequest, labels []string) []PullRequest {
	return slices.DeleteFunc(pulls, func(pr PullRequest) bool {
		return slices.ContainsFunc(labels, func(label string) bool { return !slices.Contains(pr.Labels, label) })
	})
}

// Repositories returns the branches that a generator selects.
func Repositories(ctx context.Context, g *argo.SCMGenerator, access Access) ([]Repository, error) {
	if g.AWSCodeCommit != nil {
		return nil, errors.New("awsCodeCommit is not supported")
	}
	if !slices.Contains([]string{"", "ssh", "https"}, g.CloneProtocol) {
		return nil, fmt.Errorf("cloneProtocol is %q, but must be ssh or https", g.CloneProtocol)
	}
	ofRepository, ofBranch, err := compileFilters(g.Filters)
	if err != nil {
		return nil, err
	}
	s, err := connect(ctx, access, g.CodeHosts, g.AzureDevOps)
	if err != nil {
		return nil, err
	}
	defer s.close()
	repositories, err := s.repositories(ctx, g.CloneProtocol == "https")
	if err != nil {
		return nil, brief(err)
	}
	found := make([][]Repository, len(repositories))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRepositories)
	for i, r := range repositories {
		if ofRepository.admit(r) && ofBranch.admit(r) {
			group.Go(func() (err error) {
				found[i], err = ofBranch.branches(ctx, s, r)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, brief(err)
	}
	return slices.Concat(found...), nil
}

type filter struct {
	argo.SCMFilter

	repository func(Repository) bool
	branch     func(string) bool
}

// filters admit what any of them admits, or everything if there are none.
type filters []filter

// compileFilters sorts filters into those that say nothing of branches and those that do. As in Argo CD, a branch
// must pass both groups.
func compileFilters(specs []argo.SCMFilter) (ofRepository, ofBranch filters, err error) {
	var p patterns
	for _, spec := range specs {
		name, label := p.compile(spec.RepositoryMatch), p.compile(spec.LabelMatch)
		f := filter{spec, func(r Repository) bool {
			return name(r.Name) && (spec.LabelMatch == "" || slices.ContainsFunc(r.Labels, label))
		}, p.compile(spec.BranchMatch)}
		if spec.BranchMatch != "" || spec.PathsExist != nil || spec.PathsDoNotExist != nil {
			ofBranch = append(ofBranch, f)
		} else if spec.RepositoryMatch != "" || spec.LabelMatch != "" {
			ofRepository = append(ofRepository, f)
		}
	}
	return ofRepository, ofBranch, p.err
}

func (fs filters) admit(r Repository) bool {
	return len(fs) == 0 || slices.ContainsFunc(fs, func(f filter) bool { return f.repository(r) })
}

func (fs filters) branches(ctx context.Context, s service, r Repository) ([]Repository, error) {
	branches, err := s.branches(ctx, r)
	if errors.Is(err, errNotFound) { // an empty repository
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var found []Repository
	for _, b := range branches {
		r.Branch, r.SHA = b.name, b.sha
		passes := len(fs) == 0
		for i := 0; i < len(fs) && !passes; i++ {
			if passes, err = fs[i].passes(ctx, s, r); err != nil {
				return nil, err
			}
		}
		if passes {
			found = append(found, r)
		}
	}
	return found, nil
}

func (f filter) passes(ctx context.Context, s service, r Repository) (bool, error) {
	if !f.repository(r) || !f.branch(r.Branch) {
		return false, nil
	}
	for i, path := range slices.Concat(f.PathsExist, f.PathsDoNotExist) {
		err := s.stat(ctx, r, strings.Trim(path, "/"))
		if err != nil && !errors.Is(err, errNotFound) {
			return false, err
		}
		if (err == nil) != (i < len(f.PathsExist)) {
			return false, nil
		}
	}
	return true, nil
}

// patterns compiles regular expressions, and keeps the first fault.
type patterns struct{ err error }

func (p *patterns) compile(expression string) func(string) bool {
	compiled, err := regexp.Compile(expression)
	if err != nil {
		p.err = cmp.Or(p.err, fmt.Errorf("filters: %w", err))
		return nil
	}
	return compiled.MatchString
}

var errEmptyItem = errors.New("the list has an empty item")

// pages joins a list. Fetch returns a page and the cursor of the next, which is the zero value after the last.
func pages[T any, C comparable](cursor C, fetch func(C) ([]T, C, error)) (all []T, err error) {
	defer func() {
		if recover() != nil { // GitLab's client does not expect null in a list
			all, err = nil, errEmptyItem
		}
	}()
	var end C
	for n := range maxPages {
		items, next, err := fetch(cursor)
		if errors.Is(err, errNotFound) && n > 0 {
			return nil, errors.New("a page of the list is gone") // which does not mean that there is nothing
		} else if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(items, func(item T) bool { return reflect.ValueOf(item).IsZero() }) {
			return nil, errEmptyItem
		}
		if all, cursor = append(all, items...), next; next == end {
			return all, nil
		}
	}
	return nil, fmt.Errorf("the list has more than %d pages", maxPages)
}

func convert[A, B any](items []A, to func(A) B) []B {
	converted := make([]B, len(items))
	for i, item := range items {
		converted[i] = to(item)
	}
	return converted
}

func cloneURL(https bool, httpsURL, sshURL string) string {
	if https {
		return httpsURL
	}
	return sshURL
}

// orZero reads a member that a service may leave out, such as the author whose account is gone.
func orZero[T any](p *T) *T { return cmp.Or(p, new(T)) }
