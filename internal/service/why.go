package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/phrase"
)

// The severities of a reason.
const (
	severe  = "error"
	notable = "warning"
	minor   = "info"
)

// Why says what keeps an Application from being Synced and Healthy, and what to do about it.
func (c *Caller) Why(ctx context.Context, ref api.AppRef) (*api.Why, error) {
	app, err := c.app(ctx, ref, "get")
	if err != nil {
		return nil, err
	}
	why := &api.Why{Summary: fmt.Sprintf("%s is %s and %s", app.Meta.Name, syncOf(app), healthStatusOf(app))}
	why.Reasons = statusReasons(app, nil)
	if concernOf(app) == calm && app.Status.Health.Status == string(health.Healthy) {
		return why, nil
	}
	l, err := c.open(app)
	if err != nil {
		why.Reasons = slices.Insert(why.Reasons, 0, api.Reason{
			Severity: severe, Text: "The spec cannot be used", Details: withRest(strings.Split(err.Error(), "\n")),
			Advice: "Change the Application, or its project.",
		})
		return why, nil
	}
	defer l.close()
	inSource, faults := l.sourceReasons(ctx)
	why.Reasons = slices.Concat(statusReasons(app, faults), inSource, l.healthReasons(ctx))
	if len(why.Reasons) == 0 && concernOf(app) != calm {
		why.Reasons = append(why.Reasons, api.Reason{
			Severity: minor, Text: Headline(app), Advice: "The status may be behind: refresh it.",
		})
	}
	order := []string{severe, notable, minor}
	slices.SortStableFunc(why.Reasons, func(a, b api.Reason) int {
		return slices.Index(order, a.Severity) - slices.Index(order, b.Severity)
	})
	return why, ctx.Err()
}

// statusReasons returns what only the controller knows: how operations and deletions go. Of a failed sync it
// leaves out the known faults, which have a reason of their own.
func statusReasons(app *argo.Application, known []api.Fault) (reasons []api.Reason) {
	add := func(severity, text, details, advice string) {
		reason := api.Reason{Severity: severity, Text: text, Advice: advice}
		if details != "" {
			reason.Details = withRest(strings.Split(details, "\n"))
		}
		reasons = append(reasons, reason)
	}
	if app.Meta.Annotations[argo.SkipReconcileAnnotation] == "true" {
		add(notable, "The controller skips it", "", "Remove the annotation "+argo.SkipReconcileAnnotation+".")
	} else if app.Status.Sync.Status == "" {
		add(minor, "It has not been compared yet", "", "If this lasts, check that `plumb serve` is running.")
	}
	if state := failedSync(app); state != nil {
		add(severe, lastSyncFailed, withoutKnown(known, state.Message), "Mend the cause, then commit or sync again.")
	} else if state = app.Status.OperationState; state != nil && !state.Phase.Done() {
		add(minor, "A sync is running", state.Message, "Wait, or terminate it.")
	}
	for _, condition := range app.Status.Conditions {
		switch condition.Type {
		case argo.DeletionError:
			add(severe, "Its deletion fails", condition.Message, "Mend the cause, or delete it without cascading.")
		case argo.DeletionWarning:
			add(notable, "Its deletion waits", condition.Message, "")
		case argo.DriftWarning:
			add(notable, "Something keeps changing it back", condition.Message,
				"Take these fields out of the source, or list them under ignoreDifferences.")
		case argo.SyncError, argo.UnknownError:
			if failedSync(app) == nil {
				add(severe, "It cannot be synced", condition.Message, "")
			}
		}
	}
	return reasons
}

// withoutKnown drops the lines of a summary that give a known fault, and its count of the rest if only that remains.
func withoutKnown(known []api.Fault, summary string) string {
	lines := slices.DeleteFunc(strings.Split(summary, "\n"), func(line string) bool {
		return slices.ContainsFunc(known, func(f api.Fault) bool { return strings.Contains(line, f.Message) })
	})
	if len(lines) == 1 && strings.HasPrefix(lines[0], "and ") {
		return ""
	}
	return strings.Join(lines, "\n")
}

