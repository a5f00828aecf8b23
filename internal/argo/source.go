package argo

import "github.com/go-json-experiment/json/jsontext"

// A Source says where manifests come from, and how they are rendered.
type Source struct {
	RepoURL        string     `json:"repoURL"`
	Path           string     `json:"path,omitempty"`
	Chart          string     `json:"chart,omitempty"`
	TargetRevision string     `json:"targetRevision,omitempty"`
	TagPrefix      string     `json:"tagPrefix,omitempty"`
	Ref            string     `json:"ref,omitempty"`
	Name           string     `json:"name,omitempty"`
	Helm           *Helm      `json:"helm,omitzero"`
	Kustomize      *Kustomize `json:"kustomize,omitzero"`
	Directory      *Directory `json:"directory,omitzero"`
	Plugin         *Plugin    `json:"plugin,omitzero"`
	Rest           Rest       `json:",embed"`
}

// Helm holds the options of a chart.
type Helm struct {
	ReleaseName             string              `json:"releaseName,omitempty"`
	Namespace               string              `json:"namespace,omitempty"`
	ValueFiles              []string            `json:"valueFiles,omitempty"`
	Values                  string              `json:"values,omitempty"`
	ValuesObject            jsontext.Value      `json:"valuesObject,omitzero"`
	Parameters              []HelmParameter     `json:"parameters,omitempty"`
	FileParameters          []HelmFileParameter `json:"fileParameters,omitempty"`
	IgnoreMissingValueFiles bool                `json:"ignoreMissingValueFiles,omitzero"`
	SkipCrds                bool                `json:"skipCrds,omitzero"`
	SkipTests               bool                `json:"skipTests,omitzero"`
	SkipSchemaValidation    bool                `json:"skipSchemaValidation,omitzero"`
	PassCredentials         bool                `json:"passCredentials,omitzero"`
	KubeVersion             string              `json:"kubeVersion,omitempty"`
	APIVersions             []string            `json:"apiVersions,omitempty"`
	Version                 string              `json:"version,omitempty"`
	Rest                    Rest                `json:",embed"`
}

// A HelmParameter is one --set or --set-string.
type HelmParameter struct {
	Name        string `json:"name,omitempty"`
	Value       string `json:"value,omitempty"`
	ForceString bool   `json:"forceString,omitzero"`
}

// A HelmFileParameter is one --set-file.
type HelmFileParameter struct {
	Name string `json:"name,omitempty"`
	Path string `json:"path,omitempty"`
}

// Kustomize holds edits that are made to the kustomization before the build.
type Kustomize struct {
	NamePrefix                string             `json:"namePrefix,omitempty"`
	NameSuffix                string             `json:"nameSuffix,omitempty"`
	Namespace                 string             `json:"namespace,omitempty"`
	Images                    []string           `json:"images,omitempty"`
	Replicas                  []KustomizeReplica `json:"replicas,omitempty"`
	CommonLabels              map[string]string  `json:"commonLabels,omitempty"`
	CommonAnnotations         map[string]string  `json:"commonAnnotations,omitempty"`
	Patches                   []KustomizePatch   `json:"patches,omitempty"`
	Components                []string           `json:"components,omitempty"`
	ForceCommonLabels         bool               `json:"forceCommonLabels,omitzero"`
	ForceCommonAnnotations    bool               `json:"forceCommonAnnotations,omitzero"`
	LabelWithoutSelector      bool               `json:"labelWithoutSelector,omitzero"`
	LabelIncludeTemplates     bool               `json:"labelIncludeTemplates,omitzero"`
	CommonAnnotationsEnvsubst bool               `json:"commonAnnotationsEnvsubst,omitzero"`
	IgnoreMissingComponents   bool               `json:"ignoreMissingComponents,omitzero"`
	Version                   string             `json:"version,omitempty"`
	KubeVersion               string             `json:"kubeVersion,omitempty"`
	APIVersions               []string           `json:"apiVersions,omitempty"`
	Rest                      Rest               `json:",embed"`
}

// A KustomizeReplica sets the replicas of a workload. Count is a number, or a string that holds one.
type KustomizeReplica struct {
	Name  string         `json:"name"`
	Count jsontext.Value `json:"count"`
}

// A KustomizePatch is one entry of a kustomization's patches.
type KustomizePatch struct {
	Path    string           `json:"path,omitempty"`
	Patch   string           `json:"patch,omitempty"`
	Target  *KustomizeTarget `json:"target,omitzero"`
	Options map[string]bool  `json:"options,omitempty"`
}

// A KustomizeTarget selects the objects that a patch applies to.
type KustomizeTarget struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Name               string `json:"name,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// Directory holds the options of a folder of plain manifests and Jsonnet.
type Directory struct {
	Recurse bool    `json:"recurse,omitzero"`
	Include string  `json:"include,omitempty"`
	Exclude string  `json:"exclude,omitempty"`
	Jsonnet Jsonnet `json:"jsonnet,omitzero"`
	Rest    Rest    `json:",embed"`
}

// Jsonnet holds the variables and library folders of Jsonnet files.
type Jsonnet struct {
	ExtVars []JsonnetVar `json:"extVars,omitempty"`
	TLAs    []JsonnetVar `json:"tlas,omitempty"`
	Libs    []string     `json:"libs,omitempty"`
}

// A JsonnetVar is a string, or with Code an expression.
type JsonnetVar struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Code  bool   `json:"code,omitzero"`
}

// Plugin selects a config management plugin.
type Plugin struct {
	Name       string            `json:"name,omitempty"`
	Env        []NameValue       `json:"env,omitempty"`
	Parameters []PluginParameter `json:"parameters,omitempty"`
	Rest       Rest              `json:",embed"`
}

// A PluginParameter holds a string, a list or a map.
type PluginParameter struct {
	Name   string            `json:"name,omitempty"`
	String *string           `json:"string,omitzero"`
	Array  []string          `json:"array,omitzero"`
	Map    map[string]string `json:"map,omitzero"`
}
