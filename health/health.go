// Package health judges whether a live Kubernetes object works, from the object alone.
package health

import (
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/manifest"
)

// A Status says how well an object works.
type Status string

// The statuses, from best to worst. None means that no rule applies: such an object holds nothing up.
const (
	None        Status = ""
	Healthy     Status = "Healthy"
	Suspended   Status = "Suspended"
	Progressing Status = "Progressing"
	Missing     Status = "Missing"
	Degraded    Status = "Degraded"
	Unknown     Status = "Unknown"
)

var bestToWorst = []Status{None, Healthy, Suspended, Progressing, Missing, Degraded, Unknown}

// Worse returns the worse of two statuses. Any status is worse than None.
func Worse(a, b Status) Status {
	if slices.Index(bestToWorst, b) > slices.Index(bestToWorst, a) {
		return b
	}
	return a
}

// A Result is a status and, briefly, the reason for it.
type Result struct {
	Status  Status
	Message string
}

func resultf(status Status, format string, args ...any) Result {
	return Result{status, fmt.Sprintf(format, args...)}
}

// A Rule judges objects of one kind. It leaves the object unchanged, and may be called concurrently.
type Rule func(manifest.Object) (Result, error)

// Rules adds a user's rules to the built-in ones. A nil *Rules has the built-in rules only.
type Rules struct {
	find  func(schema.GroupKind) Rule
	found sync.Map // GroupKind to Rule
}

// NewRules returns rules that prefer what find returns to the built-in rule. Its answer for a kind is kept.
func NewRules(find func(schema.GroupKind) Rule) *Rules { return &Rules{find: find} }

const (
	// hookFinalizer keeps a hook that was deleted until its outcome has been read.
	hookFinalizer = "argocd.argoproj.io/hook-finalizer"
	// maxMessage bounds what one object can add to a status.
	maxMessage = 1024
)

// Assess judges a live object. A rule that fails gives Unknown, and its error. It is safe for concurrent use.
func (r *Rules) Assess(o manifest.Object) (Result, error) {
	if o.String("metadata", "deletionTimestamp") != "" &&
		!slices.Contains(o.List("metadata", "finalizers"), any(hookFinalizer)) {
		return Result{Progressing, "Pending deletion"}, nil
	}
	kind := o.GVK().GroupKind()
	rule := r.custom(kind)
	if rule == nil {
		return brief(builtIn(kind)(o)), nil
	}
	result, err := rule(o)
	if err != nil {
		return brief(Result{Unknown, err.Error()}), fmt.Errorf("health of %s: %w", o.Key(), err)
	}
	return brief(result), nil
}

func (r *Rules) custom(kind schema.GroupKind) Rule {
	if r == nil || r.find == nil {
		return nil
	}
	rule, ok := r.found.Load(kind)
	if !ok {
		rule, _ = r.found.LoadOrStore(kind, r.find(kind))
	}
	return rule.(Rule)
}

func brief(r Result) Result {
	r.Message = phrase.Cut(r.Message, maxMessage+len("…"))
	return r
}
