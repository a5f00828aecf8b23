package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/manifest"
)

const (
	// An answer goes stale only when the cluster's webhooks or defaults change. A failure may pass at any moment.
	answerAge, failureAge = 6 * time.Hour, 30 * time.Second
	// maxAttempts bounds how often a request is tried on an object that others keep changing.
	maxAttempts = 6
	// maxSuspects bounds the dry runs that are spent on finding which field of another manager is in git's way.
	maxSuspects = 16
)

var errFaulty = errors.New("the manifest has faults that the server would refuse")

// An answer is what the server said of a write.
type answer struct {
	concession
	confirmed []bool // for each change of the plan, after the concession
	differs   bool   // the write changes anything at all
	err       error  // why there is no confirmation
	immutable []manifest.Path
}

// A concession is what a plan had to give up or take away for the server to accept it.
type concession struct {
	skipDoubtful bool
	update       bool     // in place of apply
	yield        []string // the paths of others' fields that cannot stay beside git's
}

// changes returns the changes that count. Without the server's word, the local answer stands.
func (ans answer) changes(plan *diff.Plan) (changes []diff.Change) {
	for i, change := range plan.Changes {
		if i < len(ans.confirmed) && ans.confirmed[i] || ans.err != nil && !change.Doubtful {
			changes = append(changes, change)
		}
	}
	return changes
}

// judge works out the write, and asks the server about it unless it is plain that it changes nothing.
// If live turns out to be stale, it reads the object again.
func (j *job) judge(ctx context.Context, live manifest.Object, ignore *diff.Ignore) (intent, answer) {
	for attempt := 1; ; attempt++ {
		in := j.intend(live, ignore)
		if live == nil || len(in.plan.Changes) == 0 {
			return in, answer{differs: live != nil && in.plan.Drops && !j.isSettled(in)}
		}
		if slices.ContainsFunc(j.faults, func(fault *manifest.Error) bool { return !isUnknownField(fault) }) {
			return in, answer{err: errFaulty}
		}
		key := in.plan.Key()
		ans, known := j.answers.get(key)
		if !known {
			ans = j.ask(ctx, in)
		}
		if isStale(ans.err) && attempt < maxAttempts {
			if fresh, err := j.read(ctx); err == nil {
				live = fresh
				continue
			}
		}
		switch {
		case known:
		case ans.err == nil:
			j.answers.put(key, ans, answerAge)
		case ctx.Err() == nil && !isStale(ans.err):
			j.answers.put(key, ans, failureAge)
		}
		j.keptDoubtful = ans.skipDoubtful
		return j.concede(in, ans.concession), ans
	}
}

// isSettled reports whether this very write is known to change nothing.
func (j *job) isSettled(in intent) bool {
	ans, known := j.answers.get(in.plan.Key())
	return known && ans.err == nil && !ans.differs
}

// isStale reports whether a write failed because the object is not the one it was planned for.
func isStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || slices.Contains(invalidFields(err), "metadata.uid")
}

// remember keeps a write's response as the answer that writing again would change nothing.
func (j *job) remember(stored manifest.Object) {
	for _, ignore := range slices.Compact([]*diff.Ignore{j.Ignore, j.respected()}) {
		if plan := j.intend(stored, ignore).plan; len(plan.Changes) > 0 || plan.Drops {
			j.answers.put(plan.Key(), answer{concession: concession{skipDoubtful: j.keptDoubtful}}, answerAge)
		}
	}
}

// ask dry-runs a write. If the server finds the result invalid, it looks for the reason: a guess of ours about what git
// once set, a field of another manager that excludes one of git's, or a field that cannot be changed.
func (j *job) ask(ctx context.Context, in intent) answer {
	ans := j.try(ctx, in, concession{})
	if isInvalid(ans.err) && slices.ContainsFunc(in.plan.Changes, func(c diff.Change) bool { return c.Doubtful }) {
		other := j.try(ctx, in, concession{skipDoubtful: true})
		if !slices.Equal(invalidFields(other.err), invalidFields(ans.err)) {
			ans = other
		}
	}
	if !isInvalid(ans.err) {
		return ans
	}
	fields := immutableFields(ans.err)
	if len(fields) == 0 {
		if cleared, ok := j.clearTheWay(ctx, in, ans); ok {
			return cleared
		}
		// What is invalid as a change and valid as a new object is immutable, however the server words it.
		if j.tryAnew(ctx, in.live) == nil {
			fields = invalidFields(ans.err)
		}
	}
	for _, field := range fields {
		ans.immutable = append(ans.immutable, in.plan.Locate(field))
	}
	return ans
}

