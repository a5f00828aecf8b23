package access

import (
	"context"
	"maps"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
)

// echoLimit bounds the wait for the watch to show a write, which another write may have overtaken.
const echoLimit = 5 * time.Second

// editSecret changes a Secret, which it makes if need be, and returns once this replica acts on the change.
func (c *Control) editSecret(ctx context.Context, name string, edit func(data map[string]string) error) error {
	var before map[string]string
	after, err := c.store.EditSecret(ctx, name, func(secret *argo.Config) error {
		before = maps.Clone(secret.Data)
		err := edit(secret.Data)
		if len(before) == 0 && len(secret.Data) > 0 {
			secret.Labels[argo.PartOfLabel] = "argocd"
		}
		return err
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
		if shows(seen, before, after.Data) {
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
