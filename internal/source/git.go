package source

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/plumbcd/plumb/internal/source/gitwire"
)

// When packs are merged, a commit stays if it is among the last so many that were used, or was used lately.
const (
	keptCommits    = 200
	keptCommitTime = 10 * time.Minute
)

// A server acknowledges each have before it has read the next, so too many could block both sides.
const maxHistoryHaves = 256

// A gitRepository fetches single commits, without their history.
type gitRepository struct {
	*repository
	packs    *packs
	listings memo[string, *refListing]          // by prefix; "" for HEAD, branches and tags
	commits  memo[string, *commit]              // by whole or short id
	lfs      memo[string, *archive]             // by object id
	modules  memo[string, map[string]submodule] // by the id of .gitmodules

	compacting sync.WaitGroup

	queueMu sync.Mutex
	queue   []*fetchRequest

	// These belong to packs.mu.
	outage  *attempt[struct{}] // the last fetch, if the server could not be reached
	history history            // what the last fetch of all history covered
}

type fetchRequest struct {
	want      string // a commit or an annotated tag
	notBefore time.Time
	done      bool
	commit    object
	err       error
}

type history struct {
	tips        []string
	epoch       int64
	commitsOnly bool
}

func newGitRepository(base *repository) *gitRepository {
	return &gitRepository{repository: base, packs: newPacks(base)}
}

func (g *gitRepository) resolve(ctx context.Context, ref Ref, notBefore time.Time) (Snapshot, error) {
	c, err := g.commitOf(ctx, ref, notBefore)
	if err != nil {
		return Snapshot{}, err
	}
	return Snapshot{Revision: c.id, Tree: c.tree}, nil
}

func (g *gitRepository) commitOf(ctx context.Context, ref Ref, notBefore time.Time) (*commit, error) {
	id := strings.ToLower(ref.Revision)
	if gitwire.IsID(id) {
		return g.commit(ctx, gitwire.Ref{ID: id, Commit: id}, notBefore)
	}
	found, err := g.findRef(ctx, ref, notBefore)
	if err == nil {
		return g.commit(ctx, found, notBefore)
	}
	if !errors.Is(err, errNoRef) {
		return nil, err
	}
	if len(id) < 7 || len(id) > 40 || !gitwire.IsHex(id) {
		return nil, noRevision(ref.TagPrefix + cmp.Or(ref.Revision, "HEAD"))
	}
	return g.commits.once(ctx, id, notBefore, func() (*commit, error) {
		whole, err := g.expand(id, notBefore)
		if err != nil {
			return nil, err
		}
		return g.commit(g.ctx, gitwire.Ref{ID: whole, Commit: whole}, notBefore)
	})
}

func noRevision(name string) error {
	return fail(ErrNotFound, "unable to resolve %q: no branch, tag or commit matches it", brief(name))
}

func (g *gitRepository) commit(ctx context.Context, ref gitwire.Ref, notBefore time.Time) (*commit, error) {
	return g.commits.once(ctx, ref.Commit, notBefore, func() (*commit, error) {
		o, err := g.fetch(ref.ID, notBefore)
		if err != nil {
			return nil, err
		}
		return newCommit(g, g.store.objects, o, ref.ID)
	})
}

// fetch gets a commit and its files. Requests that come while one fetch runs are served together by the next.
func (g *gitRepository) fetch(want string, notBefore time.Time) (object, error) {
	request := &fetchRequest{want: want, notBefore: notBefore}
	g.queueMu.Lock()
	g.queue = append(g.queue, request)
	g.queueMu.Unlock()

	g.packs.mu.Lock()
	defer g.packs.mu.Unlock()
	if !request.done {
		g.queueMu.Lock()
		batch := g.queue
		g.queue = nil
		g.queueMu.Unlock()
		g.serve(batch)
	}
	if g.ctx.Err() == nil && g.packs.crowded() {
		g.compacting.Go(g.compact)
	}
	return request.commit, request.err
}

func (g *gitRepository) serve(batch []*fetchRequest) {
	var wants []string
	var notBefore time.Time
	for _, request := range batch {
		wants, notBefore = append(wants, request.want), later(notBefore, request.notBefore)
	}
	refusal, err := g.receive(wants, notBefore, func() gitwire.Fetch { return gitwire.Fetch{Haves: g.packs.haves()} })
	switch {
	case len(batch) > 1 && (refusal != nil || err != nil && !isOutage(err)):
		// One bad request must not fail the others.
		g.serve(batch[:len(batch)/2])
		g.serve(batch[len(batch)/2:])
		return
	case errors.Is(refusal, gitwire.ErrNoTip):
		err = g.fetchHistory(false, notBefore)
	case refusal != nil:
		err = noRevision(wants[0])
	}
	for _, request := range batch {
		request.done, request.err = true, err
		if err == nil {
			request.commit, request.err = g.readCommit(request.want)
		}
		if request.err == nil {
			g.packs.hold(request.commit.id)
		}
	}
}

func (g *gitRepository) readCommit(name string) (object, error) {
	o, err := g.packs.reader.read(name + "^{commit}")
	if errors.Is(err, errNoObject) {
		return o, noRevision(name)
	} else if err != nil {
		g.packs.empty()
		return o, diskError(err)
	}
	return o, nil
}

