package argocd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/remote"
)

const noForwarding = "use --core, or run kubectl port-forward and give --server"

// The flags with idle{} and no help only tune Argo CD's own transport, processes and log.
var connectionFlags = []flag{
	{"server", "", "the server's address (default: $ARGOCD_SERVER, or that of the last login)"},
	{"auth-token", "", "the token (default: $ARGOCD_AUTH_TOKEN, or that of the login to this server)"},
	{"config", "", "the file of logins (default: ~/.config/argocd/config)"},
	{"argocd-context", "", "the login to use"},
	{"core", false, "work from the kubeconfig alone, in the namespace of its context"},
	{"kube-context", "", "the kubeconfig's context for --core"},
	{"plaintext", false, "do not use TLS"},
	{"insecure", false, "do not check the server's certificate"},
	{"server-crt", "", "a file with the server's certificate, or its authority's"},
	{"client-crt", "", "a file with a client certificate"},
	{"client-crt-key", "", "a file with its key"},
	{"grpc-web-root-path", "", "the path under which the server is served"},
	{"header,H", commas(nil), "a header for each request, as NAME: VALUE"},
	{"http-retry-max", 0, "how often to repeat a read when the server cannot be reached"},
	{"prompts-enabled", false, "ask before anything is deleted"},
	{"port-forward", refused{false}, noForwarding}, {"port-forward-namespace", refused{""}, noForwarding},
	{"grpc-web", idle{false}, ""}, {"logformat", idle{""}, ""}, {"loglevel", idle{""}, ""},
	{"server-name", idle{""}, ""}, {"controller-name", idle{""}, ""}, {"repo-server-name", idle{""}, ""},
	{"redis-name", idle{""}, ""}, {"redis-haproxy-name", idle{""}, ""}, {"redis-compress", idle{""}, ""},
}

func (c *call) configPath() string { return cmp.Or(c.text("config"), remote.DefaultConfigPath()) }

func (c *call) config() (*remote.Config, error) { return remote.ReadConfig(c.configPath()) }

// A login is a server and a user. Unless they came from flags alone, user points into config.
type login struct {
	config  *remote.Config
	context string
	server  remote.Server
	user    *remote.User
}

// login chooses the server. A stored token goes only to the server that issued it, unless a context is named.
func (c *call) login(context string) (*login, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	address := cmp.Or(c.text("server"), os.Getenv("ARGOCD_SERVER"))
	l := &login{config: config, context: cmp.Or(context, c.text("argocd-context")), user: &remote.User{}}
	if l.context == "" && address != "" {
		l.context = config.ContextFor(address)
	} else if l.context == "" {
		l.context = config.Current
	} else if address = c.text("server"); context != "" {
		address = ""
	}
	if l.context != "" {
		server, user, err := config.Resolve(l.context)
		if err != nil {
			return nil, err
		}
		l.server, l.user = *server, user
	}
	l.server.Address = cmp.Or(address, l.server.Address)
	if err := apply(c, serverFields, &l.server); err != nil {
		return nil, err
	} else if l.server.Address == "" && !l.server.Core {
		return nil, errors.New("there is no server to talk to: run plumb login, set ARGOCD_SERVER, or give --core")
	} else if l.server.Address == "port-forward" && !l.server.Core {
		return nil, errors.New("this login was made with --port-forward: " + noForwarding)
	}
	return l, nil
}

var serverFields = []field[remote.Server]{
	{name: "core", at: func(s *remote.Server) any { return &s.Core }},
	{name: "plaintext", at: func(s *remote.Server) any { return &s.PlainText }},
	{name: "insecure", at: func(s *remote.Server) any { return &s.Insecure }},
	{name: "grpc-web", at: func(s *remote.Server) any { return &s.GRPCWeb }},
	{name: "grpc-web-root-path", at: func(s *remote.Server) any { return &s.RootPath }},
	{name: "server-crt", at: func(s *remote.Server) any { return fileText(&s.CA) }},
	{name: "client-crt", at: func(s *remote.Server) any { return fileText(&s.ClientCert) }},
	{name: "client-crt-key", at: func(s *remote.Server) any { return fileText(&s.ClientKey) }},
}

// dial returns a client that has no token yet.
func (c *call) dial(server remote.Server) (*remote.Client, error) {
	if server.Core {
		ctx, stop := context.WithCancel(c.cmd.Context())
		handler, done, err := c.host.Core(ctx, c.text("kube-context"))
		if c.cleanups = append(c.cleanups, stop); err != nil {
			return nil, err
		}
		c.cleanups = append(c.cleanups, done)
		return remote.InProcess(ctx, handler), nil
	}
	client, err := remote.New(server)
	if err != nil {
		return nil, err
	}
	client.Retries = c.number("http-retry-max")
	for _, header := range c.list("header") {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, misuse("--header: want NAME: VALUE")
		}
		client.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return client, nil
}

// client connects when it is first needed.
func (c *call) client() (*remote.Client, error) {
	if c.connected != nil {
		return c.connected, nil
	}
	l, err := c.login("")
	if err != nil {
		return nil, err
	}
	client, err := c.dial(l.server)
	if err != nil {
		return nil, err
	}
	client.Token = strings.TrimSpace(cmp.Or(c.text("auth-token"), os.Getenv("ARGOCD_AUTH_TOKEN")))
	if client.Token == "" && l.user.RefreshToken != "" && !l.server.Core && remote.ClaimsOf(l.user.Token).Expired() {
		fresh, err := client.Refresh(c.ctx, l.user.RefreshToken)
		if err != nil {
			return nil, fmt.Errorf("the login has expired, so run plumb relogin: %w", err)
		}
		l.user.Token, l.user.RefreshToken = fresh.Token, fresh.RefreshToken
		if err := l.config.Write(c.configPath()); err != nil {
			return nil, err
		}
	}
	client.Token = cmp.Or(client.Token, l.user.Token)
	c.connected = client
	return client, nil
}

// send makes a request. Any of query, body and answer may be nil.
func (c *call) send(method, path string, query, body, answer any) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	err = client.Do(c.ctx, remote.Request{Method: method, Path: path, Query: query, Body: body}, answer)
	if remote.Is(err, api.Unauthenticated) && path != "session" {
		return fmt.Errorf("%w; run plumb login, or set ARGOCD_AUTH_TOKEN", err)
	}
	return err
}

func get[T any](c *call, path string, query any) (*T, error) {
	answer := new(T)
	return answer, c.send(http.MethodGet, path, query, nil, answer)
}

func items[T any](c *call, path string, query any) ([]T, error) {
	list, err := get[api.List[T]](c, path, query)
	return list.Items, err
}

// completion offers the names that the server knows for an argument.
func completion(host Host, wanted []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if len(wanted) == 0 || len(args) >= len(wanted) && !strings.Contains(wanted[len(wanted)-1], "...") {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		c := newCall(host, cmd, args)
		defer c.close()
		_ = c.readOptions() // completion has no way to show an error
		word := strings.Trim(wanted[min(len(args), len(wanted)-1)], "[].")
		if path := map[string]string{"APPNAME": "applications", "APPSETNAME": "applicationsets",
			"PROJECT": "projects"}[word]; path != "" {
			objects, _ := items[struct {
				Meta argo.Meta `json:"metadata"`
			}](c, path, url.Values{"fields": {"items.metadata.name"}})
			for _, o := range objects {
				names = append(names, oneLine(o.Meta.Name))
			}
		} else if config, err := c.config(); word == "CONTEXT" && err == nil {
			for _, context := range config.Contexts {
				names = append(names, context.Name)
			}
		} else if word == "FILE" {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
