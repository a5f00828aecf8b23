package diff

import (
	"cmp"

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
