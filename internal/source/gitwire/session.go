package gitwire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	// Agent is how the client names itself. Some servers speak the protocol only to a name that starts with "git/".
	Agent = "git/2.0-plumb"
	// Version is what a transport passes to the server, in Git-Protocol or GIT_PROTOCOL.
	Version = "version=2"

	maxRefs     = 1_000_000
	maxRefBytes = 128 << 20
	maxFeatures = 1000
)

// A Ref is the value of a branch, tag or other name.
type Ref struct {
	ID     string
	Commit string // ID, or what an annotated tag points to
}

// A Server is what a server said about itself when it was greeted.
type Server struct {
	Stateless bool // version 2: refs are sent on request, and not with the greeting
	features  []string
}

// Send passes one request to the server, and returns its answer.
type Send func(request []byte) (io.Reader, error)

// Greet reads a server's first words. Unless the server is Stateless, they include its refs, of which those with one
// of the prefixes are returned.
func Greet(in io.Reader, prefixes []string) (Server, map[string]Ref, error) {
	var server Server
	list, r := newListing(prefixes), newReader(in)
	overHTTP := false
	each := func(line string) error {
		switch {
		case strings.HasPrefix(line, "# service="):
			overHTTP = true
		case line == "version 2":
			server.Stateless = true
		case line == "version 1" || strings.HasPrefix(line, "shallow "):
		case len(server.features) > maxFeatures:
			return ErrProtocol
		case server.Stateless:
			server.features = append(server.features, strings.Fields(strings.TrimPrefix(line, "fetch="))...)
		default:
			line, features, _ := strings.Cut(line, "\x00")
			server.features = append(server.features, strings.Fields(features)...)
			return list.add(line)
		}
		return nil
	}
	err := r.lines(each)
	if err == nil && overHTTP && server.features == nil {
		err = r.lines(each)
	}
	if server.has("object-format=sha256") {
		err = errors.New("repositories with SHA-256 object ids are not supported")
	}
	return server, list.refs, err
}

func (s Server) has(feature string) bool { return slices.Contains(s.features, feature) }

func (s Server) command(name string) *request {
	var req request
	req.line("command=" + name)
	if s.namesItself() {
		req.line("agent=" + Agent)
	}
	req.WriteString(delimiter)
	return &req
}

func (s Server) namesItself() bool {
	return slices.ContainsFunc(s.features, func(f string) bool { return strings.HasPrefix(f, "agent=") })
}

// ListRefs asks a Stateless server for the refs that have one of the prefixes.
func (s Server) ListRefs(send Send, prefixes []string) (map[string]Ref, error) {
	req := s.command("ls-refs")
	req.line("peel")
	for _, prefix := range prefixes {
		req.line("ref-prefix " + prefix)
	}
	req.WriteString(flush)
	answer, err := send(req.Bytes())
	if err != nil {
		return nil, err
	}
	list := newListing(prefixes)
	return list.refs, newReader(answer).lines(list.add)
}

type listing struct {
	prefixes []string
	refs     map[string]Ref
	size     int
}

func newListing(prefixes []string) *listing {
	return &listing{prefixes: prefixes, refs: map[string]Ref{}}
}

func (l *listing) add(line string) error {
	id, rest, _ := strings.Cut(line, " ")
	name, attributes, _ := strings.Cut(rest, " ")
	name, peeled := strings.CutSuffix(name, "^{}")
	ref := Ref{ID: id, Commit: id}
	if _, commit, found := strings.Cut(attributes, "peeled:"); found {
		ref.Commit, _, _ = strings.Cut(commit, " ")
	} else if tag, found := l.refs[name]; found && peeled {
		ref.ID = tag.ID
	}
	if !IsID(ref.ID) || !IsID(ref.Commit) {
		return ErrProtocol
	}
	if slices.ContainsFunc(l.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
		l.refs[name] = ref
		if l.size += len(line); len(l.refs) > maxRefs || l.size > maxRefBytes {
			return fmt.Errorf("the list of refs exceeds the limit of %d names or %d MiB", maxRefs, maxRefBytes>>20)
		}
	}
	return nil
}

