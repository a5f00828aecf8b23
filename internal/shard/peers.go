package shard

import (
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/kube"
)

// recallGrace is how long work on a name may go on once a newcomer waits for it. Most passes end sooner.
const recallGrace = time.Second

// A peer is another replica, as its Lease was last seen.
type peer struct {
	member
	uid, version, holder string
	yielded              []string
	batch                int
	duration             time.Duration
	seen                 time.Time // by this process's clock; making it later is always safe
	retry                time.Time // when to try again to delete it
	deleted              bool
}

// due is when to be rid of the peer: by then it has surely stopped writing, unless it has renewed.
func (p *peer) due() time.Time {
	expiry := p.seen
	if p.holder != "" {
		expiry = expiry.Add(p.duration)
	}
	if !p.deleted && p.retry.After(expiry) {
		return p.retry
	}
	return expiry
}

// beginTerm gives up everything that the replica had, and starts over as a newcomer.
func (r *Replica) beginTerm(lease string) {
	for c := range r.claims {
		c.cancel()
	}
	clear(r.claims)
	if r.term != nil {
		close(r.term.news)
	}
	r.term = &term{lease: lease, holder: r.options.Identity + " " + rand.Text()[:10], news: make(chan struct{})}
	r.outbox.restart()
	r.write.raise()
	r.settle.raise()
}

func (r *Replica) lose(reason, nextLease string) {
	slog.Warn("this replica has lost its Lease, and joins again", "lease", r.term.lease, "reason", reason)
	r.beginTerm(nextLease)
}

// observe takes in a version of a Lease, and returns the messages that it brings.
func (r *Replica) observe(header kube.Header, data []byte) (messages [][]byte) {
	var l lease
	_ = json.Unmarshal(data, &l) // the server has checked every type
	if header.Name == r.term.lease {
		if r.observeOwn(header.UID, l.Spec.Holder); header.Name == r.term.lease {
			return nil
		}
	}
	p := r.peers[header.Name]
	if p == nil || p.uid != header.UID {
		if p != nil {
			delete(r.term.awaited, p.uid) // only its holder makes it anew, after giving up the old one
		}
		p = &peer{member: member{l.Meta.Notes.Identity, header.Name}, uid: header.UID}
		r.welcome(p)
	} else if p.version == header.ResourceVersion {
		return nil
	}
	if l.Spec.Holder != p.holder {
		p.batch = 0
		r.write.raise()
	}
	p.version, p.holder, p.seen, p.retry = header.ResourceVersion, l.Spec.Holder, time.Now(), time.Time{}
	p.duration, p.yielded = time.Duration(l.Spec.Seconds)*time.Second, strings.Fields(l.Meta.Notes.Yielded)
	if r.term.awaited[p.uid] && slices.Contains(p.yielded, r.term.uid) {
		delete(r.term.awaited, p.uid)
		r.settle.raise()
	}
	return p.read(l.Meta.Notes)
}

func (r *Replica) observeOwn(uid, holder string) {
	switch t := r.term; {
	case t.uid == "" && holder == t.holder:
		t.uid, t.awaited, r.joined = uid, map[string]bool{}, true
		for _, p := range r.peers {
			if !slices.Contains(p.yielded, uid) {
				t.awaited[p.uid] = true
			}
		}
		r.write.raise()
		r.settle.raise()
	case t.uid != "" && holder != t.holder:
		// Something has this very seat, such as a clone of the machine. It is a peer from now on.
		r.lose("another process has taken it", leaseName(r.options.Identity, ""))
	}
}

// welcome adds a peer, and asks for the claims that are now its to make.
func (r *Replica) welcome(p *peer) {
	slog.Info("found another replica", "identity", p.identity)
	if p.identity == r.options.Identity {
		slog.Warn("another process has, or had, this replica's identity; only one of the two gets its share",
			"identity", p.identity)
	}
	r.peers[p.lease] = p
	for c := range r.claims {
		if !c.recalled && p.outranks(r.self(), c.name) {
			c.recalled = true
			time.AfterFunc(recallGrace, c.cancel)
		}
	}
	r.write.raise()
	r.settle.raise()
}

// yielded lists the peers on whose share the replica has no claim, and so will make none.
func (r *Replica) yielded() string {
	var uids []string
	claims := slices.Collect(maps.Keys(r.claims))
	for _, p := range r.peers {
		if !slices.ContainsFunc(claims, func(c *claim) bool { return c.recalled && p.outranks(r.self(), c.name) }) {
			uids = append(uids, p.uid)
		}
	}
	slices.Sort(uids)
	return strings.Join(uids, " ")
}

// observeDeletion leaves a peer's share alone until its expiry, since anybody may delete a Lease.
func (r *Replica) observeDeletion(name string) {
	if p := r.peers[name]; p != nil {
		p.deleted = true
		r.write.raise()
	} else if name == r.term.lease && r.term.uid != "" {
		r.lose("it has been deleted", name)
	}
}

// observeList takes in all Leases. The replica's own comes last, since any of the others may have been there before it.
func (r *Replica) observeList(listed map[string]kube.Event) (messages [][]byte) {
	for name, p := range r.peers {
		if _, there := listed[name]; !there && !p.deleted {
			p.seen = time.Now() // it may have been renewed just before
			r.observeDeletion(name)
		}
	}
	for name, event := range listed {
		if name != r.term.lease {
			messages = append(messages, r.observe(event.Object, event.JSON)...)
		}
	}
	if own, there := listed[r.term.lease]; there {
		r.observe(own.Object, own.JSON)
	} else {
		r.observeDeletion(r.term.lease)
	}
	return messages
}

func (r *Replica) depart(p *peer) {
	slog.Info("another replica has gone", "identity", p.identity)
	delete(r.peers, p.lease)
	delete(r.term.awaited, p.uid)
	r.term.departures = append(r.term.departures, departure{member: p.member})
	r.settle.raise()
}
