// Package shard lets the replicas of one installation share out work through Leases, one for each replica.
//
// Three rules keep two replicas from acting on one name:
//
//  1. Every name ranks the replicas. One claims a name only while no other Lease that it knows of ranks higher.
//  2. A newcomer claims nothing until each replica that was there before it has said in its own Lease that it knows
//     the newcomer and has finished with the newcomer's names, or has gone.
//  3. A replica has gone when it says so, or when its Lease has been deleted after it stood still for its duration on
//     the observer's own clock. Its holder sends no write later than two thirds into the usual duration, and
//     tells the server to give the write up before the rest is over.
package shard

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
)

// DefaultDuration is how long the others wait for a replica that has fallen silent.
const DefaultDuration = 15 * time.Second

// Options describe one replica.
type Options struct {
	Client    *kube.Client
	Namespace string
	// Identity decides the replica's share. It should outlast a restart.
	Identity string
	// Seat is something that only one living process can have at a time. A process that finds a Lease with its own
	// identity and seat takes it over at once. Without a seat, none does.
	Seat string
	// Duration is that of the Lease, in whole seconds. Zero means DefaultDuration.
	Duration time.Duration
}

// Handlers connect a replica to the work that it shares.
type Handlers struct {
	// CatchUp must bring in all that other replicas have written so far. It is called before the share grows.
	CatchUp func(context.Context) error
	// Changed is called when the share has changed.
	Changed func()
	// Heard is given what another replica has passed to Tell, or nil where some of that has been lost.
	Heard func(message []byte)
}

// A Replica is this process's part in the sharing. It owns nothing until Run has got it a share.
type Replica struct {
	options       Options
	handlers      Handlers
	write, settle signal // wake the loops of Run

	mu     sync.Mutex
	term   *term
	joined bool             // in this term or an earlier one
	peers  map[string]*peer // by the name of the Lease
	claims map[*claim]struct{}
	outbox outbox
	slow   time.Time // when a write last needed more time than the usual Lease leaves it
}

// A term is one unbroken holding of a Lease.
type term struct {
	lease, holder string
	// renewed is when the last successful write of the Lease was sent, and news is closed by the next.
	renewed time.Time
	news    chan struct{}
	wanted  bool // a write is coming, which needs a fresh Lease
	// allowance is the time that the Lease surely leaves a write that starts at the last moment.
	allowance time.Duration

	// uid is set once the watch has shown the Lease, and so all that came before it.
	uid        string
	awaited    map[string]bool // the UIDs of the earlier Leases that have not answered
	since      time.Time       // when it got its share; zero before
	departures []departure
}

// A departure is a peer whose share has fallen to the others.
type departure struct {
	member
	at time.Time // zero until this replica has caught up with it
}

// A member is a candidate for names. The Lease's name decides between two of one identity.
type member struct{ identity, lease string }

// outranks is rendezvous hashing: the order of two members for a name depends on no third.
func (m member) outranks(other member, name store.Name) bool {
	score := func(m member) []byte {
		sum := sha256.Sum256([]byte(m.identity + "\x00" + name.String()))
		return sum[:]
	}
	return cmp.Or(bytes.Compare(score(m), score(other)), cmp.Compare(m.lease, other.lease)) > 0
}

// New returns a replica that has not joined.
func New(options Options) *Replica {
	options.Duration = max(cmp.Or(options.Duration, DefaultDuration).Truncate(time.Second), time.Second)
	r := &Replica{
		options: options, write: make(signal, 1), settle: make(signal, 1),
		peers: map[string]*peer{}, claims: map[*claim]struct{}{},
	}
	r.beginTerm(leaseName(options.Identity, options.Seat))
	return r
}

// interval is the time between renewals. A Lease lets its holder write for two, and the third is for what is under way.
func (r *Replica) interval() time.Duration { return r.options.Duration / 3 }

func (r *Replica) self() member { return member{r.options.Identity, r.term.lease} }

// Owns reports whether a name is in this replica's share. To act on it, use Claim.
func (r *Replica) Owns(namespace, name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.ownedSince(store.Name{Namespace: namespace, Name: name}).IsZero()
}

// ownedSince returns when a name last came into the share, or zero if it is not in it.
func (r *Replica) ownedSince(name store.Name) time.Time {
	since := r.term.since
	for _, p := range r.peers {
		if p.outranks(r.self(), name) {
			return time.Time{}
		}
	}
	for _, d := range slices.Backward(r.term.departures) {
		if !since.IsZero() && d.outranks(r.self(), name) {
			return d.at
		}
	}
	return since
}

// Peers returns how many other replicas there are.
func (r *Replica) Peers() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.peers)
}

type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
