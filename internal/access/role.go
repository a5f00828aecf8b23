package access

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/retry"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
)

// RoleTokens returns the tokens of a role, newest first: those of the spec and those of the status.
func RoleTokens(project *argo.Project, role string) []Token {
	i := roleIndex(project, role)
	if i < 0 {
		return nil
	}
	tokens := slices.Concat(project.Spec.Roles[i].JWTTokens, project.Status.JWTTokensByRole[role].Items)
	slices.SortFunc(tokens, func(a, b Token) int {
		return cmp.Or(cmp.Compare(b.IssuedAt, a.IssuedAt), cmp.Compare(a.ID, b.ID))
	})
	return slices.CompactFunc(tokens, func(a, b Token) bool { return a.IssuedAt == b.IssuedAt && a.ID == b.ID })
}

func roleIndex(project *argo.Project, role string) int {
	if project == nil {
		return -1
	}
	return slices.IndexFunc(project.Spec.Roles, func(r argo.ProjectRole) bool { return r.Name == role })
}

// CreateRoleToken returns a new token of a project's role. actor must be in the role, or may update the project.
func (c *Control) CreateRoleToken(
	ctx context.Context, actor *User, project, role, id string, lifetime time.Duration,
) (string, error) {
	token, add, err := c.newToken(roleSubject(project, role), id, lifetime)
	if err == nil {
		err = c.editRoleTokens(ctx, actor, project, role, add)
	}
	if err != nil {
		return "", err
	}
	return token, nil
}

// DeleteRoleToken withdraws the token with an id, or without one the token issued at a time.
func (c *Control) DeleteRoleToken(ctx context.Context, actor *User, project, role, id string, issuedAt int64) error {
	return c.editRoleTokens(ctx, actor, project, role, removeToken(id, issuedAt))
}

func (c *Control) editRoleTokens(ctx context.Context, actor *User, name, role string, edit tokenEdit) error {
	project := c.store.Project(name)
	i := roleIndex(project, role)
	member := i >= 0 && !c.settings.Load().policy.broken &&
		slices.ContainsFunc(project.Spec.Roles[i].Groups,
			func(g string) bool { return slices.Contains(actor.Groups, g) })
	if err := c.Permissions(actor).Check(Projects, Update, name); err != nil && !member {
		return err
	} else if project == nil {
		return refuse(ErrNotFound, "project '%s' does not exist", name)
	}
	return retry.OnConflict(ctx, func(bool) error {
		data, err := c.store.Client.Call(ctx, argo.Projects, c.store.Namespace, name, kube.Request{})
		if err != nil {
			return err
		}
		if project, err = store.Decode[argo.Project](data); err != nil {
			return err
		} else if i = roleIndex(project, role); i < 0 {
			return refuse(ErrNotFound, "project '%s' does not have role '%s'", name, role)
		}
		tokens, err := edit(RoleTokens(project, role))
		if err != nil {
			return err
		}
		project.Spec.Roles[i].JWTTokens = tokens
		if project.Status.JWTTokensByRole == nil {
			project.Status.JWTTokensByRole = map[string]argo.ProjectTokens{}
		}
		project.Status.JWTTokensByRole[role] = argo.ProjectTokens{Items: tokens}
		if data, err = argo.KeepUnknown(data, project); err == nil {
			data, err = store.Put(ctx, c.store.Client, argo.Projects, &project.Meta, data)
		}
		if err == nil {
			c.store.Projects.Written(data)
		}
		return err
	})
}
