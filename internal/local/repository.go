package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/plumbcd/plumb/internal/source"
)

// A repository is a git working tree, or else the root of the disk.
type repository struct {
	root  string
	isGit bool
	tree  func() source.Tree
	facts func() (gitFacts, error)
}

// gitFacts are what is needed to tell which sources the working tree stands for.
type gitFacts struct {
	addresses []string // see addressOf
	head      string
	refs      map[string]bool
}

func findRepository(place string, urls []string) *repository {
	r := &repository{root: place}
	for {
		_, err := os.Stat(filepath.Join(r.root, ".git"))
		if r.isGit = err == nil; r.isGit || r.root == filepath.Dir(r.root) {
			break
		}
		r.root = filepath.Dir(r.root)
	}
	r.tree = sync.OnceValue(func() source.Tree { return source.Folder(r.root) })
	r.facts = sync.OnceValues(func() (gitFacts, error) { return r.readFacts(urls) })
	return r
}

// relative returns a path of the disk as one of the tree, and whether it is inside.
func (r *repository) relative(place string) (string, bool) {
	name, err := filepath.Rel(r.root, place)
	return filepath.ToSlash(name), err == nil && filepath.IsLocal(name)
}

// gitAll runs several commands side by side.
func (r *repository) gitAll(ctx context.Context, commands ...[]string) (outputs []string, faults []error) {
	outputs, faults = make([]string, len(commands)), make([]error, len(commands))
	each(len(commands), func(i int) { outputs[i], faults[i] = source.UserGit(ctx, r.root, commands[i]...) })
	return outputs, faults
}

func (r *repository) readFacts(urls []string) (gitFacts, error) {
	facts := gitFacts{refs: map[string]bool{}}
	if !r.isGit {
		return facts, nil
	}
	// The remotes are read both as they are written and as insteadOf rewrites them.
	out, faults := r.gitAll(context.Background(), []string{"remote", "-v"},
		[]string{"config", "--get-regexp", `^remote\..*\.(push)?url$`},
		[]string{"rev-parse", "--verify", "HEAD"}, []string{"for-each-ref", "--format=%(refname)"})
	if faults[0] != nil { // the others fail where there is no remote or no commit
		return facts, fmt.Errorf("reading the remotes of %s: %w", r.root, faults[0])
	}
	urls = append(slices.Clone(urls), r.root)
	for line := range strings.Lines(out[0] + out[1]) {
		if fields := strings.Fields(line); len(fields) > 1 {
			urls = append(urls, fields[1])
		}
	}
	for _, url := range urls {
		if address := addressOf(url); address != "" {
			facts.addresses = append(facts.addresses, address)
		}
	}
	slices.Sort(facts.addresses)
	facts.addresses, facts.head = slices.Compact(facts.addresses), strings.TrimSpace(out[2])
	for ref := range strings.FieldsSeq(out[3]) {
		if rest, isRemote := strings.CutPrefix(ref, "refs/remotes/"); isRemote {
			_, branch, _ := strings.Cut(rest, "/")
			ref = "refs/heads/" + branch
		}
		facts.refs[ref] = true
	}
	return facts, nil
}

// addressOf returns what the URLs of one repository have in common, whether they use HTTPS or SSH.
func addressOf(url string) string {
	parsed, err := source.ParseURL(url)
	if err != nil {
		return ""
	}
	host, name := strings.TrimPrefix(parsed.Hostname(), "ssh."), parsed.Path
	if parsed.Scheme == "file" {
		name = filepath.ToSlash(realPath(name))
	} else if host == "localhost" || strings.HasPrefix(host, "127.") { // each port is another server
		host = parsed.Host
	}
	name = strings.Trim(strings.TrimSuffix(strings.TrimRight(name, "/"), ".git"), "/")
	if host == "dev.azure.com" {
		name = strings.Replace(strings.TrimPrefix(name, "v3/"), "/_git/", "/", 1)
	}
	return strings.ToLower(host + "/" + name)
}

// fixed matches a commit, a version and a range of versions.
var fixed = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[0-9a-f]{7,64}$|^v?\d+\.(\d+|x)|[*^~<>=]`)
})

// isOwn reports whether a source is in this repository, and if so whether it follows a branch. Only then will the
// working tree's changes reach it.
func (r *repository) isOwn(ref source.Ref) (own, moving bool, err error) {
	if ref.Chart != "" || strings.HasPrefix(ref.URL, "oci://") {
		return false, false, nil
	}
	facts, err := r.facts()
	if err != nil || !slices.Contains(facts.addresses, addressOf(ref.URL)) {
		return false, false, err
	}
	name := strings.TrimSpace(ref.Revision)
	isTag := strings.HasPrefix(name, "refs/tags/") || facts.refs["refs/tags/"+name]
	return true, facts.refs["refs/heads/"+name] || !isTag && !fixed().MatchString(name), nil
}
