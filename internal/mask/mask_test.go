package mask_test

import (
	"testing"

	"github.com/plumbcd/plumb/internal/mask"
)

func TestHiding(t *testing.T) {
	for _, c := range []struct {
		value                any
		text, hidden, strict string
	}{
		{"hunter2", "xhunter2x aHVudGVyMg==", "x***x ***", ""},
		{"aHVudGVyMg==", "hunter2hunter2", "******", ""},
		{"b25lCnR3bwo=", `two, "one\ntwo\n"`, `***, "***"`, ""},
		{map[string]any{"key": []any{" one\r\n two "}}, "key one, two", "key ***, ***", ""},
		{[]any{"pin", "inner-secret"}, "a pinner-secret", "a ***", ""},
		{[]any{"abc", "abcdef", "cde"}, "abcdefg", "***g", ""},
		{int64(123456789), "123456789 1.23456789e+08", "*** ***", ""},
		{[]any{"a", true}, `a value "a" is true`, `a value "a" is true`, `*** value "***" is ***`},
		{[]any{nil, "", " \n"}, "<nil> stays", "<nil> stays", ""},
	} {
		var forms mask.Forms
		forms.Add(c.value)
		if got := forms.Hider()(c.text); got != c.hidden {
			t.Errorf("%q without %q is %q, want %q", c.text, c.value, got, c.hidden)
		}
		if c.strict == "" {
			c.strict = c.hidden
		}
		if got := mask.Strict(c.value)(c.text); got != c.strict {
			t.Errorf("%q strictly without %q is %q, want %q", c.text, c.value, got, c.strict)
		}
	}
}
