package service

import (
	"strings"

	"github.com/plumbcd/plumb/internal/phrase"
)

// fewest is how many objects, fields or faults one reason names.
const fewest = 5

func few[T any](items []T) []T { return items[:min(len(items), fewest)] }

func withRest(lines []string) []string { return phrase.Few(lines, fewest) }

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return phrase.Cut(line, 240)
}
