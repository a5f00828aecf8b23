package schema

import "github.com/plumbcd/plumb/manifest"

// A Cause is the Err of a fault that Check finds: a *TypeError, *ValueError, *UnknownFieldError or *MissingFieldError.
type Cause interface {
	error
	// Rule names the kind of fault for programs: wrong-type, bad-value, unknown-field or missing-field.
	Rule() string
	// Parts returns the two halves of the message. The suggestion may be empty.
	Parts() (problem, suggestion string)
}

// A Finding is the text of a Cause.
type Finding struct {
	Problem    string // continues the sentence after the field's path
	Suggestion string
}

func (f Finding) Error() string {
	if f.Suggestion == "" {
		return f.Problem
	}
	return f.Problem + "; " + f.Suggestion
}

// Parts implements Cause.
func (f Finding) Parts() (problem, suggestion string) { return f.Problem, f.Suggestion }

// A TypeError is a value of the wrong JSON type.
type TypeError struct {
	Finding
	Want Kind
}

// Rule implements Cause.
func (*TypeError) Rule() string { return "wrong-type" }

// A ValueError is a value of the right type that the server cannot read: bad base64, a bad quantity or time, or an
// integer out of range.
type ValueError struct{ Finding }

// Rule implements Cause.
func (*ValueError) Rule() string { return "bad-value" }

// An UnknownFieldError is a field that the schema does not declare. At most one of Spelling and Place is set.
type UnknownFieldError struct {
	Finding
	Spelling string        // the field that was likely meant
	Place    manifest.Path // where a field of this name belongs
}

// Rule implements Cause.
func (*UnknownFieldError) Rule() string { return "unknown-field" }

// A MissingFieldError is a field that must be set and is not.
type MissingFieldError struct{ Finding }

// Rule implements Cause.
func (*MissingFieldError) Rule() string { return "missing-field" }
