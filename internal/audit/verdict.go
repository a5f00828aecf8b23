package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/controller"
	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/manifest"
)

// An Outcome says how the two verdicts on an Application relate.
type Outcome string

// The outcomes.
const (
	Agrees  Outcome = "agrees"
	Differs Outcome = "differs"
	Cured   Outcome = "cured"   // Argo CD cannot compare it, and Plumb can
	Skipped Outcome = "skipped" // it asks not to be reconciled
)

// A Verdict is what one controller says of an Application.
type Verdict struct {
	Sync   argo.SyncCode `json:"sync"`
	Health string        `json:"health"`
}

func (v Verdict) String() string { return string(v.Sync) + " and " + v.Health }

// An App is the findings on one Application.
type App struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	// ArgoCD is the stored verdict.
	ArgoCD Verdict  `json:"argocd"`
	Plumb  Verdict  `json:"plumb,omitzero"`
	Why    []string `json:"why,omitempty"`
	// Due is what Plumb would begin the moment it starts.
	Due string `json:"due,omitempty"`
	// Steps and Refused are those of its first sync. An Application that is Synced, with nothing due, has no steps.
	Steps       []Step   `json:"steps,omitempty"`
	Refused     string   `json:"refused,omitempty"`
	NotHonoured []string `json:"notHonoured,omitempty"`
	// Conditions are the others that Plumb would report.
	Conditions []string `json:"conditions,omitempty"`
}

func verdictOf(status *argo.Status) Verdict {
	return Verdict{cmp.Or(status.Sync.Status, argo.SyncUnknown), cmp.Or(status.Health.Status, string(health.Unknown))}
}

func judge(name string, app *argo.Application, f *controller.Forecast) App {
	a := App{Name: name, Outcome: Skipped, ArgoCD: verdictOf(&app.Status)}
	if f == nil {
		return a
	}
	a.Plumb, a.Due, a.Refused = verdictOf(&f.Status), f.Due, f.Refused
	if a.Due != "" || a.Plumb.Sync != argo.Synced {
		for _, step := range f.Steps {
			a.Steps = append(a.Steps, Step{step.Action, step.Key.String(), step.Detail})
		}
	}
	switch stuck := stuckBy(&app.Status); {
	case stuck != "" && a.Plumb.Sync != argo.SyncUnknown:
		a.Outcome, a.Why = Cured, []string{stuck}
	case a.Plumb == a.ArgoCD:
		a.Outcome = Agrees
	default:
		a.Outcome, a.Why = Differs, explain(&app.Status, f)
	}
	for _, c := range f.Status.Conditions {
		if c.Type == argo.SettingWarning {
			a.NotHonoured = slices.DeleteFunc(strings.Split(c.Message, "\n"), func(warning string) bool {
				return strings.HasSuffix(warning, render.LookupsOff)
			})
		} else if !c.IsError() || a.Outcome != Differs {
			a.Conditions = append(a.Conditions, c.Type+": "+c.Message)
		}
	}
	if usesPlugin(&app.Status) && (!usesPlugin(&f.Status) || a.Plumb.Sync == argo.SyncUnknown) {
		a.NotHonoured = append(a.NotHonoured, "a plugin renders it, whose sidecar must run beside Plumb")
	}
	return a
}

func usesPlugin(status *argo.Status) bool {
	return status.SourceType == render.TypePlugin || slices.Contains(status.SourceTypes, render.TypePlugin)
}

// knownCauses are the words that may be quoted from Argo CD's errors. The rest can hold whole objects, Secrets too.
var knownCauses = []string{
	"field not declared in schema", "duplicate entries for key", "omits key field", "expected string",
	"error reverting webhook", "doesn't match $setElementOrder", "conversion webhook", "context deadline exceeded",
}

// stuckBy returns why Argo CD cannot compare an Application, or "".
func stuckBy(status *argo.Status) string {
	for _, c := range status.Conditions {
		if c.Type != argo.ComparisonError && c.Type != argo.UnknownError {
			continue
		}
		why := "Argo CD reports a " + c.Type
		if i := slices.IndexFunc(knownCauses, func(s string) bool { return strings.Contains(c.Message, s) }); i >= 0 {
			why += ": " + knownCauses[i]
		}
		return why
	}
	return ""
}

func explain(theirs *argo.Status, f *controller.Forecast) (why []string) {
	ours := &f.Status
	for _, c := range ours.Conditions {
		if c.IsError() {
			why = append(why, c.Type+": "+c.Message)
		}
	}
	if theirs.Sync.Status == "" {
		return append(why, "Argo CD has not compared it")
	} else if ours.Sync.Status == argo.SyncUnknown && why != nil {
		return why
	}
	if was, is := theirs.Sync.AllRevisions(), ours.Sync.AllRevisions(); !slices.Equal(was, is) {
		why = append(why, fmt.Sprintf("Argo CD compared it with %s, and Plumb with %s", was, is))
	}
	if theirs.Sync.Status != ours.Sync.Status {
		why = append(why, explainSync(theirs, f)...)
	}
	if theirs.Health.Status != ours.Health.Status {
		why = append(why, explainHealth(theirs, f)...)
	}
	return why
}

func explainSync(theirs *argo.Status, f *controller.Forecast) (why []string) {
	stored, details := map[manifest.Key]argo.SyncCode{}, map[manifest.Key]string{}
	for _, r := range theirs.Resources {
		stored[r.Key()] = r.Status
	}
	for _, step := range f.Steps {
		details[step.Key] = strings.TrimSpace(": " + step.Action + " " + step.Detail)
	}
	for _, r := range f.Status.Resources {
		was := stored[r.Key()]
		switch delete(stored, r.Key()); {
		case r.Status == was, r.Hook:
		case r.Status == argo.Synced && was == argo.OutOfSync:
			why = append(why, r.Key().String()+" is Synced: a sync would change no field that git sets")
		default:
			why = append(why, fmt.Sprintf("%s is %s%s", r.Key(), r.Status, details[r.Key()]))
		}
	}
	for _, r := range theirs.Resources {
		if stored[r.Key()] == argo.OutOfSync {
			why = append(why, r.Key().String()+" is none of its objects for Plumb")
		}
	}
	return why
}

// explainHealth names the objects that decide Plumb's verdict, and those that Argo CD may judge by a script of its own.
func explainHealth(theirs *argo.Status, f *controller.Forecast) (why []string) {
	var custom []string
	for _, r := range f.Objects {
		if r.Health != nil && r.Health.Status == f.Status.Health.Status && r.Health.Status != string(health.Healthy) {
			why = append(why, strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", r.Key(), r.Health.Status, r.Health.Message), ": "))
		}
		if strings.Contains(r.Group, ".") && !strings.HasSuffix(r.Group, ".k8s.io") {
			custom = append(custom, r.Group+"/"+r.Kind)
		}
	}
	for _, r := range theirs.Resources {
		if r.Health != nil && r.Health.Status == theirs.Health.Status && r.Health.Status != string(health.Healthy) {
			why = append(why, fmt.Sprintf("Argo CD finds %s %s", r.Key(), r.Health.Status))
		}
	}
	if slices.Sort(custom); custom != nil {
		why = append(why, "Argo CD may bundle a health script for "+phrase.List(slices.Compact(custom), mostNames)+
			"; see --scripts")
	} else if why == nil {
		why = append(why, "Plumb finds no object "+verdictOf(theirs).Health+"; the stored health may be out of date")
	}
	return why
}

// mostNames is how many fields or kinds one sentence names.
const mostNames = 5
