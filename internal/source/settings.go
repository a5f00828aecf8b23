package source

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/internal/argo"
)

// credentials is what a Secret says about how to reach a repository.
type credentials struct {
	login
	proxy, noProxy                        string
	insecure, lfs, enableOCI, ociOverHTTP bool
	fault                                 string // why the Secret cannot be used
}

// A login is the part of credentials that proves who the client is.
type login struct {
	username, password, bearerToken    string
	sshKey, clientCert, clientKey      string
	appID, installationID, appKey, api string // of a GitHub App
	googleKey                          string
	azureClient, azureSecret           string
	azureTenant, azureEndpoint         string
}

// A secretID stays the same while a Secret's values are rotated, and changes when it serves someone else.
type secretID struct{ name, project, url string }

type secret struct {
	secretID
	credentials
	template    bool
	alias, kind string
	normal      string // url, as it is compared
}

// settings is what the Store reads from an Installation.
type settings struct {
	secrets      []secret // by name
	knownHosts   string
	certificates map[string]string // by host name
	noSubmodules bool
	warnings     []string
}

func readSettings(in *argo.Installation) *settings {
	s := &settings{
		knownHosts:   in.ConfigMaps[argo.KnownHostsConfigMap].Data["ssh_known_hosts"],
		certificates: in.ConfigMaps[argo.TLSCertsConfigMap].Data,
		noSubmodules: in.Param("reposerver.enable.git.submodule") == "false",
	}
	for _, name := range slices.Sorted(maps.Keys(in.Secrets)) {
		config := in.Secrets[name]
		if kind := config.Labels[argo.SecretTypeLabel]; kind == "repository" || kind == "repo-creds" {
			read, warnings := readSecret(name, config.Data)
			read.template = kind == "repo-creds"
			s.secrets, s.warnings = append(s.secrets, read), append(s.warnings, warnings...)
		}
	}
	return s
}

func readSecret(name string, data map[string]string) (s secret, warnings []string) {
	s.name = name
	texts := map[string]*string{
		"url": &s.url, "project": &s.project, "name": &s.alias, "type": &s.kind,
		"username": &s.username, "password": &s.password, "bearerToken": &s.bearerToken,
		"sshPrivateKey": &s.sshKey, "tlsClientCertData": &s.clientCert, "tlsClientCertKey": &s.clientKey,
		"githubAppID": &s.appID, "githubAppInstallationID": &s.installationID, "githubAppPrivateKey": &s.appKey,
		"githubAppEnterpriseBaseUrl": &s.api, "gcpServiceAccountKey": &s.googleKey,
		"azureServicePrincipalClientId": &s.azureClient, "azureServicePrincipalClientID": &s.azureClient,
		"azureServicePrincipalTenantId": &s.azureTenant, "azureServicePrincipalTenantID": &s.azureTenant,
		"azureServicePrincipalClientSecret": &s.azureSecret, "azureActiveDirectoryEndpoint": &s.azureEndpoint,
		"proxy": &s.proxy, "noProxy": &s.noProxy,
		"depth": new(string), // every fetch is as shallow as it can be
	}
	var workloadIdentity bool
	switches := map[string]*bool{
		"insecure": &s.insecure, "insecureIgnoreHostKey": &s.insecure, "enableLfs": &s.lfs,
		"enableOCI": &s.enableOCI, "insecureOCIForceHttp": &s.ociOverHTTP,
		"useAzureWorkloadIdentity": &workloadIdentity,
		"forceHttpBasicAuth":       new(bool), // a password always goes with the first request
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		// A Secret made from a file or with echo ends in a line break that is no part of the value.
		value := strings.TrimSpace(data[key])
		if key == "password" {
			value = strings.TrimRight(data[key], "\r\n")
		}
		switch on, err := strconv.ParseBool(value); {
		case value == "":
		case texts[key] != nil:
			*texts[key] = value
		case switches[key] == nil:
			warnings = append(warnings, fmt.Sprintf("Secret %s: the key %s has no effect", name, key))
		case err != nil:
			s.fault = fmt.Sprintf("Secret %s: %s must be true or false", name, key)
		case on:
			*switches[key] = true
		}
	}
	if workloadIdentity {
		s.fault = fmt.Sprintf("Secret %s: useAzureWorkloadIdentity is not supported; use a service principal", name)
	}
	if s.normal = comparableURL(s.url); s.normal == "" {
		s.fault = fmt.Sprintf("Secret %s: url is missing or not valid", name)
	}
	if s.fault != "" {
		warnings = append(warnings, s.fault)
	}
	return s, warnings
}

// comparableURL is NormalizeURL, except that a registry is the same with and without its scheme.
func comparableURL(address string) string {
	address = strings.TrimPrefix(strings.TrimSpace(address), "oci://")
	if !strings.Contains(address, "://") && !strings.Contains(address, "@") {
		return strings.ToLower(address)
	}
	return NormalizeURL(address)
}

