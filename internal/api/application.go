package api

import (
	"time"

	"github.com/plumbcd/plumb/internal/argo"
)

// An AppRef names an Application. With Project, a missing one is NotFound rather than PermissionDenied.
type AppRef struct {
	Name         string `json:"name,omitempty"`
	AppNamespace string `json:"appNamespace,omitempty"`
	Project      string `json:"project,omitempty"`
}

// An AppQuery selects Applications. Each list matches any of its values, and everything if it is empty.
type AppQuery struct {
	Name         string   `json:"name,omitempty"`
	AppNamespace string   `json:"appNamespace,omitempty"`
	Projects     []string `json:"projects,omitempty"`
	Project      []string `json:"project,omitempty"`
	Selector     string   `json:"selector,omitempty"`
	Repo         string   `json:"repo,omitempty"`
	// ResourceVersion makes a watch begin with only what has changed since that list.
	ResourceVersion string `json:"resourceVersion,omitempty"`

	// Search holds words, each of which must be part of the name, the project, the destination or a source.
	Search     string   `json:"search,omitempty"`
	Sync       []string `json:"sync,omitempty"`
	Health     []string `json:"health,omitempty"`
	Clusters   []string `json:"clusters,omitempty"`   // servers or names
	Namespaces []string `json:"namespaces,omitempty"` // of the destination
	Attention  bool     `json:"attention,omitzero"`   // only those that need it

	// Sort is name, attention, project, sync, health, created or synced. A leading "-" reverses it.
	Sort   string `json:"sort,omitempty"`
	Offset int    `json:"offset,omitzero"`
	Limit  int    `json:"limit,omitzero"` // 0 for all
}

// An AppList is one page of Applications.
type AppList struct {
	Meta  ListMeta            `json:"metadata"`
	Items []*argo.Application `json:"items"`
	// Total counts the Applications of all pages.
	Total  int       `json:"total"`
	Counts AppCounts `json:"counts"`
	// Reasons says in one line why an item needs attention, by "namespace/name".
	Reasons map[string]string `json:"reasons,omitempty"`
}

// AppCounts count what a query selects before its Sync, Health and Attention are applied.
type AppCounts struct {
	All       int            `json:"all"`
	Attention int            `json:"attention"`
	Sync      map[string]int `json:"sync"`
	Health    map[string]int `json:"health"`
}

// The types of a watch's events.
const (
	Added    = "ADDED"
	Modified = "MODIFIED"
	Deleted  = "DELETED"
)

// An AppEvent is a change that a watch reports.
type AppEvent struct {
	Type        string            `json:"type"`
	Application *argo.Application `json:"application"`
}

// GetApp reads an Application. With Refresh, normal or hard, it first waits for a new comparison.
type GetApp struct {
	AppRef
	Projects []string `json:"projects,omitempty"` // another spelling of Project
	Refresh  string   `json:"refresh,omitempty"`
}

// CreateApp makes an Application. Unless Validate is false, its sources must render.
type CreateApp struct {
	Application argo.Application `json:"application" rest:"body"`
	Upsert      bool             `json:"upsert,omitzero"`
	Validate    *bool            `json:"validate,omitzero"`
}

// UpdateApp replaces an Application's spec, labels, annotations and finalizers.
type UpdateApp struct {
	AppRef
	Application argo.Application `json:"application" rest:"body"`
	Validate    *bool            `json:"validate,omitzero"`
}

// UpdateSpec replaces an Application's spec.
type UpdateSpec struct {
	AppRef
	Spec     argo.Spec `json:"spec" rest:"body"`
	Validate *bool     `json:"validate,omitzero"`
}

// PatchApp changes an Application. PatchType is json, the default, or merge.
type PatchApp struct {
	AppRef
	Patch     string `json:"patch"`
	PatchType string `json:"patchType,omitempty"`
}

// DeleteApp deletes an Application, and unless Cascade is false its objects: in the foreground or the background.
type DeleteApp struct {
	AppRef
	Cascade           *bool  `json:"cascade,omitzero"`
	PropagationPolicy string `json:"propagationPolicy,omitempty"`
}

// Revisions choose other revisions than the spec's: Revision for spec.source, else by position from 1.
type Revisions struct {
	Revision        string   `json:"revision,omitempty"`
	Revisions       []string `json:"revisions,omitempty"`
	SourcePositions []int    `json:"sourcePositions,omitempty"`
}

// SyncApp starts a sync.
type SyncApp struct {
	AppRef
	At            Revisions          `json:",embed"`
	Prune         bool               `json:"prune,omitzero"`
	DryRun        bool               `json:"dryRun,omitzero"`
	Strategy      *argo.SyncStrategy `json:"strategy,omitzero"`
	Resources     []argo.ResourceRef `json:"resources,omitempty"`
	Manifests     []string           `json:"manifests,omitempty"`
	Infos         []argo.NameValue   `json:"infos,omitempty"`
	RetryStrategy *argo.Retry        `json:"retryStrategy,omitzero"`
	// SyncOptions, if set, take the place of the spec's.
	SyncOptions *SyncOptions `json:"syncOptions,omitzero"`
}

