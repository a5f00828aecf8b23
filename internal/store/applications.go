package store

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/retry"
	"github.com/plumbcd/plumb/kube"
)

// statusManager is the field manager under which Argo CD writes Applications.
const statusManager = "argocd-application-controller"

// ErrReplaced means that the Application has been deleted and another made under its name.
var ErrReplaced = errors.New("the Application has been replaced")

// UpdateApp changes an Application's metadata, operation or status, and never overwrites a concurrent edit: on a
// conflict it calls change again, with what the server holds now. change gets a copy whose labels, annotations and
// finalizers it may edit in place; whatever else it changes, it replaces. It returns false to write nothing.
// UpdateApp returns the Application as it is afterwards.
func (s *Store) UpdateApp(
	ctx context.Context, app *argo.Application, change func(*argo.Application) bool,
) (written *argo.Application, err error) {
	namespace, name, uid := app.Meta.Namespace, app.Meta.Name, app.Meta.UID
	if held := s.Apps.Get(namespace, name); held != nil && kube.Newer(held.Meta.ResourceVersion, app.Meta.ResourceVersion) {
		app = held
	}
	err = retry.OnConflict(ctx, func(again bool) (err error) {
		if again {
			if app, err = s.FreshApp(ctx, namespace, name); err != nil {
				return err
			}
		}
		if app.Meta.UID != uid {
			return ErrReplaced
		}
		changed := *app
		changed.Meta.Labels, changed.Meta.Annotations = maps.Clone(app.Meta.Labels), maps.Clone(app.Meta.Annotations)
		changed.Meta.Finalizers = slices.Clone(app.Meta.Finalizers)
		if !change(&changed) {
			written = app
			return nil
		}
		body, err := argo.EncodeUpdate(app, &changed)
		if err != nil {
			return err
		}
		written, err = s.callApp(ctx, namespace, name, kube.Request{
			Method: http.MethodPut, Body: body,
			Query: url.Values{"fieldManager": {statusManager}, "fieldValidation": {"Ignore"}},
		})
		return err
	})
	return written, err
}

// FreshApp reads an Application from the server.
func (s *Store) FreshApp(ctx context.Context, namespace, name string) (*argo.Application, error) {
	return s.callApp(ctx, namespace, name, kube.Request{})
}

func (s *Store) callApp(ctx context.Context, namespace, name string, request kube.Request) (*argo.Application, error) {
	data, err := s.Client.Call(ctx, argo.Applications, namespace, name, request)
	if err != nil {
		return nil, err
	}
	if app := s.Apps.Written(data); app != nil {
		return app, nil
	}
	return argo.DecodeApplication(data)
}
