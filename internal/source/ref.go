package source

import (
	"strings"

	"github.com/plumbcd/plumb/internal/argo"
)

// A Ref names a tree as a user wrote it.
type Ref struct {
	URL       string
	Revision  string // a branch, tag, commit, version, digest or range; empty for the default
	Chart     string // set for a chart in a Helm repository or an OCI registry
	TagPrefix string // limits a range to the git tags that start with it
	Project   string // selects the credentials
	Anonymous bool   // uses no credentials at all
	// PassCredentials sends a Helm repository's credentials to the other hosts that its index names.
	PassCredentials bool
}

// RefOf returns what an Application's source refers to.
func RefOf(s argo.Source, project string) Ref {
	ref := Ref{URL: s.RepoURL, Revision: s.TargetRevision, Chart: s.Chart, TagPrefix: s.TagPrefix, Project: project}
	if strings.HasPrefix(s.RepoURL, "oci://") {
		ref.Chart = "" // in an Application, unlike in Chart.yaml, such a URL names the artifact itself
	}
	ref.PassCredentials = ref.Chart != "" && s.Helm != nil && s.Helm.PassCredentials
	return ref
}

// A Snapshot is a Ref's content at one moment.
type Snapshot struct {
	Revision string // a commit, a chart's version or a digest
	Tree     Tree   // for a chart, its root is the chart's folder
}
