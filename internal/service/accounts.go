package service

import (
	"cmp"
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/version"
)

// servedVersion is the release of Argo CD whose API this is. Clients choose features by it.
const servedVersion = "v3.5.1"

// Version describes the server. Only a user who has logged in learns how it was built.
func (c *Caller) Version(context.Context, api.Empty) (api.Version, error) {
	v := api.Version{Version: servedVersion + "+plumb", PlumbVersion: version.String()}
	if c.User.LoggedIn() {
		v.GoVersion, v.Compiler, v.Platform = runtime.Version(), runtime.Compiler, runtime.GOOS+"/"+runtime.GOARCH
	}
	return v, nil
}

// Settings returns what a login needs, and to a user who has been let in also how objects are tracked.
func (c *Caller) Settings(context.Context, api.Empty) (*api.Settings, error) {
	in := c.store.Installation()
	s := &api.Settings{
		URL: in.Setting("url"), UserLoginsDisabled: !c.Access.PasswordLogins(), StatusBadgeEnabled: c.badgesEnabled(),
		OIDC: c.Access.OIDC(),
	}
	_ = yaml.Unmarshal([]byte(in.Setting("additionalUrls")), &s.AdditionalURLs) // package access reports a fault in it
	if c.User.Kind == access.Anonymous && in.Setting("users.anonymous.enabled") != "true" {
		return s, nil
	}
	s.AppLabelKey = cmp.Or(in.Setting("application.instanceLabelKey"), argo.DefaultInstanceLabel)
	s.TrackingMethod = cmp.Or(in.Setting("application.resourceTrackingMethod"), "annotation")
	s.InstallationID, s.ControllerNamespace = in.Setting("installationID"), in.Namespace
	s.AppsInAnyNamespaceEnabled, s.SyncWithReplaceAllowed = in.Param("application.namespaces") != "", c.replaceAllowed()
	s.ImpersonationEnabled = in.Setting("application.sync.impersonation.enabled") == "true"
	s.PasswordPattern = in.Setting("passwordPattern")
	s.BannerContent, s.BannerURL = in.Setting("ui.bannercontent"), in.Setting("ui.bannerurl")
	return s, nil
}

// Login returns the token of a new session.
func (c *Caller) Login(ctx context.Context, q api.Login) (api.Token, error) {
	token, err := c.Access.Login(ctx, q.Username, q.Password)
	return api.Token{Token: token}, err
}

// UserInfo says who the caller is.
func (c *Caller) UserInfo(context.Context, api.Empty) (api.UserInfo, error) {
	u := c.User
	return api.UserInfo{LoggedIn: u.LoggedIn(), Username: u.Name, Issuer: u.Issuer, Groups: u.Groups}, nil
}

// CanI says whether the access rules let the caller do something.
func (c *Caller) CanI(_ context.Context, q api.CanI) (api.Answer, error) {
	verb, _, _ := strings.Cut(q.Action, "/")
	switch {
	case !slices.Contains(access.Resources, q.Resource):
		return api.Answer{}, invalid("%q is no resource: use one of %s", q.Resource, strings.Join(access.Resources, ", "))
	case !slices.Contains(access.Actions, verb):
		return api.Answer{}, invalid("%q is no action: use one of %s", q.Action, strings.Join(access.Actions, ", "))
	case c.Can(q.Resource, q.Action, q.Subresource):
		return api.Answer{Value: "yes"}, nil
	default:
		return api.Answer{Value: "no"}, nil
	}
}

func accountOf(a access.Account) api.Account {
	account := api.Account{Name: a.Name, Enabled: a.Enabled, Capabilities: a.Capabilities}
	for _, token := range a.Tokens {
		account.Tokens = append(account.Tokens, api.AccountToken(token))
	}
	return account
}

// ListAccounts returns the local accounts that the caller may see.
func (c *Caller) ListAccounts(context.Context, api.Empty) (list api.List[api.Account], _ error) {
	for _, account := range c.Access.Accounts(c.User) {
		list.Items = append(list.Items, accountOf(account))
	}
	return list, nil
}

// GetAccount returns one local account.
func (c *Caller) GetAccount(_ context.Context, q api.Named) (api.Account, error) {
	account, err := c.Access.Account(c.User, q.Name)
	return accountOf(account), err
}

// UpdatePassword sets a password, and so ends the account's sessions.
func (c *Caller) UpdatePassword(ctx context.Context, q api.UpdatePassword) (api.Empty, error) {
	err := c.Access.UpdatePassword(ctx, c.User, q.Name, q.CurrentPassword, q.NewPassword)
	return api.Empty{}, c.audit(err, "updated password", "account", cmp.Or(q.Name, c.Name()))
}

func lifetime(seconds int64) (time.Duration, error) {
	if seconds < 0 || seconds > math.MaxInt64/int64(time.Second) {
		return 0, invalid("expiresIn must be a number of seconds, or 0 for never")
	}
	return time.Duration(seconds) * time.Second, nil
}

// CreateAccountToken returns a new API key of an account.
func (c *Caller) CreateAccountToken(ctx context.Context, q api.AccountTokenRequest) (answer api.Token, err error) {
	lasts, err := lifetime(q.ExpiresIn)
	if err == nil {
		answer.Token, err = c.Access.CreateToken(ctx, c.User, q.Name, q.ID, lasts)
	}
	return answer, c.audit(err, "created token", "account", q.Name)
}

// DeleteAccountToken revokes an API key.
func (c *Caller) DeleteAccountToken(ctx context.Context, q api.AccountTokenRequest) (api.Empty, error) {
	return api.Empty{}, c.audit(c.Access.DeleteToken(ctx, c.User, q.Name, q.ID), "deleted token", "account", q.Name)
}

// CreateProjectToken returns a new token of a project's role.
func (c *Caller) CreateProjectToken(ctx context.Context, q api.CreateProjectToken) (answer api.Token, err error) {
	lasts, err := lifetime(q.ExpiresIn)
	if err == nil {
		answer.Token, err = c.Access.CreateRoleToken(ctx, c.User, q.Project, q.Role, q.ID, lasts)
	}
	if p := c.store.Project(q.Project); p != nil {
		err = c.auditProject(ctx, err, p, resourceCreated, "created token")
	}
	return answer, err
}

// DeleteProjectToken revokes a token of a project's role.
func (c *Caller) DeleteProjectToken(ctx context.Context, q api.DeleteProjectToken) (api.Empty, error) {
	err := c.Access.DeleteRoleToken(ctx, c.User, q.Project, q.Role, q.ID, q.IssuedAt)
	if p := c.store.Project(q.Project); p != nil {
		err = c.auditProject(ctx, err, p, resourceDeleted, "deleted token")
	}
	return api.Empty{}, err
}

// Ready returns why the installation's resources are not known as they are now, or nil.
func (s *Service) Ready(ctx context.Context) error {
	return errors.Join(s.store.Apps.Wait(ctx), s.store.Projects.Wait(ctx))
}
