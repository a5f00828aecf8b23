// Package argocd holds the commands that drive a running installation. They take the flags, the environment and the
// logins of the argocd command, and give its output and exit codes.
package argocd

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plumbcd/plumb/internal/remote"
	"github.com/plumbcd/plumb/internal/show"
)

// The exit codes of the argocd command.
const (
	exitFailed = 1  // wrong usage, or a sync that has failed
	exitError  = 20 // anything else
)

// Host is what the commands need from the program around them.
type Host struct {
	// Exit returns the error that ends the program with a code, and unless err is nil with a message.
	Exit func(code int, err error) error
	// Core returns the API's handler for the installation in the namespace of a kubeconfig's context. Once ctx has
	// ended, done frees what it holds.
	Core func(ctx context.Context, kubeContext string) (handler http.Handler, done func(), err error)
}

// AddTo gives the root its commands.
func AddTo(root *cobra.Command, host Host) {
	// To find the command in "plumb --insecure app list", the root must know which flags take no value.
	addFlags(root.Flags(), mapped(connectionFlags, func(f flag) flag { return flag{f.name, idle{f.value}, ""} }))
	for _, top := range slices.Concat(sessionCommands(), []command{
		appCommand(), setCommand(), projectCommand(), repoCommand(), credsCommand(), clusterCommand(), accountCommand(),
	}) {
		built := top.build(host)
		addFlags(built.PersistentFlags(), connectionFlags)
		spellExamples(built, root.Name())
		root.AddCommand(built)
	}
}

// A command is one row of the tables from which the commands are built.
type command struct {
	// use is the name with its aliases after commas, then the arguments: NEEDED, [OPTIONAL] and MANY...
	use, short string
	// example holds one use a line, without the command's own path.
	example string
	flags   []flag
	run     func(*call) error
	sub     []command
	// misuse is the exit code for wrong usage, if that is not exitFailed.
	misuse int
}

func (row command) build(host Host) *cobra.Command {
	words := strings.Fields(row.use)
	names, wanted := strings.Split(words[0], ","), words[1:]
	cmd := &cobra.Command{
		Use: strings.TrimSpace(names[0] + " " + strings.Join(wanted, " ")), Aliases: names[1:], Short: row.short,
		Args: cobra.ArbitraryArgs,
	}
	addFlags(cmd.Flags(), row.flags)
	for _, f := range row.flags {
		if values, ok := f.value.(oneOf); ok { // this fails only for a flag that does not exist
			_ = cmd.RegisterFlagCompletionFunc(f.long(), cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
		}
	}
	for _, sub := range row.sub {
		cmd.AddCommand(sub.build(host))
	}
	misused := func(err error) error { return host.Exit(max(row.misuse, exitFailed), err) }
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return misused(err) })
	cmd.Example = row.example
	cmd.ValidArgsFunction = completion(host, wanted)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case row.run == nil && len(args) > 0:
			return misused(fmt.Errorf("%s has no command %q; see %[1]s --help", cmd.CommandPath(), args[0]))
		case row.run == nil:
			_ = cmd.Help()
			return misused(nil)
		case !fits(args, wanted):
			return misused(fmt.Errorf("usage: %s", cmd.UseLine()))
		}
		c := newCall(host, cmd, args)
		defer c.close()
		err := c.checkFlags(row.flags)
		if err == nil {
			err = cmp.Or(row.run(c), c.out.Err())
		}
		end, ok := errors.AsType[ending](err)
		switch {
		case err == nil:
			return nil
		case !ok:
			end = ending{exitError, err}
		case end.code == 0:
			end.code = max(row.misuse, exitFailed)
		}
		if end.err != nil {
			end.err = errors.New(show.Safe(end.err.Error()))
		}
		return host.Exit(end.code, end.err)
	}
	return cmd
}

// spellExamples puts each command's path before its examples. The tree must be complete.
func spellExamples(cmd *cobra.Command, path string) {
	path += " " + cmd.Name()
	if !cmd.HasSubCommands() {
		var lines []string
		for line := range strings.SplitSeq(cmd.Example, "\n") {
			lines = append(lines, strings.TrimRight("  "+path+" "+line, " "))
		}
		cmd.Example = strings.Join(lines, "\n")
	}
	for _, sub := range cmd.Commands() {
		spellExamples(sub, path)
	}
}

func fits(args, wanted []string) bool {
	needed := 0
	for i, word := range wanted {
		if word[0] != '[' {
			needed++
		}
		// An empty name, from a variable that is not set, would address the whole collection.
		if i < len(args) && args[i] == "" && word != "GROUP" && word != "NAMESPACE" && word != "SUBRESOURCE" {
			return false
		}
	}
	many := len(wanted) > 0 && strings.Contains(wanted[len(wanted)-1], "...")
	return len(args) >= needed && (len(args) <= len(wanted) || many && !slices.Contains(args, ""))
}

// An ending is an error with an exit code. The code 0 stands for the command's code for wrong usage.
type ending struct {
	code int
	err  error
}

func (e ending) Error() string { return fmt.Sprint(e.err) }

func misuse(format string, args ...any) error { return ending{0, fmt.Errorf(format, args...)} }
func failed(format string, args ...any) error { return ending{exitFailed, fmt.Errorf(format, args...)} }

// A call is one run of a command.
type call struct {
	host  Host
	cmd   *cobra.Command
	ctx   context.Context
	args  []string
	input *bufio.Reader
	out   *show.Printer

	connected *remote.Client
	cleanups  []func()
}

func newCall(host Host, cmd *cobra.Command, args []string) *call {
	return &call{
		host: host, cmd: cmd, ctx: cmd.Context(), args: args,
		input: bufio.NewReader(cmd.InOrStdin()), out: show.New(cmd.OutOrStdout()),
	}
}

func (c *call) close() {
	for _, cleanup := range c.cleanups {
		cleanup()
	}
}

// arg returns an argument, or "" if it was left out.
func (c *call) arg(i int) string {
	if i < len(c.args) {
		return c.args[i]
	}
	return ""
}

// eachArg stops at the first error.
func (c *call) eachArg(do func(string) error) (err error) {
	for i := 0; i < len(c.args) && err == nil; i++ {
		err = do(c.args[i])
	}
	return err
}
