package service

import (
	"fmt"
	"strings"
)

// fewest is how many objects, fields or faults one reason names.
const fewest = 5

func few[T any](items []T) []T { return items[:min(len(items), fewest)] }

func withRest(lines []string) []string {
	if len(lines) <= fewest+1 {
		return lines
	}
	return append(few(lines), fmt.Sprintf("and %d more", len(lines)-fewest))
}

// clip cuts a text after so many bytes, and marks the cut.
func clip(text string, width int) string {
	if len(text) <= width {
		return text
	}
	return strings.ToValidUTF8(text[:width], "") + "…"
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return clip(line, 240)
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
