package source

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
)

// Check asks the server of a repository Secret for its list of revisions, and returns why that fails. It downloads no
// content. Connections then shows the outcome.
func (s *Store) Check(ctx context.Context, secret argo.Config) error {
	c, _ := readSecret(secret.Name, secret.Data)
	if c.fault != "" {
		return errors.New(c.fault)
	}
	ref := Ref{URL: c.url, Project: c.project, Revision: ">=2147483647.0.0"} // a range that nothing is in
	if c.kind == string(kindHelm) {
		ref.Chart = "connection-check"
	}
	r, err := s.repository(ref)
	if err != nil {
		return err
	}
	if _, err = r.content.resolve(ctx, ref, r.fresh(time.Now())); !errors.Is(err, ErrNotFound) {
		return r.named(err)
	}
	if r.key.kind == kindOCI { // a Secret may name a whole registry, which has no tags of its own
		r.state.Store(&contact{at: time.Now()})
	}
	if state := r.state.Load(); state != nil {
		err = state.err
	}
	return r.named(err)
}

// Try is Check for a Secret that is not stored yet, with the trust and the credential templates of an installation.
// It leaves the Store as it is.
func (s *Store) Try(ctx context.Context, in *argo.Installation, secret argo.Config) error {
	trial := &argo.Installation{Namespace: in.Namespace, ConfigMaps: in.ConfigMaps, Secrets: map[string]argo.Config{}}
	maps.Copy(trial.Secrets, in.Secrets)
	maps.DeleteFunc(trial.Secrets, func(_ string, c argo.Config) bool { return c.Labels[argo.SecretTypeLabel] != "repo-creds" })
	trial.Secrets[secret.Name] = secret
	options := s.options
	options.Metrics = nil
	scratch := NewStore(s.dir, options)
	defer scratch.Close()
	scratch.Configure(trial)
	return scratch.Check(ctx, secret)
}
