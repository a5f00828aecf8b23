package apply

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plumbcd/plumb/internal/mask"
	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/manifest"
)

// The most that an error repeats of what the server said.
const maxCauses, maxValue, maxCause, maxMessage = 10, 80, 300, 600

// causes returns the fields that the server found invalid, each with the reason.
func causes(err error) (found []metav1.StatusCause) {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(status) || status.ErrStatus.Details == nil {
		return nil
	}
	for _, cause := range status.ErrStatus.Details.Causes {
		// An admission policy's cause has no type. A fault in a custom resource brings a note that is no fault itself.
		if cause.Type != "" && !strings.Contains(cause.Message, "rules were not checked") {
			cause.Field = strings.TrimPrefix(cause.Field, "<nil>") // the whole object
			found = append(found, cause)
		}
	}
	return found
}

func invalidFields(err error) (fields []string) {
	for _, cause := range causes(err) {
		fields = append(fields, cause.Field)
	}
	return slices.Compact(fields)
}

// immutableFields returns the fields that the server plainly calls immutable. It saves the dry runs that would show it.
func immutableFields(err error) (fields []string) {
	for _, cause := range causes(err) {
		if slices.ContainsFunc([]string{"immutable", "may not change", "cannot change", "are forbidden"},
			func(phrase string) bool { return strings.Contains(cause.Message, phrase) }) {
			fields = append(fields, cause.Field)
		}
	}
	return slices.Compact(fields)
}

// A refusal is a message of ours about an error of the server's.
type refusal struct {
	text string
	err  error
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.err }

// explain gives an error its place in the manifest: one fault for each field that the server names.
func (j *job) explain(in intent, err error) error {
	if _, placed := errors.AsType[*manifest.Error](err); placed {
		return err
	}
	var faults []*manifest.Error
	if _, bare := err.(*apierrors.StatusError); bare { //nolint:errorlint // what wraps one has more to say
		plan := in.plan
		if plan == nil {
			plan = j.replan(intent{desired: in.desired, live: manifest.Object{}}, concession{}).plan
		}
		for _, cause := range causes(err) {
			faults = append(faults, j.Fault(plan.Locate(cause.Field), refusal{"is refused: " + cause.Message, err}))
		}
	}
	if len(faults) == 0 {
		return j.Fault(nil, err)
	}
	return join(faults)
}

func (j *job) explainImmutable(in intent, paths []manifest.Path, err error) error {
	advice := "to delete the object and create it anew, give it the sync options Force=true,Replace=true"
	if j.holdsOthers() {
		advice = "recreating a " + j.prepared.Kind() + " deletes every object that it holds, so Force alone does not"
	}
	var faults []*manifest.Error
	for _, path := range paths {
		// The server often names only the outer field, such as a StatefulSet's whole spec.
		var within []string
		for _, change := range in.plan.Changes {
			if len(change.Path) > len(path) && change.Path[:len(path)].String() == path.String() && !change.Doubtful {
				within = append(within, change.Path[len(path):].String())
			}
		}
		text := "cannot be changed in place"
		if len(within) > 0 {
			text = "is immutable in whole or in part, and git changes " + phrase.Cut(strings.Join(within, ", "), 2*maxValue)
		} else {
			text = "is immutable, and " + text
		}
		faults = append(faults, j.Fault(path, refusal{text + "; " + advice, err}))
	}
	return join(faults)
}

// sanitize returns the server's error without dumps of objects and without the values of a Secret.
func (j *job) sanitize(err error, live manifest.Object) error {
	original, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err
	}
	status, secret := *original.ErrStatus.DeepCopy(), j.prepared.Kind() == "Secret"
	scrub := func(text string) string { return text }
	if secret {
		scrub = scrubber(j.Object, live)
	}
	if details := status.Details; details != nil {
		details.Causes = details.Causes[:min(len(details.Causes), maxCauses)]
		for i, cause := range details.Causes {
			text := scrub(withoutValue(cause.Message, secret && cause.Field != "metadata.name"))
			text, _, _ = strings.Cut(text, "\n") // what follows is a diff of two objects
			details.Causes[i].Message = phrase.Cut(text, maxCause)
		}
	}
	clean := &apierrors.StatusError{ErrStatus: status}
	var parts []string
	for _, cause := range causes(clean) {
		parts = append(parts, strings.TrimPrefix(cause.Field+": "+cause.Message, ": "))
	}
	if len(parts) == 0 {
		parts = []string{strings.Join(strings.Fields(scrub(status.Message)), " ")}
	}
	clean.ErrStatus.Message = phrase.Cut(strings.Join(parts, "; "), maxMessage)
	return clean
}

// withoutValue takes the value out of `Invalid value: VALUE: reason` if it is long, or always.
func withoutValue(message string, always bool) string {
	kind, rest, _ := strings.Cut(message, ": ")
	if !slices.Contains([]string{"Invalid value", "Unsupported value", "Duplicate value", "Not found"}, kind) {
		return message
	}
	end, depth := 0, 0
	for ; end < len(rest) && (depth > 0 || !strings.HasPrefix(rest[end:], ": ")); end++ {
		switch rest[end] {
		case '"':
			if quoted, err := strconv.QuotedPrefix(rest[end:]); err == nil {
				end += len(quoted) - 1
			}
		case '{', '[', '(':
			depth++
		case '}', ']', ')':
			depth--
		}
	}
	if always || end > maxValue {
		return kind + rest[end:]
	}
	return message
}

// scrubber returns a function that masks the values of Secrets in a text.
func scrubber(secrets ...manifest.Object) func(string) string {
	var values []any
	for _, secret := range secrets {
		for name, value := range secret {
			if !slices.Contains([]string{"apiVersion", "kind", "metadata", "type", "immutable"}, name) {
				values = append(values, value)
			}
		}
	}
	return mask.Strict(values)
}
