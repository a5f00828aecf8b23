package service

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
)

// managedBy is the annotation by which Argo CD knows the Secrets that its API has made.
const managedBy = "managed-by"

// A stored is a ConfigMap, whose values are strings, or a Secret, whose values are bytes.
type stored[V string | []byte] struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	Meta       argo.Meta    `json:"metadata"`
	Data       map[string]V `json:"data"`
	Rest       argo.Rest    `json:",embed"`
}

// editConfig changes a ConfigMap or Secret of the control namespace, which it makes if need be, and waits until the
// settings show that. edit gets what the cluster holds now.
func editConfig[V string | []byte](
	ctx context.Context, s *Service, r kube.Resource, name string, edit func(*argo.Config) error,
) error {
	var config argo.Config
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		o := &stored[V]{APIVersion: r.APIVersion(), Kind: r.Kind, Meta: argo.Meta{Name: name, Namespace: s.store.Namespace}}
		data, err := s.store.Client.Call(ctx, r, s.store.Namespace, name, kube.Request{})
		if err == nil {
			err = json.Unmarshal(data, o)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		config = argo.Config{
			Name: name, Labels: merged(o.Meta.Labels, nil), Annotations: o.Meta.Annotations, Data: map[string]string{},
		}
		for key, value := range o.Data {
			config.Data[key] = string(value)
		}
		if err := edit(&config); err != nil {
			return err
		}
		o.Meta.Labels, o.Meta.Annotations, o.Data = config.Labels, config.Annotations, map[string]V{}
		for key, value := range config.Data {
			o.Data[key] = V(value)
		}
		_, err = save(ctx, s.store.Client, r, &o.Meta, o, store.Decode[stored[V]])
		return err
	})
	if err == nil {
		s.settle(ctx, func() bool {
			held := s.loader.Settings().ConfigMaps[name]
			if r.Kind == kube.Secrets.Kind {
				held = s.loader.Settings().Secrets[name]
			}
			return sameConfig(held, config)
		})
	}
	return err
}

func sameConfig(a, b argo.Config) bool {
	return maps.Equal(a.Data, b.Data) && maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations)
}

// writeSecret stores a Secret that has been made from was, for which the caller was checked. The cluster must still
// hold that, or nothing if was comes from newSecret.
func (s *Service) writeSecret(ctx context.Context, secret, was argo.Config) error {
	if was.Data == nil {
		was = argo.Config{}
	}
	return editConfig[[]byte](ctx, s, kube.Secrets, secret.Name, func(held *argo.Config) error {
		if !sameConfig(*held, was) {
			return refused("the Secret %s has just been changed by somebody else; try again", secret.Name)
		}
		*held = secret
		return nil
	})
}

func (s *Service) deleteSecret(ctx context.Context, name string) error {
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
		Annotations: map[string]string{managedBy: "argocd.argoproj.io"},
	}
}

// scoped is how access rules name a repository or a cluster, which may belong to a project.
func scoped(project, address string) string {
	if project == "" {
		return address
	}
	return project + "/" + address
}
