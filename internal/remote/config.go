package remote

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// Config is the file in which the argocd command keeps its logins. Both commands can use the same one.
type Config struct {
	Current  string    `json:"current-context"`
	Contexts []Context `json:"contexts"`
	Servers  []Server  `json:"servers"`
	Users    []User    `json:"users"`
	Prompts  bool      `json:"prompts-enabled"`
}

// A Context names a server and a user.
type Context struct {
	Name   string `json:"name"`
	Server string `json:"server"`
	User   string `json:"user"`
}

// A Server says how to reach an installation. Its certificates and its key are PEM.
type Server struct {
	Address    string `json:"server"`
	Insecure   bool   `json:"insecure,omitempty"`
	PlainText  bool   `json:"plain-text,omitempty"`
	Core       bool   `json:"core,omitempty"`
	GRPCWeb    bool   `json:"grpc-web,omitempty"` // kept for the argocd command
	RootPath   string `json:"grpc-web-root-path"`
	CA         []byte `json:"certificate-authority-data,omitempty"`
	ClientCert []byte `json:"client-certificate-data,omitempty"`
	ClientKey  []byte `json:"client-certificate-key-data,omitempty"`
}

// A User holds the tokens of a login.
type User struct {
	Name         string `json:"name"`
	Token        string `json:"auth-token,omitempty"`
	RefreshToken string `json:"refresh-token,omitempty"`
}

// DefaultConfigPath returns where the argocd command looks, or "" if there is no home.
func DefaultConfigPath() string {
	if dir := os.Getenv("ARGOCD_CONFIG_DIR"); dir != "" {
		return filepath.Join(dir, "config")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	if _, err := os.Stat(filepath.Join(home, ".argocd")); err == nil {
		return filepath.Join(home, ".argocd", "config")
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "argocd", "config")
}

// ReadConfig returns an empty Config where there is no file.
func ReadConfig(path string) (*Config, error) {
	config := &Config{}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return config, nil
	} else if err == nil && info.Mode().IsRegular() && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
		return nil, fmt.Errorf("others can read %s, which holds tokens: run chmod 600 on it", path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(data, config); err != nil { // its message may quote a token
		line := regexp.MustCompile(` line \d+`).FindString(err.Error())
		return nil, fmt.Errorf("%s%s is not valid YAML with contexts, servers and users", path, line)
	}
	return config, nil
}

// Write replaces the file in one step, so that a command that runs at the same time never reads half of it.
func (c *Config) Write(path string) error {
	data, err := yaml.Marshal(c)
	if err != nil {
		return err
	} else if path == "" {
		return errors.New("there is no home folder to keep the login in: give --config")
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".config-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func find[T any](list []T, is func(T) bool) *T {
	if i := slices.IndexFunc(list, is); i >= 0 {
		return &list[i]
	}
	return nil
}

func put[T any](list *[]T, value T, is func(T) bool) {
	if held := find(*list, is); held != nil {
		*held = value
	} else {
		*list = append(*list, value)
	}
}

// Resolve returns the server and the user of a context. They point into c.
func (c *Config) Resolve(name string) (*Server, *User, error) {
	context := find(c.Contexts, func(x Context) bool { return x.Name == name })
	if context == nil {
		return nil, nil, fmt.Errorf("context '%s' does not exist", name)
	}
	server := find(c.Servers, func(s Server) bool { return s.Address == context.Server })
	user := find(c.Users, func(u User) bool { return u.Name == context.User })
	if server == nil || user == nil {
		return nil, nil, fmt.Errorf("context '%s' lacks its server or its user; log in again", name)
	}
	return server, user, nil
}

// ContextFor returns the name of a context for an address, the current one first, or "".
func (c *Config) ContextFor(address string) (name string) {
	for _, context := range c.Contexts {
		if bare(context.Server) == bare(address) && (name == "" || context.Name == c.Current) {
			name = context.Name
		}
	}
	return name
}

func bare(address string) string {
	return strings.TrimSuffix(strings.TrimRight(strings.TrimPrefix(strings.ToLower(address), "https://"), "/"), ":443")
}

// Put stores a login as a context with the user's name, and makes it the current one.
func (c *Config) Put(server Server, user User) {
	c.Current = user.Name
	put(&c.Servers, server, func(s Server) bool { return s.Address == server.Address })
	put(&c.Users, user, func(u User) bool { return u.Name == user.Name })
	put(&c.Contexts, Context{user.Name, server.Address, user.Name}, func(x Context) bool { return x.Name == user.Name })
}

// Delete removes a context, and its server and user unless another context has them too.
func (c *Config) Delete(name string) error {
	context := find(c.Contexts, func(x Context) bool { return x.Name == name })
	if context == nil {
		return fmt.Errorf("context '%s' does not exist", name)
	}
	gone := *context
	c.Contexts = slices.DeleteFunc(c.Contexts, func(x Context) bool { return x.Name == name })
	if find(c.Contexts, func(x Context) bool { return x.Server == gone.Server }) == nil {
		c.Servers = slices.DeleteFunc(c.Servers, func(s Server) bool { return s.Address == gone.Server })
	}
	if find(c.Contexts, func(x Context) bool { return x.User == gone.User }) == nil {
		c.Users = slices.DeleteFunc(c.Users, func(u User) bool { return u.Name == gone.User })
	}
	if c.Current == name {
		c.Current = ""
	}
	return nil
}
