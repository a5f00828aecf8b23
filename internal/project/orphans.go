package project

import (
	"slices"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/glob"
	"github.com/plumbcd/plumb/manifest"
)

// Orphans says what is done about the objects of a destination namespace that no Application tracks.
type Orphans struct {
	// Enabled asks for them to be listed, and Warn for a condition as well.
	Enabled, Warn bool

	ignore []argo.ResourcePattern
}

// Orphans returns the project's settings for orphaned resources.
func (r *Rules) Orphans() Orphans {
	o := r.Spec.OrphanedResources
	if o == nil {
		return Orphans{}
	}
	return Orphans{Enabled: true, Warn: o.Warn != nil && *o.Warn, ignore: o.Ignore}
}

// Exempt reports whether an object is never an orphan: Kubernetes itself makes it, or the project ignores it.
func (o Orphans) Exempt(key manifest.Key) bool {
	switch key {
	case manifest.Key{Kind: "ServiceAccount", Namespace: key.Namespace, Name: "default"},
		manifest.Key{Kind: "ConfigMap", Namespace: key.Namespace, Name: "kube-root-ca.crt"},
		manifest.Key{Kind: "Service", Namespace: "default", Name: "kubernetes"}:
		return true
	}
	return slices.ContainsFunc(o.ignore, func(p argo.ResourcePattern) bool {
		return glob.Match(p.Group, key.Group) && (p.Kind == "" || glob.Match(p.Kind, key.Kind)) &&
			(p.Name == "" || glob.Match(p.Name, key.Name))
	})
}
