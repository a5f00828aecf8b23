package controller

import (
	"context"
	"sync/atomic"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/event"
	"github.com/plumbcd/plumb/kube"
)

// The types of Event.
const (
	normal  = "Normal"
	warning = "Warning"
)

// maxQueuedEvents bounds the memory of Events that wait for a slow server. Later ones are dropped.
const maxQueuedEvents = 20000

// A recorder writes Kubernetes Events about Applications, when there is nothing more urgent to do.
type recorder struct {
	client     *kube.Client
	background *backlog
	queued     atomic.Int64
}

func (r *recorder) record(app *argo.Application, eventType, reason, message string) {
	if r.queued.Load() >= maxQueuedEvents {
		return
	}
	e := event.AboutApp(app, "argocd-application-controller", eventType, reason, message)
	r.queued.Add(1)
	r.background.add(func(ctx context.Context) {
		defer r.queued.Add(-1)
		event.Write(ctx, r.client, e)
	})
}
