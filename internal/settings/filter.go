package settings

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/glob"
)

// A Filter says which kinds Plumb leaves alone.
type Filter struct{ exclusions, inclusions []filterRule }

// A filterRule's empty list matches everything.
type filterRule struct {
	Groups   []string `json:"apiGroups"`
	Kinds    []string `json:"kinds"`
	Clusters []string `json:"clusters"`
}

var alwaysExcluded = []filterRule{
	{Groups: []string{"events.k8s.io", "metrics.k8s.io"}},
	{Groups: []string{""}, Kinds: []string{"Event"}},
	{Groups: []string{"coordination.k8s.io"}, Kinds: []string{"Lease"}},
}

func parseFilter(in *argo.Installation) (Filter, error) {
	var f Filter
	read := func(key string, into *[]filterRule) error {
		return DecodeYAML(argo.SettingsConfigMap+" "+key, in.Setting(key), into)
	}
	err := errors.Join(read("resource.exclusions", &f.exclusions), read("resource.inclusions", &f.inclusions))
	f.exclusions = append(f.exclusions, alwaysExcluded...)
	return f, err
}

// Excludes reports whether a kind is to be left alone in a cluster.
func (f Filter) Excludes(server string, kind schema.GroupKind) bool {
	inCluster := func(r filterRule) bool { return matches(r.Clusters, server) }
	fits := func(r filterRule) bool {
		return inCluster(r) && matches(r.Groups, kind.Group) && matches(r.Kinds, kind.Kind)
	}
	return slices.ContainsFunc(f.exclusions, fits) ||
		slices.ContainsFunc(f.inclusions, inCluster) && !slices.ContainsFunc(f.inclusions, fits)
}

func matches(patterns []string, text string) bool {
	return len(patterns) == 0 || glob.Any(patterns, text)
}
