package store

import (
	"cmp"
	"context"
	"reflect"

	"github.com/plumbcd/plumb/internal/argo"
)

// RevokedSessions is the Secret that each logout changes. It is no part of the Installation, whose every change has
// all settings read again.
const RevokedSessions = "plumb-revoked-sessions"

// OnRevokedSessions calls changed with that Secret's data, if it exists, and again whenever it changes.
func (s *Store) OnRevokedSessions(changed func(map[string]string)) {
	s.secrets.Subscribe(func(old, current *argo.Config) {
		if cmp.Or(current, old).Name == RevokedSessions {
			changed(cmp.Or(current, &argo.Config{}).Data)
		}
	})
}

// Installation returns the current settings and Secrets.
func (s *Store) Installation() *argo.Installation { return s.installation.Load() }

// OnInstallation calls changed with the current settings and Secrets, and again whenever they change.
func (s *Store) OnInstallation(changed func(*argo.Installation)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscribers = append(s.subscribers, changed)
	changed(s.Installation())
}

// followInstallation publishes a snapshot now, and one after each burst of changes.
func (s *Store) followInstallation(ctx context.Context) {
	dirty := make(chan struct{}, 1)
	mark := func(_, _ *argo.Config) {
		select {
		case dirty <- struct{}{}:
		default:
		}
	}
	s.configMaps.Subscribe(mark)
	s.secrets.Subscribe(mark)
	s.publish()
	go func() {
		for {
			select {
			case <-dirty:
				s.publish()
			case <-ctx.Done():
				return
			}
		}
	}()
}

func (s *Store) publish() {
	in := &argo.Installation{Namespace: s.Namespace, ConfigMaps: byName(s.configMaps), Secrets: byName(s.secrets)}
	delete(in.Secrets, RevokedSessions)
	s.mu.Lock()
	defer s.mu.Unlock()
	if reflect.DeepEqual(in, s.Installation()) {
		return
	}
	s.installation.Store(in)
	for _, changed := range s.subscribers {
		changed(in)
	}
}

func byName(m *Mirror[argo.Config]) map[string]argo.Config {
	configs := map[string]argo.Config{}
	for _, config := range m.All() {
		configs[config.Name] = *config
	}
	return configs
}
