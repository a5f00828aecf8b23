// Package cluster keeps the connections to destination clusters, and a live cache of the kinds that are in use.
package cluster

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

var apiServices = kube.BuiltIn("apiregistration.k8s.io/v1", "APIService", "apiservices", false)

// definitionLag is how long an API server may take to act on a changed CRD, after a watch has told of it.
const definitionLag = 5 * time.Second

// A Cluster is one connection, with its schema and its cache.
type Cluster struct {
	Writer
	Schemas *schema.Catalog

	ctx      context.Context // ends when the connection is closed
	close    context.CancelFunc
	tracking argo.Tracking
	// namespaces, if set, are the only ones that may be read.
	namespaces []string
	rules      *atomic.Pointer[health.Rules]
	events     atomic.Int64
	writers    sync.Map // impersonated user → Writer

	mu      sync.Mutex
	watches map[watchKey]*watch
	owned   map[string]map[*Entry]struct{} // by instance name
	wanted  map[manifest.Key][]*View
	views   map[string][]*View // by instance name
	scalers map[manifest.Key]int
}

// A Writer acts in a cluster as one user.
type Writer struct {
	Client  *kube.Client
	Applier *apply.Applier
}

// Connect returns a cluster that is watched until ctx ends. It sends no request before it is used.
func Connect(ctx context.Context, client *kube.Client, tracking argo.Tracking, namespaces []string) *Cluster {
	c := &Cluster{
		Schemas: schema.NewCatalog(client), tracking: tracking, namespaces: namespaces,
		rules: new(atomic.Pointer[health.Rules]), watches: map[watchKey]*watch{},
		owned: map[string]map[*Entry]struct{}{}, wanted: map[manifest.Key][]*View{}, views: map[string][]*View{},
		scalers: map[manifest.Key]int{},
	}
	c.Writer = Writer{client, apply.New(client, c.Schemas)}
	c.ctx, c.close = context.WithCancel(ctx)
	return c
}

// As returns the writer that impersonates user, or Plumb's own if user is empty.
func (c *Cluster) As(user string) (Writer, error) {
	if user == "" {
		return c.Writer, nil
	}
	writer, known := c.writers.Load(user)
	if !known {
		client, err := c.Client.As(user)
		if err != nil {
			return Writer{}, err
		}
		writer, _ = c.writers.LoadOrStore(user, Writer{client, apply.New(client, c.Schemas)})
	}
	return writer.(Writer), nil
}

// followDefinitions notices kinds that come, change or go. Where Plumb may not watch their definitions, it still
// finds a new kind or field when an object uses it.
func (c *Cluster) followDefinitions(r kube.Resource) {
	versions, listed := map[string]string{}, false
	c.Client.Follow(c.ctx, kube.Selection{Resource: r, MetadataOnly: true}, func(event kube.Event) {
		name, version := event.Object.Name, event.Object.ResourceVersion
		listed = listed || event.Type == kube.Listed
		if event.Type != kube.Put && event.Type != kube.Deleted || versions[name] == version {
			return
		}
		if versions[name] = version; event.Type == kube.Deleted {
			delete(versions, name)
		}
		if listed {
			_, group, _ := strings.Cut(name, ".") // of plural.group, or of version.group
			c.redefined(name, group)
			time.AfterFunc(definitionLag, func() { c.redefined(name, group) })
		}
	})
}

// redefined forgets what was known of a definition, and tells the views that declare an object of its group. It also
// lists the kind again: a watch that is open goes on pruning and defaulting objects by the old schema.
func (c *Cluster) redefined(name, group string) {
	c.Client.Rediscover()
	c.Schemas.Forget(group)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.watches {
		if w.resource.Plural+"."+w.resource.Group == name {
			w.follow()
		}
	}
	for key, views := range c.wanted {
		if key.Group == group {
			notify(views, true)
		}
	}
}

// Stats describes a connection at one moment.
type Stats struct {
	Objects, Kinds int
	Events         int64
	// Err is set where no kind can be watched.
	Err error
}

// Stats returns the size and state of the cache.
func (c *Cluster) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats, working := Stats{Kinds: len(c.watches), Events: c.events.Load()}, false
	for _, w := range c.watches {
		stats.Objects += w.size()
		if working = working || w.err == nil; working {
			stats.Err = nil
		} else {
			stats.Err = w.err
		}
	}
	return stats
}
