package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/sandbox"
)

// exampleURL is the repoURL of the Applications in examples/.
const exampleURL = "https://git.example.com/examples.git"

// A repository stands in for a git host: it serves the examples, and announces each push as GitHub does.
type repository struct {
	server *sandbox.GitServer
	clone  string
}

// An edit replaces the first occurrence of a text in a file.
type edit struct{ file, old, new string }

func newRepository(dir, webhookURL string) (*repository, error) {
	origin, r := filepath.Join(dir, "origin.git"), &repository{clone: filepath.Join(dir, "examples")}
	for _, args := range [][]string{
		{"init", "--bare", "--initial-branch=main", "--template=", origin},
		{"init", "--initial-branch=main", r.clone},
		{"-C", r.clone, "remote", "add", "origin", origin},
		// These let a visitor commit and push, whatever their own git settings are.
		{"-C", r.clone, "config", "user.name", "Demo"},
		{"-C", r.clone, "config", "user.email", "demo@example.com"},
		{"-C", origin, "config", "core.hooksPath", dir},
	} {
		if _, err := sandbox.Git(dir, args...); err != nil {
			return nil, err
		}
	}
	for _, e := range examples {
		source := os.DirFS(filepath.Join(sandbox.Root(), "examples", e.name))
		if err := os.CopyFS(filepath.Join(r.clone, e.name), source); err != nil {
			return nil, err
		}
	}
	var err error
	if r.server, err = sandbox.ServeGit(origin); err != nil {
		return nil, err
	}
	hook := fmt.Sprintf("#!/bin/sh\nexec '%s' --announce-to %s %s\n",
		strings.ReplaceAll(program("demo"), "'", `'\''`), webhookURL, r.server.URL)
	return r, os.WriteFile(filepath.Join(dir, "post-receive"), []byte(hook), 0o755)
}

// push makes the edits, commits everything, pushes it, and returns the commit's SHA.
func (r *repository) push(message string, edits ...edit) (string, error) {
	for _, e := range edits {
		path := filepath.Join(r.clone, e.file)
		text, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		if !bytes.Contains(text, []byte(e.old)) {
			return "", fmt.Errorf("examples/%s no longer holds %q", e.file, e.old)
		}
		if err := os.WriteFile(path, []byte(strings.Replace(string(text), e.old, e.new, 1)), 0o644); err != nil {
			return "", err
		}
	}
	for _, args := range [][]string{{"add", "--all"}, {"commit", "-m", message}, {"push", "-u", "origin", "main"}} {
		if _, err := sandbox.Git(r.clone, args...); err != nil {
			return "", err
		}
	}
	return sandbox.Git(r.clone, "rev-parse", "HEAD")
}

type pushEvent struct {
	Before     string `json:"before"`
	After      string `json:"after"`
	Ref        string `json:"ref"`
	Repository struct {
		URL           string `json:"html_url"`
		DefaultBranch string `json:"default_branch"`
	} `json:"repository"`
}

// announce sends a GitHub push event for each line that git gives a post-receive hook.
func announce(webhookURL, repoURL string, updates io.Reader) error {
	var event pushEvent
	event.Repository.URL, event.Repository.DefaultBranch = strings.TrimSuffix(repoURL, ".git"), "main"
	lines := bufio.NewScanner(updates)
	for lines.Scan() {
		if _, err := fmt.Sscan(lines.Text(), &event.Before, &event.After, &event.Ref); err != nil {
			return err
		}
		if err := event.send(webhookURL); err != nil {
			return err
		}
	}
	return lines.Err()
}

func (e pushEvent) send(url string) error {
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-GitHub-Event", "push")
	response, err := web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the push event was answered with %s", response.Status)
	}
	return nil
}
