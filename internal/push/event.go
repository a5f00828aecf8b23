// Package push reads the events that git hosts and registries send when something has changed. An event is only a
// reason to look: nothing in it is trusted as content.
package push

import (
	"net/url"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/source"
)

// An event is compared with every application, and its sender may be anyone. One that names more refs than this
// is taken to concern all of its repository.
const (
	maxRefs      = 100
	maxLocations = 8
)

// An Event says what changed. That of a ping, or of anything else without consequence, holds only its Provider.
type Event struct {
	Provider string // github, gitlab, azuredevops, bitbucket, bitbucketserver or gogs
	// Files are the paths that a push changed, as far as the provider tells. They are a hint for what to do first.
	Files       []string
	PullRequest *PullRequest

	locations     []string // of the repository or the artifact
	refs          []string // whole names, such as refs/heads/main
	defaultBranch string   // empty if the provider does not tell
	tag           string   // published to a registry
	lost          bool     // it may have been about anything
}

// A PullRequest names the repository in which a pull or merge request was opened, changed or closed.
type PullRequest struct {
	Host  string // without a port; github.com for api.github.com
	Owner string // GitHub's owner, GitLab's namespace or Azure DevOps's project
	Repo  string
	ID    string // of a GitLab project
}

// Ignored reports whether the event concerns nothing.
func (e Event) Ignored() bool { return len(e.locations) == 0 && e.PullRequest == nil && !e.lost }

// Affects reports whether ref may now stand for something else.
func (e Event) Affects(ref source.Ref) bool {
	if e.lost {
		return true
	}
	revision := strings.TrimSpace(ref.Revision)
	if e.tag != "" {
		version := strings.ReplaceAll(e.tag, "_", "+")
		return slices.Contains(e.locations, locate(strings.TrimRight(ref.URL, "/")+"/"+ref.Chart)) &&
			(revision == "" || revision == e.tag || revision == version || source.InRange(revision, version))
	}
	return ref.Chart == "" && len(e.refs) > 0 && slices.Contains(e.locations, locate(ref.URL)) &&
		(len(e.refs) > maxRefs ||
			slices.ContainsFunc(e.refs, func(name string) bool { return e.moves(name, revision, ref.TagPrefix) }))
}

// moves reports whether a change of the ref name bears on a revision.
func (e Event) moves(name, revision, tagPrefix string) bool {
	branch, isBranch := strings.CutPrefix(name, "refs/heads/")
	tag, isTag := strings.CutPrefix(name, "refs/tags/")
	version, hasPrefix := strings.CutPrefix(tag, tagPrefix)
	switch {
	case revision == "" || revision == "HEAD":
		return isBranch && (e.defaultBranch == "" || e.defaultBranch == branch)
	case revision == name || revision == strings.TrimPrefix(name, "refs/"):
		return true
	case isBranch:
		return branch == revision || branch == tagPrefix+revision
	}
	return isTag && (tag == revision || hasPrefix && (version == revision || source.InRange(revision, version)))
}

func (e *Event) at(urls ...string) {
	for _, address := range urls {
		if location := locate(address); location != "" && len(e.locations) < maxLocations {
			e.locations = append(e.locations, location)
		}
	}
}

// locate reduces the web, HTTPS and SSH addresses of a repository to the same host/path.
func locate(address string) string {
	address = strings.ToLower(strings.TrimSpace(address))
	isShort := strings.Contains(address, "@")
	if _, rest, found := strings.Cut(address, "://"); found {
		address, isShort = rest, false
	}
	host, path, _ := strings.Cut(address, "/")
	host = host[strings.LastIndex(host, "@")+1:]
	if colon := strings.LastIndex(host, ":"); colon > strings.LastIndex(host, "]") {
		// What follows is a port, or in SSH's short form the start of the path.
		if after := host[colon+1:]; isShort || strings.Trim(after, "0123456789") != "" {
			path = after + "/" + path
		}
		host = host[:colon]
	}
	host = strings.TrimPrefix(strings.TrimPrefix(host, "ssh."), "altssh.")
	if unescaped, err := url.PathUnescape(path); err == nil {
		path = unescaped
	}
	if host == "dev.azure.com" {
		path = strings.Replace(strings.TrimPrefix(path, "v3/"), "/_git/", "/", 1)
	}
	if host == "" {
		return ""
	}
	return host + "/" + strings.TrimSuffix(strings.Trim(path, "/"), ".git")
}
