package controller

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/argo"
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

type event struct {
	Meta     argo.Meta `json:"metadata"`
	Involved struct {
		argo.OwnerReference
		Namespace string `json:"namespace"`
	} `json:"involvedObject"`
	Source struct {
		Component string `json:"component"`
	} `json:"source"`
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Count   int       `json:"count"`
	First   time.Time `json:"firstTimestamp"`
	Last    time.Time `json:"lastTimestamp"`
}

func (r *recorder) record(app *argo.Application, eventType, reason, message string) {
	if r.queued.Load() >= maxQueuedEvents {
		return
	}
	name, now := app.Meta.Name, argo.Now()
	e := event{Type: eventType, Reason: reason, Message: message, Count: 1, First: now, Last: now}
	e.Meta.Name = fmt.Sprintf("%s.%x", strings.TrimRight(name[:min(len(name), 230)], ".-"), time.Now().UnixNano())
	e.Meta.Annotations = map[string]string{"dest-server": app.Spec.Destination.Server, "dest-namespace": app.Spec.Destination.Namespace}
	e.Involved.OwnerReference = argo.OwnerReference{APIVersion: app.APIVersion, Kind: app.Kind, Name: name, UID: app.Meta.UID}
	e.Involved.Namespace, e.Source.Component = app.Meta.Namespace, "argocd-application-controller"
	r.queued.Add(1)
	r.background.add(func(ctx context.Context) {
		defer r.queued.Add(-1)
		body, err := json.Marshal(e, jsontext.AllowInvalidUTF8(true))
		if err == nil {
			_, err = r.client.Call(ctx, kube.Events, e.Involved.Namespace, "", kube.Request{Method: http.MethodPost, Body: body})
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("cannot record an Event", "application", name, "error", err)
		}
	})
}
