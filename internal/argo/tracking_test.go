package argo

import (
	"flag"
	"testing"

	"pgregory.net/rapid"

	"github.com/plumbcd/plumb/manifest"
)

func TestAMarkTiesOnlyTheObjectThatItWasMadeFor(t *testing.T) {
	_ = flag.Set("rapid.seed", "1")
	rapid.Check(t, func(t *rapid.T) {
		tracking := Tracking{
			Label:          rapid.SampledFrom([]string{"", DefaultInstanceLabel}).Draw(t, "label"),
			InstallationID: rapid.SampledFrom([]string{"", "east"}).Draw(t, "installation"),
		}
		instance := rapid.StringMatching(`([a-z]{1,40}_)?[a-z][a-z.-]{0,80}`).Draw(t, "instance")
		o := manifest.Object{"apiVersion": rapid.SampledFrom([]string{"v1", "a.example/v1"}).Draw(t, "apiVersion"), "kind": "Thing"}
		o.Set(rapid.StringMatching(`[a-z:.]{1,12}`).Draw(t, "name"), "metadata", "name")
		o.Set(rapid.SampledFrom([]string{"", "shop"}).Draw(t, "namespace"), "metadata", "namespace")
		tracking.Mark(o, instance, "destination")

		if got := tracking.OwnerOf(o); got != instance {
			t.Fatalf("the owner is %q", got)
		}
		if label := o.Label(DefaultInstanceLabel); len(label) > maxLabelLength {
			t.Fatalf("the label has %d characters", len(label))
		}
		if got := (Tracking{InstallationID: "west"}).OwnerOf(o); got != "" {
			t.Fatalf("another installation takes it for %q's", got)
		}
		o.Set("copy-"+o.Name(), "metadata", "name")
		if got := tracking.OwnerOf(o); got != "" {
			t.Fatalf("a copy belongs to %q", got)
		}
	})
}
