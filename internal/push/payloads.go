package push

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// decode accepts what is not UTF-8, as commit messages can hold anything.
func decode(body []byte, into any) error {
	return json.Unmarshal(body, into, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

type commit struct {
	Added    []string `json:"added"`
	Modified []string `json:"modified"`
	Removed  []string `json:"removed"`
}

func changedFiles(commits []commit) (files []string) {
	for _, c := range commits {
		files = append(append(append(files, c.Added...), c.Modified...), c.Removed...)
	}
	slices.Sort(files)
	return slices.Compact(files)
}

func hostOf(address string) string {
	host, _, _ := strings.Cut(locate(address), "/")
	return host
}

// readGitHub also reads Gogs, Gitea and Forgejo, which follow GitHub's format.
func readGitHub(e *Event, kind string, body []byte) error {
	if kind == "package" || kind == "registry_package" {
		return readPackage(e, body)
	} else if kind != "push" && kind != "pull_request" {
		return nil
	}
	var p struct {
		Ref        string   `json:"ref"`
		Commits    []commit `json:"commits"`
		Action     string   `json:"action"`
		Number     int      `json:"number"`
		Repository struct {
			Name          string `json:"name"`
			Web           string `json:"html_url"`
			Clone         string `json:"clone_url"`
			SSH           string `json:"ssh_url"`
			DefaultBranch string `json:"default_branch"`
			Owner         struct {
				Login string `json:"login"`
			} `json:"owner"`
		} `json:"repository"`
	}
	err := decode(body, &p)
	repo := p.Repository
	if kind == "push" {
		e.at(repo.Web, repo.Clone, repo.SSH)
		e.refs, e.defaultBranch, e.Files = []string{p.Ref}, repo.DefaultBranch, changedFiles(p.Commits)
	} else if slices.Contains([]string{
		"opened", "closed", "reopened", "edited", "synchronize", "labeled", "unlabeled",
		"synchronized", "label_updated", "label_cleared", // Gitea's words
	}, p.Action) {
		e.at(repo.Web, repo.Clone, repo.SSH)
		e.refs = pullRefs("pull", p.Number)
		e.PullRequest = &PullRequest{Host: hostOf(repo.Web), Owner: repo.Owner.Login, Repo: repo.Name}
	}
	return err
}

// pullRefs returns the refs that a host keeps for a pull request. No push event tells of them.
func pullRefs(group string, number int) []string {
	return []string{fmt.Sprintf("refs/%s/%d/head", group, number), fmt.Sprintf("refs/%s/%d/merge", group, number)}
}

type gitHubPackage struct {
	Name  string `json:"name"`
	Type  string `json:"package_type"`
	Owner struct {
		Login string `json:"login"`
	} `json:"owner"`
	Version struct {
		Container struct {
			Tag struct {
				Name string `json:"name"`
			} `json:"tag"`
		} `json:"container_metadata"`
	} `json:"package_version"`
}

func readPackage(e *Event, body []byte) error {
	var p struct {
		Action          string        `json:"action"`
		Package         gitHubPackage `json:"package"`
		RegistryPackage gitHubPackage `json:"registry_package"`
	}
	err := decode(body, &p)
	published := cmp.Or(p.Package, p.RegistryPackage)
	tag := published.Version.Container.Tag.Name
	if p.Action == "published" && strings.EqualFold(published.Type, "container") && tag != "" {
		e.tag = tag
		e.at("ghcr.io/" + published.Owner.Login + "/" + published.Name)
	}
	return err
}

// readGitLab goes by the body, since a system hook has one header for all its kinds.
func readGitLab(e *Event, _ string, body []byte) error {
	var kind struct {
		Object string `json:"object_kind"`
		Event  string `json:"event_name"`
	}
	err := decode(body, &kind)
	name := cmp.Or(kind.Object, kind.Event)
	if !slices.Contains([]string{"push", "tag_push", "repository_update", "merge_request"}, name) {
		return err
	}
	var p struct {
		Ref     string   `json:"ref"`
		Refs    []string `json:"refs"`
		Commits []commit `json:"commits"`
		Project struct {
			Web           string `json:"web_url"`
			HTTP          string `json:"git_http_url"`
			SSH           string `json:"git_ssh_url"`
			Path          string `json:"path_with_namespace"`
			DefaultBranch string `json:"default_branch"`
		} `json:"project"`
		Request struct {
			Action  string `json:"action"`
			Number  int    `json:"iid"`
			Project int64  `json:"target_project_id"`
		} `json:"object_attributes"`
	}
	err = decode(body, &p)
	project := p.Project
	if name != "merge_request" {
		e.at(project.Web, project.HTTP, project.SSH)
		p.Refs = append(p.Refs, p.Ref)
		e.refs, e.defaultBranch, e.Files = p.Refs, project.DefaultBranch, changedFiles(p.Commits)
	} else if slices.Contains([]string{"open", "close", "reopen", "update", "merge"}, p.Request.Action) {
		e.at(project.Web, project.HTTP, project.SSH)
		e.refs = pullRefs("merge-requests", p.Request.Number)
		e.PullRequest = &PullRequest{
			Host: hostOf(project.Web), Owner: path.Dir(project.Path), Repo: path.Base(project.Path),
			ID: fmt.Sprint(p.Request.Project),
		}
	}
	return err
}

func readAzure(e *Event, _ string, body []byte) error {
	var kind struct {
		Type string `json:"eventType"`
	}
	err := decode(body, &kind)
	if kind.Type != "git.push" && !strings.HasPrefix(kind.Type, "git.pullrequest.") {
		return err
	}
	var p struct {
		Resource struct {
			Number  int `json:"pullRequestId"`
			Updates []struct {
				Name string `json:"name"`
			} `json:"refUpdates"`
			Repository struct {
				Name          string `json:"name"`
				URL           string `json:"remoteUrl"`
				SSH           string `json:"sshUrl"`
				DefaultBranch string `json:"defaultBranch"`
				Project       struct {
					Name string `json:"name"`
				} `json:"project"`
			} `json:"repository"`
		} `json:"resource"`
	}
	err = decode(body, &p)
	repo := p.Resource.Repository
	e.at(repo.URL, repo.SSH)
	e.defaultBranch = strings.TrimPrefix(repo.DefaultBranch, "refs/heads/")
	for _, update := range p.Resource.Updates {
		e.refs = append(e.refs, update.Name)
	}
	if kind.Type != "git.push" {
		e.refs = pullRefs("pull", p.Resource.Number)
		e.PullRequest = &PullRequest{Host: hostOf(repo.URL), Owner: repo.Project.Name, Repo: repo.Name}
	}
	return err
}

type link struct {
	URL string `json:"href"`
}

func readBitbucket(e *Event, _ string, body []byte) error {
	type ref struct {
		Type string `json:"type"`
		Name string `json:"name"`
	}
	var p struct {
		Push struct {
			Changes []struct {
				New ref `json:"new"`
				Old ref `json:"old"`
			} `json:"changes"`
		} `json:"push"`
		Repository struct {
			Links struct {
				Web link `json:"html"`
			} `json:"links"`
		} `json:"repository"`
	}
	err := decode(body, &p)
	for _, change := range p.Push.Changes {
		changed, group := cmp.Or(change.New, change.Old), "refs/heads/"
		if strings.HasSuffix(changed.Type, "tag") {
			group = "refs/tags/"
		}
		e.refs = append(e.refs, group+changed.Name)
	}
	if e.refs != nil {
		e.at(p.Repository.Links.Web.URL)
	}
	return err
}

func readBitbucketServer(e *Event, kind string, body []byte) error {
	if kind != "repo:refs_changed" && kind != "mirror:repo_synchronized" {
		return nil
	}
	var p struct {
		Changes []struct {
			Ref struct {
				ID string `json:"id"`
			} `json:"ref"`
		} `json:"changes"`
		Repository struct {
			Links struct {
				Clone []link `json:"clone"`
			} `json:"links"`
		} `json:"repository"`
	}
	err := decode(body, &p)
	for _, clone := range p.Repository.Links.Clone {
		e.at(clone.URL)
	}
	for _, change := range p.Changes {
		e.refs = append(e.refs, change.Ref.ID)
	}
	return err
}
