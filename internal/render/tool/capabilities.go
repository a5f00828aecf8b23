package tool

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

// capabilities is Helm's .Capabilities, with a list of APIs that notes what it is asked. A chart that asks about one
// API is then not rendered again, with new random values, whenever the cluster gains another.
type capabilities struct {
	KubeVersion common.KubeVersion
	APIVersions apiSet
	HelmVersion any
}

type apiSet []string

// asking is where an apiSet takes its notes. Templates range over the set, so it can be nothing but a slice.
var asking *Outcome

// Has reports whether the cluster serves a group and version, or a kind in one.
func (s apiSet) Has(api string) bool {
	if !slices.Contains(asking.AskedAPIs, api) {
		asking.AskedAPIs = append(asking.AskedAPIs, api)
	}
	return slices.Contains(s, api)
}

// MarshalJSON is called when a template prints or hashes its whole context.
func (s apiSet) MarshalJSON() ([]byte, error) {
	asking.UsedAllAPIs, asking.UsedKubeVersion = true, true
	return json.Marshal([]string(s))
}

var helmVersion = sync.OnceValue(func() any {
	version := common.DefaultCapabilities.HelmVersion // has no patch number, which Helm's own build adds
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == "helm.sh/helm/v4" {
				version.Version = module.Version
			}
		}
	}
	return version
})

func (s *session) capabilities(r release, c *loadedChart) (*capabilities, error) {
	asking = &s.outcome
	caps := &capabilities{
		KubeVersion: common.DefaultCapabilities.KubeVersion,
		APIVersions: slices.Concat([]string(common.DefaultVersionSet), r.apiVersions),
		HelmVersion: helmVersion(),
	}
	if r.kubeVersion != "" {
		version, err := common.ParseKubeVersion(r.kubeVersion)
		if err != nil {
			return nil, fmt.Errorf("kubeVersion %q is no version, such as 1.34.0", r.kubeVersion)
		}
		version.Version = version.String() // without a vendor's suffix, which would read as a prerelease
		caps.KubeVersion = *version
	}
	if wanted := c.Metadata.KubeVersion; wanted != "" {
		s.outcome.UsedKubeVersion = true
		if !chartutil.IsCompatibleRange(wanted, caps.KubeVersion.Version) {
			return nil, c.fault(fmt.Errorf("the chart needs Kubernetes %s, but the cluster has %s",
				wanted, caps.KubeVersion.Version))
		}
	}

	// Values and files count too, since tpl makes templates of them.
	for _, f := range slices.Concat(r.Values, r.FileParameters) {
		s.noteUses(f.Data)
	}
	for _, p := range r.Parameters {
		s.noteUses([]byte(p.Value))
	}
	eachChart(c.Chart, func(sub *chart.Chart) {
		for _, f := range sub.Raw {
			if !strings.HasSuffix(f.Name, ".md") && !strings.HasPrefix(f.Name, "charts/") {
				s.noteUses(f.Data)
			}
		}
	})
	return caps, nil
}

// noteUses finds the uses of .Capabilities that cannot be seen while the templates run.
func (s *session) noteUses(text []byte) {
	if bytes.Contains(text, []byte("KubeVersion")) {
		s.outcome.UsedKubeVersion = true
	}
	if bytes.Count(text, []byte("APIVersions")) > bytes.Count(text, []byte("APIVersions.Has")) {
		s.outcome.UsedAllAPIs = true
	}
}
