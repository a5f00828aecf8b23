// Package store mirrors Argo CD's resources and settings from the cluster, and writes Applications back.
package store

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/glob"
	"github.com/plumbcd/plumb/kube"
)

// A Store is the watched state of one installation.
type Store struct {
	Client    *kube.Client
	Namespace string // the control namespace
	Apps      *Mirror[argo.Application]
	Projects  *Mirror[argo.Project]
	// Sets may still be filling when Open returns, and stays empty while the cluster lacks their CRD.
	Sets *Mirror[argo.ApplicationSet]

	configMaps, secrets *Mirror[argo.Config]
	installation        atomic.Pointer[argo.Installation]
	mu                  sync.Mutex
	subscribers         []func(*argo.Installation)
}

// Open returns a store that is filled, and stays current until ctx ends.
func Open(ctx context.Context, client *kube.Client, namespace string) (*Store, error) {
	s := &Store{
		Client: client, Namespace: namespace,
		Apps:       NewMirror(argo.Applications, argo.DecodeApplication),
		Projects:   NewMirror(argo.Projects, Decode[argo.Project]),
		Sets:       NewMirror(argo.ApplicationSets, argo.DecodeApplicationSet),
		configMaps: NewMirror(kube.ConfigMaps, decodeConfig[string]),
		secrets:    NewMirror(kube.Secrets, decodeConfig[[]byte]),
	}
	go s.Projects.Run(ctx, client, namespace, nil)
	go s.configMaps.Run(ctx, client, namespace, nil)
	go s.secrets.Run(ctx, client, namespace, nil)
	for _, wait := range []func(context.Context) error{s.configMaps.Wait, s.secrets.Wait, s.Projects.Wait} {
		if err := wait(ctx); err != nil {
			return nil, explain(err)
		}
	}
	s.followInstallation(ctx)
	Spread(ctx, s, s.Apps, "application.namespaces")
	Spread(ctx, s, s.Sets, "applicationsetcontroller.namespaces")
	return s, explain(s.Apps.Wait(ctx))
}

func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the cluster lacks the Application or AppProject CRD: %w", err)
	default:
		return fmt.Errorf("reading the installation from the cluster: %w", err)
	}
}

// Decode reads an object whose type needs no special care.
func Decode[T any](data []byte) (*T, error) {
	value := new(T)
	return value, json.Unmarshal(data, value)
}

// Project returns a project of the control namespace, or nil.
func (s *Store) Project(name string) *argo.Project { return s.Projects.Get(s.Namespace, name) }

// Spread runs a mirror over the control namespace and those that a key of argocd-cmd-params-cm lists, and follows
// changes of that key. Objects elsewhere may belong to another installation, and are never seen.
func Spread[T any](ctx context.Context, s *Store, m *Mirror[T], param string) {
	var (
		current string
		stop    func()
	)
	s.OnInstallation(func(in *argo.Installation) {
		list := strings.TrimSpace(in.Param(param))
		if stop != nil && list == current {
			return
		} else if stop != nil {
			stop()
		}
		scope, patterns := s.Namespace, argo.SplitList(list)
		if current = list; list != "" {
			scope = ""
		}
		ctx, cancel := context.WithCancel(ctx)
		var running sync.WaitGroup
		stop = func() { cancel(); running.Wait() }
		running.Go(func() {
			m.Run(ctx, s.Client, scope, func(ns string) bool { return ns == s.Namespace || glob.AnyName(patterns, ns) })
		})
	})
}