// sourceReasons says what is wrong in the sources, and how the cluster differs from them. It also returns all faults.
func (l *look) sourceReasons(ctx context.Context) (reasons []api.Reason, found []api.Fault) {
	if err := l.renderAt(ctx, api.Revisions{}, false); err != nil {
		found = l.faults(ctx, argo.ComparisonError, err)
		return []api.Reason{{
			Severity: severe, Text: "The sources cannot be rendered", Faults: few(found),
			Advice: "Mend the source, or the spec that points to it. Nothing is synced or pruned until then.",
		}}, found
	}
	var (
		faults         []error
		drift          []string
		writes, prunes bool
	)
	for _, o := range l.Compare(ctx, l.desired).Objects {
		if o.Status != argo.Synced {
			faults = append(faults, l.faultsOf(&o)...)
		}
		if !o.Drifted() {
			continue
		}
		switch actionOf(&o) {
		case api.Create:
			drift, writes = append(drift, o.Key.String()+" is missing"), true
		case api.Prune:
			drift, prunes = append(drift, o.Key.String()+" has left the source"), true
		case api.Update:
			drift, writes = append(drift, o.Key.String()+": "+l.describe(&o)), true
		}
	}
	if found = l.faults(ctx, "", faults...); len(found) > 0 {
		reasons = append(reasons, api.Reason{
			Severity: severe, Text: phrase.CountAs(len(found), "fault keeps", "faults keep") + " objects from being synced",
			Faults: few(found), Advice: "Mend each at the place that it names.",
		})
	}
	if len(drift) > 0 {
		reasons = append(reasons, api.Reason{
			Severity: notable, Text: phrase.CountAs(len(drift), "object differs", "objects differ") + " from the source",
			Details: withRest(drift), Advice: syncAdvice(l.App, writes, prunes),
		})
	}
	return reasons, found
}

// describe names an object's first change, with its values and its place.
func (l *look) describe(o *appstate.Object) string {
	if len(o.Changes) == 0 {
		return "it differs"
	}
	value := func(v []byte) string { return cmp.Or(phrase.Cut(string(v), 60), "unset") }
	c := l.changes(o, o.Changes[:1], true)[0]
	text := fmt.Sprintf("%s is %s in the source", c.Path, value(c.Desired))
	if c.Line > 0 {
		text += fmt.Sprintf(" (%s:%d)", c.File, c.Line)
	}
	if text += " and " + value(c.Live) + " in the cluster"; c.Manager != "" {
		text += " (set by " + c.Manager + ")"
	}
	if len(o.Changes) > 1 {
		text += "; " + phrase.CountAs(len(o.Changes)-1, "more field differs", "more fields differ")
	}
	return text
}

// syncAdvice says why automated sync has not mended a difference, and what will.
func syncAdvice(app *argo.Application, writes, prunes bool) string {
	sync, auto := "Sync it", app.Spec.AutoSync()
	if prunes {
		sync = "Sync it with pruning"
	}
	held := slices.IndexFunc(app.Status.Conditions, func(c argo.Condition) bool { return c.Type == argo.SyncHeldWarning })
	switch _, paused := app.Pause(time.Now()); {
	case Syncing(app) || failedSync(app) != nil:
		return ""
	case auto == nil:
		return sync + ": automated sync is off."
	case paused != nil:
		return sync + ", or resume it: " + paused.Error() + "."
	case held >= 0:
		return "Automated sync is held back: " + firstLine(app.Status.Conditions[held].Message) + "."
	case prunes && !auto.Prune && !writes:
		return sync + ": automated sync does not prune."
	case !auto.SelfHeal:
		return sync + ", or turn on selfHeal: automated sync runs once for each commit."
	default:
		return "Automated sync will mend this."
	}
}

// healthReasons names the objects that are not well, each with what its descendants say.
func (l *look) healthReasons(ctx context.Context) (reasons []api.Reason) {
	nodes := l.tree(ctx).Nodes
	children := childrenOf(nodes)
	ailing := func(node api.Node) bool {
		return node.UID != "" && node.Health != nil && node.Health.Status != string(health.Healthy)
	}
	for _, node := range nodes {
		hook := slices.ContainsFunc(l.App.Status.Resources, func(r argo.ResourceStatus) bool {
			return r.Hook && r.Key() == node.Key()
		})
		if len(node.ParentRefs) > 0 || !ailing(node) || hook && failedSync(l.App) == nil && !Syncing(l.App) {
			continue
		}
		reason := api.Reason{Severity: minor, Text: sentence(node), Object: &node.ObjectRef}
		if node.Health.Status == string(health.Degraded) || node.Health.Status == string(health.Unknown) {
			reason.Severity = severe
		}
		for queue := children[node.UID]; len(queue) > 0; queue = queue[1:] {
			child := queue[0]
			if len(children[child.UID]) == 0 && ailing(child) {
				reason.Details = append(reason.Details, sentence(child))
			}
			queue, children[child.UID] = append(queue, children[child.UID]...), nil
		}
		if reason.Details = withRest(reason.Details); node.Health.Status != string(health.Suspended) {
			reason.Advice = "Its events, and the logs of its Pods, say more."
		}
		reasons = append(reasons, reason)
	}
	slices.SortStableFunc(reasons, func(a, b api.Reason) int { return strings.Compare(a.Severity, b.Severity) })
	if rest := len(reasons) - fewest; rest > 0 {
		return append(few(reasons), api.Reason{
			Severity: minor, Text: phrase.CountAs(rest, "more object is", "more objects are") + " not Healthy",
		})
	}
	return reasons
}

func sentence(node api.Node) string {
	text := fmt.Sprintf("%s is %s: %s", node.Key(), node.Health.Status, firstLine(node.Health.Message))
	return strings.TrimSuffix(text, ": ")
}
