package lua

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	vm "github.com/yuin/gopher-lua"
)

const (
	maxExactInteger = 1 << 53
	maxResultDepth  = 500
	valueBytes      = 32
)

func (r *run) toLua(value any) vm.LValue {
	switch value := value.(type) {
	case bool:
		return vm.LBool(value)
	case string:
		return vm.LString(value)
	case float64:
		return vm.LNumber(value)
	case int64:
		if value > maxExactInteger || value < -maxExactInteger {
			r.exact[float64(value)] = value
		}
		return vm.LNumber(value)
	case []any:
		table := r.state.CreateTable(len(value), 0)
		for _, item := range value {
			table.Append(r.toLua(item))
		}
		return table
	case map[string]any:
		table := r.state.CreateTable(0, len(value))
		// pairs follows this order, and a message that changed from run to run would be written each time.
		for _, key := range slices.Sorted(maps.Keys(value)) {
			table.RawSetString(key, r.toLua(value[key]))
		}
		r.maps[table] = true
		return table
	}
	return vm.LNil
}

func (r *run) fromLua(value vm.LValue, depth int) (any, error) {
	// A table that is referred to many times is copied as often.
	if r.budget.bytes += valueBytes + len(vm.LVAsString(value)); r.budget.bytes > maxBytes {
		return nil, errMemory
	}
	switch value := value.(type) {
	case *vm.LNilType:
		return nil, nil
	case vm.LBool:
		return bool(value), nil
	case vm.LString:
		return string(value), nil
	case vm.LNumber:
		return r.fromNumber(float64(value))
	case *vm.LTable:
		if depth > maxResultDepth {
			return nil, errors.New("the result contains itself, or is nested too deeply")
		}
		return r.fromTable(value, depth+1)
	}
	return nil, fmt.Errorf("the result contains a %s", value.Type())
}

func (r *run) fromNumber(n float64) (any, error) {
	if exact, ok := r.exact[n]; ok {
		return exact, nil
	}
	switch {
	case math.IsNaN(n) || math.IsInf(n, 0):
		return nil, errors.New("the result contains a number that is not finite")
	case n == math.Trunc(n) && math.Abs(n) < math.MaxInt64:
		return int64(n), nil
	}
	return n, nil
}

func (r *run) fromTable(table *vm.LTable, depth int) (any, error) {
	list := []any{}
	var fields map[string]any
	for key, item := table.Next(vm.LNil); key != vm.LNil; key, item = table.Next(key) {
		value, err := r.fromLua(item, depth)
		if err != nil {
			return nil, err
		}
		switch name, named := key.(vm.LString); {
		case named && len(list) == 0:
			if fields == nil {
				fields = map[string]any{}
				r.budget.bytes += 10 * valueBytes
			}
			fields[string(name)] = value
		case fields == nil && key == vm.LNumber(len(list)+1):
			list = append(list, value)
		default:
			return nil, errors.New("the result contains a table that is neither a map nor a list without gaps")
		}
	}
	switch {
	case fields != nil:
		return fields, nil
	case len(list) == 0 && r.maps[table]:
		return map[string]any{}, nil
	}
	return list, nil
}
