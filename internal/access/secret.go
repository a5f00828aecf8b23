package access

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// echoLimit bounds the wait for the watch to show a write, which another write may have overtaken.
const echoLimit = 5 * time.Second

// onConflictAgain repeats a read and a write for as long as others write first.
func onConflictAgain(attempt func() error) error {
	backoff := wait.Backoff{Steps: 12, Duration: 5 * time.Millisecond, Factor: 1.6, Jitter: 1}
	return retry.OnError(backoff, func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
	}, attempt)
}

// editSecret changes a Secret, which it makes if need be, and returns once this replica acts on the change.
func (c *Control) editSecret(ctx context.Context, name string, edit func(data map[string]string) error) error {
	var before, after map[string]string
	err := onConflictAgain(func() error {
		write := c.store.Client.Update
		secret, err := c.store.Client.Get(ctx, kube.Secrets, c.store.Namespace, name)
		if apierrors.IsNotFound(err) {
			write, secret = c.store.Client.Create,
				manifest.Object{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{
					"name": name, "namespace": c.store.Namespace, "labels": map[string]any{argo.PartOfLabel: "argocd"},
				}}
		} else if err != nil {
			return fmt.Errorf("reading the Secret %s: %w", name, err)
		}
		before = map[string]string{}
		stored, _ := secret["data"].(map[string]any)
		for key := range stored {
			value, _ := base64.StdEncoding.DecodeString(secret.String("data", key)) // the server has checked it
			before[key] = string(value)
		}
		after = maps.Clone(before)
		if err := edit(after); err != nil || maps.Equal(before, after) {
			return err
		}
		stored = map[string]any{}
		for key, value := range after {
			stored[key] = base64.StdEncoding.EncodeToString([]byte(value))
		}
		secret["data"] = stored
		if _, err := write(ctx, kube.Secrets, secret, kube.WriteOptions{}); err != nil {
			return fmt.Errorf("writing the Secret %s: %w", name, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, echoLimit)
	defer cancel()
	for ctx.Err() == nil {
		changed := c.Changed()
		seen := c.settings.Load().in.Secrets[name].Data
		if name == store.RevokedSessions {
			seen = *c.revoked.Load()
		}
		if shows(seen, before, after) {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil
}

// shows reports whether seen has every key of after, with the new value where that changed.
func shows(seen, before, after map[string]string) bool {
	for key, value := range after {
		if held, ok := seen[key]; !ok || value != before[key] && held != value {
			return false
		}
	}
	return true
}
