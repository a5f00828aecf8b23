// Package action lists and runs resource actions, such as restart. It only computes: the caller writes the effects.
package action

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/manifest"
)

// An Action is something that can be done to an object. Disabled is advice for a menu, and does not stop Run.
type Action struct {
	Name        string  `json:"name"`
	Params      []Param `json:"params,omitempty"`
	Disabled    bool    `json:"disabled,omitzero"`
	IconClass   string  `json:"iconClass,omitempty"`
	DisplayName string  `json:"displayName,omitempty"`
}

// A Param is a value that an action asks for.
type Param struct {
	Name string `json:"name"`
}

// An Effect is one write that an action wants.
type Effect struct {
	// Create is set for a new object, which can be of any kind and in any namespace: check it against the project.
	// Otherwise Object is the action's own object, changed.
	Create bool
	Object manifest.Object
	// Patch is the JSON merge patch for a changed object; it is empty if nothing changed. Its "status" belongs to the
	// status subresource, where the kind has one.
	Patch manifest.Object
}

// ErrUnknown means that an object's kind has no action of the given name.
var ErrUnknown = errors.New("no such action")

// A Set adds Lua actions to the built-in ones. A nil *Set has the built-in actions only.
type Set struct {
	// Settings come first. They hide a kind's other actions from List, unless they ask to be merged.
	Settings map[schema.GroupKind]Scripts
	// Folder takes the place of a kind's built-in actions.
	Folder map[schema.GroupKind]Scripts
}

func (s *Set) scripts(kind schema.GroupKind) []Scripts {
	var found []Scripts
	if s != nil {
		for _, layer := range []map[schema.GroupKind]Scripts{s.Settings, s.Folder} {
			if scripts, ok := layer[kind]; ok {
				found = append(found, scripts)
			}
		}
	}
	return found
}

// List returns an object's actions, by name.
func (s *Set) List(o manifest.Object) ([]Action, error) {
	kind := o.GVK().GroupKind()
	var actions []Action
	merge := true
	for _, scripts := range s.scripts(kind) {
		if !merge {
			break
		}
		found, err := scripts.discover(o)
		if err != nil {
			return nil, err
		}
		actions, merge = append(actions, found...), scripts.Merge
	}
	if merge {
		for _, b := range builtIns(kind) {
			b.Disabled = b.disabled != nil && b.disabled(o)
			actions = append(actions, b.Action)
		}
	}
	slices.SortStableFunc(actions, func(a, b Action) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(actions, func(a, b Action) bool { return a.Name == b.Name }), nil
}

// Run returns the writes that one action wants. It leaves o unchanged.
func (s *Set) Run(o manifest.Object, name string, params map[string]string, now time.Time) ([]Effect, error) {
	effects, err := s.run(o, name, params, now)
	for i := 0; err == nil && i < len(effects); i++ {
		err = effects[i].complete(o)
	}
	if err != nil {
		return nil, fmt.Errorf("action %q on %s: %w", name, o.Key(), err)
	}
	return effects, nil
}

func (s *Set) run(o manifest.Object, name string, params map[string]string, now time.Time) ([]Effect, error) {
	kind := o.GVK().GroupKind()
	for _, scripts := range s.scripts(kind) {
		if script := scripts.Actions[name]; script != nil {
			return runScript(script, o, params)
		}
	}
	for _, b := range builtIns(kind) {
		if b.Name != name {
			continue
		}
		if b.create != nil {
			return []Effect{{Create: true, Object: b.create(o.Clone(), now)}}, nil
		}
		changed := o.Clone()
		return []Effect{{Object: changed}}, b.change(changed, input{params, now.UTC().Format(time.RFC3339)})
	}
	return nil, ErrUnknown
}

func (e *Effect) complete(original manifest.Object) error {
	if e.Create {
		if e.Object.APIVersion() == "" || e.Object.Kind() == "" {
			return errors.New("the object to create has no apiVersion or kind")
		}
		return nil
	}
	if e.Object.Key() != original.Key() {
		return fmt.Errorf("an action can patch only its own object, not %s", e.Object.Key())
	}
	before, errBefore := original.JSON()
	after, errAfter := e.Object.JSON()
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err = cmp.Or(errBefore, errAfter, err); err != nil {
		return err
	}
	e.Patch, err = manifest.FromJSON(patch)
	return err
}
