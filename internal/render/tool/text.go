package tool

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/plumbcd/plumb/manifest"
)

// UTF8 returns a text file as UTF-8, without a byte order mark.
func UTF8(data []byte) []byte {
	if len(data) == 0 || data[0] < utf8.RuneSelf { // no mark, so no copy
		return data
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // bad sequences are replaced, not refused
	return text
}

// Pack takes the results of manifest.Decode. Like that, it returns the sound objects even with an error.
func Pack(manifests []manifest.Manifest, err error) ([]manifest.Packed, error) {
	packed := make([]manifest.Packed, 0, len(manifests))
	for _, m := range manifests {
		if p, fault := m.Pack(); fault == nil {
			packed = append(packed, p)
		} else {
			err = errors.Join(err, m.Fault(nil, fault))
		}
	}
	return packed, err
}

// asYAML returns JSON that a YAML parser reads alike: without characters that it refuses, or takes for line ends.
func asYAML(value any) ([]byte, error) {
	data, err := json.Marshal(value, jsonv1.DefaultOptionsV1()) // Kustomize's types rely on the old omitempty
	escaped := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if r >= 0x7f && r <= 0xffff {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped, err
}

// CheckSize refuses more objects than one application may have.
func CheckSize(manifests []manifest.Packed) error {
	size := 0
	for _, m := range manifests {
		size += len(m.JSON)
	}
	if size > MaxSize {
		return fmt.Errorf("the objects take more than the limit of %d MiB", MaxSize>>20)
	}
	return nil
}

// documents cuts text wherever a line starts with ---, as Helm does, and gives each part with the line of its start.
func documents(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for line := 1; text != ""; {
			text = strings.TrimPrefix(text, "---")
			end := strings.Index(text, "\n---") + 1
			if end == 0 {
				end = len(text)
			}
			if doc := text[:end]; strings.TrimSpace(doc) != "" && !yield(line, doc) {
				return
			}
			line, text = line+strings.Count(text[:end], "\n"), text[end:]
		}
	}
}

// lineOf returns the line at which a YAML file sets a path, or else the nearest field around it.
func lineOf(file File, path manifest.Path) int {
	text := bytes.ReplaceAll(UTF8(file.Data), []byte("\r\n"), []byte("\n"))
	return manifest.Manifest{Origin: manifest.Origin{Line: 1, Text: string(text)}}.Line(path)
}

// syntaxOr prefers the faults of a file's syntax to a library's error, which has no line and may quote a value.
func syntaxOr(file File, problem string) error {
	if _, err := manifest.DecodeValues(file.Name, file.Data); err != nil {
		return err
	}
	return &manifest.Error{File: file.Name, Err: errors.New(problem)}
}
