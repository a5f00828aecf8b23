package appstate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// messageLimit bounds the message of a condition.
const messageLimit = 2000

// Conditions are faults, by the type of condition that shows them.
type Conditions map[string][]error

// Add notes those of the faults that are not nil.
func (c Conditions) Add(conditionType string, faults ...error) {
	for _, fault := range faults {
		if fault != nil {
			c[conditionType] = append(c[conditionType], fault)
		}
	}
}

// Addf notes one fault.
func (c Conditions) Addf(conditionType, format string, args ...any) {
	c.Add(conditionType, fmt.Errorf(format, args...))
}

// Message returns the faults of one type as a bounded message.
func (c Conditions) Message(conditionType string) string {
	return manifest.Summary(messageLimit, c[conditionType]...)
}

// Findings returns the errors and warnings of a comparison. desired may be nil.
func (sc *Scope) Findings(desired *Desired, comparison *Comparison) Conditions {
	c := Conditions{}
	for _, warning := range Unhonoured(sc.App) {
		c.Add(argo.SettingWarning, errors.New(warning))
	}
	if desired != nil {
		sc.noteDeclarations(c, desired)
	}
	c.Add(argo.SharedResourceWarning, sc.Shared(comparison.Objects)...)
	for i := range comparison.Objects {
		sc.noteObject(c, &comparison.Objects[i])
	}
	return c
}

func (sc *Scope) noteDeclarations(c Conditions, desired *Desired) {
	for _, warning := range desired.Result.Warnings {
		c.Add(argo.SettingWarning, errors.New(warning))
	}
	for _, key := range desired.Excluded {
		c.Addf(argo.ExcludedResourceWarning, "%s is left out, since the settings exclude its kind", key)
	}
	for _, key := range desired.Repeated {
		c.Addf(argo.RepeatedResourceWarning, "%s is declared more than once; the last counts", key)
	}
	for _, item := range desired.Items {
		c.Add(argo.ManifestWarning, item.Fault(sc.Options()))
		for _, mark := range item.Unread {
			c.Addf(argo.SettingWarning, "%s: the annotation %s has no meaning", item.Key, mark)
		}
		for _, option := range item.Options.Unknown() {
			c.Addf(argo.SettingWarning, "%s: %q is not a sync option", item.Key, option)
		}
	}
}

func (sc *Scope) noteObject(c Conditions, o *Object) {
	c.Add(argo.ManifestWarning, o.Refused)
	if o.Err != nil {
		c.Addf(argo.ComparisonError, "%s: %w", o.Key, o.Err)
	}
	for _, fault := range o.Faults {
		c.Add(argo.ManifestWarning, fault)
	}
	c.Add(argo.ManifestWarning, o.Blocked)
	if o.Warning != "" {
		c.Addf(argo.ComparisonWarning, "%s: %s", o.Key, o.Warning)
	}
	if len(o.Added) > 0 {
		c.Addf(argo.AddedFieldsWarning, "%s has fields that its source never set: %s", o.Key, Blame(o.Added))
	}
}

// Blame names the first few changed fields, each with the manager that last wrote it. It shows no value.
func Blame(changes []diff.Change) string {
	const most = 3
	var parts []string
	for _, change := range changes[:min(len(changes), most)] {
		if change.Manager == "" {
			parts = append(parts, change.Path.String())
		} else {
			parts = append(parts, fmt.Sprintf("%s (by %s)", change.Path, change.Manager))
		}
	}
	if len(changes) > most {
		parts = append(parts, phrase.More(len(changes)-most))
	}
	return strings.Join(parts, ", ")
}

// Resources returns the objects as the status lists them.
func (sc *Scope) Resources(comparison *Comparison, withHealth bool) []argo.ResourceStatus {
	resources := make([]argo.ResourceStatus, len(comparison.Objects))
	for i, o := range comparison.Objects {
		var marks rollout.Marks
		if o.Item != nil {
			marks = o.Item.Marks
		} else if o.Live != nil {
			marks = o.Live.Marks
		}
		options := sc.Options().With(marks.Options)
		resources[i] = argo.ResourceStatus{
			Group: o.Key.Group, Version: o.Version, Kind: o.Key.Kind, Namespace: o.Key.Namespace, Name: o.Key.Name,
			Status: o.Status, Hook: o.Status == "", RequiresPruning: o.Stale, SyncWave: marks.Wave,
			RequiresDeletionConfirmation: options.Value("Delete") == "confirm" || options.Value("Prune") == "confirm" ||
				o.Stale && rollout.IsNamespace(o.Key) && sc.Guard(o.Live.Object()) != "",
		}
		if withHealth && o.Health.Status != "" {
			resources[i].Health = &argo.AppHealth{Status: string(o.Health.Status), Message: o.Health.Message}
		}
	}
	return resources
}

// Summary returns what the Application's live objects run and serve.
func (c *Comparison) Summary() (summary argo.Summary) {
	for _, o := range c.Objects {
		summary.IsAppOfApps = summary.IsAppOfApps || o.Key.GroupKind() == argo.Applications.GroupKind()
		if o.Live != nil {
			summary.Images = append(summary.Images, o.Live.Images...)
			summary.ExternalURLs = append(summary.ExternalURLs, o.Live.URLs...)
		}
	}
	slices.Sort(summary.Images)
	slices.Sort(summary.ExternalURLs)
	summary.Images, summary.ExternalURLs = slices.Compact(summary.Images), slices.Compact(summary.ExternalURLs)
	return summary
}
