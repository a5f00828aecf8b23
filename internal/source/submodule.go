package source

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"strings"

	"github.com/plumbcd/plumb/internal/source/gitwire"
)

type submodule struct{ url, update string }

func (g *gitRepository) skipsSubmodules() bool { return g.store.settings.Load().noSubmodules }

// submodule fetches a submodule when it is first read, so one that no application uses costs nothing.
func (g *gitRepository) submodule(c *commit, at, id string) (node, error) {
	file, err := c.root.child(".gitmodules")
	if errors.Is(err, fs.ErrNotExist) || g.skipsSubmodules() {
		return newFolder(""), nil
	} else if err != nil {
		return nil, err
	}
	modules, err := g.modules.once(g.ctx, file.(*gitNode).id, g.lastAsked(), func() (map[string]submodule, error) {
		return g.readModules(file)
	})
	if err != nil {
		return nil, fmt.Errorf(".gitmodules: %w", err)
	}
	module := modules[at]
	if module.update == "none" {
		return newFolder(""), nil
	} else if module.url == "" {
		return nil, fmt.Errorf(".gitmodules gives no url for the submodule %s", at)
	}
	inner, err := g.submoduleRepository(module.url)
	if err != nil {
		return nil, fmt.Errorf("submodule %s: %w", at, err)
	}
	notBefore := inner.fresh(g.lastAsked())
	found, err := inner.content.(*gitRepository).commit(inner.ctx, gitwire.Ref{ID: id, Commit: id}, notBefore)
	if errors.Is(err, ErrDenied) && inner.key.foreign && !g.key.foreign {
		err = fail(ErrDenied, "authentication failed: a submodule can use only its parent's login, "+
			"which is not meant for this URL; give both one repo-creds Secret")
	}
	if err != nil {
		return nil, fmt.Errorf("submodule %s: %w", at, inner.named(err))
	}
	return found.root, nil
}

// readModules returns the entries of .gitmodules by path.
func (g *gitRepository) readModules(file node) (map[string]submodule, error) {
	text, err := file.content()
	if err != nil {
		return nil, err
	}
	list := gitCommand(g.ctx, g.packs.dir, "config", "--file=-", "--no-includes", "--null", "--list")
	out, err := runGit(list, string(text))
	byName := map[string]map[string]string{}
	for setting := range strings.SplitSeq(out, "\x00") {
		key, value, _ := strings.Cut(setting, "\n")
		if field := path.Ext(key); strings.HasPrefix(key, "submodule.") {
			name := strings.TrimSuffix(key, field)
			if byName[name] == nil {
				byName[name] = map[string]string{}
			}
			byName[name][field] = value
		}
	}
	byPath := map[string]submodule{}
	for _, fields := range byName {
		byPath[path.Clean(fields[".path"])] = submodule{fields[".url"], fields[".update"]}
	}
	return byPath, err
}

// submoduleRepository gives a submodule the credentials of its parent, or none. Those of other Secrets would let a
// commit read repositories that its project is not allowed.
func (g *gitRepository) submoduleRepository(address string) (*repository, error) {
	if strings.HasPrefix(address, "./") || strings.HasPrefix(address, "../") {
		address = relativeURL(g.url, address)
	}
	parsed, err := parseAddress(kindGit, address, g.url.Scheme == "file")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", RedactURL(address), err)
	}
	key := g.key
	key.url, key.foreign = address, key.foreign || !g.lendsLogin(address, parsed)
	g.store.mu.Lock()
	defer g.store.mu.Unlock()
	return g.store.open(key)
}

// lendsLogin reports whether a repository's login may serve a submodule, whose URL anyone who can commit may choose.
func (g *gitRepository) lendsLogin(address string, to *url.URL) bool {
	if !sameServer(g.url, to) || to.Scheme == "ssh" && sshUser(to) != sshUser(g.url) {
		return false
	}
	if template, _ := g.store.settings.Load().find(g.key.template); template.login != (login{}) {
		return template.isAbove(comparableURL(address)) || isBelow(to, template.url)
	}
	// A GitHub App without an installation id would get the token of the other owner's installation.
	r := g.remote.Load()
	return r.appKey == "" || r.installationID != "" || strings.EqualFold(owner(g.url), owner(to))
}

// isBelow compares only the paths of a URL and of a prefix on the same server. .gitmodules often spells the rest another
// way, as with the user name that Azure DevOps puts into its URLs.
func isBelow(address *url.URL, prefix string) bool {
	plain := func(u *url.URL) string { return strings.ToLower(strings.TrimLeft(u.Path, "/")) }
	above, err := ParseURL(prefix)
	return err == nil && strings.HasPrefix(plain(address), strings.TrimSuffix(plain(above), ".git"))
}

func relativeURL(base *url.URL, relative string) string {
	joined := *base
	joined.Path, joined.RawPath = path.Join(base.Path, relative), ""
	if base.Scheme != "ssh" || path.IsAbs(base.Path) {
		return joined.String()
	}
	if base.User == nil {
		return base.Host + ":" + joined.Path
	}
	return base.User.Username() + "@" + base.Host + ":" + joined.Path
}
