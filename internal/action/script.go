package action

import (
	"errors"
	"fmt"

	"github.com/plumbcd/plumb/lua"
	"github.com/plumbcd/plumb/manifest"
)

// A Script gives a compiled script, or the reason why there is none. So a script can be compiled when first needed.
type Script func() (*lua.Script, error)

func (s Script) run(o manifest.Object, params map[string]string) (any, error) {
	script, err := s()
	if err != nil {
		return nil, err
	}
	values := map[string]any{}
	for name, value := range params {
		values[name] = value
	}
	return script.Run(map[string]any{"obj": map[string]any(o), "actionParams": values})
}

// Scripts are the Lua actions of one kind.
type Scripts struct {
	Discovery Script // may be nil
	Actions   map[string]Script
	Merge     bool // list the actions that these would hide, too
}

func (s Scripts) discover(o manifest.Object) ([]Action, error) {
	if s.Discovery == nil {
		return nil, nil
	}
	value, err := s.Discovery.run(o, nil)
	if list, ok := value.([]any); err != nil || ok && len(list) == 0 {
		return nil, err
	}
	table, ok := value.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("discovery.lua must return a map of actions, not %s", manifest.TypeName(value))
	}
	var actions []Action
	for name := range table {
		entry := manifest.Object(table).Map(name)
		a := Action{
			Name: name, Disabled: entry.Bool("disabled"),
			IconClass: entry.String("iconClass"), DisplayName: entry.String("displayName"),
		}
		for _, param := range entry.Maps("params") {
			a.Params = append(a.Params, Param{param.String("name")})
		}
		actions = append(actions, a)
	}
	return actions, nil
}

var errResult = errors.New(`the script must return obj, or a list of {operation = "create" or "patch", resource = ...}`)

func runScript(script Script, o manifest.Object, params map[string]string) ([]Effect, error) {
	value, err := script.run(o, params)
	if err != nil {
		return nil, err
	}
	if changed, ok := value.(map[string]any); ok {
		value = []any{map[string]any{"operation": "patch", "resource": changed}}
	}
	list, ok := value.([]any)
	if !ok {
		return nil, errResult
	}
	var effects []Effect
	for _, item := range list {
		entry, _ := item.(map[string]any)
		resource, _ := entry["resource"].(map[string]any)
		switch {
		case resource != nil && entry["operation"] == "create":
			restoreMaps(resource, labelMaps)
			effects = append(effects, Effect{Create: true, Object: resource})
		case resource != nil && entry["operation"] == "patch":
			restoreMaps(resource, labelMaps)
			restoreMaps(resource, map[string]any(o))
			effects = append(effects, Effect{Object: resource})
		default:
			return nil, errResult
		}
	}
	return effects, nil
}

// labelMaps are maps in any object, and scripts often make them without filling them.
var labelMaps = map[string]any{
	"metadata": map[string]any{"labels": map[string]any{}, "annotations": map[string]any{}},
}

// restoreMaps turns an empty list into a map wherever like has a map: Lua writes both as {}.
func restoreMaps(value, like any) any {
	likeMap, wasMap := like.(map[string]any)
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			value[key] = restoreMaps(item, likeMap[key])
		}
	case []any:
		if len(value) == 0 && wasMap {
			return map[string]any{}
		}
		likeList, _ := like.([]any)
		for i := range min(len(value), len(likeList)) {
			value[i] = restoreMaps(value[i], likeList[i])
		}
	}
	return value
}
