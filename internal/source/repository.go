package source

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	lookupTime   = time.Minute
	downloadTime = 10 * time.Minute
)

type kind string

const (
	kindGit  kind = "git"
	kindHelm kind = "helm"
	kindOCI  kind = "oci"
	kindFile kind = "file" // one URL
)

// A repositoryKey holds the Secrets as well as the URL. What one project's credentials fetched is thus in a repository
// that no other project can name.
type repositoryKey struct {
	kind          kind
	url           string
	own, template secretID
	foreign       bool // gets no login: an anonymous Ref, or a submodule that its parent's is not meant for
}

// A repository is the part that all kinds share.
type repository struct {
	store   *Store
	key     repositoryKey
	url     *url.URL
	name    string // the URL as it may be shown
	dir     string
	ctx     context.Context // ends when the repository is dropped
	cancel  context.CancelFunc
	content repositoryContent
	writing sync.RWMutex // held for reading by each call, so that close can wait until none adds files to dir

	remote atomic.Pointer[remote]
	state  atomic.Pointer[contact]
	used   atomic.Int64              // in Unix seconds
	asked  atomic.Pointer[time.Time] // the latest notBefore
}

// A repositoryContent is the part that differs between kinds.
type repositoryContent interface {
	resolve(ctx context.Context, ref Ref, notBefore time.Time) (Snapshot, error)
	// forget drops what a server could have replaced under the same name.
	forget(ref Ref)
	// expire drops what has not been used since before.
	expire(before time.Time)
	close()
}

type contact struct {
	at  time.Time
	err error
}

func (r *repository) touch() { r.used.Store(time.Now().Unix()) }

// fresh returns the time from which answers count for a caller: none from before the credentials last changed.
func (r *repository) fresh(notBefore time.Time) time.Time {
	if now := time.Now(); notBefore.After(now) {
		notBefore = now
	}
	notBefore = later(notBefore, r.remote.Load().since)
	if notBefore.After(*r.asked.Load()) {
		r.asked.Store(new(notBefore))
	}
	return notBefore
}

// lastAsked is fresh for what a tree fetches as it is read: a failure stands until a caller of Resolve wants news.
func (r *repository) lastAsked() time.Time { return r.fresh(*r.asked.Load()) }

// call runs one exchange with the server, within a time limit, and records how it went.
func (r *repository) call(request string, limit time.Duration, do func(context.Context, *remote) error) error {
	r.writing.RLock()
	defer r.writing.RUnlock()
	if r.ctx.Err() != nil {
		return fail(ErrUnavailable, "it was closed while in use")
	}
	ctx, cancel := context.WithTimeout(r.ctx, limit)
	defer cancel()
	remote, started := r.remote.Load(), time.Now()
	err := errors.New(remote.fault)
	if remote.fault == "" {
		err = remote.explain(do(ctx, remote))
	}
	if errors.Is(err, ErrDenied) {
		r.store.tokens.revoke(remote.login)
		if remote.login == (login{}) && remote.url.Scheme != "ssh" {
			err = fail(ErrDenied, "%v; no Secret gives this project credentials for it", err)
		}
	}
	if request != "" {
		r.store.metrics.observe(r.name, request, time.Since(started), err)
	}
	// A server that lacks one revision or chart is still connected.
	if !errors.Is(err, ErrNotFound) || request == listRequests || r.state.Load() == nil {
		r.state.Store(&contact{time.Now(), err})
	}
	return err
}

// named says which repository an error is about.
func (r *repository) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", r.name, err)
}

func (r *repository) close() {
	r.cancel()
	r.writing.Lock()
	r.remote.Load().close()
	r.writing.Unlock()
	r.content.close()
	os.RemoveAll(r.dir)
}
