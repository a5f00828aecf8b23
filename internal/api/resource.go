package api

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/action"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

// An ObjectRef names an object. Only a live one has a UID.
type ObjectRef struct {
	Group     string `json:"group,omitempty"`
	Version   string `json:"version,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	UID       string `json:"uid,omitempty"`
}

// RefOf returns the reference to an object.
func RefOf(key manifest.Key, version string) ObjectRef {
	return ObjectRef{Group: key.Group, Version: version, Kind: key.Kind, Namespace: key.Namespace, Name: key.Name}
}

// Key returns the identity of the object.
func (r ObjectRef) Key() manifest.Key {
	return manifest.Key{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

// A Tree is an Application's objects and all that they own.
type Tree struct {
	Nodes         []Node `json:"nodes"`
	OrphanedNodes []Node `json:"orphanedNodes,omitempty"`
}

// A Node is one object of a Tree. Those of the Application itself have no parents within it.
type Node struct {
	ObjectRef
	ParentRefs      []ObjectRef      `json:"parentRefs,omitempty"`
	Info            []argo.NameValue `json:"info,omitempty"`
	NetworkingInfo  *Networking      `json:"networkingInfo,omitzero"`
	ResourceVersion string           `json:"resourceVersion,omitempty"`
	Images          []string         `json:"images,omitempty"`
	Health          *argo.AppHealth  `json:"health,omitzero"`
	CreatedAt       time.Time        `json:"createdAt,omitzero"`
	// Containers names those of a Pod, its init containers last.
	Containers []string `json:"containers,omitempty"`
}

// Networking says how traffic reaches an object.
type Networking struct {
	TargetLabels map[string]any    `json:"targetLabels,omitempty"`
	Labels       map[string]any    `json:"labels,omitempty"`
	Ingress      []manifest.Object `json:"ingress,omitempty"`
	ExternalURLs []string          `json:"externalURLs,omitempty"`
}

// A ResourceQuery selects some of an Application's objects. An empty field matches any.
type ResourceQuery struct {
	App          string `json:"applicationName"`
	AppNamespace string `json:"appNamespace,omitempty"`
	Project      string `json:"project,omitempty"`
	Group        string `json:"group,omitempty"`
	Kind         string `json:"kind,omitempty"`
	Namespace    string `json:"namespace,omitempty"`
	Name         string `json:"name,omitempty"`
	// ChangesOnly leaves out the objects that are in sync, and the states of the others.
	ChangesOnly bool `json:"changesOnly,omitzero"`
	// At compares other revisions than those of the last comparison.
	At Revisions `json:",embed"`
}

// Ref returns the Application of the query.
func (q ResourceQuery) Ref() AppRef { return AppRef{q.App, q.AppNamespace, q.Project} }

// Resources returns the query for all objects of an Application.
func (r AppRef) Resources() ResourceQuery {
	return ResourceQuery{App: r.Name, AppNamespace: r.AppNamespace, Project: r.Project}
}

// A ResourceDiff compares one object with its source. The states are JSON, and "null" where there is none.
type ResourceDiff struct {
	ObjectRef
	TargetState         string `json:"targetState,omitempty"`
	LiveState           string `json:"liveState,omitempty"`
	NormalizedLiveState string `json:"normalizedLiveState,omitempty"`
	PredictedLiveState  string `json:"predictedLiveState,omitempty"`
	Hook                bool   `json:"hook,omitzero"`
	Modified            bool   `json:"modified,omitzero"`
	ResourceVersion     string `json:"resourceVersion,omitempty"`

	// Action is Create, Update or Prune for an object that is OutOfSync.
	Action  string   `json:"action,omitempty"`
	File    string   `json:"file,omitempty"`
	Line    int      `json:"line,omitzero"`
	Changes []Change `json:"changes,omitempty"`
	// Added lists the fields that people have added by hand, which a sync leaves alone.
	Added   []Change `json:"added,omitempty"`
	Faults  []Fault  `json:"faults,omitempty"`
	Warning string   `json:"warning,omitempty"`
}

// A Change is one field that a sync would write. Live is absent for a new field, and Desired for one that goes.
type Change struct {
	Path    string         `json:"path"`
	Live    jsontext.Value `json:"live,omitzero"`
	Desired jsontext.Value `json:"desired,omitzero"`
	File    string         `json:"file,omitempty"`
	Line    int            `json:"line,omitzero"`
	// Manager last wrote the live field.
	Manager string `json:"manager,omitempty"`
}

// A ResourceRef names one object in an Application's tree.
type ResourceRef struct {
	AppRef
	Group        string `json:"group,omitempty"`
	Version      string `json:"version,omitempty"`
	Kind         string `json:"kind,omitempty"`
	Namespace    string `json:"namespace,omitempty"`
	ResourceName string `json:"resourceName,omitempty"`
}

// Key returns the identity of the object.
func (r ResourceRef) Key() manifest.Key {
	return manifest.Key{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.ResourceName}
}

// A Resource is a live object as JSON.
type Resource struct {
	Manifest string `json:"manifest"`
}

// PatchResource changes a live object. PatchType is a media type, such as application/merge-patch+json.
type PatchResource struct {
	ResourceRef
	Patch     string `json:"patch" rest:"body"`
	PatchType string `json:"patchType,omitempty"`
}

// DeleteResource deletes a live object. Force waits neither for dependents nor for a grace period.
type DeleteResource struct {
	ResourceRef
	Force  bool `json:"force,omitzero"`
	Orphan bool `json:"orphan,omitzero"`
}

// Actions are what can be done to an object.
type Actions struct {
	Actions []action.Action `json:"actions"`
}

// RunAction runs an action on an object.
type RunAction struct {
	ResourceRef
	Action     string           `json:"action"`
	Parameters []argo.NameValue `json:"resourceActionParameters,omitempty"`
}

// RunPlainAction is the older form of RunAction, whose body is the action's name.
type RunPlainAction struct {
	ResourceRef
	Action string `json:"action" rest:"body"`
}

// An EventQuery asks for the Events of an object in the tree, or without one for those of the Application.
type EventQuery struct {
	AppRef
	ResourceNamespace string `json:"resourceNamespace,omitempty"`
	ResourceName      string `json:"resourceName,omitempty"`
	ResourceUID       string `json:"resourceUID,omitempty"`
}

// An Event is a Kubernetes Event.
type Event struct {
	Meta     argo.Meta   `json:"metadata"`
	Involved Involved    `json:"involvedObject"`
	Source   EventSource `json:"source"`
	Type     string      `json:"type,omitempty"`
	Reason   string      `json:"reason,omitempty"`
	Message  string      `json:"message,omitempty"`
	Count    int         `json:"count,omitzero"`
	First    time.Time   `json:"firstTimestamp,omitzero"`
	Last     time.Time   `json:"lastTimestamp,omitzero"`
	Rest     argo.Rest   `json:",embed"`
}

// Involved is the object that an Event is about.
type Involved struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
	UID        string `json:"uid,omitempty"`
	FieldPath  string `json:"fieldPath,omitempty"`
}

// An EventSource is who reported an Event.
type EventSource struct {
	Component string `json:"component,omitempty"`
	Host      string `json:"host,omitempty"`
}

// A LogQuery asks for the logs of one Pod, of the Pods below an object, or of all the Application's Pods.
type LogQuery struct {
	ResourceRef
	PodName      string    `json:"podName,omitempty"`
	Container    string    `json:"container,omitempty"`
	SinceSeconds int64     `json:"sinceSeconds,omitzero"`
	SinceTime    int64     `json:"sinceTime.seconds,omitzero"` // Unix seconds
	UntilTime    time.Time `json:"untilTime,omitzero"`
	TailLines    int64     `json:"tailLines,omitzero"`
	Follow       bool      `json:"follow,omitzero"`
	Previous     bool      `json:"previous,omitzero"`
	// Filter keeps the lines that hold it, or after a "!" those that do not.
	Filter    string `json:"filter,omitempty"`
	MatchCase bool   `json:"matchCase,omitzero"`
}

// A LogEntry is one line of a log. An entry that is Last has no content.
type LogEntry struct {
	Content      string    `json:"content"`
	TimeStamp    time.Time `json:"timeStamp"`
	TimeStampStr string    `json:"timeStampStr"`
	PodName      string    `json:"podName"`
	Last         bool      `json:"last"`
}
