package generate

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"text/template"
	"text/template/parse"
	"time"

	"github.com/plumbcd/plumb/manifest"
)

// Templates run in the controller's process, so a mistake in one must not take all its time or memory.
const (
	maxTextSize = 4 << 20
	maxTextTime = 10 * time.Second
	// sizeCheck is the function that bound adds to assignments.
	sizeCheck = "checkSize"
)

var errTooLarge = fmt.Errorf("the result is larger than %d MiB", maxTextSize>>20)

// A boundedWriter ends a template that writes too much, or runs for too long.
type boundedWriter struct {
	ctx      context.Context
	text     []byte
	deadline time.Time
}

func (w *boundedWriter) Write(data []byte) (int, error) {
	switch {
	case len(w.text)+len(data) > maxTextSize:
		return 0, errTooLarge
	case time.Now().After(w.deadline):
		return 0, fmt.Errorf("the template runs for longer than %s", maxTextTime)
	}
	w.text = append(w.text, data...)
	return len(data), w.ctx.Err()
}

// bound makes each loop and each call of a template write, if only nothing, so that the writer can end it. It also has
// each assignment checked, since a loop can double a variable.
func bound(t *template.Template) {
	var walk func(list *parse.ListNode)
	walk = func(list *parse.ListNode) {
		if list == nil {
			return
		}
		for _, node := range list.Nodes {
			var branch parse.BranchNode
			switch n := node.(type) {
			case *parse.RangeNode:
				branch = n.BranchNode
			case *parse.IfNode:
				branch = n.BranchNode
			case *parse.WithNode:
				branch = n.BranchNode
			case *parse.ActionNode:
				if n.Pipe.IsAssign {
					check := &parse.CommandNode{NodeType: parse.NodeCommand,
						Args: []parse.Node{parse.NewIdentifier(sizeCheck)}}
					n.Pipe.Cmds = append(n.Pipe.Cmds, check)
				}
			}
			walk(branch.List)
			walk(branch.ElseList)
		}
		list.Nodes = slices.Insert(list.Nodes, 0, parse.Node(&parse.TextNode{NodeType: parse.NodeText}))
	}
	for _, defined := range t.Templates() {
		walk(defined.Root)
	}
}

func checkSize(value any) (any, error) {
	if v := reflect.ValueOf(value); (v.Kind() == reflect.String || v.Kind() == reflect.Slice) && v.Len() > maxTextSize {
		return nil, errTooLarge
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
		if count > 16*maxTextSize/unit || count > maxTextSize {
			panic(errTooLarge)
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
			if values++; depth > manifest.MaxDepth || values > maxTextSize {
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
