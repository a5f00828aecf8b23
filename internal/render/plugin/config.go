// Package plugin runs config management plugins in a sidecar, from Argo CD's plugin.yaml.
//
// The sidecar puts NAME.json, which describes it, and NAME.sock in a folder that it shares with the controller.
// It takes one HTTP request for each run: a Call as a line of JSON, followed by a tar archive of the repository.
package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

// SocketDir returns the folder that the controller and the sidecars share.
func SocketDir() string {
	return cmp.Or(os.Getenv("ARGOCD_PLUGINSOCKFILEPATH"), "/home/argocd/cmp-server/plugins")
}

// A Config is a plugin.yaml.
type Config struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		Version          scalar   `json:"version"`
		Init             Command  `json:"init"`
		Generate         Command  `json:"generate"`
		Discover         Discover `json:"discover"`
		PreserveFileMode bool     `json:"preserveFileMode"`
		ProvideGitCreds  bool     `json:"provideGitCreds"`
	} `json:"spec"`
}

// A scalar is a string that may be written as a number or a boolean.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == '{' || data[0] == '[' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}

// A Command is a program and its arguments.
type Command struct {
	Command []scalar `json:"command,omitempty"`
	Args    []scalar `json:"args,omitempty"`
}

// Discover says which sources a plugin claims. The first rule that is set decides.
type Discover struct {
	FileName string `json:"fileName,omitempty"`
	Find     struct {
		Glob string `json:"glob,omitempty"`
		Command
	} `json:"find"`
}

// IsSet reports whether there is a rule.
func (d Discover) IsSet() bool {
	return d.FileName != "" || d.Find.Glob != "" || len(d.Find.Command.Command) > 0
}

// ReadConfig reads and checks a plugin.yaml.
func ReadConfig(file string) (*Config, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	value, err := manifest.DecodeValue(file, data)
	if err != nil {
		return nil, err
	}
	var c Config
	if data, err = json.Marshal(value); err == nil {
		err = json.Unmarshal(data, &c, json.MatchCaseInsensitiveNames(true))
	}
	switch {
	case err != nil:
	case c.Kind != "ConfigManagementPlugin":
		err = errors.New("kind must be ConfigManagementPlugin")
	case c.Metadata.Name == "" || strings.Contains(c.Name(), "/"):
		err = errors.New("metadata.name is missing, or holds a slash")
	case len(c.Spec.Generate.Command) == 0:
		err = errors.New("spec.generate.command is missing")
	default:
		return &c, nil
	}
	return nil, &manifest.Error{File: file, Err: err}
}

// Name returns the name by which Applications ask for the plugin.
func (c *Config) Name() string {
	if c.Spec.Version == "" {
		return c.Metadata.Name
	}
	return c.Metadata.Name + "-" + string(c.Spec.Version)
}

// ParameterEnv returns the environment variables for a source's parameters.
func ParameterEnv(parameters []argo.PluginParameter) []string {
	all, _ := json.Marshal(parameters, json.Deterministic(true), json.FormatNilSliceAsNull(true)) // only strings
	env := []string{"ARGOCD_APP_PARAMETERS=" + string(all)}
	for _, p := range parameters {
		name := "PARAM_" + envName(p.Name)
		if p.String != nil {
			env = append(env, name+"="+*p.String)
		}
		for key, value := range p.Map {
			env = append(env, name+"_"+envName(key)+"="+value)
		}
		for i, value := range p.Array {
			env = append(env, fmt.Sprintf("%s_%d=%s", name, i, value))
		}
	}
	return env
}

func envName(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToUpper(name))
}
