package source

import (
	"cmp"

	"github.com/Masterminds/semver/v3"
)

func isVersion(text string) bool {
	_, err := semver.NewVersion(text)
	return err == nil
}

// parseRange returns nil unless revision is a range. One version, such as 1.2 or v1.2.3, is a name.
func parseRange(revision string) *semver.Constraints {
	if isVersion(revision) {
		return nil
	}
	wanted, _ := semver.NewConstraint(revision)
	return wanted
}

// InRange reports whether revision is a range of versions that includes version.
func InRange(revision, version string) bool {
	wanted := parseRange(revision)
	return wanted != nil && highest(wanted, []string{version}) != ""
}

// highest returns the highest version in a range, as it is written, or "". Their order plays no part.
func highest(wanted *semver.Constraints, versions []string) string {
	var best *semver.Version
	for _, text := range versions {
		v, err := semver.NewVersion(text)
		if err == nil && wanted.Check(v) && (best == nil ||
			cmp.Or(v.Compare(best), cmp.Compare(text, best.Original())) > 0) {
			best = v
		}
	}
	if best == nil {
		return ""
	}
	return best.Original()
}
