package main

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"
)

type pod struct {
	Metadata struct {
		Namespace, Name, ResourceVersion string
		DeletionGracePeriodSeconds       *int64
	}
	Spec struct {
		RestartPolicy string
		Containers    []container
	}
	Status struct{ Phase string }
}

type container struct{ Name, Image string }

type podStatus struct {
	Phase             string            `json:"phase"`
	StartTime         time.Time         `json:"startTime,omitzero"`
	Conditions        []podCondition    `json:"conditions,omitempty"`
	ContainerStatuses []containerStatus `json:"containerStatuses,omitempty"`
}

type podCondition struct {
	Type               string    `json:"type"`
	Status             string    `json:"status"`
	LastTransitionTime time.Time `json:"lastTransitionTime"`
}

type containerStatus struct {
	Name         string                    `json:"name"`
	Image        string                    `json:"image"`
	Ready        bool                      `json:"ready"`
	RestartCount int                       `json:"restartCount"`
	State        map[string]containerState `json:"state"`
}

type containerState struct {
	Reason     string    `json:"reason,omitempty"`
	Message    string    `json:"message,omitempty"`
	ExitCode   int       `json:"exitCode,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
}

// simulatePods stands in for a kubelet. A Pod with an image named *hang* stays pending, one with an image named *fail*
// fails, and any other becomes ready or completes.
func simulatePods(ctx context.Context, c *client) {
	for ctx.Err() == nil {
		// A new watch starts with every Pod, so none is missed while the API server is down.
		_ = followPods(ctx, c)
		time.Sleep(200 * time.Millisecond)
	}
}

func followPods(ctx context.Context, c *client) error {
	// With no resourceVersion, the server waits for its cache to reach the newest revision of etcd. An etcd before
	// 3.4.31 cannot tell it of that, so such a watch fails for as long as some other kind has changed last.
	body, err := c.open(ctx, http.MethodGet, "/api/v1/pods?watch=true&resourceVersion=0", nil)
	if err != nil {
		return err
	}
	defer body.Close()
	for events := json.NewDecoder(body); ; {
		var event struct {
			Type   string
			Object pod
		}
		if err := events.Decode(&event); err != nil {
			return err
		}
		if event.Type != "ADDED" && event.Type != "MODIFIED" {
			continue
		}
		// A write is refused when the Pod has changed or gone, and then another event follows.
		_ = event.Object.advance(ctx, c)
	}
}

func (p pod) advance(ctx context.Context, c *client) error {
	path := "/api/v1/namespaces/" + p.Metadata.Namespace + "/pods/" + p.Metadata.Name
	grace := p.Metadata.DeletionGracePeriodSeconds
	switch {
	case grace != nil && *grace > 0:
		return c.send(ctx, http.MethodDelete, path+"?gracePeriodSeconds=0", nil)
	case grace == nil && p.Status.Phase == "Pending" && !slices.ContainsFunc(p.Spec.Containers, container.hangs):
		return c.patch(ctx, path+"/status", map[string]any{
			"metadata": map[string]string{"resourceVersion": p.Metadata.ResourceVersion},
			"status":   p.started(time.Now().UTC().Truncate(time.Second)),
		})
	default:
		return nil
	}
}

// started returns the Pod's status once its containers have run.
func (p pod) started(now time.Time) podStatus {
	restarts := p.Spec.RestartPolicy == "Always"
	status, ready := podStatus{StartTime: now}, "False"
	switch fails := slices.ContainsFunc(p.Spec.Containers, container.fails); {
	case restarts && fails:
		status.Phase = "Running"
	case restarts:
		status.Phase, ready = "Running", "True"
	case fails:
		status.Phase = "Failed"
	default:
		status.Phase = "Succeeded"
	}
	status.Conditions = []podCondition{{Type: "Ready", Status: ready, LastTransitionTime: now}}
	for _, c := range p.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, c.started(restarts, now))
	}
	return status
}

func (c container) hangs() bool { return strings.Contains(c.Image, "hang") }
func (c container) fails() bool { return strings.Contains(c.Image, "fail") }

func (c container) started(restarts bool, now time.Time) containerStatus {
	status := containerStatus{Name: c.Name, Image: c.Image, State: map[string]containerState{}}
	switch {
	case restarts && c.fails():
		status.RestartCount = 1
		status.State["waiting"] = containerState{
			Reason: "CrashLoopBackOff", Message: "back-off restarting failed container " + c.Name,
		}
	case restarts:
		status.Ready = true
		status.State["running"] = containerState{StartedAt: now}
	case c.fails():
		status.State["terminated"] = containerState{Reason: "Error", ExitCode: 1, StartedAt: now, FinishedAt: now}
	default:
		status.State["terminated"] = containerState{Reason: "Completed", StartedAt: now, FinishedAt: now}
	}
	return status
}
