package argo

import (
	"strings"
	"time"

	"github.com/plumbcd/plumb/manifest"
)

// Status is what the controller reports of an Application.
type Status struct {
	Sync                 SyncStatus       `json:"sync,omitzero"`
	Health               AppHealth        `json:"health,omitzero"`
	Resources            []ResourceStatus `json:"resources,omitempty"`
	Conditions           []Condition      `json:"conditions,omitempty"`
	OperationState       *OperationState  `json:"operationState,omitzero"`
	History              []HistoryEntry   `json:"history,omitempty"`
	ReconciledAt         time.Time        `json:"reconciledAt,omitzero"`
	Summary              Summary          `json:"summary,omitzero"`
	SourceType           string           `json:"sourceType,omitempty"`
	SourceTypes          []string         `json:"sourceTypes,omitempty"`
	ResourceHealthSource string           `json:"resourceHealthSource,omitempty"`
	ControllerNamespace  string           `json:"controllerNamespace,omitempty"`
	Rest                 Rest             `json:",embed"`
}

// A SyncCode says whether the cluster equals the source.
type SyncCode string

// The answers of a comparison.
const (
	Synced      SyncCode = "Synced"
	OutOfSync   SyncCode = "OutOfSync"
	SyncUnknown SyncCode = "Unknown"
)

// SyncStatus is the outcome of the last comparison.
type SyncStatus struct {
	Status     SyncCode    `json:"status"`
	Revision   string      `json:"revision,omitempty"`
	Revisions  []string    `json:"revisions,omitempty"`
	ComparedTo *ComparedTo `json:"comparedTo,omitzero"`
}

// AllRevisions returns the revisions, whichever form holds them.
func (s *SyncStatus) AllRevisions() []string { return allRevisions(s.Revision, s.Revisions) }

// ComparedTo is the part of the spec that a comparison used.
type ComparedTo struct {
	Source            *Source             `json:"source,omitzero"`
	Sources           []Source            `json:"sources,omitempty"`
	Destination       Destination         `json:"destination"`
	IgnoreDifferences []IgnoreDifferences `json:"ignoreDifferences,omitempty"`
}

// Wanted returns the sources that were compared, with no revisions.
func (c *ComparedTo) Wanted() Deployed { return Deployed{Source: c.Source, Sources: c.Sources} }

// AppHealth is the worst health among an Application's objects.
type AppHealth struct {
	Status             string    `json:"status,omitempty"`
	Message            string    `json:"message,omitempty"`
	LastTransitionTime time.Time `json:"lastTransitionTime,omitzero"`
}

// A ResourceStatus is the state of one of an Application's objects.
type ResourceStatus struct {
	Group                        string     `json:"group,omitempty"`
	Version                      string     `json:"version,omitempty"`
	Kind                         string     `json:"kind,omitempty"`
	Namespace                    string     `json:"namespace,omitempty"`
	Name                         string     `json:"name,omitempty"`
	Status                       SyncCode   `json:"status,omitempty"`
	Health                       *AppHealth `json:"health,omitzero"`
	Hook                         bool       `json:"hook,omitzero"`
	RequiresPruning              bool       `json:"requiresPruning,omitzero"`
	RequiresDeletionConfirmation bool       `json:"requiresDeletionConfirmation,omitzero"`
	SyncWave                     int        `json:"syncWave,omitzero"`
}

// Key returns the identity of the object.
func (r *ResourceStatus) Key() manifest.Key {
	return manifest.Key{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

// The types of condition that Argo CD knows.
const (
	ComparisonError         = "ComparisonError"
	InvalidSpecError        = "InvalidSpecError"
	SyncError               = "SyncError"
	DeletionError           = "DeletionError"
	UnknownError            = "UnknownError"
	SharedResourceWarning   = "SharedResourceWarning"
	RepeatedResourceWarning = "RepeatedResourceWarning"
	ExcludedResourceWarning = "ExcludedResourceWarning"
	OrphanedResourceWarning = "OrphanedResourceWarning"
)

// A Condition is an error or a warning on an Application.
type Condition struct {
	Type               string    `json:"type"`
	Message            string    `json:"message"`
	LastTransitionTime time.Time `json:"lastTransitionTime,omitzero"`
}

// IsError tells errors from warnings, by the ending of the type as Argo CD's clients do.
func (c Condition) IsError() bool { return strings.HasSuffix(c.Type, "Error") }

// A HistoryEntry records one successful, complete sync.
type HistoryEntry struct {
	Deployed
	ID              int64     `json:"id"`
	DeployStartedAt time.Time `json:"deployStartedAt,omitzero"`
	DeployedAt      time.Time `json:"deployedAt"`
	InitiatedBy     Initiator `json:"initiatedBy"`
	Rest            Rest      `json:",embed"`
}

// Summary lists what an Application runs and where it can be reached.
type Summary struct {
	Images       []string `json:"images,omitempty"`
	ExternalURLs []string `json:"externalURLs,omitempty"`
	IsAppOfApps  bool     `json:"isAppOfApps,omitzero"`
}
