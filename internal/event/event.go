// Package event records Kubernetes Events, as Argo CD does.
package event

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
)

// About returns an Event that a component reports now, about one of Argo CD's resources.
func About(r kube.Resource, meta *argo.Meta, component, eventType, reason, message string) *api.Event {
	name, now := meta.Name, argo.Now()
	return &api.Event{
		Meta: argo.Meta{
			Name:        fmt.Sprintf("%s.%x", strings.TrimRight(name[:min(len(name), 230)], ".-"), time.Now().UnixNano()),
			Annotations: map[string]string{},
		},
		Involved: api.Involved{
			APIVersion: r.APIVersion(), Kind: r.Kind, Namespace: meta.Namespace, Name: name, UID: meta.UID,
		},
		Source: api.EventSource{Component: component},
		Type:   eventType, Reason: reason, Message: message, Count: 1, First: now, Last: now,
	}
}

// AboutApp is About for an Application, whose Events also name its destination.
func AboutApp(app *argo.Application, component, eventType, reason, message string) *api.Event {
	e := About(argo.Applications, &app.Meta, component, eventType, reason, message)
	e.Meta.Annotations["dest-server"] = app.Spec.Destination.Server
	e.Meta.Annotations["dest-namespace"] = app.Spec.Destination.Namespace
	return e
}

// Write stores an Event. A failure is only logged, since nothing depends on Events.
func Write(ctx context.Context, client *kube.Client, e *api.Event) {
	body, err := json.Marshal(e, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = client.Call(ctx, kube.Events, e.Involved.Namespace, "", kube.Request{Method: http.MethodPost, Body: body})
	}
	if err != nil && ctx.Err() == nil {
		slog.Warn("cannot record an Event", "kind", e.Involved.Kind, "name", e.Involved.Name, "error", err)
	}
}
