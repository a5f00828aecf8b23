package server

import (
	"context"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/service"
)

type caller = service.Caller

// A route joins a pattern of http.ServeMux, whose path is below /api/v1 unless it starts with a slash, to an
// operation. A wildcard sets the request's field of that name, with "_" standing for ".".
type route struct {
	method, path string
	serve        func(*exchange) error
	// public routes are served without a login, to an anonymous caller if need be.
	public bool
}

func (r route) open() route {
	r.public = true
	return r
}

// routes returns every route of the API.
func (s *server) routes() []route {
	const (
		app      = "applications/{name}"
		objects  = "applications/{applicationName}"
		revision = app + "/revisions/{revision}"
		set      = "applicationsets/{name}"
		project  = "projects/{name}"
		token    = "projects/{project}/roles/{role}/token"
		cluster  = "clusters/{id_value}"
	)
	return []route{
		{"GET", "/healthz", s.healthz, true},
		{"GET", "/readyz", s.readyz, true},
		{"POST", "/api/webhook", s.webhook, true},
		{"GET", "/api/badge", s.badge, true},
		{"POST", "session", s.login, true},
		{"DELETE", "session", s.logout, true},
		call("GET", "/api/version", (*caller).Version).open(),
		call("GET", "settings", (*caller).Settings).open(),
		call("GET", "session/userinfo", (*caller).UserInfo).open(),

		call("GET", "applications", (*caller).ListApps),
		stream("stream/applications", (*caller).WatchApps),
		call("POST", "applications", (*caller).CreateApp),
		call("GET", app, (*caller).GetApp),
		call("PUT", app, (*caller).UpdateApp),
		call("PUT", app+"/spec", (*caller).UpdateSpec),
		call("PATCH", app, (*caller).PatchApp),
		call("DELETE", app, (*caller).DeleteApp),
		call("POST", app+"/sync", (*caller).Sync),
		call("POST", app+"/rollback", (*caller).Rollback),
		call("DELETE", app+"/operation", (*caller).Terminate),
		call("GET", app+"/syncwindows", (*caller).SyncWindows),
		call("GET", app+"/manifests", (*caller).Manifests),
		call("GET", app+"/events", (*caller).Events),
		call("GET", revision+"/metadata", (*caller).RevisionMetadata),
		call("GET", revision+"/chartdetails", (*caller).ChartDetails),
		call("GET", objects+"/managed-resources", (*caller).ManagedResources),
		call("GET", objects+"/resource-tree", (*caller).ResourceTree),
		stream("stream/"+objects+"/resource-tree", (*caller).WatchTree),
		stream(app+"/logs", (*caller).Logs),
		stream(app+"/pods/{podName}/logs", (*caller).Logs),
		call("GET", app+"/resource", (*caller).GetResource),
		call("POST", app+"/resource", (*caller).PatchResource),
		call("DELETE", app+"/resource", (*caller).DeleteResource),
		call("GET", app+"/resource/actions", (*caller).Actions),
		call("POST", app+"/resource/actions", runPlainAction),
		call("POST", app+"/resource/actions/v2", (*caller).RunAction),

		// Plumb's own.
		call("GET", app+"/why", (*caller).Why),
		call("GET", app+"/faults", (*caller).Faults),
		call("POST", app+"/refresh", (*caller).RequestRefresh),
		call("POST", app+"/sync/preview", (*caller).PreviewSync),
		call("POST", app+"/rollback/preview", (*caller).PreviewRollback),
		call("GET", app+"/deletion", (*caller).PreviewDeletion),
		call("POST", app+"/deletion/confirm", (*caller).ConfirmDeletion),
		call("POST", app+"/pause", (*caller).Pause),
		call("DELETE", app+"/pause", (*caller).Resume),
		call("POST", set+"/deletion/confirm", (*caller).ConfirmSetDeletion),

		call("GET", "applicationsets", (*caller).ListSets),
		stream("stream/applicationsets", (*caller).WatchSets),
		call("POST", "applicationsets", (*caller).CreateSet),
		call("POST", "applicationsets/generate", (*caller).GenerateSet),
		call("GET", set, (*caller).GetSet),
		call("DELETE", set, (*caller).DeleteSet),
		call("GET", set+"/events", (*caller).SetEvents),
		call("GET", set+"/resource-tree", (*caller).SetTree),

		call("GET", "projects", (*caller).ListProjects),
		call("POST", "projects", (*caller).CreateProject),
		call("GET", project, (*caller).GetProject),
		call("PUT", project, (*caller).UpdateProject),
		call("DELETE", project, (*caller).DeleteProject),
		call("GET", project+"/detailed", (*caller).DetailedProject),
		call("GET", project+"/globalprojects", (*caller).GlobalProjects),
		call("GET", project+"/events", (*caller).ProjectEvents),
		call("GET", project+"/syncwindows", (*caller).ProjectWindows),
		call("POST", token, (*caller).CreateProjectToken),
		call("DELETE", token+"/{iat}", (*caller).DeleteProjectToken),

		call("GET", "clusters", (*caller).ListClusters),
		call("POST", "clusters", (*caller).CreateCluster),
		call("GET", cluster, (*caller).GetCluster),
		call("PUT", cluster, (*caller).UpdateCluster),
		call("DELETE", cluster, (*caller).DeleteCluster),
		call("POST", cluster+"/invalidate-cache", (*caller).InvalidateCluster),

		call("GET", "repositories", (*caller).ListRepositories),
		call("POST", "repositories", (*caller).CreateRepository),
		call("GET", "repositories/{repo}", (*caller).GetRepository),
		call("PUT", "repositories/{repo}", (*caller).UpdateRepository),
		call("DELETE", "repositories/{repo}", (*caller).DeleteRepository),
		call("POST", "repositories/{repo}/validate", validateRepository),
		call("GET", "repocreds", (*caller).ListCreds),
		call("POST", "repocreds", (*caller).CreateCreds),
		call("PUT", "repocreds/{url}", (*caller).UpdateCreds),
		call("DELETE", "repocreds/{url}", (*caller).DeleteCreds),
		call("GET", "certificates", (*caller).ListCertificates),
		call("POST", "certificates", (*caller).CreateCertificates),
		call("DELETE", "certificates", (*caller).DeleteCertificates),
		call("GET", "gpgkeys", (*caller).ListGPGKeys),
		call("GET", "gpgkeys/{keyID}", (*caller).GetGPGKey),
		call("POST", "gpgkeys", (*caller).CreateGPGKeys),
		call("DELETE", "gpgkeys", (*caller).DeleteGPGKey),

		call("GET", "account", (*caller).ListAccounts),
		call("GET", "account/{name}", (*caller).GetAccount),
		call("GET", "account/can-i/{resource}/{action}/{subresource...}", (*caller).CanI),
		call("PUT", "account/password", (*caller).UpdatePassword),
		call("POST", "account/{name}/token", (*caller).CreateAccountToken),
		call("DELETE", "account/{name}/token/{id}", (*caller).DeleteAccountToken),
	}
}

//nolint:revive // it has the shape of a method of caller
func runPlainAction(c *caller, ctx context.Context, q api.RunPlainAction) (api.Empty, error) {
	return c.RunAction(ctx, api.RunAction{ResourceRef: q.ResourceRef, Action: q.Action})
}

// A validation has its credentials in the query, and its URL once more as the body.
type validation struct {
	api.Repository
	Body string `json:"body" rest:"body"`
}

//nolint:revive // it has the shape of a method of caller
func validateRepository(c *caller, ctx context.Context, q validation) (api.Empty, error) {
	return c.ValidateRepository(ctx, q.Repository)
}
