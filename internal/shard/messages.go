package shard

import (
	"bytes"
	"strconv"
	"strings"
)

// maxBatch bounds the messages of one write, far below the 256 KiB that an object's annotations may have.
const maxBatch = 32 << 10

// An outbox holds the messages that ride on the replica's Lease. They go in numbered batches, and a number that is
// skipped tells the peers that something has been lost.
type outbox struct {
	number   int
	sent     string // stays on the Lease until the next batch, for a peer that lists instead of watching
	waiting  []byte
	overflow bool
}

// Tell passes one line of UTF-8 to every other replica. It does not block, and does nothing where there is none.
func (r *Replica) Tell(message []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if o := &r.outbox; len(r.peers) > 0 || r.term.uid == "" {
		if len(o.waiting)+len(message) < maxBatch {
			o.waiting = append(append(o.waiting, message...), '\n')
		} else {
			o.overflow = true
		}
		r.write.raise()
	}
}

func (o *outbox) pending() bool { return len(o.waiting) > 0 || o.overflow }

// pack makes a batch of what waits.
func (o *outbox) pack() {
	if o.overflow {
		o.number, o.sent = o.number+2, ""
	} else if o.pending() {
		o.number, o.sent = o.number+1, string(o.waiting)
	}
	o.waiting, o.overflow = nil, false
}

// restart begins the numbers of a new term. The last batch may not have been written.
func (o *outbox) restart() { o.number, o.sent, o.overflow = 0, "", o.overflow || o.number > 0 }

// read returns the messages that are new, where nil stands for those that are lost.
func (p *peer) read(n notes) (messages [][]byte) {
	number, _ := strconv.Atoi(n.Batch)
	last := p.batch
	switch p.batch = max(last, number); {
	case number <= last:
		return nil
	case number > last+1:
		return [][]byte{nil}
	}
	return bytes.Split([]byte(strings.TrimSuffix(n.Messages, "\n")), []byte("\n"))
}
