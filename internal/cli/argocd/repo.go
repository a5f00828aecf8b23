package argocd

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/remote"
	"github.com/plumbcd/plumb/internal/source"
)

type creds = api.Credentials

var credentialFields = []field[creds]{
	{"type", "git, helm or oci (default: git)", func(r *creds) any { return &r.Type }},
	{"username", "the user's name", func(r *creds) any { return &r.Username }},
	{"password", "the password (default: ask, if there is a user)", func(r *creds) any { return &r.Password }},
	{"bearer-token", "a bearer token", func(r *creds) any { return &r.BearerToken }},
	{"force-http-basic-auth", "send the password before it is asked for",
		func(r *creds) any { return &r.ForceHTTPBasicAuth }},
	{"ssh-private-key-path", "a file with an SSH key", func(r *creds) any { return fileText(&r.SSHPrivateKey) }},
	{"tls-client-cert-path", "a file with a client certificate",
		func(r *creds) any { return fileText(&r.TLSClientCertData) }},
	{"tls-client-cert-key-path", "a file with its key", func(r *creds) any { return fileText(&r.TLSClientCertKey) }},
	{"github-app-id", "a GitHub App's id", func(r *creds) any { return &r.GitHubAppID }},
	{"github-app-installation-id", "the id of its installation", func(r *creds) any { return &r.GitHubInstallationID }},
	{"github-app-private-key-path", "a file with its key",
		func(r *creds) any { return fileText(&r.GitHubAppPrivateKey) }},
	{"github-app-enterprise-base-url", "the API of GitHub Enterprise",
		func(r *creds) any { return &r.GitHubEnterpriseURL }},
	{"gcp-service-account-key-path", "a file with a Google key",
		func(r *creds) any { return fileText(&r.GCPServiceAccountKey) }},
	{"use-azure-workload-identity", "log in with Azure's workload identity",
		func(r *creds) any { return &r.AzureWorkload }},
	{"azure-service-principal-tenant-id", "an Azure principal's tenant",
		func(r *creds) any { return &r.AzureTenantID }},
	{"azure-service-principal-client-id", "its id", func(r *creds) any { return &r.AzureClientID }},
	{"azure-service-principal-client-secret", "its secret", func(r *creds) any { return &r.AzureClientSecret }},
	{"azure-active-directory-endpoint", "where it logs in", func(r *creds) any { return &r.AzureEndpoint }},
	{"enable-oci", "the Helm repository is an OCI registry", func(r *creds) any { return &r.EnableOCI }},
	{"insecure-oci-force-http", "reach the registry without TLS",
		func(r *creds) any { return &r.InsecureOCIForceHTTP }},
	{"proxy", "a proxy's URL", func(r *creds) any { return &r.Proxy }},
	{"proxy-url", "the same as --proxy", func(r *creds) any { return &r.Proxy }},
	{"no-proxy", "the hosts that need no proxy", func(r *creds) any { return &r.NoProxy }},
}

var repoFields = []field[api.Repository]{
	{"name", "its name, which a Helm repository needs", func(r *api.Repository) any { return &r.Name }},
	{"project", "the only project that may use it", func(r *api.Repository) any { return &r.Project }},
	{"insecure-skip-server-verification", "check neither certificate nor host key",
		func(r *api.Repository) any { return &r.Insecure }},
	{"insecure-ignore-host-key", "do not check the host key",
		func(r *api.Repository) any { return &r.InsecureIgnoreHostKey }},
	{"enable-lfs", "fetch files from Git LFS", func(r *api.Repository) any { return &r.EnableLFS }},
	{"depth", "how many commits to fetch", func(r *api.Repository) any { return &r.Depth }},
}

func (c *call) credentials() (r creds, err error) {
	r.Type = "git"
	if err = apply(c, credentialFields, &r); err == nil && r.Username != "" && r.Password == "" {
		r.Password, err = c.ask("Password: ", true)
	}
	return r, err
}

var repoListing = listing[api.Repository]{
	"TYPE,NAME,REPO,INSECURE,OCI,LFS,CREDS,STATUS,MESSAGE,PROJECT",
	func(r api.Repository) row {
		return row{
			r.Type, r.Name, r.Repo, r.Insecure || r.InsecureIgnoreHostKey, r.EnableOCI, r.EnableLFS,
			r.Username != "" || r.GitHubAppID != 0, r.ConnectionState.Status, r.ConnectionState.Message, r.Project,
		}
	},
	func(r api.Repository) string { return r.Repo },
}

