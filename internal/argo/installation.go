package argo

import (
	"maps"
	"strings"
)

// The names of Argo CD's ConfigMaps and Secrets.
const (
	SettingsConfigMap   = "argocd-cm"
	ParamsConfigMap     = "argocd-cmd-params-cm"
	RBACConfigMap       = "argocd-rbac-cm"
	KnownHostsConfigMap = "argocd-ssh-known-hosts-cm"
	TLSCertsConfigMap   = "argocd-tls-certs-cm"
	MainSecret          = "argocd-secret"

	// SecretTypeLabel marks a Secret as repository, repo-creds or cluster.
	SecretTypeLabel = "argocd.argoproj.io/secret-type"
	// PartOfLabel, with the value "argocd", lets settings refer to a Secret.
	PartOfLabel = "app.kubernetes.io/part-of"
)

// An Installation is the ConfigMaps and Secrets of the control namespace at one moment. It never changes, so
// whoever derives something from it can keep that until the pointer is another.
type Installation struct {
	Namespace  string
	ConfigMaps map[string]Config // by name
	Secrets    map[string]Config // by name, with their values decoded
}

// A Config is a ConfigMap or a Secret.
type Config struct {
	Name        string
	Labels      map[string]string
	Annotations map[string]string
	Data        map[string]string
}

// Equal reports whether two have the same data, labels and annotations.
func (c Config) Equal(other Config) bool {
	return maps.Equal(c.Data, other.Data) && maps.Equal(c.Labels, other.Labels) &&
		maps.Equal(c.Annotations, other.Annotations)
}

// Setting returns one key of argocd-cm.
func (in *Installation) Setting(key string) string { return in.ConfigMaps[SettingsConfigMap].Data[key] }

// Param returns one key of argocd-cmd-params-cm.
func (in *Installation) Param(key string) string { return in.ConfigMaps[ParamsConfigMap].Data[key] }

// Resolve follows a setting of the form $key or $secret:key, and reports whether it led to a value.
// Any other setting is its own value.
func (in *Installation) Resolve(setting string) (string, bool) {
	key, isReference := strings.CutPrefix(setting, "$")
	if !isReference {
		return setting, true
	}
	secret := in.Secrets[MainSecret]
	if name, rest, named := strings.Cut(key, ":"); named {
		if secret, key = in.Secrets[name], rest; secret.Labels[PartOfLabel] != "argocd" {
			return "", false
		}
	}
	value, ok := secret.Data[key]
	return strings.TrimSpace(value), ok
}

// Own returns the part that is Argo CD's settings, repositories and clusters. Other programs keep things in the same
// namespace, and some change them every few seconds.
func (in *Installation) Own() *Installation {
	own := &Installation{Namespace: in.Namespace, ConfigMaps: maps.Clone(in.ConfigMaps), Secrets: maps.Clone(in.Secrets)}
	maps.DeleteFunc(own.ConfigMaps, func(name string, _ Config) bool { return !strings.HasPrefix(name, "argocd-") })
	maps.DeleteFunc(own.Secrets, func(_ string, c Config) bool { return c.Labels[SecretTypeLabel] == "" })
	return own
}

// SplitList returns the items of a setting that separates them with commas.
func SplitList(setting string) []string {
	var items []string
	for item := range strings.SplitSeq(setting, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
