package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/internal/project"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
)

// shownProject returns a project whose roles list all their tokens.
func shownProject(p *argo.Project) *argo.Project {
	out := *p
	out.Meta.Rest = maps.Clone(p.Meta.Rest)
	delete(out.Meta.Rest, "managedFields")
	out.Spec.Roles = slices.Clone(p.Spec.Roles)
	for i := range out.Spec.Roles {
		out.Spec.Roles[i].JWTTokens = access.RoleTokens(p, out.Spec.Roles[i].Name)
	}
	return &out
}

// ListProjects returns the projects that the caller may see, by name.
func (c *Caller) ListProjects(_ context.Context, q api.Named) (*api.List[*argo.Project], error) {
	list := &api.List[*argo.Project]{}
	for _, p := range c.store.Projects.All() {
		if equalIfSet(q.Name, p.Meta.Name) && c.Can(access.Projects, access.Get, p.Meta.Name) {
			list.Items = append(list.Items, shownProject(p))
		}
	}
	slices.SortFunc(list.Items, func(a, b *argo.Project) int { return cmp.Compare(a.Meta.Name, b.Meta.Name) })
	return list, nil
}

// project returns a project as the cluster has it now, if the caller may take the action on it.
func (c *Caller) project(ctx context.Context, name, action string) (*argo.Project, error) {
	if err := c.Check(access.Projects, action, name); err != nil {
		return nil, err
	} else if !validName(name) {
		return nil, badName(name)
	}
	data, err := c.store.Client.Call(ctx, argo.Projects, c.store.Namespace, name, kube.Request{})
	if err != nil {
		return nil, err
	}
	return store.Decode[argo.Project](data)
}

// GetProject returns one project.
func (c *Caller) GetProject(ctx context.Context, q api.Named) (*argo.Project, error) {
	p, err := c.project(ctx, q.Name, access.Get)
	if err != nil {
		return nil, err
	}
	return shownProject(p), nil
}

// DetailedProject returns a project with the projects that it inherits from, and its own repositories and clusters.
func (c *Caller) DetailedProject(ctx context.Context, q api.Named) (*api.DetailedProject, error) {
	p, err := c.GetProject(ctx, q)
	if err != nil {
		return nil, err
	}
	detailed := &api.DetailedProject{Project: p}
	detailed.GlobalProjects, err = c.inherited(p)
	own := slices.DeleteFunc(c.clusters(api.ClusterQuery{}, access.Get), func(to *destination.Cluster) bool {
		return to.Project != q.Name
	})
	detailed.Clusters = c.describe(ctx, own, false)
	detailed.Repositories = c.withStates(ctx, c.visible(repositorySecret, "", q.Name), false)
	return detailed, err
}

// GlobalProjects returns the projects from which one inherits.
func (c *Caller) GlobalProjects(ctx context.Context, q api.Named) (*api.List[*argo.Project], error) {
	p, err := c.project(ctx, q.Name, access.Get)
	if err != nil {
		return nil, err
	}
	globals, err := c.inherited(p)
	return &api.List[*argo.Project]{Items: globals}, err
}

func (s *Service) inherited(p *argo.Project) (globals []*argo.Project, err error) {
	_, err = project.Resolve(p.Meta.Name, func(name string) *argo.Project {
		if name == p.Meta.Name {
			return p
		}
		global := s.store.Project(name)
		if global != nil {
			part := shownProject(global)
			part.Spec.Roles, part.Status = nil, argo.ProjectStatus{} // these are not inherited
			globals = append(globals, part)
		}
		return global
	}, s.store.Installation())
	return globals, err
}

// ProjectEvents returns the Events of a project.
func (c *Caller) ProjectEvents(ctx context.Context, q api.Named) (*api.List[api.Event], error) {
	p, err := c.project(ctx, q.Name, access.Get)
	if err != nil {
		return nil, err
	}
	return eventsOf(ctx, c.store.Client, p.Meta.Namespace, p.Meta.UID)
}

// ProjectWindows returns the sync windows of a project that are open now.
func (c *Caller) ProjectWindows(ctx context.Context, q api.Named) (answer api.ProjectWindows, err error) {
	p, err := c.project(ctx, q.Name, access.Get)
	if err != nil {
		return answer, err
	}
	for _, spec := range p.Spec.SyncWindows {
		window, err := project.ParseWindow(spec)
		if err != nil {
			return answer, coded(api.FailedPrecondition, "invalid sync windows: ", err)
		}
		if active, _ := window.Active(time.Now()); active {
			answer.Windows = append(answer.Windows, spec)
		}
	}
	return answer, nil
}

