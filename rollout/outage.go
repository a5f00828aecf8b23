package rollout

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// A sync that fails is tried again from its start, hooks included. So a server's passing trouble must not fail it.
var troubleBackoff = wait.Backoff{Duration: 25 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 6}

// troubleLimit ends those attempts where each is slow, as with a webhook that hangs.
const troubleLimit = 5 * time.Second

// An outage is an error that says nothing about the object: the cluster as a whole does not answer, or is busy, or
// cannot list its autoscalers.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

func isOutage(err error) bool {
	_, is := errors.AsType[outage](err)
	return is
}

func isUnanswered(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.ErrUnexpectedEOF) || apierrors.IsTooManyRequests(err)
}

func isTrouble(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Code >= http.StatusInternalServerError || isUnanswered(err)
}

// persist calls send, and again for a few seconds while the server is in trouble. What is left of that trouble is an
// outage, unless the server is otherwise well: then it is the object's own, such as that of a webhook for its kind.
func (r *Runner) persist(ctx context.Context, send func() error) error {
	began, backoff, err := time.Now(), troubleBackoff, send()
	for ; isTrouble(err) && backoff.Steps > 0 && time.Since(began) < troubleLimit; err = send() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(backoff.Step()):
		}
	}
	if isTrouble(err) && !isUnanswered(err) {
		if _, unready := r.Client.Do(ctx, kube.Request{Path: "/readyz", Accept: "*/*"}); isTrouble(unready) {
			return outage{err}
		} else if time.Since(began) < troubleLimit {
			err = send() // the trouble may have ended just before that question
		}
	}
	if isUnanswered(err) {
		return outage{err}
	}
	return err
}

// read returns a live object, from the server if a cache is in trouble.
func (r *Runner) read(ctx context.Context, resource kube.Resource, key manifest.Key) (manifest.Object, error) {
	live, err := r.Live.Get(ctx, resource, key)
	if isTrouble(err) {
		return Direct(r.Client).Get(ctx, resource, key)
	}
	return live, err
}

// confirm reads a task's object from the server, where a cache that lags would lead to a step that cannot be undone.
func (p *pass) confirm(ctx context.Context, t *task) (manifest.Object, error) {
	live, err := Direct(p.Client).Get(ctx, t.resource(), t.key)
	if live != nil {
		p.Live.Wrote(t.resource(), live)
	}
	return live, err
}
