package generate

import (
	"errors"
	"strings"
	"sync"
	"text/template"

	"github.com/gosimple/slug"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/gotemplate"
)

const (
	maxNameLength = 253
	slugLength    = 50
)

var functions = sync.OnceValue(func() template.FuncMap {
	all := gotemplate.Functions()
	all["normalize"], all["slugify"] = normalize, slugify
	all["fromYaml"], all["fromYamlArray"] = fromYAML(map[string]any{}), fromYAML([]any{})
	all["toYaml"] = func(value any) (string, error) {
		text, err := yaml.Marshal(value)
		return strings.TrimSuffix(string(text), "\n"), err
	}
	return all
})

func fromYAML[T any](empty T) func(string) (T, error) {
	return func(text string) (T, error) {
		value, _ := plain(empty).(T)
		err := yaml.Unmarshal([]byte(text), &value)
		return value, err
	}
}

// normalize makes a text fit for the name of an object.
func normalize(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == '.' || r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(name))
	return strings.Trim(shortened(name, maxNameLength), "-.")
}

func shortened(text string, length int) string { return text[:min(len(text), length)] }

// slugify takes a name, and before it optionally a length and whether to cut only between words.
func slugify(args ...any) (string, error) {
	name, length, betweenWords := "", slugLength, true
	for i, arg := range args {
		var ok bool
		switch i {
		case len(args) - 1:
			name, ok = arg.(string)
		case 0:
			length, ok = arg.(int)
		case 1:
			betweenWords, ok = arg.(bool)
		}
		if !ok || length < 0 {
			return "", errors.New("the arguments are [length [true or false]] name")
		}
	}
	if name = normalize(name); !betweenWords {
		name = shortened(name, length)
	}
	return slugOf(name, length), nil
}

// slugOf cuts a slug itself, since the library takes its length from a global variable.
func slugOf(name string, length int) string {
	name = slug.Make(strings.ReplaceAll(name, "_", "-"))
	if len(name) <= length || length == 0 {
		return name
	}
	if dash := strings.LastIndex(name[:length+1], "-"); dash >= 0 {
		return name[:dash]
	}
	return name[:length]
}
