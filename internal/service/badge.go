package service

import (
	"cmp"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
)

func (s *Service) badgesEnabled() bool {
	return s.store.Installation().Setting("statusbadge.enabled") == "true"
}

// Badge returns the health and sync status of one Application, or the worst of some projects. Anybody may ask, so both
// are Unknown unless the settings enable badges.
func (s *Service) Badge(q api.Badge) (state health.Status, sync argo.SyncCode) {
	var apps []*argo.Application
	switch {
	case !s.badgesEnabled():
	case q.Name != "":
		apps = append(apps, s.store.Apps.Get(cmp.Or(q.Namespace, s.store.Namespace), q.Name))
	case len(q.Projects) > 0:
		apps = s.store.Apps.All()
	}
	for _, app := range apps {
		if app != nil && among(q.Projects, app.Spec.ProjectName()) {
			if state = health.Worse(state, health.Status(healthStatusOf(app))); sync == "" || sync == argo.Synced {
				sync = argo.SyncCode(syncOf(app))
			}
		}
	}
	return cmp.Or(state, health.Unknown), cmp.Or(sync, argo.SyncUnknown)
}