func isInvalid(err error) bool { return len(invalidFields(err)) > 0 && !isStale(err) }

// clearTheWay looks for the fewest fields that git does not set and without which the server accepts the write.
// This finds the unions that no schema declares.
func (j *job) clearTheWay(ctx context.Context, in intent, refused answer) (answer, bool) {
	c := concession{skipDoubtful: refused.skipDoubtful, update: true}
	var faulty []string
	for _, field := range invalidFields(refused.err) {
		faulty = append(faulty, in.plan.Locate(field).String())
	}
	diff.Compare(in.desired, in.live, diff.Options{Type: j.kind, Yield: func(path manifest.Path) bool {
		if slices.ContainsFunc(faulty, func(field string) bool { return isNear(path, field) }) {
			c.yield = append(c.yield, path.String())
		}
		return false
	}})
	if len(c.yield) == 0 && in.plan.NeedsUpdate() || len(c.yield) > maxSuspects {
		return refused, false
	}
	// The widest go first, so that a part is removed in place of the whole wherever that is enough.
	slices.Sort(c.yield)
	best := j.try(ctx, in, c)
	if isInvalid(best.err) {
		return refused, false
	}
	for _, suspect := range c.yield {
		fewer := best.concession
		fewer.yield = slices.DeleteFunc(slices.Clone(fewer.yield), func(path string) bool { return path == suspect })
		if ans := j.try(ctx, in, fewer); !isInvalid(ans.err) {
			best = ans
		}
	}
	return best, true
}

// isNear reports whether a path holds a faulty field, lies directly in it, or is beside it or beside its list item.
func isNear(path manifest.Path, field string) bool {
	rest, holds := strings.CutPrefix(field, path.String())
	if holds && (rest == "" || rest[0] == '.' || rest[0] == '[') {
		return true
	}
	rest, shared := strings.CutPrefix(field, path[:len(path)-1].String())
	if path[len(path)-1].InList && strings.HasPrefix(rest, "[") {
		_, rest, _ = strings.Cut(rest, "]")
	}
	return shared && (rest == "" || rest[0] == '.' && !strings.ContainsAny(rest[1:], ".["))
}

func (j *job) concede(in intent, c concession) intent {
	if in.update = c.update; c.skipDoubtful || len(c.yield) > 0 {
		return j.replan(in, c)
	}
	return in
}

func (j *job) try(ctx context.Context, in intent, c concession) answer {
	in = j.concede(in, c)
	result, err := j.limited(ctx, func(ctx context.Context) (manifest.Object, error) { return j.send(ctx, in, true) })
	if err != nil {
		return answer{concession: c, err: err}
	}
	return answer{
		concession: c, confirmed: in.plan.Confirm(result),
		differs: diff.Fingerprint(result) != diff.Fingerprint(in.live),
	}
}

// limited runs a dry run under the time limit. After one has run out of time, those that the same webhook would see
// fail at once for a while, so that a hundred objects do not wait a hundred times.
func (j *job) limited(
	ctx context.Context, dryRun func(context.Context) (manifest.Object, error),
) (manifest.Object, error) {
	scope := j.prepared.Key()
	scope.Name = ""
	if err, stalled := j.stalled.get(scope); stalled {
		return nil, err
	}
	short, cancel := context.WithTimeout(ctx, j.DryRunLimit)
	defer cancel()
	result, err := dryRun(short)
	if err != nil && short.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("no answer within %v; an admission webhook may be hanging", j.DryRunLimit)
		j.stalled.put(scope, err, failureAge)
	}
	return result, err
}
