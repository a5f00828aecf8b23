package service

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const (
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	mask        = "++++++++"
)

func without(entries map[string]string, keys ...string) map[string]string {
	entries = maps.Clone(entries)
	for _, key := range keys {
		delete(entries, key)
	}
	return entries
}

// withoutSecrets returns an operation whose manifests hold no value of a Secret.
func withoutSecrets(operation argo.Operation) argo.Operation {
	if operation.Sync == nil || len(operation.Sync.Manifests) == 0 {
		return operation
	}
	sync := *operation.Sync
	sync.Manifests = nil
	for _, text := range operation.Sync.Manifests {
		manifests, _ := manifest.Decode("", []byte(text)) // what cannot be read is left out
		for _, m := range manifests {
			sync.Manifests = append(sync.Manifests, jsonOf(diff.Redact(m.Object)))
		}
	}
	operation.Sync = &sync
	return operation
}

func jsonOf(o manifest.Object) string {
	if o == nil {
		return "null"
	}
	data, _ := o.JSON() // an Object holds only what JSON can
	return string(data)
}

func (l *look) readsSecrets() bool { return readsSecrets(l.App) }

// readsSecrets reports whether an Application's render may take values from Secrets, and so put them anywhere.
func readsSecrets(app *argo.Application) bool {
	annotations := app.Meta.Annotations
	return annotations[argo.ValuesFromAnnotation] != "" || annotations[argo.LookupAnnotation] == "true"
}

// learnSecrets must succeed before anything from the cluster is shown. It renders only where it has to.
func (l *look) learnSecrets(ctx context.Context) error {
	if !l.readsSecrets() || l.desired != nil {
		return nil
	}
	if l.fault == nil {
		_ = l.renderAt(ctx, api.Revisions{}, false) // it leaves its error in fault
	}
	return coded(api.FailedPrecondition, "the objects may hold values from Secrets, which cannot be hidden while "+
		"the sources do not render: ", l.fault)
}

// learnDeployed renders what was last deployed. The cluster holds what that revision has looked up, which another
// may not ask for. A revision that is gone teaches nothing.
func (l *look) learnDeployed(ctx context.Context) {
	history := l.App.Status.History
	if l.deployed != nil || len(history) == 0 || l.App.Meta.Annotations[argo.LookupAnnotation] != "true" {
		return
	}
	if last, err := deployment(l.App, history[len(history)-1].ID); err == nil {
		if inputs, err := l.Resolve(ctx, last, time.Time{}); err == nil {
			l.deployed, _ = l.Render(ctx, inputs, false)
		}
	}
}

// scrub takes out of a text the values that the renders have read from Secrets.
func (l *look) scrub(text string) string {
	if l.desired != nil {
		text = l.desired.Scrub(text)
	}
	if l.deployed != nil {
		text = l.deployed.Scrub(text)
	}
	return text
}

// scrubbed returns a copy of a value with scrub applied to its strings. A string is masked whole where its
// counterpart in git holds a secret, since it may be that secret's earlier value.
func (l *look) scrubbed(value, counterpart any) any {
	switch value := value.(type) {
	case string:
		if other, ok := counterpart.(string); ok && other != value && l.scrub(other) != other {
			return mask
		}
		return l.scrub(value)
	case []any:
		others, _ := counterpart.([]any)
		items := make([]any, len(value))
		for i, item := range value {
			var other any
			if i < len(others) {
				other = others[i]
			}
			items[i] = l.scrubbed(item, other)
		}
		return items
	case map[string]any:
		others, _ := counterpart.(map[string]any)
		fields := make(map[string]any, len(value))
		for name, field := range value {
			fields[name] = l.scrubbed(field, others[name])
		}
		return fields
	default:
		return value
	}
}

// maskedAnnotations are those of Secrets that the settings ask to hide.
func (l *look) maskedAnnotations(key manifest.Key) []string {
	if key.GroupKind() != kube.Secrets.GroupKind() {
		return nil
	}
	return argo.SplitList(l.Settings.Setting("resource.sensitive.mask.annotations"))
}

// redactPair returns copies of a live object and of its counterpart in git that are safe to show. Either may be nil.
func (l *look) redactPair(live, desired manifest.Object) (manifest.Object, manifest.Object) {
	shownLive, shownDesired := diff.RedactPair(live, desired)
	return l.veil(shownLive, shownDesired), l.veil(shownDesired, nil)
}

// veil hides, in an object that diff has redacted, what only the Application and the settings know to be secret.
func (l *look) veil(o, counterpart manifest.Object) manifest.Object {
	if o == nil {
		return nil
	}
	masked := l.maskedAnnotations(o.Key())
	for _, name := range masked {
		if o.Annotation(name) != "" {
			o.Set(mask, "metadata", "annotations", name)
		}
	}
	// A child Application may be syncing local manifests.
	child := o.Key().GroupKind() == argo.Applications.GroupKind()
	if child {
		o.Delete("operation", "sync", "manifests")
		o.Delete("status", "operationState", "operation", "sync", "manifests")
	}
	if child || len(masked) > 0 || l.readsSecrets() {
		o.Delete("metadata", "annotations", lastApplied)
	}
	if l.readsSecrets() {
		o, _ = l.scrubbed(map[string]any(o), map[string]any(counterpart)).(map[string]any)
	}
	return o
}

// redactLive is redactPair for a live object alone.
func (l *look) redactLive(live manifest.Object) manifest.Object {
	var counterpart manifest.Object
	if l.desired != nil {
		for _, item := range l.desired.Items {
			if item.Key == live.Key() {
				counterpart = item.Manifest().Object
			}
		}
	}
	return l.veil(diff.Redact(live), counterpart)
}

// scrubNode hides values from Secrets in the texts of a node, and all of those texts if the values are not known.
func (l *look) scrubNode(ctx context.Context, node api.Node) api.Node {
	if !l.readsSecrets() {
		return node
	}
	known := l.learnSecrets(ctx) == nil
	node.NetworkingInfo = nil
	if images := strings.Join(node.Images, " "); !known || l.scrub(images) != images {
		node.Images = nil
	}
	if node.Health != nil {
		message := l.scrub(node.Health.Message)
		if node.Health = (&argo.AppHealth{Status: node.Health.Status}); known {
			node.Health.Message = message
		}
	}
	return node
}
