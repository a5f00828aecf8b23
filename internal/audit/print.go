package audit

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/internal/show"
)

// mostDetails bounds what the text says of one Application. JSON has it all.
const mostDetails = 20

// Formats are the ways to print a report, by name.
var Formats = map[string]func(*Report, io.Writer) error{
	"text": func(r *Report, w io.Writer) error { return r.print(w, "%s\n", "\n%s\n", "  ") },
	// Users' text appears only in indented code, where it can neither be markup nor mention anyone.
	"markdown": func(r *Report, w io.Writer) error { return r.print(w, "# Plumb audit\n\n%s\n", "\n## %s\n\n", "    ") },
	"json": func(r *Report, w io.Writer) error {
		return json.MarshalEncode(jsontext.NewEncoder(w, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true)), r)
	},
}

type section struct {
	title string
	lines []string
}

func (s *section) add(head string, details ...string) {
	s.lines = append(s.lines, head)
	for _, detail := range phrase.Few(details, mostDetails) {
		for line := range strings.SplitSeq(detail, "\n") {
			s.lines = append(s.lines, "  "+line)
		}
	}
}

func (r *Report) print(w io.Writer, top, heading, indent string) error {
	p := show.New(w)
	p.Printf(show.Bold, top, r.summary())
	for _, s := range r.sections() {
		if len(s.lines) > 0 {
			p.Printf(show.Bold, heading, s.title)
		}
		for _, line := range s.lines {
			p.Printf(show.Plain, "%s%s\n", indent, show.Line(line))
		}
	}
	return p.Err()
}

func (r *Report) summary() string {
	outcomes, due, changes, lost := map[Outcome]int{}, 0, 0, len(r.NotHonoured)
	for _, a := range r.Apps {
		outcomes[a.Outcome]++
		if lost += len(a.NotHonoured); a.Due != "" {
			due++
		}
	}
	for _, set := range r.Sets {
		changes += len(set.Steps)
	}
	return fmt.Sprintf("%s: %d with the same verdict, %d with another, %d cured, %d skipped.\n"+
		"Plumb would act on %d of them at once. %s would make %s. %s would not be honoured.",
		phrase.Count(len(r.Apps), "Application"), outcomes[Agrees], outcomes[Differs], outcomes[Cured], outcomes[Skipped],
		due, phrase.Count(len(r.Sets), "ApplicationSet"), phrase.Count(changes, "change"), phrase.Count(lost, "setting"))
}

func (r *Report) sections() []section {
	var (
		due      = section{title: "Begun the moment Plumb starts"}
		sets     = section{title: "Changed by ApplicationSets"}
		differs  = section{title: "Another verdict"}
		cured    = section{title: "Cured"}
		later    = section{title: "A first sync with pruning, once somebody asks for it"}
		lost     = section{"Not honoured", slices.Clone(r.NotHonoured)}
		warnings = section{title: "Conditions that Plumb would report"}
	)
	for _, a := range r.Apps {
		verdicts := fmt.Sprintf("%s: %s for Argo CD, %s for Plumb", a.Name, a.ArgoCD, a.Plumb)
		if s := map[Outcome]*section{Differs: &differs, Cured: &cured}[a.Outcome]; s != nil {
			s.add(verdicts, a.Why...)
		}
		if plan := describe(a.Steps, "refused: ", a.Refused); a.Due != "" {
			due.add(a.Name+": "+a.Due, plan...)
		} else if plan != nil {
			later.add(a.Name, plan...)
		}
		if len(a.NotHonoured) > 0 {
			lost.add("Application "+a.Name, a.NotHonoured...)
		}
		if a.Conditions != nil {
			warnings.add(a.Name, a.Conditions...)
		}
	}
	for _, set := range r.Sets {
		if plan := describe(set.Steps, "problem: ", set.Problem); plan != nil {
			sets.add(set.Name, plan...)
		}
	}
	return []section{due, sets, differs, cured, later, lost, warnings, {"Not needed", r.NotNeeded}}
}

// describe lists a fault and steps. What deletes comes first, since a long list is cut.
func describe(steps []Step, label, fault string) (lines []string) {
	if fault != "" {
		lines = append(lines, label+fault)
	}
	rank := map[string]int{"delete": -1, "prune": -1, "recreate": -1}
	for _, step := range slices.SortedStableFunc(slices.Values(steps), func(a, b Step) int {
		return cmp.Compare(rank[a.Action], rank[b.Action])
	}) {
		lines = append(lines, strings.TrimSuffix(step.Action+" "+step.Object+": "+step.Detail, ": "))
	}
	return lines
}
