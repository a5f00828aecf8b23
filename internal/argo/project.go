package argo

// A Project (an AppProject) limits what its Applications may read and write, and when.
type Project struct {
	APIVersion string        `json:"apiVersion,omitempty"`
	Kind       string        `json:"kind,omitempty"`
	Meta       Meta          `json:"metadata"`
	Spec       ProjectSpec   `json:"spec"`
	Status     ProjectStatus `json:"status,omitzero"`
}

// ProjectSpec holds a project's rules.
type ProjectSpec struct {
	Description                string            `json:"description,omitempty"`
	SourceRepos                []string          `json:"sourceRepos,omitempty"`
	SourceNamespaces           []string          `json:"sourceNamespaces,omitempty"`
	Destinations               []Destination     `json:"destinations,omitempty"`
	ClusterResourceWhitelist   []ResourcePattern `json:"clusterResourceWhitelist,omitempty"`
	ClusterResourceBlacklist   []ResourcePattern `json:"clusterResourceBlacklist,omitempty"`
	NamespaceResourceBlacklist []ResourcePattern `json:"namespaceResourceBlacklist,omitempty"`
	// NamespaceResourceWhitelist permits everything when it is nil, and nothing when it is empty.
	NamespaceResourceWhitelist      []ResourcePattern           `json:"namespaceResourceWhitelist,omitzero"`
	PermitOnlyProjectScopedClusters bool                        `json:"permitOnlyProjectScopedClusters,omitzero"`
	DestinationServiceAccounts      []DestinationServiceAccount `json:"destinationServiceAccounts,omitempty"`
	SyncWindows                     []SyncWindow                `json:"syncWindows,omitempty"`
	OrphanedResources               *OrphanedResources          `json:"orphanedResources,omitzero"`
	Roles                           []ProjectRole               `json:"roles,omitempty"`
	SignatureKeys                   []SignatureKey              `json:"signatureKeys,omitempty"`
	SourceIntegrity                 *SourceIntegrity            `json:"sourceIntegrity,omitzero"`
	Rest                            Rest                        `json:",embed"`
}

// A ResourcePattern matches objects. An empty name matches every name.
type ResourcePattern struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
	Name  string `json:"name,omitempty"`
}

// A DestinationServiceAccount names the account to impersonate in matching destinations.
type DestinationServiceAccount struct {
	Server                string `json:"server"`
	Namespace             string `json:"namespace,omitempty"`
	DefaultServiceAccount string `json:"defaultServiceAccount"`
}

// A SyncWindow is a recurring time in which matching Applications may, or may not, sync.
type SyncWindow struct {
	Kind         string   `json:"kind,omitempty"`
	Schedule     string   `json:"schedule,omitempty"`
	Duration     string   `json:"duration,omitempty"`
	TimeZone     string   `json:"timeZone,omitempty"`
	Applications []string `json:"applications,omitempty"`
	Namespaces   []string `json:"namespaces,omitempty"`
	Clusters     []string `json:"clusters,omitempty"`
	AndOperator  bool     `json:"andOperator,omitzero"`
	ManualSync   bool     `json:"manualSync,omitzero"`
	SyncOverrun  bool     `json:"syncOverrun,omitzero"`
	Description  string   `json:"description,omitempty"`
	Rest         Rest     `json:",embed"`
}

// OrphanedResources asks for the objects of a destination namespace that no Application tracks.
type OrphanedResources struct {
	Warn   *bool             `json:"warn,omitzero"`
	Ignore []ResourcePattern `json:"ignore,omitempty"`
}

// A ProjectRole gives groups and tokens rights within the project.
type ProjectRole struct {
	Name        string         `json:"name"`
	Description string         `json:"description,omitempty"`
	Policies    []string       `json:"policies,omitempty"`
	Groups      []string       `json:"groups,omitempty"`
	JWTTokens   []ProjectToken `json:"jwtTokens,omitempty"`
	Rest        Rest           `json:",embed"`
}

// A ProjectToken records a token of a role. Its times are Unix seconds.
type ProjectToken struct {
	ID        string `json:"id,omitempty"`
	IssuedAt  int64  `json:"iat"`
	ExpiresAt int64  `json:"exp,omitzero"`
}

// ProjectStatus repeats the tokens of each role, so that they outlive a spec that is applied from git.
type ProjectStatus struct {
	JWTTokensByRole map[string]ProjectTokens `json:"jwtTokensByRole,omitempty"`
	Rest            Rest                     `json:",embed"`
}

// ProjectTokens are the tokens of one role.
type ProjectTokens struct {
	Items []ProjectToken `json:"items,omitempty"`
}

// A SignatureKey is a key that must have signed each commit. SourceIntegrity supersedes it.
type SignatureKey struct {
	KeyID string `json:"keyID"`
}

// SourceIntegrity says which sources must be signed.
type SourceIntegrity struct {
	Git  *GitIntegrity `json:"git,omitzero"`
	Rest Rest          `json:",embed"`
}

// GitIntegrity holds the policies for git sources.
type GitIntegrity struct {
	Policies []GitPolicy `json:"policies"`
}

// A GitPolicy demands signatures of matching repositories.
type GitPolicy struct {
	Repos []GitPolicyRepo `json:"repos"`
	GPG   *GPGPolicy      `json:"gpg,omitzero"`
	Rest  Rest            `json:",embed"`
}

// A GitPolicyRepo is a pattern of repository URLs.
type GitPolicyRepo struct {
	URL string `json:"url"`
}

// A GPGPolicy names the trusted keys, and what they must have signed: none, head or strict.
type GPGPolicy struct {
	Mode string   `json:"mode"`
	Keys []string `json:"keys"`
}
