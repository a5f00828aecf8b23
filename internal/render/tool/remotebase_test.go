package tool

import (
	"strings"
	"testing"
)

func TestParseRemoteBase(t *testing.T) {
	for entry, want := range map[string]string{
		"../base":                              "",
		"a@b.yaml":                             "",
		"https://files.example/a/b/c.yaml?x=1": "",
		"github.com/org/repo/a/b?ref=v1":       "https://github.com/org/repo a/b v1",
		"git::https://git.example/org/repo?version=v1":    "https://git.example/org/repo  v1",
		"https://git.example/group/sub/repo//a?ref=main":  "https://git.example/group/sub/repo a main",
		"https://git.example/group/sub/repo.git/a":        "https://git.example/group/sub/repo.git a",
		"https://git.example/org/site.github.io/a?ref=v1": "https://git.example/org/site.github.io a v1",
		"https://git.example/org/project/_git/repo/a":     "https://git.example/org/project/_git/repo a",
		"ssh://git@git.example:2222/org/repo.git//a":      "ssh://git@git.example:2222/org/repo.git a",
		"git@git.example:org/repo/a":                      "git@git.example:org/repo a",
		"git@git.example/org/repo":                        "git@git.example:org/repo",
		"file:///srv/repo//a":                             "file:///srv/repo a",
	} {
		ref, dir, _ := parseRemoteBase(entry)
		if got := strings.TrimSpace(ref.URL + " " + dir + " " + ref.Revision); got != want {
			t.Errorf("%s: got %q, want %q", entry, got, want)
		}
	}
}
