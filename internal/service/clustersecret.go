package service

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/internal/source"
)

// A storedConfig is the key "config" of a cluster's Secret, with the members that Plumb does not know.
type storedConfig struct {
	api.ClusterConfig
	TLS struct {
		api.ClusterTLS
		Rest argo.Rest `json:",embed"`
	} `json:"tlsClientConfig"`
	AWS  *storedAWS `json:"awsAuthConfig,omitzero"`
	Rest argo.Rest  `json:",embed"`
}

type storedAWS struct {
	api.AWSAuth
	Rest argo.Rest `json:",embed"`
}

// readConfig is as lenient as package destination, so that no credential in use passes for an unknown member.
func readConfig(text string) (stored storedConfig) {
	_ = json.Unmarshal([]byte(text), &stored, json.MatchCaseInsensitiveNames(true), // the cluster's Err tells of a fault
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if stored.ClusterConfig.TLS = stored.TLS.ClusterTLS; stored.AWS != nil {
		stored.ClusterConfig.AWS = &stored.AWS.AWSAuth
	}
	return stored
}

// withConfig returns a stored text with all that Plumb knows replaced. The rest stays, and is sent nowhere.
func withConfig(text string, config api.ClusterConfig) string {
	stored := readConfig(text)
	if text != "" && argo.Equal(stored.ClusterConfig, config) {
		return text
	}
	aws := cmp.Or(stored.AWS, &storedAWS{})
	if stored.ClusterConfig, stored.TLS.ClusterTLS, stored.AWS = config, config.TLS, nil; config.AWS != nil {
		stored.AWS = &storedAWS{*config.AWS, aws.Rest}
	}
	data, _ := json.Marshal(stored, json.Deterministic(true), // it was read from JSON
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return string(data)
}

func publicConfig(config api.ClusterConfig) api.ClusterConfig {
	return api.ClusterConfig{
		TLS: api.ClusterTLS{Insecure: config.TLS.Insecure, ServerName: config.TLS.ServerName}, AWS: config.AWS,
		ProxyURL: source.RedactURL(config.ProxyURL), DisableCompression: config.DisableCompression,
	}
}

// splitAnnotations parts those that callers see from the others. Some tools keep a copy of the whole Secret in one.
func splitAnnotations(all map[string]string) (visible, hidden map[string]string) {
	visible, hidden = map[string]string{}, map[string]string{}
	for name, value := range all {
		if name == managedBy || name == lastApplied || strings.Contains(value, `"config"`) {
			hidden[name] = value
		} else {
			visible[name] = value
		}
	}
	return visible, hidden
}

// clusterOf reads a cluster, credentials included.
func (s *Service) clusterOf(to *destination.Cluster) api.Cluster {
	data := s.loader.Settings().Secrets[to.Secret].Data
	c := api.Cluster{
		Server: to.Server, Name: to.Name, Project: to.Project, Namespaces: to.Namespaces,
		ClusterResources: to.ClusterResources, Labels: without(to.Labels, argo.SecretTypeLabel),
		Config: readConfig(data["config"]).ClusterConfig,
	}
	c.Annotations, _ = splitAnnotations(to.Annotations)
	if shard, err := strconv.ParseInt(strings.TrimSpace(data["shard"]), 10, 64); err == nil {
		c.Shard = &shard
	}
	return c
}

// withCluster returns the Secret that clusterOf reads as c. What it does not read stays.
func withCluster(secret argo.Config, c api.Cluster) argo.Config {
	known := map[string]string{
		"server": c.Server, "name": cmp.Or(c.Name, c.Server), "config": withConfig(secret.Data["config"], c.Config),
		"project": c.Project, "namespaces": strings.Join(c.Namespaces, ","), "clusterResources": "", "shard": "",
	}
	if c.ClusterResources {
		known["clusterResources"] = "true"
	}
	if c.Shard != nil {
		known["shard"] = strconv.FormatInt(*c.Shard, 10)
	}
	secret.Data = merged(secret.Data, known)
	maps.DeleteFunc(secret.Data, func(key, value string) bool {
		_, ours := known[key]
		return ours && value == ""
	})
	_, hidden := splitAnnotations(secret.Annotations)
	secret.Labels = merged(c.Labels, map[string]string{argo.SecretTypeLabel: clusterSecret})
	secret.Annotations = merged(hidden, c.Annotations)
	return secret
}