// SyncOptions are options such as "PruneLast=true".
type SyncOptions struct {
	Items []string `json:"items"`
}

// Rollback syncs to an entry of the history.
type Rollback struct {
	AppRef
	ID     int64 `json:"id"`
	Prune  bool  `json:"prune,omitzero"`
	DryRun bool  `json:"dryRun,omitzero"`
}

// Pause makes automated sync rest, until a time if one is given.
type Pause struct {
	AppRef
	Reason string    `json:"reason,omitempty"`
	Until  time.Time `json:"until,omitzero"`
}

// A Preview is what a sync or a deletion would do.
type Preview struct {
	// Revisions are those that a sync would use, one for each source.
	Revisions []string      `json:"revisions,omitempty"`
	Steps     []PreviewStep `json:"steps"`
	// Unchanged counts the objects that a sync would leave as they are.
	Unchanged int `json:"unchanged"`
	// Faults would keep a sync from starting or succeeding, or make the list incomplete.
	Faults []Fault `json:"faults,omitempty"`
}

// What a step does to its object.
const (
	Create  = "create"
	Update  = "update"
	RunHook = "hook"
	Prune   = "prune"
	Delete  = "delete"
	Keep    = "keep" // it would be pruned or deleted, but for Note
)

// A PreviewStep is one object's part in a Preview.
type PreviewStep struct {
	ObjectRef
	Action  string   `json:"action"`
	Phase   string   `json:"phase,omitempty"`
	Wave    int      `json:"wave"`
	Changes []Change `json:"changes,omitempty"`
	Note    string   `json:"note,omitempty"`
	// Confirm is set where the step will wait for ConfirmDeletion.
	Confirm bool `json:"confirm,omitzero"`
}

// Why says what keeps an Application from being Synced and Healthy. It has no reasons if nothing does.
type Why struct {
	Summary string   `json:"summary"`
	Reasons []Reason `json:"reasons"`
}

// A Reason is one cause, with what can be done about it.
type Reason struct {
	Severity string     `json:"severity"` // error, warning or info
	Text     string     `json:"text"`
	Object   *ObjectRef `json:"object,omitzero"`
	Details  []string   `json:"details,omitempty"`
	Faults   []Fault    `json:"faults,omitempty"`
	Advice   string     `json:"advice,omitempty"`
}

// A Fault is an error, with its place in the source where that is known. Message repeats the place.
type Fault struct {
	Type    string       `json:"type,omitempty"` // of the condition that shows it
	Message string       `json:"message"`
	File    string       `json:"file,omitempty"`
	Line    int          `json:"line,omitzero"`
	Object  string       `json:"object,omitempty"`
	Field   string       `json:"field,omitempty"`
	Excerpt []SourceLine `json:"excerpt,omitempty"`
}

// A SourceLine is one line of a file.
type SourceLine struct {
	Number int    `json:"number"`
	Text   string `json:"text"`
}

// GetManifests renders an Application.
type GetManifests struct {
	AppRef
	At      Revisions `json:",embed"`
	NoCache bool      `json:"noCache,omitzero"`
}

// Manifests are rendered objects, each as JSON.
type Manifests struct {
	Manifests  []string `json:"manifests"`
	Namespace  string   `json:"namespace,omitempty"`
	Server     string   `json:"server,omitempty"`
	Revision   string   `json:"revision,omitempty"`
	SourceType string   `json:"sourceType,omitempty"`
}

// GetRevision asks about a revision of one source, from 0: of the spec, or of the history entry VersionID.
type GetRevision struct {
	AppRef
	Revision    string `json:"revision"`
	SourceIndex int    `json:"sourceIndex,omitzero"`
	VersionID   *int64 `json:"versionId,omitzero"`
}

// RevisionMetadata describes a commit.
type RevisionMetadata struct {
	Author  string    `json:"author,omitempty"`
	Date    time.Time `json:"date,omitzero"`
	Tags    []string  `json:"tags,omitempty"`
	Message string    `json:"message,omitempty"`
}

// ChartDetails describe a chart.
type ChartDetails struct {
	Description string   `json:"description,omitempty"`
	Home        string   `json:"home,omitempty"`
	Maintainers []string `json:"maintainers,omitempty"`
}

// AppWindows are the sync windows that select an Application.
type AppWindows struct {
	Active   []argo.SyncWindow `json:"activeWindows,omitempty"`
	Assigned []argo.SyncWindow `json:"assignedWindows,omitempty"`
	CanSync  bool              `json:"canSync"`
}

// Badge asks for the state of one Application, or of all those of some projects.
type Badge struct {
	Name      string   `json:"name,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Projects  []string `json:"project,omitempty"`
}
