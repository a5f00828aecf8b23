package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

const (
	repositorySecret = "repository"
	templateSecret   = "repo-creds"

	// connectLimit is how long a server may take to show that new credentials work.
	connectLimit = 30 * time.Second
	// checkWidth is how many connections one request tries at once.
	checkWidth = 16
)

func connectionState(at time.Time, err error) api.ConnectionState {
	state := api.ConnectionState{Status: api.ConnectionSuccessful, AttemptedAt: at.UTC().Truncate(time.Second)}
	if err != nil {
		state.Status, state.Message = api.ConnectionFailed, manifest.Summary(messageLimit, err)
	}
	return state
}

// withStates describes repositories. It tries those that have not been in use, or with force all.
func (s *Service) withStates(ctx context.Context, secrets []argo.Config, force bool) []api.Repository {
	patience := readPatience
	if force {
		patience = connectLimit
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(checkWidth)
	known, repositories := s.loader.Sources.Connections(), make([]api.Repository, len(secrets))
	for i, secret := range secrets {
		r := &repositories[i]
		*r = public(repositoryOf(secret))
		at := slices.IndexFunc(known, func(c source.Connection) bool { return c.URL == r.Repo && c.Project == r.Project })
		if at >= 0 && !force && known[at].Err == nil && !known[at].Checked.IsZero() {
			r.ConnectionState = connectionState(known[at].Checked, nil)
			continue
		}
		group.Go(func() error {
			switch err := s.loader.Sources.Check(ctx, secret); {
			case err == nil || ctx.Err() == nil:
				r.ConnectionState = connectionState(time.Now(), err)
			case at >= 0 && known[at].Err != nil:
				r.ConnectionState = connectionState(known[at].Checked, known[at].Err)
			default:
				r.ConnectionState = api.ConnectionState{Status: api.ConnectionUnknown, Message: "it has not answered yet"}
			}
			return nil
		})
	}
	_ = group.Wait() // each has its own state
	slices.SortStableFunc(repositories, func(a, b api.Repository) int { return cmp.Compare(a.Repo, b.Repo) })
	return repositories
}

// visible returns the Secrets of a type that the caller may see, of one URL and one project where those are set.
func (c *Caller) visible(secretType, address, project string) []argo.Config {
	return slices.DeleteFunc(c.secretsOf(secretType), func(secret argo.Config) bool {
		r := repositoryOf(secret)
		return address != "" && !sameURL(address, r.Repo) || !equalIfSet(project, r.Project) ||
			!c.Can(access.Repositories, access.Get, repoName(r))
	})
}

// ListRepositories returns the repositories that the caller may see, each with the state of its connection.
func (c *Caller) ListRepositories(ctx context.Context, q api.RepoQuery) (*api.List[api.Repository], error) {
	secrets := c.visible(repositorySecret, q.Repo, q.AppProject)
	return &api.List[api.Repository]{Items: c.withStates(ctx, secrets, q.ForceRefresh)}, nil
}

// repository returns the one Secret that a URL and a project mean, if the caller may take the action on it.
func (c *Caller) repository(secretType, address, project, action string) (argo.Config, error) {
	var found []argo.Config
	for _, secret := range c.secretsOf(secretType) {
		r := repositoryOf(secret)
		if !sameURL(address, r.Repo) || !c.Can(access.Repositories, action, repoName(r)) {
			continue
		}
		if r.Project == project {
			return secret, nil
		} else if project == "" {
			found = append(found, secret)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return argo.Config{}, invalid("several projects have this repository: name one as appProject")
	case c.Can(access.Repositories, action, scoped(project, source.RedactURL(address))):
		return argo.Config{}, api.Errorf(api.NotFound, "repo '%s' not found", source.RedactURL(address))
	default:
		return argo.Config{}, errDenied
	}
}

// GetRepository returns one repository.
func (c *Caller) GetRepository(ctx context.Context, q api.RepoQuery) (*api.Repository, error) {
	secret, err := c.repository(repositorySecret, q.Repo, q.AppProject, access.Get)
	if err != nil {
		return nil, err
	}
	return &c.withStates(ctx, []argo.Config{secret}, q.ForceRefresh)[0], nil
}

// CreateRepository registers a repository, if its server accepts the credentials.
func (c *Caller) CreateRepository(ctx context.Context, q api.SaveRepository) (*api.Repository, error) {
	return c.createRepository(ctx, repositorySecret, q.Repository, q.Upsert)
}

func (c *Caller) createRepository(
	ctx context.Context, secretType string, r api.Repository, upsert bool,
) (*api.Repository, error) {
	if err := c.Check(access.Repositories, access.Create, repoName(r)); err != nil {
		return nil, err
	}
	r.Type, r.ConnectionState = cmp.Or(r.Type, "git"), api.ConnectionState{}
	for _, secret := range c.secretsOf(secretType) {
		switch held := repositoryOf(secret); {
		case !sameURL(held.Repo, r.Repo) || held.Project != r.Project:
		case held == completed(r, secret):
			return new(public(r)), nil
		case !upsert:
			return nil, differs("repository")
		case !c.Can(access.Repositories, access.Update, repoName(held)):
			return nil, errDenied
		default:
			return c.saveRepository(ctx, secret, completed(r, secret), "updated")
		}
	}
	prefix := map[string]string{repositorySecret: "repo", templateSecret: "creds"}[secretType]
	return c.saveRepository(ctx, newSecret(secretType, prefix, r.Repo+r.Project), r, "created")
}

// UpdateRepository replaces a repository's settings. If it brings no credentials, the stored ones stay.
func (c *Caller) UpdateRepository(ctx context.Context, q api.SaveRepository) (*api.Repository, error) {
	return c.updateRepository(ctx, repositorySecret, q.Repo, q.Repository)
}

func (c *Caller) updateRepository(
	ctx context.Context, secretType, address string, r api.Repository,
) (*api.Repository, error) {
	secret, err := c.repository(secretType, cmp.Or(address, r.Repo), r.Project, access.Update)
	if err != nil {
		return nil, err
	}
	held := repositoryOf(secret)
	if r.Repo != "" && !sameURL(r.Repo, held.Repo) {
		return nil, invalid("a repository's URL cannot change; create another")
	}
	r = completed(r, secret)
	r.Repo, r.Project, r.Type = held.Repo, held.Project, cmp.Or(r.Type, held.Type)
	if r.Proxy == public(held).Proxy {
		r.Proxy = held.Proxy
	}
	switch rerouted := routeOf(r) != routeOf(held); {
	case rerouted && held.Repo != public(held).Repo:
		return nil, invalid("the URL holds credentials, so the way by which they are sent cannot change; create another")
	case rerouted && !hasSecrets(r) && hasSecrets(held):
		return nil, invalid("give the credentials again to change the way by which they are sent")
	case r.Secrets == (api.Secrets{}) && hasSecrets(held):
		r = withLoginOf(held, r)
	}
	return c.saveRepository(ctx, secret, r, "updated")
}

// checkRepository refuses what is malformed, and what would send a template's credentials another way than its own
// unless the caller may change that template.
func (c *Caller) checkRepository(r api.Repository) error {
	switch {
	case strings.TrimSpace(r.Repo) == "":
		return invalid("the URL is missing")
	case !slices.Contains([]string{"git", "helm", "oci"}, cmp.Or(r.Type, "git")):
		return invalid("the type is %q, but must be git, helm or oci", r.Type)
	case hasSecrets(r) || routeOf(r) == (api.Repository{}):
		return nil
	}
	// A Secret also serves its URL with ".git" or "/" at the end, and a template may cover only those.
	bare := strings.TrimSuffix(strings.TrimRight(source.NormalizeURL(r.Repo), "/"), ".git")
	for _, secret := range c.secretsOf(templateSecret) {
		template := repositoryOf(secret)
		prefix := source.NormalizeURL(template.Repo)
		covers := strings.HasPrefix(bare+"/", prefix) || strings.HasPrefix(bare+".git/", prefix) ||
			strings.Contains(strings.ToLower(r.Repo)+"/", strings.TrimPrefix(strings.ToLower(template.Repo), "oci://"))
		if covers && !c.Can(access.Repositories, access.Update, repoName(template)) {
			return api.Errorf(api.PermissionDenied,
				"permission denied: a repository that uses shared credentials cannot set a proxy or skip checks")
		}
	}
	return nil
}

func (c *Caller) try(ctx context.Context, secret argo.Config) error {
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	err := c.loader.Sources.Try(ctx, c.store.Installation(), secret)
	return coded(api.InvalidArgument, "cannot connect to the repository: ", err)
}

func (c *Caller) saveRepository(
	ctx context.Context, secret argo.Config, r api.Repository, what string,
) (*api.Repository, error) {
	if err := c.checkRepository(r); err != nil {
		return nil, err
	}
	was, secret := secret, withRepository(secret, r)
	if !isTemplate(secret) && !maps.Equal(was.Data, secret.Data) {
		if err := c.try(ctx, secret); err != nil {
			return nil, err
		}
		r.ConnectionState = connectionState(time.Now(), nil)
	}
	err := c.writeSecret(ctx, secret, was)
	if c.audit(err, what, secret.Labels[argo.SecretTypeLabel], repoName(r)) != nil {
		return nil, err
	}
	return new(public(r)), nil
}

// ValidateRepository tries credentials without storing them.
func (c *Caller) ValidateRepository(ctx context.Context, r api.Repository) (api.Empty, error) {
	if err := cmp.Or(c.Check(access.Repositories, access.Create, repoName(r)), c.checkRepository(r)); err != nil {
		return api.Empty{}, err
	}
	return api.Empty{}, c.try(ctx, withRepository(newSecret(repositorySecret, "repo", r.Repo+r.Project), r))
}

// DeleteRepository removes a repository's Secret.
func (c *Caller) DeleteRepository(ctx context.Context, q api.RepoQuery) (api.Empty, error) {
	return api.Empty{}, c.deleteRepository(ctx, repositorySecret, q.Repo, q.AppProject)
}

func (c *Caller) deleteRepository(ctx context.Context, secretType, address, project string) error {
	secret, err := c.repository(secretType, address, project, access.Delete)
	if err != nil {
		return err
	}
	return c.audit(c.deleteSecret(ctx, secret.Name), "deleted", secretType, repoName(repositoryOf(secret)))
}

func credsOf(r *api.Repository, err error) (*api.RepoCreds, error) {
	if err != nil {
		return nil, err
	}
	return &api.RepoCreds{URL: r.Repo, Credentials: r.Credentials}, nil
}

// ListCreds returns the credential templates that the caller may see.
func (c *Caller) ListCreds(_ context.Context, q api.CredsQuery) (*api.List[api.RepoCreds], error) {
	list := &api.List[api.RepoCreds]{}
	for _, secret := range c.visible(templateSecret, q.URL, "") {
		r := public(repositoryOf(secret))
		list.Items = append(list.Items, api.RepoCreds{URL: r.Repo, Credentials: r.Credentials})
	}
	return list, nil
}

// CreateCreds stores a credential template.
func (c *Caller) CreateCreds(ctx context.Context, q api.SaveCreds) (*api.RepoCreds, error) {
	r := api.Repository{Repo: q.Creds.URL, Credentials: q.Creds.Credentials}
	return credsOf(c.createRepository(ctx, templateSecret, r, q.Upsert))
}

// UpdateCreds is UpdateRepository for a credential template.
func (c *Caller) UpdateCreds(ctx context.Context, q api.SaveCreds) (*api.RepoCreds, error) {
	r := api.Repository{Repo: q.Creds.URL, Credentials: q.Creds.Credentials}
	return credsOf(c.updateRepository(ctx, templateSecret, q.URL, r))
}

// DeleteCreds removes a credential template.
func (c *Caller) DeleteCreds(ctx context.Context, q api.CredsQuery) (api.Empty, error) {
	return api.Empty{}, c.deleteRepository(ctx, templateSecret, q.URL, "")
}
