// Package phrase keeps messages short: it cuts long text, sums up long lists and counts things.
package phrase

import (
	"slices"
	"strconv"
	"strings"
)

// Cut returns text in at most limit bytes. A cut falls between characters, and is marked.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:max(limit-len("…"), 0)], "") + "…"
}

// More stands for n items that are left out.
func More(n int) string { return "and " + strconv.Itoa(n) + " more" }

// Few returns the first items, and then one that counts the rest. It leaves its argument unchanged.
func Few(items []string, most int) []string {
	if len(items) <= most {
		return items
	}
	return append(slices.Clip(items[:most]), More(len(items)-most))
}

// List names the first items in a sentence: "a, b and 3 more".
func List(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return strings.Join(items[:most], ", ") + " " + More(len(items)-most)
}

// Count returns a number with its noun: "1 object", "2 objects".
func Count(n int, noun string) string { return CountAs(n, noun, noun+"s") }

// CountAs is Count for words whose plural is not made with an s.
func CountAs(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}
