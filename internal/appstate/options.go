package appstate

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/customization"
	"github.com/plumbcd/plumb/internal/glob"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// Options returns the sync options of the Application's spec.
func (sc *Scope) Options() rollout.Options { return sc.App.Spec.Options() }

// tune adds to an item's options what the Application and the settings say.
func (sc *Scope) tune(item *rollout.Item, options *apply.Options) {
	sc.session.ignores.Tune(sc.App, item, options)
	if item.Key.GroupKind() == argo.Applications.GroupKind() {
		options.Shield = pausedChild{}
	}
}

// pausedChild keeps a parent from undoing the pause of an Application.
type pausedChild struct{}

func (pausedChild) Covers(live manifest.Object) bool {
	return argo.HoldsPause(live.Map("metadata", "annotations"))
}

// Ignores holds compiled ignoreDifferences rules. Once made it is safe for concurrent use.
type Ignores struct {
	custom   *customization.Set
	own, all []argo.IgnoreDifferences
	compiled *sync.Map // the numbers of the rules that match → *diff.Ignore
	err      error
}

// Tune adds to an item's options the rules that match it, and what its Application's annotations say.
func (g *Ignores) Tune(app *argo.Application, item *rollout.Item, options *apply.Options) {
	options.Ignore = g.of(item.Key)
	options.RemoveAdded = options.RemoveAdded || app.Meta.Annotations[argo.RemoveAddedAnnotation] == "true"
}

// Update takes the rules of the settings and of an Application, and returns their faults.
func (g *Ignores) Update(custom *customization.Set, own []argo.IgnoreDifferences) error {
	if g.custom == custom && reflect.DeepEqual(g.own, own) {
		return g.err
	}
	*g = Ignores{custom: custom, own: own, all: slices.Concat(custom.IgnoreDifferences, own), compiled: new(sync.Map)}
	for _, rule := range g.all {
		if _, err := diff.NewIgnore(ruleOf(rule)); err != nil {
			g.err = errors.Join(g.err, fmt.Errorf("ignoreDifferences for the kind %s: %w", rule.Kind, err))
		}
	}
	return g.err
}

func ruleOf(rule argo.IgnoreDifferences) diff.Rule {
	return diff.Rule{JSONPointers: rule.JSONPointers, JQPaths: rule.JQPathExpressions, Managers: rule.ManagedFieldsManagers}
}

// of returns the rules for an object. The same rules give the same pointer.
func (g *Ignores) of(key manifest.Key) *diff.Ignore {
	var (
		rules   []diff.Rule
		numbers []rune
	)
	for i, rule := range g.all {
		if glob.Match(rule.Group, key.Group) && glob.Match(rule.Kind, key.Kind) &&
			(rule.Name == "" || rule.Name == key.Name) && (rule.Namespace == "" || rule.Namespace == key.Namespace) {
			rules, numbers = append(rules, ruleOf(rule)), append(numbers, rune(i))
		}
	}
	if rules == nil {
		return nil
	}
	ignore, known := g.compiled.Load(string(numbers))
	if !known {
		fresh, _ := diff.NewIgnore(rules...) // Update has checked each
		ignore, _ = g.compiled.LoadOrStore(string(numbers), fresh)
	}
	return ignore.(*diff.Ignore)
}
