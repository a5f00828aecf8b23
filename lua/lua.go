// Package lua runs users' Lua 5.1 scripts on plain JSON values. A script reaches no file, process, network or
// environment, keeps nothing between runs, and is stopped at limits on its steps, memory and time.
package lua

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	vm "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// The limits of one run. Steps stop a runaway script alike on any machine, so time is only the last resort.
const (
	maxSource    = 1 << 20
	maxSteps     = 2_000_000
	maxBytes     = 64 << 20
	maxCallDepth = 200
	maxStack     = 1 << 17
	maxTime      = 2 * time.Second
)

var (
	errSteps  = fmt.Errorf("the script exceeded the limit of %d steps", maxSteps)
	errMemory = fmt.Errorf("the script exceeded the limit of %d MiB", maxBytes>>20)
	errTime   = fmt.Errorf("the script exceeded the limit of %v", maxTime)
)

// A Script is compiled once, and can then be run concurrently.
type Script struct {
	name     string
	proto    *vm.FunctionProto
	patience time.Duration
	overdue  atomic.Int32 // runs that are past their time and stuck in a library function
}

// Compile parses source. Errors begin with name, and give the line.
func Compile(name, source string) (*Script, error) {
	if len(source) > maxSource {
		return nil, fmt.Errorf("%s: the script is larger than %d MiB", name, maxSource>>20)
	}
	chunk, err := parse.Parse(strings.NewReader(strings.TrimPrefix(source, "\ufeff")), name)
	if err != nil {
		return nil, errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	if chunk, err = meter(chunk); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	proto, err := vm.Compile(chunk, name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &Script{name: name, proto: proto, patience: maxTime}, nil
}

// Run runs the script on copies of globals, and returns the last value that it returns. An empty table comes back as
// a map if it went in as one, and otherwise as a list.
func (s *Script) Run(globals map[string]any) (any, error) {
	// A pattern match cannot be interrupted. Leave it behind, but never let such runs pile up.
	if s.overdue.Load() > 0 {
		return nil, fmt.Errorf("%s: %w", s.name, errTime)
	}
	r := newRun(globals)
	var value any
	var err error
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		value, err = r.call(s)
	}()
	timer := time.NewTimer(s.patience)
	defer timer.Stop()
	select {
	case <-finished:
		return value, err
	case <-timer.C:
		r.budget.expired.Store(true)
		s.overdue.Add(1)
		go func() {
			<-finished
			s.overdue.Add(-1)
		}()
		return nil, fmt.Errorf("%s: %w", s.name, errTime)
	}
}

type run struct {
	state  *vm.LState
	budget budget
	maps   map[*vm.LTable]bool // the tables that were made from maps
	exact  map[float64]int64   // integers that a Lua number rounds
}

func newRun(globals map[string]any) *run {
	r := &run{maps: map[*vm.LTable]bool{}, exact: map[float64]int64{}}
	r.state = vm.NewState(vm.Options{
		SkipOpenLibs: true, CallStackSize: maxCallDepth, MinimizeStackMemory: true,
		RegistrySize: 256, RegistryMaxSize: maxStack, RegistryGrowStep: 4096,
	})
	openLibraries(r.state)
	for name, value := range globals {
		r.state.SetGlobal(name, r.toLua(value))
	}
	r.state.SetContext(&r.budget)
	return r
}

func (r *run) call(s *Script) (any, error) {
	defer r.state.Close()
	r.state.Push(r.state.NewFunctionFromProto(s.proto))
	r.state.Push(r.state.NewFunction(weigh))
	err := r.state.PCall(1, vm.MultRet, nil)
	if spent := r.budget.Err(); spent != nil {
		return nil, fmt.Errorf("%s: %w", s.name, spent)
	}
	if failure, ok := errors.AsType[*vm.ApiError](err); ok {
		message := strings.TrimSpace(failure.Object.String())
		if !strings.HasPrefix(message, s.name) {
			message = s.name + ": " + message
		}
		return nil, errors.New(message)
	}
	value, err := r.fromLua(r.state.Get(-1), 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	return value, nil
}
