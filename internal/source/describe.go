package source

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Metadata describes a commit.
type Metadata struct {
	Revision string
	Author   string // "Name <address>"
	Date     time.Time
	Message  string
	Tags     []string
}

// Metadata describes the commit that a git Ref stands for. It uses the refs that are known, if there are any.
func (s *Store) Metadata(ctx context.Context, ref Ref) (Metadata, error) {
	r, err := s.repository(ref)
	if err != nil {
		return Metadata{}, err
	}
	g, isGit := r.content.(*gitRepository)
	if !isGit {
		return Metadata{}, fmt.Errorf("%s is not a git repository", r.name)
	}
	notBefore := r.fresh(time.Time{})
	c, err := g.commitOf(ctx, ref, notBefore)
	if err != nil {
		return Metadata{}, r.named(err)
	}
	o, err := g.object(c, c.id)
	if err != nil {
		return Metadata{}, err
	}
	headers, message, _ := strings.Cut(strings.ToValidUTF8(string(o.data), "\ufffd"), "\n\n")
	m := Metadata{Revision: c.id, Message: strings.TrimSpace(message)}
	_, author, _ := strings.Cut(headers, "\nauthor ")
	if name, rest, found := strings.Cut(author, "> "); found {
		seconds, _, _ := strings.Cut(rest, " ")
		unix, _ := strconv.ParseInt(seconds, 10, 64)
		m.Author, m.Date = name+">", time.Unix(unix, 0).UTC()
	}
	// The commit is worth showing without its tags while the server is away.
	if listing, err := g.list(ctx, "", notBefore); err == nil {
		m.Tags = listing.tags(c.id)
	}
	return m, nil
}

// A Connection is a repository that is in use or has a Secret, and how the last exchange with it went.
type Connection struct {
	URL     string    // without credentials
	Type    string    // git, helm or oci
	Name    string    // as its Secret gives it
	Project string    // the only one that may use its Secret; empty if all may
	Checked time.Time // zero if the server has not been asked
	Err     error
}

// Connections lists the repositories by URL. It uses no network.
func (s *Store) Connections() []Connection {
	s.mu.RLock()
	defer s.mu.RUnlock()
	settings := s.settings.Load()
	type identity struct {
		secret secretID
		url    string
	}
	all := map[identity]Connection{}
	for _, c := range settings.secrets {
		if !c.template {
			all[identity{secret: c.secretID}] = Connection{
				URL: RedactURL(c.url), Type: cmp.Or(c.kind, string(kindGit)), Name: c.alias, Project: c.project,
			}
		}
	}
	for key, r := range s.repositories {
		id := identity{secret: key.own}
		if key.own.name == "" || withoutEnding(comparableURL(key.own.url)) != withoutEnding(comparableURL(key.url)) {
			id = identity{cmp.Or(key.own, key.template), r.name}
		}
		c, known := all[id]
		if !known {
			c = Connection{URL: r.name, Type: string(key.kind), Project: id.secret.project}
		}
		if state := r.state.Load(); state != nil && state.at.After(c.Checked) {
			c.Checked, c.Err = state.at, state.err
		}
		if key.kind != kindFile {
			all[id] = c
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b Connection) int {
		return cmp.Or(cmp.Compare(a.URL, b.URL), cmp.Compare(a.Project, b.Project), cmp.Compare(a.Name, b.Name))
	})
}
