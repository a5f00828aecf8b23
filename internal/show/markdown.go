package show

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/phrase"
)

// CommentLimit is a size in bytes that GitHub, GitLab and Azure DevOps all accept for a comment, with room for a title.
const CommentLimit = 60_000

// MinCommentLimit is the least size in which Markdown can say anything.
const MinCommentLimit = 1000

// leastShare is the room that a long diff gets before whole objects are left out.
const leastShare = 600

// Markdown returns the report for a pull request comment, in at most limit bytes. The longest diffs are cut first.
// Users' text appears only in code, where it can neither be markup nor mention anyone.
func (r *Report) Markdown(limit int) string {
	out := "**Plumb: " + r.Summary() + "**\n\n"
	if len(r.Errors) > 0 {
		out = "**Plumb: " + phrase.Count(len(r.Errors), "error") + "; otherwise " + r.Summary() + "**\n\n" +
			fenced("text", Safe(prefixed("error: ", strings.Join(r.Errors, "\n"))), limit/4)
	}
	if len(r.Warnings) > 0 {
		out += fenced("text", Safe(prefixed("warning: ", strings.Join(r.Warnings, "\n"))), limit/8)
	}
	const leftOut = "%s left out, for lack of room. Run `plumb diff` to see all.\n"
	const end = "</details>\n\n"
	room := limit - len(out) - len(leftOut) - len("1000000 more objects")

	heads, bodies, sizes := make([]string, len(r.Changes)), make([]string, len(r.Changes)), make([]int, len(r.Changes))
	spare := room
	for i, c := range r.Changes {
		heads[i], bodies[i] = c.head(len(r.Changes) <= 5), Safe(c.body())
		sizes[i] = len(fenced("diff", bodies[i], limit))
		spare -= len(heads[i]) + len(end)
	}
	share := max(fairShare(sizes, spare), leastShare)
	parts := []string{out}
	for i := range r.Changes {
		section := heads[i] + fenced("diff", bodies[i], share) + end
		if room -= len(section); room < 0 {
			parts = append(parts, fmt.Sprintf(leftOut, phrase.Count(len(r.Changes)-i, "more object")))
			break
		}
		parts = append(parts, section)
	}
	return strings.Join(parts, "")
}

func (c Change) head(open bool) string {
	code := func(text string) string { return "<code>" + html.EscapeString(Line(text)) + "</code>" }
	tag, summary := "<details>", "<b>"+string(c.Action)+"</b> "+code(c.title())
	if open {
		tag = "<details open>"
	}
	if c.App != "" {
		summary += " in " + code(c.App)
	}
	if c.Note != "" {
		summary += ": " + code(c.Note)
	}
	return tag + "<summary>" + summary + "</summary>\n\n"
}

// fairShare returns the largest cap on each size under which all fit into room.
func fairShare(sizes []int, room int) int {
	whole := room
	for i, size := range slices.Sorted(slices.Values(sizes)) {
		if share := room / (len(sizes) - i); size > share {
			return share
		}
		room -= size
	}
	return whole
}

// fenced returns lines as a block of code of at most limit bytes. The fence is longer than any that they hold.
func fenced(language, lines string, limit int) string {
	if lines == "" {
		return ""
	}
	block := func(text string) string {
		longest, run := 2, 0
		for _, c := range []byte(text) {
			if run++; c != '`' {
				run = 0
			}
			longest = max(longest, run)
		}
		fence := strings.Repeat("`", longest+1)
		return fence + language + "\n" + text + fence + "\n\n"
	}
	text := block(lines)
	for kept := min(len(lines), limit); len(text) > limit && kept > 0; {
		kept = strings.LastIndexByte(lines[:kept-1], '\n') + 1
		text = block(lines[:kept] + "… " + phrase.Count(strings.Count(lines[kept:], "\n"), "more line") + "\n")
	}
	return text
}
