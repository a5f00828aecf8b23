package argocd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/shlex"
	"github.com/spf13/pflag"
)

// A flag is one row of a command's flags. Its type is that of its default, or one of the types below.
type flag struct {
	name  string // with its letter after a comma
	value any
	help  string
}

type (
	// commas is a list that may also be written a,b. A plain []string takes one value each time that it is given.
	commas []string
	// oneOf lists the values that are allowed, the default first.
	oneOf []string
	// idle is the default of a flag of the argocd command that makes no difference here. Its help says why.
	idle struct{ value any }
	// refused is the default of a flag that Plumb cannot honour. Its help says what to do instead.
	refused struct{ value any }
)

func (f flag) long() string {
	name, _, _ := strings.Cut(f.name, ",")
	return name
}

func output(formats ...string) flag { return flag{"output,o", oneOf(formats), "the format"} }

var yes = flag{"yes,y", false, "do not ask"}

func addFlags(set *pflag.FlagSet, flags []flag) {
	for _, f := range flags {
		name, letter, _ := strings.Cut(f.name, ",")
		switch value := f.value.(type) {
		case string:
			set.StringP(name, letter, value, f.help)
		case bool:
			set.BoolP(name, letter, value, f.help)
		case int:
			set.IntP(name, letter, value, f.help)
		case time.Duration:
			set.DurationP(name, letter, value, f.help)
		case []string:
			set.StringArrayP(name, letter, value, f.help+" (may be repeated)")
		case commas:
			set.StringSliceP(name, letter, value, f.help)
		case oneOf:
			set.StringP(name, letter, value[0], f.help+": "+strings.TrimPrefix(strings.Join(value, ", "), ", "))
		case idle:
			addFlags(set, []flag{{f.name, value.value, f.help}})
			set.Lookup(name).Hidden = true
		case refused:
			addFlags(set, []flag{{f.name, value.value, f.help}})
			set.Lookup(name).Hidden = true
		default:
			panic("the flag " + name + " has no known type")
		}
	}
}

// checkFlags takes in ARGOCD_OPTS, and refuses what cannot be honoured.
func (c *call) checkFlags(flags []flag) error {
	if err := c.readOptions(); err != nil {
		return misuse("ARGOCD_OPTS: %v", err)
	}
	for _, f := range slices.Concat(flags, connectionFlags) {
		name := f.long()
		given := c.flag(name)
		if !given.Changed || given.Value.String() == given.DefValue {
			continue
		}
		switch value := f.value.(type) {
		case oneOf:
			if !slices.Contains(value, c.text(name)) {
				return misuse("--%s is %q, not one of %s", name, c.text(name),
					strings.TrimPrefix(strings.Join(value, ", "), ", "))
			}
		case refused:
			return misuse("--%s is not supported: %s", name, f.help)
		case idle:
			if f.help != "" {
				c.note("--%s has no effect: %s", name, f.help)
			}
		}
	}
	return nil
}

// readOptions gives each connection flag that the command line leaves out its value from ARGOCD_OPTS.
func (c *call) readOptions() error {
	words, err := shlex.Split(os.Getenv("ARGOCD_OPTS"))
	if err != nil {
		return err
	}
	options := pflag.NewFlagSet("", pflag.ContinueOnError)
	addFlags(options, connectionFlags)
	given := map[string]bool{}
	c.cmd.Flags().Visit(func(f *pflag.Flag) { given[f.Name] = true })
	for i := len(words) - 1; i > 0; i-- { // here, unlike on the command line, argocd reads "--insecure false"
		if f := options.Lookup(strings.TrimPrefix(words[i-1], "--")); f != nil &&
			(words[i] == "true" || words[i] == "false") {
			words = slices.Replace(words, i-1, i+1, words[i-1]+"="+words[i])
		}
	}
	options.Usage = func() {}
	return options.ParseAll(words, func(f *pflag.Flag, value string) error {
		if given[f.Name] {
			return nil
		}
		return c.cmd.Flags().Set(f.Name, value)
	})
}

