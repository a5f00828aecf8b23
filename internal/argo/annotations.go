package argo

import (
	"fmt"
	"time"
)

// Argo CD's annotations and finalizers on an Application.
const (
	RefreshAnnotation       = "argocd.argoproj.io/refresh"
	SkipReconcileAnnotation = "argocd.argoproj.io/skip-reconcile"

	// ResourcesFinalizer makes a deletion cascade. It may end in /foreground or /background.
	ResourcesFinalizer  = "resources-finalizer.argocd.argoproj.io"
	PreDeleteFinalizer  = "pre-delete-finalizer.argocd.argoproj.io"
	PostDeleteFinalizer = "post-delete-finalizer.argocd.argoproj.io"
	// CleanupSuffix makes of a delete hook's finalizer the one that lasts until the hook's objects are cleaned up.
	CleanupSuffix = "/cleanup"
)

// Plumb's own options, as annotations on an Application.
const (
	OwnPrefix = "plumb.dev/"

	// PausedAnnotation holds the reason for which automated sync rests, until PausedUntilAnnotation if that is set.
	PausedAnnotation      = OwnPrefix + "paused"
	PausedUntilAnnotation = OwnPrefix + "paused-until"
	// DependsOnAnnotation lists the Applications that must be Synced and Healthy before this one syncs.
	DependsOnAnnotation = OwnPrefix + "depends-on"
	// HoldRollbackAnnotation keeps automated sync from undoing a rollback until the source changes.
	HoldRollbackAnnotation = OwnPrefix + "hold-rollback"
	// RemoveAddedAnnotation makes drift of the fields that people have added by hand.
	RemoveAddedAnnotation = OwnPrefix + "remove-added-fields"
	// LookupAnnotation turns on Helm's lookup function.
	LookupAnnotation = OwnPrefix + "helm-lookup"
	// ValuesFromAnnotation lists the ConfigMaps and Secrets that hold Helm values.
	ValuesFromAnnotation = OwnPrefix + "values-from"
	// PatchesAnnotation lists Kustomize patches for the output of any render.
	PatchesAnnotation = OwnPrefix + "patches"
)

// OwnAnnotations lists Plumb's annotations on an Application.
var OwnAnnotations = []string{
	PausedAnnotation, PausedUntilAnnotation, DependsOnAnnotation, HoldRollbackAnnotation, RemoveAddedAnnotation,
	LookupAnnotation, ValuesFromAnnotation, PatchesAnnotation,
}

// The types of condition that are Plumb's own. Argo CD's clients show them as warnings.
const (
	// ManifestWarning names faults in manifests, which fail a sync that would write them.
	ManifestWarning = "ManifestWarning"
	// SettingWarning names what the Application asks for and Plumb does not honour.
	SettingWarning = "SettingWarning"
	// ComparisonWarning says why a comparison rests on less than it should.
	ComparisonWarning = "ComparisonWarning"
	// AddedFieldsWarning lists the fields that people have added by hand.
	AddedFieldsWarning = "AddedFieldsWarning"
	// DriftWarning names the fields that keep being changed back, and by whom.
	DriftWarning = "DriftWarning"
	// SyncHeldWarning says why an automated sync does not start.
	SyncHeldWarning = "SyncHeldWarning"
	// ShadowWarning says where a shadow disagrees with the stored status, and what it would do. It is never stored.
	ShadowWarning = "ShadowWarning"
	// DeletionWarning says what a deletion waits for.
	DeletionWarning = "DeletionWarning"
	// ConfirmationWarning is there while a prune or the deletion waits for a confirmation.
	ConfirmationWarning = "ConfirmationWarning"
)

// Pause returns why automated sync rests at a time, or nil, and when that ends (zero for never).
func (a *Application) Pause(now time.Time) (until time.Time, why error) {
	if !a.HasPause() {
		return until, nil
	}
	reason := a.Meta.Annotations[PausedAnnotation]
	text, limited := a.Meta.Annotations[PausedUntilAnnotation]
	until, err := time.Parse(time.RFC3339, text)
	switch {
	case !limited:
		return until, fmt.Errorf("automated sync is paused: %s", reason)
	case err != nil:
		return until, fmt.Errorf("automated sync is paused for good, since %s is no RFC 3339 time: %s",
			PausedUntilAnnotation, reason)
	case now.Before(until):
		return until, fmt.Errorf("automated sync is paused until %s: %s", text, reason)
	default:
		return time.Time{}, nil
	}
}

// HasPause reports whether the Application carries a pause, which may have expired.
func (a *Application) HasPause() bool { return HoldsPause(a.Meta.Annotations) }

// HoldsPause is HasPause for an Application's annotations, as strings or as JSON values.
func HoldsPause[V any](annotations map[string]V) bool {
	reason, paused := annotations[PausedAnnotation]
	_, limited := annotations[PausedUntilAnnotation]
	return (paused || limited) && any(reason) != "false"
}
