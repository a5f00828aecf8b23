package project

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/glob"
	"github.com/plumbcd/plumb/internal/source"
)

// PermitsSource checks the URL of a repository against sourceRepos.
func (r *Rules) PermitsSource(address string) error {
	normal := normalize(address)
	permitted := false
	for _, pattern := range r.Spec.SourceRepos {
		bare, negated := strings.CutPrefix(pattern, "!")
		bare = normalize(bare)
		if !negated {
			permitted = permitted || bare == "*" || admits(bare, normal)
			continue
		}
		// Another spelling of a denied repository is denied too.
		_, denies := match("!"+bare, normal, '/')
		denies = denies || bare == "*" || climbs(normal) || hitsPlace(bare, normal, '/')
		if permitted = !denies; denies {
			break
		}
	}
	if !permitted {
		return r.refuse("the repository %s", source.RedactURL(address))
	}
	return nil
}

// admits reports whether a pattern covers a normalised URL. A query says nothing of which repository that is, so it
// must not be what meets the pattern, as it would in https://host/secret?-config for https://host/*-config.
func admits(pattern, normal string) bool {
	bare := withoutQuery(normal)
	return glob.Match(pattern, normal, '/') && !climbs(normal) &&
		(glob.Match(pattern, bare, '/') || glob.Match(withoutQuery(pattern), bare, '/'))
}

func withoutQuery(address string) string { return address[:strings.IndexAny(address+"?", "?#")] }

// keptEscapes are those that would move the end of a URL's host or path if they were undone. NormalizeURL writes a
// slash as %2F only in a login.
var keptEscapes = strings.NewReplacer("%23", "%2523", "%3f", "%253f", "%3F", "%253f", "%2F", "%252f")

// normalize is for patterns as well as URLs, so it keeps wildcards unescaped, and keeps what is no valid URL.
func normalize(address string) string {
	normal, _ := url.PathUnescape(keptEscapes.Replace(source.NormalizeURL(address)))
	return cmp.Or(normal, strings.ToLower(address))
}

// climbs reports whether a normalised URL has a dot segment, with which it could leave the folder that a pattern names.
func climbs(normal string) bool {
	return strings.Contains(normal+"/", "/../") || strings.Contains(normal+"/", "/./")
}

// hitsPlace reports whether a pattern covers the repository of a normalised URL, however either is spelt. A pattern
// such as {https://a/x,https://b/y} is no URL, and counts as it stands.
func hitsPlace(pattern, normal string, separators ...rune) bool {
	at := place(withoutQuery(normal))
	return glob.Match(place(pattern), at, separators...) || glob.Match(pattern, at, separators...)
}

// place reduces a normalised URL to what says which repository it is. One of SSH has no scheme by then.
func place(normal string) string {
	scheme := ""
	if name, rest, found := strings.Cut(normal, "://"); found {
		scheme, normal = name+"://", rest
	}
	host, folder, _ := strings.Cut(normal, "/")
	if scheme == "http://" || scheme == "https://" {
		scheme, host = "https://", host[strings.LastIndex(host, "@")+1:]
	}
	usualPorts := []string{"", "443", "80", "22"}
	if at := strings.LastIndex(host, ":"); at >= 0 && slices.Contains(usualPorts, strings.TrimLeft(host[at+1:], "0")) {
		host = host[:at]
	}
	return scheme + strings.TrimSuffix(path.Join(strings.TrimSuffix(host, "."), folder), ".git")
}

// Verifiable returns an error if the project demands signatures of a source, since Plumb does not check them.
func (r *Rules) Verifiable(s argo.Source) error {
	integrity := r.Spec.SourceIntegrity
	var demanded bool
	switch {
	case integrity != nil && len(integrity.Rest) > 0:
		return fmt.Errorf("project %s has a kind of sourceIntegrity that Plumb cannot check", r.Name)
	case s.Chart != "" || strings.HasPrefix(s.RepoURL, "oci://"):
		// The policies are for git alone.
	case integrity != nil && integrity.Git != nil:
		demanded = slices.ContainsFunc(integrity.Git.Policies, func(p argo.GitPolicy) bool {
			return demands(p, s.RepoURL)
		})
	default:
		demanded = len(r.Spec.SignatureKeys) > 0
	}
	if demanded {
		return fmt.Errorf("project %s demands signed commits in %s, and Plumb cannot verify signatures",
			r.Name, source.RedactURL(s.RepoURL))
	}
	return nil
}

func demands(policy argo.GitPolicy, address string) bool {
	if len(policy.Rest) == 0 && (policy.GPG == nil || policy.GPG.Mode == "none") {
		return false
	}
	covered := false
	for _, repo := range policy.Repos {
		if exempt, negated := strings.CutPrefix(repo.URL, "!"); negated {
			if glob.Match(exempt, address) && !climbs(normalize(address)) {
				return false
			}
			continue
		}
		hit, err := glob.Check(repo.URL, address)
		covered = covered || hit || err != nil || hitsPlace(normalize(repo.URL), normalize(address))
	}
	return covered
}
