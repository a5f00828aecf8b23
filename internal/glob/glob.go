// Package glob matches the patterns of Argo CD's settings and resources. A pattern is compiled once.
package glob

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/gobwas/glob"
	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	cachedPatterns = 10_000
	// regexpTimeout ends an expression that backtracks without end.
	regexpTimeout = time.Second
)

type key struct {
	pattern, separators string
	regexp              bool
}

type matcher func(text string) (bool, error)

var cache, _ = lru.New[key, matcher](cachedPatterns) // fails only for a size below 1

// Match reports whether text matches pattern, in which * and ? stop at the separators and ** does not, and which may
// hold [a-z], [!a-z] and {one,two}. A malformed pattern matches nothing, so a rule that denies should use Check.
func Match(pattern, text string, separators ...rune) bool {
	matched, _ := Check(pattern, text, separators...)
	return matched
}

// Check is Match with an error for a malformed pattern.
func Check(pattern, text string, separators ...rune) (bool, error) {
	switch {
	case !strings.ContainsAny(pattern, `*?[]{}\`):
		return pattern == text, nil
	case pattern == "*" && len(separators) == 0:
		return true, nil
	}
	return compiled(key{pattern: pattern, separators: string(separators)})(text)
}

// Any reports whether text matches one of the patterns.
func Any(patterns []string, text string, separators ...rune) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, text, separators...) })
}

// AnyName is Any for lists of namespaces, where a pattern between slashes is a regular expression. Such an expression
// is not anchored, and may look ahead: /^((?!kube-).)*$/.
func AnyName(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if len(pattern) < 2 || pattern[0] != '/' || pattern[len(pattern)-1] != '/' {
			return Match(pattern, name)
		}
		matched, _ := compiled(key{pattern: pattern[1 : len(pattern)-1], regexp: true})(name)
		return matched
	})
}

func compiled(k key) matcher {
	match, ok := cache.Get(k)
	if !ok {
		match = compile(k)
		cache.Add(k, match)
	}
	return match
}

func compile(k key) matcher {
	malformed := func(string) (bool, error) { return false, fmt.Errorf("the pattern %q is malformed", k.pattern) }
	if k.regexp {
		expression, err := regexp2.Compile(k.pattern, regexp2.None)
		if err != nil {
			return malformed
		}
		expression.MatchTimeout = regexpTimeout
		return expression.MatchString
	}
	g, err := glob.Compile(k.pattern, []rune(k.separators)...)
	if err != nil {
		return malformed
	}
	return func(text string) (matched bool, err error) {
		// The library compiles some malformed patterns, such as "a{", and panics when it is given a text.
		defer func() {
			if recover() != nil {
				matched, err = malformed(text)
			}
		}()
		return g.Match(text), nil
	}
}
