package source

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/plumbcd/plumb/internal/source/gitwire"
)

var errNoRef = errors.New("no such ref")

// A refListing is what a server's refs were at one moment.
type refListing struct {
	refs  map[string]gitwire.Ref
	names sync.Map // by [2]string{revision, tag prefix}: the ref that it selects, or ""
}

// list returns the refs below a prefix. The empty prefix stands for HEAD, the branches and the tags, which leaves out
// the refs of pull requests: there can be very many.
func (g *gitRepository) list(ctx context.Context, prefix string, notBefore time.Time) (*refListing, error) {
	return g.listings.latest(ctx, prefix, notBefore, func(previous *refListing) (*refListing, error) {
		prefixes := []string{prefix}
		if prefix == "" {
			prefixes = []string{"HEAD", "refs/heads/", "refs/tags/"}
		}
		var refs map[string]gitwire.Ref
		err := g.call(listRequests, lookupTime, func(ctx context.Context, r *remote) (err error) {
			refs, err = r.listRefs(ctx, prefixes)
			return err
		})
		if err != nil {
			return nil, err
		}
		if previous != nil && maps.Equal(previous.refs, refs) {
			return previous, nil
		}
		return &refListing{refs: refs}, nil
	})
}

func (g *gitRepository) findRef(ctx context.Context, ref Ref, notBefore time.Time) (gitwire.Ref, error) {
	if len(ref.Revision) > 1024 || strings.ContainsFunc(ref.Revision, unicode.IsControl) {
		return gitwire.Ref{}, errNoRef
	}
	short := strings.TrimPrefix(ref.Revision, "refs/")
	group, _, nested := strings.Cut(short, "/")
	elsewhere := nested && group != "heads" && group != "tags"
	if !elsewhere || short == ref.Revision {
		listing, err := g.list(ctx, "", notBefore)
		if err != nil {
			return gitwire.Ref{}, err
		}
		if name := listing.choose(cmp.Or(ref.Revision, "HEAD"), ref.TagPrefix); name != "" {
			return listing.refs[name], nil
		}
	}
	if elsewhere {
		listing, err := g.list(ctx, "refs/"+group+"/", notBefore)
		if err != nil {
			return gitwire.Ref{}, err
		}
		if found, ok := listing.refs["refs/"+short]; ok {
			return found, nil
		}
	}
	return gitwire.Ref{}, errNoRef
}

// choose returns the whole name of the ref that a revision selects, or "".
func (l *refListing) choose(revision, tagPrefix string) string {
	key := [2]string{revision, tagPrefix}
	if name, ok := l.names.Load(key); ok {
		return name.(string)
	}
	candidates := []string{revision, "refs/heads/" + revision, "refs/tags/" + revision, "refs/" + revision}
	if isVersion(revision) && tagPrefix != "" {
		candidates = []string{"refs/tags/" + tagPrefix + revision, "refs/heads/" + tagPrefix + revision}
	} else if wanted := parseRange(revision); wanted != nil {
		var versions []string
		for name := range l.refs {
			if version, ok := strings.CutPrefix(name, "refs/tags/"+tagPrefix); ok {
				versions = append(versions, version)
			}
		}
		if best := highest(wanted, versions); best != "" {
			candidates = []string{"refs/tags/" + tagPrefix + best}
		}
	}
	name := ""
	if i := slices.IndexFunc(candidates, func(name string) bool { return l.refs[name].ID != "" }); i >= 0 {
		name = candidates[i]
	}
	l.names.Store(key, name)
	return name
}

// tags returns the names of the tags that point to a commit.
func (l *refListing) tags(commit string) (tags []string) {
	for name, ref := range l.refs {
		if tag, isTag := strings.CutPrefix(name, "refs/tags/"); isTag && ref.Commit == commit {
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	return tags
}
