package render

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/plumbcd/plumb/internal/render/tool"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// maxRemotes bounds the fetches, downloads and lookups of one render.
const maxRemotes = 1000

// A remoteRead is the record of an input from outside the application's sources.
type remoteRead struct {
	tool.Remote
	sum    [sha256.Size]byte // of data; what was read from a tree is among the reads
	pinned bool
}

// An arrival is a remote input, once done is closed.
type arrival struct {
	done     chan struct{}
	snapshot source.Snapshot
	data     []byte
	sum      [sha256.Size]byte
	secrets  tool.Secrets
	err      error
}

// remotes gets each remote input once for one Render.
type remotes struct {
	ctx      context.Context
	req      *Request
	arrivals map[tool.Remote]*arrival
}

func (r *remotes) start(remote tool.Remote) *arrival {
	if a := r.arrivals[remote]; a != nil {
		return a
	}
	a := &arrival{done: make(chan struct{})}
	if len(r.arrivals) == maxRemotes {
		a.err = fmt.Errorf("a render may make at most %d fetches, downloads and lookups", maxRemotes)
		close(a.done)
		return a
	}
	if r.arrivals == nil {
		r.arrivals = map[tool.Remote]*arrival{}
	}
	r.arrivals[remote] = a
	go func() {
		defer close(a.done)
		a.err = r.get(remote, a)
	}()
	return a
}

func (r *remotes) wait(remote tool.Remote) *arrival {
	a := r.start(remote)
	<-a.done
	return a
}

func (r *remotes) get(remote tool.Remote, a *arrival) (err error) {
	switch {
	case remote.Ref.URL != "" && r.req.Fetch != nil:
		remote.Ref.Project = r.req.Project
		a.snapshot, err = r.req.Fetch(r.ctx, remote.Ref)
		return err
	case remote.Ref.URL != "":
		return fmt.Errorf("%s cannot be fetched here", source.RedactURL(remote.Ref.URL))
	case remote.URL != "" && r.req.Download != nil:
		if a.data, err = r.req.Download(r.ctx, remote.URL); err != nil {
			return err
		}
		a.sum = sha256.Sum256(a.data)
		return nil
	case remote.URL != "":
		return fmt.Errorf("%s cannot be downloaded here", source.RedactURL(remote.URL))
	default:
		return r.lookup(remote.Lookup, a)
	}
}

func (r *remotes) lookup(l tool.Lookup, a *arrival) error {
	found, err := r.req.Lookup(r.ctx, l.APIVersion, l.Kind, l.Namespace, l.Name)
	if err != nil || len(found) == 0 {
		return err
	}
	if a.data, err = found.JSON(); err != nil {
		return err
	}
	// A chart's own sync moves these fields, and must not lead to another render.
	stable, err := manifest.FromJSON(a.data)
	if err != nil {
		return err
	}
	for _, o := range append(stable.Maps("items"), stable) {
		o.Delete("metadata", "resourceVersion")
		o.Delete("metadata", "managedFields")
		if strings.EqualFold(l.Kind, "Secret") {
			a.secrets.Add([]any{o["data"], o["stringData"]})
		}
	}
	data, err := stable.JSON()
	a.sum = sha256.Sum256(data)
	return err
}
