package access

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/plumbcd/plumb/internal/glob"
)

// A pattern is one field of a rule. Whatever it matches has its prefix and its suffix.
type pattern struct {
	prefix, suffix string
	match          func(string) (bool, error)
}

func compilePattern(text string, regex bool) (pattern, error) {
	if regex {
		return regexPattern(text)
	}
	_, err := glob.Check(text, "")
	return globPattern(text), err
}

func globPattern(text string) pattern {
	const special = `*?[]{}\`
	p := pattern{prefix: text, suffix: text[strings.LastIndexAny(text, special)+1:]}
	if i := strings.IndexAny(text, special); i >= 0 {
		p.prefix = text[:i]
	}
	switch text {
	case p.prefix:
		p.match = func(s string) (bool, error) { return s == text, nil }
	case p.prefix + "*":
		p.match = func(s string) (bool, error) { return strings.HasPrefix(s, p.prefix), nil }
	case "*/*":
		p.match = func(s string) (bool, error) { return strings.Contains(s, "/"), nil }
	default:
		p.match = func(s string) (bool, error) { return glob.Check(text, s) }
	}
	return p
}

// regexPattern is not anchored, as in Argo CD.
func regexPattern(text string) (pattern, error) {
	expression, err := regexp.Compile(text)
	if err != nil {
		return pattern{}, fmt.Errorf("%q is not a regular expression", text)
	}
	p := pattern{match: func(s string) (bool, error) { return expression.MatchString(s), nil }}
	if tree, _ := syntax.Parse(text, syntax.Perl); tree.Op == syntax.OpConcat && tree.Sub[0].Op == syntax.OpBeginText {
		if first := tree.Sub[1]; first.Op == syntax.OpLiteral && first.Flags&syntax.FoldCase == 0 {
			p.prefix = string(first.Rune)
		}
	}
	return p, nil
}

// matches reports whether one of the rule's patterns matches. Some globs prove malformed only when they are used.
func (r *rule) matches(p *pattern, text string) bool {
	matched, err := p.match(text)
	return matched || err != nil && r.deny
}
