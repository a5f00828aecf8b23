package argo

import (
	"fmt"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

// The marks that tie an object to its Application.
const (
	TrackingAnnotation     = "argocd.argoproj.io/tracking-id"
	InstallationAnnotation = "argocd.argoproj.io/installation-id"
	DefaultInstanceLabel   = "app.kubernetes.io/instance"

	maxLabelLength = 63
)

// Tracking is how objects are tied to Applications. The zero Tracking uses the annotation alone.
type Tracking struct {
	Label          string // the key of the instance label, or empty for none
	LabelOnly      bool
	InstallationID string
}

// TrackingOf reads the tracking method from argocd-cm.
func TrackingOf(in *Installation) (Tracking, error) {
	tracking := Tracking{Label: in.Setting("application.instanceLabelKey"), InstallationID: in.Setting("installationID")}
	if tracking.Label == "" {
		tracking.Label = DefaultInstanceLabel
	}
	switch method := in.Setting("application.resourceTrackingMethod"); method {
	case "", "annotation":
		tracking.Label = ""
	case "label":
		tracking.LabelOnly = true
	case "annotation+label":
	default:
		return Tracking{}, fmt.Errorf("%s: application.resourceTrackingMethod is %q, but must be annotation, label or "+
			"annotation+label", SettingsConfigMap, method)
	}
	return tracking, nil
}

// Mark ties an object to an Application, whose destination is namespace. CRDs stay untracked, so none is ever pruned.
func (t Tracking) Mark(o manifest.Object, instance, namespace string) {
	key := o.Key()
	if key.Kind == "CustomResourceDefinition" && key.Group == "apiextensions.k8s.io" {
		return
	}
	// Metadata of the wrong shape is left as it is, for the check to name.
	set := func(section, name, value string) {
		if o.Get("metadata", section) == nil || o.Map("metadata", section) != nil {
			o.Set(value, "metadata", section, name)
		}
	}
	if t.LabelOnly {
		set("labels", t.Label, instance)
		return
	}
	if t.Label != "" {
		set("labels", t.Label, strings.TrimRight(instance[:min(len(instance), maxLabelLength)], "-_."))
	}
	if key.Namespace != "" {
		namespace = key.Namespace
	}
	set("annotations", TrackingAnnotation, instance+":"+key.Group+"/"+key.Kind+":"+namespace+"/"+key.Name)
	if t.InstallationID != "" {
		set("annotations", InstallationAnnotation, t.InstallationID)
	}
}

// Owner returns the instance name of the Application that an object is tied to, or "". A tracking id counts only if
// it describes the object that carries it, since operators copy annotations to the objects that they make.
func (t Tracking) Owner(key manifest.Key, labels, annotations map[string]string) string {
	if t.LabelOnly {
		return labels[t.Label]
	}
	if annotations[InstallationAnnotation] != t.InstallationID {
		return ""
	}
	instance, rest, _ := strings.Cut(annotations[TrackingAnnotation], ":")
	groupKind, place, _ := strings.Cut(rest, ":")
	group, kind, _ := strings.Cut(groupKind, "/")
	namespace, name, _ := strings.Cut(place, "/")
	if group != key.Group || kind != key.Kind || name != key.Name || key.Namespace != "" && namespace != key.Namespace {
		return ""
	}
	return instance
}

// OwnerOf is Owner for a decoded object.
func (t Tracking) OwnerOf(o manifest.Object) string {
	return t.Owner(o.Key(), map[string]string{t.Label: o.Label(t.Label)}, map[string]string{
		TrackingAnnotation: o.Annotation(TrackingAnnotation), InstallationAnnotation: o.Annotation(InstallationAnnotation),
	})
}
