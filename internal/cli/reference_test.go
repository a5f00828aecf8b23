package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var rewriteReference = flag.Bool("rewrite-reference", false, "write docs/cli.md anew")

func TestReferenceIsCurrent(t *testing.T) {
	const file = "../../docs/cli.md"
	want := reference(newRoot())
	if *rewriteReference {
		if err := os.WriteFile(file, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(file); err != nil || string(got) != want {
		t.Errorf("docs/cli.md is not what the help says (%v); run `make cli-docs`", err)
	}
}

func reference(root *cobra.Command) string {
	var b strings.Builder
	b.WriteString("# Command reference\n\nThis page is made from the help of each command, by `make cli-docs`. " +
		"`plumb completion SHELL` prints a completion script\nfor bash, zsh, fish or PowerShell. " +
		"`NO_COLOR` turns colour off.\n\n| Command | What it does |\n|---|---|\n")
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() {
			fmt.Fprintf(&b, "| [`%s`](#plumb-%s) | %s |\n", cmd.CommandPath(), cmd.Name(), cmd.Short)
		}
	}
	var describe func(parent *cobra.Command, heading string)
	describe = func(parent *cobra.Command, heading string) {
		for _, cmd := range parent.Commands() {
			if !cmd.IsAvailableCommand() {
				continue
			}
			fmt.Fprintf(&b, "\n%s %s\n\n%s.\n", heading, cmd.CommandPath(), cmd.Short)
			var help []string
			if !cmd.HasAvailableSubCommands() {
				help = append(help, cmd.UseLine())
			}
			for _, part := range [][2]string{
				{"", cmd.Long}, {"Aliases: ", strings.Join(cmd.Aliases, ", ")}, {"Examples:\n", cmd.Example},
				{"Flags:\n", cmd.LocalFlags().FlagUsages()},
			} {
				if part[1] != "" {
					help = append(help, part[0]+strings.TrimRight(part[1], "\n"))
				}
			}
			if len(help) > 0 {
				fmt.Fprintf(&b, "\n```text\n%s\n```\n", strings.Join(help, "\n\n"))
			}
			describe(cmd, "###")
		}
	}
	describe(root, "##")
	return b.String()
}
