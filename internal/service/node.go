package service

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

func healthOf(result health.Result) *argo.AppHealth {
	if result.Status == health.None {
		return nil
	}
	return &argo.AppHealth{Status: string(result.Status), Message: result.Message}
}

func isPod(key manifest.Key) bool { return key.GroupKind() == kube.Pods.GroupKind() }

// nodeOf describes a live object for the tree.
func nodeOf(o manifest.Object, result health.Result, urls []string) api.Node {
	node := api.Node{
		ObjectRef: api.RefOf(o.Key(), o.GVK().Version), ResourceVersion: o.String("metadata", "resourceVersion"),
		Images: rollout.Images(o), Health: healthOf(result),
	}
	node.UID = o.String("metadata", "uid")
	node.CreatedAt, _ = time.Parse(time.RFC3339, o.String("metadata", "creationTimestamp")) // else it has none
	for _, owner := range o.Maps("metadata", "ownerReferences") {
		gvk := schema.FromAPIVersionAndKind(owner.String("apiVersion"), owner.String("kind"))
		node.ParentRefs = append(node.ParentRefs, api.ObjectRef{
			Group: gvk.Group, Version: gvk.Version, Kind: gvk.Kind, Namespace: node.Namespace,
			Name: owner.String("name"), UID: owner.String("uid"),
		})
	}
	if revision := o.Annotation("deployment.kubernetes.io/revision"); revision != "" {
		node.Info = []argo.NameValue{{Name: "Revision", Value: "Rev:" + revision}}
	}
	network := api.Networking{ExternalURLs: urls, Ingress: o.Maps("status", "loadBalancer", "ingress")}
	if isPod(node.Key()) {
		node.Info, node.Containers, network.Labels = podInfo(o), containersOf(o), o.Map("metadata", "labels")
	} else if node.Group == "" && node.Kind == "Service" {
		network.TargetLabels = o.Map("spec", "selector")
	}
	if len(network.ExternalURLs)+len(network.Ingress)+len(network.Labels)+len(network.TargetLabels) > 0 {
		node.NetworkingInfo = &network
	}
	return node
}

// containersOf names a Pod's containers, the default one first.
func containersOf(pod manifest.Object) (names []string) {
	for _, container := range slices.Concat(pod.Maps("spec", "containers"), pod.Maps("spec", "initContainers")) {
		if name := container.String("name"); name == pod.Annotation("kubectl.kubernetes.io/default-container") {
			names = slices.Insert(names, 0, name)
		} else {
			names = append(names, name)
		}
	}
	return names
}

// podInfo says what `kubectl get pod` does, under Argo CD's names.
func podInfo(pod manifest.Object) []argo.NameValue {
	var (
		reason          string
		ready, restarts int64
	)
	for _, status := range pod.Maps("status", "initContainerStatuses") {
		count, _ := status.Int("restartCount")
		stuck := cmp.Or(status.String("state", "waiting", "reason"), status.String("state", "terminated", "reason"))
		if restarts += count; reason == "" && stuck != "" && stuck != "Completed" && stuck != "PodInitializing" {
			reason = "Init:" + stuck
		}
	}
	for _, status := range pod.Maps("status", "containerStatuses") {
		count, _ := status.Int("restartCount")
		if restarts += count; status.Bool("ready") {
			ready++
		}
		reason = cmp.Or(reason, status.String("state", "waiting", "reason"), status.String("state", "terminated", "reason"))
	}
	if pod.Get("metadata", "deletionTimestamp") != nil {
		reason = "Terminating"
	}
	info := []argo.NameValue{
		{Name: "Status Reason", Value: cmp.Or(reason, pod.String("status", "reason"), pod.String("status", "phase"))},
		{Name: "Node", Value: pod.String("spec", "nodeName")},
		{Name: "Containers", Value: fmt.Sprintf("%d/%d", ready, len(pod.List("spec", "containers")))},
	}
	if restarts > 0 {
		info = append(info, argo.NameValue{Name: "Restart Count", Value: strconv.FormatInt(restarts, 10)})
	}
	return info
}

// childrenOf files nodes under the UIDs of their parents.
func childrenOf(nodes []api.Node) map[string][]api.Node {
	children := map[string][]api.Node{}
	for _, node := range nodes {
		for _, parent := range node.ParentRefs {
			children[parent.UID] = append(children[parent.UID], node)
		}
	}
	return children
}
