package rollout

import (
	"slices"

	"github.com/plumbcd/plumb/manifest"
)

// Images returns the container images that a Pod or a workload runs.
func Images(o manifest.Object) []string {
	var images []string
	for _, pod := range []manifest.Object{
		o.Map("spec"), o.Map("spec", "template", "spec"), o.Map("spec", "jobTemplate", "spec", "template", "spec"),
	} {
		for _, container := range slices.Concat(pod.Maps("initContainers"), pod.Maps("containers")) {
			if image := container.String("image"); image != "" && !slices.Contains(images, image) {
				images = append(images, image)
			}
		}
	}
	return images
}
