package generate

import (
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/internal/argo"
)

// Setting returns one of the ApplicationSet controller's keys in argocd-cmd-params-cm, such as "policy".
func Setting(in *argo.Installation, key string) string {
	return strings.TrimSpace(in.Param("applicationsetcontroller." + key))
}

func (r *run) setting(key string) string { return Setting(r.Installation, key) }

// Restricted reads a switch that holds sets back, and whose usual value does not. One that cannot be read holds.
func Restricted(setting string, usual bool) bool {
	value, err := strconv.ParseBool(strings.ToLower(setting))
	return setting != "" && (err != nil || value != usual)
}
