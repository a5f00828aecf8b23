package notify

import (
	"bytes"
	"strings"
	"text/template/parse"

	"github.com/go-json-experiment/json/jsontext"
)

// valueMark is put before each action that prints. An output knows it by its address, which no text can imitate.
var valueMark = []byte{0}

func markValues(list *parse.ListNode) {
	var nodes []parse.Node
	for _, node := range list.Nodes {
		// An action that mentions a quote, as in join "\",\"", writes JSON's syntax on purpose.
		if action, ok := node.(*parse.ActionNode); ok && len(action.Pipe.Decl) == 0 &&
			!strings.Contains(action.String(), `\"`) && !strings.Contains(action.String(), "`") {
			nodes = append(nodes, &parse.TextNode{NodeType: parse.NodeText, Text: valueMark})
		}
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
