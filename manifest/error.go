package manifest

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/internal/phrase"
)

// An Error is a fault at a known place in a user's files. It never holds the value of a Secret.
type Error struct {
	File   string // relative to the root of the repository; empty if unknown
	Line   int    // from 1; 0 if unknown
	Object string // such as "Deployment web"; empty for a whole file
	Path   Path   // empty for a whole object
	// Err continues the sentence after Path ("is the boolean true, but must be a string; quote it"), or stands alone.
	Err error
}

func (e *Error) Error() string {
	var parts []string
	if e.File != "" && e.Line > 0 {
		parts = append(parts, e.File+":"+strconv.Itoa(e.Line))
	} else if e.File != "" {
		parts = append(parts, e.File)
	}
	if e.Object != "" {
		parts = append(parts, e.Object)
	}
	what := e.Err.Error()
	if len(e.Path) > 0 {
		what = e.Path.String() + " " + what
	}
	return strings.Join(append(parts, what), ": ")
}

func (e *Error) Unwrap() error { return e.Err }

// Fault returns an error about one field of the manifest, or about all of it if path is empty.
func (m Manifest) Fault(path Path, err error) *Error {
	name := cmp.Or(m.Object.Name(), m.Object.String("metadata", "generateName"))
	return &Error{
		File: m.Origin.File, Line: m.Line(path), Path: path, Err: err,
		Object: title(m.Object.Kind(), name),
	}
}

func title(kind, name string) string { return phrase.Cut(strings.TrimSpace(kind+" "+name), 320) }

// Split returns the single faults in an error that errors.Join made, however deeply. It returns none for nil.
func Split(err error) []error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || !strings.Contains(err.Error(), "\n") && len(joined.Unwrap()) > 1 { // fmt.Errorf with several %w
		return []error{err}
	}
	var faults []error
	for _, part := range joined.Unwrap() {
		faults = append(faults, Split(part)...)
	}
	return faults
}

// Summary joins faults into a message of at most limit bytes, one fault a line: as many whole ones as fit, then
// "and N more". Repeats are dropped. Only a first fault that is too long by itself is cut.
func Summary[E error](limit int, errs ...E) string {
	var lines []string
	seen := map[string]bool{}
	for _, err := range errs {
		for _, fault := range Split(err) {
			if line := fault.Error(); !seen[line] {
				lines, seen[line] = append(lines, line), true
			}
		}
	}
	if all := strings.Join(lines, "\n"); len(all) <= limit || len(lines) < 2 {
		return phrase.Cut(all, limit)
	}
	more := func(shown int) string { return "\n" + phrase.More(len(lines)-shown) }
	message, shown := phrase.Cut(lines[0], limit-len(more(1))), 1
	for ; shown < len(lines)-1 && len(message)+1+len(lines[shown])+len(more(shown+1)) <= limit; shown++ {
		message += "\n" + lines[shown]
	}
	return message + more(shown)
}
