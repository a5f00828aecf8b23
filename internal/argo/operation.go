package argo

import (
	"time"

	"github.com/plumbcd/plumb/manifest"
)

// An Operation asks for a sync. Anyone may write it, and the controller removes it when it ends.
type Operation struct {
	Sync        *SyncOperation `json:"sync,omitzero"`
	InitiatedBy Initiator      `json:"initiatedBy"`
	Info        []NameValue    `json:"info,omitempty"`
	Retry       Retry          `json:"retry"`
	Rest        Rest           `json:",embed"`
}

// An Initiator is who started an operation.
type Initiator struct {
	Username  string `json:"username,omitempty"`
	Automated bool   `json:"automated,omitzero"`
}

// A SyncOperation says what to sync, and how.
type SyncOperation struct {
	Revision              string        `json:"revision,omitempty"`
	Revisions             []string      `json:"revisions,omitempty"`
	Source                *Source       `json:"source,omitzero"`
	Sources               []Source      `json:"sources,omitempty"`
	Prune                 bool          `json:"prune,omitzero"`
	DryRun                bool          `json:"dryRun,omitzero"`
	Resources             []ResourceRef `json:"resources,omitempty"`
	Manifests             []string      `json:"manifests,omitempty"`
	SyncOptions           []string      `json:"syncOptions,omitempty"`
	SyncStrategy          *SyncStrategy `json:"syncStrategy,omitzero"`
	AutoHealAttemptsCount int           `json:"autoHealAttemptsCount,omitzero"`
	Rest                  Rest          `json:",embed"`
}

// A ResourceRef selects an object for a selective sync. An empty namespace matches any.
type ResourceRef struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Selects reports whether the reference names the object.
func (r ResourceRef) Selects(key manifest.Key) bool {
	return r.Group == key.Group && r.Kind == key.Kind && r.Name == key.Name &&
		(r.Namespace == "" || r.Namespace == key.Namespace)
}

// A SyncStrategy runs hooks, or with Apply skips them.
type SyncStrategy struct {
	Apply *Force `json:"apply,omitzero"`
	Hook  *Force `json:"hook,omitzero"`
}

// Force allows a sync to recreate the objects that it cannot change.
type Force struct {
	Force bool `json:"force,omitzero"`
}

// A Phase is the state of an operation or a hook.
type Phase string

// The phases.
const (
	Running     Phase = "Running"
	Terminating Phase = "Terminating"
	Succeeded   Phase = "Succeeded"
	Failed      Phase = "Failed"
	Error       Phase = "Error"
)

// Done reports whether the phase is final.
func (p Phase) Done() bool { return p == Succeeded || p == Failed || p == Error }

// OperationState is the progress of the current operation, or the outcome of the last.
type OperationState struct {
	Operation  Operation   `json:"operation"`
	Phase      Phase       `json:"phase"`
	Message    string      `json:"message,omitempty"`
	SyncResult *SyncResult `json:"syncResult,omitzero"`
	StartedAt  time.Time   `json:"startedAt"`
	FinishedAt time.Time   `json:"finishedAt,omitzero"`
	RetryCount int         `json:"retryCount,omitzero"`
	Rest       Rest        `json:",embed"`
}

// Deployed names sources and the revisions they resolved to: in the singular for spec.source, else in the plural.
type Deployed struct {
	Revision  string   `json:"revision"`
	Revisions []string `json:"revisions,omitempty"`
	Source    *Source  `json:"source,omitzero"`
	Sources   []Source `json:"sources,omitempty"`
}

// NewDeployed pairs sources with their revisions, in the plural form if several is set.
func NewDeployed(sources []Source, revisions []string, several bool) Deployed {
	if several {
		return Deployed{Sources: sources, Revisions: revisions}
	}
	var d Deployed
	if len(sources) > 0 {
		d.Source = &sources[0]
	}
	if len(revisions) > 0 {
		d.Revision = revisions[0]
	}
	return d
}

// AllSources returns the sources, whichever form holds them.
func (d *Deployed) AllSources() []Source { return allSources(d.Source, d.Sources) }

// AllRevisions returns the revisions, whichever form holds them.
func (d *Deployed) AllRevisions() []string { return allRevisions(d.Revision, d.Revisions) }

func allRevisions(one string, many []string) []string {
	if len(many) > 0 || one == "" {
		return many
	}
	return []string{one}
}

// A SyncResult records what a sync has done to each object.
type SyncResult struct {
	Deployed
	Resources                []ResourceResult   `json:"resources,omitempty"`
	ManagedNamespaceMetadata *NamespaceMetadata `json:"managedNamespaceMetadata,omitzero"`
	Rest                     Rest               `json:",embed"`
}

// A ResourceResult is what a sync did to one object.
type ResourceResult struct {
	Group     string   `json:"group"`
	Version   string   `json:"version"`
	Kind      string   `json:"kind"`
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Status    string   `json:"status,omitempty"`
	Message   string   `json:"message,omitempty"`
	HookType  string   `json:"hookType,omitempty"`
	HookPhase Phase    `json:"hookPhase,omitempty"`
	SyncPhase string   `json:"syncPhase,omitempty"`
	Images    []string `json:"images,omitempty"`
}

// Key returns the identity of the object.
func (r *ResourceResult) Key() manifest.Key {
	return manifest.Key{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}
