package manifest

import (
	"strconv"
	"strings"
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
	return &Error{
		File: m.Origin.File, Line: m.Origin.Line, Path: path, Err: err,
		Object: strings.TrimSpace(m.Object.Kind() + " " + m.Object.Name()),
	}
}
