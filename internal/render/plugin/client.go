package plugin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/source"
)

// A Plugin is a sidecar, as it describes itself.
type Plugin struct {
	Name            string
	Digest          string // of its configuration
	Discover        Discover
	ProvideGitCreds bool
	TimeoutSeconds  int // of each command

	socket string
}

// A Set is the plugins at one moment, in the order of their names.
type Set struct {
	Plugins []Plugin
	ID      string // changes with any of them
	Err     error  // a sidecar is there, but cannot be used

	changed time.Time
}

// A Registry finds the plugins in a folder.
type Registry struct {
	dir  string
	last atomic.Pointer[Set]
}

// NewRegistry returns the registry of a folder, which need not exist.
func NewRegistry(dir string) *Registry { return &Registry{dir: dir} }

var noPlugins = &Set{}

// Load returns the current plugins. While none changes, it takes one system call.
func (r *Registry) Load() *Set {
	info, err := os.Stat(r.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return noPlugins
	} else if err != nil {
		return &Set{ID: err.Error(), Err: err}
	}
	if last := r.last.Load(); last != nil && last.changed.Equal(info.ModTime()) {
		return last
	}
	set := &Set{changed: info.ModTime()}
	if set.Err = set.read(r.dir); set.Err != nil {
		set.ID += set.Err.Error()
	} else if time.Since(set.changed) > time.Second { // a change within the same tick of the clock would go unseen
		r.last.Store(set)
	}
	return set
}

func (s *Set) read(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var faults []error
	for _, e := range entries {
		name, extension := strings.TrimSuffix(e.Name(), filepath.Ext(e.Name())), filepath.Ext(e.Name())
		if extension == ".sock" && !slices.ContainsFunc(s.Plugins, func(p Plugin) bool { return p.Name == name }) {
			faults = append(faults, fmt.Errorf(
				"the sidecar of the plugin %s does not run Plumb's argocd-cmp-server; copy it from Plumb's image", name))
		} else if extension == ".json" {
			p := Plugin{socket: filepath.Join(dir, name+".sock")}
			data, err := os.ReadFile(filepath.Join(dir, e.Name()))
			if err == nil {
				err = json.Unmarshal(data, &p)
			}
			s.Plugins, s.ID, faults = append(s.Plugins, p), s.ID+p.Digest, append(faults, err)
		}
	}
	return errors.Join(faults...)
}

// A Step is what a plugin is asked to do.
type Step string

// The steps of a plugin.
const (
	Find     Step = "find"     // run discover.find.command
	Generate Step = "generate" // run init, then generate
)

// A Call is one run of a plugin.
type Call struct {
	Step Step
	Dir  string // within the repository
	Env  []string
}

// Run sends a tree to the sidecar, and returns what the step printed.
func (p Plugin) Run(ctx context.Context, call Call, tree source.Tree) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(2*p.TimeoutSeconds+60)*time.Second) // after the sidecar's own
	defer cancel()
	body, writer := io.Pipe()
	defer body.Close()
	go func() { writer.CloseWithError(writeCall(writer, call, tree)) }()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://plugin/", body)
	if err != nil {
		return nil, err
	}
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			connection, err := new(net.Dialer).DialContext(ctx, "unix", p.socket)
			if err != nil {
				return nil, fmt.Errorf("its sidecar does not answer: %w", err)
			}
			return connection, nil
		},
	}}
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err
	}
	defer response.Body.Close()
	output, err := io.ReadAll(io.LimitReader(response.Body, maxOutput+1))
	if err == nil && response.StatusCode != http.StatusOK {
		return nil, errors.New(string(bytes.TrimSpace(output)))
	}
	return output, err
}
