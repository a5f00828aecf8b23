package show

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/manifest"
)

// A Severity says whether a finding fails a check.
type Severity string

// The severities, as SARIF and GitHub spell them.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// A Finding is one fault in a user's files.
type Finding struct {
	Severity Severity `json:"severity"`
	Rule     string   `json:"rule"`
	// File is as the user would type it, and RepoFile from the root of the repository. The latter is empty for a file
	// that is not in it.
	File     string `json:"file,omitempty"`
	RepoFile string `json:"-"`
	Line     int    `json:"line,omitzero"`
	App      string `json:"application,omitempty"`
	Object   string `json:"object,omitempty"`
	Field    string `json:"field,omitempty"`
	// Problem continues the sentence after Field.
	Problem    string `json:"problem"`
	Suggestion string `json:"suggestion,omitempty"`
	// Note says how a value came to the field.
	Note    string                `json:"note,omitempty"`
	Excerpt []manifest.SourceLine `json:"-"`
}

// Findings are the result of a check.
type Findings struct {
	Objects  int       `json:"objects"`
	Findings []Finding `json:"findings"`
	// Unchecked says what could not be checked, and why.
	Unchecked []string `json:"unchecked"`
	// Errors are what kept the check from its end.
	Errors []string `json:"errors"`
}

// Count returns the number of findings of one severity.
func (f *Findings) Count(severity Severity) (n int) {
	for _, finding := range f.Findings {
		if finding.Severity == severity {
			n++
		}
	}
	return n
}

// Summary says in one line what was found.
func (f *Findings) Summary() string {
	return fmt.Sprintf("%s: %s, %s", phrase.Count(f.Objects, "object"), phrase.Count(f.Count(Error)+len(f.Errors), "error"),
		phrase.Count(f.Count(Warning), "warning"))
}

func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func (f Finding) message() string {
	return join(": ", f.Object, join("; ", join(" ", f.Field, f.Problem), f.Suggestion))
}

func (f Finding) context() string {
	if f.App == "" {
		return f.Note
	}
	return join("; ", f.Note, "in "+f.App)
}

// Findings writes each finding as a compiler would, with its excerpt.
func (p *Printer) Findings(findings []Finding) {
	for _, f := range findings {
		if place := f.File; f.Line > 0 {
			p.Printf(Bold, "%s:%d: ", Line(place), f.Line)
		} else if place != "" {
			p.Printf(Bold, "%s: ", Line(place))
		}
		p.Printf(map[Severity]Style{Error: Red, Warning: Yellow}[f.Severity], "%s: ", f.Severity)
		p.Printf(Plain, "%s\n", Line(f.message()))
		for _, line := range f.Excerpt {
			style, mark := Faint, " "
			if line.Number == f.Line {
				style, mark = Plain, ">"
			}
			p.Printf(style, "%s %*d | %s\n", mark, len(strconv.Itoa(f.Line+1))+2, line.Number, line.Text)
		}
		if context := f.context(); context != "" {
			p.Printf(Faint, "  %s\n", Line(context))
		}
	}
}

// Annotations returns the findings as workflow commands of GitHub Actions.
func (f *Findings) Annotations() string {
	data := strings.NewReplacer("%", "%25")
	property := strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
	var b strings.Builder
	for _, finding := range f.Findings {
		properties := "title=plumb " + finding.Rule
		if file := cmp.Or(finding.RepoFile, finding.File); file != "" {
			properties = fmt.Sprintf("file=%s,line=%d,%s", property.Replace(Line(file)), max(finding.Line, 1), properties)
		}
		fmt.Fprintf(&b, "::%s %s::%s\n", finding.Severity, properties,
			data.Replace(Line(finding.message()+parenthesis(finding.context()))))
	}
	for _, text := range f.Unchecked {
		fmt.Fprintf(&b, "::notice title=plumb::could not check %s\n", data.Replace(Line(text)))
	}
	for _, text := range f.Errors {
		fmt.Fprintf(&b, "::error title=plumb::%s\n", data.Replace(Line(text)))
	}
	return b.String()
}

// JSON writes a value with indentation. What a terminal would obey is escaped.
func JSON(w io.Writer, value any) error {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	var b strings.Builder
	for _, c := range string(data) {
		if c != '\n' && isObeyed(c) {
			fmt.Fprintf(&b, `\u%04x`, c)
		} else {
			b.WriteRune(c)
		}
	}
	_, err = fmt.Fprintln(w, b.String())
	return err
}
