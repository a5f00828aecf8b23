package cluster

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/kube"
)

// A Pool holds a connection to each cluster for as long as it has views.
type Pool struct {
	ctx   context.Context
	wrap  func(server string, next http.RoundTripper) http.RoundTripper
	rules atomic.Pointer[health.Rules]

	mu    sync.Mutex
	conns map[Identity]*connection
}

// An Identity is equal for two views that can share a connection and its cache.
type Identity struct {
	Server, Digest string
	Tracking       argo.Tracking
}

// IdentityOf returns the identity of a destination's connection.
func IdentityOf(to *destination.Cluster, tracking argo.Tracking) Identity {
	return Identity{to.Server, to.Digest, tracking}
}

type connection struct {
	*Cluster
	users int
}

// NewPool returns a pool whose connections end with ctx. wrap, if set, sees every request.
func NewPool(ctx context.Context, wrap func(server string, next http.RoundTripper) http.RoundTripper) *Pool {
	return &Pool{ctx: ctx, wrap: wrap, conns: map[Identity]*connection{}}
}

// SetRules sets the health rules under which changes are judged as they come in.
func (p *Pool) SetRules(rules *health.Rules) { p.rules.Store(rules) }

// View is Cluster.View on the connection to a destination, which it makes if need be.
func (p *Pool) View(to *destination.Cluster, tracking argo.Tracking, instance string, wake func(bool)) (*View, error) {
	id := IdentityOf(to, tracking)
	p.mu.Lock()
	defer p.mu.Unlock()
	conn := p.conns[id]
	if conn == nil {
		cluster, err := p.connect(to, tracking)
		if err != nil {
			return nil, err
		}
		conn = &connection{Cluster: cluster}
		p.conns[id] = conn
	}
	conn.users++
	view := conn.View(instance, wake)
	view.closed = func() { p.leave(id, conn) }
	return view, nil
}

// Client returns a new client for a destination, with no cache. Its requests pass through the pool's wrap too.
func (p *Pool) Client(to *destination.Cluster) (*kube.Client, error) {
	config, err := to.RESTConfig()
	if err != nil {
		return nil, err
	}
	if p.wrap != nil {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return p.wrap(to.Server, next) })
	}
	return kube.NewClient(config)
}

func (p *Pool) connect(to *destination.Cluster, tracking argo.Tracking) (*Cluster, error) {
	client, err := p.Client(to)
	if err != nil {
		return nil, err
	}
	cluster := Connect(p.ctx, client, tracking, to.Namespaces)
	cluster.rules = &p.rules
	if len(to.Namespaces) == 0 || to.ClusterResources {
		go cluster.followDefinitions(kube.CRDs)
		go cluster.followDefinitions(apiServices)
	}
	return cluster, nil
}

func (p *Pool) leave(id Identity, conn *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn.users--; conn.users > 0 {
		return
	}
	time.AfterFunc(linger, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if conn.users == 0 && p.conns[id] == conn {
			delete(p.conns, id)
			conn.close()
		}
	})
}

// InUse returns the connections that have views, by server.
func (p *Pool) InUse() map[string]*Cluster {
	p.mu.Lock()
	defer p.mu.Unlock()
	clusters := map[string]*Cluster{}
	for id, conn := range p.conns {
		if conn.users > 0 {
			clusters[id.Server] = conn.Cluster
		}
	}
	return clusters
}
