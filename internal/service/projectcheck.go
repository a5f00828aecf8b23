package service

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/internal/project"
)

// mayWiden checks that the caller may update each cluster and repository to which a project gains access.
func (c *Caller) mayWiden(old, next *argo.ProjectSpec) error {
	kinds := func(s *argo.ProjectSpec) argo.ProjectSpec {
		return argo.ProjectSpec{
			ClusterResourceWhitelist: s.ClusterResourceWhitelist, ClusterResourceBlacklist: s.ClusterResourceBlacklist,
			NamespaceResourceWhitelist: s.NamespaceResourceWhitelist,
			NamespaceResourceBlacklist: s.NamespaceResourceBlacklist,
		}
	}
	var faults []error
	for _, to := range next.Destinations {
		known := slices.ContainsFunc(old.Destinations, func(d argo.Destination) bool {
			return d.Server == to.Server && d.Name == to.Name
		})
		if !known || !argo.Equal(kinds(old), kinds(next)) {
			faults = append(faults, c.Check(access.Clusters, access.Update, cmp.Or(to.Server, to.Name)))
		}
	}
	for _, repository := range next.SourceRepos {
		if !slices.Contains(old.SourceRepos, repository) {
			faults = append(faults, c.Check(access.Repositories, access.Update, repository))
		}
	}
	return cmp.Or(faults...)
}

// keepsAppsValid refuses a project that would no longer permit the source or destination of one of its Applications.
func (s *Service) keepsAppsValid(next *argo.Project) error {
	name, settings := next.Meta.Name, s.loader.Settings()
	before, errBefore := project.Resolve(name, s.store.Project, settings.Installation)
	after, errAfter := project.Resolve(name, func(other string) *argo.Project {
		if other == name {
			return next
		}
		return s.store.Project(other)
	}, settings.Installation)
	permits := func(rules *project.Rules, app *argo.Application) bool {
		to, err := settings.Clusters.Find(app.Spec.Destination, name)
		return err == nil && rules.PermitsDestination(to, app.Spec.Destination.Namespace) == nil &&
			!slices.ContainsFunc(app.Spec.AllSources(),
				func(one argo.Source) bool { return rules.PermitsSource(one.RepoURL) != nil })
	}
	lost := 0
	for _, app := range s.store.Apps.All() {
		if errBefore == nil && errAfter == nil && app.Spec.ProjectName() == name && permits(before, app) &&
			!permits(after, app) {
			lost++
		}
	}
	if lost > 0 {
		return invalid("as a result of project update the source or destination of %s would become invalid",
			phrase.Count(lost, "application"))
	}
	return nil
}

// checkProject returns all that is wrong with a project's spec.
func checkProject(p *argo.Project) error {
	var faults []error
	for _, to := range p.Spec.Destinations {
		if to.Server == "!*" || to.Name == "!*" || to.Namespace == "!*" {
			faults = append(faults, errors.New("a destination has the pattern '!*', which denies everything"))
		}
	}
	if slices.Contains(p.Spec.SourceRepos, "!*") {
		faults = append(faults, errors.New("sourceRepos has the pattern '!*', which denies everything"))
	}
	for _, window := range p.Spec.SyncWindows {
		_, err := project.ParseWindow(window)
		if faults = append(faults, err); len(window.Applications)+len(window.Namespaces)+len(window.Clusters) == 0 {
			faults = append(faults, errors.New("a sync window needs applications, namespaces or clusters"))
		}
	}
	names := map[string]bool{}
	for _, role := range p.Spec.Roles {
		if role.Name == "" || len(validation.IsValidLabelValue(role.Name)) > 0 || names[role.Name] {
			faults = append(faults,
				fmt.Errorf("the role %q needs a name of its own, of letters, digits, '-' and '_'", role.Name))
		}
		names[role.Name] = true
		for _, policy := range role.Policies {
			faults = append(faults, checkPolicy(p.Meta.Name, role.Name, policy))
		}
	}
	return errors.Join(faults...)
}

func checkPolicy(project, role, policy string) error {
	resources := []string{
		access.Applications, access.ApplicationSets, access.Logs, access.Exec, access.Clusters, access.Repositories,
	}
	subject, parts := "proj:"+project+":"+role, strings.Split(strings.ReplaceAll(policy, " ", ""), ",")
	if len(parts) == 6 && parts[0] == "p" && parts[1] == subject && slices.Contains(resources, parts[2]) &&
		(parts[3] == "*" || slices.Contains(access.Actions, strings.Split(parts[3], "/")[0])) &&
		strings.HasPrefix(parts[4], project+"/") && (parts[5] == "allow" || parts[5] == "deny") {
		return nil
	}
	return fmt.Errorf("invalid policy rule '%s': it must be like 'p, %s, applications, sync, %s/*, allow', about %s",
		policy, subject, project, strings.Join(resources, ", "))
}
