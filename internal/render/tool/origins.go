package tool

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

// origins finds where the objects of a build were written. Kustomize can track that, but at a cost to each of its
// steps, so objects are matched by kind and name: a build only adds prefixes and suffixes, unless a patch renames.
type origins struct {
	byKind map[string][]*written
	files  []File
}

// hashLetters make up the suffix of a generated name.
const hashLetters = "2456789bcdfghkmt"

type written struct {
	namespace, name string
	origin          manifest.Origin
	taken           bool
}

func (o *origins) add(kind, namespace, name string, origin manifest.Origin) {
	if o.byKind == nil {
		o.byKind = map[string][]*written{}
	}
	o.byKind[kind] = append(o.byKind[kind], &written{namespace: namespace, name: name, origin: origin})
}

func (o *origins) addFile(file File) {
	o.files = append(o.files, file)
	for line, doc := range documents(strings.ReplaceAll(string(file.Data), "\r\n", "\n")) {
		if rest, found := strings.CutPrefix(doc, "\n"); found {
			line, doc = line+1, rest
		}
		if kind, namespace, name := identify(doc); kind != "" && name != "" && !strings.HasSuffix(kind, "List") {
			o.add(kind, namespace, name, manifest.Origin{File: file.Name, Line: line, Text: doc})
			continue
		}
		manifests, _ := manifest.Decode(file.Name, []byte(doc)) // faults count only if the build fails
		for _, m := range manifests {
			m.Origin.Line += line - 1
			o.add(m.Object.Kind(), m.Object.Namespace(), m.Object.Name(), m.Origin)
		}
	}
}

func (o *origins) addGenerated(k *kustomization) {
	for i, g := range k.generatorArgs() {
		kind, at := "ConfigMap", manifest.Fields("configMapGenerator").Item(i, "")
		if before := len(k.ConfigMapGenerator); i >= before {
			kind, at = "Secret", manifest.Fields("secretGenerator").Item(i-before, "")
		}
		if g.Behavior == "" || g.Behavior == "create" {
			o.add(kind, g.Namespace, g.Name, manifest.Origin{File: k.file.Name, Line: lineOf(k.file, at)})
		}
	}
}

// identify reads the kind and name of a document in the usual block style, without parsing it.
func identify(doc string) (kind, namespace, name string) {
	scalar := func(text string) string {
		text, _, _ = strings.Cut(strings.TrimSpace(text), " #")
		if text = strings.Trim(text, `"' `); strings.ContainsAny(text, "&*!|>{") {
			return ""
		}
		return text
	}
	inMetadata, indent := false, 0
	for line := range strings.Lines(doc) {
		text := strings.TrimLeft(line, " ")
		if text == "" || text[0] == '\n' || text[0] == '#' {
			continue
		}
		key, value, _ := strings.Cut(text, ":")
		switch depth := len(line) - len(text); {
		case depth == 0 && kind != "" && name != "":
			return kind, namespace, name
		case depth == 0:
			if inMetadata = key == "metadata"; key == "kind" {
				kind = scalar(value)
			}
		case inMetadata && (indent == 0 || depth == indent):
			if indent = depth; key == "name" {
				name = scalar(value)
			} else if key == "namespace" {
				namespace = scalar(value)
			}
		}
	}
	return kind, namespace, name
}

// decode reads built objects, and gives each its origin, or else only the fallback file.
func (o *origins) decode(objects [][]byte, fallback string) ([]manifest.Manifest, error) {
	var manifests []manifest.Manifest
	var faults []error
	for _, object := range objects {
		decoded, err := manifest.DecodeRendered(fallback, object)
		manifests, faults = append(manifests, decoded...), append(faults, err)
	}
	// Longer names choose first: under the prefix "a-", the object written as "a-b" is not the one now named so.
	order := make([]*manifest.Manifest, len(manifests))
	for i := range manifests {
		order[i] = &manifests[i]
	}
	slices.SortStableFunc(order, func(a, b *manifest.Manifest) int {
		return cmp.Compare(len(b.Object.Name()), len(a.Object.Name()))
	})
	for _, m := range order {
		if m.Origin = o.take(m.Object); m.Origin.File == "" {
			m.Origin.File = fallback
		}
	}
	return manifests, errors.Join(faults...)
}

// take returns the origin that fits an object best, or none if two different ones fit equally.
func (o *origins) take(object manifest.Object) manifest.Origin {
	var best *written
	name, namespace, bestScore, tied := object.Name(), object.Namespace(), 0, false
	if i := len(name) - len("-0123456789"); i > 0 && name[i] == '-' && strings.Trim(name[i+1:], hashLetters) == "" {
		name = name[:i]
	}
	for _, w := range o.byKind[object.Kind()] {
		if w.taken || !strings.Contains(name, w.name) {
			continue
		}
		score := 2 * len(w.name)
		if w.namespace == namespace {
			score++
		}
		if score > bestScore {
			best, bestScore, tied = w, score, false
		} else if score == bestScore && best != nil {
			tied = tied || w.origin.File != best.origin.File || w.origin.Line != best.origin.Line
		}
	}
	if best == nil || tied {
		return manifest.Origin{}
	}
	best.taken = true
	return best.origin
}
