package appset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/appset/generate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const (
	upToDateCondition = "ResourcesUpToDate"
	maxMessage        = 1024
	defaultMaxListed  = 5000
)

// status returns what the set reports. Its words for a sound set are those that Argo CD leaves there, so that taking
// over writes nothing.
func (p *pass) status(failure error, rollout []argo.RolloutStatus) argo.SetStatus {
	const sound = "All applications have been generated successfully"
	occurred := argo.SetCondition{Status: "False", Reason: "ApplicationSetUpToDate", Message: sound}
	upToDate := argo.SetCondition{Status: "True", Reason: "ApplicationSetUpToDate", Message: sound}
	generated := argo.SetCondition{
		Status: "True", Reason: "ParametersGenerated",
		Message: "Successfully generated parameters for all Applications",
	}
	status := p.lists(rollout)
	status.Health = argo.AppHealth{Status: healthy, Message: sound}
	if reason, message := p.summary(failure); reason != "" {
		occurred = argo.SetCondition{Status: "True", Reason: reason, Message: message}
		upToDate = argo.SetCondition{Status: "False", Reason: "ErrorOccurred", Message: message}
		status.Health = argo.AppHealth{Status: "Degraded", Message: message}
		if failure != nil {
			generated = upToDate
		}
	}
	status.Conditions = []argo.SetCondition{
		p.condition("ErrorOccurred", occurred), p.condition("ParametersGenerated", generated),
		p.condition(upToDateCondition, upToDate),
	}
	if len(p.steps()) > 0 {
		rolling := rolloutCondition(rollout)
		status.Conditions = append(status.Conditions, p.condition("RolloutProgressing", rolling))
		if rolling.Status == "True" && status.Health.Status == healthy {
			status.Health = argo.AppHealth{Status: progressing, Message: rolling.Message}
		}
	}
	return status
}

// lists returns a status with as much of its lists as the set has room for. The cluster would refuse more, and with it
// the conditions, so that a set would go on showing what it last did.
func (p *pass) lists(rollout []argo.RolloutStatus) (status argo.SetStatus) {
	left := roomIn(p.set)
	status.ApplicationStatus, p.wholeRollout = fill(&left, rollout, urgency), nil
	if listed := len(status.ApplicationStatus); listed < len(rollout) {
		p.wholeRollout = rollout
		p.problems = append(p.problems, problem{reason: "StatusTooLarge", err: fmt.Errorf(
			"status.applicationStatus has room for %d of its %d Applications, since a set is at most 1.5 MiB; "+
				"the rollout goes on in order, but split it among sets to see it all", listed, len(rollout))})
	}
	status.Resources, status.ResourcesCount = p.resources()
	status.Resources = fill(&left, status.Resources, func(argo.ResourceStatus) int { return 0 })
	return status
}

func (p *pass) summary(failure error) (reason, message string) {
	switch {
	case errors.Is(failure, generate.ErrTemplate):
		return "RenderTemplateParamsError", manifest.Summary(maxMessage, failure)
	case failure != nil:
		return "ApplicationGenerationFromParamsError", manifest.Summary(maxMessage, failure)
	case len(p.problems) == 0:
		return "", ""
	}
	// Those of the whole set come first.
	slices.SortStableFunc(p.problems, func(a, b problem) int { return cmp.Compare(a.app, b.app) })
	errs := make([]error, len(p.problems))
	for i, pr := range p.problems {
		errs[i] = pr.err
	}
	return p.problems[0].reason, manifest.Summary(maxMessage, errs...)
}

// condition completes a condition, which keeps its time unless it has changed.
func (p *pass) condition(kind string, c argo.SetCondition) argo.SetCondition {
	c.Type = kind
	for _, old := range p.set.Status.Conditions {
		if c.LastTransitionTime = old.LastTransitionTime; c == old {
			return c
		}
	}
	c.LastTransitionTime = argo.Now()
	return c
}

func rolloutCondition(rollout []argo.RolloutStatus) argo.SetCondition {
	current := 0
	for _, app := range rollout {
		if step, _ := strconv.Atoi(app.Step); step > 0 && app.Status != healthy && (current == 0 || step < current) {
			current = step
		}
	}
	if current == 0 {
		return argo.SetCondition{Status: "False", Reason: "ApplicationSetRolloutComplete",
			Message: "ApplicationSet Rollout has completed"}
	}
	return argo.SetCondition{
		Status: "True", Reason: "ApplicationSetModified",
		Message: "ApplicationSet is performing rollout of step " + strconv.Itoa(current),
	}
}

func (p *pass) resources() (listed []argo.ResourceStatus, count int) {
	apps := p.appsOf(store.NameOf(&p.set.Meta))
	limit, err := strconv.Atoi(p.setting("status.max.resources.count"))
	if err != nil {
		limit = defaultMaxListed
	}
	for i := 0; i < len(apps) && (i < limit || limit <= 0); i++ {
		listed = append(listed, argo.ResourceStatus{
			Group: argo.Applications.Group, Version: argo.Applications.Version, Kind: argo.Applications.Kind,
			Namespace: apps[i].Meta.Namespace, Name: apps[i].Meta.Name,
			Status: apps[i].Status.Sync.Status, Health: &argo.AppHealth{Status: apps[i].Status.Health.Status},
		})
	}
	return listed, len(apps)
}

func (p *pass) writeStatus(ctx context.Context, status argo.SetStatus) error {
	stored := p.set.Status
	stored.Rest = nil
	if reflect.DeepEqual(stored, status) {
		return nil
	}
	data, err := json.Marshal(status)
	// An older CRD drops some fields, and the status then never equals what was sent.
	digest := sha256.Sum256(data)
	if err != nil || digest == p.sentStatus && p.set.Meta.ResourceVersion == p.sentVersion {
		return err
	}
	// In a merge patch, null removes what the status leaves out.
	members := map[string]jsontext.Value{"applicationStatus": nil, "resources": nil, "resourcesCount": nil}
	if err := json.Unmarshal(data, &members); err != nil {
		return err
	}
	patch := map[string]any{"metadata": map[string]string{"uid": p.set.Meta.UID}, "status": members}
	written, err := p.call(ctx, argo.ApplicationSets, p.set.Meta.Name, patchRequest("status"), patch)
	if err != nil {
		return unlessGone(err)
	}
	p.store.Sets.Written(written)
	header, err := kube.ReadHeader(written)
	p.sentStatus, p.sentVersion = digest, header.ResourceVersion
	return err
}
