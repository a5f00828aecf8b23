package phrase

import (
	"strings"
	"testing"
)

func TestPhrases(t *testing.T) {
	letters := []string{"a", "b", "c", "d"}
	for _, tc := range []struct{ got, want string }{
		{Cut("short", 5), "short"},
		{Cut("longer", 5), "lo…"},
		{Cut("aéééé", 5), "a…"},
		{strings.Join(Few(letters, 2), "|"), "a|b|and 2 more"},
		{strings.Join(Few(letters, 4), "|"), "a|b|c|d"},
		{List(letters, 3), "a, b, c and 1 more"},
		{List(letters, 4), "a, b, c, d"},
		{Count(0, "object"), "0 objects"},
		{Count(1, "object"), "1 object"},
		{CountAs(2, "field differs", "fields differ"), "2 fields differ"},
	} {
		if tc.got != tc.want {
			t.Errorf("got %q, want %q", tc.got, tc.want)
		}
	}
}
