package lua

import (
	"errors"
	"reflect"
	"sync/atomic"
	"time"

	vm "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// A budget is what a run has spent. It is a context, because the interpreter asks its context before each step.
type budget struct {
	steps, bytes int
	expired      atomic.Bool
}

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (b *budget) Deadline() (time.Time, bool) { return time.Time{}, false }
func (b *budget) Value(any) any               { return nil }

func (b *budget) Done() <-chan struct{} {
	if b.steps++; b.Err() != nil {
		return closed
	}
	return nil
}

// Err stays set once it is set, so pcall cannot go on past a limit.
func (b *budget) Err() error {
	switch {
	case b.bytes > maxBytes:
		return errMemory
	case b.steps > maxSteps:
		return errSteps
	case b.expired.Load():
		return errTime
	}
	return nil
}

// spend counts memory that a run allocates. Nothing is given back: the interpreter does not tell what is freed.
func spend(state *vm.LState, bytes int) {
	b := state.Context().(*budget)
	if b.bytes += bytes; b.bytes > maxBytes {
		state.RaiseError("%v", errMemory)
	}
}

// afford stops a run that could not pay for count items of one size.
func afford(state *vm.LState, count, size int) {
	if count > 0 && size > (maxBytes-state.Context().(*budget).bytes)/count {
		spend(state, maxBytes+1)
	}
}

// tableBytes is about what the interpreter allocates for a table with a field.
const tableBytes = 1024

// weigh spends the size of its argument, and returns it.
func weigh(state *vm.LState) int {
	switch value := state.Get(1).(type) {
	case vm.LString:
		spend(state, len(value))
	case *vm.LTable:
		spend(state, tableBytes)
	}
	return 1
}

const (
	// weighName cannot be written in a script, so no script can replace it.
	weighName = "(weigh)"
	// maxSyntaxDepth keeps the compiler's recursion small.
	maxSyntaxDepth = 5000
)

// meter rewrites a script so that each new table, and each operand of a concatenation, passes through weigh, which
// the script gets as its argument. The interpreter has no limit on memory of its own.
func meter(chunk []ast.Stmt) ([]ast.Stmt, error) {
	if !meterNode(reflect.ValueOf(chunk), 0) {
		return nil, errors.New("the script is nested too deeply")
	}
	take := &ast.LocalAssignStmt{Names: []string{weighName}, Exprs: []ast.Expr{&ast.Comma3Expr{}}}
	return append([]ast.Stmt{take}, chunk...), nil
}

func meterNode(node reflect.Value, depth int) bool {
	ok := depth < maxSyntaxDepth
	switch node.Kind() {
	case reflect.Slice:
		for i := 0; ok && i < node.Len(); i++ {
			ok = meterNode(node.Index(i), depth+1)
		}
	case reflect.Struct:
		for i := 0; ok && i < node.NumField(); i++ {
			ok = meterNode(node.Field(i), depth+1)
		}
	case reflect.Pointer:
		return ok && meterNode(node.Elem(), depth)
	case reflect.Interface:
		ok = ok && meterNode(node.Elem(), depth)
		switch expr := node.Interface().(type) {
		case *ast.TableExpr:
			node.Set(reflect.ValueOf(weighed(expr)))
		case *ast.StringConcatOpExpr:
			expr.Lhs, expr.Rhs = weighed(expr.Lhs), weighed(expr.Rhs)
		}
	}
	return ok
}

func weighed(expr ast.Expr) ast.Expr {
	switch expr := expr.(type) {
	case *ast.StringConcatOpExpr:
		return expr
	case *ast.FuncCallExpr:
		expr.AdjustRet = true
	case *ast.Comma3Expr:
		expr.AdjustRet = true
	}
	call := &ast.FuncCallExpr{Func: &ast.IdentExpr{Value: weighName}, Args: []ast.Expr{expr}, AdjustRet: true}
	call.SetLine(expr.Line())
	call.SetLastLine(expr.LastLine())
	call.Func.SetLine(expr.Line())
	return call
}
