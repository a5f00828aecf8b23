package appset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/internal/store"
)

// steps returns those of the set's RollingSync, or none if it has another strategy.
func (p *pass) steps() []argo.RolloutStep {
	if p.set.Spec.Strategy.Type != "RollingSync" || strings.EqualFold(p.setting("enable.progressive.syncs"), "false") {
		return nil
	}
	return p.set.Spec.Strategy.RollingSync.Steps
}

// checkStrategy refuses a strategy that cannot be read, since to pass over it would sync everything at once.
func (p *pass) checkStrategy() error {
	if kind := p.set.Spec.Strategy.Type; !slices.Contains([]string{"", "AllAtOnce", "RollingSync"}, kind) {
		return fmt.Errorf("strategy.type is %q, but must be AllAtOnce or RollingSync", kind)
	}
	for i, step := range p.steps() {
		_, err := argo.Selector{MatchExpressions: step.MatchExpressions}.Matches(nil)
		if _, ok := maxUpdate(step, 0); !ok {
			err = fmt.Errorf("maxUpdate is %s, but must be a count or a percentage", step.MaxUpdate)
		}
		if err != nil {
			return fmt.Errorf("strategy.rollingSync.steps[%d]: %w", i, err)
		}
	}
	return nil
}

// maxUpdate returns how many of a step's Applications may be on their way at once.
func maxUpdate(step argo.RolloutStep, total int) (int, bool) {
	text := cmp.Or(strings.Trim(string(step.MaxUpdate), `"`), "100%")
	n, isShare, ok := countOrShare(text, total)
	if isShare && text != "0%" {
		n = max(n, 1)
	}
	return n, ok
}

// stepOf returns the index of the first step that selects an Application, or -1.
func stepOf(steps []argo.RolloutStep, app *argo.Application) int {
	return slices.IndexFunc(steps, func(step argo.RolloutStep) bool {
		matches, _ := argo.Selector{MatchExpressions: step.MatchExpressions}.Matches(app.Meta.Labels)
		return matches
	})
}

// roll starts the syncs whose turn has come, and returns where each Application stands.
func (p *pass) roll(ctx context.Context, generated []*argo.Application) []argo.RolloutStatus {
	steps := p.steps()
	if len(steps) == 0 {
		return nil
	}
	held := map[string]bool{}
	for _, pr := range p.problems {
		if held[pr.app] = true; pr.app == "" {
			return p.lastRollout()
		}
	}
	previous := map[string]argo.RolloutStatus{}
	for _, status := range p.lastRollout() {
		previous[status.Application] = status
	}
	var all []*member
	byStep := make([][]*member, len(steps))
	for _, want := range generated {
		name := want.Meta.Name
		m := &member{want: want, live: p.store.Apps.Get(want.Meta.Namespace, name), step: stepOf(steps, want)}
		if m.assess(held[name], previous[name]); m.step >= 0 {
			byStep[m.step] = append(byStep[m.step], m)
		}
		if all = append(all, m); m.live != nil && time.Now().Before(m.pausedUntil()) {
			p.queue.AddAfter(store.NameOf(&p.set.Meta), time.Until(m.pausedUntil()))
		}
	}
	if passed, starting := next(steps, byStep); len(starting) > 0 && p.allCurrent(ctx, passed, starting) {
		p.start(ctx, starting)
	}
	statuses := make([]argo.RolloutStatus, len(all))
	for i, m := range all {
		statuses[i] = m.status(previous[m.want.Meta.Name])
	}
	slices.SortFunc(statuses, func(a, b argo.RolloutStatus) int { return cmp.Compare(a.Application, b.Application) })
	return slices.CompactFunc(statuses, func(a, b argo.RolloutStatus) bool { return a.Application == b.Application })
}

// next returns the members of the steps that are complete, and those of the following step that may start now.
func next(steps []argo.RolloutStep, byStep [][]*member) (passed, starting []*member) {
	for i, members := range byStep {
		room, _ := maxUpdate(steps[i], len(members))
		complete := true
		for _, m := range members {
			complete = complete && m.phase == healthy && !m.refreshing()
			if m.phase == pending || m.phase == progressing {
				room--
			} else if m.ready && !m.refreshing() {
				starting = append(starting, m)
			}
		}
		if !complete {
			return passed, starting[:max(0, min(room, len(starting)))]
		}
		passed = append(passed, members...)
	}
	return passed, nil
}

