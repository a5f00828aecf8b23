package notify

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/template"
	"text/template/parse"

	"github.com/Masterminds/sprig/v3"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/notify/service"
	"github.com/plumbcd/plumb/manifest"
)

// maxText bounds one rendered field.
const maxText = 1 << 20

// functions leaves out what would let a template read Plumb's environment or reach the network.
var functions = sync.OnceValue(func() template.FuncMap {
	all := sprig.TxtFuncMap()
	for _, name := range []string{"env", "expandenv", "getHostByName"} {
		delete(all, name)
	}
	return all
})

// Where a GitHub block names no commit, it is about the last sync of the first source.
var githubDefaults = map[string]string{
	"repoURLPath": `{{ (.app.spec.source | default (first (.app.spec.sources | default list))).repoURL }}`,
	"revisionPath": `{{ with .app.status.operationState.syncResult }}` +
		`{{ .revision | default (first (.revisions | default list)) }}{{ end }}`,
}

// compileTemplate returns a template's YAML with each text replaced by its *template.Template.
func compileTemplate(key, text string) (manifest.Object, error) {
	tree, err := decodeMap(key, text)
	if err != nil {
		return nil, err
	}
	if github := tree.Map("github"); github != nil {
		for field, value := range githubDefaults {
			if github.String(field) == "" {
				github[field] = value
			}
		}
	}
	root := template.New(key).Funcs(functions())
	_, err = mapLeaves(key, map[string]any(tree), func(path string, leaf any) (any, error) {
		return root.New(path).Parse(fmt.Sprint(leaf))
	})
	for _, t := range root.Templates() {
		markValues(t.Root)
	}
	return tree, err
}

// mapLeaves replaces, in place, each value that is no map, list, boolean or null.
func mapLeaves(path string, node any, replace func(path string, leaf any) (any, error)) (_ any, err error) {
	switch node := node.(type) {
	case nil, bool:
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			if node[key], err = mapLeaves(path+"."+key, node[key], replace); err != nil {
				return nil, err
			}
		}
	case []any:
		for i := range node {
			if node[i], err = mapLeaves(fmt.Sprintf("%s[%d]", path, i), node[i], replace); err != nil {
				return nil, err
			}
		}
	default:
		return replace(path, node)
	}
	return node, nil
}

// render fills in the parts of templates that one service reads. Where two have the same field, the later wins.
func (c *config) render(names []string, to receiver, vars map[string]any) (service.Message, error) {
	path := []string{c.services[to.service].kind}
	if path[0] == "webhook" {
		path = append(path, to.service)
	}
	var merged any
	for _, name := range names {
		t := c.templates[name]
		if t == nil {
			return service.Message{}, fmt.Errorf("template.%s is missing or has a fault", name)
		}
		var err error
		merged, err = renderOver(merged, map[string]any{"message": t["message"], "block": t.Get(path...)}, vars)
		if err != nil {
			return service.Message{}, err
		}
	}
	parts, _ := merged.(map[string]any)
	text, _ := parts["message"].(string)
	return service.Message{Recipient: to.recipient, Text: text, Block: manifest.Object(parts).Map("block")}, nil
}

func renderOver(earlier, node any, vars map[string]any) (_ any, err error) {
	switch node := node.(type) {
	case nil:
		return earlier, nil
	case *template.Template:
		var out output
		if err := node.Execute(&out, vars); err != nil {
			return nil, err
		}
		if out.plain.Len() == 0 && earlier != nil {
			return earlier, nil
		}
		return out.text(), nil
	case map[string]any:
		merged, _ := earlier.(map[string]any)
		if merged == nil {
			merged = map[string]any{}
		}
		for key, child := range node {
			if merged[key], err = renderOver(merged[key], child, vars); err != nil {
				return nil, err
			}
		}
		return merged, nil
	case []any:
		list := make([]any, len(node))
		for i, child := range node {
			if list[i], err = renderOver(nil, child, vars); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	return node, nil
}

// valueMark is put before each action that prints. An output knows it by its address, which no text can imitate.
var valueMark = []byte{0}

func markValues(list *parse.ListNode) {
	if list == nil {
		return
	}
	var nodes []parse.Node
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.ActionNode:
			// An action that mentions a quote, as in join "\",\"", writes JSON's syntax on purpose.
			if len(node.Pipe.Decl) == 0 && !strings.Contains(node.String(), `\"`) &&
				!strings.Contains(node.String(), "`") {
				nodes = append(nodes, &parse.TextNode{NodeType: parse.NodeText, Text: valueMark})
			}
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		markValues(branch.List)
		markValues(branch.ElseList)
		nodes = append(nodes, node)
	}
	list.Nodes = nodes
}

// An output keeps text as text where a template writes JSON. Templates commonly have "value": "{{.message}}", which a
// quote or a line break in the message would break, or turn into other fields.
type output struct {
	plain, escaped           bytes.Buffer
	isValue, quoted, slashed bool
}

func (o *output) Write(p []byte) (int, error) {
	if len(p) == 1 && &p[0] == &valueMark[0] {
		o.isValue = true
		return 1, nil
	}
	if o.plain.Len()+len(p) > maxText {
		return 0, fmt.Errorf("a template's output is larger than %d MiB", maxText>>20)
	}
	o.plain.Write(p)
	text := p
	// A value that is valid as it stands may have been escaped by the template, and does no harm.
	if o.isValue && o.quoted && !jsontext.Value(`"`+string(p)+`"`).IsValid() {
		quoted, _ := jsontext.AppendQuote(nil, p) // invalid UTF-8 is replaced, and reported
		text = quoted[1 : len(quoted)-1]
	}
	o.isValue = false
	o.escaped.Write(text)
	for _, c := range text {
		o.quoted = o.quoted != (c == '"' && !o.slashed)
		o.slashed = c == '\\' && !o.slashed
	}
	return len(p), nil
}

func (o *output) text() string {
	value := jsontext.Value(o.escaped.Bytes())
	if kind := value.Kind(); (kind == '{' || kind == '[') && value.IsValid(jsontext.AllowDuplicateNames(true)) {
		return o.escaped.String()
	}
	return o.plain.String()
}
