package source

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// scpLike matches git's short form of an SSH address, [user@]host:path.
var scpLike = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:([^@/:]+)@)?(\[[0-9a-fA-F:.]+\]|[^@/:]+):([^:].*)$`)
})

// NormalizeURL returns the form in which Argo CD compares repository URLs, or "" if the URL is not valid.
func NormalizeURL(address string) string {
	address = strings.ToLower(strings.TrimSpace(address))
	user, rest, hasUser := strings.Cut(address, "@")
	if hasUser && rest != "" && !strings.ContainsAny(user, "/:") && !strings.Contains(rest, "@") {
		address = "ssh://" + strings.Replace(address, ":", "/", 1)
	}
	parsed, err := url.Parse(strings.TrimSuffix(address, ".git"))
	if err != nil {
		return ""
	}
	return strings.TrimPrefix(parsed.String(), "ssh://")
}

// RedactURL returns a URL without the credentials and the query that may be written into it.
func RedactURL(address string) string {
	address = strings.TrimSpace(address)
	scheme, rest, found := strings.Cut(address, "://")
	if !found {
		scheme, rest = "", address
	}
	// A password may hold a slash or a question mark, which makes the URL invalid but the password no less secret.
	end := len(rest)
	if parsed, err := url.Parse(address); err == nil && parsed.Host != "" {
		end = strings.IndexAny(rest+"/", "/?#")
	}
	if at := strings.LastIndex(rest[:end], "@"); at > 0 {
		if isSSH := !found || scheme == "ssh"; !isSSH || strings.Contains(rest[:at], ":") {
			rest = rest[at+1:]
		}
	}
	rest, _, _ = strings.Cut(rest, "?")
	if found {
		return brief(scheme + "://" + rest)
	}
	return brief(rest)
}

// ParseURL reads the address of a git repository in any of its forms. The short form of SSH keeps its relative path,
// and a local path gets the scheme "file".
func ParseURL(address string) (*url.URL, error) {
	address = strings.TrimSpace(address)
	parsed, err := url.Parse(address)
	if short := scpLike().FindStringSubmatch(address); short != nil && !strings.Contains(address, "://") {
		parsed, err = &url.URL{Scheme: "ssh", Host: short[2], Path: short[3]}, nil
		if short[1] != "" {
			parsed.User = url.User(short[1])
		}
	} else if path.IsAbs(address) {
		parsed, err = &url.URL{Scheme: "file", Path: address}, nil
	}
	switch {
	case err != nil || strings.ContainsFunc(parsed.Path+parsed.Host, unicode.IsControl) ||
		strings.HasPrefix(parsed.Path, "-") || strings.HasPrefix(parsed.Host, "-"):
		return nil, errors.New("the URL is not valid")
	case parsed.Scheme == "" || parsed.Host == "" && parsed.Scheme != "file":
		return nil, errors.New("the URL must have the form https://host/path or user@host:path")
	case slices.Contains(strings.FieldsFunc(parsed.Path, func(c rune) bool { return c == '/' || c == '\\' }), ".."):
		// Projects and credential templates select by prefix, which ".." would escape.
		return nil, errors.New(`the URL must not contain ".."`)
	}
	parsed.Host = strings.ToLower(parsed.Host)
	return parsed, nil
}

// parseAddress is ParseURL for one kind of repository.
func parseAddress(kind kind, address string, allowLocal bool) (*url.URL, error) {
	schemes := []string{"https", "http"}
	switch kind {
	case kindGit:
		if schemes = append(schemes, "ssh", "git"); allowLocal {
			schemes = append(schemes, "file")
		}
	case kindOCI:
		if schemes = append(schemes, "oci"); !strings.Contains(address, "://") {
			address = "oci://" + address
		}
	}
	parsed, err := ParseURL(address)
	if err == nil && !slices.Contains(schemes, parsed.Scheme) {
		return nil, fmt.Errorf("the scheme %q is not allowed; use %s", parsed.Scheme, strings.Join(schemes, " or "))
	}
	return parsed, err
}

// sameServer reports whether credentials that are meant for one URL may go to another.
func sameServer(from, to *url.URL) bool {
	if from.Scheme == "http" && to.Scheme == "https" && from.Port() == "" && to.Port() == "" {
		return strings.EqualFold(from.Host, to.Host)
	}
	return from.Scheme == to.Scheme && strings.EqualFold(from.Hostname(), to.Hostname()) && port(from) == port(to)
}

var defaultPorts = map[string]string{"http": "80", "https": "443", "ssh": "22", "git": "9418"}

func port(u *url.URL) string {
	if explicit := u.Port(); explicit != "" {
		return explicit
	}
	return defaultPorts[u.Scheme]
}