// CreateProject makes a project. It accepts an equal one that exists.
func (c *Caller) CreateProject(ctx context.Context, q api.SaveProject) (*argo.Project, error) {
	existing, err := c.project(ctx, q.Project.Meta.Name, access.Create)
	switch {
	case apierrors.IsNotFound(err):
		return c.saveProject(ctx, &argo.Project{
			APIVersion: argo.Projects.APIVersion(), Kind: argo.Projects.Kind,
			Meta: newMeta(&q.Project.Meta, c.store.Namespace), Spec: q.Project.Spec,
		}, resourceCreated, "created project")
	case err != nil:
		return nil, err
	case argo.Equal(existing.Spec, q.Project.Spec):
		return shownProject(existing), nil
	case !q.Upsert:
		return nil, differs("project")
	}
	q.Project.Meta.Labels = merged(existing.Meta.Labels, q.Project.Meta.Labels)
	q.Project.Meta.Annotations = merged(existing.Meta.Annotations, q.Project.Meta.Annotations)
	q.Project.Meta.ResourceVersion, q.Project.Meta.Finalizers = "", existing.Meta.Finalizers
	return c.UpdateProject(ctx, api.SaveProject{Project: q.Project})
}

// UpdateProject replaces a project's spec, labels, annotations and finalizers. Its resourceVersion, if it has one,
// guards against a concurrent edit. Tokens are made and revoked by their own operations, or with their role.
func (c *Caller) UpdateProject(ctx context.Context, q api.SaveProject) (*argo.Project, error) {
	given := &q.Project
	old, err := c.project(ctx, cmp.Or(q.Name, given.Meta.Name), access.Update)
	if err != nil {
		return nil, err
	} else if !equalIfSet(given.Meta.Name, old.Meta.Name) {
		return nil, invalid("a project's name cannot change")
	}
	next := *old
	next.Meta.Labels, next.Meta.Annotations = given.Meta.Labels, given.Meta.Annotations
	next.Meta.Finalizers = given.Meta.Finalizers
	next.Meta.ResourceVersion = cmp.Or(given.Meta.ResourceVersion, old.Meta.ResourceVersion)
	next.Spec, next.Status.JWTTokensByRole = given.Spec, map[string]argo.ProjectTokens{}
	next.Spec.Roles = slices.Clone(given.Spec.Roles)
	for i, role := range next.Spec.Roles {
		tokens := access.RoleTokens(old, role.Name)
		if next.Spec.Roles[i].JWTTokens = tokens; len(tokens) > 0 {
			next.Status.JWTTokensByRole[role.Name] = argo.ProjectTokens{Items: tokens}
		}
	}
	if err := cmp.Or(c.mayWiden(&old.Spec, &next.Spec), c.keepsAppsValid(&next)); err != nil {
		return nil, err
	}
	return c.saveProject(ctx, &next, resourceUpdated, "updated project")
}

func (c *Caller) saveProject(ctx context.Context, p *argo.Project, reason, what string) (*argo.Project, error) {
	if err := coded(api.InvalidArgument, "", checkProject(p)); err != nil {
		return nil, err
	}
	saved, err := save(ctx, c.store.Client, argo.Projects, &p.Meta, p, store.Decode[argo.Project])
	if c.auditProject(ctx, err, cmp.Or(saved, p), reason, what) != nil {
		return nil, err
	}
	c.settle(ctx, func() bool {
		held := c.store.Project(p.Meta.Name)
		return held != nil && (held.Meta.ResourceVersion == saved.Meta.ResourceVersion ||
			kube.Newer(held.Meta.ResourceVersion, saved.Meta.ResourceVersion))
	})
	return shownProject(saved), nil
}

// DeleteProject deletes a project that no Application uses.
func (c *Caller) DeleteProject(ctx context.Context, q api.Named) (api.Empty, error) {
	p, err := c.project(ctx, q.Name, access.Delete)
	if err != nil {
		return api.Empty{}, err
	}
	users := slices.DeleteFunc(c.store.Apps.All(),
		func(app *argo.Application) bool { return app.Spec.ProjectName() != q.Name })
	if q.Name == "default" {
		return api.Empty{}, invalid("name 'default' is reserved and cannot be deleted")
	} else if len(users) > 0 {
		return api.Empty{}, invalid("project is referenced by %d applications", len(users))
	}
	err = c.store.Client.Delete(ctx, argo.Projects, p.Meta.Namespace, q.Name, kube.DeleteOptions{UID: p.Meta.UID})
	if c.auditProject(ctx, err, p, resourceDeleted, "deleted project") == nil {
		c.settle(ctx, func() bool { return c.store.Project(q.Name) == nil })
	}
	return api.Empty{}, err
}
