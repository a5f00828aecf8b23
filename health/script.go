package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/lua"
	"github.com/plumbcd/plumb/manifest"
)

// Script compiles a Lua rule, which reads the global obj and returns {status = ..., message = ...}. If it returns
// nothing or an empty table, the object has no health. Errors begin with name.
func Script(name, source string) (Rule, error) {
	script, err := lua.Compile(name, source)
	if err != nil {
		return nil, err
	}
	readsManagers := strings.Contains(source, "managedFields")
	return func(o manifest.Object) (Result, error) {
		// The managers are often most of an object, and copying it is most of a run.
		if !readsManagers && o.Get("metadata", "managedFields") != nil {
			o = maps.Clone(o)
			o["metadata"] = maps.Clone(map[string]any(o.Map("metadata")))
			o.Delete("metadata", "managedFields")
		}
		value, err := script.Run(map[string]any{"obj": map[string]any(o)})
		switch value := value.(type) {
		case nil, []any:
			return Result{}, err
		case map[string]any:
			result := Result{Status(manifest.Object(value).String("status")), manifest.Object(value).String("message")}
			if !slices.Contains(bestToWorst[1:], result.Status) {
				return resultf(Unknown, "%s returned the invalid status %q", name, result.Status), nil
			}
			return result, nil
		}
		return Result{}, fmt.Errorf("%s: the script must return a table with a status", name)
	}, nil
}
