package tool

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/plumbcd/plumb/internal/source"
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

// Secrets are texts that no message may hold.
type Secrets []string

// Add takes in each string and number in a JSON value, in the forms in which a message could show it.
func (s *Secrets) Add(value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			s.Add(child)
		}
	case []any:
		for _, child := range value {
			s.Add(child)
		}
	case int64:
		*s = append(*s, fmt.Sprint(value), fmt.Sprint(float64(value))) // Helm reads each number as a float
	case float64:
		*s = append(*s, fmt.Sprint(value))
	case string:
		quoted := strconv.Quote(value)
		*s = append(*s, value, quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(value)))
		*s = append(*s, strings.Split(value, "\n")...)
		if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
			*s = append(*s, string(plain))
		}
	}
}

// Replacer returns what takes the secrets out of a text.
func (s Secrets) Replacer() *strings.Replacer {
	const shortest = 3 // a shorter text would garble each message, and is soon guessed
	var pairs []string
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	for _, secret := range slices.SortedFunc(slices.Values(s), longestFirst) {
		if secret = strings.TrimSpace(secret); len(secret) >= shortest {
			pairs = append(pairs, secret, "***")
		}
	}
	return strings.NewReplacer(pairs...)
}

// Hide returns the faults of err without the secrets or the credentials in URLs, and cut to a readable length.
func (s Secrets) Hide(err error) error {
	const longestMessage = 500
	hide, faults := s.Replacer(), FaultsOf(err)
	urls := regexp.MustCompile(`https?://[^\s'"]*[^\s'":]`)
	for i, f := range faults {
		message := urls.ReplaceAllStringFunc(hide.Replace(f.Message), source.RedactURL)
		message = strings.Join(strings.Fields(message), " ")
		faults[i].Object, faults[i].Message = hide.Replace(f.Object), manifest.Summary(longestMessage, errors.New(message))
	}
	return Join(faults)
}
