package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/oauth2"

	"github.com/plumbcd/plumb/internal/argo"
)

// Options adjust a Store. The zero value is right for a server.
type Options struct {
	Metrics prometheus.Registerer // gets Argo CD's metrics of git requests
	Logger  *slog.Logger
	// AllowLocal permits file:// URLs and paths, with which users can read any repository on this machine.
	AllowLocal bool
	// Patience is how long a server may be silent: 30 seconds by default.
	Patience time.Duration
	// MaxDownload limits the bytes of one fetch, and of one archive packed or unpacked: 1 GiB by default.
	MaxDownload int64
	// KeepUnused is how long a repository, commit or chart outlives its last use: 6 hours by default.
	KeepUnused time.Duration
	// MaxDisk is the size of the cache above which it keeps only what is in use: 2 GiB by default.
	MaxDisk int64
}

// A Store resolves Refs. It is safe for concurrent use.
type Store struct {
	options Options
	dir     string
	release func()
	ctx     context.Context
	cancel  context.CancelFunc
	metrics *metrics
	objects *objectCache
	readers readerCrowd
	tokens  tokens
	work    sync.WaitGroup

	full, grown chan struct{} // say that the disk may be full, and that the cache should be measured
	written     atomic.Int64  // bytes, since the last such measurement
	merging     sync.Mutex    // lets one repository merge its packs at a time

	settings atomic.Pointer[settings]

	mu           sync.RWMutex
	repositories map[repositoryKey]*repository
	routes       map[route]*repository
	opened       int
}

// A route is all of a Ref that decides on its repository.
type route struct {
	url, project     string
	chart, anonymous bool
}

// NewStore returns a Store that keeps its cache below dataDir, or below the folder for temporary files if that is
// empty. It starts with nothing, and removes what Stores that have ended left there.
func NewStore(dataDir string, options Options) *Store {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	options.Patience = cmp.Or(options.Patience, 30*time.Second)
	options.MaxDownload = cmp.Or(options.MaxDownload, 1<<30)
	options.KeepUnused = cmp.Or(options.KeepUnused, 6*time.Hour)
	options.MaxDisk = cmp.Or(options.MaxDisk, 2<<30)
	s := &Store{
		options: options, metrics: newMetrics(options.Metrics), objects: newObjectCache(),
		full: make(chan struct{}, 1), grown: make(chan struct{}, 1),
		repositories: map[repositoryKey]*repository{}, routes: map[route]*repository{},
	}
	s.tokens.current = map[tokenKey]*oauth2.Token{}
	s.dir, s.release = claimFolder(dataDir, &s.work)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.settings.Store(readSettings(&argo.Installation{}))
	s.work.Go(s.sweep)
	return s
}

// Close ends all fetches and processes, and removes the cache. Trees cannot be read after it.
func (s *Store) Close() {
	s.cancel()
	s.mu.Lock()
	for _, r := range s.repositories {
		s.drop(r)
	}
	s.mu.Unlock()
	s.work.Wait()
	s.release()
}

// Configure takes credentials and trust from an installation. It reports whether any of them changed, in which case
// what failed may now succeed. Only the repositories that a change concerns are looked up again.
func (s *Store) Configure(in *argo.Installation) (changed bool) {
	next := readSettings(in)
	s.mu.Lock()
	defer s.mu.Unlock()
	previous := s.settings.Load()
	if reflect.DeepEqual(previous, next) {
		return false
	}
	s.settings.Store(next)
	clear(s.routes)
	for _, warning := range next.warnings {
		if !slices.Contains(previous.warnings, warning) {
			s.options.Logger.Warn("a repository setting is not honoured", "reason", warning)
		}
	}
	for _, r := range s.repositories {
		before, _ := previous.access(r.key, r.url)
		if after, exists := next.access(r.key, r.url); !exists {
			s.drop(r)
		} else if after != before {
			remote := newRemote(s, r.url, after)
			remote.since = time.Now()
			old := r.remote.Swap(remote)
			time.AfterFunc(downloadTime, old.close) // it may be in use
		}
	}
	return true
}

