package server

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/api"
)

// maxFields bounds the text of a selection of fields.
const maxFields = 8 << 10

// A selection names members by their paths. An empty one stands for a whole value.
type selection map[string]selection

// trim returns JSON with only the fields of a list such as "items.metadata.name,items.spec", or after a "-" with all
// but those. A path goes through lists as if they were not there.
func trim(data []byte, fields string) ([]byte, error) {
	if len(fields) > maxFields {
		return nil, api.Errorf(api.InvalidArgument, "fields is longer than %d bytes", maxFields)
	}
	fields, except := strings.CutPrefix(fields, "-")
	root := selection{}
	for field := range strings.SplitSeq(fields, ",") {
		root.add(strings.Split(strings.TrimSpace(field), "."))
	}
	var out bytes.Buffer
	err := root.copy(jsontext.NewEncoder(&out), jsontext.NewDecoder(bytes.NewBuffer(data)), except)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

func (s selection) add(path []string) {
	below, known := s[path[0]]
	switch {
	case len(path) == 1:
		s[path[0]] = nil
	case !known:
		s[path[0]] = selection{}
		s[path[0]].add(path[1:])
	case below != nil:
		below.add(path[1:])
	}
}

// copy writes the decoder's next value, trimmed.
func (s selection) copy(enc *jsontext.Encoder, dec *jsontext.Decoder, except bool) error {
	kind := dec.PeekKind()
	if len(s) == 0 || kind != '{' && kind != '[' {
		value, err := dec.ReadValue()
		if err != nil {
			return err
		}
		return enc.WriteValue(value)
	}
	err := copyToken(enc, dec)
	for next := dec.PeekKind(); err == nil && next != '}' && next != ']'; next = dec.PeekKind() {
		if kind == '[' {
			err = s.copy(enc, dec, except)
		} else {
			err = s.copyMember(enc, dec, except)
		}
	}
	if err != nil {
		return err
	}
	return copyToken(enc, dec)
}

func (s selection) copyMember(enc *jsontext.Encoder, dec *jsontext.Decoder, except bool) error {
	name, err := dec.ReadToken()
	if err != nil {
		return err
	}
	below, named := s[name.String()]
	if except && named && below == nil || !except && !named {
		return dec.SkipValue()
	}
	if err := enc.WriteToken(name); err != nil {
		return err
	}
	return below.copy(enc, dec, except)
}

func copyToken(enc *jsontext.Encoder, dec *jsontext.Decoder) error {
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	return enc.WriteToken(token)
}