func withoutEnding(normal string) string {
	return strings.TrimSuffix(strings.TrimRight(normal, "/"), ".git")
}

// match returns the Secret of a repository, and the template that gives it a login if it has none. Either may be empty.
func (s *settings) match(address, project string, isOCI bool) (own, template secret) {
	normal := comparableURL(address)
	for _, c := range s.secrets {
		if c.normal == "" || c.project != "" && c.project != project {
			continue
		}
		// A registry's Secret covers the charts below it, as a login to the registry does.
		covers := c.template || isOCI && (c.enableOCI || c.kind == "oci")
		if !c.template && withoutEnding(c.normal) == withoutEnding(normal) {
			if own.name == "" || own.project == "" && c.project != "" {
				own = c
			}
		} else if covers && c.isAbove(normal) &&
			cmp.Or(len(c.normal)-len(template.normal), len(c.project)-len(template.project)) > 0 {
			template = c
		}
	}
	if own.login != (login{}) {
		template = secret{}
	}
	return own, template
}

// isAbove reports whether a Secret's URL is a prefix of a normalized one.
func (c secret) isAbove(normal string) bool {
	return strings.HasPrefix(normal, c.normal) && namesServer(c.normal, normal)
}

// namesServer reports whether a prefix of a normalized URL holds the whole host, and the whole port or none of it.
// Otherwise https://git.example would give its password to https://git.example.org.
func namesServer(prefix, normal string) bool {
	start := 0
	if scheme, _, found := strings.Cut(normal, "://"); found {
		start = len(scheme) + len("://")
	}
	end := start + strings.Index(normal[start:]+"/", "/")
	if len(prefix) >= end {
		return true
	}
	port, isPort := strings.CutPrefix(normal[len(strings.TrimSuffix(prefix, ":")):end], ":")
	return isPort && strings.Trim(port, "0123456789") == ""
}

// combine returns the credentials of a repository's own Secret, completed by a template.
func combine(own, template secret) credentials {
	c := own.credentials
	if template.name != "" {
		// A project must not send a login that is not its own through its proxy, or to a server that is not verified.
		if own.project != template.project && own.project != "" {
			c.proxy, c.noProxy, c.insecure, c.ociOverHTTP = "", "", false, false
		}
		c.login, c.fault = template.login, cmp.Or(c.fault, template.fault)
		c.proxy, c.noProxy = cmp.Or(c.proxy, template.proxy), cmp.Or(c.noProxy, template.noProxy)
		c.insecure, c.lfs = c.insecure || template.insecure, c.lfs || template.lfs
		c.enableOCI, c.ociOverHTTP = c.enableOCI || template.enableOCI, c.ociOverHTTP || template.ociOverHTTP
	}
	return c
}

func (s *settings) find(id secretID) (secret, bool) {
	i, _ := slices.BinarySearchFunc(s.secrets, id.name, func(c secret, name string) int {
		return cmp.Compare(c.name, name)
	})
	if i < len(s.secrets) && s.secrets[i].secretID == id {
		return s.secrets[i], true
	}
	return secret{}, id == secretID{}
}

// alias returns the URL of the Helm repository that a chart's dependency names as @name or alias:name.
func (s *settings) alias(name, project string) (address string) {
	for _, c := range s.secrets {
		if !c.template && c.alias == name && (c.project == project || c.project == "" && address == "") {
			address = c.url
		}
	}
	return address
}

// anonymous returns what may be used for another server than the Secret's own.
func (c credentials) anonymous() credentials {
	return credentials{proxy: c.proxy, noProxy: c.noProxy, lfs: c.lfs}
}

// key decides which kind of repository an address names, and with which Secrets a project reaches it.
func (s *settings) key(address string, way route) repositoryKey {
	kind := kindGit
	if strings.HasPrefix(address, "oci://") || way.chart && !strings.Contains(address, "://") {
		kind = kindOCI
	}
	own, template := s.match(address, way.project, kind == kindOCI)
	if way.chart && kind != kindOCI {
		if kind = kindHelm; combine(own, template).enableOCI {
			kind = kindOCI
		}
	}
	return repositoryKey{kind: kind, url: address, own: own.secretID, template: template.secretID, foreign: way.anonymous}
}

// access returns what the Secrets of a key now say, and whether they still exist.
func (s *settings) access(key repositoryKey, address *url.URL) (access, bool) {
	own, hasOwn := s.find(key.own)
	template, hasTemplate := s.find(key.template)
	a := access{credentials: combine(own, template), trust: s.certificates[address.Hostname()]}
	if address.Scheme == "ssh" {
		a.trust = s.knownHosts
	}
	if key.foreign {
		a.credentials = a.anonymous()
	}
	return a, hasOwn && hasTemplate
}