// receive runs one fetch. If git cannot store the pack, it starts again from nothing, which is why it asks for the
// rest of the request each time. refusal is set if the server will not send one of wants. The caller holds packs.mu.
func (g *gitRepository) receive(wants []string, notBefore time.Time, rest func() gitwire.Fetch) (refusal, err error) {
	if g.outage != nil && g.outage.serves(notBefore) {
		return nil, g.outage.err
	}
	started := time.Now()
	err = g.call(fetchRequests, downloadTime, func(ctx context.Context, r *remote) error {
		for {
			fetch, hadPacks := rest(), g.packs.count > 0
			fetch.Wants = wants
			err := g.packs.receive(ctx, func(pack io.Writer) error { return r.fetchPack(ctx, fetch, pack) })
			if errors.Is(err, gitwire.ErrNoObject) || errors.Is(err, gitwire.ErrNoTip) {
				refusal = err
				return nil
			} else if !errors.Is(err, errPack) {
				return err
			}
			g.store.makeRoom()
			if g.packs.empty(); !hadPacks {
				return err
			}
		}
	})
	if g.outage = nil; isOutage(err) {
		g.outage = &attempt[struct{}]{started: started, ended: time.Now(), err: err}
	}
	return refusal, err
}

func isOutage(err error) bool { return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrDenied) }

// fetchHistory gets all that the branches and tags lead to, as far as that is not here. The caller holds packs.mu.
func (g *gitRepository) fetchHistory(commitsOnly bool, notBefore time.Time) error {
	listing, err := g.list(g.ctx, "", notBefore)
	if err != nil {
		return err
	}
	known := func() []string {
		if h := g.history; h.epoch == g.packs.epoch.Load() && (commitsOnly || !h.commitsOnly) {
			return h.tips
		}
		return nil
	}
	var tips []string
	for _, ref := range listing.refs {
		tips = append(tips, ref.ID)
	}
	slices.Sort(tips)
	if tips = slices.Compact(tips); len(tips) == 0 {
		return fail(ErrNotFound, "the repository is empty")
	} else if slices.Equal(tips, known()) {
		return nil
	}
	refusal, err := g.receive(tips, notBefore, func() gitwire.Fetch {
		haves := known()
		return gitwire.Fetch{Haves: haves[:min(len(haves), maxHistoryHaves)], History: true, CommitsOnly: commitsOnly}
	})
	if refusal != nil {
		return fail(ErrUnavailable, "the refs changed during the fetch")
	} else if err == nil {
		g.history = history{tips, g.packs.epoch.Load(), commitsOnly}
	}
	return err
}

// expand returns the whole id of a commit. No server does that, so it may take the history.
func (g *gitRepository) expand(short string, notBefore time.Time) (string, error) {
	g.packs.mu.Lock()
	defer g.packs.mu.Unlock()
	if i := slices.IndexFunc(g.packs.held, func(id string) bool { return strings.HasPrefix(id, short) }); i >= 0 {
		return g.packs.held[i], nil
	}
	if err := g.fetchHistory(true, notBefore); err != nil {
		return "", err
	}
	o, err := g.readCommit(short)
	return o.id, err
}

// object reads one object of a commit. If the data directory has lost it, the commit is fetched again.
func (g *gitRepository) object(c *commit, id string) (object, error) {
	g.touch()
	epoch := g.packs.epoch.Load()
	o, err := g.packs.reader.read(id)
	if err == nil || errors.Is(err, errTooLarge) {
		return o, err
	}
	// Readers that met the same damage take turns, and all but the first find it repaired.
	c.repair.Lock()
	defer c.repair.Unlock()
	if o, err = g.packs.reader.read(id); err == nil {
		return o, nil
	}
	g.packs.distrust(c.id, epoch)
	if _, err = g.fetch(c.want, g.lastAsked()); err == nil {
		if o, err = g.packs.reader.read(id); err != nil && !errors.Is(err, errTooLarge) {
			err = fail(ErrUnavailable, "cannot read commit %s: %v", c.id, err)
		}
	}
	return o, g.named(err)
}

// compact frees the disk of commits that are no longer used.
func (g *gitRepository) compact() {
	g.store.merging.Lock()
	defer g.store.merging.Unlock()
	g.commits.expire(time.Now().Add(-keptCommitTime), keptCommits)
	keep := map[string]bool{}
	for id, c := range g.commits.all() {
		if keep[id] = true; c != nil {
			keep[c.id] = true
		}
	}
	ctx, cancel := context.WithTimeout(g.ctx, downloadTime)
	defer cancel()
	g.packs.merge(ctx, keep)
}

func (g *gitRepository) expire(before time.Time) {
	g.listings.expire(before, 0)
	if len(g.commits.expire(before, 0)) > 0 {
		g.compacting.Go(g.compact)
	}
	g.modules.expire(before, 0)
	discard(g.lfs.expire(before, 0))
}

// forget has nothing to do: a commit cannot change.
func (g *gitRepository) forget(Ref) {}

func (g *gitRepository) close() {
	g.packs.mu.Lock()
	g.packs.empty()
	g.packs.mu.Unlock()
	g.compacting.Wait()
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
