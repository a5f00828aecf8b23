package lua

import (
	"regexp"
	"strings"
	"sync"

	vm "github.com/yuin/gopher-lua"
)

// allowed lists all that a script can call, by library.
var allowed = map[string]string{
	"_G": "assert error getmetatable ipairs next pairs pcall print rawequal rawget rawset require select " +
		"setmetatable tonumber tostring type unpack xpcall",
	"table":  "concat getn insert maxn remove sort",
	"string": "byte char find format gfind gmatch gsub len lower match rep reverse sub upper",
	"os":     "date difftime time",
	"math": "abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log log10 max min mod modf " +
		"pi pow rad random sin sinh sqrt tan tanh",
}

// costly has the functions that make strings, each with a check that runs first if the string can be huge.
var costly = map[string]func(*vm.LState){
	"table.concat": checkConcat, "string.rep": checkRep, "string.format": checkFormat, "string.gsub": checkGsub,
	"string.gmatch": checkMatches, "string.gfind": checkMatches,
	"string.char": nil, "string.lower": nil, "string.upper": nil, "string.reverse": nil, "os.date": nil,
}

// libraries makes the functions once. They hold no state, so runs share them, though not the tables that name them.
var libraries = sync.OnceValue(func() map[string]map[string]vm.LValue {
	// Setting t[n] allocates n items up to this index, which by default allows a gigabyte in one step.
	vm.MaxArrayIndex = 1 << 18
	full := vm.NewState()
	defer full.Close()
	full.SetGlobal("print", full.NewFunction(func(*vm.LState) int { return 0 }))
	full.SetGlobal("require", full.NewFunction(require))
	all := map[string]map[string]vm.LValue{}
	for library, names := range allowed {
		all[library] = map[string]vm.LValue{}
		for name := range strings.FieldsSeq(names) {
			value := full.GetField(full.GetGlobal(library), name)
			if check, ok := costly[library+"."+name]; ok {
				metered := *value.(*vm.LFunction)
				metered.GFunction = paying(check, metered.GFunction)
				value = &metered
			}
			all[library][name] = value
		}
	}
	return all
})

func openLibraries(state *vm.LState) {
	for library, values := range libraries() {
		table := state.G.Global
		if library != "_G" {
			table = state.CreateTable(0, len(values))
		}
		for name, value := range values {
			table.RawSetString(name, value)
		}
		state.SetGlobal(library, table)
	}
	methods := state.CreateTable(0, 1)
	methods.RawSetString("__index", state.GetGlobal("string"))
	state.SetMetatable(vm.LString(""), methods)
}

func require(state *vm.LState) int {
	name := state.CheckString(1)
	if allowed[name] == "" {
		state.RaiseError("module %q is not available: there are only math, os, string and table", name)
	}
	state.Push(state.GetGlobal(name))
	return 1
}

func paying(check func(*vm.LState), function vm.LGFunction) vm.LGFunction {
	return func(state *vm.LState) int {
		if check != nil {
			check(state)
		}
		results := function(state)
		if text, ok := state.Get(-results).(vm.LString); ok {
			spend(state, len(text))
		}
		return results
	}
}

func checkRep(state *vm.LState) { afford(state, state.CheckInt(2), len(state.CheckString(1))) }

func checkConcat(state *vm.LState) {
	size, separator := 0, len(state.OptString(2, ""))
	state.CheckTable(1).ForEach(func(_, item vm.LValue) { size += len(vm.LVAsString(item)) + separator })
	afford(state, 1, size)
}

// hugeWidth finds what Lua refuses in a format, and Go would pad to a megabyte.
var hugeWidth = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%[-+ #0-9.]*(\d{4}|[*\[])`) })

func checkFormat(state *vm.LState) {
	if hugeWidth().MatchString(strings.ReplaceAll(state.CheckString(1), "%%", "")) {
		state.ArgError(1, "invalid format (width or precision too long)")
	}
	size := 0
	for i := 1; i <= state.GetTop(); i++ {
		size += len(vm.LVAsString(state.Get(i)))
	}
	afford(state, 1, size)
}

// checkMatches allows for a match at each byte, since the interpreter collects them all at once.
func checkMatches(state *vm.LState) {
	const matchBytes = 48
	afford(state, len(state.CheckString(1)), matchBytes)
}

func checkGsub(state *vm.LState) {
	checkMatches(state)
	switch replacement := state.Get(3).(type) {
	case vm.LString:
		afford(state, len(state.CheckString(1))+1, len(replacement))
	case *vm.LTable, *vm.LFunction:
		state.Replace(3, state.NewFunction(paying(nil, func(state *vm.LState) int {
			if replacement.Type() == vm.LTTable {
				state.Push(state.GetTable(replacement, state.Get(1)))
			} else {
				state.Insert(replacement, 1)
				state.Call(state.GetTop()-1, 1)
			}
			return 1
		})))
	}
}
