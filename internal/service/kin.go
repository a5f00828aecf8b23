package service

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const (
	// broodLinger is how long children are followed after the last look, since the next often comes at once.
	broodLinger = 30 * time.Second
	// broodPatience is how long a look waits for a list of children.
	broodPatience = 10 * time.Second
	// surveyLife is how long it is believed which kinds operators make in a namespace.
	surveyLife = 10 * time.Second
	// surveyWidth is how many kinds a survey lists at once.
	surveyWidth = 8
)

var (
	podKind      = kube.Pods.GroupKind()
	revisionKind = schema.GroupKind{Group: "apps", Kind: "ControllerRevision"}

	// offspring lists what Kubernetes' own kinds make.
	offspring = map[schema.GroupKind][]schema.GroupKind{
		{Group: "apps", Kind: "Deployment"}:  {{Group: "apps", Kind: "ReplicaSet"}},
		{Group: "apps", Kind: "ReplicaSet"}:  {podKind},
		{Group: "apps", Kind: "DaemonSet"}:   {podKind, revisionKind},
		{Group: "apps", Kind: "StatefulSet"}: {podKind, revisionKind, {Kind: "PersistentVolumeClaim"}},
		{Group: "batch", Kind: "CronJob"}:    {{Group: "batch", Kind: "Job"}},
		{Group: "batch", Kind: "Job"}:        {podKind},
		{Kind: "ReplicationController"}:      {podKind},
		{Kind: "Service"}:                    {{Group: "discovery.k8s.io", Kind: "EndpointSlice"}},
	}
)

// operated reports whether an operator may make objects, of any kind, for an object of this one.
func operated(kind schema.GroupKind) bool {
	return kind.Kind == "Ingress" || kind.Kind == "Gateway" ||
		strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io") &&
			kind != argo.Applications.GroupKind() && kind != argo.Projects.GroupKind()
}

// A spot is one kind in one namespace of a cluster. A survey's has no kind.
type spot struct {
	client    *kube.Client
	kind      schema.GroupKind
	namespace string
}

// kin follows the objects that others own, where and while somebody looks at them.
type kin struct {
	ctx    context.Context
	loader *appstate.Loader

	mu      sync.Mutex
	broods  map[spot]*brood
	surveys map[spot]func() []schema.GroupKind
}

// A brood is the owned objects of one spot. The mutex of kin guards it.
type brood struct {
	nodes    map[string]api.Node // by name
	looks    map[*look]bool
	answered chan struct{}
	idle     *time.Timer
}

// descend adds to nodes, generation by generation, what they own within the project.
func (k *kin) descend(ctx context.Context, l *look, nodes []api.Node) []api.Node {
	seen, visited, children := map[string]bool{}, map[spot]bool{}, map[string][]api.Node{}
	for _, node := range nodes {
		seen[node.UID] = true
	}
	for parents := nodes; len(parents) > 0; {
		var broods []*brood
		for _, parent := range parents {
			for _, at := range k.spots(l, parent, visited) {
				if resource, err := at.client.Resource(ctx, at.kind.WithVersion("")); err == nil {
					broods = append(broods, k.follow(l, at, resource))
				}
			}
		}
		for _, b := range broods {
			k.gather(ctx, b, children)
		}
		born := len(nodes)
		for _, parent := range parents {
			for _, child := range children[parent.UID] {
				if !seen[child.UID] && l.Reach(child.Key()) == nil {
					nodes, seen[child.UID] = append(nodes, child), true
				}
			}
		}
		parents = nodes[born:]
	}
	slices.SortFunc(nodes, func(a, b api.Node) int { return a.Key().Compare(b.Key()) })
	return withParentsAmong(nodes)
}

// withParentsAmong keeps each node's references to other nodes, spelt as those are.
func withParentsAmong(nodes []api.Node) []api.Node {
	refs := make(map[string]api.ObjectRef, len(nodes))
	for _, node := range nodes {
		refs[node.UID] = node.ObjectRef
	}
	for i := range nodes {
		var parents []api.ObjectRef
		for _, parent := range nodes[i].ParentRefs {
			if ref, ok := refs[parent.UID]; ok && parent.UID != "" {
				parents = append(parents, ref)
			}
		}
		nodes[i].ParentRefs = parents
	}
	return nodes
}

// spots returns where a node's children may be, less the spots that have been visited.
func (k *kin) spots(l *look, parent api.Node, visited map[spot]bool) (spots []spot) {
	if parent.UID == "" {
		return nil
	}
	kind := parent.Key().GroupKind()
	for _, namespace := range slices.Compact([]string{parent.Namespace, l.App.Spec.Destination.Namespace}) {
		kinds := offspring[kind]
		if whole := (spot{client: l.View.Client, namespace: namespace}); operated(kind) && !visited[whole] {
			kinds, visited[whole], l.surveyed = k.survey(l, whole), true, true
		}
		for _, child := range kinds {
			at := spot{l.View.Client, child, namespace}
			if !visited[at] && !l.Settings.Excludes(l.To.Server, child) {
				spots, visited[at] = append(spots, at), true
			}
		}
		if parent.Namespace != "" {
			break // only a cluster-scoped object owns others in another place
		}
	}
	return spots
}

