package web

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appset"
	"github.com/plumbcd/plumb/internal/argo"
)

// maxMembers is how many Applications one step of a set lists.
const maxMembers = 200

// A setView is an ApplicationSet with what its conditions say.
type setView struct {
	*argo.ApplicationSet
	// Problem is what keeps the set from its work. Code is set if that is a deletion, which it confirms.
	Problem, Code string

	MayConfirm bool
	Steps      []*rolloutStep
	Events     capped[api.Event]
}

// confirmation finds what a deletion would do, and the code that confirms it.
var confirmation = regexp.MustCompile(`^([^;]*);.* ` + regexp.QuoteMeta(appset.ConfirmAnnotation) + `=([\w-]+)`)

func (x *request) setView(set *argo.ApplicationSet) *setView {
	v := &setView{ApplicationSet: set, MayConfirm: x.Caller.CanSet("update", set)}
	for _, c := range set.Status.Conditions {
		if c.Type != "ErrorOccurred" || c.Status != "True" {
			continue
		}
		// The CRD has no field for the code, so it is read from where a user of kubectl reads it.
		v.Problem = c.Message
		if parts := confirmation.FindStringSubmatch(c.Message); c.Reason == argo.DeletionNeedsConfirmation && parts != nil {
			v.Problem, v.Code = parts[1], parts[2]
		}
	}
	return v
}

// Generators names the kinds of the set's generators.
func (v *setView) Generators() (names []string) {
	for _, g := range v.Spec.Generators {
		for name, used := range map[string]bool{
			"list": g.List != nil, "clusters": g.Clusters != nil, "git": g.Git != nil, "SCM provider": g.SCMProvider != nil,
			"cluster decision": g.ClusterDecisionResource != nil, "pull request": g.PullRequest != nil,
			"matrix": g.Matrix != nil, "merge": g.Merge != nil, "plugin": g.Plugin != nil,
		} {
			if used {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Count returns how many Applications the set has.
func (v *setView) Count() int { return max(v.Status.ResourcesCount, len(v.Status.Resources)) }

// A rolloutStep holds the Applications of one step of a RollingSync. Number is 0 for those of none.
type rolloutStep struct {
	argo.RolloutStep
	Number  int
	State   string
	Members capped[member]
}

type member struct {
	*argo.Application
	Rollout argo.RolloutStatus
}

func listSets(x *request) (*page, error) {
	list, err := x.Caller.ListSets(x.ctx, api.SetQuery{})
	if err != nil {
		return nil, err
	}
	sets := make([]*setView, len(list.Items))
	for i, set := range list.Items {
		sets[i] = x.setView(set)
	}
	slices.SortStableFunc(sets, func(a, b *setView) int { return min(len(b.Problem), 1) - min(len(a.Problem), 1) })
	return &page{template: "sets", Title: "ApplicationSets", Watch: "watch/applicationsets", view: sets}, nil
}

func (x *request) setRef() api.SetRef {
	return api.SetRef{Name: x.r.PathValue("name"), Namespace: x.r.PathValue("namespace")}
}

func showSet(x *request) (*page, error) {
	set, err := x.Caller.GetSet(x.ctx, x.setRef())
	if err != nil {
		return nil, err
	}
	apps, err := x.Caller.ListApps(x.ctx, api.AppQuery{AppNamespace: set.Meta.Namespace, Sort: "attention"})
	if err != nil {
		return nil, err
	}
	v := x.setView(set)
	v.Steps = rolloutSteps(set, apps.Items)
	if v.Events, err = newestEvents(x.Caller.SetEvents(x.ctx, x.setRef())); err != nil {
		return nil, err
	}
	watch := place{Path: "watch/applicationsets"}.With("name", set.Meta.Name, "namespace", set.Meta.Namespace)
	return &page{template: "set", Title: set.Meta.Name, Watch: watch, view: v}, nil
}

func rolloutSteps(set *argo.ApplicationSet, apps []*argo.Application) (steps []*rolloutStep) {
	var defined []argo.RolloutStep
	if set.Spec.Strategy.Type == "RollingSync" {
		defined = set.Spec.Strategy.RollingSync.Steps
	}
	statuses, members := map[string]argo.RolloutStatus{}, map[int][]member{}
	for _, status := range set.Status.ApplicationStatus {
		statuses[status.Application] = status
	}
	for _, app := range apps {
		if slices.ContainsFunc(app.Meta.OwnerReferences, func(o argo.OwnerReference) bool { return o.UID == set.Meta.UID }) {
			number, err := strconv.Atoi(statuses[app.Meta.Name].Step)
			if err != nil || number < 0 || number > len(defined) {
				number = 0
			}
			members[number] = append(members[number], member{app, statuses[app.Meta.Name]})
		}
	}
	for i, definition := range defined {
		step := &rolloutStep{
			RolloutStep: definition,
			Number:      i + 1,
			State:       "Healthy",
			Members:     first(members[i+1], maxMembers),
		}
		for _, m := range members[i+1] {
			if state := cmp.Or(m.Rollout.Status, "Waiting"); state != "Healthy" && step.State != "Progressing" {
				step.State = state
			}
		}
		steps = append(steps, step)
	}
	if len(members[0]) > 0 {
		steps = append(steps, &rolloutStep{Members: first(members[0], maxMembers)})
	}
	return steps
}

func confirmSetDeletion(x *request) (*page, error) {
	set, err := x.Caller.GetSet(x.ctx, x.setRef())
	if err != nil {
		return nil, err
	}
	v := x.setView(set)
	if v.Code == "" {
		return nil, api.Errorf(api.FailedPrecondition, "no deletion waits for a confirmation")
	}
	form := sheet{
		Title: "Let " + set.Meta.Name + " delete applications", Button: "Delete them", Done: "The deletion is confirmed",
		Back: setPlace(set).Path, Danger: true, Seen: v.Code, Data: v,
	}
	return x.ask("confirm-set", form, func() (string, error) {
		_, err := x.Caller.ConfirmSetDeletion(x.ctx, api.ConfirmSetDeletion{SetRef: x.setRef(), Code: v.Code})
		return form.Back, err
	})
}
