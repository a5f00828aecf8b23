package tool

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

const restricted = "is outside the kustomization's folder; move it, or add " +
	"--load-restrictor LoadRestrictionsNone to kustomize.buildOptions in argocd-cm"

// invalid rewords the error of a kustomization that does not decode.
func (k *kustomization) invalid(err error) error {
	if _, err := manifest.DecodeValues(k.file.Name, k.file.Data); err != nil {
		return err
	}
	fault := &manifest.Error{File: k.file.Name, Err: errors.New("this is no valid kustomization")}
	mistyped := regexp.MustCompile(`cannot unmarshal (\w+).* into Go (?:struct field \w*\.(\S+)|value) of type (\S+)`)
	if _, field, unknown := strings.Cut(err.Error(), "unknown field "); unknown {
		fault.Err = errors.New("a kustomization has no field " + field)
		key := regexp.MustCompile(`\b` + regexp.QuoteMeta(strings.Trim(field, `"`)) + `"?:`)
		if at := key.FindIndex(k.file.Data); at != nil {
			fault.Line = 1 + strings.Count(string(k.file.Data[:at[0]]), "\n")
		}
	} else if m := mistyped.FindStringSubmatch(err.Error()); m != nil && m[2] != "" {
		wanted := "a map"
		for prefix, name := range map[string]string{
			"[]": "a list", "string": "a string; quote it", "int": "a whole number", "bool": "true or false",
		} {
			if strings.HasPrefix(m[3], prefix) {
				wanted = name
			}
		}
		// The decoder names embedded Go types among the fields.
		fault.Path = manifest.Fields(slices.DeleteFunc(strings.Split(m[2], "."), func(s string) bool { return s < "a" })...)
		fault.Line = lineOf(k.file, fault.Path)
		fault.Err = fmt.Errorf("holds a value of type %s, but wants %s", m[1], wanted)
	}
	return fault
}

// explain turns the error of a build into faults with a place. Kustomize's own has none, and may print whole objects.
func (o *overlay) explain(err error) error {
	var secrets Secrets
	var faults []error
	for _, file := range o.origins.files {
		manifests, err := manifest.Decode(file.Name, file.Data)
		faults = append(faults, manifest.Split(err)...)
		for _, m := range manifests {
			secrets.AddObject(m.Object)
			for _, repeat := range m.DuplicateKeys() {
				faults = append(faults, m.Fault(repeat.Path, errors.New("is set twice, which Kustomize refuses")))
			}
		}
	}
	for _, k := range o.visited {
		faults = append(faults, o.checkFiles(k, &secrets)...)
	}
	if len(faults) > 0 {
		return errors.Join(faults...)
	}
	trace, blamed := o.shown(err.Error()), o.visited[0]
	for _, k := range o.visited { // parents come first, so the innermost is left
		if strings.Contains(err.Error(), "of path '"+k.dir+"'") {
			blamed = k
		}
	}
	return secrets.Hide(blamed.fault(nil, errors.New(lastCause(trace))))
}

// checkFiles reads the patches and generator inputs of a kustomization, and adds the secrets among them.
func (o *overlay) checkFiles(k *kustomization, secrets *Secrets) (faults []error) {
	load := func(field string, i int, name string) File {
		file, err := o.load(k, name)
		if err != nil {
			faults = append(faults, k.fault(manifest.Fields(field).Item(i, ""), err))
		}
		return file
	}
	addPatch := func(field string, i int, name, text string, ofSecret bool) {
		if name != "" {
			file := load(field, i, name)
			_, err := manifest.DecodeValues(file.Name, file.Data)
			text, faults = string(file.Data), append(faults, manifest.Split(err)...)
		} else if _, err := manifest.DecodeValues("patch", []byte(text)); err != nil {
			faults = append(faults, k.fault(manifest.Fields(field).Item(i, ""), manifest.Split(err)[0]))
		}
		secrets.addPatch(text, ofSecret)
	}
	for i, p := range k.Patches {
		addPatch("patches", i, p.Path, p.Patch, p.Target != nil && p.Target.Kind == "Secret")
	}
	for i, p := range k.PatchesJson6902 { //nolint:staticcheck // still in use
		addPatch("patchesJson6902", i, p.Path, p.Patch, p.Target != nil && p.Target.Kind == "Secret")
	}
	for i, p := range k.PatchesStrategicMerge { //nolint:staticcheck // still in use
		if isInline(string(p)) {
			addPatch("patchesStrategicMerge", i, "", string(p), false)
		} else {
			addPatch("patchesStrategicMerge", i, string(p), "", false)
		}
	}
	for i, g := range k.generatorArgs() {
		field, lines := "configMapGenerator", slices.Clone(g.LiteralSources)
		if before := len(k.ConfigMapGenerator); i >= before {
			field, i = "secretGenerator", i-before
		}
		for _, name := range g.FileSources {
			lines = append(lines, string(load(field, i, name[strings.Index(name, "=")+1:]).Data))
		}
		for _, name := range g.EnvSources {
			lines = append(lines, strings.Split(string(load(field, i, path.Clean(name)).Data), "\n")...)
		}
		for _, line := range lines {
			if _, value, _ := strings.Cut(line, "="); field == "secretGenerator" {
				secrets.Add([]any{line, value})
			}
		}
	}
	return faults
}

// lastCause drops the wrappers of Kustomize's error, and the objects and patches that it quotes.
func lastCause(trace string) string {
	for _, rule := range [][2]string{
		{`(?s)^.*(recursed (accumulation of|merging from) path|couldn't make target for path) '[^']*': `, ""},
		{`(?s)^(accumulating \w+: |accumulateDirectory: "?)+`, ""},
		{`(?s)^accumulation err='(.*)': must build at directory.*`, "$1"},
		{"(?s)trouble configuring builtin (\\w+) with config: `.*\n`", "$1"},
		{`\[patch: "(\\.|[^"\\])*"\]`, "an inline patch"},
		{`security; file '([^']*)' is not in or below '[^']*'`, "$1 " + restricted},
		{`(?s)(literal sources|env source files:|file sources:) \[.*?\]:`, "$1:"},
		{`(?s)line \[[\d ]*\] has invalid utf8.*`, "a line is not UTF-8"},
		{`merging from generator &\{[^}]*\}: `, ""},
		{`id resid\.ResId\{.*Kind:"(\w+)".*Name:"([^"]*)", Namespace:"[^"]*"\}`, "$1 $2"},
		{`; failed to find unique target for patch .*`, ""},
		{`(?s)(obj|in object|node contents:)\s*['{\n].*`, "an object"},
		{`(?s)(map\[|\{\\?"|apiVersion: ).*`, "…"},
		{`\\?"$`, ""},
	} {
		trace = regexp.MustCompile(rule[0]).ReplaceAllString(trace, rule[1])
	}
	return trace
}
