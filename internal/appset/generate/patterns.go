package generate

import (
	"math"
	"path"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A pattern selects paths of a repository.
type pattern struct {
	matches func(name string) bool
	// fixed is the start of every match, and depth how many segments a match has at most.
	fixed string
	depth int
}

func newPattern(text string, depth int, matches func(string) bool) pattern {
	if i := strings.IndexAny(text, `*?[{\`); i >= 0 {
		text = text[:i]
	}
	return pattern{matches, text, depth}
}

// reaches reports whether something below a folder can match, so that the rest of a large repository is not read.
func (p pattern) reaches(dir string) bool {
	dir += "/"
	return strings.Count(dir, "/") < p.depth && (strings.HasPrefix(dir, p.fixed) || strings.HasPrefix(p.fixed, dir))
}

// directoryPattern is for folders: each wildcard stays within one segment.
func directoryPattern(text string) (pattern, error) {
	_, err := path.Match(text, "")
	return newPattern(text, strings.Count(text, "/")+1, func(name string) bool {
		matched, _ := path.Match(text, name)
		return matched
	}), err
}

// doubleStarPattern is for files under the new globbing: * stays within a segment, and ** stands for any number.
func doubleStarPattern(text string) (pattern, error) {
	if text = strings.TrimPrefix(path.Clean(text), "/"); !doublestar.ValidatePattern(text) {
		return pattern{}, path.ErrBadPattern
	}
	return newPattern(text, math.MaxInt, func(name string) bool { return doublestar.MatchUnvalidated(text, name) }), nil
}

// pathspecToken is a character class, an escaped character, or any other character.
var pathspecToken = regexp.MustCompile(`(?s)\[[!^]?\]?(?:\[:\w+:\]|[^\]])*\]|\\?.`)

// pathspec is for files, and matches as git ls-files does: wildcards cross slashes, and a folder stands for all in it.
func pathspec(text string) (pattern, error) {
	if text = path.Clean(text); text == "." {
		text = "*"
	}
	expression, err := regexp.Compile("(?s)^" + pathspecToken.ReplaceAllStringFunc(text, func(token string) string {
		switch {
		case token == "*":
			return ".*"
		case token == "?":
			return "."
		case strings.HasPrefix(token, "[!"):
			return "[^" + token[2:]
		case token[0] == '[' && len(token) > 1:
			return token
		}
		return regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
	}) + "$")
	return newPattern(text, math.MaxInt, func(name string) bool {
		return strings.HasPrefix(name+"/", text+"/") || expression.MatchString(name)
	}), err
}
