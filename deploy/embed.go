// Package deploy holds the manifests that install Plumb.
package deploy

import "embed"

// CRDs holds crds/*.yaml: Application, AppProject and ApplicationSet, for a cluster that does not have Argo CD's.
//
//go:embed crds/*.yaml
var CRDs embed.FS

// Chart holds the Helm chart, in the folder "chart". It is the source of `plumb install` and of kustomize/.
//
//go:embed all:chart
var Chart embed.FS
