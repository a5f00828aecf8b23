package cluster

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// An Entry is one version of a live object. It never changes.
type Entry struct {
	Key manifest.Key
	// Owner is the instance name of the Application that the object is tied to, or empty.
	Owner string
	// Child is set where another object owns this one. A child is never pruned.
	Child bool
	// Body is nil for an object that no Application declares or owns: of those, only the name is kept.
	*Body

	watch   *watch
	version string
	scales  *manifest.Key // for an autoscaler
	ahead   bool          // it came from a write, and the watch has not got there yet
}

// A Body is an object as JSON, with what a reconciliation needs to know without decoding it.
type Body struct {
	// Fingerprint changes when anything that is compared does.
	Fingerprint [16]byte
	Deleting    bool
	// Held is set where the object carries the hook finalizer.
	Held   bool
	Marks  rollout.Marks
	Images []string
	URLs   []string
	// Unjudged is set where the object's health does not count towards its Application's.
	Unjudged bool
	// Extraneous is set where the object does not make its Application OutOfSync by having left the source.
	Extraneous bool

	json   []byte
	health atomic.Pointer[assessment]
}

type assessment struct {
	rules  *health.Rules
	result health.Result
	err    error
}

func newBody(o manifest.Object, json []byte, rules *health.Rules) *Body {
	body := &Body{
		Fingerprint: diff.Fingerprint(o), Deleting: o.Get("metadata", "deletionTimestamp") != nil, Held: rollout.IsHeld(o),
		Marks: rollout.MarksOf(o), Images: rollout.Images(o), URLs: externalURLs(o), json: json,
		Unjudged:   o.Annotation("argocd.argoproj.io/ignore-healthcheck") == "true",
		Extraneous: hasOption(o.Annotation("argocd.argoproj.io/compare-options"), "IgnoreExtraneous"),
	}
	body.assess(o, rules)
	return body
}

func (b *Body) assess(o manifest.Object, rules *health.Rules) *assessment {
	a := &assessment{rules: rules}
	a.result, a.err = rules.Assess(o)
	b.health.Store(a)
	return a
}

// Health returns the object's health under the rules.
func (b *Body) Health(rules *health.Rules) (health.Result, error) {
	a := b.health.Load()
	if a.rules != rules {
		a = b.assess(b.Object(), rules)
	}
	return a.result, a.err
}

// Object returns a new copy of the object.
func (b *Body) Object() manifest.Object {
	o, _ := manifest.FromJSON(b.json) // these very bytes have been read before
	return o
}

// Resource returns the resource through which the object was read.
func (e *Entry) Resource() kube.Resource { return e.watch.resource }

// differs reports whether going from old to e can change an Application's status.
func (e *Entry) differs(old *Entry) bool {
	if e == nil || old == nil || e.Body == nil || old.Body == nil {
		return true
	}
	return e.Fingerprint != old.Fingerprint || e.Deleting != old.Deleting || e.Held != old.Held ||
		e.health.Load().result.Status != old.health.Load().result.Status || !slices.Equal(e.URLs, old.URLs)
}

func hasOption(list, option string) bool {
	return slices.Contains(strings.Split(strings.ReplaceAll(list, " ", ""), ","), option)
}

// inheritsLabels reports whether a controller has made the object for another, with that one's labels but without
// naming it as the owner: a StatefulSet's claim, a Service's Endpoints, an account's token or an operator's copy.
func inheritsLabels(o manifest.Object) bool {
	switch o.Kind() {
	case "PersistentVolumeClaim", "Endpoints", "ClusterServiceVersion":
	case "Secret":
		if o.String("type") != "kubernetes.io/service-account-token" {
			return false
		}
	default:
		return false
	}
	return !slices.ContainsFunc(o.Maps("metadata", "managedFields"), func(entry manifest.Object) bool {
		return entry.String("manager") == diff.Manager
	})
}
