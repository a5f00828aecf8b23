package notify

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/notify/service"
	"github.com/plumbcd/plumb/internal/shard"
	"github.com/plumbcd/plumb/internal/store"
)

const (
	attemptTimeout = 30 * time.Second
	longestRetry   = time.Minute
	// patience is how long a message is retried. After that, it is sent only if its condition still holds.
	patience = 15 * time.Minute
	// maxLane bounds the messages that wait for one Application and receiver.
	maxLane = 50
	// parallelAttempts bounds the requests to one receiver.
	parallelAttempts = 4
)

// A delivery is a message on its way. It is rendered for each attempt, so that a corrected setting takes effect.
type delivery struct {
	subscription
	app       *argo.Application // as it was when the trigger fired
	templates []string
	mark      *mark
	since     time.Time
}

// enqueue is called with the lock held.
func (f *follower) enqueue(d *delivery) {
	lane := f.lanes[d.receiver]
	if len(lane) >= maxLane {
		d.mark.stage = failed
		f.deliveries.WithLabelValues(d.trigger, d.service, "false").Inc()
		f.log(d.app).Error("too many notifications are waiting", "trigger", d.trigger, "service", d.service)
		return
	}
	f.lanes[d.receiver] = append(lane, d)
	if len(lane) == 0 {
		f.busy.Go(func() { f.drain(d) })
	}
}

// drain delivers a lane in order, so that a receiver never hears of a sync's start after its end.
func (f *follower) drain(d *delivery) {
	for d != nil {
		done := f.deliver(d)
		f.mu.Lock()
		if d.mark.stage = failed; done != nil {
			d.mark.stage, d.mark.at, f.claims = delivered, time.Now().Unix(), append(f.claims, done)
			f.wake()
		}
		if lane := f.lanes[d.receiver]; len(lane) > 1 {
			lane[0] = nil
			f.lanes[d.receiver], d = lane[1:], lane[1]
		} else {
			delete(f.lanes, d.receiver)
			d = nil
		}
		f.mu.Unlock()
	}
}

// claim returns the call that gives up the right to send, or nil if this replica has none.
func (f *follower) claim(app *argo.Application) (done func()) {
	if f.sending.Err() != nil || !f.options.Owns(app.Meta.Namespace, app.Meta.Name) {
		return nil
	}
	claimed, done, ours := f.options.Claim(f.sending, store.NameOf(&app.Meta))
	if ours && shard.Confirm(claimed) != nil {
		done()
		return nil
	}
	return done
}

// deliver returns the claim under which it has sent the message, or nil if it has not.
func (f *follower) deliver(d *delivery) (done func()) {
	log := f.log(d.app).With("trigger", d.trigger, "service", d.service, "recipient", d.recipient)
	for wait := f.firstRetry; ; wait = min(2*wait, longestRetry) {
		leave := f.enter(d.receiver)
		if done = f.claim(d.app); done == nil {
			leave()
			return nil
		}
		c := f.config.Load()
		err := f.attempt(c, d)
		leave()
		f.deliveries.WithLabelValues(d.trigger, d.service, strconv.FormatBool(err == nil)).Inc()
		if err == nil {
			log.Info("sent a notification")
			return done
		}
		done()
		temporary, ok := errors.AsType[*service.TemporaryError](err)
		if !ok || time.Since(d.since) > patience {
			log.Error("cannot send a notification", "error", c.redact(err))
			return nil
		}
		pause := max(wait, min(temporary.RetryAfter, patience))
		log.Warn("cannot send a notification yet", "error", c.redact(err), "retryIn", pause)
		select {
		case <-time.After(pause):
		case <-f.running.Done():
			return nil
		}
	}
}

func (n *Notifier) attempt(c *config, d *delivery) error {
	s, ok := c.services[d.service]
	if !ok {
		return fmt.Errorf("the service %q is no longer configured", d.service)
	}
	ctx, cancel := context.WithTimeout(n.sending, attemptTimeout)
	defer cancel()
	vars, err := n.variables(ctx, c, d.app, d.receiver)
	if err != nil {
		return err
	}
	message, err := c.render(ctx, d.templates, d.receiver, vars)
	if err != nil {
		return err
	}
	return s.send(ctx, message)
}

// A gate admits a few attempts at a time to one receiver.
type gate struct {
	slots chan struct{}
	users int
}

func (n *Notifier) enter(to receiver) (leave func()) {
	n.mu.Lock()
	g := n.gates[to]
	if g == nil {
		g = &gate{slots: make(chan struct{}, parallelAttempts)}
		n.gates[to] = g
	}
	g.users++
	n.mu.Unlock()
	g.slots <- struct{}{}
	return func() {
		<-g.slots
		n.mu.Lock()
		defer n.mu.Unlock()
		if g.users--; g.users == 0 {
			delete(n.gates, to)
		}
	}
}
