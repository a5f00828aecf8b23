package show

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"
)

var hostile = rapid.Custom(func(t *rapid.T) string {
	pieces := []string{
		"```", "````", "\n", "\n\n", "\r", "</code>", "</details>", "<img src=x>", "@all", "[a](b)", "\x1b[2J", "\u009b",
		"::error::", "##[error]", "%0A", ",", "\xff", "é", " ", strings.Repeat("long ", 300),
	}
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 8).Draw(t, "pieces"), "")
})

func holdsControl(text string) bool {
	return strings.ContainsFunc(text, func(c rune) bool { return c != '\n' && isObeyed(c) })
}

func TestMarkdownKeepsTextInCodeAndFits(t *testing.T) {
	own := regexp.MustCompile(`^$|^\*\*Plumb: [\w ,;]+\*\*$|^</details>$|^\d+ more objects? left out|` +
		`^<details( open)?><summary><b>update</b> <code>[^<>]*</code>(( in|:) <code>[^<>]*</code>)*</summary>$`)
	rapid.Check(t, func(t *rapid.T) {
		text := func() string { return hostile.Draw(t, "text") }
		report := Report{Warnings: []string{text()}, Errors: []string{text()}}
		for range rapid.IntRange(0, 8).Draw(t, "changes") {
			report.Changes = append(report.Changes, Change{
				Action: Update, App: text(), Name: text(), Note: text(), Patch: Hunks(text(), text()),
				Fields: []Field{{Path: text(), From: text(), To: text(), Manager: text()}},
			})
		}
		limit := rapid.IntRange(MinCommentLimit, 20_000).Draw(t, "limit")
		got, fence := report.Markdown(limit), ""
		if len(got) > limit || holdsControl(got) {
			t.Fatalf("%d bytes for a limit of %d: %q", len(got), limit, got)
		}
		for line := range strings.SplitSeq(got, "\n") {
			switch {
			case fence != "" && strings.HasPrefix(strings.TrimSpace(line), fence):
				fence = ""
			case fence != "":
			case strings.HasPrefix(line, "```"):
				fence = line[:strings.LastIndex(line, "`")+1]
			case !own.MatchString(line):
				t.Fatalf("%q is outside the code in:\n%s", line, got)
			}
		}
		if fence != "" {
			t.Fatalf("a block is left open in:\n%s", got)
		}
	})
}

func TestMarkdownCutsTheLongestFirst(t *testing.T) {
	report := Report{Changes: []Change{
		{Action: Create, Name: "huge", Patch: strings.Repeat("+line\n", 50_000)},
		{Action: Update, Name: "small", Patch: "-before\n+after\n"},
	}}
	got := report.Markdown(CommentLimit)
	if !strings.Contains(got, "more lines\n") || !strings.Contains(got, "-before\n+after\n") ||
		len(got) < CommentLimit-200 {
		t.Errorf("got %d bytes that end in %q", len(got), got[max(0, len(got)-400):])
	}
	for i := range 2000 {
		report.Changes = append(report.Changes, Change{Action: Delete, Name: fmt.Sprint(i), Patch: "-gone\n"})
	}
	if got = report.Markdown(CommentLimit); len(got) > CommentLimit || !strings.Contains(got, "more objects left out") {
		t.Errorf("got %d bytes that end in %q", len(got), got[len(got)-400:])
	}
}

func TestFindingsStayText(t *testing.T) {
	annotation := regexp.MustCompile(`^::error (file=[^,:\n]*,line=1,)?title=plumb wrong-type::([^%\n]|%25)*\n$`)
	rapid.Check(t, func(t *rapid.T) {
		file, problem := hostile.Draw(t, "file"), hostile.Draw(t, "problem")
		result := Findings{Findings: []Finding{{Severity: Error, Rule: "wrong-type", File: file, Problem: problem}}}
		if got := result.Annotations(); !annotation.MatchString(got) || holdsControl(got) || strings.Contains(got, "##[") {
			t.Fatalf("the annotation is %q", got)
		}
		var sarif, text strings.Builder
		var log sarifLog
		if err := result.SARIF(&sarif, "1"); err != nil || holdsControl(sarif.String()) {
			t.Fatalf("got %v and %q", err, sarif.String())
		}
		if err := json.Unmarshal([]byte(sarif.String()), &log); err != nil ||
			strings.Contains(log.Runs[0].Results[0].Message.Text, "[a](") {
			t.Fatalf("got %v and %q", err, sarif.String())
		}
		New(&text).Findings(result.Findings)
		if got := text.String(); strings.Count(got, "\n") != 1 || holdsControl(got) ||
			strings.HasPrefix(strings.TrimSpace(got), "::") {
			t.Fatalf("the text is %q", got)
		}
	})
}
