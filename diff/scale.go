package diff

import (
	"cmp"
	"slices"

	"github.com/plumbcd/plumb/manifest"
)

// ScaleTarget returns the workload whose replicas an object sets: a HorizontalPodAutoscaler, a KEDA ScaledObject, any
// other kind that has spec.scaleTargetRef, a Flagger Canary or a DatadogPodAutoscaler.
func ScaleTarget(o manifest.Object) (manifest.Key, bool) {
	ref := o.Map("spec", "scaleTargetRef")
	if kind := o.Kind(); kind == "Canary" && o.GVK().Group == "flagger.app" || kind == "DatadogPodAutoscaler" {
		ref = o.Map("spec", "targetRef")
	}
	if ref.String("name") == "" {
		return manifest.Key{}, false
	}
	key := manifest.Key{
		Group: ref.GVK().Group, Kind: cmp.Or(ref.Kind(), "Deployment"),
		Namespace: o.Namespace(), Name: ref.String("name"),
	}
	// Old manifests leave the group out, or name one that these kinds have left.
	if (key.Group == "" || key.Group == "extensions") &&
		(key.Kind == "Deployment" || key.Kind == "StatefulSet" || key.Kind == "ReplicaSet") {
		key.Group = "apps"
	}
	return key, true
}

// LooksScaled reports whether a live object's replicas were last set by a controller, through the scale subresource.
// Whoever sets another count takes the field, and with it that entry of managedFields. Scaling to zero leaves
// no entry at all.
func LooksScaled(live manifest.Object) bool {
	return slices.ContainsFunc(live.Maps("metadata", "managedFields"), func(e manifest.Object) bool {
		return e.String("subresource") == "scale" && !(&entry{manager: e.String("manager")}).isPerson()
	})
}

// Rescales reports whether writing a manifest would change the replicas of live, unless they are spared.
func Rescales(o, live manifest.Object) bool {
	desired := Prepare(o, nil)
	spared, _, _ := Spare(desired, live, Sparing{Scaled: true}) // only a jq expression can fail
	return len(Compare(desired, live, Options{}).Changes) > len(Compare(spared, live, Options{}).Changes)
}
