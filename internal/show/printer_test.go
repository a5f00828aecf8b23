package show

import (
	"strings"
	"testing"

	"github.com/plumbcd/plumb/manifest"
)

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		"plain é 日本\n\tnext":        "plain é 日本\n\tnext",
		"\x1b[2J\a\r\x7f":           `\x1b[2J\a\r\x7f`,
		"\u009b31m\u202eabc\u2028":  `\u009b31m\u202eabc\u2028`,
		"\x9b31m":                   "\ufffd31m",
		"a::b\n  ::error::x\n":      "a::b\n  \\x3a:error::x\n",
		"x ##[error]y ##vso[task]z": `x #\x23[error]y #\x23vso[task]z`,
	} {
		if got := Safe(text); got != want {
			t.Errorf("Safe(%q) = %q, want %q", text, got, want)
		}
	}
	if got := Line("a\nb\tc"); got != `a\nb\tc` {
		t.Errorf("Line gave %q", got)
	}
}

func TestColorEndsBeforeTheLineDoes(t *testing.T) {
	var out strings.Builder
	p := New(&out)
	p.Patch("+a\n")
	p.Color = true
	p.Patch("-b\x1b\n c\n")
	if want := "+a\n\x1b[31m-b\\x1b\x1b[0m\n c\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestUnifiedMasksSecrets(t *testing.T) {
	secret := func(value string) manifest.Object {
		return manifest.Object{"kind": "Secret", "stringData": map[string]any{"password": value, "user": "admin"}}
	}
	got := Unified(secret("hunter2"), secret("hunter3"))
	if strings.Contains(got, "hunter") || strings.Contains(got, "admin") || !strings.Contains(got, "\n+  password: ") {
		t.Errorf("got:\n%s", got)
	}
	if got := Unified(secret("a"), secret("a")); got != "" {
		t.Errorf("equal objects gave:\n%s", got)
	}
}
