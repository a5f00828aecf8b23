package destination

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/oauth2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/transport"
)

// lenient reads JSON as Argo CD does.
var lenient = json.JoinOptions(json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true),
	jsontext.AllowInvalidUTF8(true))

// access is the key "config" of a cluster Secret.
type access struct {
	Username    string `json:"username"`
	Password    string `json:"password"`
	BearerToken string `json:"bearerToken"`
	TLS         struct {
		Insecure   bool    `json:"insecure"`
		ServerName string  `json:"serverName"`
		CAData     encoded `json:"caData"`
		CertData   encoded `json:"certData"`
		KeyData    encoded `json:"keyData"`
	} `json:"tlsClientConfig"`
	AWS                *awsAuth      `json:"awsAuthConfig"`
	Exec               *execProvider `json:"execProviderConfig"`
	ProxyURL           string        `json:"proxyUrl"`
	DisableCompression bool          `json:"disableCompression"`
}

type execProvider struct {
	Command            string            `json:"command"`
	Args               []string          `json:"args"`
	Env                map[string]string `json:"env"`
	APIVersion         string            `json:"apiVersion"`
	InstallHint        string            `json:"installHint"`
	ProvideClusterInfo bool              `json:"provideClusterInfo"`
	Config             jsontext.Value    `json:"config,omitzero"`
}

// encoded is base64 that may be broken into lines, as the base64 program writes it.
type encoded []byte

func (e *encoded) UnmarshalText(text []byte) (err error) {
	*e, err = base64.StdEncoding.AppendDecode(nil, text)
	return err
}

// read decodes the config. Its errors name a place, and never repeat a value.
func (a *access) read(config string) error {
	if config == "" {
		return nil
	}
	err := json.Unmarshal([]byte(config), a, lenient)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("config is not valid JSON at line %d", 1+strings.Count(config[:syntax.ByteOffset], "\n"))
	}
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("config%s has the wrong type or encoding",
			strings.ReplaceAll(string(semantic.JSONPointer), "/", "."))
	}
	if err != nil {
		return errors.New("config is not valid JSON")
	}
	return nil
}

// RESTConfig returns a new configuration that reaches the cluster. Tokens are fetched when a request needs them.
func (c *Cluster) RESTConfig() (*rest.Config, error) {
	if c.Err != nil {
		return nil, c.Err
	}
	config, err := c.authenticated()
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", c, err)
	}
	if c.access.ProxyURL != "" {
		proxy, err := url.Parse(c.access.ProxyURL)
		if err != nil || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) {
			return nil, fmt.Errorf("cluster %s: config.proxyUrl is not an http, https or socks5 URL", c)
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	config.DisableCompression = config.DisableCompression || c.access.DisableCompression
	return config, nil
}

func (c *Cluster) authenticated() (*rest.Config, error) {
	a := &c.access
	config := &rest.Config{Host: c.Server, TLSClientConfig: rest.TLSClientConfig{
		Insecure: a.TLS.Insecure, ServerName: a.TLS.ServerName,
		CAData: a.TLS.CAData, CertData: a.TLS.CertData, KeyData: a.TLS.KeyData,
	}}
	var tokens oauth2.TokenSource
	var err error
	switch {
	case c.IsLocal() && c.local == nil:
		return nil, errors.New("there is no connection to the local cluster")
	case c.IsLocal() && a.Username == "" && a.Password == "" && a.BearerToken == "":
		return rest.CopyConfig(c.local), nil
	case c.IsLocal():
		// The Secret's identity replaces Plumb's own, which may be the stronger.
		config = rest.AnonymousClientConfig(c.local)
		fallthrough
	case a.AWS == nil && a.Exec == nil:
		config.Username, config.Password, config.BearerToken = a.Username, a.Password, strings.TrimSpace(a.BearerToken)
	case a.AWS != nil:
		tokens, err = a.AWS.tokens(nil)
	case path.Base(a.Exec.Command) == cloudAuthCommand:
		tokens, err = cloudTokens(a.Exec.Args, a.Exec.Env)
	default:
		config.ExecProvider = a.Exec.config()
	}
	if tokens != nil {
		config.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedTokenSource(tokens)))
	}
	return config, err
}

func (e *execProvider) config() *api.ExecConfig {
	config := &api.ExecConfig{
		Command: e.Command, Args: e.Args, APIVersion: e.APIVersion, InstallHint: e.InstallHint,
		ProvideClusterInfo: e.ProvideClusterInfo, InteractiveMode: api.NeverExecInteractiveMode,
	}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		config.Env = append(config.Env, api.ExecEnvVar{Name: name, Value: e.Env[name]})
	}
	if len(e.Config) > 0 {
		config.Config = &runtime.Unknown{Raw: e.Config, ContentType: runtime.ContentTypeJSON}
	}
	return config
}