// Warnings lists what the repository Secrets say that is not honoured.
func (s *Store) Warnings() []string { return s.settings.Load().warnings }

// Resolve returns the content that ref stands for. It uses a listing of refs, an index or a list of tags that was
// begun at or after notBefore; the zero time takes whatever is known. Callers share each lookup and fetch, and its
// failure too. A commit, version or digest that was resolved lately needs no network.
//
// Errors wrap ErrNotFound, ErrUnavailable or ErrDenied where one of them is the cause. Reading a tree can use the
// network too: for a submodule, for a file in LFS, or if the data directory was damaged.
func (s *Store) Resolve(ctx context.Context, ref Ref, notBefore time.Time) (Snapshot, error) {
	r, err := s.repository(ref)
	if err != nil {
		return Snapshot{}, err
	}
	ref.Revision = strings.TrimSpace(ref.Revision)
	snapshot, err := r.content.resolve(ctx, ref, r.fresh(notBefore))
	return snapshot, r.named(err)
}

// Forget makes the next Resolve download a chart again, as a hard refresh must: a version can be published twice.
func (s *Store) Forget(ref Ref) {
	if r, err := s.repository(ref); err == nil {
		r.content.forget(ref)
	}
}

// ExpandAlias returns the URL that a chart's dependency means by "@name" or "alias:name": that of the repository
// Secret with this name. Any other address is returned as it is. Resolve takes either.
func (s *Store) ExpandAlias(address, project string) (string, error) {
	name, isAlias := strings.CutPrefix(address, "@")
	if !isAlias {
		if name, isAlias = strings.CutPrefix(address, "alias:"); !isAlias {
			return address, nil
		}
	}
	if address = s.settings.Load().alias(name, cmp.Or(project, "default")); address == "" || name == "" {
		return "", fail(ErrNotFound, "no repository Secret has the name %q", brief(name))
	}
	return address, nil
}

func (s *Store) repository(ref Ref) (*repository, error) {
	way := route{ref.URL, cmp.Or(ref.Project, "default"), ref.Chart != "", ref.Anonymous}
	s.mu.RLock()
	r := s.routes[way]
	s.mu.RUnlock()
	if r != nil {
		r.touch()
		return r, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	address, err := strings.TrimSpace(ref.URL), error(nil)
	if way.chart {
		address, err = s.ExpandAlias(address, way.project)
	}
	if err == nil {
		r, err = s.open(s.settings.Load().key(address, way))
	}
	if err == nil {
		s.routes[way] = r
	}
	return r, err
}

// open returns the repository with a key, which it creates if need be. The caller holds mu.
func (s *Store) open(key repositoryKey) (*repository, error) {
	if r := s.repositories[key]; r != nil {
		r.touch()
		return r, nil
	}
	if key.url == "" {
		return nil, errors.New("the source has no repoURL")
	}
	address, err := parseAddress(key.kind, key.url, s.options.AllowLocal)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", RedactURL(key.url), err)
	}
	access, exists := s.settings.Load().access(key, address)
	if !exists || s.ctx.Err() != nil {
		return nil, fail(ErrUnavailable, "%s: it was closed while in use", RedactURL(key.url))
	}
	s.opened++
	r := &repository{
		store: s, key: key, url: address, name: RedactURL(key.url), dir: filepath.Join(s.dir, strconv.Itoa(s.opened)),
	}
	r.ctx, r.cancel = context.WithCancel(s.ctx)
	r.remote.Store(newRemote(s, address, access))
	r.asked.Store(new(time.Time))
	r.touch()
	switch key.kind {
	case kindGit:
		r.content = newGitRepository(r)
	case kindHelm:
		r.content = &helmRepository{repository: r}
	case kindOCI:
		r.content = &ociRepository{repository: r}
	case kindFile:
		r.content = &webFile{repository: r}
	}
	s.repositories[key] = r
	return r, nil
}

// drop closes a repository. The caller holds mu.
func (s *Store) drop(r *repository) {
	delete(s.repositories, r.key)
	clear(s.routes)
	s.metrics.forget(r.name)
	s.work.Go(r.close)
}
