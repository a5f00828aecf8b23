package notify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"text/template"

	"github.com/plumbcd/plumb/internal/gotemplate"
	"github.com/plumbcd/plumb/internal/notify/service"
	"github.com/plumbcd/plumb/manifest"
)

var (
	functions   = sync.OnceValue(gotemplate.Functions)
	fieldLimits = gotemplate.Limits{Size: 1 << 20, Time: attemptTimeout}
)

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
	gotemplate.EachList(root, markValues)
	gotemplate.Bound(root)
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
func (c *config) render(
	ctx context.Context, names []string, to receiver, vars map[string]any,
) (service.Message, error) {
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
		merged, err = renderOver(ctx, merged, map[string]any{"message": t["message"], "block": t.Get(path...)}, vars)
		if err != nil {
			return service.Message{}, err
		}
	}
	parts, _ := merged.(map[string]any)
	text, _ := parts["message"].(string)
	return service.Message{Recipient: to.recipient, Text: text, Block: manifest.Object(parts).Map("block")}, nil
}

func renderOver(ctx context.Context, earlier, node any, vars map[string]any) (_ any, err error) {
	switch node := node.(type) {
	case nil:
		return earlier, nil
	case *template.Template:
		var out output
		if err := fieldLimits.Execute(ctx, node, &out, vars); err != nil {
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
			if merged[key], err = renderOver(ctx, merged[key], child, vars); err != nil {
				return nil, err
			}
		}
		return merged, nil
	case []any:
		list := make([]any, len(node))
		for i, child := range node {
			if list[i], err = renderOver(ctx, nil, child, vars); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	return node, nil
}