func (c *call) flag(name string) *pflag.Flag { return c.cmd.Flags().Lookup(name) }
func (c *call) given(name string) bool       { return c.flag(name) != nil && c.flag(name).Changed }
func (c *call) on(name string) bool          { return c.text(name) == "true" }

// text returns "" for a flag that the command does not have, so that commands can share code.
func (c *call) text(name string) string {
	if f := c.flag(name); f != nil {
		return f.Value.String()
	}
	return ""
}

func (c *call) number(name string) int {
	n, _ := strconv.Atoi(c.text(name)) // pflag has checked it
	return n
}

func (c *call) list(name string) []string {
	if f := c.flag(name); f != nil {
		return f.Value.(pflag.SliceValue).GetSlice()
	}
	return nil
}

// A field is a flag that changes a T. at returns a pointer to what it sets, or one of the types below.
type field[T any] struct {
	name, help string
	at         func(*T) any
}

type (
	once    func(value string) error // takes the flag's value
	each    func(value string) error // takes each of its values
	toggle  func(on bool)
	content func(file string, data []byte) error // takes the file that the flag names
)

func fileText[T string | []byte](into *T) content {
	return func(_ string, data []byte) error { *into = T(data); return nil }
}

func flagsOf[T any](fields []field[T]) []flag {
	flags := make([]flag, len(fields))
	for i, f := range fields {
		flags[i] = flag{f.name, "", f.help}
		switch f.at(new(T)).(type) {
		case *bool, toggle:
			flags[i].value = false
		case *int, *int64:
			flags[i].value = 0
		case *[]string, each:
			flags[i].value = []string(nil)
		case *commas:
			flags[i].value = commas(nil)
		}
	}
	return flags
}

// apply changes into by the flags that were given, in the order of the table.
func apply[T any](c *call, fields []field[T], into *T) (err error) {
	for _, f := range fields {
		name := flag{name: f.name}.long()
		if !c.given(name) {
			continue
		}
		switch at := f.at(into).(type) {
		case *string:
			*at = c.text(name)
		case *bool:
			*at = c.on(name)
		case *int:
			*at = c.number(name)
		case *int64:
			*at = int64(c.number(name))
		case *[]string:
			*at = c.list(name)
		case *commas:
			*at = c.list(name)
		case toggle:
			at(c.on(name))
		case once:
			err = at(c.text(name))
		case each:
			for _, value := range c.list(name) {
				err = cmp.Or(err, at(value))
			}
		case content:
			var data []byte
			if c.text(name) != "" {
				data, err = c.read(c.text(name))
			}
			err = cmp.Or(err, at(c.text(name), data))
		default:
			panic("the flag " + name + " sets no known type")
		}
		if err != nil {
			return fmt.Errorf("--%s: %w", name, err)
		}
	}
	return nil
}

func anyGiven(c *call, flags []flag) bool {
	return slices.ContainsFunc(flags, func(f flag) bool { return c.given(f.long()) })
}

// made returns what p points to, after making it if need be.
func made[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}

// pair takes NAME=VALUE. Its error does not repeat the text, which may be a secret.
func pair(take func(name, value string) error) each {
	return func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			return errors.New("want NAME=VALUE")
		}
		return take(name, value)
	}
}

func entries(m *map[string]string) each {
	return pair(func(name, value string) error {
		if *m == nil {
			*m = map[string]string{}
		}
		(*m)[name] = value
		return nil
	})
}

// upsert replaces the item that has the same key, or else adds the item.
func upsert[T any](list *[]T, item T, key func(T) string) {
	if i := slices.IndexFunc(*list, func(held T) bool { return key(held) == key(item) }); i >= 0 {
		(*list)[i] = item
	} else {
		*list = append(*list, item)
	}
}

// without removes the items that have a key.
func without[T any](list *[]T, key func(T) string) each {
	return func(unwanted string) error {
		*list = slices.DeleteFunc(*list, func(held T) bool { return key(held) == unwanted })
		return nil
	}
}

func itself(text string) string { return text }
