package lua

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func runSource(source string, obj any) (any, error) {
	script, err := Compile("test", source)
	if err != nil {
		return nil, err
	}
	return script.Run(map[string]any{"obj": obj})
}

func TestResults(t *testing.T) {
	for source, want := range map[string]string{
		"":                                  "<nil>",
		"\ufefflocal a = 1\r\nreturn a\r\n": "1",
		`return {a = {1, 2.5}, b = "x" .. 1 .. "y"}`:                            "map[a:[1 2.5] b:x1y]",
		`local function two() return "a", "b" end return two() .. two()`:        "aa",
		`return (function(...) return #{...} .. ... end)("a", "b")`:             "2a",
		`return ("a-b"):upper() .. string.format("%5.1f%%", 1.5)`:               "A-B  1.5%",
		`return (("a b"):gsub("%a", {a = "x"}))`:                                "x b",
		`return (("k=v"):gsub("(%a)=(%a)", function(k, v) return v .. k end))`:  "vk",
		`local s = "" for w in ("a b"):gmatch("%a") do s = s .. w end return s`: "ab",
		`return require("os").date("!%Y-%m-%dT%XZ", 86400)`:                     "1970-01-02T00:00:00Z",
		`local t = {3, 1} table.sort(t) print(t) return table.concat(t, ",")`:   "1,3",
		`local s = "" for k in pairs(obj) do s = s .. k end return s`:           "abcd",
		`return {io, debug, package, coroutine, dofile, loadfile, load, loadstring, getfenv, setfenv, module,
			os.execute, os.exit, os.getenv, os.setenv, os.remove, os.rename, os.tmpname, string.dump}`: "[]",
	} {
		got, err := runSource(source, map[string]any{"d": "", "c": "", "b": "", "a": ""})
		if err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, %v; want %s", source, got, err, want)
		}
	}
}

func TestFaultsAndLimits(t *testing.T) {
	const big = `local s = string.rep("x", 2^20) `
	for source, want := range map[string]string{
		"\nreturn +":                    "test line:2",
		"\n\nreturn obj.a.b":            "test:3: attempt to index",
		"\nreturn 'a' .. nil":           "test:2: cannot perform concat",
		`error("no", 0)`:                "test: no",
		`require("io")`:                 `module "io" is not available`,
		`return {f = print}`:            "contains a function",
		`return {1, a = 2}`:             "neither a map nor a list",
		`return 0/0`:                    "not finite",
		`local t = {} t.t = t return t`: "contains itself",
		`while true do end`:             "limit of",
		`while true do pcall(function() while true do end end) end`:                 "limit of",
		`local function f() return 1 + f() end f()`:                                 "stack overflow",
		`local s = "x" while true do s = s .. s end`:                                "limit of",
		`local t = {} while true do t = {t} end`:                                    "limit of",
		`pcall(string.rep, "x", 2^40) return 1`:                                     "64 MiB",
		`return ("x"):rep(2^62)`:                                                    "64 MiB",
		`return string.format("%999999d", 1)`:                                       "width or precision",
		big + `local t = {} for i = 1, 1000 do t[i] = s end return table.concat(t)`: "64 MiB",
		big + `local t = {} for i = 1, 1000 do t[i] = s end return t`:               "64 MiB",
		big + `return s:gsub("x", s)`:                                               "64 MiB",
		big + `return ("x"):rep(1000):gsub("x", {x = s})`:                           "64 MiB",
		"return " + strings.Repeat("{", 5000) + strings.Repeat("}", 5000):           "nested too deeply",
		strings.Repeat(" ", maxSource+1):                                            "larger than 1 MiB",
	} {
		if _, err := runSource(source, map[string]any{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %s", source, err, want)
		}
	}
}

func TestASlowPatternIsLeftBehind(t *testing.T) {
	script, err := Compile("test", `while true do ("a"):rep(60):find("a*a*a*a*b") end`)
	if err != nil {
		t.Fatal(err)
	}
	script.patience = time.Millisecond
	for range 2 {
		if _, err := script.Run(nil); !errors.Is(err, errTime) {
			t.Errorf("got %v", err)
		}
	}
}

func TestRunsShareNothing(t *testing.T) {
	script, err := Compile("test", `seen = (seen or 0) + (string.seen or 0) + obj.n + 1
		string.seen = 1 obj.n = 5 string.upper = nil return seen`)
	if err != nil {
		t.Fatal(err)
	}
	obj := map[string]any{"n": int64(0)}
	var runs sync.WaitGroup
	for range 20 {
		runs.Go(func() {
			if got, err := script.Run(map[string]any{"obj": obj}); got != int64(1) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
	runs.Wait()
}

func value(depth int) *rapid.Generator[any] {
	choices := []*rapid.Generator[any]{
		rapid.Bool().AsAny(), rapid.String().AsAny(), rapid.Just[any](0.5), rapid.Just[any](int64(1<<62 + 1)),
		rapid.Int64Range(-1<<53, 1<<53).AsAny(),
	}
	if depth > 0 {
		choices = append(choices, rapid.SliceOfN(value(depth-1), 0, 4).AsAny(),
			rapid.MapOfN(rapid.String(), value(depth-1), 0, 4).AsAny())
	}
	return rapid.OneOf(choices...)
}

func TestAValueComesBackUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := value(3).Draw(t, "value")
		if got, err := runSource("return obj", want); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, %v", got, err)
		}
	})
}
