package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render/tool"
)

// Settings are the parts of an installation that bear on rendering. The zero value is the default.
type Settings struct {
	Kustomize tool.KustomizeOptions `json:",omitzero"`
	// DeniedSchemes holds those of http and https from which value files may not come.
	DeniedSchemes []string `json:",omitzero"`

	NoHelm, NoKustomize, NoJsonnet bool `json:",omitzero"`
}

// SettingsFrom reads the settings, and describes those that are not honoured.
func SettingsFrom(in *argo.Installation) (Settings, []string) {
	s := Settings{
		NoHelm:      disabled(in, "helm.enable"),
		NoKustomize: disabled(in, "kustomize.enable"),
		NoJsonnet:   disabled(in, "jsonnet.enable"),
	}
	var ignored []string
	s.Kustomize, ignored = parseBuildOptions(in.Setting("kustomize.buildOptions"))

	settings := in.ConfigMaps[argo.SettingsConfigMap].Data
	if listed, set := settings["helm.valuesFileSchemes"]; set {
		s.DeniedSchemes = []string{"http", "https"}
		for _, scheme := range strings.Fields(strings.ReplaceAll(listed, ",", " ")) {
			s.DeniedSchemes = slices.DeleteFunc(s.DeniedSchemes, func(denied string) bool { return denied == scheme })
			if scheme != "http" && scheme != "https" {
				ignored = append(ignored, "helm.valuesFileSchemes: "+scheme+" needs a Helm plugin, and none is run")
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		for _, prefix := range []string{"kustomize.path.", "kustomize.version.", "kustomize.buildOptions."} {
			if strings.HasPrefix(name, prefix) {
				ignored = append(ignored, name+": only the built-in Kustomize is run")
			}
		}
	}
	return s, ignored
}

// disabled follows Argo CD, for which any value but "true" switches a tool off.
func disabled(in *argo.Installation, setting string) bool {
	return in.Setting(setting) != "" && in.Setting(setting) != "true"
}

func parseBuildOptions(text string) (options tool.KustomizeOptions, ignored []string) {
	words := strings.Fields(text)
	for i := 0; i < len(words); i++ {
		flag, value, joined := strings.Cut(words[i], "=")
		if !joined && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
			i, value = i+1, words[i+1]
		}
		switch strings.ReplaceAll(flag, "_", "-") {
		case "--enable-helm":
			options.EnableHelm = value != "false"
		case "--enable-managedby-label":
			options.ManagedByLabel = value != "false"
		case "--load-restrictor":
			options.Unrestricted = value == "LoadRestrictionsNone" || value == "none"
		case "--reorder", "--stack-trace", "--helm-debug": // these change no object
		default:
			ignored = append(ignored, fmt.Sprintf("kustomize.buildOptions: %s is not supported", flag))
		}
	}
	return options, ignored
}