// allCurrent reports whether the members have been compared with what their sources hold now. A commit reaches
// Applications one by one, and a step that has not seen it yet looks healthy. Those that lag are asked to refresh.
func (p *pass) allCurrent(ctx context.Context, passed, starting []*member) bool {
	if p.refreshed == nil {
		p.refreshed = map[string][]string{}
	}
	members := slices.Concat(passed, starting)
	notBefore, current := p.lookup.notBefore(members), true
	resolved := map[source.Ref]string{}
	var refreshes []write
	for _, m := range members {
		name := m.live.Meta.Name
		var latest []string
		for _, s := range m.live.Spec.AllSources() {
			ref := source.RefOf(s, m.live.Spec.ProjectName())
			if resolved[ref] == "" {
				snapshot, err := p.sources.Resolve(ctx, ref, notBefore)
				if err != nil {
					p.problems = append(p.problems,
						problem{name, syncReason, fmt.Errorf("the rollout waits: %w", err), true})
					return false
				}
				resolved[ref] = snapshot.Revision
			}
			latest = append(latest, resolved[ref])
		}
		if slices.Equal(latest, m.revisions()) {
			delete(p.refreshed, name)
			continue
		}
		// It is asked once. If it then still differs, the next commit or its next comparison brings another pass.
		if current = false; slices.Equal(latest, p.refreshed[name]) {
			continue
		}
		p.refreshed[name] = latest
		refreshes = append(refreshes, write{name, "RefreshApplicationError", nil, func(ctx context.Context) error {
			annotations := map[string]any{argo.RefreshAnnotation: "normal"}
			return p.patchApp(ctx, m.live, map[string]any{"metadata": map[string]any{"annotations": annotations}})
		}})
	}
	if !p.sendOrNote(ctx, refreshes) {
		clear(p.refreshed)
	}
	return current
}

// lookupLife is how long a lookup serves a rollout that stands still.
const lookupLife = 30 * time.Second

// A lookup is the last time that a rollout asked its repositories for their revisions.
type lookup struct {
	at    time.Time
	about [sha256.Size]byte // the members, with their specs and revisions
}

// notBefore returns how fresh an answer must be. Each change of a member's status brings a pass, so a rollout that
// cannot go on would otherwise ask as often.
func (l *lookup) notBefore(members []*member) time.Time {
	var text []byte
	for _, m := range members {
		text = fmt.Appendln(text, m.live.Meta.UID, m.specDigest(), m.revisions())
	}
	if about := sha256.Sum256(text); about != l.about || time.Since(l.at) > lookupLife {
		*l = lookup{time.Now(), about}
	}
	return l.at
}

const syncReason = "SyncApplicationError"

func (p *pass) start(ctx context.Context, members []*member) {
	writes := make([]write, len(members))
	for i, m := range members {
		writes[i] = write{m.live.Meta.Name, syncReason, nil, func(ctx context.Context) error {
			app, err := p.store.UpdateApp(ctx, m.live, func(app *argo.Application) bool {
				unchanged := slices.Equal(app.Stored.Spec, m.live.Stored.Spec) &&
					slices.Equal(app.Status.Sync.AllRevisions(), m.revisions())
				if app.Operation != nil || !unchanged {
					return false
				}
				app.Operation = m.operation()
				return true
			})
			if err == nil && app.Operation != nil {
				m.phase, m.message = pending, ""
			}
			return err
		}}
	}
	p.sendOrNote(ctx, writes)
}

// sendOrNote is send for a pass that goes on to write its status. It reports whether every write was made.
func (p *pass) sendOrNote(ctx context.Context, writes []write) bool {
	before := len(p.problems)
	err := p.send(ctx, writes)
	if err != nil && !errors.Is(err, errOutdated) {
		p.problems = append(p.problems, problem{reason: syncReason, err: err, transient: true})
	}
	made := err == nil && len(p.problems) == before
	if made && len(writes) > 0 && p.forecast == nil {
		p.lookup = lookup{} // the rollout has moved
	}
	return made
}

func (m *member) status(previous argo.RolloutStatus) argo.RolloutStatus {
	status := argo.RolloutStatus{
		Application: m.want.Meta.Name, Status: m.phase, Step: "-1",
		TargetRevisions: append([]string{}, m.revisions()...),
		Message:         cmp.Or(m.message, usualMessages[m.phase]), LastTransitionTime: argo.Now(),
	}
	if m.step >= 0 {
		status.Step = strconv.Itoa(m.step + 1)
	} else if m.phase == waiting {
		status.Message = "No step selects it, so it is synced only by hand"
	}
	if previous.Status == status.Status && slices.Equal(previous.TargetRevisions, status.TargetRevisions) {
		status.LastTransitionTime = previous.LastTransitionTime
		if status.Status == healthy { // in whoever's words
			status.Message = previous.Message
		}
	}
	return status
}
