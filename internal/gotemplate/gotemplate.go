// Package gotemplate runs users' Go templates in Plumb's own process, where a mistake in one must not take all its time
// or memory. Parse a template with Functions, call Bound once, and run it with Limits.Execute.
package gotemplate

import (
	"context"
	"fmt"
	"io"
	"slices"
	"text/template"
	"text/template/parse"
	"time"
)

// Limits are those of one execution.
type Limits struct {
	Size int // of the output, in bytes
	Time time.Duration
}

// Execute runs a template that has been bound, until it ends, reaches a limit or ctx ends.
func (l Limits) Execute(ctx context.Context, t *template.Template, out io.Writer, data any) error {
	return t.Execute(&boundedWriter{Limits: l, ctx: ctx, out: out, began: time.Now()}, data)
}

type boundedWriter struct {
	Limits

	ctx     context.Context
	out     io.Writer
	began   time.Time
	written int
}

func (w *boundedWriter) Write(data []byte) (int, error) {
	switch w.written += len(data); {
	case w.written > w.Size:
		return 0, tooLarge(w.Size)
	case time.Since(w.began) > w.Time:
		return 0, fmt.Errorf("the template runs for longer than %s", w.Time)
	case w.ctx.Err() != nil:
		return 0, w.ctx.Err()
	}
	return w.out.Write(data)
}

func tooLarge(limit int) error { return fmt.Errorf("the result is larger than %d MiB", limit>>20) }

// Bound makes each loop and each call of a template write, if only nothing, so that Execute can end it. It also has
// each assignment checked, since a loop can double a variable.
func Bound(t *template.Template) {
	EachList(t, func(list *parse.ListNode) {
		for _, node := range list.Nodes {
			if action, ok := node.(*parse.ActionNode); ok && action.Pipe.IsAssign {
				action.Pipe.Cmds = append(action.Pipe.Cmds,
					&parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier(sizeCheck)}})
			}
		}
		list.Nodes = slices.Insert(list.Nodes, 0, parse.Node(&parse.TextNode{NodeType: parse.NodeText}))
	})
}

// EachList calls edit with each list of nodes, at any depth, in a template and in those associated with it.
func EachList(t *template.Template, edit func(*parse.ListNode)) {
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
			}
			walk(branch.List)
			walk(branch.ElseList)
		}
		edit(list)
	}
	for _, defined := range t.Templates() {
		walk(defined.Root)
	}
}
