package tool

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/plumbcd/plumb/internal/source"
)

func isHTTP(entry string) bool {
	return strings.HasPrefix(entry, "http://") || strings.HasPrefix(entry, "https://")
}

// remoteBase mounts the repository that an entry names, if it names one, and returns the path of the base.
func (o *overlay) remoteBase(entry string) (dir string, isGit bool, err error) {
	ref, dir, certain := parseRemoteBase(entry)
	if ref.URL == "" {
		return "", false, nil
	}
	if !certain {
		if _, err := o.call(Call{Op: Probe, Remote: Remote{URL: entry}}); err == nil {
			return "", false, nil
		}
	}
	reply, err := o.obtain(Remote{Ref: ref})
	if err != nil {
		return "", true, err
	}
	root := fmt.Sprintf("/remote-%d-base", reply.Tree)
	o.roots[root] = mount{tree: reply.Tree, url: source.RedactURL(ref.URL)}
	if dir = path.Join(root, dir); dir != root && !strings.HasPrefix(dir, root+"/") {
		return "", true, source.ErrOutside
	}
	return dir, true, nil
}

var gitHost = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^(?:(?:ssh|https?)://[^/]+/|file://|[a-z][a-z0-9-]*@[^/:]+[/:]|github\.com[/:])`)
})

// parseRemoteBase reads the forms of URL that Kustomize clones. It returns no URL for a path or a plain download.
// An HTTP URL may be either a repository or a file, and then it is not certain.
func parseRemoteBase(entry string) (ref source.Ref, dir string, certain bool) {
	if !strings.ContainsAny(entry, ":@") && !strings.HasPrefix(strings.ToLower(entry), "github.com/") {
		return ref, "", false
	}
	location, rawQuery, _ := strings.Cut(strings.TrimPrefix(entry, "git::"), "?")
	host := gitHost().FindString(location)
	rest, extension := location[len(host):], path.Ext(location)
	if host == "" || isHTTP(entry) && (extension == ".yaml" || extension == ".yml" || extension == ".json") {
		return ref, "", false
	}
	query, _ := url.ParseQuery(rawQuery)
	ref.Revision = cmp.Or(query.Get("ref"), query.Get("version"))

	end, marked := len(rest), true
	if i := strings.Index(rest, "_git/"); i >= 0 {
		name, _, _ := strings.Cut(rest[i+len("_git/"):], "/")
		end = i + len("_git/") + len(name)
	} else if i := strings.Index(rest, "//"); i >= 0 {
		end = i
	} else if i := strings.Index(rest+"/", ".git/"); i >= 0 {
		end = i + len(".git")
	} else if steps := strings.SplitN(rest, "/", 3); host != "file://" {
		if len(steps) < 2 {
			return source.Ref{}, "", false
		}
		end, marked = len(steps[0])+1+len(steps[1]), false
	}
	switch lower := strings.ToLower(host); {
	case strings.HasPrefix(lower, "github.com"):
		host = "https://github.com/"
	case !strings.Contains(host, "://"):
		host = host[:len(host)-1] + ":"
	}
	ref.URL = host + rest[:end]
	return ref, strings.TrimLeft(rest[end:], "/"), marked || ref.Revision != "" || !isHTTP(entry)
}