func repoCommand() command {
	reading := []flag{output("wide", "url", "json", "yaml"), {"refresh", oneOf{"", "hard"}, "try the connection again"}}
	inProject := flag{"project", "", "the project that it belongs to"}
	query := func(c *call) api.RepoQuery {
		return api.RepoQuery{AppProject: c.text("project"), ForceRefresh: c.text("refresh") == "hard"}
	}
	return command{use: "repo", short: "Manage repositories", sub: []command{
		{use: "list", short: "List repositories", flags: reading,
			run: func(c *call) error { return repoListing.fetch(c, "repositories", query(c)) }},
		{use: "get REPOURL", short: "Show a repository", example: "https://git.example.com/apps.git",
			flags: append(slices.Clip(reading), inProject), run: func(c *call) error {
				repo, err := get[api.Repository](c, remote.Path("repositories", c.args[0]), query(c))
				return printOne(c, repoListing, repo, err)
			}},
		{use: "add REPOURL", short: "Add a repository, if it can be reached", run: addRepo,
			example: "git@git.example.com:apps.git --ssh-private-key-path deploy.key\n" +
				"https://charts.example.com --type helm --name charts",
			flags: slices.Concat(flagsOf(credentialFields), flagsOf(repoFields), []flag{
				upsertFlag, {"webhook-manifest-cache-warm-disabled", idle{false},
					"Plumb renders only what a commit changes"},
			})},
		{use: "rm REPOURL...", short: "Remove repositories", example: "https://git.example.com/apps.git",
			flags: []flag{inProject},
			run:   func(c *call) error { return c.removeAll("repositories", query(c), "Repository '%s' removed") }},
	}}
}

// printOne prints an item as a listing of one, or for machines by itself.
func printOne[T any](c *call, l listing[T], item *T, err error) error {
	if err != nil {
		return err
	} else if c.forMachines() {
		return c.show(item, nil)
	}
	return l.print(c, []T{*item})
}

func (c *call) removeAll(kind string, query any, done string) error {
	return c.eachArg(func(url string) error {
		return c.deleting("'"+source.RedactURL(url)+"'", false, func() error {
			return c.done(c.send(http.MethodDelete, remote.Path(kind, url), query, nil, nil), done,
				source.RedactURL(url))
		})
	})
}

func addRepo(c *call) (err error) {
	repo := api.Repository{Repo: c.args[0]}
	if repo.Credentials, err = c.credentials(); err == nil {
		err = apply(c, repoFields, &repo)
	}
	if err == nil {
		err = c.send(http.MethodPost, "repositories", api.SaveRepository{Upsert: c.on("upsert")}, repo, nil)
	}
	return c.done(err, "Repository '%s' added", source.RedactURL(repo.Repo))
}

var credsListing = listing[api.RepoCreds]{
	"URL PATTERN,USERNAME,SSH_CREDS,TLS_CREDS",
	func(r api.RepoCreds) row {
		return row{r.URL, cmp.Or(r.Username, "-"), r.SSHPrivateKey != "", r.TLSClientCertData != ""}
	},
	func(r api.RepoCreds) string { return r.URL },
}

func credsCommand() command {
	return command{use: "repocreds", short: "Manage the credentials for all repositories under a URL", sub: []command{
		{use: "list", short: "List credentials", flags: []flag{output("wide", "url", "json", "yaml")},
			run: func(c *call) error { return credsListing.fetch(c, "repocreds", nil) }},
		{use: "add REPOURL", short: "Add credentials", example: "https://git.example.com/ --username deploy",
			flags: append(flagsOf(credentialFields), upsertFlag), run: func(c *call) (err error) {
				added := api.RepoCreds{URL: c.args[0]}
				if added.Credentials, err = c.credentials(); err == nil {
					err = c.send(http.MethodPost, "repocreds", api.SaveCreds{Upsert: c.on("upsert")}, added, nil)
				}
				return c.done(err, "Repository credentials for '%s' added", source.RedactURL(added.URL))
			}},
		{use: "rm REPOURL...", short: "Remove credentials", example: "https://git.example.com/",
			run: func(c *call) error {
				return c.removeAll("repocreds", nil,
					"Repository credentials for '%s' removed")
			}},
	}}
}
