package scm

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/plumbcd/plumb/internal/argo"
)

// Access is what a set may reach, and with which credentials.
type Access interface {
	// Permits checks the URL that a generator gives for an API. It is empty for a service's public one.
	Permits(api string) error
	// Secret returns the value that a reference names.
	Secret(ctx context.Context, ref argo.SecretRef) (string, error)
	// DefaultToken returns the token in an environment variable, if the set may use it.
	DefaultToken(variable string) string
	// GitHubApp returns the data of the repo-creds Secret that describes an App.
	GitHubApp(secret string) (map[string]string, error)
	// Authorities returns certificates to trust, in PEM: the installation's, and those in a ConfigMap if it is named.
	Authorities(ctx context.Context, configMap, key string) ([]byte, error)
}

type kind struct {
	settings                 *argo.CodeHost
	publicAPI, tokenVariable string
	open                     func(context.Context, host) (service, error)
}

// A host is a generator's settings, with a client that is logged in.
type host struct {
	*argo.CodeHost

	api    string
	client *http.Client
}

type connection struct {
	service

	close func()
}

func connect(ctx context.Context, access Access, hosts argo.CodeHosts, azure *argo.CodeHost) (connection, error) {
	for _, k := range []kind{
		{hosts.GitHub, "https://api.github.com", "GITHUB_TOKEN", openGitHub},
		{hosts.GitLab, "https://gitlab.com", "GITLAB_TOKEN", openGitLab},
		{hosts.Gitea, "", "GITEA_TOKEN", openGitea},
		{hosts.BitbucketServer, "", "", openBitbucketServer},
		{hosts.Bitbucket, "https://api.bitbucket.org/2.0", "", openBitbucket},
		{azure, "https://dev.azure.com", "", openAzure},
	} {
		if k.settings != nil {
			return k.connect(ctx, access, k.settings == azure)
		}
	}
	return connection{}, errors.New("no provider is named")
}

func (k kind) connect(ctx context.Context, access Access, tokenIsPassword bool) (connection, error) {
	if err := access.Permits(k.settings.API); err != nil {
		return connection{}, err
	}
	var app map[string]string
	if name := k.settings.AppSecretName; name != "" {
		var err error
		if app, err = access.GitHubApp(name); err != nil {
			return connection{}, err
		}
	}
	api := strings.TrimRight(cmp.Or(k.settings.API, app["githubAppEnterpriseBaseUrl"], k.publicAPI), "/")
	origin, err := url.Parse(api)
	if err != nil || origin.Scheme != "http" && origin.Scheme != "https" {
		return connection{}, errors.New("api must be an http or https URL")
	}
	trust, err := k.trust(ctx, access)
	if err != nil {
		return connection{}, err
	}
	base := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, ForceAttemptHTTP2: true,
		MaxIdleConnsPerHost: parallelRepositories,
	}
	transport := &Transport{Base: base, Origin: origin}
	h := host{k.settings, api, &http.Client{Transport: transport, Timeout: requestTimeout}}
	if app != nil {
		err = logInAsApp(ctx, h, transport, app)
	} else {
		transport.Authorization, err = k.authorization(ctx, access, tokenIsPassword)
	}
	if err != nil {
		base.CloseIdleConnections()
		return connection{}, brief(err)
	}
	s, err := k.open(ctx, h)
	return connection{s, base.CloseIdleConnections}, err
}

func (k kind) authorization(ctx context.Context, access Access, tokenIsPassword bool) (string, error) {
	s := k.settings
	user, ref, basic := s.User, cmp.Or(s.TokenRef, s.AccessTokenRef, s.AppPasswordRef), tokenIsPassword || s.User != ""
	if s.BearerToken != nil {
		ref = s.BearerToken.TokenRef
	} else if s.BasicAuth != nil {
		user, ref, basic = s.BasicAuth.Username, s.BasicAuth.PasswordRef, true
	}
	var secret string
	var err error
	switch {
	case ref != nil:
		// Without its token a list would lack whatever is private.
		if secret, err = access.Secret(ctx, *ref); err == nil && strings.TrimSpace(secret) == "" {
			err = fmt.Errorf("the key %s of the Secret %s is empty", ref.Key, ref.SecretName)
		}
	case k.tokenVariable != "":
		secret = access.DefaultToken(k.tokenVariable)
	}
	if secret = strings.TrimSpace(secret); secret == "" || err != nil {
		return "", err
	}
	if basic {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+secret)), nil
	}
	return "Bearer " + secret, nil
}

func (k kind) trust(ctx context.Context, access Access) (*tls.Config, error) {
	ref := orZero(k.settings.CARef)
	certificates, err := access.Authorities(ctx, ref.ConfigMapName, ref.Key)
	config := &tls.Config{InsecureSkipVerify: k.settings.Insecure}
	if err != nil || len(certificates) == 0 {
		return config, err
	}
	if config.RootCAs, err = x509.SystemCertPool(); err != nil {
		return nil, err
	}
	if !config.RootCAs.AppendCertsFromPEM(certificates) {
		return nil, errors.New("the certificates to trust are not in PEM")
	}
	return config, nil
}
