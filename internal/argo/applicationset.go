package argo

import (
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/manifest"
)

// An ApplicationSet makes Applications from a template and the parameters that its generators give.
type ApplicationSet struct {
	APIVersion string    `json:"apiVersion,omitempty"`
	Kind       string    `json:"kind,omitempty"`
	Meta       Meta      `json:"metadata"`
	Spec       SetSpec   `json:"spec"`
	Status     SetStatus `json:"status,omitzero"`
	// Fault says why the generators could not be read, if they could not.
	Fault error `json:"-"`
}

// DecodeApplicationSet reads an ApplicationSet. The CRD does not check nested generators, so one of the wrong shape is
// no error here, and can be shown in the set itself: see Fault.
func DecodeApplicationSet(data []byte) (*ApplicationSet, error) {
	var stored struct {
		ApplicationSet
		Spec struct {
			SetSpec
			Generators jsontext.Value `json:"generators"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	set := stored.ApplicationSet
	delete(set.Meta.Rest, "managedFields")
	set.Spec = stored.Spec.SetSpec
	set.Fault = decodePart("generators", stored.Spec.Generators, &set.Spec.Generators)
	return &set, nil
}

// SetSpec is what the user asks of an ApplicationSet.
type SetSpec struct {
	Generators []Generator `json:"generators"`
	// Template is an Application's metadata and spec, any of whose keys and strings may be templated.
	Template                     manifest.Object  `json:"template"`
	TemplatePatch                string           `json:"templatePatch,omitempty"`
	GoTemplate                   bool             `json:"goTemplate,omitzero"`
	GoTemplateOptions            []string         `json:"goTemplateOptions,omitempty"`
	SyncPolicy                   SetSyncPolicy    `json:"syncPolicy,omitzero"`
	Strategy                     SetStrategy      `json:"strategy,omitzero"`
	PreservedFields              PreservedFields  `json:"preservedFields,omitzero"`
	IgnoreApplicationDifferences []SetIgnoredPath `json:"ignoreApplicationDifferences,omitempty"`
	Rest                         Rest             `json:",embed"`
}

// ProjectName returns the template's project as it is written, which may be templated.
func (s *SetSpec) ProjectName() string {
	return (&Spec{Project: s.Template.String("spec", "project")}).ProjectName()
}

// SetSyncPolicy says what may be done to a set's Applications.
type SetSyncPolicy struct {
	PreserveResourcesOnDeletion bool   `json:"preserveResourcesOnDeletion,omitzero"`
	ApplicationsSync            string `json:"applicationsSync,omitempty"`
}

// PreservedFields names the keys of an Application's metadata that others may set.
type PreservedFields struct {
	Annotations []string `json:"annotations,omitempty"`
	Labels      []string `json:"labels,omitempty"`
}

// A SetIgnoredPath names fields that others may change, in one Application or without a name in all.
type SetIgnoredPath struct {
	Name              string   `json:"name,omitempty"`
	JSONPointers      []string `json:"jsonPointers,omitempty"`
	JQPathExpressions []string `json:"jqPathExpressions,omitempty"`
}

// SetStrategy says in which order a set's Applications are synced and deleted.
type SetStrategy struct {
	Type        string `json:"type,omitempty"`
	RollingSync struct {
		Steps []RolloutStep `json:"steps,omitempty"`
	} `json:"rollingSync,omitzero"`
	DeletionOrder string `json:"deletionOrder,omitempty"`
}

// A RolloutStep selects Applications by label. MaxUpdate is a count, or a string that holds a percentage.
type RolloutStep struct {
	MatchExpressions []Requirement  `json:"matchExpressions,omitempty"`
	MaxUpdate        jsontext.Value `json:"maxUpdate,omitzero"`
}

// A Selector is a label selector whose keys and values may be any text, such as a URL.
type Selector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty"`
	MatchExpressions []Requirement     `json:"matchExpressions,omitempty"`
}

// A Requirement is one expression of a Selector.
type Requirement struct {
	Key      string   `json:"key,omitempty"`
	Operator string   `json:"operator,omitempty"`
	Values   []string `json:"values,omitempty"`
}

// Empty reports whether the selector asks for nothing, and so matches everything.
func (s Selector) Empty() bool { return len(s.MatchLabels)+len(s.MatchExpressions) == 0 }

// Matches reports whether the labels meet every requirement. It fails for one that cannot be understood.
func (s Selector) Matches(labels map[string]string) (bool, error) {
	matches := true
	for key, want := range s.MatchLabels {
		value, present := labels[key]
		matches = matches && present && value == want
	}
	for _, r := range s.MatchExpressions {
		value, present := labels[r.Key]
		switch r.Operator {
		case "In", "NotIn":
			if len(r.Values) == 0 {
				return false, fmt.Errorf("the operator %s on %s has no values", r.Operator, r.Key)
			}
			matches = matches && (present && slices.Contains(r.Values, value)) == (r.Operator == "In")
		case "Exists", "DoesNotExist":
			matches = matches && present == (r.Operator == "Exists")
		default:
			return false, fmt.Errorf("the operator %q is none of In, NotIn, Exists and DoesNotExist", r.Operator)
		}
	}
	return matches, nil
}

// SetStatus is what the controller reports of an ApplicationSet.
type SetStatus struct {
	Conditions        []SetCondition   `json:"conditions,omitempty"`
	ApplicationStatus []RolloutStatus  `json:"applicationStatus,omitempty"`
	Resources         []ResourceStatus `json:"resources,omitempty"`
	ResourcesCount    int              `json:"resourcesCount,omitzero"`
	Health            AppHealth        `json:"health,omitzero"`
	Rest              Rest             `json:",embed"`
}

// DeletionNeedsConfirmation is the reason of a set's condition ErrorOccurred while a large deletion waits.
const DeletionNeedsConfirmation = "DeletionNeedsConfirmation"

// A SetCondition is one aspect of an ApplicationSet's state. Its status is True or False.
type SetCondition struct {
	Type               string    `json:"type"`
	Status             string    `json:"status"`
	Reason             string    `json:"reason"`
	Message            string    `json:"message"`
	LastTransitionTime time.Time `json:"lastTransitionTime,omitzero"`
}

// A RolloutStatus is where one Application stands in a RollingSync: Waiting, Pending, Progressing or Healthy.
type RolloutStatus struct {
	Application        string    `json:"application"`
	Status             string    `json:"status"`
	Step               string    `json:"step"`
	Message            string    `json:"message"`
	TargetRevisions    []string  `json:"targetRevisions"`
	LastTransitionTime time.Time `json:"lastTransitionTime,omitzero"`
}
