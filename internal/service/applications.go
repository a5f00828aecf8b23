package service

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/glob"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
)

const (
	// readPatience is how long a cluster may take over what the answer can do without.
	readPatience = 3 * time.Second
	// refreshLimit is how long a request waits for the controller.
	refreshLimit = 2 * time.Minute
)

func (s *Service) appName(app *argo.Application) string {
	return access.AppObject(s.store.Namespace, app.Spec.ProjectName(), app.Meta.Namespace, app.Meta.Name)
}

// serves reports whether a namespace belongs to the installation, by the list under a key of its parameters.
func (s *Service) serves(param, namespace string) bool {
	return namespace == s.store.Namespace ||
		glob.AnyName(argo.SplitList(s.store.Installation().Param(param)), namespace)
}

// validName reports whether an object can have the name.
func validName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

func badName(name string) error {
	return invalid("the name %q is not valid: use lower case letters, digits, '-' and '.'", name)
}

// currentApp returns an Application or nil. It asks the cluster, since another replica may just have written it.
func (s *Service) currentApp(ctx context.Context, namespace, name string) *argo.Application {
	if !validName(name) || !s.serves("application.namespaces", namespace) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	app, err := s.store.FreshApp(ctx, namespace, name)
	if err != nil && !apierrors.IsNotFound(err) {
		return s.store.Apps.Get(namespace, name)
	}
	return app
}

// app returns an Application on which the caller may take one of the actions. A refusal does not tell whether the
// Application exists.
func (c *Caller) app(ctx context.Context, ref api.AppRef, actions ...string) (*argo.Application, error) {
	may := func(object string) bool {
		return slices.ContainsFunc(actions, func(action string) bool { return c.Can(access.Applications, action, object) })
	}
	namespace := cmp.Or(ref.AppNamespace, c.store.Namespace)
	if ref.Project != "" && !may(access.AppObject(c.store.Namespace, ref.Project, namespace, ref.Name)) {
		return nil, errDenied
	}
	app := c.currentApp(ctx, namespace, ref.Name)
	switch {
	case ref.Project != "" && (app == nil || app.Spec.ProjectName() != ref.Project):
		return nil, api.Errorf(api.NotFound, "applications.argoproj.io %q not found", ref.Name)
	case app == nil || !may(c.appName(app)):
		return nil, errDenied
	}
	return app, nil
}

// CanApp reports whether the caller may take an action, such as "sync", on an Application.
func (c *Caller) CanApp(action string, app *argo.Application) bool {
	return c.Can(access.Applications, action, c.appName(app))
}

// GetApp returns an Application, with the health of each of its objects.
func (c *Caller) GetApp(ctx context.Context, q api.GetApp) (*argo.Application, error) {
	if len(q.Projects) > 1 {
		return nil, invalid("give at most one project")
	} else if len(q.Projects) == 1 {
		q.Project = q.Projects[0]
	}
	app, err := c.app(ctx, q.AppRef, "get")
	if err == nil && q.Refresh != "" {
		app, err = c.refresh(ctx, app, q.Refresh == "hard")
	}
	if err != nil {
		return nil, err
	}
	session := c.loader.Open(func(bool) {})
	defer session.Close()
	return shown(withHealth(ctx, session, app)), nil
}

// RequestRefresh asks for a new comparison, and does not wait for it.
func (c *Caller) RequestRefresh(ctx context.Context, q api.GetApp) (api.Empty, error) {
	app, err := c.app(ctx, q.AppRef, "get")
	if err == nil {
		_, err = c.askRefresh(ctx, app, q.Refresh == "hard")
	}
	return api.Empty{}, err
}

func (s *Service) askRefresh(ctx context.Context, app *argo.Application, hard bool) (*argo.Application, error) {
	return s.store.UpdateApp(ctx, app, func(app *argo.Application) bool {
		if hard || app.Meta.Annotations[argo.RefreshAnnotation] == "hard" {
			annotate(app, argo.RefreshAnnotation, "hard")
		} else {
			annotate(app, argo.RefreshAnnotation, "normal")
		}
		return true
	})
}

func (c *Caller) refresh(ctx context.Context, app *argo.Application, hard bool) (*argo.Application, error) {
	asked, err := c.askRefresh(ctx, app, hard)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, refreshLimit)
	defer cancel()
	known := false
	err = c.await(ctx, store.NameOf(&asked.Meta), func() bool {
		if app = c.store.Apps.Get(asked.Meta.Namespace, asked.Meta.Name); app == nil {
			return known
		}
		known = true
		_, pending := app.Meta.Annotations[argo.RefreshAnnotation]
		return !pending && kube.Newer(app.Meta.ResourceVersion, asked.Meta.ResourceVersion)
	})
	switch {
	case err != nil:
		return nil, api.Errorf(api.DeadlineExceeded, "application refresh deadline exceeded: no controller has answered")
	case app == nil || !c.As(c.User).CanApp("get", app):
		return nil, errDenied
	}
	return app, nil
}

func annotate(app *argo.Application, name, value string) {
	if app.Meta.Annotations == nil {
		app.Meta.Annotations = map[string]string{}
	}
	app.Meta.Annotations[name] = value
}

// withHealth adds each object's health, which the status does not store. It adds none while the cluster is silent.
func withHealth(ctx context.Context, session *appstate.Session, app *argo.Application) *argo.Application {
	if len(app.Status.Resources) == 0 {
		return app
	}
	scope, err := session.Bind(app)
	if err != nil {
		return app
	}
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	objects, filled := liveObjects(ctx, scope), *app
	filled.Status.Resources = slices.Clone(app.Status.Resources)
	for i := range filled.Status.Resources {
		r := &filled.Status.Resources[i]
		if o := findObject(objects, r.Key()); o != nil && o.Err == nil {
			// Only a render could tell which part of a message is a secret.
			if r.Health = healthOf(o.Health); r.Health != nil && readsSecrets(app) {
				r.Health.Message = ""
			}
		}
	}
	return &filled
}

// shown returns an Application as callers get it: without the Secrets that a sync of local manifests brought along,
// and with the parts of the status that Argo CD's clients take for granted.
func shown(app *argo.Application) *argo.Application {
	out := *app
	if app.Operation != nil {
		out.Operation = new(withoutSecrets(*app.Operation))
	}
	switch state := app.Status.OperationState; {
	case state == nil:
	case app.Operation != nil && state.Phase.Done():
		out.Status.OperationState = nil // clients would take it for the outcome of the new operation
	case state.Operation.Sync != nil && len(state.Operation.Sync.Manifests) > 0:
		out.Status.OperationState = new(*state)
		out.Status.OperationState.Operation = withoutSecrets(state.Operation)
	}
	out.Status.Rest = blanksOf(&app.Status)
	if hidesLastApplied(app) {
		out.Meta.Annotations = without(app.Meta.Annotations, lastApplied)
	}
	return &out
}

// hidesLastApplied reports whether kubectl's record of an Application may hold local manifests.
func hidesLastApplied(app *argo.Application) bool {
	return strings.Contains(app.Meta.Annotations[lastApplied], `"manifests"`)
}

// blanksOf returns the unknown members of a status, with an empty object for each part that it would leave out.
func blanksOf(status *argo.Status) argo.Rest {
	rest := argo.Rest{}
	maps.Copy(rest, status.Rest)
	for name, part := range map[string]any{"sync": &status.Sync, "health": &status.Health, "summary": &status.Summary} {
		if reflect.ValueOf(part).Elem().IsZero() {
			rest[name] = jsontext.Value("{}")
		}
	}
	return rest
}