// survey returns the kinds of which operators own objects in a namespace, or without one at cluster scope.
func (k *kin) survey(l *look, at spot) []schema.GroupKind {
	k.mu.Lock()
	result := k.surveys[at]
	if result == nil {
		settings, server := l.Settings, l.To.Server
		result = sync.OnceValue(func() []schema.GroupKind {
			defer time.AfterFunc(surveyLife-treePace, func() {
				k.mu.Lock()
				defer k.mu.Unlock()
				delete(k.surveys, at)
			})
			return operatedKinds(k.ctx, at, func(kind schema.GroupKind) bool { return settings.Excludes(server, kind) })
		})
		k.surveys[at] = result
	}
	k.mu.Unlock()
	return result()
}

func operatedKinds(ctx context.Context, at spot, excluded func(schema.GroupKind) bool) []schema.GroupKind {
	ctx, cancel := context.WithTimeout(ctx, broodPatience)
	defer cancel()
	served, err := at.client.API(ctx)
	if err != nil {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(surveyWidth)
	kinds := make([]schema.GroupKind, len(served.Resources))
	for i, r := range served.Resources {
		preferred, _ := served.Find(r.GroupKind().WithVersion(""))
		if r.Namespaced != (at.namespace != "") || !r.Allows("watch") || r.Version != preferred.Version ||
			excluded(r.GroupKind()) {
			continue
		}
		group.Go(func() error {
			selection := kube.Selection{Resource: r, Namespace: at.namespace, MetadataOnly: true}
			_, err := at.client.Each(ctx, selection, func(object []byte) error {
				header, err := kube.ReadHeader(object)
				for _, owner := range header.Owners {
					if operated(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()) {
						kinds[i] = r.GroupKind()
					}
				}
				return err
			})
			return err
		})
	}
	_ = group.Wait() // a kind that cannot be listed shows no children
	return slices.DeleteFunc(kinds, func(kind schema.GroupKind) bool { return kind.Empty() })
}

// follow returns the brood of a spot, which stays current and tells the look of changes until that leaves.
func (k *kin) follow(l *look, at spot, resource kube.Resource) *brood {
	k.mu.Lock()
	defer k.mu.Unlock()
	b := k.broods[at]
	if b == nil {
		ctx, stop := context.WithCancel(k.ctx)
		b = &brood{nodes: map[string]api.Node{}, looks: map[*look]bool{}, answered: make(chan struct{})}
		b.idle = time.AfterFunc(broodLinger, func() {
			k.mu.Lock()
			defer k.mu.Unlock()
			if len(b.looks) == 0 && k.broods[at] == b {
				delete(k.broods, at)
				stop()
			}
		})
		k.broods[at] = b
		go at.client.Follow(ctx, kube.Selection{Resource: resource, Namespace: at.namespace}, k.keep(b, resource))
	}
	if !b.looks[l] {
		b.looks[l], l.broods = true, append(l.broods, b)
	}
	return b
}

// keep returns the handler that keeps a brood current.
func (k *kin) keep(b *brood, resource kube.Resource) func(kube.Event) {
	nodes, answer := b.nodes, sync.OnceFunc(func() { close(b.answered) })
	return func(event kube.Event) {
		var node api.Node
		if event.Type == kube.Put && len(event.Object.Owners) > 0 {
			if o, err := manifest.FromJSON(event.JSON); err == nil {
				o["apiVersion"], o["kind"] = resource.APIVersion(), resource.Kind // the items of a list lack them
				result, _ := k.loader.Settings().Custom.Health.Assess(o)          // a rule that fails gives Unknown
				node = nodeOf(o, result, nil)
			}
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		switch {
		case event.Type == kube.Listing:
			nodes = map[string]api.Node{}
		case event.Type == kube.Listed:
			b.nodes = nodes
			answer()
		case event.Type == kube.Failed:
			answer()
		case node.UID != "":
			nodes[node.Name] = node
		default:
			delete(nodes, event.Object.Name)
		}
		for l := range b.looks {
			l.changed.ring()
		}
	}
}

// gather waits for a brood's first list, and files its nodes under the UIDs of their owners.
func (k *kin) gather(ctx context.Context, b *brood, children map[string][]api.Node) {
	select {
	case <-b.answered:
	case <-time.After(broodPatience):
	case <-ctx.Done():
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, node := range b.nodes {
		for _, parent := range node.ParentRefs {
			children[parent.UID] = append(children[parent.UID], node)
		}
	}
}

func (k *kin) leave(l *look) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, b := range l.broods {
		if delete(b.looks, l); len(b.looks) == 0 {
			b.idle.Reset(broodLinger)
		}
	}
	l.broods = nil
}
