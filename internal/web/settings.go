package web

import (
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
)

type settingsView struct {
	*request
	Title string
	Data  any
}

// settings returns a page below /settings, unless its data could not be had.
func (x *request) settings(template, title string, data any, err error) (*page, error) {
	if err != nil {
		return nil, err
	}
	return &page{template: template, Title: title, view: settingsView{x, title, data}}, nil
}

type projectRow struct {
	*argo.Project
	Apps int
}

func listProjects(x *request) (*page, error) {
	projects, err := x.Caller.ListProjects(x.ctx, api.Named{})
	if err != nil {
		return nil, err
	}
	apps, err := x.Caller.ListApps(x.ctx, api.AppQuery{})
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for _, app := range apps.Items {
		counts[app.Spec.ProjectName()]++
	}
	var rows []projectRow
	for _, project := range projects.Items {
		rows = append(rows, projectRow{project, counts[project.Meta.Name]})
	}
	return x.settings("projects", "Projects", rows, nil)
}

type projectView struct {
	*api.DetailedProject
	open []argo.SyncWindow
}

// Open reports whether one of the project's windows is open now.
func (v projectView) Open(window argo.SyncWindow) bool {
	for _, open := range v.open {
		if argo.Equal(open, window) {
			return true
		}
	}
	return false
}

func showProject(x *request) (*page, error) {
	name := api.Named{Name: x.r.PathValue("name")}
	project, err := x.Caller.DetailedProject(x.ctx, name)
	open, _ := x.Caller.ProjectWindows(x.ctx, name) // a window that cannot be read is not open
	return x.settings("project", name.Name, projectView{project, open.Windows}, err)
}

type repositoriesView struct {
	Repositories []api.Repository
	Templates    []api.RepoCreds
}

func listRepositories(x *request) (*page, error) {
	repositories, err := x.Caller.ListRepositories(x.ctx, api.RepoQuery{ForceRefresh: x.On("check")})
	if err != nil {
		return nil, err
	}
	templates, err := x.Caller.ListCreds(x.ctx, api.CredsQuery{})
	if err != nil {
		return nil, err
	}
	return x.settings("repositories", "Repositories", repositoriesView{repositories.Items, templates.Items}, nil)
}

func listClusters(x *request) (*page, error) {
	list, err := x.Caller.ListClusters(x.ctx, api.ClusterQuery{})
	return x.settings("clusters", "Clusters", list, err)
}

func listAccounts(x *request) (*page, error) {
	list, err := x.Caller.ListAccounts(x.ctx, api.Empty{})
	return x.settings("accounts", "Accounts", list, err)
}

func listCertificates(x *request) (*page, error) {
	list, err := x.Caller.ListCertificates(x.ctx, api.CertificateQuery{})
	return x.settings("certificates", "Certificates", list, err)
}
