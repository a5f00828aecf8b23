// Package show prints diffs, findings and progress for people and for CI. Whatever users wrote stays text in it: it
// can neither steer a terminal nor leave its place in Markdown or in an annotation. No Secret's value is printed.
package show

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// A Style is how a piece of text looks on a terminal.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// A Printer writes safe text. It keeps the first error, and writes nothing after it.
type Printer struct {
	Color bool

	w   io.Writer
	err error
}

// New returns a Printer that uses colour if w is a terminal, unless NO_COLOR is set.
func New(w io.Writer) *Printer {
	return &Printer{w: w, Color: IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Printf writes text in one style, made Safe.
func (p *Printer) Printf(style Style, format string, args ...any) {
	text := Safe(fmt.Sprintf(format, args...))
	if body := strings.TrimRight(text, "\n"); p.Color && style != Plain && body != "" {
		text = "\x1b[" + string(style) + "m" + body + "\x1b[0m" + text[len(body):]
	}
	if p.err == nil {
		_, p.err = io.WriteString(p.w, text)
	}
}

// Err returns the first error of a write.
func (p *Printer) Err() error { return p.err }

// Safe spells out what a terminal would obey, or what would reorder the text around it: \x1b, \r, \u202e.
// Line feeds and tabs stay. It also breaks up the marks that CI runners obey in a log.
func Safe(text string) string {
	text = escape(text, "\n\t")
	if strings.Contains(text, "##") {
		text = strings.NewReplacer("##[", `#\x23[`, "##vso[", `#\x23vso[`).Replace(text)
	}
	if !strings.Contains(text, "::") {
		return text
	}
	lines := strings.SplitAfter(text, "\n")
	for i, line := range lines {
		if strings.HasPrefix(strings.TrimSpace(line), "::") {
			lines[i] = strings.Replace(line, "::", `\x3a:`, 1)
		}
	}
	return strings.Join(lines, "")
}

// Line is Safe for text that must stay on one line, such as a name or a table's cell.
func Line(text string) string { return Safe(escape(text, "")) }

func isObeyed(c rune) bool {
	return (c < ' ' || c > '~') && unicode.In(c, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func escape(text, keep string) string {
	unsafe := func(c rune) bool { return c == utf8.RuneError || isObeyed(c) && !strings.ContainsRune(keep, c) }
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var b strings.Builder
	for _, c := range text {
		if unsafe(c) {
			b.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		} else {
			b.WriteRune(c)
		}
	}
	return b.String()
}
