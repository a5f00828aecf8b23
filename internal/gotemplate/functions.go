package gotemplate

import (
	"reflect"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"

	"github.com/plumbcd/plumb/manifest"
)

const (
	// maxValueSize bounds what a function makes, and what a variable holds.
	maxValueSize = 4 << 20
	// sizeCheck is the function that Bound adds to assignments.
	sizeCheck = "checkSize"
)

// Functions returns Sprig's in a new map, less those that would read Plumb's environment or reach the network.
func Functions() template.FuncMap {
	all := sprig.TxtFuncMap()
	for _, name := range []string{"env", "expandenv", "getHostByName"} {
		delete(all, name)
	}
	for name := range strings.FieldsSeq("repeat until untilStep seq indent nindent " +
		"randAlpha randAlphaNum randAscii randNumeric randBytes") {
		all[name] = sized(all[name])
	}
	for name := range strings.FieldsSeq("set merge mergeOverwrite mustMerge mustMergeOverwrite") {
		all[name] = finite(all[name])
	}
	all[sizeCheck] = checkSize
	return all
}

func checkSize(value any) (any, error) {
	v := reflect.ValueOf(value)
	if (v.Kind() == reflect.String || v.Kind() == reflect.Slice) && v.Len() > maxValueSize {
		return nil, tooLarge(maxValueSize)
	}
	return value, nil
}

// sized guards a function that makes a value as large as its numbers say. Text/template turns the panic into an error.
func sized(function any) any {
	f := reflect.ValueOf(function)
	return reflect.MakeFunc(f.Type(), func(args []reflect.Value) []reflect.Value {
		count, unit := int64(0), int64(1)
		for _, arg := range args {
			switch v := arg.Interface().(type) {
			case int:
				count = max(count, int64(v), -int64(v))
			case []int:
				for _, n := range v {
					count = max(count, int64(n), -int64(n))
				}
			case string:
				unit = max(unit, int64(len(v)))
			}
		}
		if count > 16*maxValueSize/unit || count > maxValueSize {
			panic(tooLarge(maxValueSize))
		}
		return call(f, args)
	}).Interface()
}

// finite guards a function that changes a map in place. To print a map that holds itself would end the process.
func finite(function any) any {
	f := reflect.ValueOf(function)
	return reflect.MakeFunc(f.Type(), func(args []reflect.Value) []reflect.Value {
		results, values := call(f, args), 0
		var walk func(value any, depth int)
		walk = func(value any, depth int) {
			if values++; depth > manifest.MaxDepth || values > maxValueSize {
				panic("the map holds itself, or is too large")
			}
			m, _ := value.(map[string]any)
			for _, item := range m {
				walk(item, depth+1)
			}
			list, _ := value.([]any)
			for _, item := range list {
				walk(item, depth+1)
			}
		}
		walk(results[0].Interface(), 0)
		return results
	}).Interface()
}

func call(f reflect.Value, args []reflect.Value) []reflect.Value {
	if f.Type().IsVariadic() {
		return f.CallSlice(args)
	}
	return f.Call(args)
}
