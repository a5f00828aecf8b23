package api

import "github.com/plumbcd/plumb/internal/argo"

// SaveProject creates or updates a project. Name, if set, must be the project's.
type SaveProject struct {
	Name    string       `json:"name,omitempty"`
	Project argo.Project `json:"project"`
	Upsert  bool         `json:"upsert,omitzero"`
}

// DetailedProject is a project with what is scoped to it and what it inherits.
type DetailedProject struct {
	Project        *argo.Project   `json:"project"`
	GlobalProjects []*argo.Project `json:"globalProjects,omitempty"`
	Repositories   []Repository    `json:"repositories,omitempty"`
	Clusters       []Cluster       `json:"clusters,omitempty"`
}

// ProjectWindows are the sync windows of a project that are open now.
type ProjectWindows struct {
	Windows []argo.SyncWindow `json:"windows"`
}

// CreateProjectToken asks for a token of a role, which lasts ExpiresIn seconds, or for ever.
type CreateProjectToken struct {
	Project     string `json:"project"`
	Role        string `json:"role"`
	ID          string `json:"id,omitempty"`
	Description string `json:"description,omitempty"`
	ExpiresIn   int64  `json:"expiresIn,omitzero"`
}

// DeleteProjectToken revokes a token of a role, by its ID or else by when it was issued.
type DeleteProjectToken struct {
	Project  string `json:"project"`
	Role     string `json:"role"`
	IssuedAt int64  `json:"iat"`
	ID       string `json:"id,omitempty"`
}

// A SetRef names an ApplicationSet.
type SetRef struct {
	Name      string `json:"name"`
	Namespace string `json:"appsetNamespace,omitempty"`
}

// A SetQuery selects ApplicationSets.
type SetQuery struct {
	Name      string   `json:"name,omitempty"`
	Namespace string   `json:"appsetNamespace,omitempty"`
	Projects  []string `json:"projects,omitempty"`
	Selector  string   `json:"selector,omitempty"`
}

// A SetEvent is a change that a watch reports.
type SetEvent struct {
	Type           string               `json:"type"`
	ApplicationSet *argo.ApplicationSet `json:"applicationSet"`
}

// CreateSet makes an ApplicationSet. With DryRun it only lists, in the status, the Applications that it would make.
type CreateSet struct {
	ApplicationSet argo.ApplicationSet `json:"applicationSet" rest:"body"`
	Upsert         bool                `json:"upsert,omitzero"`
	DryRun         bool                `json:"dryRun,omitzero"`
}

// GenerateSet asks for the Applications that an ApplicationSet would make.
type GenerateSet struct {
	ApplicationSet argo.ApplicationSet `json:"applicationSet"`
}

// Generated are the Applications of an ApplicationSet.
type Generated struct {
	Applications []*argo.Application `json:"applications"`
}

// ConfirmSetDeletion lets a set delete more Applications than its limit allows. Its condition names the code.
type ConfirmSetDeletion struct {
	SetRef
	Code string `json:"code"`
}
