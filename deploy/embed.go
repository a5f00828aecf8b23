// Package deploy holds the manifests that install Plumb.
package deploy

import "embed"

// CRDs holds crds/*.yaml: Application, AppProject and ApplicationSet, for a cluster that does not have Argo CD's.
//
//go:embed crds/*.yaml
var CRDs embed.FS
