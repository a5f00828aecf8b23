package service

import (
	"cmp"
	"net/url"
	"strings"
	"sync"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
)

// repositoryKeys maps each parameter of an api.Repository to the keys under which a Secret may hold it. Where there
// are two, Argo CD writes the first for a template and the last for a repository.
var repositoryKeys = sync.OnceValue(func() map[string][]string {
	keys := map[string][]string{}
	for _, name := range api.Parameters(api.Repository{}) {
		keys[name] = []string{name}
		if stem, ok := strings.CutSuffix(name, "Id"); ok {
			keys[name] = []string{stem + "ID", name}
		}
	}
	keys["repo"] = []string{"url"}
	return keys
})

// repositoryOf reads a Secret of a repository or a template, credentials included.
func repositoryOf(secret argo.Config) (r api.Repository) {
	values := url.Values{}
	for name, keys := range repositoryKeys() {
		for _, key := range keys {
			values.Add(name, secret.Data[key])
		}
	}
	_ = api.Bind(values, &r) // the connection's state names a value that is wrong
	r.Repo, r.Project = strings.TrimSpace(r.Repo), strings.TrimSpace(r.Project)
	r.Type = cmp.Or(strings.TrimSpace(r.Type), "git")
	return r
}

// withRepository returns the Secret that repositoryOf reads as r. The keys that it does not read stay, and are sent
// nowhere.
func withRepository(secret argo.Config, r api.Repository) argo.Config {
	secret.Data = merged(secret.Data, nil)
	values := api.Query(r)
	for name, keys := range repositoryKeys() {
		for _, key := range keys {
			delete(secret.Data, key)
		}
		if !isTemplate(secret) {
			keys = keys[len(keys)-1:]
		}
		if values.Has(name) {
			secret.Data[keys[0]] = values.Get(name)
		}
	}
	return secret
}

func isTemplate(secret argo.Config) bool {
	return secret.Labels[argo.SecretTypeLabel] == templateSecret
}

// completed returns what a request means for a stored Secret. One about a template has no fields for some of its keys,
// such as insecure, so those stay.
func completed(r api.Repository, secret argo.Config) api.Repository {
	if !isTemplate(secret) {
		return r
	}
	held := repositoryOf(secret)
	held.Repo, held.Credentials = r.Repo, r.Credentials
	return held
}

// withLoginOf returns r with the credentials of held, and with the names that go with them where r gives none.
func withLoginOf(held, r api.Repository) api.Repository {
	r.Secrets, r.Username = held.Secrets, cmp.Or(r.Username, held.Username)
	r.GitHubAppID = cmp.Or(r.GitHubAppID, held.GitHubAppID)
	r.GitHubInstallationID = cmp.Or(r.GitHubInstallationID, held.GitHubInstallationID)
	r.AzureClientID = cmp.Or(r.AzureClientID, held.AzureClientID)
	r.AzureTenantID = cmp.Or(r.AzureTenantID, held.AzureTenantID)
	return r
}

// public returns a repository without its credentials.
func public(r api.Repository) api.Repository {
	r.Repo, r.Proxy, r.Secrets = source.RedactURL(r.Repo), source.RedactURL(r.Proxy), api.Secrets{}
	return r
}

func repoName(r api.Repository) string { return scoped(r.Project, source.RedactURL(r.Repo)) }

func sameURL(a, b string) bool {
	a, b = source.RedactURL(a), source.RedactURL(b)
	return a == b || source.NormalizeURL(a) != "" && source.NormalizeURL(a) == source.NormalizeURL(b)
}

// hasSecrets reports whether a repository has credentials of its own. To package source, blank ones are none.
func hasSecrets(r api.Repository) bool {
	return strings.TrimSpace(r.Password+r.BearerToken+r.SSHPrivateKey+r.TLSClientCertData+r.TLSClientCertKey+
		r.GitHubAppPrivateKey+r.GCPServiceAccountKey+r.AzureClientSecret) != ""
}

// routeOf returns the settings that decide who else gets to see a repository's credentials.
func routeOf(r api.Repository) api.Repository {
	return api.Repository{Insecure: r.Insecure || r.InsecureIgnoreHostKey, Credentials: api.Credentials{
		Proxy: r.Proxy, NoProxy: r.NoProxy, GitHubEnterpriseURL: r.GitHubEnterpriseURL, AzureEndpoint: r.AzureEndpoint,
		InsecureOCIForceHTTP: r.InsecureOCIForceHTTP,
	}}
}
