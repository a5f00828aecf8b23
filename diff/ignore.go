package diff

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/itchyny/gojq"

	"github.com/plumbcd/plumb/manifest"
)

// jqLimit is how long one expression may run on one object.
const jqLimit = time.Second

// A Rule names fields whose differences do not count, as an entry of Argo CD's ignoreDifferences does.
type Rule struct {
	JSONPointers []string // such as /spec/replicas
	JQPaths      []string // such as .spec.containers[] | select(.name == "web") | .image
	Managers     []string // field managers, whose fields are meant
}

// An Ignore is a set of rules, ready for use. A nil *Ignore ignores nothing. It is safe for concurrent use.
type Ignore struct {
	pointers [][]string
	queries  []query
	managers []string
}

type query struct {
	text string
	code *gojq.Code
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// NewIgnore compiles rules. It returns nil if they name nothing. With an error, which lists each faulty pointer and
// expression, it returns the rest of the rules.
func NewIgnore(rules ...Rule) (*Ignore, error) {
	var ignore Ignore
	var faults []error
	for _, rule := range rules {
		ignore.managers = append(ignore.managers, rule.Managers...)
		for _, pointer := range rule.JSONPointers {
			if !strings.HasPrefix(pointer, "/") {
				faults = append(faults, fmt.Errorf("the JSON pointer %s must start with a slash", brief(pointer)))
				continue
			}
			tokens := strings.Split(pointer[1:], "/")
			for i, token := range tokens {
				tokens[i] = unescapePointer.Replace(token)
			}
			ignore.pointers = append(ignore.pointers, tokens)
		}
		for _, text := range rule.JQPaths {
			if code, err := compile(text); err != nil {
				faults = append(faults, fmt.Errorf("the jq expression %s: %w", brief(text), err))
			} else {
				ignore.queries = append(ignore.queries, query{text, code})
			}
		}
	}
	if len(ignore.pointers)+len(ignore.queries)+len(ignore.managers) == 0 {
		return nil, errors.Join(faults...)
	}
	return &ignore, errors.Join(faults...)
}

func compile(text string) (*gojq.Code, error) {
	parsed, err := gojq.Parse("path(" + text + "\n)")
	if err != nil {
		return nil, err
	}
	return gojq.Compile(parsed)
}

// marks is a tree of the paths that rules name in one object. List items go by their index, in decimal.
type marks struct {
	all      bool
	children map[string]*marks
}

func (m *marks) add(path []string) {
	for _, token := range path {
		if m.children == nil {
			m.children = map[string]*marks{}
		}
		if m.children[token] == nil {
			m.children[token] = &marks{}
		}
		m = m.children[token]
	}
	m.all = true
}

func (m *marks) covers() bool { return m != nil && m.all }

func (m *marks) child(token string) *marks {
	if m == nil || m.all {
		return m
	}
	return m.children[token]
}

// mark finds the paths that the rules name in o. An expression that fails on the object, as one does that iterates
// over an absent list, names what it had found by then. Only running out of time is an error.
func (i *Ignore) mark(o manifest.Object) (*marks, error) {
	m := &marks{}
	if i == nil {
		return m, nil
	}
	for _, pointer := range i.pointers {
		m.add(pointer)
	}
	if len(i.queries) == 0 {
		return m, nil
	}
	var faults []error
	input := forJQ(map[string]any(o))
	for _, q := range i.queries {
		paths, err := q.run(input)
		if err != nil {
			faults = append(faults, err)
		}
		for _, path := range paths {
			m.addFound(nil, path, input)
		}
	}
	return m, errors.Join(faults...)
}

func (q query) run(input any) (paths [][]any, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), jqLimit)
	defer cancel()
	for results := q.code.RunWithContext(ctx, input); ; {
		result, more := results.Next()
		if ctx.Err() != nil {
			return nil, fmt.Errorf("the jq expression %s ran for more than %v", brief(q.text), jqLimit)
		}
		path, ok := result.([]any)
		if !more || !ok {
			return paths, nil
		}
		paths = append(paths, path)
	}
}

// addFound adds a path as jq gives it, in which an index may count from the end, or be a slice.
func (m *marks) addFound(tokens []string, path []any, value any) {
	if len(path) == 0 {
		m.add(tokens)
		return
	}
	fields, _ := value.(map[string]any)
	items, _ := value.([]any)
	position := func(at any, otherwise int) int {
		if i, ok := at.(int); ok && i < 0 {
			return i + len(items)
		} else if ok {
			return i
		}
		return otherwise
	}
	from, to := position(path[0], -1), position(path[0], -1)+1
	switch token := path[0].(type) {
	case string:
		m.addFound(append(tokens, token), path[1:], fields[token])
	case map[string]any:
		from, to = position(token["start"], 0), position(token["end"], len(items))
		if len(path) > 1 { // what follows indexes the slice
			if i, ok := path[1].(int); ok && i >= 0 && from+i < to {
				m.addFound(tokens, append([]any{from + i}, path[2:]...), value)
			}
			return
		}
	}
	for i := max(from, 0); i < min(to, len(items)); i++ {
		m.addFound(append(tokens, strconv.Itoa(i)), path[1:], items[i])
	}
}

// forJQ copies a value into the types that gojq knows.
func forJQ(value any) any {
	switch value := value.(type) {
	case map[string]any:
		out := make(map[string]any, len(value))
		for name, child := range value {
			if name != "managedFields" {
				out[name] = forJQ(child)
			}
		}
		return out
	case []any:
		out := make([]any, len(value))
		for i, item := range value {
			out[i] = forJQ(item)
		}
		return out
	case int64:
		return int(value)
	}
	return value
}
