package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"sort"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// A SyntaxError says that a document is not well-formed. It holds none of the document's values.
type SyntaxError struct {
	Format  string // YAML or JSON
	Problem string
	// Place is set for a template's output, whose lines are not the file's.
	Place string
}

func (e *SyntaxError) Error() string {
	return strings.TrimSpace("invalid "+e.Format+" "+e.Place) + ": " + e.Problem
}

// advice rewords the parser's commonest problems. Of all its problems only that of an unknown anchor quotes the text.
var advice = [][2]string{
	{"unknown anchor", "a value starts with *, but names no anchor of this document; quote it"},
	{"did not find expected key", "the line does not fit the map above it; check its indentation and quotes"},
	{"did not find expected '-' indicator", "the line does not fit the list above it; check its indentation"},
	{"did not find expected <document start>", "text follows the document's end; check its indentation, or add ---"},
	{"mapping values are not allowed", `a key cannot start here; check the indentation, or quote a value with ": "`},
	{"could not find expected ':'", `the line has no "key: "; check its indentation and the space after the colon`},
	{"found character that cannot start any token", "a tab indents the line, or a value starts with @, % or `; " +
		"indent with spaces, or quote the value"},
	{"found a tab character", "a tab indents the line; use spaces"},
	{"found unexpected end of stream", "a quote is never closed"},
	{"found unknown escape character", `a backslash in double quotes starts no known escape; use single quotes`},
	{"exceeded max depth", errTooDeep.Error()},
	{"UTF-8", "the text is not UTF-8; save the file as UTF-8"},
}

var parserPrefix = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(yaml: )?(line \d+: )?`) })

// syntaxFault describes a document that is neither YAML nor JSON. notJSON is nil if JSON was not tried.
func (r *reader) syntaxFault(doc document, notJSON error) *Error {
	fault, cause := &Error{File: r.file}, &SyntaxError{Format: "YAML"}
	var before string // the lines above the fault
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](notJSON); ok && r.isJSON() {
		cause.Format, cause.Problem = "JSON", "check this line and the one above for commas, quotes and comments"
		before = doc.text[:min(int(syntax.ByteOffset), len(doc.text)-1)]
	} else {
		before, cause.Problem = findProblem(doc.text)
	}
	line := doc.line + strings.Count(before, "\n")
	root, err := parseYAML(before)
	if err == nil {
		fault.Object = title(scalarAt(root, "kind"), scalarAt(root, "metadata", "name"))
	}
	if !r.rendered {
		fault.Line = line
	} else if cause.Place = fmt.Sprintf("at line %d of the output", line); err == nil && len(lastPath(root)) > 0 {
		cause.Place += ", after " + lastPath(root).String()
	}
	fault.Err = cause
	return fault
}

// findProblem returns what is wrong with text, and the lines above the fault. The parser names the start of the
// enclosing block or no line at all, so the fault is the first line up to which the text fails in the same way.
func findProblem(text string) (before, problem string) {
	failure := func(text string) string { _, err := parseYAML(text); return fmt.Sprint(err) }
	starts := []int{0}
	for line := range strings.Lines(text) {
		starts = append(starts, starts[len(starts)-1]+len(line))
	}
	whole := failure(text)
	at := sort.Search(len(starts)-2, func(i int) bool { return failure(text[:starts[i+1]]) == whole })
	problem = parserPrefix().ReplaceAllString(whole, "")
	for _, pair := range advice {
		if strings.Contains(problem, pair[0]) {
			return text[:starts[at]], pair[1]
		}
	}
	return text[:starts[at]], problem
}

// lastPath returns the path of a document's last field. It stops short of data, where a stray line can look like a key.
func lastPath(n *yaml.Node) Path {
	var path Path
	for len(n.Content) > 0 && len(path) < 16 {
		last := len(n.Content) - 1
		if n.Kind == yaml.SequenceNode {
			path = path.Item(last, scalarAt(n.Content[last], "name"))
		} else if path = path.Field(n.Content[last-1].Value); holdsSecrets(n.Content[last-1].Value) {
			break
		}
		n = n.Content[last]
	}
	return path
}

func holdsSecrets(field string) bool { return field == "data" || field == "stringData" }
