package glob

import (
	"testing"

	"pgregory.net/rapid"
)

func TestCheck(t *testing.T) {
	for _, tc := range []struct {
		pattern, text, separators string
		want, malformed           bool
	}{
		{pattern: "*", text: "a/b", want: true},
		{pattern: "*", text: "", want: true},
		{pattern: "*", text: "a/b", separators: "/"},
		{pattern: "**", text: "a/b", separators: "/", want: true},
		{pattern: "team-*", text: "team-a", want: true},
		{pattern: "team-*", text: "my-team-a"},
		{pattern: "{dev,prod}-?", text: "prod-1", want: true},
		{pattern: "[!a-c]x", text: "bx"},
		{pattern: "a.b", text: "axb"},
		{pattern: "", text: "a"},
		{pattern: "[", text: "[", malformed: true},
		{pattern: "a{", text: "a", malformed: true},
	} {
		got, err := Check(tc.pattern, tc.text, []rune(tc.separators)...)
		if got != tc.want || (err != nil) != tc.malformed {
			t.Errorf("%+v: got %v, %v", tc, got, err)
		}
	}
}

func TestAnyName(t *testing.T) {
	patterns := []string{"/", "/(/", "kube-public", "/^((?!kube-).)*$/"}
	for name, want := range map[string]bool{"shop": true, "kube-public": true, "kube-system": false} {
		if got := AnyName(patterns, name); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAMalformedPatternMatchesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab*?{},\[\]!/\\-]{0,8}`).Draw(t, "pattern")
		if matched, err := Check(pattern, rapid.StringMatching(`[ab/]{0,5}`).Draw(t, "text"), '/'); matched &&
			err != nil {
			t.Fatalf("matched with %v", err)
		}
	})
}
