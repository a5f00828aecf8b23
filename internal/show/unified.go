package show

import (
	"strings"

	linediff "github.com/rogpeppe/go-internal/diff"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/manifest"
)

// Unified returns the hunks of a unified diff between two versions of an object as YAML, or "" if they are equal.
// Either may be nil. A Secret's values are masked.
func Unified(before, after manifest.Object) string {
	before, after = diff.RedactPair(before, after)
	return Hunks(yamlOf(before), yamlOf(after))
}

// Hunks returns the hunks of a unified diff between two texts, with no file names.
func Hunks(before, after string) string {
	_, hunks, _ := strings.Cut(string(linediff.Diff("a", []byte(before), "b", []byte(after))), "+++ b\n")
	return hunks
}

func yamlOf(o manifest.Object) string {
	if o == nil {
		return ""
	}
	text, _ := o.YAML() // every JSON value has a form in YAML
	return string(text)
}

// Patch writes lines of a diff, each in the colour that its first character calls for.
func (p *Printer) Patch(lines string) {
	styles := map[byte]Style{'+': Green, '-': Red, '~': Yellow, '!': Yellow, '@': Cyan, '#': Faint}
	for line := range strings.Lines(lines) {
		p.Printf(styles[line[0]], "%s", line)
	}
}
