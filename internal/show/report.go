package show

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/manifest"
)

// An Action is what would happen to an object.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
	// Keep is for an object that has left the source, but stays.
	Keep Action = "keep"
	// Run is for a hook.
	Run Action = "run"
)

var signs = map[Action]string{Create: "+", Update: "~", Delete: "-", Keep: "!", Run: ">"}

// A Report is the differences between two states. It holds no Secret's value.
type Report struct {
	Changes  []Change `json:"changes"`
	Warnings []string `json:"warnings"`
	// Errors say what could not be compared, or would fail a sync.
	Errors []string `json:"errors"`
}

// A Change is the difference in one object, as Fields or as Patch.
type Change struct {
	App       string `json:"application,omitempty"`
	Action    Action `json:"action"`
	Group     string `json:"group"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	File      string `json:"file,omitempty"`
	Note      string `json:"note,omitempty"`

	Fields []Field `json:"fields,omitempty"`
	// Added are the fields that a person added by hand. They stay.
	Added []Field `json:"addedByHand,omitempty"`
	Patch string  `json:"patch,omitempty"`
}

// A Field is one that changes From a value To another. Either is nil where the field is absent.
type Field struct {
	Path      string `json:"path"`
	Line      int    `json:"line,omitzero"`
	From      any    `json:"from"`
	To        any    `json:"to"`
	Reordered bool   `json:"reordered,omitzero"`
	// Manager last wrote the live field.
	Manager string `json:"manager,omitempty"`
}

// NewChange returns a change with no details yet.
func NewChange(action Action, key manifest.Key) Change {
	return Change{Action: action, Group: key.Group, Kind: key.Kind, Namespace: key.Namespace, Name: key.Name}
}

// Fields describes the changes in the object that m declares.
func Fields(m manifest.Manifest, changes []diff.Change) (fields []Field) {
	for _, c := range changes {
		field := Field{Path: c.Path.String(), From: c.Live, To: c.Desired, Reordered: c.Reordered(), Manager: c.Manager}
		if c.Desired != nil {
			field.Line = m.Line(c.Path)
		}
		fields = append(fields, field)
	}
	return fields
}

func (c Change) title() string {
	return Line(manifest.Key{Kind: c.Kind, Namespace: c.Namespace, Name: c.Name}.String())
}

// body returns the lines of a diff.
func (c Change) body() string {
	var b strings.Builder
	for _, f := range c.Fields {
		var notes []string
		if f.Line > 0 {
			notes = append(notes, fmt.Sprintf("line %d", f.Line))
		}
		if f.Reordered {
			notes = append(notes, "in another order")
		}
		if f.Manager != "" && f.Manager != diff.Manager {
			notes = append(notes, "set by "+f.Manager)
		}
		b.WriteString(Line("@ " + f.Path + parenthesis(strings.Join(notes, ", "))))
		b.WriteString("\n" + f.lines())
	}
	for _, f := range c.Added {
		b.WriteString(Line("# "+f.Path+" was added by "+f.Manager+", and stays") + "\n")
	}
	return b.String() + c.Patch
}

func (f Field) lines() string {
	from, wasText := f.From.(string)
	to, isText := f.To.(string)
	if wasText && isText && strings.Contains(from, "\n") && strings.Contains(to, "\n") {
		return Hunks(from, to)
	}
	return prefixed("- ", yamlValue(f.From)) + prefixed("+ ", yamlValue(f.To))
}

func yamlValue(value any) string {
	if value == nil {
		return ""
	}
	text, _ := manifest.EncodeValue(value) // every JSON value has a form in YAML
	return string(text)
}

func prefixed(prefix, text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		b.WriteString(prefix + strings.TrimSuffix(line, "\n") + "\n")
	}
	return b.String()
}

func parenthesis(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

// Summary counts the changes: "1 to create, 2 to update".
func (r *Report) Summary() string {
	counts := map[Action]int{}
	for _, c := range r.Changes {
		counts[c.Action]++
	}
	var parts []string
	for _, action := range []Action{Create, Update, Delete, Keep, Run} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", counts[action], action))
		}
	}
	if parts == nil {
		return "no changes"
	}
	return strings.Join(parts, ", ")
}

// Changes writes each change with its details, under the name of its Application.
func (p *Printer) Changes(changes []Change) {
	styles := map[Action]Style{Create: Green, Update: Yellow, Delete: Red, Keep: Yellow, Run: Cyan}
	app := ""
	for _, c := range changes {
		if c.App != app {
			app = c.App
			p.Printf(Bold, "=== %s ===\n", Line(app))
		}
		p.Printf(Bold+";"+styles[c.Action], "%s %s %s", signs[c.Action], c.Action, c.title())
		notes := slices.DeleteFunc([]string{c.File, c.Note}, func(note string) bool { return note == "" })
		p.Printf(Faint, "%s\n", Line(parenthesis(strings.Join(notes, "; "))))
		if body := c.body(); body != "" {
			p.Patch(body + "\n")
		}
	}
}

// Notes writes warnings and errors.
func (p *Printer) Notes(warnings, errors []string) {
	for _, warning := range warnings {
		p.Printf(Yellow, "warning: %s\n", warning)
	}
	for _, fault := range errors {
		p.Printf(Red, "error: %s\n", fault)
	}
}
