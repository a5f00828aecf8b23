// Package argo holds Argo CD's resources and settings, as Plumb reads and writes them.
// Its types are for github.com/go-json-experiment/json. Those that Plumb copies keep unknown members in Rest.
package argo

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/manifest"
)

// Rest holds the members of a JSON object that its struct does not declare.
type Rest = map[string]jsontext.Value

// Meta is the metadata of an Argo CD resource.
type Meta struct {
	Name              string            `json:"name,omitempty"`
	Namespace         string            `json:"namespace,omitempty"`
	UID               string            `json:"uid,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	Generation        int64             `json:"generation,omitzero"`
	CreationTimestamp time.Time         `json:"creationTimestamp,omitzero"`
	DeletionTimestamp time.Time         `json:"deletionTimestamp,omitzero"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
	Finalizers        []string          `json:"finalizers,omitempty"`
	OwnerReferences   []OwnerReference  `json:"ownerReferences,omitempty"`
	Rest              Rest              `json:",embed"`
}

// An OwnerReference names the object that another belongs to.
type OwnerReference struct {
	APIVersion         string `json:"apiVersion"`
	Kind               string `json:"kind"`
	Name               string `json:"name"`
	UID                string `json:"uid"`
	Controller         *bool  `json:"controller,omitzero"`
	BlockOwnerDeletion *bool  `json:"blockOwnerDeletion,omitzero"`
}

// An Application ties sources to a destination.
type Application struct {
	APIVersion string     `json:"apiVersion,omitempty"`
	Kind       string     `json:"kind,omitempty"`
	Meta       Meta       `json:"metadata"`
	Spec       Spec       `json:"spec"`
	Operation  *Operation `json:"operation,omitzero"`
	Status     Status     `json:"status,omitzero"`

	// Stored is set on an Application that DecodeApplication has read.
	Stored Stored `json:"-"`
}

// Key returns the Application's identity as an object of its cluster.
func (a *Application) Key() manifest.Key {
	return manifest.Key{Group: Applications.Group, Kind: Applications.Kind, Namespace: a.Meta.Namespace, Name: a.Meta.Name}
}

// InstanceName is the name by which objects are tracked to the Application.
func (a *Application) InstanceName(controlNamespace string) string {
	if a.Meta.Namespace == "" || a.Meta.Namespace == controlNamespace {
		return a.Meta.Name
	}
	return a.Meta.Namespace + "_" + a.Meta.Name
}

// Spec is what the user asks of an Application.
type Spec struct {
	Project              string              `json:"project"`
	Destination          Destination         `json:"destination"`
	Source               *Source             `json:"source,omitzero"`
	Sources              []Source            `json:"sources,omitempty"`
	SyncPolicy           *SyncPolicy         `json:"syncPolicy,omitzero"`
	IgnoreDifferences    []IgnoreDifferences `json:"ignoreDifferences,omitempty"`
	RevisionHistoryLimit *int                `json:"revisionHistoryLimit,omitzero"`
	Info                 []NameValue         `json:"info,omitempty"`
	Rest                 Rest                `json:",embed"`
}

// ProjectName returns the project, which is "default" where none is named.
func (s *Spec) ProjectName() string {
	if s.Project == "" {
		return "default"
	}
	return s.Project
}

// AllSources returns sources if there are any, else the single source.
func (s *Spec) AllSources() []Source { return allSources(s.Source, s.Sources) }

func allSources(one *Source, many []Source) []Source {
	if len(many) > 0 || one == nil {
		return many
	}
	return []Source{*one}
}

// The cluster that Plumb itself runs in.
const (
	InClusterServer = "https://kubernetes.default.svc"
	InClusterName   = "in-cluster"
)

// A Destination is a cluster, by server or by name, and a namespace in it.
type Destination struct {
	Server    string `json:"server,omitempty"`
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

// A NameValue is one entry of a list of named strings.
type NameValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// SyncPolicy says when and how an Application syncs.
type SyncPolicy struct {
	Automated                *Automated         `json:"automated,omitzero"`
	SyncOptions              []string           `json:"syncOptions,omitempty"`
	Retry                    *Retry             `json:"retry,omitzero"`
	ManagedNamespaceMetadata *NamespaceMetadata `json:"managedNamespaceMetadata,omitzero"`
	Rest                     Rest               `json:",embed"`
}

// Automated turns automated sync on, unless Enabled is false.
type Automated struct {
	Enabled    *bool `json:"enabled,omitzero"`
	Prune      bool  `json:"prune,omitzero"`
	SelfHeal   bool  `json:"selfHeal,omitzero"`
	AllowEmpty bool  `json:"allowEmpty,omitzero"`
}

// AutoSync returns the settings of automated sync, or nil where it is off.
func (s *Spec) AutoSync() *Automated {
	if s.SyncPolicy == nil {
		return nil
	}
	if a := s.SyncPolicy.Automated; a != nil && (a.Enabled == nil || *a.Enabled) {
		return a
	}
	return nil
}

// Options returns the Application's sync options.
func (s *Spec) Options() []string {
	if s.SyncPolicy == nil {
		return nil
	}
	return s.SyncPolicy.SyncOptions
}

// Retry says how often a failed sync is tried again. A negative limit means for ever.
type Retry struct {
	Limit   int      `json:"limit,omitzero"`
	Backoff *Backoff `json:"backoff,omitzero"`
	Refresh bool     `json:"refresh,omitzero"`
}

// Backoff spaces retries. Its durations are Go durations, or bare seconds.
type Backoff struct {
	Duration    string `json:"duration,omitempty"`
	Factor      *int   `json:"factor,omitzero"`
	MaxDuration string `json:"maxDuration,omitempty"`
}

// NamespaceMetadata is what CreateNamespace puts on the destination namespace.
type NamespaceMetadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// IgnoreDifferences hides fields of matching objects from the comparison.
type IgnoreDifferences struct {
	Group                 string   `json:"group,omitempty"`
	Kind                  string   `json:"kind"`
	Name                  string   `json:"name,omitempty"`
	Namespace             string   `json:"namespace,omitempty"`
	JSONPointers          []string `json:"jsonPointers,omitempty"`
	JQPathExpressions     []string `json:"jqPathExpressions,omitempty"`
	ManagedFieldsManagers []string `json:"managedFieldsManagers,omitempty"`
}
