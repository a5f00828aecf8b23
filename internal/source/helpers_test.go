package source

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
)

type data = map[string]string

func newStore(t testing.TB, options Options) *Store {
	options.Logger = slog.New(slog.DiscardHandler)
	s := NewStore(t.TempDir(), options)
	t.Cleanup(s.Close)
	return s
}

// install makes Secrets and ConfigMaps by name. Names that start with "creds" are templates.
func install(configs map[string]data) *argo.Installation {
	in := &argo.Installation{Secrets: map[string]argo.Config{}, ConfigMaps: map[string]argo.Config{}}
	for name, values := range configs {
		switch {
		case strings.HasPrefix(name, "argocd-"):
			in.ConfigMaps[name] = argo.Config{Name: name, Data: values}
		case strings.HasPrefix(name, "creds"):
			in.Secrets[name] = argo.Config{Name: name, Data: values, Labels: data{argo.SecretTypeLabel: "repo-creds"}}
		default:
			in.Secrets[name] = argo.Config{Name: name, Data: values, Labels: data{argo.SecretTypeLabel: "repository"}}
		}
	}
	return in
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func resolve(t testing.TB, s *Store, ref Ref) Snapshot {
	t.Helper()
	snapshot, err := s.Resolve(t.Context(), ref, time.Now())
	check(t, err)
	return snapshot
}

func wantFile(t testing.TB, tree Tree, path, want string) {
	t.Helper()
	if got, err := tree.ReadFile(path); err != nil || string(got) != want {
		t.Fatalf("%s is %.80q, %v; want %.80q", path, got, err, want)
	}
}

func wantError(t testing.TB, err, kind error, says string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), says) {
		t.Fatalf("got the error %v; want one of kind %v that says %q", err, kind, says)
	}
}

func wantFailure(t testing.TB, s *Store, ref Ref, kind error, says string) {
	t.Helper()
	_, err := s.Resolve(t.Context(), ref, time.Now())
	wantError(t, err, kind, says)
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
