package argocd

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/show"
)

// Everything that the commands print passes through this file, so that the server's text cannot steer a terminal.

var spaces = strings.NewReplacer("\r\n", " ", "\n", " ", "\t", " ")

func oneLine(text string) string { return show.Line(spaces.Replace(text)) }

// say prints a line.
func (c *call) say(format string, args ...any) {
	c.out.Printf(show.Plain, format+"\n", args...)
}

// note prints a line that is no part of the result.
func (c *call) note(format string, args ...any) {
	fmt.Fprintln(c.cmd.ErrOrStderr(), "plumb:", show.Safe(fmt.Sprintf(format, args...)))
}

// done prints a line if there is no error, and returns the error.
func (c *call) done(err error, format string, args ...any) error {
	if err == nil {
		c.say(format, args...)
	}
	return err
}

// A row is the cells of one line of a table.
type row []any

// table prints rows under a header whose columns are separated by commas.
func (c *call) table(header string, rows []row) {
	w := tabwriter.NewWriter(c.cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	if header != "" {
		fmt.Fprintln(w, strings.ReplaceAll(header, ",", "\t"))
	}
	for _, r := range rows {
		cells := mapped(r, func(cell any) string { return oneLine(fmt.Sprint(cell)) })
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush()
}

// facts prints names and values in turn, with the values at a column.
func (c *call) facts(column int, pairs ...any) {
	for i := 0; i < len(pairs); i += 2 {
		c.say("%-*s%s", column, pairs[i], strings.ReplaceAll(fmt.Sprint(pairs[i+1]), "\n",
			"\n"+strings.Repeat(" ", column)))
	}
}

// encode returns JSON or YAML in which control characters are escaped as that format does it, so no value changes.
func encode(format string, value any) ([]byte, error) {
	data, err := json.Marshal(value, jsontext.WithIndent("  "), json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	var escaped []byte
	for _, r := range string(data) {
		if r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	if format == "json" {
		return append(escaped, '\n'), nil
	}
	return yaml.JSONToYAML(escaped)
}

func (c *call) encoded(format string, value any) error {
	data, err := encode(format, value)
	if err == nil {
		_, err = c.cmd.OutOrStdout().Write(data)
	}
	return err
}

func (c *call) forMachines() bool { return c.text("output") == "json" || c.text("output") == "yaml" }

// show prints a value as JSON or YAML if -o asks for that, and otherwise calls plain.
func (c *call) show(value any, plain func()) error {
	if c.forMachines() {
		return c.encoded(c.text("output"), value)
	}
	plain()
	return nil
}

// A listing says how items are printed: as a table, or under any other -o as one name a line.
type listing[T any] struct {
	header string
	row    func(T) row
	name   func(T) string
}

func (l listing[T]) print(c *call, list []T) error {
	return c.show(list, func() {
		if format := c.text("output"); format == "wide" || format == "" {
			c.table(l.header, mapped(list, l.row))
			return
		}
		for _, item := range list {
			c.say("%s", oneLine(l.name(item)))
		}
	})
}

// fetch prints the items at a path.
func (l listing[T]) fetch(c *call, path string, query any) error {
	list, err := items[T](c, path, query)
	if err != nil {
		return err
	}
	return l.print(c, list)
}

func mapped[T, U any](list []T, f func(T) U) []U {
	result := make([]U, len(list))
	for i, item := range list {
		result[i] = f(item)
	}
	return result
}

func either[T any](condition bool, ifTrue, ifFalse T) T {
	if condition {
		return ifTrue
	}
	return ifFalse
}

func joined(list []string, separator, ifEmpty string) string {
	return either(len(list) == 0, ifEmpty, strings.Join(list, separator))
}

func moment(t time.Time) string { return either(t.IsZero(), "<nil>", t.Local().String()) }

func unixTime(seconds int64, never string) string {
	return either(seconds == 0, never, time.Unix(seconds, 0).Format(time.RFC3339))
}
