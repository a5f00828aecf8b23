package source

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxIndexSize = 512 << 20
	maxIndexLine = 16 << 20
	maxIndexKept = 32 << 20 // the YAML parser needs about twenty times this
)

// A chartIndex is the little of index.yaml that is needed to find a chart.
type chartIndex struct {
	APIVersion string                    `json:"apiVersion" yaml:"apiVersion"`
	Entries    map[string][]chartVersion `json:"entries"    yaml:"entries"`
	etag       string
}

type chartVersion struct {
	Version string   `json:"version" yaml:"version"`
	URLs    []string `json:"urls"    yaml:"urls"`
}

func readIndex(in io.Reader) (*chartIndex, error) {
	text := bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), 64<<10)
	var index chartIndex
	var err error
	if start, _ := text.Peek(64); bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		err = json.UnmarshalRead(text, &index, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	} else {
		var kept []byte
		if kept, err = thinIndex(text); err != nil {
			return nil, err
		}
		err = yaml.Unmarshal(kept, &index)
	}
	if _, mistyped := errors.AsType[*yaml.TypeError](err); mistyped && index.Entries != nil {
		err = nil // as in Helm, one bad entry leaves the others usable
	} else if mistyped || err == nil && index.Entries == nil && index.APIVersion == "" {
		err = errors.New("it is not the index of a Helm repository")
	}
	return &index, err
}

// thinIndex blanks the fields of each version that are not needed. They are nine tenths of an index, and parsing them
// would take hundreds of megabytes. Lines keep their numbers, and what is not plainly such a field stays.
func thinIndex(in io.Reader) ([]byte, error) {
	var kept []byte
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxIndexLine)
	dash, field := -1, -1 // the columns of the current version's dash, and of its fields
	dropping := false
	for lines.Scan() {
		line := lines.Bytes()
		text := bytes.TrimLeft(line, " ")
		column := len(line) - len(text)
		isItem := bytes.HasPrefix(text, []byte("- ")) || string(text) == "-"
		switch {
		case len(text) == 0 || text[0] == '#':
		case isItem && (dash < 0 || column <= dash):
			text = bytes.TrimLeft(text[1:], " ")
			dash, field, dropping = column, len(line)-len(text), isSpare(text)
			if len(text) == 0 {
				field = -1
			}
			if dropping {
				kept = append(kept, line[:column+2]...)
			}
		case column <= dash || dash < 0:
			dash, dropping = -1, false
		case field < 0 || column == field && !isItem:
			field, dropping = column, isSpare(text)
		}
		if dropping {
			line = []byte("#")
		}
		if kept = append(append(kept, line...), '\n'); len(kept) > maxIndexKept {
			return nil, tooLarge("the list of versions", maxIndexKept)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("a line is longer than the limit of %d MiB", maxIndexLine>>20)
	}
	return kept, lines.Err()
}

// isSpare reports whether a line starts a field that nothing needs, not even an alias.
func isSpare(text []byte) bool {
	key, value, isField := bytes.Cut(text, []byte(":"))
	plain := !bytes.ContainsFunc(key, func(c rune) bool { return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') })
	return isField && plain && string(key) != "version" && string(key) != "urls" &&
		!bytes.HasPrefix(bytes.TrimSpace(value), []byte("&"))
}
