package manifest

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestLine(t *testing.T) {
	m := mustDecode(t, "a: b\n---\n"+deployment)[0]
	web := Fields("spec", "template", "spec", "containers").Item(0, "web")
	env, ports := web.Field("env"), web.Field("ports")
	for _, tc := range []struct {
		path Path
		want string
	}{
		{nil, "apiVersion: apps/v1"},
		{Fields("spec", "replicas"), "replicas: 3 # at least"},
		{Fields("spec", "selector", "absent", "deeper"), "selector:"},
		{env.Item(0, "MODE").Field("value"), "value: live"},
		{env.Item(1, "MODE#2").Field("value"), "value: False"},
		// The rest have indexes that a patch has shifted.
		{env.Item(7, "MODE#2").Field("value"), "value: False"},
		{env.Item(0, "ADDED").Field("value"), "env:"},
		{ports.Item(0, "containerPort=53,protocol=UDP"), "- containerPort: 53"},
		{ports.Item(1, "containerPort=8080,protocol=TCP"), "- containerPort: 8080"},
	} {
		if got := m.Excerpt(m.Line(tc.path), 0); len(got) != 1 || strings.TrimSpace(got[0].Text) != tc.want {
			t.Errorf("%s: got %v, want %q", tc.path, got, tc.want)
		}
	}
}

func TestLineFollowsAliasesAndMerges(t *testing.T) {
	m := mustDecode(t, configMap("a")+"x: &x\n  p: 1\n  q: 2\nalias: *x\nmerged:\n  <<: *x\n  q: 3\n  q: 4\n")[0]
	for path, want := range map[string]int{"alias": 7, "alias.p": 5, "merged.p": 5, "merged.q": 11} {
		if got := m.Line(Fields(strings.Split(path, ".")...)); got != want {
			t.Errorf("%s is on line %d, want %d", path, got, want)
		}
	}
	want := []DuplicateKey{{Path: Fields("merged", "q"), Line: 11, Earlier: 10}}
	if got := m.DuplicateKeys(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDescribeIgnoresTextThatAPatchReplaced(t *testing.T) {
	m := mustDecode(t, configMap("a")+"mode: 0644")[0]
	if got := m.Describe(Fields("mode"), int64(420)) + ", " + m.Describe(Fields("mode"), int64(7)); got !=
		"the number 0644, the number 7" {
		t.Error(got)
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {pin: 1234}}"
	manifests := mustDecode(t, "{apiVersion: v1, kind: List, items: ["+secret+", "+jsonMap("a")+"]}")
	for _, m := range manifests {
		if got := m.Excerpt(1, 1); got != nil {
			t.Errorf("the excerpt of %s is %v", m.Object.Kind(), got)
		}
	}
	path := Fields("data", "pin")
	if _, ok := manifests[0].Written(path); ok || manifests[0].Describe(path, int64(1234)) != "a number" {
		t.Error("the value is shown")
	}
}

func TestSummary(t *testing.T) {
	one, two, three := errors.New("first fault"), errors.New("second fault"), errors.New("third fault is long")
	all := errors.Join(one, errors.Join(two, one), three)
	for limit, want := range map[int]string{
		44: "first fault\nsecond fault\nthird fault is long",
		43: "first fault\nsecond fault\nand 1 more",
		34: "first fault\nand 2 more",
		19: "first…\nand 2 more",
	} {
		if got := Summary(limit, all, nil); got != want {
			t.Errorf("within %d: got %q, want %q", limit, got, want)
		}
	}
	if got := Summary(99, fmt.Errorf("reading: %w: %w", one, two)); got != "reading: first fault: second fault" {
		t.Errorf("a wrapped error lost its text: %q", got)
	}
}
