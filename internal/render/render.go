// Package render turns an Application's sources into objects, and remembers each result by what was read to make it.
package render

import (
	"cmp"
	"context"
	"crypto/sha256"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render/plugin"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// Options are the limits of a Renderer. The zero value of each gives its default.
type Options struct {
	Workers     int           // jobs that run at once, and as many slow ones beside them; the CPUs, from 2 to 8
	CPULimit    time.Duration // for one run of a tool; 20 s
	MemoryLimit int           // for one worker, in bytes; 1 GiB
	IdleTimeout time.Duration // after which a worker exits; 1 s
	CacheSize   int           // in bytes, not counting results that callers hold; 64 MiB
	PluginDir   string        // where sidecars put their sockets; plugin.SocketDir()
}

// An Input is a source, and the content that it had at one moment.
type Input struct {
	Source   argo.Source
	Snapshot source.Snapshot
}

// ExtraValues are Helm values from outside the repository. They apply to each chart among the sources.
type ExtraValues struct {
	Name   string // for messages, such as "Secret db-values"
	YAML   string
	Secret bool // no error may show a value of it
	// Generated says that nobody wrote the text, so that an error names no line of it.
	Generated bool
}

// A Request is all that a render depends on. Nothing in it may change once it has been passed on.
type Request struct {
	// App and Instance are the Application's name and its unique instance name. Namespace is the destination's.
	App, Instance, Namespace, Project string
	// Inputs holds all of the Application's sources, in order.
	Inputs      []Input
	KubeVersion string
	APIVersions []string
	Settings    Settings

	// Fetch gets chart dependencies, remote bases and the charts of a kustomization. It must check the project.
	// A chart in an OCI registry has a URL with no scheme. Each Render calls it again for what the last one fetched.
	Fetch func(ctx context.Context, ref source.Ref) (source.Snapshot, error)
	// Download gets a file by its HTTP URL: values, a kustomization's resource, or a schema's $ref. It is like Fetch.
	Download func(ctx context.Context, url string) ([]byte, error)
	// Lookup serves Helm's lookup, with a List if name is empty, and with nil for what does not exist.
	// If it is nil, charts find nothing, and the result warns of that.
	Lookup func(ctx context.Context, apiVersion, kind, namespace, name string) (manifest.Object, error)

	Values  []ExtraValues         // after valueFiles, before values
	Patches []argo.KustomizePatch // applied to the objects of all sources
	Hard    bool                  // render even if the cache has an answer
	Lenient bool                  // return the sound objects beside the faults: see Result.Fault
}

// A Result is never changed.
type Result struct {
	Manifests []manifest.Packed
	Types     []string // for each source; empty for one that is only referred to
	Warnings  []string
	// Fault is the error of a lenient render. The objects are then not all: never sync or prune by them.
	Fault error

	hide func(string) string
}

// Scrub takes out of a text the values that the render has read from Secrets, and so may have put into any object.
func (r *Result) Scrub(text string) string {
	if r.hide == nil {
		return text
	}
	return r.hide(text)
}

// LookupsOff ends the warning about a chart whose lookup finds nothing, as it does under Argo CD.
const LookupsOff = "lookups are off"

// The types of source.
const (
	TypeHelm      = "Helm"
	TypeKustomize = "Kustomize"
	TypeDirectory = "Directory"
	TypePlugin    = "Plugin"
)

// A Renderer is safe for concurrent use. The program must call RunWorkerIfAsked when it starts.
type Renderer struct {
	pool    *pool
	cache   *cache
	plugins *plugin.Registry

	mu      sync.Mutex
	running map[flight]chan struct{}
}

// A flight is a request that is being served.
type flight struct {
	instance  string
	key       key
	revisions string
}

// New returns a Renderer. It starts workers only when they are needed.
func New(o Options) *Renderer {
	o.Workers = cmp.Or(o.Workers, min(max(runtime.GOMAXPROCS(0), 2), 8))
	o.CPULimit = cmp.Or(o.CPULimit, 20*time.Second)
	o.MemoryLimit = cmp.Or(o.MemoryLimit, 1<<30)
	o.IdleTimeout = cmp.Or(o.IdleTimeout, time.Second)
	return &Renderer{
		pool:    newPool(o),
		cache:   newCache(cmp.Or(o.CacheSize, 64<<20)),
		plugins: plugin.NewRegistry(cmp.Or(o.PluginDir, plugin.SocketDir())),
		running: map[flight]chan struct{}{},
	}
}

// Close stops the workers, and waits until they have gone.
func (r *Renderer) Close() { r.pool.close() }

// Warm starts a worker, if any source has needed one, so that a render that is about to come does not wait for it.
func (r *Renderer) Warm() { r.pool.warm() }

// Forget drops what is cached for an Application that is gone.
func (r *Renderer) Forget(instance string) { r.cache.forget(instance) }

// Render returns the objects of all sources, or else every fault that it found, joined. While all that was read is
// unchanged, it returns the same pointer or error as before.
func (r *Renderer) Render(ctx context.Context, req Request) (*Result, error) {
	k := keyOf(&req)
	land, err := r.takeOff(ctx, k, &req)
	if err != nil {
		return nil, err
	}
	defer land()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outside := &remotes{ctx: ctx, req: &req}
	holds := func(rec *record) bool { return !req.Hard && r.holds(rec, &req, outside) }
	if hit, ok := r.cache.find(req.Instance, k, holds); ok {
		return hit.result, hit.err
	}
	if result := r.cache.borrow(req.Instance, k, holds); result != nil {
		return result, nil
	}
	b := newBuild(ctx, r, &req, outside)
	result, err := b.run()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// A request for another revision of the same files may have finished meanwhile, with other random values.
	if hit, ok := r.cache.find(req.Instance, k, holds); ok {
		return hit.result, hit.err
	}
	if !b.volatile {
		r.cache.add(req.Instance, k, b.record, answer{result, err})
	}
	return result, err
}

// Cached returns what Render would, if that is a Result and known without any tool or server. A remote input counts as
// unchanged only if it names an exact version or commit.
func (r *Renderer) Cached(req Request) (*Result, bool) {
	if req.Hard {
		return nil, false
	}
	hit, _ := r.cache.find(req.Instance, keyOf(&req), func(rec *record) bool { return r.holds(rec, &req, nil) })
	return hit.result, hit.result != nil
}

// takeOff waits until no equal request is being served.
func (r *Renderer) takeOff(ctx context.Context, k key, req *Request) (land func(), err error) {
	var revisions strings.Builder
	for _, in := range req.Inputs {
		revisions.WriteString(in.Snapshot.Revision + "\n")
	}
	f, done := flight{req.Instance, k, revisions.String()}, make(chan struct{})
	for {
		r.mu.Lock()
		earlier, busy := r.running[f]
		if !busy {
			r.running[f] = done
		}
		r.mu.Unlock()
		if !busy {
			return func() {
				r.mu.Lock()
				defer r.mu.Unlock()
				delete(r.running, f)
				close(done)
			}, nil
		}
		select {
		case <-earlier:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// A key stands for the parts of a request that count whether or not a render looks at them.
type key [sha256.Size]byte

var keyOptions = json.JoinOptions(
	json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

func keyOf(req *Request) key {
	sources := make([]argo.Source, len(req.Inputs))
	for i, in := range req.Inputs {
		sources[i] = in.Source
		sources[i].TargetRevision = "" // a sync that is pinned to a commit must get the objects that were compared
	}
	parts := struct {
		Project  string
		Sources  []argo.Source
		Settings Settings
		Lookup   bool
		Lenient  bool
		Values   []ExtraValues
		Patches  []argo.KustomizePatch
	}{req.Project, sources, req.Settings, req.Lookup != nil, req.Lenient, req.Values, req.Patches}
	data, _ := json.Marshal(&parts, keyOptions) // the raw values in a source were JSON when they were read
	return sha256.Sum256(data)
}