// IsID reports whether text is a whole object id, in lower case.
func IsID(text string) bool { return len(text) == 40 && IsHex(text) }

// IsHex reports whether text holds only hexadecimal digits in lower case.
func IsHex(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return (c < '0' || c > '9') && (c < 'a' || c > 'f') })
}

// A Fetch says what a pack must hold. The pack may be thin.
type Fetch struct {
	Wants []string
	Haves []string // commits whose files the client holds; with History, their ancestors too
	// History asks for the ancestors of Wants too; with CommitsOnly, the server may leave out all files.
	History, CommitsOnly bool
}

// The refusals of one of a Fetch's Wants.
var (
	// ErrNoObject means that no ref leads to it.
	ErrNoObject = errors.New("the server does not have it")
	// ErrNoTip means that no ref points to it, and that the server has not looked further.
	ErrNoTip = errors.New("the server hands out only what its refs point to")
)

// Fetch asks for a pack in one round trip, and copies it to pack.
func (s Server) Fetch(send Send, f Fetch, pack io.Writer) error {
	answer, err := send(s.fetchRequest(f))
	if err == nil {
		err = copyPack(answer, pack)
	}
	// Servers word a refusal in many ways, but they name the id.
	refusal, _ := errors.AsType[Refusal](err)
	says := func(text string) bool { return strings.Contains(string(refusal), text) }
	switch {
	case !slices.ContainsFunc(f.Wants, says):
		return err
	case s.has("allow-reachable-sha1-in-want") || s.Stateless && says("not our ref"): // the words of git itself
		return ErrNoObject
	}
	return ErrNoTip
}

func copyPack(answer io.Reader, pack io.Writer) error {
	r, started := newReader(answer), false
	for {
		// Acknowledgements and section names are text; the pack's packets start with the number of a band.
		payload, err := r.next()
		switch {
		case err != nil || payload == nil && started:
			return err
		case payload == nil:
		case payload[0] == 1 && len(payload) > 1:
			started = true
			if _, err := pack.Write(payload[1:]); err != nil {
				return err
			}
		case payload[0] == 3:
			return Refusal(bytes.TrimSpace(payload[1:]))
		}
	}
}

func (s Server) fetchRequest(f Fetch) []byte {
	shallow, filter := s.has("shallow"), f.CommitsOnly && s.has("filter")
	req, features := &request{}, ""
	if s.Stateless {
		req = s.command("fetch")
		for _, option := range []string{"thin-pack", "ofs-delta", "no-progress"} {
			req.line(option)
		}
	} else {
		features = s.features0(filter)
	}
	for _, id := range f.Wants {
		req.line("want " + id + features)
		features = ""
	}
	if shallow && !f.History {
		for _, id := range f.Haves {
			req.line("shallow " + id)
		}
		req.line("deepen 1")
	}
	if filter {
		req.line("filter tree:0")
	}
	if !s.Stateless {
		req.WriteString(flush)
	}
	for _, id := range f.Haves {
		req.line("have " + id)
	}
	req.line("done")
	if s.Stateless {
		req.WriteString(flush)
	}
	return req.Bytes()
}

// features0 returns what a client of version 0 adds to its first want.
func (s Server) features0(filter bool) string {
	chosen := ""
	for _, choices := range [][]string{
		{"multi_ack_detailed", "multi_ack"}, {"side-band-64k", "side-band"},
		{"thin-pack"}, {"ofs-delta"}, {"no-progress"}, {"shallow"},
	} {
		if i := slices.IndexFunc(choices, s.has); i >= 0 {
			chosen += " " + choices[i]
		}
	}
	if filter {
		chosen += " filter"
	}
	if s.namesItself() {
		chosen += " agent=" + Agent
	}
	return chosen
}
