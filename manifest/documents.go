package manifest

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on one file. Past any of them it is refused.
const (
	MaxFileSize     = 64 << 20
	MaxDocumentSize = 16 << 20
	MaxDocuments    = 100_000
	MaxDepth        = 500
	// MaxAliasSize bounds what aliases add to a file, with each value counted as its text and 32 bytes.
	MaxAliasSize = 32 << 20
)

var errTooDeep = fmt.Errorf("values are nested more than %d deep", MaxDepth)

// A document is one YAML document or JSON value of a file.
type document struct {
	text  string
	line  int
	value any
}

// A reader turns one file into values, and gathers its faults.
type reader struct {
	file      string
	rendered  bool // the text is a template's output, so its lines are not the file's
	documents int
	aliased   int
	faults    []error
}

// read calls visit for each document that parses and is not empty.
func (r *reader) read(data []byte, visit func(document)) {
	if len(data) > MaxFileSize {
		r.fail(0, fmt.Errorf("the file is larger than %d MiB", MaxFileSize>>20))
		return
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		r.fail(0, err)
		return
	}
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	if !strings.HasSuffix(text, "\n") {
		text += "\n" // as kubectl does, which shows in a block scalar at the end
	}
	docs := r.split(text)
	for i := 0; i < len(docs) && r.documents <= MaxDocuments && r.aliased <= MaxAliasSize; i++ {
		for _, doc := range r.parse(docs[i]) {
			if doc.value != nil {
				visit(doc)
			}
		}
	}
	if r.documents > MaxDocuments {
		r.fail(0, fmt.Errorf("the file has more than %d documents", MaxDocuments))
	}
}

func (r *reader) fail(line int, err error) {
	if r.rendered {
		line = 0
	}
	r.faults = append(r.faults, &Error{File: r.file, Line: line, Err: err})
}

// split cuts text at its document markers before any parsing, so that one broken document hides no other.
func (r *reader) split(text string) []document {
	var docs []document
	start, startLine, offset, number := 0, 1, 0, 0
	cut := func() {
		if start < offset {
			docs = append(docs, document{text: strings.TrimPrefix(text[start:offset], "\uFEFF"), line: startLine})
			r.documents++
		}
	}
	for line := range strings.Lines(text) {
		number++
		if rest, ok := r.afterMarker(line); ok {
			if cut(); r.documents > MaxDocuments {
				return nil
			}
			start, startLine = offset+len(line)-len(rest), number
			if rest == "" {
				startLine++
			}
		}
		offset += len(line)
	}
	cut()
	return docs
}

// afterMarker reports whether a line ends a document, and returns the part of it that starts the next.
func (r *reader) afterMarker(line string) (rest string, ok bool) {
	line = strings.TrimPrefix(line, "\uFEFF") // left by joining files
	if strings.HasPrefix(line, "%YAML ") {
		return "", true
	}
	if !strings.HasPrefix(line, "---") && !strings.HasPrefix(line, "...") {
		return "", false
	}
	rest = strings.TrimLeft(line[3:], " \t\n")
	if rest == "" || rest[0] == '#' {
		return "", true
	}
	// Helm also cuts at a marker that a template has joined to the next line.
	return rest, line[0] == '-' && (len(rest) < len(line)-3 || r.rendered && rest[0] != '-')
}

// parse returns the values in the text between two markers: one in YAML, or any number in JSON.
func (r *reader) parse(doc document) []document {
	if len(doc.text) > MaxDocumentSize {
		r.fail(doc.line, fmt.Errorf("the document is larger than %d MiB", MaxDocumentSize>>20))
		return nil
	}
	var notJSON error
	start := strings.TrimLeft(doc.text, " \t\n")
	if r.isJSON() || start != "" && (start[0] == '{' || start[0] == '[') {
		var values []document
		if values, notJSON = r.parseJSON(doc); notJSON == nil {
			return values
		}
	}
	var ok bool
	if doc.value, ok = parseQuickly(doc.text); ok {
		return []document{doc}
	}
	root, err := parseYAML(doc.text)
	if err != nil {
		r.faults = append(r.faults, r.syntaxFault(doc, notJSON))
		return nil
	}
	before := len(r.faults)
	doc.value = (&converter{reader: r, doc: doc}).value(root, 0)
	if len(r.faults) > before {
		return nil
	}
	return []document{doc}
}

func (r *reader) isJSON() bool { return strings.HasSuffix(r.file, ".json") }

func (r *reader) parseJSON(doc document) ([]document, error) {
	var values []document
	dec := jsontext.NewDecoder(strings.NewReader(doc.text), readOptions)
	for offset, line := 0, doc.line; r.documents+len(values)-1 <= MaxDocuments; {
		if dec.PeekKind() == 0 {
			if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
				return nil, err
			}
			break
		}
		value, err := ReadValue(dec)
		if err != nil {
			return nil, err
		}
		text := doc.text[offset:dec.InputOffset()]
		if deeperThan(value, MaxDepth) {
			r.fail(line, errTooDeep)
			return nil, nil
		}
		values = append(values, document{text: text, line: line, value: value})
		offset, line = offset+len(text), line+strings.Count(text, "\n")
	}
	r.documents += len(values) - 1
	return values, nil
}

func deeperThan(value any, limit int) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			if deeperThan(child, limit-1) {
				return true
			}
		}
	case []any:
		for _, child := range value {
			if deeperThan(child, limit-1) {
				return true
			}
		}
	}
	return limit < 0
}
