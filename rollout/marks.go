package rollout

import (
	"slices"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

// The annotations that steer a rollout.
const (
	waveAnnotation         = "argocd.argoproj.io/sync-wave"
	hookAnnotation         = "argocd.argoproj.io/hook"
	deletePolicyAnnotation = "argocd.argoproj.io/hook-delete-policy"
	optionsAnnotation      = "argocd.argoproj.io/sync-options"
	// RemoveAddedAnnotation makes drift of the fields that people have added to an object by hand.
	RemoveAddedAnnotation = "plumb.dev/remove-added-fields"

	helmWeightAnnotation       = "helm.sh/hook-weight"
	helmHookAnnotation         = "helm.sh/hook"
	helmDeletePolicyAnnotation = "helm.sh/hook-delete-policy"
	helmKeepAnnotation         = "helm.sh/resource-policy"
)

// A Stage is a phase of a sync, or a moment of a deletion, at which a hook runs.
type Stage string

// The stages. Objects that are no hooks belong to Sync.
const (
	PreSync    Stage = "PreSync"
	Sync       Stage = "Sync"
	PostSync   Stage = "PostSync"
	SyncFail   Stage = "SyncFail"
	PreDelete  Stage = "PreDelete"
	PostDelete Stage = "PostDelete"
)

var stageOrder = []Stage{PreSync, Sync, PostSync, SyncFail, PreDelete, PostDelete}

var helmStages = map[string]Stage{
	"pre-install": PreSync, "pre-upgrade": PreSync, "post-install": PostSync, "post-upgrade": PostSync,
	"pre-delete": PreDelete, "post-delete": PostDelete,
}

// A deletePolicy says when a hook's object is deleted.
type deletePolicy uint8

const (
	beforeCreation deletePolicy = 1 << iota
	onSuccess
	onFailure
)

var deletePolicies = map[string]deletePolicy{
	"BeforeHookCreation": beforeCreation, "HookSucceeded": onSuccess, "HookFailed": onFailure,
	"before-hook-creation": beforeCreation, "hook-succeeded": onSuccess, "hook-failed": onFailure,
}

// Marks are what an object's annotations say of its place in a rollout.
type Marks struct {
	Wave int
	// Hook is set for an object that is no part of the desired state. It runs at Stages, which may be none.
	Hook    bool
	Stages  []Stage
	Options Options

	// Unread lists the values of these annotations that mean nothing, such as misspelt ones.
	Unread []string

	policy            deletePolicy
	keep, removeAdded bool
}

// MarksOf reads an object's marks.
func MarksOf(o manifest.Object) Marks {
	annotations := o.Map("metadata", "annotations")
	list := func(name string) []string {
		return strings.FieldsFunc(annotations.String(name), func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
	}
	marks := Marks{
		Options: list(optionsAnnotation), keep: annotations.String(helmKeepAnnotation) == "keep",
		removeAdded: annotations.String(RemoveAddedAnnotation) == "true",
	}
	for _, name := range []string{helmWeightAnnotation, waveAnnotation} {
		if wave, err := strconv.Atoi(strings.TrimSpace(annotations.String(name))); err == nil {
			marks.Wave = wave
		} else if annotations.String(name) != "" {
			marks.unread(name, annotations.String(name))
		}
	}
	own, helm := list(hookAnnotation), list(helmHookAnnotation)
	marks.Hook = len(own) > 0 || len(helm) > 0 && !slices.Contains(helm, "crd-install")
	if !marks.Hook {
		return marks
	}
	for _, stage := range stageOrder {
		byHelm := len(own) == 0 && slices.ContainsFunc(helm, func(name string) bool { return helmStages[name] == stage })
		if byHelm || slices.Contains(own, string(stage)) {
			marks.Stages = append(marks.Stages, stage)
		}
	}
	for _, name := range own {
		if name != "Skip" && !slices.Contains(stageOrder, Stage(name)) {
			marks.unread(hookAnnotation, name)
		}
	}
	for _, annotation := range []string{deletePolicyAnnotation, helmDeletePolicyAnnotation} {
		for _, name := range list(annotation) {
			if marks.policy |= deletePolicies[name]; deletePolicies[name] == 0 {
				marks.unread(annotation, name)
			}
		}
	}
	if marks.policy == 0 {
		marks.policy = beforeCreation
	}
	return marks
}

func (m *Marks) unread(annotation, value string) {
	m.Unread = append(m.Unread, annotation+": "+strconv.Quote(value))
}

// RunsAt reports whether the object is a hook of that stage.
func (m Marks) RunsAt(stage Stage) bool { return slices.Contains(m.Stages, stage) }

// Options are sync options, such as "Prune=false". Of two for one name, the later counts.
type Options []string

// Value returns what an option is set to, or "".
func (o Options) Value(name string) string {
	for _, option := range slices.Backward(o) {
		if key, value, _ := strings.Cut(option, "="); key == name {
			return value
		}
	}
	return ""
}

// On reports whether an option is set to true.
func (o Options) On(name string) bool { return o.Value(name) == "true" }

// With returns o, overridden by an object's own options.
func (o Options) With(own Options) Options { return slices.Concat(o, own) }

// optionValues lists the sync options and the values that each can take.
var optionValues = map[string][]string{
	"Prune": {"true", "false", "confirm"}, "Delete": {"true", "false", "confirm"},
	"PrunePropagationPolicy": {"foreground", "background", "orphan"},
	"CreateNamespace":        nil, "PruneLast": nil, "RespectIgnoreDifferences": nil, "Replace": nil, "Force": nil,
	"Validate": nil, "SkipDryRunOnMissingResource": nil, "FailOnSharedResource": nil,
	// These choose between ways of writing, where Plumb has one way that does what each asks for.
	"ServerSideApply": nil, "ApplyOutOfSyncOnly": nil, "ClientSideApplyMigration": nil,
}

// Unknown returns the options that mean nothing, such as misspelt ones.
func (o Options) Unknown() []string {
	var unknown []string
	for _, option := range o {
		name, value, _ := strings.Cut(option, "=")
		values, known := optionValues[name]
		if values == nil {
			values = []string{"true", "false"}
		}
		if !known || !slices.Contains(values, value) {
			unknown = append(unknown, option)
		}
	}
	return unknown
}
