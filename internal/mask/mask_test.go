package mask_test

import (
	"fmt"
	"strings"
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
		{[]any{"abc", "abcd", "abcda", "abcdeb", "abd"}, "abcdec abcc abb", "***ec ***c abb", ""},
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

func BenchmarkHidingLinesThatStartAlike(b *testing.B) {
	for _, lines := range []int{3000, 30_000} {
		var file strings.Builder
		for i := range lines {
			fmt.Fprintf(&file, "- name: %d\n", i)
		}
		var forms mask.Forms
		forms.Add(file.String())
		hide := forms.Hider()
		b.Run(fmt.Sprint(lines), func(b *testing.B) {
			for b.Loop() {
				hide(file.String()[1:])
			}
		})
	}
}
