package render

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render/plugin"
	"github.com/plumbcd/plumb/internal/render/tool"
	"github.com/plumbcd/plumb/manifest"
)

func (p *part) plugins() *plugin.Set {
	p.learn(0, factPlugins)
	return p.renderer.plugins.Load()
}

// discover returns the block that names the first plugin to claim the source, if any does.
func (p *part) discover() (*argo.Plugin, error) {
	set := p.plugins()
	if set.Err != nil { // any source could be that plugin's, and reading it as plain files could prune its objects
		p.volatile = true
		return nil, set.Err
	}
	for _, candidate := range set.Plugins {
		if candidate.Discover.IsSet() {
			if claimed, err := p.claims(candidate); claimed || err != nil {
				p.discovered = true
				return &argo.Plugin{Name: candidate.Name}, err
			}
		}
	}
	return nil, nil
}

func (p *part) claims(candidate plugin.Plugin) (bool, error) {
	// Only find.glob knows **.
	pattern := cmp.Or(strings.ReplaceAll(candidate.Discover.FileName, "**", "*"), candidate.Discover.Find.Glob)
	if pattern == "" {
		output, err := p.callPlugin(candidate, plugin.Find)
		return strings.TrimSuffix(string(output), "\n") != "", err
	}
	at := below(p.dir, pattern)
	if !strings.ContainsAny(pattern, "*?[{") {
		_, err := p.stat(at, presence)
		return err == nil, nil
	}
	matches, err := p.glob(at)
	return len(matches) > 0, err
}

func (p *part) generate() ([]manifest.Packed, error) {
	name := p.Plugin.Name
	if name == "" {
		found, err := p.discover()
		if err != nil {
			return nil, err
		} else if found == nil {
			return nil, fmt.Errorf("no plugin claims %s; set plugin.name", p.dir.Path)
		}
		name = found.Name
	}
	set := p.plugins()
	i := slices.IndexFunc(set.Plugins, func(candidate plugin.Plugin) bool { return candidate.Name == name })
	if i < 0 {
		return nil, errors.Join(fmt.Errorf("no sidecar serves the plugin %s", name), set.Err)
	}
	chosen := set.Plugins[i]
	if chosen.Discover.IsSet() && !p.discovered {
		if claimed, err := p.claims(chosen); !claimed {
			return nil, cmp.Or(err, fmt.Errorf("the discover rule of the plugin %s does not match %s", name, p.dir.Path))
		}
	}
	if chosen.ProvideGitCreds {
		p.warn("provideGitCreds of the plugin %s is not honoured: plugins get no credentials", name)
	}
	output, err := p.callPlugin(chosen, plugin.Generate)
	if err != nil {
		return nil, err
	}
	return tool.Pack(manifest.DecodeRendered(p.dir.Path, output))
}

// callPlugin hands over the whole tree and every variable, so the render depends on them all.
func (p *part) callPlugin(chosen plugin.Plugin, step plugin.Step) ([]byte, error) {
	if root, _ := p.stat(tool.Place{Tree: p.dir.Tree, Path: "."}, subtree); root.ID == "" {
		p.volatile = true
	}
	apis := p.req.APIVersions
	p.record.allAPIs = &apis
	cluster := map[string]string{"KUBE_VERSION": "", "KUBE_API_VERSIONS": strings.Join(apis, ",")}
	if v, err := version.ParseGeneric(p.learn(0, factKubeVersion)); err == nil {
		cluster["KUBE_VERSION"] = v.String()
	}
	var env []string
	for name, value := range cluster {
		env = append(env, name+"="+value)
	}
	for _, name := range variables {
		env = append(env, variablePrefix+name+"="+p.learn(p.dir.Tree, name))
	}
	if p.Plugin != nil {
		for _, entry := range p.Plugin.Env {
			value := os.Expand(entry.Value, func(name string) string { return cmp.Or(cluster[name], p.variable(name)) })
			env = append(env, "ARGOCD_ENV_"+entry.Name+"="+value)
		}
		env = append(env, plugin.ParameterEnv(p.Plugin.Parameters)...)
	}
	output, err := chosen.Run(p.ctx, plugin.Call{Step: step, Dir: p.dir.Path, Env: env}, p.trees[p.dir.Tree])
	if err != nil {
		p.volatile = true // a plugin may depend on anything
		return nil, fileFault(p.dir.Path, fmt.Errorf("plugin %s: %w", chosen.Name, err))
	}
	return output, nil
}
