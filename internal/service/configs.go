package service

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
)

// The annotation by which Argo CD knows the Secrets that its API has made.
const managedBy, managedByAPI = "managed-by", "argocd.argoproj.io"

// editSecret changes a Secret of the control namespace, and waits until the settings show that.
func (s *Service) editSecret(ctx context.Context, name string, edit func(*argo.Config) error) error {
	secret, err := s.store.EditSecret(ctx, name, edit)
	if err == nil {
		s.settle(ctx, func() bool { return s.loader.Settings().Secrets[name].Equal(secret) })
	}
	return err
}

// writeSecret stores a Secret that has been made from was, for which the caller was checked. The cluster must still
// hold that, or nothing if was comes from newSecret.
func (s *Service) writeSecret(ctx context.Context, secret, was argo.Config) error {
	if was.Data == nil {
		was = argo.Config{}
	}
	return s.editSecret(ctx, secret.Name, func(held *argo.Config) error {
		if !held.Equal(was) {
			return refused("the Secret %s has just been changed by somebody else; try again", secret.Name)
		}
		*held = secret
		return nil
	})
}

// deleteSecret takes a repository or cluster out of use. A Secret that somebody else has made only loses its label.
func (s *Service) deleteSecret(ctx context.Context, name string) error {
	if s.loader.Settings().Secrets[name].Annotations[managedBy] != managedByAPI {
		return s.editSecret(ctx, name, func(secret *argo.Config) error {
			delete(secret.Labels, argo.SecretTypeLabel)
			return nil
		})
	}
	err := s.store.Client.Delete(ctx, kube.Secrets, s.store.Namespace, name, kube.DeleteOptions{})
	if err == nil {
		s.settle(ctx, func() bool { return s.loader.Settings().Secrets[name].Name == "" })
	}
	return err
}

// secretsOf returns the Secrets of one type, by name.
func (s *Service) secretsOf(secretType string) []argo.Config {
	all := slices.SortedFunc(maps.Values(s.loader.Settings().Secrets), func(a, b argo.Config) int {
		return cmp.Compare(a.Name, b.Name)
	})
	return slices.DeleteFunc(all, func(c argo.Config) bool { return c.Labels[argo.SecretTypeLabel] != secretType })
}

// newSecret returns an empty Secret of a type, named as Argo CD would name it.
func newSecret(secretType, prefix, identity string) argo.Config {
	hash := fnv.New32a()
	hash.Write([]byte(identity))
	return argo.Config{
		Name: fmt.Sprintf("%s-%d", prefix, hash.Sum32()), Labels: map[string]string{argo.SecretTypeLabel: secretType},
		Annotations: map[string]string{managedBy: managedByAPI},
	}
}

// scoped is how access rules name a repository or a cluster, which may belong to a project.
func scoped(project, address string) string {
	if project == "" {
		return address
	}
	return project + "/" + address
}
